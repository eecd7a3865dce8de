"""Spelling makes no class or fold, and numbered clips are one recording only if they sound alike."""

import numpy as np
import pytest
import soundfile

from diag_core.datasets import open_entries
from diag_core.datasets.spelling import label_key, value_key
from diag_core.evaluation import train
from diag_core.workspace import Workspace, edit_records, import_paths
from tests.files import write_tree
from tests.tasks import tone_manifest


@pytest.mark.parametrize(
    "same", [("Car 1", " car  1"), ("50", "50.0"), ("0,5", "0.50"), ("-0", "0.0"), ("Ö", "ö")]
)
def test_these_are_one_value(same):
    assert value_key(same[0]) == value_key(same[1])


@pytest.mark.parametrize("other", [("1,500", "1.5"), ("car1", "car10"), ("50", "5"), ("1e3", "1000")])
def test_these_are_two(other):
    assert value_key(other[0]) != value_key(other[1])


def test_combined_faults_are_one_class_in_any_order_but_a_sign_stays():
    assert len({label_key(label) for label in ("slip+misfire-1", "Misfire-1 + slip", "slip +misfire-1")}) == 1
    assert label_key("+5") == label_key("5") and label_key("a+") != label_key("+a")


def test_spelling_makes_no_fold_and_no_class(tmp_path):
    cars, healthy = ["Car1", "car1", "50", "50.0"], ["normal", "NO", "Healthy", "normal"]

    def spelt(label, take):
        return {
            "car": cars[take],
            "label": healthy[take] if label == "healthy" else ["Whine", "whine"][take % 2],
        }

    model = train(tone_manifest(tmp_path, seconds=1, extra=spelt), model="knn", hold_out="car")
    assert [run.fold for run in model.scorecard.runs] == ["car = Car1", "car = 50"]
    assert (model.classes, model.card.healthy) == (("normal", "Whine"), "normal")


def test_every_way_into_a_workspace_takes_its_spelling(tmp_path):
    workspace = Workspace()
    first, second, *_ = (
        one.id for one in import_paths(workspace, [tone_manifest(tmp_path / "a", 2, 1)]).imported
    )
    import_paths(workspace, [write_tree(tmp_path / "b", ["Healthy/x.wav", "WHINE/y.wav"])])
    edit_records(workspace, {first: {"label": "Normal", "Day": "1.0"}})
    assert set(workspace.records()["label"]) == {"healthy", "whine"}
    assert set(workspace.conditions()["day"]) == {"0", "1", ""}
    healthy = workspace.records().query("label == 'healthy'").index
    edit_records(workspace, {record_id: {"label": "NO"} for record_id in healthy})
    assert workspace.records().at[second, "label"] == "NO"


def test_real_clips_are_grouped_by_car_and_a_stray_one_splits_nothing(tmp_path, real_data):
    def clips(label, name, count):
        samples = soundfile.read(real_data / "misfire-cars" / label / f"{name}.flac")[0]
        return list(samples[: count * 16000].reshape(count, -1))

    one = clips("misfire", "car3_1", 20)
    one[7] = 0.3 * np.random.default_rng(0).standard_normal(16000)
    several = [
        *clips("healthy", "car1_1", 4),
        *clips("healthy", "car3_1", 4),
        *clips("healthy", "car1_1", 6)[4:],
    ]
    for label, series in {"healthy": several, "misfire": one}.items():
        (tmp_path / "set" / label).mkdir(parents=True)
        for number, samples in enumerate(series, 1):
            soundfile.write(tmp_path / "set" / label / f"{number}.wav", samples, 16000)
    with open_entries(tmp_path / "set") as entries:
        names = [entry.acquisition for entry in entries]
    first, second = "healthy/#.wav from 1", "healthy/#.wav from 5"
    assert names == [first] * 4 + [second] * 4 + [first] * 2 + ["misfire/#.wav"] * 20
    assert (
        "30 numbered clips sound alike, and count as 3 recordings"
        in import_paths(Workspace(), [tmp_path / "set"]).describe()
    )

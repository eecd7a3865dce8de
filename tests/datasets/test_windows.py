import shutil

import numpy as np
import pytest
import soundfile

from diag_core.datasets import open_entries
from diag_core.errors import CrankscopeError
from diag_core.evaluation import TrainOptions
from diag_core.evaluation.experiment import prepare
from diag_core.features import features
from tests.tasks import dataset, origin, tone_manifest


def prepared(path, **options):
    with open_entries(path) as entries:
        return prepare(entries, TrainOptions(**options))


@pytest.mark.parametrize("kind", ["cycles", "log-mel"])
def test_gain_and_offset_do_not_reach_the_model(kind):
    data = dataset([origin(0, "a")], points=4096, kind=kind)
    np.testing.assert_allclose(features(1e-6 * (data.signals + 3), data.spec), data.features, atol=1e-3)


def test_two_sensors_give_cdcfn_a_cycle_of_5120_points_from_minus_one_to_one(demo_manifest):
    model, data = prepared(demo_manifest, model="cdcfn-av")
    assert (model.name, data.features.shape[1:], data.spec.absolute) == ("cdcfn-av", (2, 5120), True)
    np.testing.assert_allclose([data.features.max(axis=2), -data.features.min(axis=2)], 1, atol=1e-6)
    assert data.window_s == pytest.approx(0.1, rel=0.01)


def test_a_log_mel_model_takes_the_sound(demo_manifest):
    _, data = prepared(demo_manifest, model="bigrut")
    assert [sensor.role for sensor in data.spec.sensors] == ["sound"]


def test_numbered_clips_are_joined_in_order_but_not_across_a_missing_one(tmp_path):
    generator = np.random.default_rng(0)
    clips = {label: generator.uniform(-0.5, 0.5, (12, 16000)) for label in ("healthy", "knock")}
    for label, rows in clips.items():
        (tmp_path / "set" / label).mkdir(parents=True)
        for number in (1, 2, 3, 8, 9, 10, 11):
            soundfile.write(tmp_path / "set" / label / f"clip_{number}.wav", rows[number], 16000, "FLOAT")
    model, data = prepared(tmp_path / "set", model="bigrut")
    assert model.name == "bigrut" and data.window_s == 2
    expected = clips["healthy"][[1, 2, 8, 9, 10, 11]].reshape(3, -1)
    np.testing.assert_allclose(data.signals[data.labels == 0, 0], expected, atol=0.005)


def test_the_window_shrinks_to_short_records(tmp_path):
    assert prepared(tone_manifest(tmp_path / "set", seconds=1.1))[1].window_s == 1


def test_a_copy_is_used_once_and_may_not_have_another_label(tmp_path):
    manifest = tone_manifest(tmp_path / "set")
    shutil.copy(manifest.parent / "0-take-a.wav", manifest.parent / "0-take-b.wav")
    _, data = prepared(manifest)
    assert len(data.origins) == 7 and "0-take-b.wav" in data.notes[0]
    shutil.copy(manifest.parent / "0-take-a.wav", manifest.parent / "1-take-b.wav")
    with pytest.raises(CrankscopeError, match=r"1-take-b\.wav: it is a copy of 0-take-a\.wav"):
        prepared(manifest)


@pytest.mark.parametrize(("value", "told"), [(0.0, "is flat"), (0.2, "is flat"), (np.nan, "missing values")])
def test_a_dead_record_is_refused(tmp_path, value, told):
    manifest = tone_manifest(tmp_path / "set")
    soundfile.write(manifest.parent / "1-take-c.wav", np.full(32000, value), 16000, "FLOAT")
    with pytest.raises(CrankscopeError, match=rf"1-take-c\.wav: .*{told}"):
        prepared(manifest)

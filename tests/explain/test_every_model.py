"""One contract for every registered model, through Python, the command and the page."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from diag_core.datasets.dataset import build_dataset
from diag_core.datasets.sources import open_sources, plan_input
from diag_core.engine import rig_to_toml
from diag_core.evaluation.experiment import run_experiment
from diag_core.evaluation.options import TrainOptions
from diag_core.explain import headline, wording
from diag_core.explain.settings import SETTINGS
from diag_core.features.sensors import common_sensors
from diag_core.models import all_models
from diag_core.models.checkpoint import load_model
from diag_core.models.devices import available_devices
from diag_core.progress import silent
from diag_core.resources import APP_FOLDER, CHECKPOINTS_FOLDER
from diag_core.ui.page import plain
from diag_core.workspace import Workspace, import_paths
from diag_core.workspace.model_store import new_model_path
from tests.explain.one_event import entries_of

LABELS = ["healthy", "IVS 6"]
DEMO = CHECKPOINTS_FOLDER / "demo-cdcfn-av.ckpt"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """A new record with its rig, a workspace that holds it, and small training windows of each kind."""
    folder = tmp_path_factory.mktemp("contract")
    sources = open_sources(entries_of(folder, LABELS, range(3), seconds=0.55))
    (new,) = entries_of(folder, LABELS[1:], [100], seconds=1.1)
    (rig := folder / "rig.toml").write_text(rig_to_toml(new.rig), encoding="utf-8")
    import_paths(workspace := Workspace(folder / "workspace"), [new.path], rig=rig)

    @cache
    def data(kind):
        spec = plan_input(kind, sources, common_sensors(sources[0].clips), 0.25, TrainOptions().mel)
        return build_dataset(sources, spec.model_copy(update={"points": 320} if kind == "cycles" else {}))

    return new.path, rig, workspace, data


@pytest.mark.parametrize("device", available_devices())
@pytest.mark.parametrize("model", all_models(), ids=lambda model: model.name)
def test_a_model_answers_and_explains_alike_through_python_the_command_and_the_page(
    model, device, bench, crankscope, monkeypatch
):
    file, rig, workspace, data = bench
    for name, few in {"pairs": 2, "angle_cells": 8, "band_cells": 4, "path_steps": 2}.items():
        monkeypatch.setitem(vars(SETTINGS), name, few)
    windows = data("envelopes" if model.input == "any" else model.input)
    training = run_experiment(model, windows, TrainOptions(epochs=1, device=device), silent, lambda *_: None)
    training.save(path := new_model_path(workspace, model.name))

    stored, predicted = load_model(path), training.predict(file, rig=rig, device=device)
    found, diagnosis = (
        stored.explain(file, rig=rig, device=device),
        stored.diagnose(file, rig=rig, device=device),
    )
    assert found.verdict == diagnosis.verdict == predicted.verdict and len(repr(stored)) < 100
    assert diagnosis.confidence == pytest.approx(predicted.confidence) and 0 <= predicted.confidence <= 1
    assert diagnosis.probabilities == pytest.approx(predicted.probabilities)
    assert sum(predicted.probabilities.values()) == pytest.approx(1)
    for method in found.question.probe.methods:
        shown = found.map(method)
        totals = shown.profile.sum(axis=(1, 2))
        assert shown.profile.shape[1:] == found.perturbation.mask_shape and shown.values.min() >= 0
        assert (np.isclose(totals, 1, atol=1e-4) | (totals == 0)).all()

    result = crankscope("explain", path, file, "--rig", rig, "--device", device, "--json").json
    rows = result["events"]
    assert result["verdict"] == diagnosis.verdict
    assert bool(rows) == (model.input != "log-mel") and result["answer"] == headline(found)
    assert [(row["event"], row["cylinder"], row["channel"]) for row in rows] == [
        (row.event, row.cylinder, row.channel) for row in found.events
    ]
    assert [row["fall"] for row in rows] == pytest.approx([row.amount for row in found.events], abs=1e-4)
    assert sum(row["share"] for row in rows) <= 1 and sum(row["chance"] for row in rows) <= 1

    monkeypatch.setenv("CRANKSCOPE_WORKSPACE", str(workspace.folder))
    page = AppTest.from_file(str(APP_FOLDER / "pages" / "Explain.py"), default_timeout=120)
    page.query_params["model"] = path.stem
    page.run()
    assert not page.error and not page.exception and page.get("plotly_chart")
    assert plain(result["answer"]) in page.markdown[0].value
    assert plain(wording.map_sentence(found, found.map())) in [
        each.value for each in (*page.caption, *page.info)
    ]


def test_the_command_writes_its_table_and_its_report(bench, crankscope, tmp_path):
    file, rig, *_ = bench
    table, report = tmp_path / "shares.csv", tmp_path / "why.html"
    result = crankscope(
        "explain", DEMO, file, "--rig", rig, "--tests", "--out", table, "--report", report, "--json"
    ).json
    first = pd.read_csv(table).iloc[0]
    assert (first["Where"], first["Share"]) == ("IVS 6", pytest.approx(result["leading_event"]["share"]))
    assert first["Map share"] == pytest.approx(result["map"]["events"][0]["share"]) and first["Simulated"]
    assert result["map"]["deletion"]["beats_random"] and result["answer"] in report.read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--label", "I18"], "Use 'I19'"),
        (["--label", "I19", "--against", "i19"], "against itself"),
        (["--method", "layercom"], "Use 'layercam'"),
        (["--layer", "4"], "block-3, block-2, block-1"),
    ],
)
def test_a_wrong_choice_is_refused_with_the_right_ones(bench, crankscope, options, says):
    outcome = crankscope("explain", DEMO, bench[0], "--rig", bench[1], *options)
    assert outcome.code == 2 and says in outcome.err

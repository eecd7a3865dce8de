import runpy
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

from diag_core import cache
from diag_core.errors import CrankscopeError
from diag_core.models import get_model, registry
from diag_core.studies import (
    Study,
    load_study,
    plan_study,
    ready_studies,
    run_study,
    running,
    study_to_toml,
    tables,
)
from diag_core.workspace import Workspace
from tests.tasks import tone_manifest


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Twelve fits in so much noise that their scores differ."""
    manifest = tone_manifest(tmp_path_factory.mktemp("tones"), takes=6, seconds=1)
    return Study(
        manifest=str(manifest),
        models=["gru", "knn"],
        splits=["hold-out:day"],
        snr_db=[-20],
        seeds=3,
        epochs=15,
        window_s=0.25,
    )


@pytest.fixture(scope="module")
def unbroken(study, tmp_path_factory):
    table = scores(run_study(study, workspace=Workspace(tmp_path_factory.mktemp("unbroken"))))
    assert table["accuracy"].nunique() > 3
    return table


def scores(result):
    return tables.run_table(result).drop(columns="train_seconds")


def kept(workspace):
    return {path: path.stat().st_mtime_ns for path in (workspace / "studies" / "runs").glob("*.json")}


def test_a_killed_study_resumes_and_gives_the_table_of_an_unbroken_one(
    study, unbroken, tmp_path, own_workspace
):
    (path := tmp_path / "study.toml").write_text(study_to_toml(study))
    process = subprocess.Popen([sys.executable, "-m", "diag_core", "study", path])
    while not kept(own_workspace):
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    before, estimates = kept(own_workspace), []
    assert len(before) < 12
    pd.testing.assert_frame_equal(scores(run_study(path, on_estimate=estimates.append)), unbroken)
    assert (estimates[0].runs, estimates[0].kept) == (12, len(before))
    assert before.items() <= kept(own_workspace).items()


def test_a_result_has_a_short_repr_a_table_and_a_plot(study):
    result = run_study(study.changed(models=["svc", "knn"], snr_db=["clean", -40], seeds=1))
    assert repr(result) == "<StudyResult 'Study': 4 cells, best 100.0% (knn, hold-out:day, snr_db clean)>"
    knn = result.to_frame().query("model == 'knn'").set_index("snr_db")["accuracy"]
    assert knn["clean"] == 1 > knn["-40"]
    assert [list(line.x) for line in result.plot().data] == [["clean", "-40"]] * 2
    with pytest.raises(CrankscopeError, match="Use 'snr_db'"):
        result.plot("snr")


def test_worker_processes_give_the_same_table(study, unbroken, monkeypatch):
    monkeypatch.setattr(running, "WORTH_PROCESSES_S", 0)
    monkeypatch.setattr(running, "local_workers", lambda datasets: 2)
    pd.testing.assert_frame_equal(scores(run_study(study)), unbroken)


def test_dask_gives_the_same_table_when_a_worker_is_killed_midway(study, unbroken):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        alive = [psutil.Process(cluster.workers[0].pid)]

        def kill_one(fraction, message):
            if alive and 0.1 < fraction < 1 and client.processing()[cluster.workers[0].worker_address]:
                alive.pop().kill()

        result = run_study(study, scheduler=cluster.scheduler_address, progress=kill_one)
    assert not alive
    pd.testing.assert_frame_equal(scores(result), unbroken)


def test_the_command_runs_a_grid_and_writes_its_table_and_report(crankscope, study, tmp_path):
    grid = study.changed(
        title="<i>Tones", models=["svc", "knn"], splits=["acquisition", "bigrut"], each="day", only={"day": [0, 1]},
        per_class=[2, "all"], snr_db=["clean"], test_snr_db=["clean", -40], seeds=2, profile=True,
    )  # fmt: skip
    (path := tmp_path / "study.toml").write_text(study_to_toml(grid))
    assert crankscope("study", path, "--plan", "--json").json["runs"] == 64
    outcome = crankscope(
        "study", path, "--out", tmp_path / "table.csv", "--report", tmp_path / "report.html", "--json"
    )
    assert outcome.json["runs"] == 64 and outcome.err.startswith("64 runs. Expect")
    assert {run["train_windows"] for run in outcome.json["results"] if run["per_class"] == "2"} == {4}
    table = pd.read_csv(tmp_path / "table.csv").query("per_class == 'all' and model == 'knn'")
    assert list(table["within_recording"]) == list(table["split"] == "bigrut")
    assert (
        table.query("test_snr_db == 'clean'")["accuracy"].min()
        == 1
        > table.query("test_snr_db == '-40'")["accuracy"].max()
    )
    assert min(row["cpu_latency_ms"] for row in outcome.json["costs"]) > 0
    report = (tmp_path / "report.html").read_text(encoding="utf-8").split("<body>")[-1]
    assert (
        all(part in report for part in ("&lt;i&gt;Tones", "sha256_of_windows", "seeds = 2", "torch "))
        and 'src="' not in report
    )


def test_kept_runs_are_not_taken_for_changed_data_or_a_changed_model(study, tmp_path, monkeypatch):
    study = study.changed(models=["gru"], seeds=1, epochs=1)
    run_study(study)
    assert not plan_study(study).waiting()
    assert (
        len(
            plan_study(study.changed(manifest=str(tone_manifest(tmp_path / "other", 6, 1, seed=1)))).waiting()
        )
        == 2
    )
    monkeypatch.setitem(registry._MODELS, "gru", replace(get_model("gru"), build=get_model("lstm").build))
    assert len(plan_study(study).waiting()) == 2


def test_kept_runs_are_not_taken_after_a_change_of_the_algorithm(study, tmp_path, monkeypatch):
    study = study.changed(models=["knn"], seeds=1)
    run_study(study)
    package = shutil.copytree(
        Path(cache.__file__).parent, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__")
    )
    monkeypatch.setattr(cache, "_CODE", cache.code_version(package))
    assert not plan_study(study).waiting()
    with (package / "datasets" / "noise.py").open("a") as source:
        source.write("GAIN = 2\n")
    monkeypatch.setattr(cache, "_CODE", cache.code_version(package))
    assert len(plan_study(study).waiting()) == 2


OWN_MODEL = """
from torch import nn
from diag_core.models import ModelSpec, register
from diag_core.models.network import Network

def scaled(windows):
    return windows * 2

class Own(Network):
    def __init__(self, shape, classes):
        super().__init__()
        self.dense = nn.Linear(shape[0], classes)

    def forward(self, windows):
        return self.dense(scaled(windows).mean(-1)).log_softmax(1)

register(ModelSpec("own", "Own", "", input="log-mel", build=Own, recipe="bigrut"))
"""


def test_editing_a_helper_in_a_users_model_file_repeats_only_that_models_runs(study, tmp_path, monkeypatch):
    get_model("knn")  # the built-in models are registered before the registry is copied
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    monkeypatch.setenv("CRANKSCOPE_MODELS", str(path := tmp_path / "own.py"))

    def keys(source):
        path.write_text(source)
        runpy.run_path(str(path))
        plan = plan_study(study.changed(models=["own", "knn"], seeds=1))
        return {task.key: task.model.name for task in plan.tasks}

    before, after = keys(OWN_MODEL), keys(OWN_MODEL.replace("* 2", "* 3"))
    assert keys(OWN_MODEL) == before
    assert [name for key, name in after.items() if key not in before] == ["own", "own"]


def test_a_fit_that_diverges_is_reported_and_the_rest_go_on(study, monkeypatch):
    monkeypatch.setitem(
        registry._MODELS, "gru", replace(get_model("gru"), recipe_changes={"learning_rate": 1e30})
    )
    result = run_study(study.changed(seeds=1))
    assert [cell.axes["model"] for cell in result.cells] == ["knn"]
    assert len(result.failures) == 2 and "stopped being a number" in result.cautions[-1]


@pytest.mark.parametrize("name", ready_studies())
def test_a_ready_study_reads_back_and_names_known_models(name, tmp_path):
    (path := tmp_path / "copy.toml").write_text(study_to_toml(ready := load_study(name)))
    assert load_study(path) == ready
    assert [get_model(model).name for model in ready.models] == list(ready.models)


def test_the_noise_study_is_the_first_papers_grid_for_one_set(demo_manifest):
    plan = plan_study(load_study("cdcfn-noise").changed(manifest=str(demo_manifest)))
    assert plan.runs == 6 * 7 * 3 * 10  # models, noise levels, the demo's loads, seeds


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('model = ["svc"]', "Use 'models'"),
        ('models = ["svc"]\nsplits = ["acquisitions"]', "Use 'acquisition'"),
        ('models = ["svc"]\nseeds = 0', "not possible for seeds"),
        ('models = ["svc"]\nsnr_db = ["loud"]', "snr_db"),
        ('models = ["svc"]', "names no records"),
    ],
)
def test_a_wrong_study_is_refused(tmp_path, text, told):
    (path := tmp_path / "study.toml").write_text(text)
    with pytest.raises(CrankscopeError, match=told):
        run_study(path)

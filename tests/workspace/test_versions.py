"""Stored examples of each format version must go on opening, and a newer version is refused untouched.

The files in tests/examples are never made again. A change of format gets a new number and a new example.
"""

import inspect
import json
import pkgutil
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from diag_core.engine import load_rig, rig
from diag_core.jobs import JobQueue, tasks, worker
from diag_core.models import checkpoint
from diag_core.models.devices import pick_device
from diag_core.studies import Study, load_study, study_file
from diag_core.studies.report import study_report
from diag_core.studies.run_store import RunStore
from diag_core.workspace import (
    Workspace,
    backup,
    bin_contents,
    database,
    rename_rig,
    restore_backup,
    restore_from_bin,
    set_rig,
)
from diag_core.workspace.model_store import stored_models
from tests.files import holdings, write_wav

EXAMPLES = Path(__file__).parents[1] / "examples"


def each_version(pattern, module):
    paths = [EXAMPLES / pattern.format(version) for version in range(1, module.FORMAT_VERSION + 1)]
    return pytest.mark.parametrize("example", paths, ids=lambda path: path.name)


def assert_holds_the_kept_record(workspace):
    (entry,) = workspace.entries(workspace.records().index)
    assert (entry.name, entry.label, entry.split, entry.conditions) == (
        "kept.wav",
        "healthy",
        "test",
        {"load": "50"},
    )
    (sound,) = workspace.open_record(entry.path.name).with_role("sound")
    assert (sound.rate_hz, entry.rig.engine.cylinders) == (8000, 4)
    np.testing.assert_array_equal(sound.read() * 2**15, np.arange(1500) * 37 % 2001 - 1000)


@each_version("workspace-{}.zip", database)
def test_a_stored_workspace_opens(example, own_workspace):
    shutil.unpack_archive(example, own_workspace)
    assert_holds_the_kept_record(workspace := Workspace())
    restore_from_bin(workspace, [item.id for item in bin_contents(workspace)])
    assert list(workspace.records()["label"]) == ["healthy", "worn"]


def test_a_catalog_of_format_1_takes_equal_rigs_from_its_first_write(own_workspace):
    shutil.unpack_archive(EXAMPLES / "workspace-1.zip", own_workspace)
    before = holdings(workspace := Workspace())
    ((name, stored),) = workspace.rigs().items()
    assert set_rig(workspace, [], stored, "twin") == "twin"
    assert holdings(workspace) == (before[0], {name: stored, "twin": stored})
    rename_rig(workspace, name, "renamed")
    assert list(workspace.records()["rig"]) == ["renamed"]


@each_version("backup-{}.zip", backup)
def test_a_stored_backup_restores(example):
    restore_backup(Workspace(), example)
    assert_holds_the_kept_record(Workspace())


def assert_holds_the_model_and_the_study(workspace):
    models, problems = stored_models(workspace)
    assert not problems and models["tones-0a1b2c"].card.classes == ("healthy", "whine")
    (name,) = (store := RunStore(workspace)).result_names()
    table = store.result(name).to_frame()
    assert list(table["snr_db"]) == ["clean", "-30"]
    assert list(table["accuracy"]) == [1, 0.5625] and not table["within_recording"].any()
    assert "Tones" in study_report(store.result(name))


def test_a_stored_workspace_keeps_its_model_and_its_study(own_workspace):
    shutil.unpack_archive(EXAMPLES / "workspace-1-with-jobs.zip", own_workspace)
    assert_holds_the_model_and_the_study(Workspace())


def test_a_stored_backup_restores_its_model_and_its_study():
    restored = restore_backup(Workspace(), EXAMPLES / "backup-1-with-study.zip")
    assert (restored.records, restored.models, restored.studies) == (1, 1, 1)
    assert_holds_the_kept_record(Workspace())
    assert_holds_the_model_and_the_study(Workspace())


def test_the_queued_jobs_of_a_stored_workspace_find_their_tasks(own_workspace):
    shutil.unpack_archive(EXAMPLES / "workspace-1-with-jobs.zip", own_workspace)
    for lane, task in {
        "import": tasks.rig_task,
        "train": tasks.train_task,
        "study": tasks.study_task,
    }.items():
        queue = JobQueue(own_workspace, lane)
        (job,) = [queue.get(path.stem) for path in queue.folder.glob("*.json")]
        assert pkgutil.resolve_name(job.task) is task
        inspect.signature(task).bind("reporter", "folder", **job.arguments)
    worker.work(queue := JobQueue(own_workspace, "import"))
    assert [job.state for job in queue.jobs()] == ["done"]


@each_version("study-{}.toml", study_file)
def test_a_stored_study_file_opens(example):
    assert load_study(example) == Study(
        title="Tones", manifest=str(EXAMPLES / "tones/manifest.csv"), models="knn", splits="hold-out:day",
        snr_db=["clean", -30], window_s=0.25,
    )  # fmt: skip


@each_version("rig-{}.toml", rig)
def test_a_stored_rig_opens(example):
    opened = load_rig(example)
    assert (opened.engine.firing_order, opened.engine.valves.intake_close_deg) == ((1, 3, 4, 2), 228)
    assert opened.channel[0].delay_s == pytest.approx(0.001)


@each_version("checkpoint-{}.ckpt", checkpoint)
def test_a_stored_checkpoint_gives_the_answers_that_it_gave(example):
    """It holds no example windows, to stay small. Beside it lie the answers that it gave when it was made."""
    stored = checkpoint.load_model(example)
    features = np.random.default_rng(0).standard_normal((4, *stored.card.shape), np.float32)
    answers = stored.estimator.predict_log_proba(features, pick_device("cpu"))
    assert (stored.card.model, stored.card.classes) == ("default", ("healthy", "whine"))
    np.testing.assert_allclose(answers, np.loadtxt(example.with_suffix(".txt")), rtol=1e-3, atol=1e-3)


def assert_refused_untouched(crankscope, folder, *command):
    before = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
    outcome = crankscope(*command)
    assert outcome.code == 2 and "has format 99" in outcome.err and "Upgrade" in outcome.err
    assert {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")} == before


def test_a_newer_workspace_is_refused(tmp_path, own_workspace, crankscope):
    shutil.unpack_archive(EXAMPLES / "workspace-1.zip", own_workspace)
    with closing(sqlite3.connect(own_workspace / "catalog.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    assert_refused_untouched(crankscope, tmp_path, "import", write_wav(tmp_path / "a.wav"))


def test_a_newer_rig_is_refused(tmp_path, crankscope):
    (path := tmp_path / "rig.toml").write_text("format = 99\n[motor]\ncylinders = 4")
    assert_refused_untouched(
        crankscope, tmp_path, "tdc", write_wav(tmp_path / "a.wav"), "--rig", path, "--write"
    )


def test_a_newer_checkpoint_is_refused(tmp_path, crankscope):
    with zipfile.ZipFile(path := tmp_path / "a.ckpt", "w") as archive:
        archive.writestr("crankscope.json", json.dumps({"format": 99}))
    assert_refused_untouched(crankscope, tmp_path, "evaluate", path, write_wav(tmp_path / "x/a.wav").parent)

"""Stored examples of each format version must go on opening, and a newer version is refused untouched.

The files in tests/examples are never made again. A change of format gets a new number and a new example.
"""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from diag_core.engine import load_rig, rig
from diag_core.models import checkpoint
from diag_core.training import log_probabilities, pick_device
from diag_core.workspace import Workspace, backup, bin_contents, database, restore_backup, restore_from_bin
from tests.files import write_wav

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


@each_version("backup-{}.zip", backup)
def test_a_stored_backup_restores(example):
    restore_backup(Workspace(), example)
    assert_holds_the_kept_record(Workspace())


@each_version("rig-{}.toml", rig)
def test_a_stored_rig_opens(example):
    opened = load_rig(example)
    assert (opened.engine.firing_order, opened.engine.valves.intake_close_deg) == ((1, 3, 4, 2), 228)
    assert opened.channel[0].delay_s == pytest.approx(0.001)


@each_version("checkpoint-{}.ckpt", checkpoint)
def test_a_stored_checkpoint_gives_the_answers_that_it_gave(example):
    """It holds no example windows, to stay small. Beside it lie the answers that it gave when it was made."""
    stored = checkpoint.load_checkpoint(example)
    features = np.random.default_rng(0).standard_normal((4, *stored.card.shape), np.float32)
    answers = log_probabilities(stored.model, features, pick_device("cpu"))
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

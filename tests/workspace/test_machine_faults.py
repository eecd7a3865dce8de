"""A full disk, a read-only folder and a lack of memory: one message, and nothing half-written."""

import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from diag_core.errors import CrankscopeError, about
from diag_core.evaluation import train
from diag_core.records.formats import audio
from diag_core.workspace import Workspace, back_up, edit_records
from tests.files import holdings, write_tree, write_wav, zip_folder
from tests.tasks import tone_manifest


@contextmanager
def no_room_past(size_bytes):
    """The system refuses every write past this size, as it would on a full disk."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def everything(workspace):
    return holdings(workspace), sorted(workspace.folder.glob("*/**/*"))


@pytest.mark.parametrize("given", ["long", "long.zip", "long-backup.zip"])
def test_a_full_disk_stops_an_import_or_a_restore(workspace, tmp_path, crankscope, given):
    write_wav(tmp_path / "long/a-short-one.wav")
    zip_folder(write_wav(tmp_path / "long/b.wav", seconds=20).parent, tmp_path / "long.zip")
    crankscope("import", tmp_path / "long", "--workspace", tmp_path / "other")
    crankscope("backup", "--out", tmp_path / "long-backup.zip")
    before = everything(workspace)
    with no_room_past(200_000):
        command = "restore" if "backup" in given else "import"
        outcome = crankscope(command, tmp_path / given, "--workspace", workspace.folder)
    assert (outcome.code, outcome.err.count("\n")) == (2, 1) and "no room on the disk" in outcome.err
    assert everything(workspace) == before


def test_a_workspace_on_a_disk_with_no_byte_free_can_still_be_read(workspace):
    before = holdings(workspace)
    with no_room_past(0):
        assert holdings(Workspace()) == before


def test_a_full_disk_stops_an_edit(workspace):
    before = everything(workspace)
    with no_room_past(200_000), pytest.raises(CrankscopeError, match="disk is full"):
        edit_records(workspace, {key: {"remark": "long " * 50_000} for key in workspace.records().index})
    assert everything(workspace) == before


def test_a_full_disk_leaves_the_last_checkpoint_and_backup(workspace, tmp_path):
    training = train(tone_manifest(tmp_path / "tones"), model="knn")
    path = write_tree(tmp_path / "out", {"last": "whole"}) / "last"
    training.save(workspace.model_path("tones"))
    for save in (training.save, lambda path: back_up(workspace, path)):
        with no_room_past(50_000), pytest.raises(CrankscopeError, match="last: there is no room"):
            save(path)
        assert [file.read_text() for file in path.parent.iterdir()] == ["whole"]


def test_a_read_only_folder_is_named_and_can_be_backed_up(workspace, tmp_path):
    """Permissions do not bind root, so this takes a read-only mount that only the command sees."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"], check=False).returncode:
        pytest.skip("this system gives no private mounts")
    before = everything(workspace)
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    for folder in (workspace.folder, workspace.folder / "new"):
        command = [
            sys.executable,
            "-m",
            "diag_core",
            "import",
            write_wav(tmp_path / "a.wav"),
            "--workspace",
            folder,
        ]
        run = subprocess.run(
            ["unshare", "-Urm", "sh", "-c", script, workspace.folder, *command],
            capture_output=True,
            check=False,
        )
        assert (run.returncode, run.stderr.count(b"\n")) == (2, 1), run.stderr
        assert b"read-only" in run.stderr and bytes(folder) in run.stderr
    back_up_there = [*command[:3], "backup", "--out", tmp_path / "all.zip", "--workspace", workspace.folder]
    subprocess.run(["unshare", "-Urm", "sh", "-c", script, workspace.folder, *back_up_there], check=True)
    assert everything(workspace) == before


def test_lack_of_memory_is_not_blamed_on_the_file(workspace, tmp_path, crankscope, monkeypatch):
    monkeypatch.setattr(audio, "read", lambda path, out: np.empty(2**57))
    before = everything(workspace)
    outcome = crankscope("import", write_wav(tmp_path / "a.wav"))
    assert outcome.code == 2 and "a.wav: there is not enough memory" in outcome.err
    assert everything(workspace) == before


def test_torch_running_out_of_memory_is_told_from_its_other_errors():
    import torch

    with pytest.raises(CrankscopeError, match="not enough memory"), about():
        torch.empty(2**57)
    with pytest.raises(RuntimeError, match="size"), about():
        torch.ones(2) + torch.ones(3)

import json
import zipfile
from pathlib import Path

import pytest

from diag_core.errors import CrankscopeError
from diag_core.progress import Cancelled
from diag_core.workspace import (
    Workspace,
    back_up,
    bin_contents,
    delete_records,
    edit_records,
    import_paths,
    restore_backup,
)
from diag_core.workspace.backup import INDEX
from diag_core.workspace.model_store import add_model
from tests.files import holdings, write_tree, write_wav, zip_folder

MODELS = [Path(__file__).parents[1] / f"examples/checkpoint-{version}.ckpt" for version in (1, 2)]
KEPT = {"studies/first.json": "{}", "studies/runs/a.json": "[]"}


def test_a_backup_restores_to_an_equal_workspace(workspace, tmp_path, crankscope):
    write_tree(workspace.folder, KEPT)
    model = workspace.model_path(add_model(workspace, MODELS[0], "mine"))
    edit_records(workspace, {workspace.records().index[1]: {"label": "Größe <b>", "split": "test"}})
    counts = {"records": 3, "rigs": 1, "models": 1, "studies": 1}
    assert crankscope("backup", "--out", tmp_path / "all", "--json").json.items() >= counts.items()
    restored = crankscope("restore", tmp_path / "all", "--workspace", tmp_path / "new", "--json")
    assert restored.json.items() >= counts.items()
    assert holdings(Workspace(tmp_path / "new")) == holdings(workspace)
    assert {name: (tmp_path / "new" / name).read_text() for name in KEPT} == KEPT
    assert (tmp_path / "new/models" / model.name).read_bytes() == MODELS[0].read_bytes()


def test_restoring_adds_what_is_lacking_and_changes_nothing_else(workspace, tmp_path):
    a, b, c = workspace.records().index
    write_tree(workspace.folder, KEPT)
    model = workspace.model_path(add_model(workspace, MODELS[0], "mine"))
    back_up(workspace, tmp_path / "all.zip")
    delete_records(workspace, [a])
    edit_records(workspace, {b: {"label": "later"}})
    model.write_bytes(MODELS[1].read_bytes())
    (new,) = import_paths(workspace, [write_wav(tmp_path / "new.wav")], label="new").imported
    contents = restore_backup(workspace, tmp_path / "all.zip")
    assert (contents.records, contents.already_here, contents.models) == (1, 2, 0)
    assert dict(workspace.records()["label"]) == {a: "healthy", b: "later", c: "misfire", new.id: "new"}
    assert (model.read_bytes(), bin_contents(workspace)) == (MODELS[1].read_bytes(), [])
    model.write_bytes(b"cut short")
    with pytest.raises(CrankscopeError, match="damaged in the workspace: the model mine"):
        back_up(workspace, tmp_path / "all.zip")
    assert restore_backup(workspace, tmp_path / "all.zip").models == 1
    assert model.read_bytes() == MODELS[0].read_bytes()


def test_a_cancelled_backup_leaves_the_last_one(workspace, tmp_path):
    def cancel(fraction, message):
        raise Cancelled

    write_tree(tmp_path / "safe", {"all.zip": "the last one"})
    with pytest.raises(Cancelled):
        back_up(workspace, tmp_path / "safe/all.zip", cancel)
    assert [path.read_text() for path in (tmp_path / "safe").iterdir()] == ["the last one"]


def with_index(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members[INDEX])
    change(index)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {INDEX: json.dumps(index)}).items():
            archive.writestr(name, content)


def flip_a_sample(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (flip_a_sample, "damaged or cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (lambda path: zip_folder(path.parent / "bench", path), "imported instead"),
        (lambda path: with_index(path, lambda index: index.update(format=2, records=None)), "format 2"),
        (
            lambda path: with_index(path, lambda index: index["records"][2].update(id="../../bench")),
            "damaged",
        ),
        (lambda path: with_index(path, lambda index: index["records"][2].update(id="0" * 16)), "damaged"),
        (
            lambda path: with_index(path, lambda index: index["records"][2].update(fingerprint="AA==")),
            "damaged",
        ),
    ],
)
def test_a_bad_backup_restores_nothing(workspace, tmp_path, spoil, message):
    back_up(workspace, path := tmp_path / "all.zip")
    spoil(path)
    new = Workspace(tmp_path / "new")
    with pytest.raises(CrankscopeError, match=rf"all\.zip: .*{message}"):
        restore_backup(new, path)
    assert (holdings(new), list(new.folder.glob("*/*"))) == (([], {}), [])

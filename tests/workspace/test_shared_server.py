"""A shared server imports only from the folders that its owner has named."""

import io

import pytest

from diag_core.errors import CrankscopeError
from diag_core.sharing import VARIABLE
from diag_core.workspace import Workspace, import_paths
from diag_core.workspace.uploads import open_path, open_uploads
from tests.files import RIG, write_tree, zip_folder
from tests.test_sharing import sharing_file

OUTSIDE = "outside the folders"


@pytest.fixture
def named(tmp_path, monkeypatch):
    """The one named folder, with ``a.wav``. Beside it lies ``named-not``, which is private."""
    private = {"secret.wav": None, "rig.toml": RIG.format(7), "manifest.csv": "file,label\nsecret.wav,secret"}
    zip_folder(write_tree(tmp_path / "named-not", private), tmp_path / "secret.zip")
    path = sharing_file(tmp_path)
    path.write_text(f"import_folders = ['{tmp_path / 'named'}']\n{path.read_text()}")
    monkeypatch.setenv(VARIABLE, str(path))
    return write_tree(tmp_path / "named", ["a.wav"])


@pytest.mark.parametrize(
    "typed", ["named-not", "named-not/secret.wav", "named/../named-not", "secret.zip", "absent", "workspace"]
)
def test_a_typed_path_must_lie_in_a_named_folder(named, typed):
    for attempt in (open_path, lambda workspace, path: import_paths(workspace, [path])):
        with pytest.raises(CrankscopeError, match=OUTSIDE):
            attempt(Workspace(), str(named.parent / typed))


@pytest.mark.parametrize(
    "target", ["named-not", "named-not/secret.wav", "named-not/manifest.csv", "secret.zip"]
)
def test_a_link_leads_nowhere_else(named, target):
    (link := named / (named.parent / target).name).symlink_to(named.parent / target)
    (named / "inside.wav").symlink_to(named / "a.wav")
    with pytest.raises(CrankscopeError, match=OUTSIDE):
        open_path(Workspace(), str(link))
    listing = open_path(Workspace(), str(named)).listing
    assert [entry.name for entry in listing.entries] == ["a.wav", "inside.wav"]
    assert [error.file for error in listing.problems + listing.left_out] == [str(link)]


def test_a_manifest_names_no_file_outside(named):
    (named / "link").symlink_to(named.parent / "named-not")
    rows = [
        "a.wav",
        "../named-not/secret.wav",
        named.parent / "named-not/secret.wav",
        "link/secret.wav",
        "LINK/Secret.wav",
    ]
    write_tree(named, {"list.csv": "file,label\n" + "".join(f"{row},x\n" for row in rows)})
    result = import_paths(Workspace(), [named / "list.csv"])
    assert ([item.file for item in result.imported], len(result.skipped)) == (["a.wav"], 4)


@pytest.mark.parametrize(
    "manifest", ["file,label,rig\na.wav,x,../named-not/rig.toml", "file,label\na.wav,x", None]
)
def test_no_rig_comes_from_outside(named, manifest):
    (named / "rig.toml").symlink_to(named.parent / "named-not/rig.toml")
    write_tree(named, {"manifest.csv": manifest} if manifest else {})
    with pytest.raises(CrankscopeError, match=OUTSIDE):
        import_paths(Workspace(), [named])


def test_a_file_that_becomes_a_link_during_the_import_is_not_read(named):
    def swap(fraction, message):
        if not (named / "b.wav").is_symlink():
            (named / "b.wav").unlink()
            (named / "b.wav").symlink_to(named.parent / "named-not/secret.wav")

    result = import_paths(Workspace(), [write_tree(named, ["b.wav"])], progress=swap)
    assert [item.file for item in result.imported] == ["a.wav"] and OUTSIDE in result.skipped[0].reason


def test_with_no_named_folder_only_uploads_import(named):
    sharing_file(named.parent)
    with pytest.raises(CrankscopeError, match=r"imports from\. Upload it"):
        open_path(Workspace(), str(named))
    manifest = f"file,label\na.wav,x\n{named.parent}/named-not/secret.wav,y".encode()
    files = [("a.wav", io.BytesIO((named / "a.wav").read_bytes())), ("manifest.csv", io.BytesIO(manifest))]
    batch = open_uploads(Workspace(), files)
    result = import_paths(Workspace(), batch.paths, confined=batch.confined, scratch=batch.scratch)
    assert [item.file for item in result.imported] == ["a.wav"]

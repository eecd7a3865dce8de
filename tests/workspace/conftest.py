import pytest

from diag_core.workspace import Workspace, import_paths
from tests.files import RIG, write_tree


@pytest.fixture
def workspace(tmp_path):
    """Three labelled records with the rig 'bench'."""
    manifest = "file,label,name\na.wav,healthy,x\nb.wav,misfire,y\nc.wav,misfire,"
    files = {
        "manifest.csv": manifest,
        "rig.toml": RIG.format(4),
        **dict.fromkeys(["a.wav", "b.wav", "c.wav"]),
    }
    import_paths(Workspace(), [write_tree(tmp_path / "bench", files)])
    return Workspace()

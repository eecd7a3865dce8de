import subprocess
import sys


def test_an_output_that_has_no_degree_sign_still_gets_the_answer(demo_manifest, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    record, rig = next(demo_manifest.parent.glob("*.flac")), demo_manifest.with_name("rig.toml")
    command = [sys.executable, "-m", "diag_core", "combustion", record, "--rig", rig]
    assert "IMEP" in subprocess.run(command, check=True, capture_output=True, text=True).stdout

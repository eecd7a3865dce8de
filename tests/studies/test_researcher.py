"""Tried as a new user would: the first paper's ablation on one's own records, then a model of one's own."""

import re
import subprocess
import sys
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "architecture.md"


def test_the_ablation_table_comes_from_one_command(crankscope, demo_manifest, tmp_path):
    header, *rows = demo_manifest.read_text().splitlines()
    rows = [f"{demo_manifest.parent}/{row}" for row in rows if row.endswith(",50")]
    (manifest := tmp_path / "manifest.csv").write_text("\n".join([header, *rows]))
    (tmp_path / "rig.toml").write_text(demo_manifest.with_name("rig.toml").read_text())
    table = tmp_path / "table5.tex"
    options = "--manifest", manifest, "--seeds", 2, "--epochs", 1, "--out", table, "--json"
    result = crankscope("study", "cdcfn-ablation", *options).json
    assert result["runs"] == 12 and all(row["within_recording"] for row in result["summary"])
    for model in ("mcnn", "mcnncd-av", "mcnncd-va", "dcfn", "cdcfn-av", "cdcfn-va"):
        assert re.search(rf"^{model} & .*\d\.\d.+\d\.\d", table.read_text(), re.M)


def test_the_manuals_model_reaches_the_command_line_as_a_file(demo_manifest, tmp_path, monkeypatch):
    example = re.search(r"```python\n(from torch .*?)\nprint", MANUAL.read_text("utf-8"), re.S)[1]
    (file := tmp_path / "mine.py").write_text(example)
    monkeypatch.setenv("CRANKSCOPE_MODELS", str(file))
    options = "--model", "energy", "--epochs", "1", "--out", tmp_path / "mine.ckpt"
    command = [sys.executable, "-m", "diag_core", "train", demo_manifest, *options]
    assert "Checkpoint (energy)" in subprocess.run(command, check=True, capture_output=True, text=True).stdout

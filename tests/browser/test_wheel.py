"""The built wheel, installed and used far from the checkout. It borrows this environment's libraries."""

import json
import subprocess
import sys
from pathlib import Path

from tests.browser.driver import Tab, serving

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_wheel_trains_diagnoses_and_serves_from_any_folder(browser, demo_manifest, tmp_path, monkeypatch):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=CHECKOUT)
    (wheel,), site = tmp_path.glob("*.whl"), tmp_path / "site"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        site,
        wheel,
        cwd=tmp_path,
    )
    monkeypatch.setenv("PYTHONPATH", str(site))
    where = run(sys.executable, "-c", "from diag_core.resources import *; print(APP_FOLDER)", cwd=tmp_path)
    assert Path(where.strip()) == site / "crankscope_app"
    where = run(sys.executable, "-c", "import crankscope; print(crankscope.__file__)", cwd=tmp_path)
    assert Path(where.strip()).parent == site / "crankscope"

    command = sys.executable, site / "bin" / "crankscope"
    run(*command, "train", demo_manifest, "--out", "model.ckpt", cwd=tmp_path)
    record, rig = next(demo_manifest.parent.glob("*I19*.flac")), demo_manifest.with_name("rig.toml")
    diagnosed = run(*command, "diagnose", "model.ckpt", record, "--rig", rig, "--json", cwd=tmp_path)
    assert json.loads(diagnosed)["records"][0]["verdict"] == "I19"
    assert "cdcfn-ablation" in run(*command, "study", "--json", cwd=tmp_path)

    with serving(tmp_path / "workspace", command=command, cwd=tmp_path) as address:
        tab = Tab(browser, address).open("Evaluate")
        tab.see("simulated windows")  # of a shipped checkpoint
        assert tab.errors() == []
        assert tab.page.get_by_role("button", name="Deploy").count() == 0  # the shipped settings apply
        tab.page.close()

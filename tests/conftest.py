import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from diag_core import cli
from diag_core.plots import theme
from tests.plots.downloads import check_download

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
os.environ["CRANKSCOPE_CACHE"] = "off"
_CHECKED_FIGURES = set()


@pytest.fixture(autouse=True)
def own_workspace(tmp_path, monkeypatch):
    """No test touches the user's workspace."""
    monkeypatch.setenv("CRANKSCOPE_WORKSPACE", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


@pytest.fixture(autouse=True)
def downloads_hold_what_is_drawn(monkeypatch):
    """Check the download of the first figure that each function of `diag_core.plots` makes in the whole run."""
    original, made = theme.go.Figure, []

    def noting(*arguments, **options):
        frame, callers = sys._getframe(1), []
        while frame.f_globals["__name__"].startswith("diag_core.plots"):
            frame, callers = frame.f_back, [*callers, frame.f_code]
        figure = original(*arguments, **options)
        if callers and callers[-1] not in _CHECKED_FIGURES:
            _CHECKED_FIGURES.add(callers[-1])
            made.append(figure)
        return figure

    monkeypatch.setattr(theme, "go", SimpleNamespace(Figure=noting))
    yield
    for figure in made:
        check_download(figure)


@pytest.fixture(scope="session")
def real_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("CRANKSCOPE_TEST_DATA", default)).resolve()
    if not folder.is_dir():
        pytest.skip("the real recordings are absent: set CRANKSCOPE_TEST_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def demo_manifest(tmp_path_factory):
    """The simulated demo campaign, written once. Read it only."""
    from diag_core.simulation import write_campaign

    return write_campaign("demo", tmp_path_factory.mktemp("demo"))


@pytest.fixture(scope="session")
def examples(demo_manifest, tmp_path_factory):
    """The files that the manual's examples use, which docs/tutorial.md lists."""
    from diag_core.evaluation import train

    folder, demo = tmp_path_factory.mktemp("examples"), demo_manifest.parent
    shutil.copytree(demo, folder / "demo")
    shutil.copy(demo / "rig.toml", folder)
    for name, label in {"healthy": "NO", "faulty": "I19"}.items():
        shutil.copy(next(demo.glob(f"*_{label}_load50*.flac")), folder / f"{name}.flac")
    train(demo_manifest).save(folder / "demo.ckpt")
    return folder


@pytest.fixture
def in_examples(examples, tmp_path, monkeypatch):
    """Work in a copy of `examples`, and forget whatever an example registers."""
    from diag_core.health import registry as health
    from diag_core.indicators import registry as indicators
    from diag_core.models import registry

    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "examples"))
    registry.all_models()
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    health.all_checks()
    indicators.all_indicators()
    monkeypatch.setattr(health, "_CHECKS", list(health._CHECKS))
    monkeypatch.setattr(indicators, "_MEASURES", dict(indicators._MEASURES))


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def crankscope(capsys):
    """Run a command in this process: ``crankscope("align", path, "--json").json``."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run

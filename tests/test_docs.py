"""The manual's examples. Each page's run in order, in a folder with the demo campaign and a model of it."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
import typer

from diag_core import cli
from diag_core.engine import load_rig
from diag_core.evaluation import train
from diag_core.models import registry
from diag_core.sharing import load_sharing

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.S | re.M)


def commands(block):
    lines = block.replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("crankscope ")]


@pytest.fixture(scope="module")
def examples(demo_manifest, tmp_path_factory):
    folder, demo = tmp_path_factory.mktemp("examples"), demo_manifest.parent
    shutil.copytree(demo, folder / "demo")
    shutil.copy(demo / "rig.toml", folder)
    for name, label in {"healthy": "NO", "faulty": "I19"}.items():
        shutil.copy(next(demo.glob(f"*_{label}_load50*.flac")), folder / f"{name}.flac")
    train(demo_manifest).save(folder / "demo.ckpt")
    return folder


@each_page
def test_the_examples_run(page, examples, crankscope, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(examples, tmp_path / "examples"))
    registry.all_models()
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    names = {"__name__": "__main__"}
    for language, block in blocks(page):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        elif language == "toml":
            keys = tomllib.loads(block)
            (path := Path("study.toml" if "models" in keys else "example.toml")).write_text(block, "utf-8")
            for key, load in {"auth": load_sharing, "engine": load_rig}.items():
                assert key not in keys or load(path)
        elif language == "sh":
            for arguments in commands(block):
                outcome = crankscope(*arguments)
                assert outcome.code == 0, outcome.err


@each_page
def test_every_command_and_option_exists(page):
    known = typer.main.get_command(cli.app).commands
    for name, *arguments in (command for _, block in blocks(page) for command in commands(block)):
        command = known[name]
        while hasattr(command, "commands") and arguments:
            command = command.commands[arguments.pop(0)]
        options = {option for param in command.params for option in (*param.opts, *param.secondary_opts)}
        assert {word for word in arguments if word.startswith("--")} <= options | {"--help"}


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs" / "commands.md").read_text("utf-8")
    assert [name for name in typer.main.get_command(cli.app).commands if f"| `{name}" not in manual] == []


@each_page
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]

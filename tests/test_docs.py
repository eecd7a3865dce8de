"""The manual's examples. Each page's run in order, in a folder with the demo campaign and a model of it.

Blocks marked `python`, `sh` or `toml` are run. In other blocks, only the commands' options are checked.
"""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import typer

from diag_core import cli
from diag_core.engine import load_rig
from diag_core.sharing import load_sharing

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.S | re.M)


def commands(block):
    lines = block.replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("crankscope ")]


@each([page for page in PAGES if {"python", "toml", "sh"} & dict(blocks(page)).keys()])
def test_the_examples_run(page, in_examples, crankscope):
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


@each([page for page in PAGES if blocks(page)])
def test_every_command_and_option_exists(page):
    known = typer.main.get_command(cli.app).commands
    for name, *arguments in (command for _, block in blocks(page) for command in commands(block)):
        command = known[name]
        while hasattr(command, "commands") and arguments:
            command = command.commands[arguments.pop(0)]
        options = {option for param in command.params for option in (*param.opts, *param.secondary_opts)}
        assert {word for word in arguments if word.startswith("--")} <= options | {"--help"}


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs" / "reference" / "commands.md").read_text("utf-8")
    assert [name for name in typer.main.get_command(cli.app).commands if f"| `{name}" not in manual] == []


@each(PAGES)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []


def test_the_pages_that_the_code_names_exist():
    sources = (
        file for folder in ("diag_core", "pages", "benchmarks") for file in (ROOT / folder).rglob("*.py")
    )
    named = {page for file in sources for page in re.findall(r"docs/[\w/-]+\.md", file.read_text("utf-8"))}
    assert named and [page for page in named if not (ROOT / page).exists()] == []

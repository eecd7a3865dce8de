"""What the commands share: options, output and progress."""

import json
import math
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, silent


def _use_workspace(folder: Path | None) -> Path | None:
    """Put the choice where `Workspace()`, the server and its workers all look."""
    if folder is not None:
        os.environ["CRANKSCOPE_WORKSPACE"] = str(folder.resolve())
    return folder


WorkspaceOption = Annotated[
    Path | None,
    typer.Option("--workspace", metavar="DIR", help="The workspace folder.", callback=_use_workspace),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of a table.")]
RigOption = Annotated[Path | None, typer.Option("--rig", metavar="FILE", help="The rig file.")]
RpmOption = Annotated[
    float | None, typer.Option("--rpm", help="With no rig: a rough speed, to choose where several fit.")
]
RequiredRigOption = Annotated[Path, typer.Option("--rig", metavar="FILE", help="The rig file.")]
RecordArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A record.")]
ReportOption = Annotated[Path | None, typer.Option("--report", metavar="FILE", help="Write an HTML report.")]

ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="HEADING=MEANING",
        help="What a column of an Excel test plan means. Repeat it, or give 'proposed' for what the headings suggest.",
    ),
]


def check_output(path: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work, a result that cannot be written, or that would replace an input."""
    if path is None:
        return
    if path.is_dir() or path.resolve() in [given.resolve() for given in inputs if given]:
        cause = "this is a folder" if path.is_dir() else "this is an input, which the result would replace"
        raise CrankscopeError(cause, "Give the name of a new file", path)
    with about(path):
        tempfile.TemporaryFile(
            dir=next(folder for folder in path.absolute().parents if folder.exists())
        ).close()


def show(
    result: Mapping[str, Any],
    as_json: bool,
    *,
    answer: str = "",
    tables: Iterable[Sequence[Mapping[str, Any]]] = (),
    notes: Iterable[str] = (),
) -> None:
    """Print ``result`` and the notes as JSON, or else the answer, each table of rows, and the notes."""
    if as_json:
        print(json.dumps(_plain({"notes": list(notes), **result}), indent=2))
        return
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    if answer:
        console.print(answer, soft_wrap=True)
    for rows in filter(None, tables):
        table = Table(*(Column(name, overflow="fold") for name in rows[0]), box=box.SIMPLE_HEAD)
        for row in _plain(rows):
            table.add_row(*map(_cell, row.values()))
        console.print(table)
    for note in notes:
        console.print(f"Note: {note}", soft_wrap=True)


def print_line(result: Mapping[str, Any]) -> None:
    """Print ``result`` as one line of JSON, at once even into a pipe."""
    print(json.dumps(_plain(result)), flush=True)


def _plain(value: Any) -> Any:
    """``value`` in JSON's own types, with null for what is not a finite number."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return "-" if value is None else str(value)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A `Progress` drawn on standard error where that is a terminal, and gone when the work ends."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda fraction, message: bar.update(task, completed=fraction, description=message)

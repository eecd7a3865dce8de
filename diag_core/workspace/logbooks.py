"""The engines' logbooks: one small JSON file for each, in the workspace's folder ``engines``."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import xxhash

from diag_core.errors import CrankscopeError, about
from diag_core.files import replacing
from diag_core.history.logbook import FORMAT_VERSION, Logbook
from diag_core.records.store import ID_DIGITS
from diag_core.workspace.catalog import Workspace

FOLDER = "engines"


def logbook_files(folder: Path) -> list[Path]:
    """Those of the workspace, or of the unpacked backup, in ``folder``."""
    return sorted((folder / FOLDER).glob("[0-9a-f]" * ID_DIGITS + ".json"))


def is_readable(path: Path) -> bool:
    with suppress(CrankscopeError):
        return bool(_read(path))
    return False


def read_logbooks(folder: Path) -> dict[str, Logbook]:
    """The logbooks in ``folder``, by engine."""
    return {logbook.engine: logbook for logbook in map(_read, logbook_files(folder))}


def edit_logbook(workspace: Workspace, engine: str, change: Callable[[Logbook], Logbook]) -> Logbook:
    """Change an engine's stored notes, limits or healthy period.

    Parameters
    ----------
    workspace : Workspace
    engine : str
        As in its records' condition ``engine``.
    change : callable
        Takes the `Logbook` as it stands and returns the new one. Nobody else can change it meanwhile.

    Returns
    -------
    Logbook
        As it is now stored.

    Examples
    --------
    >>> import crankscope as cs
    >>> lab = cs.Workspace("fleet")
    >>> cs.edit_logbook(lab, "truck 7", lambda log: log.with_note("2026-03-14", "valves adjusted")).notes[0].text
    'valves adjusted'
    """
    path = workspace.folder / FOLDER / f"{xxhash.xxh3_64_hexdigest(engine.encode())}.json"
    with workspace.transaction(write=True):  # as a lock
        logbook = change(_read(path) if path.exists() else Logbook(engine=engine))
        with replacing(path) as partial:
            partial.write_text(logbook.model_dump_json(indent=2), "utf-8")
    return logbook


def merge_logbooks(workspace: Workspace, logbooks: Iterable[Logbook]) -> None:
    """Add what ``logbooks`` hold and the workspace's own lack."""
    for other in logbooks:
        edit_logbook(workspace, other.engine, lambda own, other=other: own.completed_by(other))  # type: ignore[misc]


def _read(path: Path) -> Logbook:
    with about(path):
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields["format"]) > FORMAT_VERSION:
                raise CrankscopeError(
                    f"the logbook has format {version}, and this version reads format {FORMAT_VERSION}",
                    "Upgrade Crankscope",
                )
            return Logbook.model_validate(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise CrankscopeError(
                "this engine's logbook is damaged", "Move it away, and restore a backup"
            ) from error

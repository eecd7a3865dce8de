"""``crankscope records``, ``delete``, ``bin``, ``backup`` and ``restore``."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.shared import JsonOption, WorkspaceOption, check_output, progress_bar, show
from diag_core.errors import CrankscopeError


def records(as_json: JsonOption = False, workspace: WorkspaceOption = None) -> None:
    """List the workspace's records."""
    from diag_core.workspace import Workspace
    from diag_core.workspace.tables import Catalog

    catalog = Catalog.of(Workspace())
    rows = catalog.rows(["rig", "duration_s", "checks", "simulated"]).reset_index().to_dict("records")
    show({"records": rows}, as_json, answer=catalog.describe(of=len(rows)), tables=[rows])


def delete(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Ids or names of records or models.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Move records or models to the bin."""
    from diag_core.workspace import Workspace, bin_contents, delete_model, delete_records

    opened = Workspace()
    models = {model: model for model in opened.model_files()}
    ids = _ids(names, dict(opened.records()["name"]) | models, "crankscope records")
    delete_records(opened, [key for key in ids if key not in models])
    for key in filter(models.__contains__, ids):
        delete_model(opened, key)
    rows = [asdict(item) for item in bin_contents(opened) if item.id in ids]
    answer = f"Moved {len(rows):,} to the bin. 'crankscope bin --restore NAME' brings one back."
    show({"deleted": rows}, as_json, answer=answer, tables=[_readable(rows)])


def bin_(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME...]", help="[default: all]")] = None,
    restore: Annotated[bool, typer.Option("--restore", help="Bring them back.")] = False,
    empty: Annotated[bool, typer.Option("--empty", help="Remove them for good.")] = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """List, restore or empty what was deleted."""
    from diag_core.workspace import Workspace, bin_contents, empty_bin, restore_from_bin

    if restore and empty:
        raise CrankscopeError("--restore and --empty contradict each other", "Give one of them")
    opened = Workspace()
    items = {item.id: item for item in bin_contents(opened)}
    ids = (
        _ids(names, {key: item.name for key, item in items.items()}, "crankscope bin") if names else [*items]
    )
    if restore or empty:
        (restore_from_bin if restore else empty_bin)(opened, ids)
    key, verb = (
        ("restored", "Restored") if restore else ("removed", "Removed") if empty else ("bin", "The bin holds")
    )
    rows = [asdict(items[key]) for key in ids]
    show({key: rows}, as_json, answer=f"{verb} {len(rows):,}.", tables=[_readable(rows)])


def backup(
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The zip to write.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Write the workspace to one file."""
    from diag_core.workspace import Workspace, back_up

    opened = Workspace()
    check_output(out, opened.catalog_path, *opened.model_files().values())
    with progress_bar() as progress:
        contents = back_up(opened, out, progress)
    show({"file": out, **asdict(contents)}, as_json, answer=f"Backed up {contents.describe()} to {out}.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that backup wrote.")],
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Add a backup's contents to the workspace."""
    from diag_core.workspace import Workspace, restore_backup

    with progress_bar() as progress:
        contents = restore_backup(Workspace(), file, progress)
    show(asdict(contents), as_json, answer=f"Restored {contents.describe()}.")


def _ids(given: Sequence[str], names: Mapping[str, str], listing: str) -> list[str]:
    """The one id that each of ``given`` is, or is the name of."""
    ids = []
    for text in given:
        found = [text] if text in names else [key for key, name in names.items() if name == text]
        if len(found) != 1:
            cause = f"{len(found)} are called '{text}'" if found else f"nothing is called '{text}'"
            raise CrankscopeError(cause, f"Give an id from '{listing}'")
        ids += found
    return ids


def _readable(rows: list[dict]) -> list[dict]:
    return [row | {"used_by": ", ".join(row["used_by"]) or None} for row in rows]

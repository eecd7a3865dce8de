"""``crankscope import``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.shared import JsonOption, RigOption, WorkspaceOption, progress_bar, show

MAX_ROWS = 40
"""Of each printed table. The JSON has every row."""


def import_(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Records, folders, zips or manifests.")
    ],
    rig: RigOption = None,
    label: Annotated[str, typer.Option("--label", help="The label of records that have none.")] = "",
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Check records and store them in the workspace."""
    from diag_core.workspace import Workspace, import_paths

    with progress_bar() as progress:
        result = import_paths(Workspace(), paths, rig, progress, label=label)
    imported = [
        {
            "id": item.id,
            "file": item.file,
            "label": item.label,
            "findings": " ".join(f.message for f in item.findings),
        }
        for item in sorted(result.imported, key=lambda item: not item.findings)
    ]
    skipped = [
        {"skipped": item.file, "reason": item.reason}
        for item in sorted(result.skipped, key=lambda item: bool(item.id))
    ]
    notes = [finding.message for finding in result.shortcuts]
    if not as_json and max(len(imported), len(skipped)) > MAX_ROWS:
        notes.append(f"Only the first {MAX_ROWS} rows are shown, those with a fault first; --json lists all.")
    show(
        asdict(result),
        as_json,
        answer=result.describe(),
        tables=[imported[:MAX_ROWS], skipped[:MAX_ROWS]],
        notes=notes,
    )

"""Saving a record's anchor, so that every page and command finds its TDC.

The anchor is the condition `TDC_AT`, so it goes wherever the record's conditions go: the bin, backups and manifests.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from diag_core.datasets.entry import Entry
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, silent
from diag_core.records import Record, read_record, with_conditions
from diag_core.records.store import content_id
from diag_core.records.stretches import LEFT_OUT
from diag_core.signals.anchor import TDC_AT, tdc_time_s
from diag_core.signals.cycles import Cycles
from diag_core.workspace.catalog import CATALOG, Workspace, default_folder
from diag_core.workspace.database import transaction
from diag_core.workspace.editing import edit_records
from diag_core.workspace.importing import import_paths


def save_anchor(workspace: Workspace, record_id: str, anchored: Cycles) -> None:
    """Keep the TDC of the ``anchored`` cycles of a stored record, in place of any earlier anchor."""
    edit_records(workspace, {record_id: {TDC_AT: f"{tdc_time_s(anchored):.6f}"}})


def save_file_anchor(path: Path, rig: Path | None, anchored: Cycles) -> None:
    """`save_anchor` for a file, in the default workspace. The file is imported if it is not there yet."""
    workspace = Workspace()
    result = import_paths(workspace, [path], rig)
    ids = result.ids
    if not ids:
        raise CrankscopeError(result.skipped[0].reason, "Import the file, and anchor it again", path)
    save_anchor(workspace, ids[0], anchored)


def remove_anchor(workspace: Workspace, record_id: str) -> None:
    """Make a stored record's angles relative again."""
    edit_records(workspace, {record_id: {TDC_AT: ""}})


def saved_conditions(path: Path) -> dict[str, str]:
    """The anchor and the left-out stretches of the default workspace's copy of a file. No workspace is created."""
    catalog = default_folder() / CATALOG
    if not (catalog.is_file() and path.is_file()):
        return {}
    query = "SELECT records.id, key, value FROM records, json_each(conditions) WHERE key IN (?, ?)"
    rows = []
    with (
        suppress(CrankscopeError),
        transaction(catalog) as db,
    ):  # a file can be analysed with no usable workspace
        rows = db.execute(query, (TDC_AT, LEFT_OUT)).fetchall()
    with about(path):
        own_id = rows and content_id(path, silent)
    return {key: cell for record_id, key, cell in rows if record_id == own_id}


def read_anchored(path: Path, rig: Rig | Path | None, progress: Progress = silent) -> Record:
    """`read_record`, with the file's `saved_conditions`."""
    return with_conditions(read_record(path, rig, progress), saved_conditions(path))


def anchored_or_path(path: Path, rig: Rig | Path | None) -> Record | Path:
    """`read_anchored` for a file that has `saved_conditions`. Any other is left for its user to read or refuse."""
    with suppress(CrankscopeError):
        if saved := saved_conditions(path):
            return with_conditions(read_record(path, rig), saved)
    return path


def anchored_entry(entry: Entry) -> Entry:
    """A listed file with its `saved_conditions`, unless its manifest gives others."""
    saved = saved_conditions(entry.path)
    return replace(entry, conditions={**saved, **entry.conditions}) if saved else entry

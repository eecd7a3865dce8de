"""Changing stored records: their labels and conditions, and their rigs."""

import json
import sqlite3
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Protocol

from diag_core.datasets.listing import parse_split
from diag_core.datasets.spelling import Speller
from diag_core.engine import Rig, rig_to_toml
from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, part, silent
from diag_core.records.stretches import stretches_in
from diag_core.workspace.catalog import Workspace, open_stored, record_row, stored_rig
from diag_core.workspace.quality_checks import CheckedRecord, run_checks, save_checks, save_overlaps

EDITABLE = ("label", "acquisition", "split")
Cells = Mapping[str, Mapping[str, str]]
"""Text by record id and column."""


def edit_records(
    workspace: Workspace, changes: Cells, seen: Cells | None = None
) -> dict[str, dict[str, str]]:
    """Set, for each id, its label, acquisition, split or any condition. "" clears one. All or none change.

    ``seen`` has those cells as the user saw them. If someone has changed one since, nothing is saved.
    Returns the cells as they were, so that passing them back undoes the edit.
    """
    earlier: dict[str, dict[str, str]] = {record_id: {} for record_id in changes}
    with workspace.transaction(write=True) as db:
        speller = workspace_speller(db, without=changes)
        for record_id, cells in changes.items():
            row = dict(record_row(db, record_id))
            conditions = json.loads(row["conditions"])
            for key, cell in cells.items():
                name = key.strip().casefold()
                if name in ("", "file", "rig"):
                    raise CrankscopeError(
                        f"a condition cannot be called '{name}'", "Name it, such as load or car"
                    )
                columns = row if name in EDITABLE else conditions
                earlier[record_id][key] = now = columns.get(name, "")
                if seen and now not in (seen[record_id][key], cell.strip()):
                    raise CrankscopeError(
                        f"someone else has just changed its {name} to '{now}', so nothing was saved",
                        "Look at their change, and make yours again if it still holds",
                        row["name"],
                    )
                columns[name] = cell.strip()
            with about(row["name"]):
                stretches_in(conditions)
            db.execute(
                "UPDATE records SET label = ?, acquisition = ?, split = ?, conditions = ? WHERE id = ?",
                (
                    speller.label(row["label"]),
                    speller.acquisition(row["acquisition"] or record_id),
                    parse_split(row["split"]) or "",
                    json.dumps(speller.conditions({name: cell for name, cell in conditions.items() if cell})),
                    record_id,
                ),
            )
    return earlier


def current_cells(workspace: Workspace, wanted: Mapping[str, Iterable[str]]) -> dict[str, dict[str, str]]:
    """What the ``wanted`` columns of each id hold now, in the form that `edit_records` takes."""
    cells = {}
    with workspace.transaction() as db:
        for record_id, keys in wanted.items():
            row = record_row(db, record_id)
            held = json.loads(row["conditions"]) | {name: row[name] for name in EDITABLE}
            cells[record_id] = {key: held.get(key.strip().casefold(), "") for key in keys}
    return cells


def workspace_speller(db: sqlite3.Connection, without: Container[str] = ()) -> Speller:
    """A speller that has met the stored records, but for those that are about to change."""
    speller = Speller()
    for row in db.execute("SELECT id, label, acquisition, conditions FROM records ORDER BY position"):
        if row["id"] not in without:
            speller.label(row["label"])
            speller.acquisition(row["acquisition"])
            speller.conditions(json.loads(row["conditions"]))
    return speller


def unused_name(name: str, taken: Container[str]) -> str:
    return next(new for n in count(1) if (new := name if n == 1 else f"{name} ({n})") not in taken)


class InAcquisition(Protocol):
    """An entry or a saved record."""

    @property
    def name(self) -> str: ...
    @property
    def acquisition(self) -> str: ...
    @property
    def clip(self) -> int | None: ...


def distinct_acquisitions(db: sqlite3.Connection, new: Iterable[InAcquisition]) -> dict[str, str]:
    """New names for acquisitions that would otherwise be merged by accident, keyed by their old names.

    An acquisition is named after its file by default, and two unrelated files can have the same name.
    """
    places = {tuple(row) for row in db.execute("SELECT acquisition, clip FROM records")}
    taken = {acquisition for acquisition, _ in places}
    return {
        one.acquisition: unused_name(one.acquisition, taken)
        for one in new
        if (one.clip is not None or one.acquisition == one.name) and (one.acquisition, one.clip) in places
    }


def store_rig(db: sqlite3.Connection, rig: Rig, name: str, *, share: bool = False) -> str:
    """Store ``rig`` as ``name``, numbered if a different rig has that name, and return the name.

    With ``share``, or with no name, an equal rig that is stored under another name serves instead.
    """
    stored = {row["name"]: stored_rig(row["toml"]) for row in db.execute("SELECT name, toml FROM rigs")}
    equal = [other for other in stored if stored[other] == rig]
    own = unused_name(name.strip() or "rig", stored.keys() - equal)
    if own not in equal and equal and (share or not name.strip()):
        return equal[0]
    db.execute("INSERT OR IGNORE INTO rigs VALUES (?, ?)", (own, rig_to_toml(rig)))
    return own


def name_before_tdc(name: str) -> str:
    """The name under which a rig's earlier version is kept while its TDC can be undone."""
    return f"{name} (before TDC)"


def rename_rig(workspace: Workspace, name: str, new_name: str) -> None:
    """Give a stored rig another name. Its records keep it, including those in the bin."""
    new_name = new_name.strip()
    with workspace.transaction(write=True) as db:
        taken = {row["name"] for row in db.execute("SELECT name FROM rigs")}
        if name not in taken:
            raise CrankscopeError(f"there is no rig '{name}' any more", "Choose it again from the list")
        if not new_name or new_name in taken:
            raise CrankscopeError(f"a rig cannot be called '{new_name}'", "Give a name that no other rig has")
        renamed = [(new_name, name), (name_before_tdc(new_name), name_before_tdc(name))]
        db.executemany("UPDATE OR IGNORE rigs SET name = ? WHERE name = ?", renamed)
        for row in db.execute("SELECT rowid, saved FROM bin WHERE kind = 'record'").fetchall():
            if (saved := json.loads(row["saved"]))["rig"] == name:
                text = json.dumps(saved | {"rig": new_name})
                db.execute("UPDATE bin SET saved = ? WHERE rowid = ?", (text, row["rowid"]))


def set_rig(
    workspace: Workspace, ids: Sequence[str], rig: Rig | None, name: str, progress: Progress = silent
) -> str:
    """Store ``rig``, give it to the records ``ids`` and check them again. Returns its stored name.

    If the rig does not fit one of them, nothing changes. None takes their rig away.
    """
    checks = _check_with(workspace, ids, rig, progress)
    with workspace.transaction(write=True) as db:
        return _assign(db, checks, store_rig(db, rig, name) if rig else "")


def replace_rig(
    workspace: Workspace, name: str, rig: Rig, progress: Progress = silent, *, seen: Rig | None = None
) -> str:
    """Change the stored rig ``name``, for all the records that use it. Returns its stored name.

    ``seen`` is the rig as the user saw it. If someone has changed it since, nothing is saved.
    """
    with workspace.transaction() as db:
        ids = [row["id"] for row in db.execute("SELECT id FROM records WHERE rig = ?", (name,))]
    checks = _check_with(workspace, ids, rig, progress)
    with workspace.transaction(write=True) as db:
        stored = [stored_rig(toml) for (toml,) in db.execute("SELECT toml FROM rigs WHERE name = ?", (name,))]
        if seen and stored not in ([seen], [rig]):
            raise CrankscopeError(
                f"someone else has just changed or deleted the rig '{name}', so nothing was saved",
                "Look at their change and make yours again, or save yours as a new rig",
            )
        db.execute("UPDATE rigs SET toml = ? WHERE name = ?", (rig_to_toml(rig), name))
        return _assign(db, checks, store_rig(db, rig, name))


def _check_with(
    workspace: Workspace, ids: Sequence[str], rig: Rig | None, progress: Progress
) -> dict[str, CheckedRecord]:
    checks = {}
    for n, (record_id, entry) in enumerate(zip(ids, workspace.entries(ids), strict=True)):
        progress(n / len(ids), f"Checking {entry.name}")
        step = part(progress, n / len(ids), (n + 1) / len(ids))
        checks[record_id] = run_checks(open_stored(replace(entry, rig=rig)), step, wheel=True)
    return checks


def _assign(db: sqlite3.Connection, checks: Mapping[str, CheckedRecord], name: str) -> str:
    for record_id, checked in checks.items():
        record_row(db, record_id)
        db.execute("UPDATE records SET rig = ? WHERE id = ?", (name or None, record_id))
        save_checks(db, record_id, checked)
    if checks:
        save_overlaps(db)
    return name

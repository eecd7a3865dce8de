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


def store_rig(db: sqlite3.Connection, rig: Rig, name: str) -> str:
    """Store ``rig`` as ``name``, numbered if that is taken, and return the name. An equal rig is reused."""
    toml = rig_to_toml(rig)
    names = {row["toml"]: row["name"] for row in db.execute("SELECT name, toml FROM rigs")}
    if toml not in names:
        names[toml] = unused_name(name.strip() or "rig", list(names.values()))
        db.execute("INSERT INTO rigs VALUES (?, ?)", (names[toml], toml))
    return names[toml]


def set_rig(
    workspace: Workspace, ids: Sequence[str], rig: Rig, name: str, progress: Progress = silent
) -> str:
    """Store ``rig``, give it to the records ``ids`` and check them again. Returns its stored name.

    If the rig does not fit one of them, nothing changes.
    """
    checks = _check_with(workspace, ids, rig, progress)
    with workspace.transaction(write=True) as db:
        return _assign(db, checks, store_rig(db, rig, name))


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
        # Where another rig is now the same, this is ignored and the records move to that one.
        db.execute("UPDATE OR IGNORE rigs SET toml = ? WHERE name = ?", (rig_to_toml(rig), name))
        return _assign(db, checks, store_rig(db, rig, name))


def _check_with(
    workspace: Workspace, ids: Sequence[str], rig: Rig, progress: Progress
) -> dict[str, CheckedRecord]:
    checks = {}
    for n, (record_id, entry) in enumerate(zip(ids, workspace.entries(ids), strict=True)):
        progress(n / len(ids), f"Checking {entry.name}")
        step = part(progress, n / len(ids), (n + 1) / len(ids))
        checks[record_id] = run_checks(open_stored(replace(entry, rig=rig)), step)
    return checks


def _assign(db: sqlite3.Connection, checks: Mapping[str, CheckedRecord], name: str) -> str:
    for record_id, checked in checks.items():
        record_row(db, record_id)
        db.execute("UPDATE records SET rig = ? WHERE id = ?", (name, record_id))
        save_checks(db, record_id, checked)
    if checks:
        save_overlaps(db)
    return name

"""The bin. A deleted record, rig or model keeps its files and can be restored, until the bin is emptied."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import xxhash
from pydantic import BaseModel, ConfigDict, Field

from diag_core.errors import CrankscopeError, about
from diag_core.quality import Finding
from diag_core.records.store import ID_DIGITS
from diag_core.workspace.catalog import MARK_UNWANTED, Workspace, record_row, stored_rig
from diag_core.workspace.editing import distinct_acquisitions, store_rig, workspace_speller
from diag_core.workspace.quality_checks import CheckedRecord, save_checks, save_overlaps

Kind = Literal["record", "rig", "model"]


class SavedRecord(BaseModel):
    """All that the catalog holds about one record, as the bin and a backup store it."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")

    position: int | None
    """Its place in the list, or None for the end."""
    id: str = Field(pattern=f"^[0-9a-f]{{{ID_DIGITS}}}$")
    name: str
    label: str
    acquisition: str
    clip: int | None
    split: Literal["", "train", "test"]
    conditions: dict[str, str]
    rig: str | None
    toml: str | None
    simulated: bool
    roles: str
    channels: int
    duration_s: float | None
    rate_hz: float | None
    checks: str
    findings: list[Finding]
    summary: dict[str, float]
    fingerprint: bytes


def saved_record(db: sqlite3.Connection, record_id: str) -> SavedRecord:
    rest = "SELECT examinations.*, toml FROM examinations LEFT JOIN rigs ON name = ? WHERE id = ?"
    row = dict(record_row(db, record_id))
    row |= dict(db.execute(rest, (row["rig"], record_id)).fetchone())
    return SavedRecord(**row | {key: json.loads(row[key]) for key in ("conditions", "findings", "summary")})


def reinsert_records(db: sqlite3.Connection, records: Sequence[SavedRecord]) -> None:
    """Add saved records to the catalog again, each with the rig that it had when it was saved."""
    acquisitions, speller = distinct_acquisitions(db, records), workspace_speller(db)
    rigs = {(saved.rig, saved.toml): None for saved in records}
    names = {(name, toml): store_rig(db, stored_rig(toml), name or "") for name, toml in rigs if toml}
    for saved in records:
        db.execute("DELETE FROM records WHERE id = ?", (saved.id,))  # it may be listed as recovered
        db.execute(
            "INSERT INTO records (position, id, name, label, acquisition, clip, split, conditions, rig)"
            " VALUES (:position, :id, :name, :label, :acquisition, :clip, :split, :conditions, :rig)",
            dict(saved)
            | {
                "acquisition": acquisitions.get(saved.acquisition, saved.acquisition),
                "label": speller.label(saved.label),
                "conditions": json.dumps(speller.conditions(saved.conditions)),
                "rig": names.get((saved.rig, saved.toml or "")),
            },
        )
        save_checks(
            db, saved.id, CheckedRecord(dict(saved), saved.findings, saved.summary, saved.fingerprint)
        )
        db.execute("DELETE FROM bin WHERE kind = 'record' AND id = ?", (saved.id,))
    if records:
        save_overlaps(db)


@dataclass(frozen=True)
class BinItem:
    kind: Kind
    id: str
    name: str
    label: str
    deleted: str
    """In UTC, as ISO 8601."""
    size_bytes: int
    used_by: list[str]
    """The models that were trained or scored on this record."""


def delete_records(workspace: Workspace, ids: Iterable[str]) -> None:
    """Move records to the bin. The files that they were imported from are not touched."""
    with workspace.transaction(write=True) as db:
        for saved in [saved_record(db, record_id) for record_id in ids]:
            _add(db, "record", saved.id, saved.name, saved.model_dump_json())
            db.execute("DELETE FROM records WHERE id = ?", (saved.id,))
        save_overlaps(db)  # two copies may have been linked only through a third


def delete_rig(workspace: Workspace, name: str) -> None:
    """Move a rig that no record uses to the bin."""
    with workspace.transaction(write=True) as db:
        if db.execute("SELECT 1 FROM records WHERE rig = ?", (name,)).fetchone():
            raise CrankscopeError(
                f"records use the rig '{name}'", "Give them another rig, or delete them first"
            )
        for (toml,) in db.execute("DELETE FROM rigs WHERE name = ? RETURNING toml", (name,)).fetchall():
            _add(db, "rig", xxhash.xxh3_64_hexdigest(f"{name}\n{toml}".encode()), name, toml)


def delete_model(workspace: Workspace, model_id: str) -> None:
    """Move one of the workspace's own models to the bin."""
    if model_id not in workspace.model_files():
        raise CrankscopeError(f"the workspace has no model '{model_id}'", "Delete only your own")
    with workspace.transaction(write=True) as db:
        _add(db, "model", model_id, model_id, "")


def bin_contents(workspace: Workspace) -> list[BinItem]:
    """List the bin, the most recently deleted first."""
    from diag_core.workspace.model_store import models_using

    with workspace.transaction() as db:
        rows = db.execute(
            "SELECT kind, id, name, iif(kind = 'record', json_extract(saved, '$.label'), ''), deleted"
            " FROM bin WHERE kind != 'unwanted' ORDER BY deleted DESC, rowid"
        ).fetchall()
    users = models_using(workspace, [row["id"] for row in rows])
    return [
        BinItem(kind, key, name, label, deleted, _size_bytes(workspace, kind, key), users.get(key, []))
        for kind, key, name, label, deleted in rows
    ]


def restore_from_bin(workspace: Workspace, ids: Sequence[str]) -> None:
    """Bring back all of ``ids`` as they were, or none."""
    with workspace.transaction(write=True) as db:
        rows = _take(db, ids)
        reinsert_records(
            db, [SavedRecord.model_validate_json(r["saved"]) for r in rows if r["kind"] == "record"]
        )
        for row in rows:
            if row["kind"] == "rig":
                store_rig(db, stored_rig(row["saved"]), row["name"])


def empty_bin(workspace: Workspace, ids: Sequence[str]) -> None:
    """Remove ``ids`` from the bin for good, and free their space."""
    with workspace.transaction(write=True) as db, about(workspace.folder):
        for row in _take(db, ids):
            if row["kind"] == "model":
                workspace.model_path(row["id"]).unlink(missing_ok=True)
            elif row["kind"] == "record":
                db.execute(MARK_UNWANTED, (row["id"],))
    _remove_unwanted(workspace)


def _remove_unwanted(workspace: Workspace) -> None:
    """Samples go only once the catalog says so. A kill then leaves no record without them, and none is recovered."""
    query = (
        "SELECT id FROM bin WHERE kind = 'unwanted'"
        " EXCEPT SELECT id FROM records EXCEPT SELECT id FROM bin WHERE kind = 'record'"
    )
    with workspace.scratch() as trash, workspace.transaction(write=True) as db, about(workspace.folder):
        for row in db.execute(query).fetchall():
            if (store := workspace.store_path(row["id"])).exists():
                store.rename(trash / store.name)
        db.execute("DELETE FROM bin WHERE kind = 'unwanted'")


def _add(db: sqlite3.Connection, kind: Kind, key: str, name: str, saved: str) -> None:
    db.execute("INSERT INTO bin (kind, id, name, saved) VALUES (?, ?, ?, ?)", (kind, key, name, saved))


def _take(db: sqlite3.Connection, ids: Sequence[str]) -> list[sqlite3.Row]:
    rows = []
    for key in dict.fromkeys(ids):
        query = "DELETE FROM bin WHERE kind IN ('record', 'rig', 'model') AND id = ? RETURNING *"
        if not (found := db.execute(query, (key,)).fetchall()):
            raise CrankscopeError(
                f"the bin holds nothing called '{key}'", "List it again, and choose from that"
            )
        rows += found
    return rows


def _size_bytes(workspace: Workspace, kind: Kind, key: str) -> int:
    files = {"record": workspace.store_path(key).glob("*"), "model": [workspace.model_path(key)], "rig": []}
    return sum(path.stat().st_size for path in files[kind] if path.exists())

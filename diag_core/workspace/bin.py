"""The bin. A deleted record, rig or model keeps its files and can be restored, until the bin is emptied."""

import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import xxhash

from diag_core.errors import CrankscopeError, about
from diag_core.workspace.catalog import Workspace, stored_rig
from diag_core.workspace.editing import keep_rig
from diag_core.workspace.examining import save_overlaps
from diag_core.workspace.saved import SavedRecord, put_back, saved_record

Kind = Literal["record", "rig", "model"]


@dataclass(frozen=True)
class Binned:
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
            _add(db, "rig", xxhash.xxh3_64_hexdigest(toml.encode()), name, toml)


def delete_model(workspace: Workspace, model_id: str) -> None:
    """Move one of the workspace's own models to the bin."""
    if model_id not in workspace.model_files():
        raise CrankscopeError(f"the workspace has no model '{model_id}'", "Delete only your own")
    with workspace.transaction(write=True) as db:
        _add(db, "model", model_id, model_id, "")


def bin_contents(workspace: Workspace) -> list[Binned]:
    """What was deleted last comes first."""
    from diag_core.workspace.models import models_using

    with workspace.transaction() as db:
        rows = db.execute(
            "SELECT kind, id, name, iif(kind = 'record', json_extract(saved, '$.label'), ''), deleted"
            " FROM bin ORDER BY deleted DESC, rowid"
        ).fetchall()
    users = models_using(workspace, [row["id"] for row in rows])
    return [
        Binned(kind, key, name, label, deleted, _size_bytes(workspace, kind, key), users.get(key, []))
        for kind, key, name, label, deleted in rows
    ]


def restore_from_bin(workspace: Workspace, ids: Sequence[str]) -> None:
    """Bring back all of ``ids`` as they were, or none."""
    with workspace.transaction(write=True) as db:
        rows = _take(db, ids)
        put_back(db, [SavedRecord.model_validate_json(r["saved"]) for r in rows if r["kind"] == "record"])
        for row in rows:
            if row["kind"] == "rig":
                keep_rig(db, stored_rig(row["saved"]), row["name"])


def empty_bin(workspace: Workspace, ids: Sequence[str]) -> None:
    """Remove ``ids`` from the bin for good, and free their space."""
    with workspace.transaction(write=True) as db, about(workspace.folder):
        for row in _take(db, ids):
            if row["kind"] == "model":
                workspace.model_path(row["id"]).unlink(missing_ok=True)
    workspace.remove_unlisted()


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

"""A record's whole entry in the catalog as one value, as the bin and a backup keep it."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from diag_core.quality import Finding
from diag_core.workspace.catalog import ID_DIGITS, record_row, stored_rig
from diag_core.workspace.editing import distinct_acquisitions, keep_rig
from diag_core.workspace.examining import Examination, save_examination, save_overlaps


class SavedRecord(BaseModel):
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


def put_back(db: sqlite3.Connection, records: Sequence[SavedRecord]) -> None:
    """List records whose samples are in place, each with its rig as it was when they were saved."""
    acquisitions = distinct_acquisitions(db, records)
    rigs = {(saved.rig, saved.toml): None for saved in records}
    names = {toml: keep_rig(db, stored_rig(toml), name or "") for name, toml in rigs if toml}
    for saved in records:
        db.execute(
            "INSERT INTO records (position, id, name, label, acquisition, clip, split, conditions, rig)"
            " VALUES (:position, :id, :name, :label, :acquisition, :clip, :split, :conditions, :rig)",
            dict(saved)
            | {
                "acquisition": acquisitions.get(saved.acquisition, saved.acquisition),
                "conditions": json.dumps(saved.conditions),
                "rig": names.get(saved.toml or ""),
            },
        )
        save_examination(
            db, saved.id, Examination(dict(saved), saved.findings, saved.summary, saved.fingerprint)
        )
        db.execute("DELETE FROM bin WHERE kind = 'record' AND id = ?", (saved.id,))
    if records:
        save_overlaps(db)

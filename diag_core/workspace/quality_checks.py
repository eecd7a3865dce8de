"""Running the quality checks on a record, and keeping their results in the catalog."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from diag_core.engine import ROLES
from diag_core.errors import MissingSettingError
from diag_core.progress import Progress, part
from diag_core.quality import (
    Finding,
    check_record,
    check_wheel,
    find_overlaps,
    find_shortcuts,
    fingerprint,
    summarise,
)
from diag_core.records import Record
from diag_core.records.stretches import unmasked
from diag_core.workspace.catalog import Workspace


@dataclass(frozen=True)
class CheckedRecord:
    """A record's quality findings, and the summary and fingerprint that compare it with other records."""

    columns: dict[str, Any]
    """Values for its row in the ``records`` table."""
    findings: list[Finding]
    summary: dict[str, float]
    fingerprint: bytes


def require_sample_rate(record: Record, remedy: str) -> None:
    """Ask for the sample rate of a record that is neither in time nor in crank angle."""
    if record.duration_s is None and not record.in_angle:
        raise MissingSettingError("the file gives no sample rate", remedy, record.name)


def run_checks(record: Record, progress: Progress, *, wheel: bool = False) -> CheckedRecord:
    """With ``wheel`` the crank signal is decoded too, which takes too long for an import."""
    record = unmasked(record)  # the checks describe the file
    require_sample_rate(
        record, "Give rate_hz at the top of a rig file, or give a column the role 'time' or 'angle'"
    )
    findings = check_record(record, part(progress, 0, 0.6))
    if wheel:
        findings += check_wheel(record, part(progress, 0.6, 0.7))
    roles = {channel.role for channel in record.channels}
    columns = {
        "simulated": record.simulated,
        "roles": ", ".join(role for role in ROLES if role in roles and role != "time"),
        "channels": len(record.channels),
        "duration_s": record.duration_s,
        "rate_hz": max((channel.rate_hz for channel in record.channels if channel.rate_hz), default=None),
        "checks": ", ".join(dict.fromkeys(finding.kind.replace("_", " ") for finding in findings)),
    }
    return CheckedRecord(
        columns, findings, summarise(record), fingerprint(record, part(progress, 0.7, 1), dense=True)
    )


def save_checks(db: sqlite3.Connection, record_id: str, checked: CheckedRecord) -> None:
    db.execute(
        "UPDATE records SET simulated = :simulated, roles = :roles, channels = :channels,"
        " duration_s = :duration_s, rate_hz = :rate_hz, checks = :checks WHERE id = :id",
        {**checked.columns, "id": record_id},
    )
    findings = json.dumps([asdict(finding) for finding in checked.findings])
    db.execute(
        "INSERT OR REPLACE INTO examinations VALUES (?, ?, ?, ?)",
        (record_id, findings, json.dumps(checked.summary), checked.fingerprint),
    )


def save_overlaps(db: sqlite3.Connection) -> None:
    """Compare every record's fingerprint with the others', and keep each overlap under both records."""
    rows = db.execute(
        "SELECT id, fingerprint FROM records JOIN examinations USING (id) ORDER BY position"
    ).fetchall()
    db.execute("DELETE FROM overlaps")
    for overlap in find_overlaps([row["fingerprint"] for row in rows]):
        pair = rows[overlap.first]["id"], rows[overlap.second]["id"]
        db.executemany(
            "INSERT OR REPLACE INTO overlaps VALUES (?, ?, ?, ?)",
            [(*ids, bool(overlap.duplicate), overlap.share) for ids in (pair, pair[::-1])],
        )


def shortcuts(workspace: Workspace, ids: Sequence[str]) -> list[Finding]:
    """Find shortcut features: offset, level, speed or rate that alone predict the labels of the records ``ids``."""
    wanted = set(ids)
    with workspace.transaction() as db:
        query = "SELECT id, label, acquisition, summary FROM records JOIN examinations USING (id)"
        rows = [
            row for row in db.execute(f"{query} ORDER BY position") if row["id"] in wanted and row["label"]
        ]
    labels = [row["label"] for row in rows]
    if len(set(labels)) < 2:
        return []
    return find_shortcuts(
        [json.loads(row["summary"]) for row in rows], labels, [row["acquisition"] for row in rows]
    )

"""Stored samples that the catalog does not list, as after an older catalog is put back. They are never deleted."""

import sqlite3
from contextlib import suppress

from diag_core.errors import CrankscopeError
from diag_core.progress import silent
from diag_core.records import read_record
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.quality_checks import run_checks, save_checks, save_overlaps

_RECOVERED = '{"recovered": "yes"}'
"""The conditions of a recovered record, by which a user can find it."""


def recover_unlisted(workspace: Workspace) -> None:
    """List such samples again under their file's name. Their label, conditions and rig were in the catalog."""
    with workspace.transaction() as db:
        unlisted = _unlisted(workspace, db)
    found = {}
    for record_id in unlisted:
        with suppress(CrankscopeError):  # a damaged store stays where it is
            record = read_record(workspace.store_path(record_id))
            found[record_id] = record.name, run_checks(record, silent)
    if not found:
        return
    with (
        suppress(CrankscopeError),
        workspace.transaction(write=True) as db,
    ):  # a read-only workspace still lists
        for record_id in _unlisted(workspace, db):  # again, as an import may have been about to list it
            if record_id in found:
                name, checked = found[record_id]
                db.execute(
                    "INSERT INTO records (id, name, label, acquisition, split, conditions) VALUES (?, ?, '', ?, '', ?)",
                    (record_id, name, record_id, _RECOVERED),
                )
                save_checks(db, record_id, checked)
        save_overlaps(db)


def held_ids(db: sqlite3.Connection) -> set[str]:
    """The listed records, less the recovered ones that nobody has edited: an import or a backup knows more."""
    query = "SELECT id FROM records WHERE NOT (conditions = ? AND label = '' AND rig IS NULL)"
    return {row["id"] for row in db.execute(query, (_RECOVERED,))}


def _unlisted(workspace: Workspace, db: sqlite3.Connection) -> list[str]:
    listed = {row["id"] for row in db.execute("SELECT id FROM records UNION SELECT id FROM bin")}
    return sorted(workspace.stored_ids() - listed)

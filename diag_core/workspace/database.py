"""The catalog's SQLite file: its tables, its format version and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from diag_core.errors import DISK_FULL, CrankscopeError, about

FORMAT_VERSION = 2
WAIT_S = 60.0
"""How long to wait for another process that is writing."""

_RESTORE = (
    "Move catalog.sqlite out of the workspace, and the stored records are listed again without their labels. "
    "Then restore a backup, or import them again, to get those back"
)
_NO_WRITING = (sqlite3.SQLITE_READONLY_DIRECTORY, sqlite3.SQLITE_CANTOPEN)
_FAULTS = {
    sqlite3.SQLITE_FULL: DISK_FULL,
    sqlite3.SQLITE_IOERR: ("the disk is full or failing, and nothing was saved", DISK_FULL[1]),
    **dict.fromkeys(
        (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN),
        (
            "the workspace is read-only",
            "Get permission, or copy it and use the copy (--workspace)",
        ),
    ),
    sqlite3.SQLITE_BUSY: (
        f"another process has been writing for {WAIT_S:.0f} s",
        "Try again when it has ended",
    ),
    **dict.fromkeys((sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB), ("the catalog is damaged", _RESTORE)),
}

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE rigs (name TEXT PRIMARY KEY, toml TEXT NOT NULL);
CREATE TABLE records (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    label TEXT NOT NULL,
    acquisition TEXT NOT NULL,
    clip INTEGER,
    split TEXT NOT NULL,
    conditions TEXT NOT NULL,
    rig TEXT REFERENCES rigs ON UPDATE CASCADE,
    simulated INTEGER,
    roles TEXT,
    channels INTEGER,
    duration_s REAL,
    rate_hz REAL,
    checks TEXT
);
CREATE TABLE examinations (
    id TEXT PRIMARY KEY REFERENCES records (id) ON DELETE CASCADE,
    findings TEXT NOT NULL,
    summary TEXT NOT NULL,
    fingerprint BLOB NOT NULL
);
CREATE TABLE overlaps (
    id TEXT NOT NULL REFERENCES records (id) ON DELETE CASCADE,
    other TEXT NOT NULL REFERENCES records (id) ON DELETE CASCADE,
    duplicate INTEGER NOT NULL,
    share REAL NOT NULL,
    PRIMARY KEY (id, other)
);
CREATE INDEX overlaps_by_other ON overlaps (other);
CREATE TABLE bin (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    deleted TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
    saved TEXT NOT NULL,
    PRIMARY KEY (kind, id) ON CONFLICT REPLACE
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_FROM_FORMAT_1 = """
BEGIN IMMEDIATE;
CREATE TABLE new_rigs (name TEXT PRIMARY KEY, toml TEXT NOT NULL);
INSERT INTO new_rigs SELECT name, toml FROM rigs;
DROP TABLE rigs;
ALTER TABLE new_rigs RENAME TO rigs;
PRAGMA user_version = 2;
COMMIT;
"""
"""Format 1 refused two equal rigs. It reads alike, so it is migrated at the first write and opens on a full disk.
Two processes may both run this, with the same result."""


def prepare(path: Path) -> None:
    """Create the catalog if it is new, and refuse one that a later version wrote."""
    with transaction(path) as db:
        version = _version(db)
    if version > FORMAT_VERSION:
        raise CrankscopeError(
            f"the workspace has format {version}, and this version reads format {FORMAT_VERSION}",
            "Upgrade Crankscope, or choose another folder (--workspace)",
            path.parent,
        )
    if version == 0:
        with FileLock(path.with_suffix(".lock")), transaction(path) as db:
            if _version(db) == 0:
                db.executescript(_SCHEMA)


def check_pages(path: Path) -> None:
    """Refuse a catalog with any damaged page. Other commands notice only those that they read."""
    with transaction(path) as db:
        if db.execute("PRAGMA quick_check").fetchone()[0] != "ok":
            raise CrankscopeError(*_FAULTS[sqlite3.SQLITE_CORRUPT], path)


@contextmanager
def transaction(path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """One view of the catalog. Changes take effect together, and only if the block ends without an error."""
    try:
        with about(), closing(_connect(path)) as db:
            db.row_factory = sqlite3.Row
            if write and _version(db) == 1:
                db.executescript(_FROM_FORMAT_1)
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with db:
                yield db
    except sqlite3.DatabaseError as error:
        other = f"the catalog cannot be used ({error})", "Check the free space and the folder's permissions"
        raise CrankscopeError(
            *_FAULTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, other), path
        ) from error


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=WAIT_S, isolation_level=None)
    try:
        _version(db)
    except sqlite3.DatabaseError as error:
        db.close()
        if error.sqlite_errorcode in _NO_WRITING and not path.with_name(f"{path.name}-wal").exists():
            # Readers cannot make their shared index in a read-only folder. With no log, the file alone is complete.
            return sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True, isolation_level=None)
        if error.sqlite_errorcode not in (sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_SHMOPEN):
            raise
        # A full disk has no room for the index that readers share. One at a time can still read, and back up.
        db = sqlite3.connect(path, timeout=WAIT_S, isolation_level=None)
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
    return db


def _version(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]

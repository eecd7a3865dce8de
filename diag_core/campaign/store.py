"""Kept readings: one SQLite file with the last result for each record.

A result holds while the record's file, its rig, its conditions and the code are unchanged. The file
only saves time. It is not backed up, and one that cannot be read is started again.
"""

import json
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import numpy as np

from diag_core.cache import cache_folder, cache_key
from diag_core.campaign.readings import MeasuredRecord
from diag_core.datasets.entry import Entry
from diag_core.indicators import Reading

FILE_NAME = "readings.sqlite"
MAX_RECORDS = 200_000
"""Past this, the results that were stored longest ago are dropped."""
_DESCRIPTIVE = ("name", "label", "acquisition", "split", "clip")
"""The attributes of an `Entry` that no reading depends on."""
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS readings (
    revision INTEGER PRIMARY KEY AUTOINCREMENT,
    path TEXT NOT NULL UNIQUE ON CONFLICT REPLACE,
    version TEXT NOT NULL,
    result TEXT NOT NULL,
    by_cycle BLOB NOT NULL
);
"""


def versions(entries: Sequence[Entry]) -> list[str]:
    """For each entry, a key that changes with its file, its rig, its conditions or the code."""
    rigs = {id(entry.rig): entry.rig for entry in entries}
    rig_keys = {identity: cache_key([rig]) for identity, rig in rigs.items()}
    keys = []
    for entry in entries:
        inputs = {name: value for name, value in vars(entry).items() if name not in _DESCRIPTIVE}
        inputs |= {"rig": rig_keys[id(entry.rig)], "conditions": sorted(entry.conditions.items())}
        keys.append(cache_key([repr(inputs), _file_state(entry.path)]))
    return keys


def _file_state(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class ReadingStore:
    """The readings kept in the file ``path``, or with None, nowhere. Any number of processes may share it."""

    def __init__(self, path: Path | None) -> None:
        self.path = path

    @classmethod
    def in_workspace(cls, folder: Path) -> Self:
        return cls(folder / FILE_NAME)

    @classmethod
    def in_cache(cls) -> Self:
        """The store for files that are in no workspace."""
        folder = cache_folder()
        return cls(folder and folder.with_name(FILE_NAME))

    def revision(self) -> int:
        """A number that grows whenever a result is stored."""
        with self._connection() as db:
            return db.execute("SELECT coalesce(max(revision), 0) FROM readings").fetchone()[0]
        return 0

    def load(
        self, entries: Sequence[Entry], versions: Sequence[str], *, by_cycle: bool = False
    ) -> list[MeasuredRecord | None]:
        """Each entry's result, or None where none still holds. Each cycle's values come only with ``by_cycle``."""
        query = f"SELECT result, {'by_cycle' if by_cycle else 'NULL'} FROM readings WHERE path = ? AND version = ?"
        found: list[MeasuredRecord | None] = [None] * len(entries)
        with self._connection() as db:
            for at, (entry, version) in enumerate(zip(entries, versions, strict=True)):
                if row := db.execute(query, (str(entry.path.absolute()), version)).fetchone():
                    found[at] = _unpacked(entry, *row)
        return found

    def save(self, results: Sequence[tuple[MeasuredRecord, str]]) -> None:
        """Keep results, each with the version that its entry had before it was read."""
        rows = [(str(one.entry.path.absolute()), version, *_packed(one)) for one, version in results]
        with self._connection() as db, db:
            db.executemany("INSERT INTO readings (path, version, result, by_cycle) VALUES (?, ?, ?, ?)", rows)
            db.execute(
                "DELETE FROM readings WHERE revision <="
                " (SELECT revision FROM readings ORDER BY revision DESC LIMIT 1 OFFSET ?)",
                (MAX_RECORDS,),
            )

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """A failure of the database ends the block early, and leaves the results to be computed again."""
        with closing(self._connect()) as db:
            try:
                yield db
            except sqlite3.DatabaseError as error:
                self._give_up(error)

    def _connect(self) -> sqlite3.Connection:
        if self.path:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                return _prepared(self.path)
            except (OSError, sqlite3.DatabaseError) as error:
                self._give_up(error)
        return _prepared(":memory:")

    def _give_up(self, error: Exception) -> None:
        logging.getLogger(__name__).warning("Readings are not kept in %s: %s", self.path, error)
        if self.path and getattr(error, "sqlite_errorcode", 0) in (
            sqlite3.SQLITE_CORRUPT,
            sqlite3.SQLITE_NOTADB,
        ):
            with suppress(OSError):
                self.path.unlink()


def _prepared(path: Path | str) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=60)
    try:
        db.executescript(_SCHEMA)
    except sqlite3.DatabaseError:
        db.close()
        raise
    return db


def _packed(measured: MeasuredRecord) -> tuple[str, bytes]:
    """The result as JSON, and the values of all cycles one after another."""
    arrays = [np.empty(0) if one.by_cycle is None else one.by_cycle for one in measured.readings]
    readings = [
        (one.key, one.value, one.cylinder, one.standard_error, one.remount_error, len(array))
        for one, array in zip(measured.readings, arrays, strict=True)
    ]
    result = {name: value for name, value in vars(measured).items() if name != "entry"}
    text = json.dumps(result | {"readings": readings}, default=np.generic.item)
    return text, np.concatenate([np.empty(0), *arrays], dtype="<f8").tobytes()


def _unpacked(entry: Entry, text: str, by_cycle: bytes | None) -> MeasuredRecord:
    result = json.loads(text)
    values, start, readings = np.frombuffer(by_cycle or b"", "<f8"), 0, []
    for key, value, cylinder, error, remount_error, count in result.pop("readings"):
        own = values[start : (start := start + count)] if by_cycle and count else None
        readings.append(Reading(key, value, cylinder, error, own, remount_error))
    return MeasuredRecord(entry, tuple(readings), notes=tuple(result.pop("notes")), **result)

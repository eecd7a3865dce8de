"""The workspace: one folder that holds a catalog, the stored records and their rigs."""

import json
import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from diag_core.cache import cache_key
from diag_core.datasets.entry import Entry
from diag_core.engine import Rig, parse_rig
from diag_core.errors import CrankscopeError, DamagedRecordError, about
from diag_core.files import PARTIAL_PREFIX, clear_abandoned, flush_to_disk, partial_beside, temporary_folder
from diag_core.models.checkpoint import SUFFIX
from diag_core.quality import Finding
from diag_core.records import Record
from diag_core.records.store import ID_DIGITS, INDEX
from diag_core.workspace import database

if TYPE_CHECKING:
    import pandas as pd

MARK_UNWANTED = "INSERT INTO bin (kind, id, name, saved) VALUES ('unwanted', ?, '', '')"
"""Marks samples that are not to be recovered as a record. Emptying the bin removes them."""
CATALOG = "catalog.sqlite"

stored_rig = lru_cache(maxsize=256)(parse_rig)


def default_folder() -> Path:
    """The workspace that is used where none is named."""
    folder = os.environ.get("CRANKSCOPE_WORKSPACE") or platformdirs.user_data_dir("crankscope")
    return Path(folder).expanduser().absolute()


class Workspace:
    """A folder that stores records, rigs, models and studies.

    Any number of processes may use one workspace at once. A record's id is the hash of its file.

    Parameters
    ----------
    folder : str or Path, optional
        Created if it does not exist. By default the variable ``CRANKSCOPE_WORKSPACE``, or else the user's data
        folder.

    Examples
    --------
    >>> import crankscope as cs
    >>> workspace = cs.Workspace("new-workspace")
    >>> len(workspace.records())
    0
    """

    def __init__(self, folder: str | Path | None = None) -> None:
        folder = folder or os.environ.get("CRANKSCOPE_WORKSPACE")
        self.folder = Path(folder).expanduser().absolute() if folder else default_folder()
        self.catalog_path = self.folder / CATALOG
        with about(self.folder):
            self.folder.mkdir(
                0o777 if folder else 0o700, parents=True, exist_ok=True
            )  # the default one is private
            database.prepare(self.catalog_path)
            for name in ("records", "scratch"):
                (self.folder / name).mkdir(exist_ok=True)

    def __repr__(self) -> str:
        return f"Workspace({str(self.folder)!r})"

    def transaction(self, *, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return database.transaction(self.catalog_path, write=write)

    def store_path(self, record_id: str) -> Path:
        return self.folder / "records" / record_id

    def new_scratch(self) -> Path:
        """A temporary folder on the workspace's disk, which may be handed to a job. Its last user removes it."""
        with about(self.folder):
            return Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=self._cleared_scratch()))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the workspace's disk that lasts as long as the block."""
        with about(self.folder):
            folder = temporary_folder(self._cleared_scratch())
        with folder as name:
            yield Path(name)

    def _cleared_scratch(self) -> Path:
        for name in ("scratch", "models", "backups"):
            clear_abandoned(self.folder / name)
        return self.folder / "scratch"

    def records(self) -> "pd.DataFrame":
        """List the stored records.

        Returns
        -------
        pandas.DataFrame
            A row for each record, indexed by id, in the order imported. The columns are name, label, acquisition,
            clip, split, rig (its name), simulated, roles (joined by ", "), channels, duration_s, rate_hz (the
            highest) and checks (the kinds of its quality findings). Text that was never given is "".
        """
        import pandas as pd

        from diag_core.workspace.recovery import recover_unlisted

        recover_unlisted(self)
        with self.transaction() as db:
            db.row_factory = None
            query = """
                SELECT id, name, label, acquisition, clip, split, coalesce(rig, '') AS rig, simulated, roles,
                    channels, duration_s, rate_hz,
                    trim(checks || iif(id IN (SELECT id FROM overlaps), ', overlap', ''), ', ') AS checks
                FROM records ORDER BY position"""
            rows = db.execute(query)
            table = pd.DataFrame(
                rows.fetchall(), columns=[column[0] for column in rows.description]
            ).set_index("id")
            db.row_factory = sqlite3.Row
            # Version 0.1.0 listed every reader's note as "file".
            for record_id in table.index[[str(checks).startswith("file") for checks in table["checks"]]]:
                kinds = (finding.kind.replace("_", " ") for finding in stored_findings(db, record_id))
                table.loc[record_id, "checks"] = ", ".join(dict.fromkeys(kinds))
        texts = dict.fromkeys(("name", "label", "acquisition", "split", "rig", "roles", "checks"), str)
        return table.astype(
            {**texts, "clip": "Int64", "simulated": bool, "duration_s": float, "rate_hz": float}
        )

    def conditions(self) -> "pd.DataFrame":
        """The rows of `records`, with a column for each condition; "" where a record does not give it."""
        import pandas as pd

        with self.transaction() as db:
            rows = db.execute("SELECT id, conditions FROM records ORDER BY position").fetchall()
        index = pd.Index([row["id"] for row in rows], name="id", dtype=str)
        return pd.DataFrame([json.loads(row["conditions"]) for row in rows], index=index).fillna("")

    def state(self) -> str:
        """A key that changes whenever a record or a rig does. It is much quicker to get than the `entries`."""
        with self.transaction() as db:
            db.row_factory = None
            query = "SELECT id, name, label, acquisition, conditions, rig FROM records ORDER BY position"
            listed = db.execute(query).fetchall(), db.execute("SELECT * FROM rigs").fetchall()
        return cache_key([self.folder, repr(listed), (self.folder / "records").stat().st_mtime_ns])

    def rigs(self) -> dict[str, Rig]:
        """The stored rigs, by name."""
        with self.transaction() as db:
            return _rigs(db)

    def entries(self, ids: Iterable[str]) -> list[Entry]:
        """The records ``ids``, for training and scoring."""
        with self.transaction() as db:
            return self.entries_in(db, ids)

    def entries_in(self, db: sqlite3.Connection, ids: Iterable[str]) -> list[Entry]:
        """`entries`, within a transaction."""
        rigs = _rigs(db)
        return [
            Entry(
                path=self.store_path(row["id"]),
                name=row["name"],
                label=row["label"],
                acquisition=row["acquisition"],
                rig=rigs.get(row["rig"]),
                conditions=json.loads(row["conditions"]),
                split=row["split"] or None,
                clip=row["clip"],
            )
            for row in (record_row(db, record_id) for record_id in ids)
        ]

    def open_record(self, record_id: str) -> Record:
        """A stored record with its rig. Its samples stay on disk."""
        (entry,) = self.entries([record_id])
        return open_stored(entry)

    def findings(self, record_id: str) -> list[Finding]:
        """What the quality checks found in a record, and which records hold the same signal."""
        with self.transaction() as db:
            return stored_findings(db, record_id)

    def model_path(self, model_id: str) -> Path:
        return self.folder / "models" / f"{model_id}{SUFFIX}"

    def model_files(self) -> dict[str, Path]:
        """The checkpoints that are not in the bin, by id, the newest first."""
        with self.transaction() as db:
            binned = {row["id"] for row in db.execute("SELECT id FROM bin WHERE kind = 'model'")}
        paths = [path for path in (self.folder / "models").glob(f"*{SUFFIX}") if path.stem not in binned]
        return {path.stem: path for path in sorted(paths, key=lambda path: -path.stat().st_mtime)}

    @contextmanager
    def storing(self, stores: Sequence[Path]) -> Iterator[tuple[sqlite3.Connection, list[Path]]]:
        """A transaction that also moves samples into place: those of ``stores`` that the block adds to the list.

        They are on the disk before the catalog lists them. If the transaction fails, they are moved back. Until it
        ends they are marked as unwanted, so that a kill does not leave them to be recovered as records.
        """
        with about(self.folder):
            flush_to_disk(path for store in stores for path in (*store.iterdir(), store))
        wanted: list[Path] = []
        with self._unwanted_meanwhile(stores), self.transaction(write=True) as db, ExitStack() as undo:
            yield db, wanted
            for store in wanted:
                place = self.store_path(store.name)
                aside = [(place, partial_beside(store))] if place.exists() else []  # a binned or damaged copy
                for source, target in [*aside, (store, place)]:
                    source.rename(target)
                    undo.callback(target.rename, source)
            flush_to_disk([self.folder / "records"])
            db.commit()
            undo.pop_all()

    @contextmanager
    def _unwanted_meanwhile(self, stores: Sequence[Path]) -> Iterator[None]:
        arriving = [(store.name,) for store in stores if not self.store_path(store.name).exists()]
        with self.transaction(write=True) as db:
            db.executemany(MARK_UNWANTED, arriving)
        try:
            yield
        finally:
            # A mark that is left over is harmless.
            with suppress(CrankscopeError), self.transaction(write=True) as db:
                db.executemany("DELETE FROM bin WHERE kind = 'unwanted' AND id = ?", arriving)

    def stored_ids(self) -> set[str]:
        """The ids whose samples are in the workspace, whether or not the catalog lists them."""
        return {path.name for path in (self.folder / "records").glob("[0-9a-f]" * ID_DIGITS)}


def open_stored(entry: Entry) -> Record:
    """Open a stored record. It and its errors carry the entry's name, not the id of its folder."""
    if not (entry.path / INDEX).exists():
        raise DamagedRecordError(entry.name)
    try:
        return entry.read()
    except CrankscopeError as error:
        error.file = entry.name
        raise


def record_row(db: sqlite3.Connection, record_id: str) -> sqlite3.Row:
    row = db.execute("SELECT * FROM records WHERE id = ?", (record_id,)).fetchone()
    if row is None:
        raise CrankscopeError(
            f"the workspace has no record '{record_id}'", "Choose another, or import it again"
        )
    return row


def stored_findings(db: sqlite3.Connection, record_id: str) -> list[Finding]:
    own = db.execute("SELECT findings FROM examinations WHERE id = ?", (record_id,)).fetchone()
    shared = db.execute(
        "SELECT duplicate, share, name FROM overlaps JOIN records ON records.id = other"
        " WHERE overlaps.id = ? ORDER BY position",
        (record_id,),
    )
    return [Finding(**finding) for finding in json.loads(own[0] if own else "[]")] + [
        Finding("overlap", values={"other": name, "duplicate": bool(duplicate), "share": share})
        for duplicate, share, name in shared
    ]


def _rigs(db: sqlite3.Connection) -> dict[str, Rig]:
    return {name: stored_rig(toml) for name, toml in db.execute("SELECT name, toml FROM rigs ORDER BY name")}

"""Watching a folder: each record that arrives is imported, checked, and judged against its engine's history."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from filelock import FileLock, Timeout

from diag_core.datasets.entry import Entry
from diag_core.datasets.listing import Listing, default_rig, name_of_rig
from diag_core.datasets.opening import describe_file
from diag_core.diagnosis import UNKNOWN, Diagnosis, verdict_sentence
from diag_core.diagnosis.diagnosis import day_in
from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError, DiskFullError, about, check_range
from diag_core.health import check_health
from diag_core.health.registry import Finding
from diag_core.history import History
from diag_core.history.operating_points import DATE, ENGINE, taken_at
from diag_core.history.trend import ARRIVAL_ALARMS
from diag_core.history.wording import record_summary
from diag_core.progress import silent
from diag_core.records import Record, read_record
from diag_core.records.store import content_id
from diag_core.workspace.arrivals import Journal, QuietFile, Scanner, file_state
from diag_core.workspace.bin import delete_records
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.editing import edit_records
from diag_core.workspace.histories import engine_history
from diag_core.workspace.importing import import_paths
from diag_core.workspace.verdicts import diagnose_stored

if TYPE_CHECKING:
    from diag_core.models.model import Model

SETTLE_S = 2.0
PATIENCE = 5
"""A file that cannot be read, or looks unfinished, is given this many times as long to go on growing."""
UNFINISHED = ("cut_short", "stale_size", "unreadable_tail")
"""The kinds of reader's notes that a file shows while it is being written."""
POLL_S = 0.5
COMPARED_SAMPLES = 4096


@dataclass(frozen=True, eq=False)
class Arrival:
    """One file that arrived, and what was found in it."""

    file: str
    """Its path within the watched folder."""
    refusal: CrankscopeError | None = None
    """Why it could not be imported. The rest is then empty."""
    id: str | None = None
    history: History | None = None
    """Its engine's, with this record."""
    quality: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Of the health check."""
    diagnosis: Diagnosis | None = None
    replaces: str | None = None
    """The id of the record that was imported from this file before it grew. That one is now in the bin."""

    def to_dict(self) -> dict[str, Any]:
        """The line that the command prints."""
        line: dict[str, Any] = {
            "id": self.id,
            "engine": None,
            "date": None,
            "state": "refused",
            "alarms": [],
            "warnings": [],
        }
        line["refusal"] = self.refusal and self.refusal.reason
        for at, record in enumerate(self.history.records if self.history else ()):
            if self.history and record.entry.path.name == self.id:
                line |= record_summary(self.history, at)
        if found := self.diagnosis:
            line |= {
                "verdict": found.verdict,
                "confidence": found.confidence,
                "answer": verdict_sentence(found),
            }
        findings = [
            {"kind": one.kind, "severity": one.severity, "message": one.message} for one in self.findings
        ]
        line.pop("file", None)
        return {
            "file": self.file,
            **line,
            "findings": findings,
            "quality": self.quality,
            "replaces": self.replaces,
        }


def watch(
    folder: str | Path,
    workspace: Workspace | None = None,
    *,
    rig: Rig | str | Path | None = None,
    model: "Model | None" = None,
    engine: str | None = None,
    settle_s: float = SETTLE_S,
    once: bool = False,
) -> Iterator[Arrival]:
    """Import each record that appears in a folder once it is complete, and check it.

    Files that are there already come first. The workspace remembers what has been reported, so a restart, a
    rename or a copy repeats no record. Nothing in the folder is changed.

    Parameters
    ----------
    folder : str or Path
        Its subfolders are watched too. A ``manifest.csv`` beside a file gives it its conditions, such as ``load``.
    workspace : Workspace, optional
        Where to store the records. By default the user's.
    rig : Rig, str or Path, optional
        By default the ``rig.toml`` beside the file or in ``folder``, if there is one.
    model : Model, optional
        Gives each record a verdict. One that is not the healthy class is an alarm.
    engine : str, optional
        By default the name of the file's subfolder, or else of ``folder``.
    settle_s : float
        How long a file must be unchanged to count as complete.
    once : bool
        Stop when no file is left waiting.

    Yields
    ------
    Arrival
        For each new record, and for each file that is refused. ``to_dict()`` gives its state and alarms.

    Raises
    ------
    CrankscopeError
        If the folder does not exist or is being watched already, or the workspace cannot be written.

    Examples
    --------
    >>> import shutil, pathlib, crankscope as cs
    >>> pathlib.Path("truck 7").mkdir()
    >>> _ = shutil.copy("healthy.flac", "truck 7")
    >>> for arrival in cs.watch("truck 7", cs.Workspace("depot"), rig="rig.toml", settle_s=0, once=True):
    ...     print(arrival.file, arrival.history.engine, arrival.history.state)
    healthy.flac truck 7 learning
    """
    check_range("settle_s", settle_s, 0, 86_400)
    if not Path(folder).is_dir():
        raise CrankscopeError(
            "there is no such folder", "Give the folder that the records are written to", folder
        )
    rig_name, rig = (name_of_rig(Path(rig)), load_rig(rig)) if isinstance(rig, str | Path) else ("", rig)
    watcher = Watcher(
        Path(folder).resolve(), workspace or Workspace(), rig, rig_name, model, engine, settle_s
    )
    try:
        lock = FileLock(watcher.journal.path.with_suffix(".lock")).acquire(blocking=False)
    except Timeout:
        raise CrankscopeError(
            "this folder is being watched already", "Stop the other watch first", folder
        ) from None
    with lock:
        while True:
            yield from watcher.poll()
            if once and not watcher.scanner.waiting:
                return
            time.sleep(min(POLL_S, settle_s / 2 + 0.01))


@dataclass
class Watcher:
    """`watch`, one look at the folder at a time."""

    folder: Path
    workspace: Workspace
    rig: Rig | None = None
    rig_name: str = ""
    model: "Model | None" = None
    engine: str | None = None
    settle_s: float = SETTLE_S

    def __post_init__(self) -> None:
        if self.folder == self.workspace.folder.resolve():
            raise CrankscopeError("this folder is the workspace", "Watch another one", self.folder)
        name = xxhash.xxh3_64_hexdigest(bytes(self.folder))
        with about(self.workspace.folder):
            (self.workspace.folder / "watched").mkdir(exist_ok=True)
        self.journal = Journal(self.workspace.folder / "watched" / f"{name}.jsonl")
        self.scanner = Scanner(self.folder, self.journal, ignored=self.workspace.folder.resolve())
        self._doubtful: set[tuple[Path, tuple[int, int]]] = set()

    def poll(self) -> Iterator[Arrival]:
        """The files that have become complete. Each is noted after it is handed over, so a crash loses none."""
        for file in self.scanner.quiet_files(self.settle_s):
            patient = file.quiet_s < PATIENCE * self.settle_s
            if patient and (file.path, file.state) in self._doubtful:
                continue
            try:
                arrival = self._take(file, patient)
            except DiskFullError:
                raise
            except CrankscopeError as error:
                final = not patient and file_state(file.path) == file.state
                arrival = Arrival(self._name(file), error) if final else None
            except Exception as error:  # one file must not stop the watch, nor every restart of it
                logging.getLogger(__name__).exception("Checking %s failed", file.path)
                failure = CrankscopeError(f"Crankscope itself failed here ({error})", "Please report it")
                arrival = Arrival(self._name(file), failure)
            if arrival is None:
                self._doubtful.add((file.path, file.state))
                continue
            try:
                yield arrival
            except GeneratorExit:  # the caller took this one, and wants no more
                self.journal.add(file, arrival.id)
                raise
            self.journal.add(file, arrival.id)

    def _take(self, file: QuietFile, patient: bool) -> Arrival | None:
        """Import and check a file. None if it repeats a record, or may be unfinished."""
        with about(file.path):
            if (record_id := content_id(file.path, silent)) in self.journal.ids:
                self.journal.add(file, record_id)
                return None
        record = read_record(file.path)
        unfinished = patient and any(note.kind in UNFINISHED for note in record.reader_notes)
        if unfinished or file_state(file.path) != file.state:
            return None
        return self._check(file, self._store(self._describe(file)), record)

    def _name(self, file: QuietFile) -> str:
        return file.path.relative_to(self.folder).as_posix()

    def _describe(self, file: QuietFile) -> Entry:
        """The file with its rig and conditions. Its date is the manifest's, its name's, or when it was written."""
        entry, parts = describe_file(file.path, self.rig), file.path.relative_to(self.folder).parts
        written, named = datetime.fromtimestamp(file.state[1] // 10**9), taken_at(entry)
        taken = named if named and (DATE in entry.conditions or named.date() != written.date()) else written
        engine = (self.engine or "").strip() or entry.conditions.get(ENGINE)
        engine = engine or next((part for part in parts[:-1] if not day_in(part)), self.folder.name)
        conditions = {
            **entry.conditions,
            ENGINE: engine,
            DATE: taken.isoformat(" ").removesuffix(" 00:00:00"),
        }
        return replace(entry, rig=entry.rig or default_rig(self.folder, Listing()), conditions=conditions)

    def _store(self, entry: Entry) -> str:
        result = import_paths(
            self.workspace, [entry.path], entry.rig, label=entry.label, rig_name=self.rig_name
        )
        ids = result.ids
        if len(ids) != 1:
            raise CrankscopeError("this is not one record", "Import it with crankscope import")
        (stored,) = self.workspace.entries(ids)
        kept = {key: cell for key, cell in stored.conditions.items() if key != DATE or taken_at(stored)}
        edit_records(self.workspace, {ids[0]: {**entry.conditions, **kept}})
        return ids[0]

    def _check(self, file: QuietFile, record_id: str, record: Record) -> Arrival:
        workspace, findings = self.workspace, []
        if replaced := self._earlier_part(file, record):
            delete_records(workspace, [replaced])
        with suppress(CrankscopeError):  # the history says why nothing can be measured
            findings = check_health(workspace.open_record(record_id)).findings
        faults = dict.fromkeys(finding.kind for finding in findings if finding.severity == "fault")
        alarms = {ARRIVAL_ALARMS["health"]: ", ".join(faults)}
        diagnosis = diagnose_stored(workspace, self.model, record_id) if self.model else None
        if diagnosis:
            alarms[ARRIVAL_ALARMS["model"]] = diagnosis.verdict if _is_fault(diagnosis) else ""
        edit_records(workspace, {record_id: alarms})
        history = engine_history(workspace.entries([record_id])[0].conditions[ENGINE], workspace)
        quality = tuple(finding.message for finding in workspace.findings(record_id))
        return Arrival(
            self._name(file), None, record_id, history, quality, tuple(findings), diagnosis, replaced
        )

    def _earlier_part(self, file: QuietFile, record: Record) -> str | None:
        """The record that came from this file before, if the file has only grown. A reused name is a new record."""
        if record_id := self.journal.id_of(file.path):
            with suppress(CrankscopeError):  # it has been deleted
                old, new = read_record(self.workspace.store_path(record_id)).channels[-1], record.channels[-1]
                count = min(len(old) - 1, COMPARED_SAMPLES)
                self.workspace.entries([record_id])
                if len(new) > len(old) and np.array_equal(
                    old.read(0, count), new.read(0, count), equal_nan=True
                ):
                    return record_id
        return None


def _is_fault(diagnosis: Diagnosis) -> bool:
    """Whether the model names a fault, or finds the record unlike the healthy ones. It may have no healthy class."""
    if diagnosis.refusal or diagnosis.healthy is None:
        return False
    if diagnosis.verdict == UNKNOWN:
        return bool(diagnosis.from_healthy and diagnosis.from_healthy.ratio > 1)
    return diagnosis.verdict != diagnosis.healthy

"""Telling when the files that an acquisition system writes into a folder are complete."""

import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from diag_core.datasets.files import files_under
from diag_core.datasets.listing import may_hold_record
from diag_core.datasets.opening import is_manifest
from diag_core.errors import about

TEMPORARY_SUFFIXES = (".part", ".partial", ".tmp", ".temp", ".crdownload", ".filepart")

FileState = tuple[int, int]
"""A file's size in bytes, and when it last changed in nanoseconds."""


@dataclass(frozen=True)
class QuietFile:
    """A file that has stopped changing, and that no program of this computer is writing."""

    path: Path
    state: FileState
    quiet_s: float


class Journal:
    """The files of one folder that have been reported, kept as lines of JSON so that a restart repeats none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files: dict[str, tuple[FileState, str | None]] = {}
        """Each file's state, and its record's id unless it was refused."""
        self.ids: set[str | None] = set()
        with about(path):
            for line in path.read_bytes().splitlines() if path.exists() else ():
                with suppress(ValueError, TypeError):  # a line that a power cut left unfinished
                    file, state, record_id = json.loads(line)
                    self.files[file] = (tuple(state), record_id)
                    self.ids.add(record_id)

    def add(self, file: QuietFile, record_id: str | None) -> None:
        self.files[str(file.path)] = (file.state, record_id)
        self.ids.add(record_id)
        if record_id:  # a refused file is tried again after a restart, which may be with a better rig
            with about(self.path), self.path.open("a", encoding="utf-8") as journal:
                journal.write("\n" + json.dumps([str(file.path), file.state, record_id]))

    def state_of(self, path: Path) -> FileState | None:
        return self.files.get(str(path), (None, None))[0]

    def id_of(self, path: Path) -> str | None:
        return self.files.get(str(path), (None, None))[1]


class Scanner:
    """Looks at a folder again and again, and remembers since when each new file has been unchanged."""

    def __init__(
        self, folder: Path, journal: Journal, ignored: Path, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.folder, self.journal, self.ignored, self.clock = folder, journal, ignored, clock
        self.waiting: dict[Path, tuple[FileState, float]] = {}

    def quiet_files(self, settle_s: float) -> list[QuietFile]:
        """The new files that have not changed for ``settle_s``, the oldest first."""
        now_s, before, self.waiting = self.clock(), self.waiting, {}
        for path, state in self._new_files():
            self.waiting[path] = (
                before[path] if path in before and before[path][0] == state else (state, now_s)
            )
        quiet = [QuietFile(path, state, now_s - since_s) for path, (state, since_s) in self.waiting.items()]
        quiet = [file for file in quiet if file.quiet_s >= settle_s]
        writing = _open_for_writing() if quiet else set()
        return sorted(
            (file for file in quiet if os.path.realpath(file.path) not in writing), key=lambda f: f.state[1]
        )

    def _new_files(self) -> Iterator[tuple[Path, FileState]]:
        for path in files_under(self.folder, []):
            ignored = path.is_relative_to(self.ignored) and self.ignored.is_relative_to(self.folder)
            if ignored or path.suffix.lower() in TEMPORARY_SUFFIXES:
                continue
            with suppress(OSError):  # it was renamed or removed just now
                state = file_state(path)
                if (
                    state
                    and state != self.journal.state_of(path)
                    and may_hold_record(path)
                    and not is_manifest(path)
                ):
                    yield path, state


def file_state(path: Path) -> FileState | None:
    """None for what is gone, or is no ordinary file."""
    with suppress(OSError):
        if stat.S_ISREG((status := path.stat()).st_mode):
            return status.st_size, status.st_mtime_ns
    return None


def _open_for_writing() -> set[str]:
    """The files that this user's programs hold open. Only Linux says which of those are open just for reading."""
    return {
        file.path
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if getattr(file, "mode", "w") != "r"
    }

"""The first half of an import: converting and checking each file aside, where a failure costs nothing."""

import stat
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from diag_core.datasets.access import check_shared
from diag_core.datasets.clips import number_clips, read_duration_s
from diag_core.datasets.entry import Entry
from diag_core.datasets.listing import Listing
from diag_core.errors import CrankscopeError, DiskFullError, about
from diag_core.progress import Progress, part
from diag_core.records import Record, limits, read_record, wire, write_store
from diag_core.workspace.catalog import ID_DIGITS, Workspace
from diag_core.workspace.examining import Examination, examine

_HASH_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Staged:
    id: str
    entry: Entry
    examination: Examination | None
    """None where the catalog or the batch already has the same file, and this adds no new rig."""


def content_id(path: Path, progress: Progress) -> str:
    if not stat.S_ISREG(path.stat().st_mode):  # a pipe or a device would be read for ever
        raise CrankscopeError("this is not an ordinary file", "Save its contents to a file")
    limits.check_size(path.stat().st_size, limits.MAX_FILE_BYTES, "the file")
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        size_bytes = max(path.stat().st_size, 1)
        while chunk := file.read(_HASH_CHUNK_BYTES):
            digest.update(chunk)
            progress(min(file.tell() / size_bytes, 1), "Reading")
    return digest.hexdigest()[:ID_DIGITS]


def converted(path: Path, store: Path, progress: Progress) -> Record:
    """The record in ``store``, to which the file is converted unless that has been done."""
    return read_record(store) if store.exists() else write_store(path, store, progress)


def stage(workspace: Workspace, listing: Listing, scratch: Path, progress: Progress) -> list[Staged]:
    """Convert what is new to ``scratch/id`` and examine it. Files that fail join the listing's problems."""
    with workspace.transaction() as db:
        ids = [row["id"] for row in db.execute("SELECT id FROM records")]
        stored = dict(zip(ids, workspace.entries_in(db, ids), strict=True))
    staged: dict[Path, Staged] = {}
    seen: set[str] = set()
    sizes_bytes = [1 + (entry.path.stat().st_size if entry.path.exists() else 0) for entry in listing.entries]
    done_bytes, total_bytes = 0, sum(sizes_bytes)
    for entry, size_bytes in zip(listing.entries, sizes_bytes, strict=True):
        step = _saying(
            entry.name, part(progress, done_bytes / total_bytes, (done_bytes + size_bytes) / total_bytes)
        )
        done_bytes += size_bytes
        try:
            with about(entry.name):
                if not entry.path.is_relative_to(scratch.parent):
                    check_shared(entry.path)  # again, as a link may have taken its place since the listing
                record_id = content_id(entry.path, part(step, 0, 0.1))
                old = stored.get(record_id)
                examination = None
                if record_id not in seen and not (old and entry.rig in (None, old.rig)):
                    record = converted(
                        entry.path, old.path if old else scratch / record_id, part(step, 0.1, 0.7)
                    )
                    examination = examine(
                        wire(record, entry.rig) if entry.rig else record, part(step, 0.7, 1)
                    )
        except CrankscopeError as error:
            error.file = entry.name
            if isinstance(error, DiskFullError):
                raise
            listing.problems.append(error)
        else:
            seen.add(record_id)
            staged.setdefault(entry.path, Staged(record_id, entry, examination))

    def duration_s(entry: Entry) -> float | None:
        examination = staged[entry.path].examination
        return examination.columns["duration_s"] if examination else read_duration_s(entry)

    numbered = number_clips([item.entry for item in staged.values()], listing.loose, duration_s)
    return [replace(staged[entry.path], entry=entry) for entry in numbered]


def _saying(name: str, progress: Progress) -> Progress:
    return lambda fraction, _: progress(fraction, f"Importing {name}")

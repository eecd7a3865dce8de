"""Importing: each file is converted and checked aside, then the whole batch enters the catalog at once."""

import json
import shutil
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import xxhash

from diag_core.datasets.clips import number_clips, read_duration_s
from diag_core.datasets.entry import Entry
from diag_core.datasets.listing import Listing
from diag_core.datasets.opening import list_paths
from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError, about
from diag_core.progress import Progress, part, silent
from diag_core.quality import Finding
from diag_core.records import write_store
from diag_core.workspace.catalog import ID_DIGITS, Workspace, open_stored
from diag_core.workspace.editing import keep_rig, unused_name
from diag_core.workspace.examining import Examination, examine, save_examination, save_overlaps, shortcuts

_HASH_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Imported:
    id: str
    file: str
    label: str
    findings: list[Finding]


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str
    id: str | None = None
    """The stored record that it is the same as. None for a file that could not be imported."""


@dataclass
class ImportResult:
    imported: list[Imported] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    shortcuts: list[Finding] = field(default_factory=list)
    """What gives away the batch's labels."""

    def describe(self) -> str:
        repeats = sum(item.id is not None for item in self.skipped)
        counts = {
            "with quality findings": sum(bool(item.findings) for item in self.imported),
            "already stored": repeats,
            "could not be imported": len(self.skipped) - repeats,
        }
        rest = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
        return f"Imported {len(self.imported):,} record{'' if len(self.imported) == 1 else 's'}{rest}."


@dataclass(frozen=True)
class _Staged:
    id: str
    entry: Entry
    examination: Examination | None
    """None where the catalog or the batch already has the same file, and this adds no new rig."""


def import_paths(
    workspace: Workspace,
    paths: Sequence[str | Path],
    rig: Rig | str | Path | None = None,
    progress: Progress = silent,
    *,
    label: str = "",
    rig_name: str = "rig",
    confined: bool = False,
) -> ImportResult:
    """Import records, folders, zips and manifests. ``rig`` and ``label`` serve records that have none.

    A bad file is skipped with its reason, and it is an error only if all are bad. After an error or a
    cancellation the workspace is as it was. ``confined`` is `list_folder`'s.
    """
    if isinstance(rig, str | Path):
        rig, rig_name = load_rig(rig), Path(rig).stem
    with workspace.scratch() as scratch:
        listing = list_paths(
            map(Path, paths), rig, scratch / "unpacked", part(progress, 0, 0.05), confined=confined
        )
        listing.entries = [replace(entry, label=entry.label or label.strip()) for entry in listing.entries]
        if rig:
            listing.rig_names[rig] = rig_name
        staged = _stage_all(workspace, listing, scratch, part(progress, 0.05, 0.97))
        problems = listing.problems + listing.left_out
        if not staged:
            raise nothing_imported(problems, paths)
        progress(0.97, "Looking for duplicates and shortcuts")
        result = _commit(workspace, staged, listing, scratch)
    result.skipped += [Skipped(str(error.file), f"{error.cause}. {error.remedy}.") for error in problems]
    result.shortcuts = shortcuts(workspace, [item.id for item in staged])
    return result


def load_demo(workspace: Workspace, progress: Progress = silent) -> ImportResult:
    """Simulate the demo campaign and import it."""
    from diag_core.simulation import write_campaign

    with workspace.scratch() as scratch:
        manifest = write_campaign("demo", scratch / "Simulated demo", seed=0, progress=part(progress, 0, 0.7))
        return import_paths(workspace, [manifest], progress=part(progress, 0.7, 1))


def _content_id(path: Path, progress: Progress) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        size_bytes = path.stat().st_size
        while chunk := file.read(_HASH_CHUNK_BYTES):
            digest.update(chunk)
            progress(file.tell() / size_bytes, "")
    return digest.hexdigest()[:ID_DIGITS]


def _stage_all(workspace: Workspace, listing: Listing, scratch: Path, progress: Progress) -> list[_Staged]:
    """Convert and examine what is new. Files that fail join the listing's problems."""
    with workspace.transaction() as db:
        ids = [row["id"] for row in db.execute("SELECT id FROM records")]
    stored = dict(zip(ids, workspace.entries(ids), strict=True))
    staged: dict[Path, _Staged] = {}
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
                record_id = _content_id(entry.path, part(step, 0, 0.1))
                examination = None
                if record_id not in seen:
                    examination = _stage(entry, stored.get(record_id), scratch / record_id, step)
        except CrankscopeError as error:
            error.file = entry.name
            listing.problems.append(error)
        else:
            seen.add(record_id)
            staged.setdefault(entry.path, _Staged(record_id, entry, examination))

    def duration_s(entry: Entry) -> float | None:
        examination = staged[entry.path].examination
        return examination.columns["duration_s"] if examination else read_duration_s(entry)

    joined = number_clips([item.entry for item in staged.values()], listing.loose, duration_s)
    return [replace(staged[entry.path], entry=entry) for entry in joined]


def _saying(name: str, progress: Progress) -> Progress:
    return lambda fraction, _: progress(fraction, f"Importing {name}")


def _stage(entry: Entry, stored: Entry | None, folder: Path, progress: Progress) -> Examination | None:
    if stored is None:
        shutil.rmtree(folder, ignore_errors=True)  # from a copy of this file that its rig did not fit
        write_store(entry.path, folder, part(progress, 0.1, 0.7))
    elif entry.rig in (None, stored.rig):
        return None
    return examine(
        open_stored(replace(entry, path=stored.path if stored else folder)), part(progress, 0.7, 1)
    )


def nothing_imported(problems: list[CrankscopeError], paths: Sequence[str | Path]) -> CrankscopeError:
    """The one error that stands for a batch with no good file."""
    if not problems:
        where = ", ".join(map(str, paths))
        return CrankscopeError(
            "there are no records here", "Give records, or a folder, zip or manifest of them", where
        )
    first = problems[0]
    if len(problems) == 1:
        return first
    others = "; ".join(f"{error.file} ({error.cause})" for error in problems[1:4])
    more = f"; and {len(problems) - 4} more" if len(problems) > 4 else ""
    return type(first)(
        first.cause, f"{first.remedy}. Nothing else could be imported: {others}{more}", first.file
    )


def _commit(workspace: Workspace, staged: list[_Staged], listing: Listing, scratch: Path) -> ImportResult:
    result = ImportResult()
    new: list[_Staged] = []
    try:
        with workspace.transaction(write=True) as db:
            rigs = dict.fromkeys(item.entry.rig for item in staged if item.examination)
            names = {rig: rig and keep_rig(db, rig, listing.rig_names.get(rig, "rig")) for rig in rigs}
            acquisitions = _acquisitions(db, staged)
            for item in staged:
                row = db.execute("SELECT * FROM records WHERE id = ?", (item.id,)).fetchone()
                if row:
                    result.skipped.append(_update(db, row, item, names.get(item.entry.rig)))
                elif item.examination and (scratch / item.id).exists():
                    _insert(db, item, acquisitions[item.entry.acquisition], names[item.entry.rig])
                    save_examination(db, item.id, item.examination)
                    new.append(item)
                else:
                    result.skipped.append(
                        Skipped(item.entry.name, "it was deleted meanwhile. Import it again.")
                    )
            if any(item.examination for item in staged):
                save_overlaps(db)
            for item in new:
                shutil.rmtree(workspace.store_path(item.id), ignore_errors=True)
                (scratch / item.id).rename(workspace.store_path(item.id))
    except BaseException:
        workspace.remove_unlisted()
        raise
    result.imported = [Imported(i.id, i.entry.name, i.entry.label, workspace.findings(i.id)) for i in new]
    return result


def _acquisitions(db: sqlite3.Connection, staged: list[_Staged]) -> dict[str, str]:
    """The batch's acquisitions, renamed where one is named after a file whose namesake is stored."""
    rows = db.execute("SELECT id, acquisition, clip FROM records").fetchall()
    ids = {row["id"] for row in rows}
    places = {(row["acquisition"], row["clip"]) for row in rows}
    taken = {acquisition for acquisition, _ in places}
    names = {item.entry.acquisition: item.entry.acquisition for item in staged}
    for entry in (item.entry for item in staged if item.id not in ids):
        if (entry.clip is not None or entry.acquisition == entry.name) and (
            entry.acquisition,
            entry.clip,
        ) in places:
            names[entry.acquisition] = unused_name(entry.acquisition, taken)
    return names


def _insert(db: sqlite3.Connection, item: _Staged, acquisition: str, rig_name: str | None) -> None:
    entry = item.entry
    db.execute(
        "INSERT INTO records (id, name, label, acquisition, clip, split, conditions, rig)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            item.id,
            entry.name,
            entry.label,
            acquisition,
            entry.clip,
            entry.split or "",
            json.dumps(dict(entry.conditions)),
            rig_name,
        ),
    )


def _update(db: sqlite3.Connection, row: sqlite3.Row, item: _Staged, rig_name: str | None) -> Skipped:
    """A file that is stored already takes the rig that it came with now, and any label it lacked."""
    entry = item.entry
    reason = f"it is already stored as '{row['name']}'"
    if item.examination and rig_name and rig_name != row["rig"]:
        db.execute("UPDATE records SET rig = ? WHERE id = ?", (rig_name, item.id))
        save_examination(db, item.id, item.examination)
        reason += f", which now has the rig '{rig_name}'"
    if entry.label and not row["label"]:
        reason += f", and is now labelled '{entry.label}'"
    elif entry.label and entry.label != row["label"]:
        reason += f", and keeps its label '{row['label']}' though this copy is labelled '{entry.label}'"
    db.execute(
        "UPDATE records SET label = ?, conditions = ? WHERE id = ?",
        (
            row["label"] or entry.label,
            json.dumps({**entry.conditions, **json.loads(row["conditions"])}),
            item.id,
        ),
    )
    return Skipped(entry.name, f"{reason}.", item.id)

"""Importing: files are converted and checked in a scratch folder, then enter the catalog all at once."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from diag_core.datasets.clips import MAX_CLIP_S, grouping_note, number_clips
from diag_core.datasets.entry import Entry
from diag_core.datasets.files import check_shared
from diag_core.datasets.listing import Listing, name_of_rig
from diag_core.datasets.opening import list_paths
from diag_core.datasets.plan_columns import Columns
from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError, DiskFullError, about
from diag_core.progress import Progress, part, silent
from diag_core.quality import Finding
from diag_core.records import Record, read_record, with_rig, write_store
from diag_core.records.store import content_id, is_intact
from diag_core.words import count
from diag_core.workspace.catalog import Workspace, record_row, stored_findings
from diag_core.workspace.editing import distinct_acquisitions, store_rig, workspace_speller
from diag_core.workspace.quality_checks import (
    CheckedRecord,
    run_checks,
    save_checks,
    save_overlaps,
    shortcuts,
)
from diag_core.workspace.recovery import held_ids
from diag_core.workspace.rig_choices import Choices, open_to_choice

RigFor = Callable[[Entry, Record], tuple[Rig | None, str]]
"""Gives a file its rig, with the name that the user gave it, if any."""


@dataclass(frozen=True)
class Staged:
    id: str
    entry: Entry
    checked: CheckedRecord | None
    """None where the catalog or the batch already has the same file, and this adds no new rig."""
    mends: bool = False
    """Whether the catalog lists it, and its stored samples are damaged."""
    rig_name: str = ""
    """The name that the user gave its rig. Without one, an equal stored rig serves."""


def converted(path: Path, store: Path, progress: Progress) -> Record:
    """Convert a file into the folder ``store``, unless that is done already, and open it."""
    return read_record(store) if store.exists() else write_store(path, store, progress)


def stage(
    workspace: Workspace,
    listing: Listing,
    scratch: Path,
    progress: Progress,
    rig_for: RigFor,
    keep_rigs: bool,
) -> list[Staged]:
    """Convert what is new to ``scratch/id`` and examine it. Files that fail join the listing's problems."""
    with workspace.transaction() as db:
        ids = list(held_ids(db))
        stored = dict(zip(ids, workspace.entries_in(db, ids), strict=True))
    staged: dict[Path, Staged] = {}
    seen: set[str] = set()
    sizes_bytes = [1 + (entry.path.stat().st_size if entry.path.exists() else 0) for entry in listing.entries]
    done_bytes, total_bytes = 0, sum(sizes_bytes)
    for listed, size_bytes in zip(listing.entries, sizes_bytes, strict=True):
        entry, rig_name = listed, ""
        step = _with_file_name(
            entry.name, part(progress, done_bytes / total_bytes, (done_bytes + size_bytes) / total_bytes)
        )
        done_bytes += size_bytes
        try:
            with about(entry.name):
                if not entry.path.is_relative_to(scratch.parent):
                    check_shared(entry.path)  # again, as a link may have taken its place since the listing
                record_id = content_id(entry.path, part(step, 0, 0.1))
                old = stored.get(record_id)
                checked = None
                store = old.path if old and is_intact(old.path) else scratch / record_id
                if mends := bool(old and store != old.path):
                    converted(entry.path, store, part(step, 0.1, 0.7))
                if record_id not in seen and not (keep_rigs and old and old.rig):
                    record = converted(entry.path, store, part(step, 0.1, 0.7))
                    rig, rig_name = rig_for(entry, record)
                    entry = replace(entry, rig=rig)
                    if not old or rig_name or rig not in (None, old.rig):
                        checked = run_checks(with_rig(record, rig) if rig else record, part(step, 0.7, 1))
        except CrankscopeError as error:
            error.file = entry.name
            if isinstance(error, DiskFullError):
                raise
            listing.problems.append(error)
        else:
            seen.add(record_id)
            staged.setdefault(entry.path, Staged(record_id, entry, checked, mends, rig_name))

    def may_be_short(entry: Entry) -> bool:
        checked = staged[entry.path].checked
        return not checked or round(checked.columns["duration_s"] or 0, 3) <= MAX_CLIP_S

    numbered = number_clips([item.entry for item in staged.values()], listing.loose, may_be_short)
    return [replace(staged[entry.path], entry=entry) for entry in numbered]


def _with_file_name(name: str, progress: Progress) -> Progress:
    return lambda fraction, _: progress(fraction, f"Importing {name}")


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
    """Properties, such as level or speed, that predict the batch's labels without any fault being heard."""
    grouping: list[str] = field(default_factory=list)
    """A sentence on the numbered clips that were joined into recordings, if any were."""

    def __repr__(self) -> str:
        return f"<ImportResult: {len(self.imported)} imported, {len(self.skipped)} skipped>"

    @property
    def ids(self) -> list[str]:
        """The ids of the records that were imported, and then of those that were stored already."""
        return [one.id for one in self.imported] + [one.id for one in self.skipped if one.id]

    def describe(self) -> str:
        repeats = sum(item.id is not None for item in self.skipped)
        counts = {
            "with quality findings": sum(bool(item.findings) for item in self.imported),
            "already stored": repeats,
            "could not be imported": len(self.skipped) - repeats,
        }
        rest = "".join(f"; {n:,} {what}" for what, n in counts.items() if n)
        return " ".join([f"Imported {count(len(self.imported), 'record')}{rest}.", *self.grouping])


def import_paths(
    workspace: Workspace,
    paths: Sequence[str | Path],
    rig: Rig | str | Path | None = None,
    progress: Progress = silent,
    *,
    label: str = "",
    columns: Columns | None = None,
    rig_name: str = "",
    confined: bool = False,
    scratch: Path | None = None,
    choices: Choices | None = None,
) -> ImportResult:
    """Check records and store them in a workspace.

    A bad file is skipped with its reason. After an error or a cancellation the workspace is unchanged.

    Parameters
    ----------
    workspace : Workspace
        Where to store them.
    paths : sequence of str or Path
        Record files, folders, zips, manifests or test plans.
    rig : Rig, str or Path, optional
        A rig, or a rig file, for the records that come with none.
    progress : callable
        Called with the fraction done and a message.
    label : str
        The label of the records that come with none.
    columns : mapping of str to str, or "proposed", optional
        What the columns of a test plan in Excel mean. See `measure`.
    rig_name : str
        The name under which ``rig`` is stored. By default an equal stored rig serves, and a new one is named after
        its file.
    confined : bool
        Treat the folders as uploads, whose manifests may name no file outside them.
    scratch : Path, optional
        The scratch folder of a previewed upload, so that the preview is not converted twice.
    choices : Choices, optional
        What the user settled in that preview: a rig for each layout of channels, and whether stored files keep theirs.

    Returns
    -------
    ImportResult
        What was imported, with its quality findings, and what was skipped and why.

    Raises
    ------
    CrankscopeError
        If no file could be read.

    Examples
    --------
    >>> import crankscope as cs
    >>> result = cs.import_paths(cs.Workspace("lab"), ["healthy.flac"], rig="rig.toml", label="healthy")
    >>> [(record.file, record.label) for record in result.imported]
    [('healthy.flac', 'healthy')]
    """
    file_name, choices = "rig", choices or Choices(keep_rigs=False)
    if isinstance(rig, str | Path):
        file_name, rig = name_of_rig(Path(rig)), load_rig(rig)
    with nullcontext(scratch) if scratch else workspace.scratch() as scratch:
        listing = list_paths(
            map(Path, paths),
            rig,
            scratch / "unpacked",
            part(progress, 0, 0.05),
            confined=confined,
            columns=columns,
        )
        chosen = {entry.path for entry in open_to_choice(listing) if choices.rigs}
        passed_over = set(choices.passed_over)
        listing.entries = [
            replace(entry, label=entry.label or label.strip())
            for entry in listing.entries
            if entry.name not in passed_over
        ]
        if rig:
            listing.rig_names[rig] = file_name

        def rig_for(entry: Entry, record: Record) -> tuple[Rig | None, str]:
            if entry.path in chosen:
                return choices.rig_for(entry, record)
            return entry.rig, rig_name if rig and entry.rig == rig else ""

        staged = stage(workspace, listing, scratch, part(progress, 0.05, 0.97), rig_for, choices.keep_rigs)
        problems = listing.problems + listing.left_out
        if not staged:
            raise nothing_imported(problems, paths)
        progress(0.97, "Looking for duplicates and shortcuts")
        result = _commit(workspace, staged, listing, scratch)
    result.skipped += [Skipped(str(error.file), error.reason) for error in problems]
    result.grouping = grouping_note([item.entry for item in staged if item.checked])
    result.shortcuts = shortcuts(workspace, [item.id for item in staged])
    return result


def load_demo(workspace: Workspace, progress: Progress = silent) -> ImportResult:
    """Simulate the demo campaign and import it."""
    from diag_core.simulation import write_campaign

    with workspace.scratch() as scratch:
        manifest = write_campaign("demo", scratch / "Simulated demo", seed=0, progress=part(progress, 0, 0.7))
        return import_paths(workspace, [manifest.parent], progress=part(progress, 0.7, 1), confined=True)


def nothing_imported(problems: list[CrankscopeError], paths: Sequence[str | Path]) -> CrankscopeError:
    """One error that sums up a batch in which no file could be imported."""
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


def _commit(workspace: Workspace, staged: list[Staged], listing: Listing, scratch: Path) -> ImportResult:
    result = ImportResult()
    new: list[Staged] = []
    converted_stores = [store for item in staged if (store := scratch / item.id).exists()]
    with workspace.storing(converted_stores) as (db, moved_in):
        rigs = dict.fromkeys((item.entry.rig, item.rig_name) for item in staged if item.checked)
        names: dict[tuple[Rig | None, str], str] = {
            (rig, name): store_rig(db, rig, name or listing.rig_names.get(rig, ""), share=not name)
            for rig, name in rigs
            if rig
        }
        held, spelt = held_ids(db), workspace_speller(db).entries(item.entry for item in staged)
        staged = [replace(item, entry=entry) for item, entry in zip(staged, spelt, strict=True)]
        renamed = distinct_acquisitions(db, [item.entry for item in staged if item.id not in held])
        for item in staged:
            rig_name = names.get((item.entry.rig, item.rig_name))
            if item.id in held:
                result.skipped.append(_update(db, record_row(db, item.id), item, rig_name))
            elif item.checked and (scratch / item.id).exists():
                acquisition = renamed.get(item.entry.acquisition, item.entry.acquisition)
                _insert(db, item, acquisition, rig_name)
                save_checks(db, item.id, item.checked)
                held.add(item.id)
                new.append(item)
            else:
                result.skipped.append(Skipped(item.entry.name, "it was deleted meanwhile. Import it again."))
        if any(item.checked for item in staged):
            save_overlaps(db)
        for item in new:
            result.imported.append(
                Imported(item.id, item.entry.name, item.entry.label, stored_findings(db, item.id))
            )
        moved_in += {scratch / item.id for item in [*new, *(item for item in staged if item.mends)]}
    return result


def _insert(db: sqlite3.Connection, item: Staged, acquisition: str, rig_name: str | None) -> None:
    entry = item.entry
    db.execute("DELETE FROM records WHERE id = ?", (item.id,))  # it may be listed as recovered
    db.execute("DELETE FROM bin WHERE kind = 'record' AND id = ?", (item.id,))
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


def _update(db: sqlite3.Connection, row: sqlite3.Row, item: Staged, rig_name: str | None) -> Skipped:
    """A file that is stored already takes the rig that it was checked with now, and any label it lacked."""
    entry = item.entry
    reason = f"it is already stored as '{row['name']}'"
    if item.mends:
        reason += ", whose damaged samples are now mended"
    if item.checked and rig_name and rig_name != row["rig"]:
        db.execute("UPDATE records SET rig = ? WHERE id = ?", (rig_name, item.id))
        save_checks(db, item.id, item.checked)
        reason += f", which now has the rig '{rig_name}'"
    elif row["rig"]:
        reason += f", with the rig '{row['rig']}'"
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

"""Importing: each file is converted and checked aside, then the whole batch enters the catalog at once."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from diag_core.datasets.listing import Listing, name_of_rig
from diag_core.datasets.opening import list_paths
from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, part, silent
from diag_core.quality import Finding
from diag_core.workspace.catalog import Workspace, stored_findings
from diag_core.workspace.editing import distinct_acquisitions, keep_rig
from diag_core.workspace.examining import save_examination, save_overlaps, shortcuts
from diag_core.workspace.staging import Staged, stage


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


def import_paths(
    workspace: Workspace,
    paths: Sequence[str | Path],
    rig: Rig | str | Path | None = None,
    progress: Progress = silent,
    *,
    label: str = "",
    rig_name: str = "rig",
    confined: bool = False,
    scratch: Path | None = None,
) -> ImportResult:
    """Import records, folders, zips and manifests. ``rig`` and ``label`` serve records that have none.

    A bad file is skipped with its reason, and it is an error only if all are bad. After an error or a
    cancellation the workspace is as it was. ``confined`` is `list_folder`'s, and ``scratch`` is a `Batch`'s,
    where its preview has been converted already.
    """
    if isinstance(rig, str | Path):
        rig_name, rig = name_of_rig(Path(rig)), load_rig(rig)
    with nullcontext(scratch) if scratch else workspace.scratch() as scratch:
        listing = list_paths(
            map(Path, paths), rig, scratch / "unpacked", part(progress, 0, 0.05), confined=confined
        )
        listing.entries = [replace(entry, label=entry.label or label.strip()) for entry in listing.entries]
        if rig:
            listing.rig_names[rig] = rig_name
        staged = stage(workspace, listing, scratch, part(progress, 0.05, 0.97))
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
        return import_paths(workspace, [manifest.parent], progress=part(progress, 0.7, 1), confined=True)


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


def _commit(workspace: Workspace, staged: list[Staged], listing: Listing, scratch: Path) -> ImportResult:
    result = ImportResult()
    new: list[Staged] = []
    try:
        with workspace.transaction(write=True) as db:
            rigs = dict.fromkeys(item.entry.rig for item in staged if item.examination)
            names: dict[Rig | None, str] = {
                rig: keep_rig(db, rig, listing.rig_names[rig]) for rig in rigs if rig
            }
            held = {row["id"] for row in db.execute("SELECT id FROM records")}
            renamed = distinct_acquisitions(db, [item.entry for item in staged if item.id not in held])
            for item in staged:
                row = db.execute("SELECT * FROM records WHERE id = ?", (item.id,)).fetchone()
                if row:
                    result.skipped.append(_update(db, row, item, names.get(item.entry.rig)))
                elif item.examination and (scratch / item.id).exists():
                    acquisition = renamed.get(item.entry.acquisition, item.entry.acquisition)
                    _insert(db, item, acquisition, names.get(item.entry.rig))
                    save_examination(db, item.id, item.examination)
                    new.append(item)
                else:
                    result.skipped.append(
                        Skipped(item.entry.name, "it was deleted meanwhile. Import it again.")
                    )
            if any(item.examination for item in staged):
                save_overlaps(db)
            for item in new:
                findings = stored_findings(db, item.id)
                result.imported.append(Imported(item.id, item.entry.name, item.entry.label, findings))
                workspace.move_in(scratch / item.id)
    except BaseException:
        workspace.remove_unlisted()
        raise
    return result


def _insert(db: sqlite3.Connection, item: Staged, acquisition: str, rig_name: str | None) -> None:
    entry = item.entry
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

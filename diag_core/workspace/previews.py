"""A first look at a batch's files: their layouts, and which of them are unreadable or stored already."""

import time
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field

from diag_core.datasets.entry import Entry
from diag_core.errors import CrankscopeError, DiskFullError, about
from diag_core.progress import Progress, part, silent
from diag_core.records import Record
from diag_core.records.store import content_id, is_intact
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.importing import converted
from diag_core.workspace.rig_choices import layout_of, open_to_choice
from diag_core.workspace.uploads import Batch

MIN_FILES = 20
MAX_WAIT_S = 3.0
MAX_BYTES = 500 * 10**6
"""One file of each ending is always read. Others are read up to this size, and past `MIN_FILES` up to this wait.
The import reads the rest, and tells their layouts then."""


@dataclass(frozen=True)
class Group:
    """Files that one rig describes."""

    layout: str
    entries: list[Entry] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=dict)
    """Those that were read, without any rig, by their entries' names."""

    @property
    def record(self) -> Record:
        """The one to show: the first of those with the fewest flaws."""
        return min(self.records.values(), key=lambda record: len(record.reader_notes))

    def notes(self, wired: Record | None = None) -> list[str]:
        """What was noticed in reading each file. ``wired`` is `record` with a rig, which may settle or add some."""
        shown = self.record
        return [
            f"{name}: {note}"
            for name, record in self.records.items()
            for note in (wired if wired and record is shown else record).notes
        ]


@dataclass
class Preview:
    """What was read of a batch. Files are known by their entries' names."""

    entries: list[Entry]
    """Those whose rig the user chooses."""
    records: dict[str, Record] = field(default_factory=dict)
    unreadable: dict[str, CrankscopeError] = field(default_factory=dict)
    stored_rigs: dict[str, str] = field(default_factory=dict)
    """The name of the rig of each file that is stored already with one."""

    def groups(self, *, keep_rigs: bool = True, by_channels: bool = True) -> list[Group]:
        """The files that need a rig, by layout. One that was not read is counted with others of its ending."""
        groups: dict[str, Group] = {}
        by_ending: dict[str, Group] = {}
        for entry in sorted(self.entries, key=lambda entry: entry.name not in self.records):
            if entry.name in self.unreadable or (keep_rigs and entry.name in self.stored_rigs):
                continue
            if record := self.records.get(entry.name):
                layout = layout_of(record, by_channels=by_channels)
                group = groups.setdefault(layout, Group(layout))
                group.records[entry.name] = record
                by_ending.setdefault(_ending(entry), group)
                group.entries.append(entry)
            elif _ending(entry) in by_ending:
                by_ending[_ending(entry)].entries.append(entry)
        return list(groups.values())


def preview_batch(
    workspace: Workspace, batch: Batch, passed_over: Container[str] = (), progress: Progress = silent
) -> Preview:
    """Read a batch's files, or a spread of a large one's. The import does not convert them again."""
    entries = [entry for entry in batch.listing.entries if entry.name not in passed_over]
    preview = Preview([entry for entry in open_to_choice(batch.listing) if entry.name not in passed_over])
    wanted = {entry.name for entry in preview.entries}
    with workspace.transaction() as db:
        rigs = dict(db.execute("SELECT id, rig FROM records WHERE rig IS NOT NULL").fetchall())
    endings: set[str] = set()
    until_s, read_bytes = time.monotonic() + MAX_WAIT_S, 0
    for n, entry in enumerate(_spread(entries)):
        spent = read_bytes > MAX_BYTES or (n >= MIN_FILES and time.monotonic() > until_s)
        if spent and (_ending(entry) in endings or entry.name not in wanted):
            continue
        step = part(progress, n / len(entries), (n + 1) / len(entries))
        try:
            with about(entry.name):
                record_id = content_id(entry.path, part(step, 0, 0.1))
                read_bytes += entry.path.stat().st_size
                store = batch.scratch / record_id
                if record_id in rigs:
                    preview.stored_rigs[entry.name] = rigs[record_id]
                    store = kept if is_intact(kept := workspace.store_path(record_id)) else store
                if entry.name in wanted:
                    preview.records[entry.name] = converted(entry.path, store, part(step, 0.1, 1))
                    if record_id not in rigs:  # a stored file makes no group for the others to join
                        endings.add(_ending(entry))
        except DiskFullError:
            raise
        except CrankscopeError as error:
            preview.unreadable[entry.name] = CrankscopeError(error.cause, error.remedy, entry.name)
    return preview


def _spread(entries: list[Entry]) -> list[Entry]:
    """The first file of each folder and ending, then the second of each, and so on."""
    met: Counter[object] = Counter()

    def turn(entry: Entry) -> int:
        met[entry.path.parent, _ending(entry)] += 1
        return met[entry.path.parent, _ending(entry)]

    return sorted(entries, key=turn)


def _ending(entry: Entry) -> str:
    return entry.path.suffix.lower()

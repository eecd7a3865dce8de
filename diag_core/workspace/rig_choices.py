"""Which rig each file of a mixed batch gets. Files that have the same layout share one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from diag_core.datasets.entry import Entry
from diag_core.datasets.listing import Listing
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError
from diag_core.records import Record
from diag_core.workspace.catalog import stored_rig


def layout_of(record: Record, *, by_channels: bool = True) -> str:
    """Equal for records that one rig describes: the same channels and units, and all or none with a sample rate."""
    channels = [(channel.key, channel.unit) for channel in record.channels] if by_channels else []
    return json.dumps([record.duration_s is not None, channels])


def open_to_choice(listing: Listing) -> list[Entry]:
    """The entries whose rig the user chooses: not those given one by a manifest, or by one of several rig files."""
    entries = [entry for entry in listing.entries if entry.path not in listing.own_rig]
    several = len({entry.rig for entry in entries} - {None}) > 1
    return [entry for entry in entries if not (several and entry.rig)]


@dataclass(frozen=True)
class Choices:
    """What the user has settled about a previewed batch. It is plain data, so that a job can store it."""

    rigs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each `layout_of`, a rig as TOML and its name, or two empty texts for no rig."""
    keep_rigs: bool = True
    """Whether a file that is stored already keeps the rig that it has."""
    passed_over: Sequence[str] = ()
    """The names of the files that are not to be imported now."""

    def rig_for(self, entry: Entry, record: Record) -> tuple[Rig | None, str]:
        """The rig chosen for a file, and its name."""
        for layout in (layout_of(record), layout_of(record, by_channels=False)):
            if layout in self.rigs:
                toml, name = self.rigs[layout]
                return stored_rig(toml) if toml else None, name
        for toml, name in self.rigs.values():  # a rig file that came with it holds, whatever its channels
            if toml and stored_rig(toml) == entry.rig:
                return entry.rig, name
        raise CrankscopeError(
            "its channels differ from those of the files that were previewed", "Import it on its own"
        )

"""What a manifest, a folder or a zip was found to hold."""

from dataclasses import dataclass, field
from pathlib import Path

from diag_core.datasets.entry import Entry
from diag_core.engine import Rig, load_rig
from diag_core.errors import CrankscopeError


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    """In the manifest's order, or in natural order. The label is "" where nothing gives one."""
    problems: list[CrankscopeError] = field(default_factory=list)
    """What should have been an entry and could not be, each naming its file."""
    left_out: list[CrankscopeError] = field(default_factory=list)
    """Files that were passed over, since they hold no record or the manifest does not list them."""
    rig_names: dict[Rig, str] = field(default_factory=dict)
    """What to call each rig."""
    loose: set[Path] = field(default_factory=set)
    """The files of the entries that no manifest describes."""
    own_rig: set[Path] = field(default_factory=set)
    """The files whose row of a manifest names their rig."""

    def load_rig(self, path: Path) -> Rig:
        """Read a rig file, and note its name."""
        rig = load_rig(path)
        self.rig_names.setdefault(rig, name_of_rig(path))
        return rig

    def extend(self, other: "Listing") -> None:
        self.entries += other.entries
        self.problems += other.problems
        self.left_out += other.left_out
        self.own_rig |= other.own_rig
        self.loose |= other.loose
        self.rig_names = other.rig_names | self.rig_names


def name_of_rig(path: Path) -> str:
    """A rig is called after its file, or after its folder where the file is just ``rig.toml``."""
    return path.absolute().parent.name if path.stem.casefold() == "rig" else path.stem

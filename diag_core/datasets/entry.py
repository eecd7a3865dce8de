"""One labelled record, wherever it came from: a manifest's row, a folder or the workspace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from diag_core.datasets.spelling import label_key
from diag_core.engine import Rig
from diag_core.records import Record, read_record, with_conditions


@dataclass(frozen=True)
class Entry:
    """A record to train or test on, before it is read."""

    path: Path
    """A file, or a stored record's folder: whatever `read_record` opens."""
    name: str
    """What messages and tables call it."""
    label: str
    acquisition: str
    """The recording that it was cut from. Entries that share one are never on both sides of a split."""
    rig: Rig | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)
    split: Literal["train", "test"] | None = None
    clip: int | None = None
    """Its number among consecutive clips of one recording, which are joined where a window needs it."""

    def read(self) -> Record:
        """The record under this name, with its rig and its conditions."""
        return with_conditions(replace(read_record(self.path, self.rig), name=self.name), self.conditions)


def is_healthy(label: str, healthy: str | None = None) -> bool:
    """Whether ``label`` is the healthy one: ``healthy`` if that is named, else one of the usual names."""
    return label_key(label) == label_key(healthy or "healthy")


def screen_baselines(baselines: Sequence[Entry]) -> tuple[list[Entry], dict[str, str]]:
    """The baselines to use, and by name, the labels of those that are labelled faulty.

    These are used only if none is labelled healthy: the state before a repair is a faulty baseline.
    """
    faulty = {entry.name: entry.label for entry in baselines if entry.label and not is_healthy(entry.label)}
    if any(is_healthy(entry.label) for entry in baselines):
        return [entry for entry in baselines if not entry.label or is_healthy(entry.label)], faulty
    return list(baselines), faulty

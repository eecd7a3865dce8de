"""What a reader left out, could not interpret or had to assume. The quality checks list each as a finding."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from diag_core.records.wording import describe_note

NoteKind = Literal[
    "cut_short",
    "unreadable_tail",
    "stale_size",
    "left_out",
    "not_signals",
    "marks",
    "lost_samples",
    "missing_times",
    "unusable_times",
    "unknown_axis",
    "assumed_time_unit",
    "assumed_rate",
    "rate_conflict",
    "rate_replaced",
    "unit_conflict",
    "unit_replaced",
    "unit_not_converted",
    "changed_setting",
    "already_scaled",
    "unscaled",
    "unread_calibration",
]
HARMLESS: tuple[NoteKind, ...] = ("stale_size", "not_signals", "marks", "missing_times")
"""The kinds that change no result."""
ABOUT_THE_CLOCK: tuple[NoteKind, ...] = ("unknown_axis", "assumed_time_unit", "assumed_rate")
"""The kinds that a rig answers by stating the rate or the axis's unit."""

_STORED_SENTENCES: dict[str, NoteKind] = {
    "The file is cut short": "cut_short",
    "Left out": "left_out",
    "The sample counter": "lost_samples",
    "The file states": "rate_conflict",
    "The rig's rate": "rate_replaced",
    "The file gives": "unit_replaced",
    "The times of|Column": "unusable_times",
}


@dataclass(frozen=True)
class Note:
    """One thing that was noticed in reading a file or applying a rig to it."""

    kind: NoteKind
    values: dict[str, Any] = field(default_factory=dict, hash=False)
    channel: str | None = None

    @classmethod
    def from_stored(cls, stored: str | dict[str, Any]) -> "Note":
        """A note from a store. Version 0.1.0 kept only the sentence, whose opening words tell its kind."""
        if isinstance(stored, dict):
            return cls(**stored)
        kinds = (kind for opening, kind in _STORED_SENTENCES.items() if re.match(opening, stored))
        return cls(next(kinds, "left_out"), {"sentence": stored})

    @property
    def message(self) -> str:
        return describe_note(self.kind, self.channel, self.values)

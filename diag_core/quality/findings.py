"""What a check found, and where."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from diag_core.quality.wording import describe
from diag_core.records import Channel
from diag_core.records.notes import HARMLESS, Note, NoteKind

Kind = (
    Literal[
        "clipping",
        "dead",
        "stuck",
        "dropout",
        "nan",
        "uneven_time",
        "mains_hum",
        "rate",
        "no_rate",
        "wheel",
        "shortcut",
        "overlap",
    ]
    | NoteKind
)

Severity = Literal["error", "warning", "info"]
_SEVERITIES: dict[Kind, Severity] = {
    **dict.fromkeys(("dead", "no_rate", "rate", "wheel", "unscaled"), "error"),
    **dict.fromkeys(("overlap", *HARMLESS), "info"),
}

MAX_PLACES = 5
"""Findings of one kind on one channel. Past this, the nearest places are reported together."""


@dataclass(frozen=True, repr=False)
class Finding:
    """Something that a user should know before trusting a record or a score.

    Attributes
    ----------
    kind
        Which check found it.
    channel
        The channel's name, or None if it concerns the whole record or dataset.
    message
        Sentences for people. Left empty, it is written from ``values`` by `wording.describe`.
    start_s, stop_s
        The place, from the record's first sample. None where it is everywhere, or the record has no clock.
    values
        What was measured, such as ``samples`` or ``share``. It is empty for findings that an earlier release
        stored as sentences only.
    """

    kind: Kind
    channel: str | None = None
    message: str = ""
    start_s: float | None = None
    stop_s: float | None = None
    values: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if str(self.kind) == "file":  # Version 0.1.0 stored every reader's note under this kind.
            object.__setattr__(self, "kind", Note.from_stored(self.message).kind)
        if not self.message:
            object.__setattr__(self, "message", describe(self))

    def __repr__(self) -> str:
        where = f" on '{self.channel}'" if self.channel else ""
        return f"<Finding {self.kind}{where}: {self.severity}>"

    @property
    def severity(self) -> Severity:
        """``error``: the channel or clock is unusable. ``warning``: results may be off. ``info``: handled."""
        return _SEVERITIES.get(self.kind, "warning")


class Place(NamedTuple):
    """Samples ``start`` to ``stop``, of which ``samples`` are faulty, in ``runs`` separate runs."""

    start: int
    stop: int
    samples: int
    runs: int = 1


def gather(starts: np.ndarray, stops: np.ndarray, near: float = 0) -> list[Place]:
    """Runs of samples, in order, as a few places."""
    return merge(np.column_stack([starts, stops, stops - starts, np.ones_like(starts)]), near)


def merge(places: list[Place] | np.ndarray, near: float = 0) -> list[Place]:
    """At most `MAX_PLACES` places that cover all those given, split at the widest gaps over ``near``."""
    if not len(places):
        return []
    starts, stops, samples, runs = np.asarray(places).T
    gaps = starts[1:] - stops[:-1]
    widest = np.argsort(-gaps)[: MAX_PLACES - 1]
    firsts = np.sort(np.append(widest[gaps[widest] > near] + 1, 0))
    runs = runs - np.append(0, gaps <= 0)
    columns = (
        starts[firsts],
        np.maximum.reduceat(stops, firsts),
        np.add.reduceat(samples, firsts),
        np.add.reduceat(runs, firsts),
    )
    return [Place(*map(int, row)) for row in zip(*columns, strict=True)]


def finding_at(kind: Kind, channel: Channel, place: Place, **values: Any) -> Finding:
    """A finding about a place in a channel. The place's sample numbers join its ``values``."""
    start_s = stop_s = None
    if channel.time_s is not None:
        start_s, stop_s = (float(channel.time_s[at : at + 1][0]) for at in (place.start, place.stop - 1))
    elif channel.rate_hz:
        start_s, stop_s = (channel.start_s + at / channel.rate_hz for at in (place.start, place.stop))
    return Finding(kind, channel.key, start_s=start_s, stop_s=stop_s, values=place._asdict() | values)

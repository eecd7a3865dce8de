"""What a check found, and where."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from diag_core.records import Channel

Kind = Literal[
    "clipping",
    "dead",
    "stuck",
    "dropout",
    "nan",
    "uneven_time",
    "mains_hum",
    "rate",
    "no_rate",
    "file",
    "shortcut",
    "overlap",
]

MAX_PLACES = 5
"""Findings of one kind on one channel. Past this, the nearest places are reported together."""


@dataclass(frozen=True)
class Finding:
    """Something that a user should know before trusting a record or a score."""

    kind: Kind
    channel: str | None
    message: str
    """Whole sentences that name the channel and the place, so they can be shown alone."""
    start_s: float | None = None
    stop_s: float | None = None
    """The place, from the record's first sample. None where it is everywhere, or the record has no clock."""


class Place(NamedTuple):
    """Samples ``start`` to ``stop``, of which ``samples`` are at fault, in so many separate ``runs``."""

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


def finding_at(kind: Kind, channel: Channel, place: Place, message: str) -> Finding:
    """A finding about a channel, with its name before ``message`` and the place put in for ``<place>``."""
    start_s = stop_s = None
    if channel.time_s is not None:
        start_s, stop_s = (float(channel.time_s[at : at + 1][0]) for at in (place.start, place.stop - 1))
    elif channel.rate_hz:
        start_s, stop_s = (channel.start_s + at / channel.rate_hz for at in (place.start, place.stop))
    if start_s is None or stop_s is None:
        words = f"from sample {place.start + 1:,} to {place.stop:,}"
    else:
        decimals = int(np.clip(1 - np.log10(abs(stop_s - start_s) or 1e-3), 2, 9))
        words = f"from {start_s:.{decimals}f} s to {stop_s:.{decimals}f} s"
    text = f"Channel '{channel.key}' {message.replace('<place>', words)}"
    return Finding(kind, channel.key, text, start_s, stop_s)


def count(number: int, noun: str) -> str:
    """``1 sample``, ``1,200 samples``."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

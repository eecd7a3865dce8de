"""The pattern of teeth: as the rig states it, and as a signal shows it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diag_core.engine import ChannelSpec
from diag_core.records.record import Channel
from diag_core.signals.crank.counting import Stretch, count_edges
from diag_core.signals.crank.edges import CHUNK, edges_between, resolution_s

MAX_GUESSED_TEETH = 400
MAX_GUESSED_GAP = 8
FASTEST_LONE_HZ = 500.0
RUNT_LEVEL = 0.1
"""The part of the swing at which a second look is taken, for teeth too small to reach mid-level."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """One repeat of a wheel's teeth, from its mark. Evenly spaced pulses repeat at every tooth."""

    present: np.ndarray
    """(position,): whether each has a tooth."""
    pitch_deg: float

    @classmethod
    def even(cls, pitch_deg: float) -> "Pattern":
        return cls(np.ones(1, bool), pitch_deg)

    @classmethod
    def of(cls, spec: ChannelSpec) -> "Pattern":
        """The pattern of a crank channel. Of gaps that tie for longest, the earliest to end has the mark."""
        teeth = spec.teeth or 1
        present = np.ones(teeth, bool)
        present[np.array(spec.missing_at or range(-spec.missing, 0), int) % teeth] = False
        if present.all():
            return cls.even(360 / teeth)
        seen = np.flatnonzero(present)
        present = np.roll(present, -seen[np.diff(seen, prepend=seen[-1] - teeth).argmax()])
        repeats = (n for n in range(1, teeth + 1) if teeth % n == 0)
        period = next(n for n in repeats if (present == np.roll(present, n)).all())
        return cls(present[:period], 360 / teeth)

    @property
    def period(self) -> int:
        return len(self.present)

    @cached_property
    def links(self) -> np.ndarray:
        """(position,): whether it and the next both have a tooth."""
        return self.present & np.roll(self.present, -1)

    @property
    def widest(self) -> int:
        """Pitches from the last tooth before the mark to the mark."""
        return self.period - int(np.flatnonzero(self.present)[-1])


@dataclass(frozen=True)
class ToothGuess:
    """What a pulse train looks like, in the words of the rig file."""

    teeth: int | None
    """Positions a revolution. None for evenly spaced pulses, whose number no single channel shows."""
    missing: int
    missing_at: tuple[int, ...] | None
    """Given instead of `missing` where there are several gaps. Position 0 is the mark."""
    pulse_rate_hz: float
    """Positions passed a second."""

    @property
    def lacking(self) -> int:
        return self.missing or len(self.missing_at or ())

    def __str__(self) -> str:
        if self.teeth is None:
            return f"evenly spaced pulses, {self.pulse_rate_hz:.4g} a second"
        if self.missing_at:
            return f"{self.teeth} positions with missing_at = {list(self.missing_at)}"
        return f"{self.teeth} positions with {self.missing} missing"


def guess_teeth(channel: Channel) -> ToothGuess | None:
    """The tooth pattern of a channel that has a clock, or None if it is no regular train of pulses.

    A steady tone is such a train too: a caller that may meet one also looks at the signal's shape.
    """
    guess = _guess_at(channel, 6.0, 0.5)
    if guess is None or (guess.teeth is None and guess.pulse_rate_hz < FASTEST_LONE_HZ):
        lone = _guess_at(channel, 360.0, 0.5)
        guess = lone if guess is None or (lone and lone.teeth is None) else guess
    if guess and guess.teeth and guess.missing != 1:
        with_runts = _guess_at(channel, 6.0, RUNT_LEVEL)
        if with_runts and with_runts.teeth == guess.teeth and with_runts.lacking < guess.lacking:
            return with_runts
    return guess


def _guess_at(channel: Channel, pitch_deg: float, level: float) -> ToothGuess | None:
    start = max((len(channel) - CHUNK) // 2, 0)
    rise_s = edges_between(channel, pitch_deg, start, start + CHUNK, level).rise_s
    stretches = list(count_edges(rise_s, resolution_s(channel), MAX_GUESSED_GAP, 2))
    stretches = [s for s in stretches if s.length >= min(len(rise_s) / 4, 100) and s.links.mean() > 0.4]
    if 2 * sum(len(stretch.time_s) for stretch in stretches) <= len(rise_s):
        return None
    return _guess(max(stretches, key=lambda stretch: stretch.length))


def _guess(stretch: Stretch) -> ToothGuess | None:
    rate_hz = stretch.length / float(stretch.time_s[-1] - stretch.time_s[0])
    links = stretch.links[: 50 * MAX_GUESSED_TEETH]
    periods = range(3, min(MAX_GUESSED_TEETH, len(links) * 2 // 3) + 1)
    unlike = np.array([_unlikeness(links[:-period], links[period:]) for period in periods])
    if not len(unlike) or unlike.min() > 0.3:
        return ToothGuess(None, 0, None, rate_hz) if links.mean() > 0.9 else None
    teeth = periods[int(np.argmax(unlike <= unlike.min() + 0.1))]
    turns = np.bincount(np.arange(stretch.length) % teeth)
    linked = np.bincount(np.flatnonzero(stretch.links) % teeth, minlength=teeth) > turns / 2
    if linked.all() or not linked.any():
        return ToothGuess(None, 0, None, rate_hz) if links.mean() > 0.9 else None
    present = linked | np.roll(linked, 1)
    # An edge inside a gap is the tooth that ends it, come early or as a runt.
    inside = np.bincount(np.rint(stretch.position).astype(int) % teeth, minlength=teeth) / turns
    for end in np.flatnonzero(~present & np.roll(present, -1)):
        gap = end - np.arange(np.argmax(present[end - np.arange(teeth)]))
        if len(gap) > 1 and inside[gap].sum() > 0.1:
            lone = [n for n in gap[2:-2] if inside[n] > 0.9]
            present[lone or end] = True
    if present.all() or 2 * present.sum() <= teeth:
        return None
    spec = ChannelSpec(
        column=1, role="crank", teeth=teeth, missing_at=tuple(np.flatnonzero(~present).tolist())
    )
    pattern = Pattern.of(spec)
    missing_at = tuple(np.flatnonzero(~pattern.present).tolist())
    if len(missing_at) == pattern.widest - 1:
        return ToothGuess(pattern.period, len(missing_at), None, rate_hz)
    return ToothGuess(pattern.period, 0, missing_at, rate_hz)


def _unlikeness(links: np.ndarray, later: np.ndarray) -> float:
    """The part of the holes in two rows of links that they do not share; 1 where there are none."""
    holes = np.count_nonzero(~(links & later))
    return np.count_nonzero(links != later) / holes if holes else 1.0

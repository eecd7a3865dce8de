"""From edges to teeth: counting across gaps and false edges, recognising a wheel's pattern, and finding its mark.

A *position* is a place for a tooth, so a 60-2 wheel has 60 positions. A *pitch* is the angle from one to the
next. The *mark* is the tooth that TDC is measured from: the first after the gap, or the index pulse.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diag_core.engine import ChannelSpec
from diag_core.records.record import Channel
from diag_core.signals.crank.pulses import CHUNK, edges_between, resolution_s, sliding_max, sliding_median

MAX_GUESSED_TEETH = 400
MAX_GUESSED_GAP = 8
MIN_TEETH_SEEN = 0.8
"""The least part of its teeth that a wheel must show."""


@dataclass(frozen=True)
class CountingSettings:
    """How edges are counted as teeth."""

    interval_tolerance: float = 0.25
    """In pitches. An interval further than this from a whole number of them has a false edge at one end."""
    gap_tolerance: float = 0.35
    """The same for a gap, whose length is less sure because the speed inside it is not measured."""
    max_speed_ratio: float = 1.6
    """Between the two sides of a gap. A crankshaft cannot change its speed more, so the count is lost."""
    runt_level: float = 0.1
    """The part of the swing at which to look again for teeth too small to reach mid-level."""
    max_single_pulse_hz: float = 500.0
    """One pulse a revolution at 30,000 rpm. Faster pulses are teeth."""
    index_tolerance_deg: float = 0.3
    """An index pulse may wander this far against the encoder's count."""


COUNTING = CountingSettings()


@dataclass(frozen=True, eq=False)
class CountedEdges:
    """Edges that were counted without a break."""

    time_s: np.ndarray
    """(edge,)"""
    position: np.ndarray
    """(edge,): pitches from the first edge. Whole for a regular edge, a fraction for a stray one."""

    @property
    def length(self) -> int:
        return int(self.position[-1])

    @cached_property
    def links(self) -> np.ndarray:
        """(length,): whether a tooth was seen both at each position and at the next."""
        step = np.diff(self.position)
        links = np.zeros(self.length, bool)
        links[(self.position[:-1] + step / 2)[np.abs(step - 1) < 0.3].astype(int)] = True
        return links

    def teeth(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """The whole positions from ``first`` to ``last`` that have an edge, and the nearest edge's time."""
        inside = slice(*np.searchsorted(self.position, [first - 0.5, last + 0.5]))
        whole = np.rint(self.position[inside])
        miss = np.abs(self.position[inside] - whole)
        nearest = miss < 0.1
        shared = np.flatnonzero(whole[1:] == whole[:-1])
        nearest[shared + (miss[shared] <= miss[shared + 1])] = False
        return whole[nearest].astype(int), self.time_s[inside][nearest]


def count_edges(
    time_s: np.ndarray, resolution_s: float, widest: int, shortest: int
) -> Iterator[CountedEdges]:
    """The stretches of at least ``shortest`` pitches, with no hole of more than ``widest`` pitches."""
    if len(time_s) < 3:
        return
    interval = np.diff(time_s).astype(np.float32)
    pitch = np.maximum(sliding_median(interval, 7), np.finfo(np.float32).eps)
    ratio = interval / pitch
    single = np.abs(interval - pitch) <= np.maximum(COUNTING.interval_tolerance * pitch, 1.02 * resolution_s)
    whole = single | ((ratio > 1.5) & (np.abs(ratio - np.rint(ratio)) <= COUNTING.interval_tolerance))
    trusted = np.r_[whole, True] & np.r_[True, whole] & (np.r_[single, False] | np.r_[False, single])
    anchors = np.flatnonzero(trusted)
    if len(anchors) < 2:
        return
    bridges = np.flatnonzero((np.diff(anchors) > 1) | ~single[anchors[:-1]])
    left, right = anchors[bridges], anchors[bridges + 1]
    reach = 2 if 8 * resolution_s < np.median(pitch[:: len(pitch) // 64 + 1]) else 6
    before = _pitch_near(interval, single, left[:, None] - 1 - np.arange(reach + 1), pitch[left])
    after = _pitch_near(interval, single, right[:, None] + np.arange(reach + 1), pitch[right - 1])
    pitches = (time_s[right] - time_s[left]) * 2 / (before + after)
    counts = np.ones(len(anchors) - 1)
    counts[bridges] = np.rint(pitches).clip(1, widest)
    unsure = np.abs(pitches - counts[bridges]) > COUNTING.gap_tolerance
    breaks = bridges[unsure | (np.maximum(before / after, after / before) > COUNTING.max_speed_ratio)]
    counted = np.r_[0, np.cumsum(counts)]
    firsts, lasts = np.r_[0, breaks + 1], np.r_[breaks, len(anchors) - 1]
    position = np.interp(time_s, time_s[anchors], counted)
    for run in np.flatnonzero(counted[lasts] - counted[firsts] >= shortest):
        first, last = firsts[run], lasts[run]
        edges = slice(anchors[first], anchors[last] + 1)
        yield CountedEdges(time_s[edges], position[edges] - counted[first])


def _pitch_near(interval: np.ndarray, single: np.ndarray, near: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The mean of the one-pitch intervals in each row of ``near``, or ``usual`` where there are none."""
    near = near.clip(0, len(interval) - 1)
    count = single[near].sum(axis=1)
    return np.where(count, (interval[near] * single[near]).sum(axis=1) / np.maximum(count, 1), usual)


@dataclass(frozen=True, eq=False)
class ToothPattern:
    """One repeat of a wheel's teeth, from its mark. Evenly spaced pulses repeat at every tooth."""

    present: np.ndarray
    """(position,): whether each has a tooth."""
    pitch_deg: float

    @classmethod
    def even(cls, pitch_deg: float) -> "ToothPattern":
        return cls(np.ones(1, bool), pitch_deg)

    @classmethod
    def of(cls, spec: ChannelSpec) -> "ToothPattern":
        """The pattern that the rig gives a crank channel. The mark ends the longest gap, or the first of equals."""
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
    """The tooth pattern that a pulse train shows, under the rig file's key names."""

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
    if guess is None or (guess.teeth is None and guess.pulse_rate_hz < COUNTING.max_single_pulse_hz):
        lone = _guess_at(channel, 360.0, 0.5)
        guess = lone if guess is None or (lone and lone.teeth is None) else guess
    if guess and guess.teeth and guess.missing != 1:
        with_runts = _guess_at(channel, 6.0, COUNTING.runt_level)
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


def _guess(stretch: CountedEdges) -> ToothGuess | None:
    rate_hz = stretch.length / float(stretch.time_s[-1] - stretch.time_s[0])
    links = stretch.links[: 50 * MAX_GUESSED_TEETH]
    periods = range(3, min(MAX_GUESSED_TEETH, len(links) * 2 // 3) + 1)
    unlike = np.array([_mismatch(links[:-period], links[period:]) for period in periods])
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
    pattern = ToothPattern.of(spec)
    missing_at = tuple(np.flatnonzero(~pattern.present).tolist())
    if len(missing_at) == pattern.widest - 1:
        return ToothGuess(pattern.period, len(missing_at), None, rate_hz)
    return ToothGuess(pattern.period, 0, missing_at, rate_hz)


def _mismatch(links: np.ndarray, later: np.ndarray) -> float:
    """The share of the missing teeth that two rows of links do not have in common. 1 if none is missing."""
    holes = np.count_nonzero(~(links & later))
    return np.count_nonzero(links != later) / holes if holes else 1.0


@dataclass(frozen=True)
class VerifiedSpan:
    """Positions of a stretch that were counted correctly, and the position of one mark."""

    first: int
    last: int
    mark: float


def wheel_spans(stretch: CountedEdges, pattern: ToothPattern) -> list[VerifiedSpan]:
    """The spans in which the wheel's gaps come where they are due.

    A gap that is a tooth too long has lost the tooth after it, unless the one before it comes and goes.
    """
    period, links = pattern.period, stretch.links
    padded = np.r_[np.ones(period, bool), links]
    fits = ~np.any([padded[hole : hole + len(links) + 1] for hole in np.flatnonzero(~pattern.links)], axis=0)
    marks = np.flatnonzero(fits)
    marks = marks[np.argsort(marks % period, kind="stable")]
    apart = np.diff(marks)
    chains = np.split(marks, np.flatnonzero((apart != period) & (apart != 2 * period)) + 1)
    chains = (
        [
            chain
            for chain in chains
            if len(chain) > max(1, 0.6 * (np.ptp(chain) / period + 1) + 0.1)
            and links[chain[0] : chain[-1]].mean() >= MIN_TEETH_SEEN * pattern.links.mean()
        ]
        if len(marks)
        else []
    )
    last_links = np.flatnonzero(pattern.links & ~np.roll(pattern.links, -1))
    scores = [len(chain) * (1 + 0.15 * padded[chain[:, None] + last_links].mean()) for chain in chains]
    kept: dict[int, np.ndarray] = {}
    for n in np.argsort(scores)[::-1]:
        chain = chains[n]
        rival = next((k for k, other in kept.items() if chain[0] < other[-1] and other[0] < chain[-1]), None)
        if rival is None:
            kept[n] = chain
        elif (
            scores[n] / len(chain) >= scores[rival] / len(kept[rival]) - 0.01
            and len(chain) >= len(kept[rival]) - 1
        ):
            return []  # The pattern fits as well in two places, so this is another wheel.

    def agrees(first: int, last: int, mark: int) -> bool:
        due = pattern.links[(np.arange(first, last) - mark) % period]
        return last - first <= 2 * period and not (links[first:last] & ~due).any()

    return [
        VerifiedSpan(
            0 if agrees(0, first, first) else first,
            len(links) if agrees(last, len(links), last) else last,
            first,
        )
        for first, last in sorted((int(chain[0]), int(chain[-1])) for chain in kept.values())
    ]


def index_positions(stretch: CountedEdges, index_s: np.ndarray) -> np.ndarray:
    """Where along an encoder's stretch its index pulses rise."""
    inside = slice(*np.searchsorted(index_s, stretch.time_s[[0, -1]]))
    return np.interp(index_s[inside], stretch.time_s, stretch.position)


def index_spans(
    stretch: CountedEdges, index_s: np.ndarray, teeth: int, resolution_s: float
) -> list[VerifiedSpan]:
    """The spans in which an encoder gives ``teeth`` pulses from one index pulse to the next."""
    marks = index_positions(stretch, index_s)
    fastest_hz = 8 / np.min(stretch.time_s[8:] - stretch.time_s[:-8], initial=np.inf)
    slack = max(0.5, 1.5 * resolution_s * fastest_hz, COUNTING.index_tolerance_deg * teeth / 360)
    if len(marks) < 2 or np.mean(np.abs(np.diff(marks) - teeth) <= slack) < 0.25:
        return []
    due = marks + teeth * np.array([[-2], [-1], [1], [2]])
    marks = marks[(np.searchsorted(marks, due + slack) > np.searchsorted(marks, due - slack)).any(axis=0)]
    turns = np.rint(np.diff(marks) / teeth)
    spans = []
    for chain in np.split(marks, np.flatnonzero(np.abs(np.diff(marks) - turns * teeth) > slack) + 1):
        if len(chain) > 1:
            offsets = chain - np.rint((chain - chain[0]) / teeth) * teeth
            first = 0 if chain[0] <= teeth + slack else int(chain[0])
            last = stretch.length if stretch.length - chain[-1] <= teeth + slack else int(chain[-1])
            spans.append(VerifiedSpan(first, last, float(np.mean(offsets))))
    return spans


def cam_marks(rise: np.ndarray, fall: np.ndarray, teeth: int) -> np.ndarray:
    """The rising edges of a cam signal, in time or in angle, that end its longest gap.

    Where several equally long gaps follow each other, the last one counts. So the mark of a 4+1 wheel is the
    tooth before the extra one.
    """
    if teeth == 1 or len(rise) < 2:
        return rise
    gap = rise - fall
    gap -= 0.05 * np.r_[gap[1:], gap.max()]
    return rise[gap == sliding_max(gap, 2 * teeth - 1)]

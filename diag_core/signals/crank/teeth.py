"""Counting evenly spaced pulses, across lost and false ones, and checking the count against an index.

Such pulses have no pattern to match, so only their number from the first says where the crank is.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from diag_core.signals.crank.pulses import sliding_median

WIDEST_HOLE = 8
"""In pitches: the most that is counted across where the wheel is not known."""


@dataclass(frozen=True)
class CountingSettings:
    """How edges are counted as teeth."""

    interval_tolerance: float = 0.25
    """In pitches. An interval further than this from a whole number of them has a false edge at one end."""
    gap_tolerance: float = 0.35
    """The same for a gap, whose length is less sure because the speed inside it is not measured."""
    max_speed_ratio: float = 1.6
    """Between the two sides of a gap. A crankshaft cannot change its speed more, so the count is lost."""
    coarse_ratio: float = 1.6
    """Between far-spaced teeth the speed itself changes, so an interval within this ratio is one pitch."""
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
    time_s: np.ndarray, resolution_s: float, widest: int, shortest: int, *, coarse: bool = False
) -> Iterator[CountedEdges]:
    """The stretches of at least ``shortest`` pitches, with no hole of more than ``widest`` pitches."""
    if len(time_s) < 3:
        return
    interval = np.diff(time_s).astype(np.float32)
    pitch = np.maximum(sliding_median(interval, 7), np.finfo(np.float32).eps)
    ratio = interval / pitch
    single = np.abs(interval - pitch) <= np.maximum(COUNTING.interval_tolerance * pitch, 1.02 * resolution_s)
    if coarse:
        # A crank that slows on compression does so by degrees, and a lost tooth doubles one interval.
        gradual = interval < COUNTING.coarse_ratio * sliding_median(interval, 3)
        single |= (gradual | (ratio < COUNTING.coarse_ratio)) & (ratio > 1 / COUNTING.coarse_ratio)
        single &= ratio < 2 * COUNTING.coarse_ratio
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


@dataclass(frozen=True)
class VerifiedSpan:
    """Positions of a stretch that were counted correctly, and the position of one mark."""

    first: int
    last: int
    mark: float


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

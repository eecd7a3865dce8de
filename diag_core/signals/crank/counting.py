"""Which position each edge stands at, counted across gaps, runts and stray edges."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diag_core.signals.crank.sliding import sliding_median

WHOLE = 0.25
"""How far from a whole number of pitches an interval may be, and its edges still be trusted."""
BRIDGE = 0.35
"""The same for a span that is counted from the speed on both sides of it."""
SPEED_STEP = 1.6
"""The greatest ratio of those two speeds."""


@dataclass(frozen=True, eq=False)
class Stretch:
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


def count_edges(time_s: np.ndarray, resolution_s: float, widest: int, shortest: int) -> Iterator[Stretch]:
    """The stretches of at least ``shortest`` pitches, with no hole of more than ``widest`` pitches."""
    if len(time_s) < 3:
        return
    interval = np.diff(time_s).astype(np.float32)
    pitch = np.maximum(sliding_median(interval, 7), np.finfo(np.float32).eps)
    ratio = interval / pitch
    single = np.abs(interval - pitch) <= np.maximum(WHOLE * pitch, 1.02 * resolution_s)
    whole = single | ((ratio > 1.5) & (np.abs(ratio - np.rint(ratio)) <= WHOLE))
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
    unsure = np.abs(pitches - counts[bridges]) > BRIDGE
    breaks = bridges[unsure | (np.maximum(before / after, after / before) > SPEED_STEP)]
    counted = np.r_[0, np.cumsum(counts)]
    firsts, lasts = np.r_[0, breaks + 1], np.r_[breaks, len(anchors) - 1]
    position = np.interp(time_s, time_s[anchors], counted)
    for run in np.flatnonzero(counted[lasts] - counted[firsts] >= shortest):
        first, last = firsts[run], lasts[run]
        edges = slice(anchors[first], anchors[last] + 1)
        yield Stretch(time_s[edges], position[edges] - counted[first])


def _pitch_near(interval: np.ndarray, single: np.ndarray, near: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The mean of the one-pitch intervals in each row of ``near``, or ``usual`` where there are none."""
    near = near.clip(0, len(interval) - 1)
    count = single[near].sum(axis=1)
    return np.where(count, (interval[near] * single[near]).sum(axis=1) / np.maximum(count, 1), usual)

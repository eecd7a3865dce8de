"""Counting a clean signal's edges straight onto a wheel with gaps, however much the speed swings.

`match_teeth` predicts each tooth from the last, which fails where compression halves the speed within a few teeth.
But if no edge is lost or false, the gaps come after the same number of edges in every turn, and that is proof enough.
"""

import numpy as np

from diag_core.signals.crank.matching import MatchedTeeth
from diag_core.signals.crank.wheel import Wheel

FEWEST_REPEATS = 4
LARGEST_KINK = 0.33
"""In the log of the speed, between a pitch and its two neighbours. A gap of two pitches for one of three is 0.41."""


def count_unbroken(time_s: np.ndarray, wheel: Wheel) -> MatchedTeeth | None:
    """The longest stretch of ``time_s`` in which every edge is the wheel's next tooth, if it is long enough."""
    teeth = len(wheel)
    if not (wheel.is_regular and len(time_s) > FEWEST_REPEATS * teeth + 3):
        return None
    kinks = np.diff(np.log(np.maximum(np.diff(time_s), 1e-12)), 2) / 2
    due = np.diff(np.log(np.r_[wheel.pitches_deg, wheel.pitches_deg[:2]]), 2) / 2
    usual = np.median(kinks[: len(kinks) // teeth * teeth].reshape(-1, teeth), axis=0)
    first = int(np.argmin([np.abs(usual - np.roll(due, -n)).sum() for n in range(teeth)]))
    misfits = np.flatnonzero(np.abs(kinks - np.resize(np.roll(due, -first), len(kinks))) > LARGEST_KINK)
    bounds = np.r_[-1, misfits, len(kinks)]
    longest = np.diff(bounds).argmax()
    edge = np.arange(bounds[longest] + 2, bounds[longest + 1] + 2)
    if len(edge) < FEWEST_REPEATS * teeth:
        return None
    edge = edge[~wheel.ends_gap[(edge + first) % teeth]]
    return MatchedTeeth(edge + first, edge, 0.0)

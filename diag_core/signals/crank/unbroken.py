"""Counting a clean signal's edges straight onto a wheel with gaps, however much the speed swings.

`match_teeth` predicts each tooth from the last, which fails where compression halves the speed within a few teeth.
But if no edge is lost or false, the gaps come after the same number of edges in every turn, and that is proof enough.
"""

import numpy as np

from diag_core.signals.crank.matching import MatchedTeeth
from diag_core.signals.crank.pulses import sliding_median
from diag_core.signals.crank.wheel import Wheel

FEWEST_REPEATS = 4
LARGEST_KINK = 0.33
"""In the log of the speed, between a pitch and its two neighbours. A gap of two pitches for one of three is 0.41."""
SWING_SHARE = 0.55
"""Of the swing in a turn. The sharp bottom of a deep dip kinks by up to this."""
DEEPEST_KINK = 0.6
"""But it may never be more, since one missing tooth is 0.69."""


def count_unbroken(time_s: np.ndarray, wheel: Wheel) -> MatchedTeeth | None:
    """The longest stretch of ``time_s`` in which every edge is the wheel's next tooth, if it is long enough."""
    teeth = len(wheel)
    if not (wheel.is_regular and len(time_s) > FEWEST_REPEATS * teeth + 3):
        return None
    log_s = np.log(np.maximum(np.diff(time_s), 1e-12))
    kinks = np.diff(log_s, 2) / 2
    due = np.diff(np.log(np.r_[wheel.pitches_deg, wheel.pitches_deg[:2]]), 2) / 2
    usual = np.median(kinks[: len(kinks) // teeth * teeth].reshape(-1, teeth), axis=0)
    first = int(np.argmin([np.abs(usual - np.roll(due, -n)).sum() for n in range(teeth)]))
    log_pace = log_s - np.log(np.resize(np.roll(wheel.pitches_deg, -first), len(log_s)))
    turns = sliding_median(log_s, 5)[: len(log_s) // teeth * teeth].reshape(-1, teeth)
    swing = np.median(np.ptp(turns, axis=1))
    limit = np.clip(SWING_SHARE * swing, LARGEST_KINK, DEEPEST_KINK)
    misfits = np.flatnonzero(np.abs(np.diff(log_pace, 2)) / 2 > limit)
    bounds = np.r_[-1, misfits, len(kinks)]
    longest = np.diff(bounds).argmax()
    edge = np.arange(bounds[longest] + 2, bounds[longest + 1] + 2)
    if len(edge) < FEWEST_REPEATS * teeth:
        return None
    edge = edge[~wheel.ends_gap[(edge + first) % teeth]]
    return MatchedTeeth(edge + first, edge, 0.0)

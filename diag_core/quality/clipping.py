"""Clipping: samples that pile up at an extreme, as those of an unbounded signal never do."""

import numpy as np

from diag_core.engine import Role

MIN_CLIPPED = 5
PILE_UP = 4
"""A hard rail holds this many times the samples of any level just inside it. A sine's crest reaches 2.4."""
SOFT_BAND = 0.01
"""A rail with noise on it is this thick, as a part of the signal's span."""
SOFT_PILE_UP, MIN_SOFT_CLIPPED = 6, 30
"""Samples are this many times denser on such a rail than in the next three bands. A sine's reach 3."""


def rails(raw: np.ndarray, low: float, high: float, role: Role | None, scale: float) -> tuple[float, float]:
    """The raw values at or beyond which a slice is clipped, below and above; infinite where it is not.

    Pressure, lift and slow signals may rest on their lowest value, so only their highest is judged.
    """
    if role in ("crank", "cam", "speed") or not high > low:
        return -np.inf, np.inf
    rests = role in ("pressure", "valve_lift", None)
    span = high - low
    below = -np.inf if rests and scale > 0 else _rail(raw, low, span)
    above = np.inf if rests and scale < 0 else _rail(raw, high, -span)
    return below, above


def _rail(raw: np.ndarray, extreme: float, inward: float) -> float:
    """The rail at one ``extreme``, from which the other lies ``inward``."""

    def within(part: float) -> np.ndarray:
        limit = raw.dtype.type(extreme + part * inward)
        return raw <= limit if inward > 0 else raw >= limit

    none = -np.sign(inward) * np.inf
    if extreme == 0 or np.count_nonzero(within(SOFT_BAND)) < MIN_CLIPPED:
        return none
    levels, counts = np.unique(raw[within(0.25)], return_counts=True)
    if len(levels) <= MIN_CLIPPED:
        return none
    levels, counts = (levels, counts) if inward > 0 else (levels[::-1], counts[::-1])
    if counts[0] >= max(MIN_CLIPPED, PILE_UP * counts[1:9].max()):
        return extreme
    band = ((levels.astype(float) - extreme) / inward / SOFT_BAND).astype(int)
    on_rail, *inside = np.bincount(band, counts, minlength=4)[:4]
    soft = on_rail >= max(MIN_SOFT_CLIPPED, SOFT_PILE_UP * np.mean(inside)) and min(inside) >= 3
    return extreme + SOFT_BAND * inward if soft else none

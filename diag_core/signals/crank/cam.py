"""A cam's edges on the crank's angle: after what angle they repeat, and which of them is the mark."""

import numpy as np

from diag_core.engine import wrap_deg
from diag_core.signals.crank.pulses import sliding_max

MOST_TEETH = 24
MOST_EDGES = 600
PHASER_DRIFT = 0.03
"""The part of a cycle by which a phaser, or the speed between coarse crank teeth, may move an edge."""
LEAST_SHARE = 0.7
"""The part of a cam's edges that must come again a cycle later."""

NONE, UNKNOWN = -1, -2
"""An edge has no partner, or its partner would lie outside the count."""

Stretch = tuple[np.ndarray, float, float]
"""The places of some edges on an unbroken count of the crank, and where that count starts and stops."""


def find_repeat(stretches: list[Stretch], pitch: float) -> int | None:
    """The least whole number of the crank's units after which edges come again, or None if that is not clear.

    ``pitch`` is that of the crank's teeth, between which its angle is only interpolated. A longer repeat wins
    over a shorter one only if the edges that break the shorter one do so in each of its periods, as the extra
    tooth of a 4+1 wheel does and a lost pulse does not.
    """
    stretches = [
        (at[:MOST_EDGES], start, min([stop, *at[MOST_EDGES:][:1]]))
        for at, start, stop in stretches
        if len(at) > 1
    ]
    if not stretches:
        return None
    spans = np.concatenate([at[n:] - at[:-n] for at, *_ in stretches for n in range(1, MOST_TEETH + 1)])
    values, counts = np.unique(np.rint(spans[spans > 0.5]), return_counts=True)
    longest = max(stop - start for _, start, stop in stretches)
    repeats = np.sort(values[np.argsort(-counts, kind="stable")[: 2 * MOST_TEETH]])
    tried = {repeat: _partners(stretches, repeat, pitch) for repeat in repeats[repeats < longest / 1.2]}
    fitting = {
        repeat: partners
        for repeat, partners in tried.items()
        if min(_share(partners), np.mean((partners != UNKNOWN).any(axis=0))) >= LEAST_SHARE
    }

    def is_beaten(short: np.ndarray, repeat: float) -> bool:
        long, periods = fitting[repeat], sum(max(b - a - repeat, 0) for _, a, b in stretches) / repeat
        paired = np.flatnonzero(long[0] >= 0)
        breaks_again = np.count_nonzero((short[:, paired] == NONE) & (short[:, long[0, paired]] == NONE))
        return int(breaks_again) >= max(2, 0.8 * periods) and _share(long) > _share(short)

    for repeat, partners in fitting.items():
        longer = [other for other in fitting if other > repeat]
        if _share(partners) < 1 and any(is_beaten(partners, other) for other in longer):
            continue
        paired = np.flatnonzero(partners[0] >= 0)
        if not len(paired) or (
            _share(partners) < 0.9 and any(_share(fitting[other]) == 1 for other in longer)
        ):
            return None
        # A longer repeat is allowed more drift, which must not be its only merit.
        for shorter in (other for other in tried if other < repeat and repeat % other == 0):
            if _share(loose := _partners(stretches, shorter, pitch, repeat)) >= _share(partners):
                partners, paired = loose, np.flatnonzero(loose[0] >= 0)
                break
        places = np.concatenate([at for at, *_ in stretches])
        return round(float(np.median(places[partners[0, paired]] - places[paired])))
    return None


def _partners(stretches: list[Stretch], repeat: float, pitch: float, cycle: float = 0) -> np.ndarray:
    """(2, edge): the edge one repeat after each, and the one before it; or `NONE`, or `UNKNOWN`."""
    found, first = [], 0
    for at, start, stop in stretches:
        tolerance = min(max(PHASER_DRIFT * max(repeat, cycle), 0.3 * pitch), 0.3 * np.diff(at).mean())
        due = np.array([at + repeat, at - repeat])
        nearest = np.searchsorted((at[1:] + at[:-1]) / 2, due)
        miss = np.abs(at[nearest] - due)
        alike, shared = miss < tolerance, nearest[:, 1:] == nearest[:, :-1]
        alike[:, 1:] &= ~(shared & (miss[:, :-1] <= miss[:, 1:]))
        alike[:, :-1] &= ~(shared & (miss[:, :-1] > miss[:, 1:]))
        inside = (due > start + tolerance) & (due < stop - tolerance)
        found.append(np.where(inside, np.where(alike, first + nearest, NONE), UNKNOWN))
        first += len(at)
    return np.concatenate(found, axis=1)


def _share(partners: np.ndarray) -> float:
    return int(np.count_nonzero(partners >= 0)) / max(int(np.count_nonzero(partners != UNKNOWN)), 1)


def marks_by_gap(rise: np.ndarray, fall: np.ndarray, teeth: int) -> np.ndarray:
    """The rising edges of a cam signal, in time or in angle, that end its longest gap.

    Where several equally long gaps follow each other, the last one counts. So the mark of a 4+1 wheel is the
    tooth before the extra one.
    """
    if teeth == 1 or len(rise) < 2:
        return rise
    gap = rise - fall
    gap -= 0.05 * np.r_[gap[1:], gap.max()]
    return rise[gap == sliding_max(gap, 2 * teeth - 1)]


def marks_by_angles(
    rise_deg: np.ndarray, tooth_angles_deg: tuple[float, ...], cycle_deg: float
) -> np.ndarray:
    """The rising edges, in crank degrees, from which all the other teeth lie at their angles."""
    if len(rise_deg) < 2:
        return rise_deg[: len(tooth_angles_deg) == 1]
    offsets_deg = wrap_deg(np.array(tooth_angles_deg), cycle_deg)
    due_deg = rise_deg[:, None] + offsets_deg
    nearest_deg = rise_deg[np.searchsorted((rise_deg[1:] + rise_deg[:-1]) / 2, due_deg)]
    tolerance_deg = min(PHASER_DRIFT * cycle_deg, np.diff(np.sort(offsets_deg)).min(initial=np.inf) / 2)
    return rise_deg[(np.abs(nearest_deg - due_deg) < tolerance_deg).all(axis=1)]

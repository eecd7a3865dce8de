"""Putting a wheel's measured pitches on the even grid that it was cut to.

Measured pitches also hold the crank's speed ripple, and the sensor's displacement of the teeth beside a gap.
On a grid, both drop out.
"""

import numpy as np

PLAIN_SHARE = 0.6
"""The part of the pitches that must be like their neighbours for a wheel to have a grid."""
MOST_RIPPLE = 1.75
"""The ratio by which the speed may differ from its median, even while cranking."""
OFF_GRID = 0.38
"""In pitches. A tooth further from its position is not on the grid."""


def on_grid(pitches: np.ndarray) -> np.ndarray | None:
    """The pitches, as parts of their sum, with the teeth on a grid. One extra tooth may stand between two
    positions. None if the wheel has no grid."""
    teeth = len(pitches)
    around = pitches.take(np.arange(teeth)[:, None] + np.arange(-2, 3), mode="wrap")
    # On a coarse wheel the speed changes more from one tooth to the next.
    plain = np.abs(np.log(pitches / np.median(around, axis=1))) < min(0.12 + 2 / teeth, 0.3)
    plain &= np.abs(np.log(pitches / np.median(pitches))) < np.log(MOST_RIPPLE)
    if plain.mean() < PLAIN_SHARE:
        return None
    # What a displaced tooth adds to one pitch it takes from the next, so those beside a gap count with it.
    inner = plain & np.roll(plain, 1) & np.roll(plain, -1)
    plain = inner if inner.mean() > 0.4 else plain
    first = int(plain.argmax())
    lengths = pitches / np.interp(np.arange(teeth), np.flatnonzero(plain), pitches[plain], period=teeth)
    bounds = np.flatnonzero(np.diff(np.roll(plain, -first))) + 1
    parts = [_whole_pitches(part) for part in np.split(np.roll(lengths, -first), bounds)]
    snapped = np.concatenate(parts)
    if not snapped.min() > 0 or np.count_nonzero(np.abs(snapped - np.rint(snapped)) > 1e-6) > 2:
        return None
    return np.roll(snapped, first) / snapped.sum()


def _whole_pitches(lengths: np.ndarray) -> np.ndarray:
    """Some successive lengths, which start and end on the grid, in whole pitches where they are near them."""
    total = max(round(lengths.sum()), 1)
    place = np.r_[0, np.cumsum(lengths)] * total / lengths.sum()
    whole = np.rint(place)
    for n in range(1, len(lengths)):
        before, after = place[n] - place[n - 1], place[n + 1] - place[n]
        if (
            min(before, after) > 1.25
            and max(before, after) < 2.7
            and len(lengths) > 2
            and total < len(lengths) + 4
        ):
            whole[n] = np.rint(place[n + 1]) - 1  # an edge inside a gap is the tooth that ends it, come early
        elif abs(place[n] - whole[n]) > OFF_GRID or any(
            np.rint(place[k]) == whole[n] and abs(place[k] - whole[n]) < abs(place[n] - whole[n])
            for k in (n - 1, n + 1)
        ):
            whole[n] = place[n]
    return np.diff(whole)

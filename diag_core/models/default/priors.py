"""Prior covariances: how features differ between recordings of an engine in the same state.

One acquisition a class cannot show this, and a discriminant that ignores it learns the mounting.
"""

from functools import cache

import numpy as np

from diag_core.features.envelopes import BANDS, CELLS, PATTERN, SPECTRUM
from diag_core.features.orders import GROUPS

RINGING = 0.5
"""In natural logs of power: how much a remounted sensor changes each moment of a ring-down."""
RINGING_CELLS = 0.75
SHIFT_CELLS = 0.25
"""How well TDC repeats: half a degree on a four-stroke."""
COLOUR = 0.7
"""In natural logs of power: how much a mounting or a room changes the spectrum."""

IGNORED_DB = 1e3
"""A feature with this spread gets no weight."""
SPREAD_DB = {
    "evenness": 2.5,
    "firing": 8.0,
    "rhythm": 5.0,
    "orders": 12.0,
    "timbre": 4.0,
    "colour": 6.0,
    "low tones": 10.0,
    "tones": 2.5,
    "presence": IGNORED_DB,
    "half orders": 2.0,
    "crank orders": 6.0,
    "texture": IGNORED_DB,
}
"""How much each kind of feature differs from one engine and microphone to another. The colour is the
timbre's broad shape, over `COLOUR_BANDS`."""
COLOUR_BANDS = 18
OWN_ENGINE_DB = SPREAD_DB | {"orders": 6.0, "timbre": 0.5, "colour": 0.0, "tones": 1.5}
"""The same for one engine and microphone, where the timbre can be trusted."""
FIRING_DB = dict.fromkeys(SPREAD_DB, IGNORED_DB) | {
    "colour": 0.0,
    "evenness": 5.0,
    "rhythm": 20.0,
    "half orders": 1.75,
    "crank orders": 6.0,
}
"""The same for a learner that hears only how evenly the engine fires. Ticks and belts move the rhythm and the
crank orders of sound engines too, so the half orders lead."""


def envelope_covariance(mean: np.ndarray, cylinders: int) -> np.ndarray:
    """(feature, feature): the covariance of recordings about the envelope features ``mean``.

    Every cylinder's events ring through the same structure and room, under the same load. So what changes
    alike in all cylinders counts once, and a cylinder that departs from the others stands out.
    """
    pattern = mean[:PATTERN].reshape(BANDS, CELLS)
    covariance = np.zeros((PATTERN + SPECTRUM,) * 2, np.float32)
    covariance[:PATTERN, :PATTERN] = np.outer(shift := shift_direction(pattern, SHIFT_CELLS), shift)
    alike = alike_in_cylinders(cylinders, RINGING_CELLS)
    for band, height in enumerate(loudness(pattern)):
        own = slice(band * CELLS, (band + 1) * CELLS)
        covariance[own, own] += RINGING**2 * np.outer(height, height) * alike
    step = np.arange(SPECTRUM)
    covariance[PATTERN:, PATTERN:] = COLOUR**2 * (_bell((step[:, None] - step) / 3) + np.eye(SPECTRUM) / 2)
    return covariance


def loudness(pattern: np.ndarray) -> np.ndarray:
    """(band, cell): from 0 between events to 1 within them."""
    return np.tanh(np.maximum(pattern - np.median(pattern, axis=1, keepdims=True), 0))


def shift_direction(pattern: np.ndarray, cells: float) -> np.ndarray:
    """(band × cell,): how the pattern changes when TDC is off by so many ``cells``."""
    return cells * (np.roll(pattern, 1, axis=1) - np.roll(pattern, -1, axis=1)).ravel() / 2


@cache
def alike_in_cylinders(cylinders: int, cells: float) -> np.ndarray:
    """(cell, cell): 1 for the same moment of any cylinder's cycle, falling to 0 over about ``cells``."""
    cell, firing = np.arange(CELLS), CELLS / max(cylinders, 1)
    return _bell(((cell[:, None] - cell + firing / 2) % firing - firing / 2) / cells)


def around(cells: float) -> np.ndarray:
    """(cell, cell): 1 at the same angle, falling to 0 over about ``cells``."""
    return alike_in_cylinders(1, cells)


def order_variance(spreads_db: dict[str, float], width: int) -> np.ndarray:
    """(feature,): of the first ``width`` order levels."""
    return np.array([spreads_db[group] for group in GROUPS[:width]]) ** 2


def colour_covariance(spreads_db: dict[str, float]) -> np.ndarray:
    """(feature, feature). Another phone, or another place to hold it, tilts and bends the whole timbre."""
    place, timbre = np.arange(len(GROUPS)), GROUPS == "timbre"
    return (
        spreads_db["colour"] ** 2 * np.outer(timbre, timbre) * _bell((place[:, None] - place) / COLOUR_BANDS)
    )


def impute_lost_sensors(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(row, sensor, feature), in which a lost sensor takes its class's mean, so that it adds no information."""
    alive = np.asarray(features.any(axis=2))
    if alive.all():
        return features
    filled = features.copy()
    for sensor in np.flatnonzero(alive.any(axis=0)):
        for label in np.unique(labels[~alive[:, sensor]]):
            own = alive[:, sensor] & (labels == label)
            known = features[own if own.any() else alive[:, sensor], sensor]
            filled[~alive[:, sensor] & (labels == label), sensor] = known.mean(axis=0)
    return filled


def _bell(distance: np.ndarray) -> np.ndarray:
    return np.where(np.abs(distance) < 6, np.exp(-(distance**2) / 2), 0).astype(np.float32)

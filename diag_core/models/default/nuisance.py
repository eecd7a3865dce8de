"""How features differ between recordings of an engine in the same state, known before any are seen.

One acquisition a class cannot show this, and a discriminant that ignores it learns the mounting.
"""

import numpy as np

from diag_core.datasets.envelopes import BANDS, CELLS, PATTERN, SPECTRUM
from diag_core.datasets.orders import GROUPS

RINGING = 0.5
"""In natural logs of power: how much a remounted sensor changes each moment of a ring-down."""
RINGING_CELLS = 0.75
SHIFT_CELLS = 0.25
"""How well TDC repeats: half a degree on a four-stroke."""
COLOUR = 0.7
"""In natural logs of power: how much a mounting or a room changes the spectrum."""

SPREAD_DB = {"evenness": 2.5, "firing": 8.0, "rhythm": 5.0, "orders": 12.0, "timbre": 4.0}
"""How much each kind of feature differs from one engine and microphone to another."""
OWN_ENGINE_DB = SPREAD_DB | {"orders": 6.0, "timbre": 0.5}
"""The same for one engine and microphone, where the timbre can be trusted."""


def envelope_nuisance(mean: np.ndarray, cylinders: int) -> np.ndarray:
    """(feature, feature): the covariance of recordings about the envelope features ``mean``.

    Every cylinder's events ring through the same structure and room, under the same load. So what changes
    alike in all cylinders counts once, and a cylinder that departs from the others stands out.
    """
    pattern = mean[:PATTERN].reshape(BANDS, CELLS)
    covariance = np.zeros((PATTERN + SPECTRUM,) * 2, np.float32)
    slope = SHIFT_CELLS * (np.roll(pattern, 1, axis=1) - np.roll(pattern, -1, axis=1)).ravel() / 2
    covariance[:PATTERN, :PATTERN] = np.outer(slope, slope)
    cell, firing = np.arange(CELLS), CELLS / max(cylinders, 1)
    alike = _bell(((cell[:, None] - cell + firing / 2) % firing - firing / 2) / RINGING_CELLS)
    for band, height in enumerate(loudness(pattern)):
        own = slice(band * CELLS, (band + 1) * CELLS)
        covariance[own, own] += RINGING**2 * np.outer(height, height) * alike
    step = np.arange(SPECTRUM)
    covariance[PATTERN:, PATTERN:] = COLOUR**2 * (_bell((step[:, None] - step) / 3) + np.eye(SPECTRUM) / 2)
    return covariance


def loudness(pattern: np.ndarray) -> np.ndarray:
    """(band, cell): from 0 between events to 1 within them."""
    return np.tanh(np.maximum(pattern - np.median(pattern, axis=1, keepdims=True), 0))


def nearby(cells: float) -> np.ndarray:
    """(feature, feature): 1 for envelope features at one angle, falling to 0 over about ``cells``."""
    from scipy.linalg import block_diag

    cell = np.arange(CELLS)
    near = _bell(((cell[:, None] - cell + CELLS / 2) % CELLS - CELLS / 2) / cells)
    return block_diag(np.tile(near, (BANDS, BANDS)), np.eye(SPECTRUM, dtype=np.float32))


def order_variance(spreads_db: dict[str, float]) -> np.ndarray:
    """(feature,)"""
    return np.array([spreads_db[group] for group in GROUPS]) ** 2


def _bell(distance: np.ndarray) -> np.ndarray:
    return np.where(np.abs(distance) < 6, np.exp(-(distance**2) / 2), 0).astype(np.float32)

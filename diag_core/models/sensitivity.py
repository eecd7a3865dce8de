"""The size of change that a baseline could have seen in a record, found by adding changes until it does."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from diag_core.features.envelopes import BANDS, CELLS, PATTERN
from diag_core.features.orders import GROUPS
from diag_core.models.anomaly_statistics import UNEVEN
from diag_core.models.novelty import AnomalyScore

Change = Literal["event_level_db", "event_shift_deg", "uneven_firing_db", "octave_level_db"]

SIZES = np.geomspace(0.5, 32, 25)
"""Tried for each change, in its unit. One that is not seen at the largest is not reported."""
EVENT_CELLS = 7
"""To either side of an event's peak."""
OCTAVE = np.flatnonzero(GROUPS == "timbre")[40:52]
"""The timbre's bands from 1 to 2 kHz, at a sample rate of 16 kHz."""


def smallest_changes(
    mean: np.ndarray, score: Callable[[np.ndarray], AnomalyScore], cycle_deg: float | None
) -> dict[Change, float]:
    """For each kind of change, the least size that takes a record past its threshold.

    Parameters
    ----------
    mean : ndarray, (sensor, feature)
        The record's mean features.
    score : callable
        The anomaly score of (part, sensor, feature).
    cycle_deg : float or None
        The length of a cycle, where the features are envelopes in angle. The loudest event is then changed.
    """
    changes: dict[Change, tuple[Callable[[np.ndarray, float], np.ndarray], tuple[int, ...]]] = {
        "uneven_firing_db": (lambda row, db: _raised(row, UNEVEN, db), (1,)),
        "octave_level_db": (lambda row, db: _raised(row, OCTAVE, db), (1, -1)),
    }
    if cycle_deg:
        changes = {
            "event_level_db": (lambda row, db: _raised(row, _event(row), db * np.log(10) / 10), (1,)),
            "event_shift_deg": (lambda row, deg: _shifted(row, deg * CELLS / cycle_deg), (1, -1)),
        }
    found = {}
    for name, (change, signs) in changes.items():
        parts = np.array([[change(row, sign * size) for row in mean] for sign in signs for size in SIZES])
        seen = (score(parts).by_part > 1).reshape(len(signs), -1).all(axis=0)
        if seen.any():
            found[name] = float(SIZES[seen.argmax()])
    return found


def _raised(row: np.ndarray, where: np.ndarray, step: float) -> np.ndarray:
    return row + step * np.isin(np.arange(len(row)), where)


def _event(row: np.ndarray) -> np.ndarray:
    """(band, cell): the indices of the features around the loudest event."""
    peak = row[:PATTERN].reshape(BANDS, CELLS).mean(axis=0).argmax()
    return np.arange(BANDS)[:, None] * CELLS + (peak + np.arange(-EVENT_CELLS, EVENT_CELLS + 1)) % CELLS


def _shifted(row: np.ndarray, cells: float) -> np.ndarray:
    """``row`` with its loudest event later by ``cells``."""
    changed, along = row.copy(), np.arange(CELLS)
    for band, where in zip(row[:PATTERN].reshape(BANDS, CELLS), _event(row), strict=True):
        changed[where] = np.interp(where % CELLS - cells, along, band, period=CELLS)
    return changed

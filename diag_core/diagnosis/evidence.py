"""Where in the cycle a record departs from the healthy training records, and by how much."""

from collections.abc import Sequence

import numpy as np

from diag_core.diagnosis.result import Change, Profile
from diag_core.explain.regions import angle_regions
from diag_core.features.envelopes import BANDS, CELLS, PATTERN
from diag_core.models.default.nuisance import loudness
from diag_core.models.reference import Departure
from diag_core.records import Channel
from diag_core.signals.cycles import Cycles

DB = 10 / np.log(10)
"""In a natural log of power."""
NOTABLE = 0.8
"""A place is named from this part of the limit."""
REACH_CELLS, FINE = 7, 20
"""How far to either side a shift is looked for, and in how many steps a cell."""
SHARP = 0.15
"""The least rise in a cell, in natural logs of power, that can be timed."""


def profiles(
    mean: np.ndarray, healthy: np.ndarray, departure: Departure, channels: Sequence[Channel]
) -> tuple[Profile, ...]:
    """``mean`` and ``healthy`` are (sensor, feature)."""
    levels = [DB * values[:, :PATTERN].reshape(-1, BANDS, CELLS).mean(axis=1) for values in (mean, healthy)]
    return tuple(
        Profile(channels[sensor].key, channels[sensor].role, levels[0][sensor], levels[1][sensor], ratio)
        for sensor, ratio in departure.along.items()
    )


def leading_change(
    mean: np.ndarray, healthy: np.ndarray, departure: Departure, cycles: Cycles, channels: Sequence[Channel]
) -> Change | None:
    """None if no place stands out. Vibration is measured wherever it shows the change, since a room blurs sound."""
    along = {sensor: ratio for sensor, ratio in departure.along.items() if ratio.max() > NOTABLE}
    if not along:
        return None
    sensor = min(along, key=lambda at: (along[at].max() < 1, at))
    cell = int(along[sensor].argmax())
    point = cell * cycles.points // CELLS
    region = next(r for r in angle_regions(cycles, channels) if r.sensor == sensor and point in r.positions)
    now, usual = (values[sensor, :PATTERN].reshape(BANDS, CELLS) for values in (mean, healthy))
    near = (cell + np.arange(-REACH_CELLS, REACH_CELLS + 1)) % CELLS
    bands = np.maximum(now, usual)[:, near].max(axis=1) - np.median(usual, axis=1)
    band, cell_deg = int(bands.argmax()), cycles.engine.cycle_deg / CELLS
    shift = _shift_cells(now[band], usual[band], near)
    return Change(
        channels[sensor].key,
        cell * cell_deg,
        region.event,
        region.cylinder,
        None if shift is None else shift * cell_deg,
        _level_change_db(now[band], usual[band], cell),
    )


def _shift_cells(now: np.ndarray, usual: np.ndarray, near: np.ndarray) -> float | None:
    """By matching the rises of two log envelopes within ``near``, less the match of all their other rises."""
    from scipy.signal import resample

    rises = [np.maximum(values - np.roll(values, 1), 0) for values in (now, usual)]
    if min(rise[near].max() for rise in rises) < SHARP:
        return None
    inside, lags = np.isin(np.arange(CELLS), near), np.arange(-REACH_CELLS * FINE, REACH_CELLS * FINE + 1)

    def lag(where: np.ndarray) -> float:
        first, second = (np.fft.rfft(rise * where) for rise in rises)
        return lags[resample(np.fft.irfft(first * second.conj()), CELLS * FINE)[lags].argmax()] / FINE

    return float(lag(inside) - lag(~inside))


def _level_change_db(now: np.ndarray, usual: np.ndarray, cell: int) -> float:
    """Of the loudest stretch near ``cell``, wherever it has moved to, against the same at the other loud places."""
    from scipy import ndimage

    stretches = ndimage.uniform_filter1d(np.exp([now, usual]), REACH_CELLS, mode="wrap")
    powers = ndimage.maximum_filter1d(stretches, 2 * REACH_CELLS + 1, mode="wrap")
    change = DB * np.log(powers[0] / powers[1])
    loud = loudness(usual[None])[0]
    return float(change[cell] - np.median(change[loud >= min(0.9, loud.max())]))

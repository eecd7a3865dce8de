"""Where in the cycle a record departs from the healthy training records, and by how much."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from diag_core.features.envelopes import BANDS, CELLS, PATTERN
from diag_core.models.default.priors import loudness
from diag_core.models.novelty import AnomalyScore
from diag_core.records import Channel
from diag_core.signals.cycles import Cycles

DB = 10 / np.log(10)
"""Decibels in one natural log of power."""
REACH_CELLS = 7
"""How far to either side of a departure its impact is looked for."""


@dataclass(frozen=True)
class Change:
    """The place in the cycle where a record departs most from healthy, and by how much."""

    channel: str
    angle_deg: float
    event: str | None
    cylinder: int | None
    shift_deg: float | None
    """Later is positive, less the shift that the whole cycle shares. None where no event starts there."""
    level_change_db: float
    """Less the change that the other events share."""


@dataclass(frozen=True, eq=False)
class Profile:
    """One sensor along the cycle. Each array is (cell,)."""

    channel: str
    role: str | None
    level_db: np.ndarray
    healthy_db: np.ndarray
    ratio: np.ndarray
    """The departure from healthy, over its limit."""


def profiles(
    mean: np.ndarray, healthy: np.ndarray, anomaly: AnomalyScore, channels: Sequence[Channel]
) -> tuple[Profile, ...]:
    """Each sensor's level along the cycle beside the healthy one. ``mean`` and ``healthy`` are (sensor, feature)."""
    levels = [DB * values[:, :PATTERN].reshape(-1, BANDS, CELLS).mean(axis=1) for values in (mean, healthy)]
    return tuple(
        Profile(channels[sensor].key, channels[sensor].role, levels[0][sensor], levels[1][sensor], ratio)
        for sensor, ratio in anomaly.along.items()
    )


def leading_change(
    mean: np.ndarray, healthy: np.ndarray, anomaly: AnomalyScore, cycles: Cycles, channels: Sequence[Channel]
) -> Change | None:
    """The event that departs most from healthy, with its shift and level change. None if none stands out.

    Vibration is preferred wherever it shows the change, since a room blurs sound.
    """
    along = {sensor: ratio for sensor, ratio in anomaly.along.items() if ratio.max() > anomaly.notable}
    if not along:
        return None
    from diag_core.explain.regions import angle_regions
    from diag_core.signals.events import mean_envelope_shift_deg

    sensor = min(along, key=lambda at: (along[at].max() < 1, at))
    cell = int(along[sensor].argmax())
    point = cell * cycles.points // CELLS
    region = next(r for r in angle_regions(cycles, channels) if r.sensor == sensor and point in r.positions)
    now, usual = (values[sensor, :PATTERN].reshape(BANDS, CELLS) for values in (mean, healthy))
    near = (cell + np.arange(-REACH_CELLS, REACH_CELLS + 1)) % CELLS
    bands = np.maximum(now, usual)[:, near].max(axis=1) - np.median(usual, axis=1)
    band, cell_deg = int(bands.argmax()), cycles.engine.cycle_deg / CELLS
    shift_deg = mean_envelope_shift_deg(
        usual, now, cell * cell_deg, REACH_CELLS * cell_deg, cycles.engine.cycle_deg, cycles.mean_rpm
    )
    return Change(
        channels[sensor].key,
        cell * cell_deg,
        region.event,
        region.cylinder,
        shift_deg,
        _level_change_db(now[band], usual[band], cell),
    )


def _level_change_db(now: np.ndarray, usual: np.ndarray, cell: int) -> float:
    """The change of the loudest stretch near ``cell``, wherever it has moved to, less that of the other events."""
    from scipy import ndimage

    stretches = ndimage.uniform_filter1d(np.exp([now, usual]), REACH_CELLS, mode="wrap")
    powers = ndimage.maximum_filter1d(stretches, 2 * REACH_CELLS + 1, mode="wrap")
    change = DB * np.log(powers[0] / powers[1])
    loud = loudness(usual[None])[0]
    return float(change[cell] - np.median(change[loud >= min(0.9, loud.max())]))

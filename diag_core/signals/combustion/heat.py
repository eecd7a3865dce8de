"""Apparent heat release: the first law for one zone of ideal gas in the shut cylinder."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine
from diag_core.engine.geometry import volume_m3
from diag_core.signals.combustion.pegging import shut_deg
from diag_core.signals.combustion.work import after_tdc_deg, window

BURN_DEG = (-50.0, 120.0)
"""The earliest and latest angles from TDC at which fuel is taken to burn."""
SMOOTHING_DEG = 8.0
"""Over which the heat is averaged to find where it is least and greatest, so that noise sets neither."""
BURNT_PCT = (10, 50, 90)


@dataclass(frozen=True, eq=False)
class HeatModel:
    burning: slice
    """The points of the cycle that it covers."""
    volume_m3: np.ndarray
    gamma: float

    def released_j(self, pressure_bar: np.ndarray) -> np.ndarray:
        """The heat released so far, as (..., point of `burning`), from pegged pressure (..., point)."""
        pressure_pa = pressure_bar[..., self.burning] * 1e5
        heat_j = pressure_pa * self.volume_m3 / (self.gamma - 1)
        work_j = (pressure_pa[..., 1:] + pressure_pa[..., :-1]) / 2 * np.diff(self.volume_m3)
        heat_j[..., 1:] += work_j.cumsum(axis=-1)
        return heat_j - heat_j[..., :1]


def heat_model(engine: Engine, pressure: np.ndarray, gamma: float) -> HeatModel:
    """The model for cycles like ``pressure`` (point,)."""
    burning = window(engine, len(pressure), *np.clip(shut_deg(engine, pressure), *BURN_DEG))
    angle_deg = after_tdc_deg(engine, len(pressure))[burning] + engine.tdc_deg
    return HeatModel(burning, volume_m3(engine, angle_deg), gamma)


def burn_angles_deg(angle_deg: np.ndarray, heat_j: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cycle's total heat (cycle,), and the angles (cycle, 3) by which `BURNT_PCT` of it is released.

    The burn runs from the least heat before the greatest, which allows for the fuel's evaporation.
    """
    from scipy.ndimage import uniform_filter1d

    step_deg, points = angle_deg[1] - angle_deg[0], np.arange(len(angle_deg))
    smooth_j = uniform_filter1d(heat_j, max(round(SMOOTHING_DEG / step_deg), 1), mode="nearest")
    before_end_j = np.where(points <= smooth_j.argmax(axis=1)[:, None], smooth_j, np.inf)
    least_j, started = before_end_j.min(axis=1), points > before_end_j.argmin(axis=1)[:, None]
    total_j = smooth_j.max(axis=1) - least_j
    rows, angles = np.arange(len(heat_j)), []
    for percent in BURNT_PCT:
        excess_j = heat_j - (least_j + total_j * percent / 100)[:, None]
        past = (started & (excess_j >= 0)).argmax(axis=1)
        climb_j = np.maximum(excess_j[rows, past] - excess_j[rows, past - 1], 1e-9)
        angles.append(angle_deg[past] - step_deg * np.clip(excess_j[rows, past] / climb_j, 0, 1))
    return total_j, np.column_stack(angles)

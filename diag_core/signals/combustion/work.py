"""Indicated work. Pressure is (..., point) over one cycle, evenly spaced in the cylinder's own angle."""

import numpy as np

from diag_core.engine import Engine
from diag_core.engine.geometry import piston_slope_m_per_rad

MISFIRE_OF_SWING = 0.01
MISFIRE_OF_USUAL = 0.1


def after_tdc_deg(engine: Engine, points: int) -> np.ndarray:
    """(point,): the angle from the firing TDC."""
    return np.arange(points) * engine.cycle_deg / points - engine.tdc_deg


def window(engine: Engine, points: int, start_deg: float, stop_deg: float) -> slice:
    """The points between two angles from the firing TDC."""
    return slice(*np.searchsorted(after_tdc_deg(engine, points), [start_deg, stop_deg]))


def imep_bar(engine: Engine, pressure_bar: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gross IMEP, from compression and expansion, and pumping IMEP, from the other two strokes.

    Net IMEP is their sum. Neither depends on the pressure's absolute level.
    """
    stroke_mm, _ = engine.require("stroke_mm", "rod_mm", to="get IMEP")
    angle_deg = after_tdc_deg(engine, pressure_bar.shape[-1])
    step_rad = np.radians(angle_deg[1] - angle_deg[0])
    swept = piston_slope_m_per_rad(engine, angle_deg + engine.tdc_deg) * step_rad / (stroke_mm / 1000)
    working = np.abs(angle_deg) <= 180
    # A table that ends at BDC may lack the last point or two, where the piston stands still.
    pressure_bar = np.where(np.isnan(pressure_bar) & (np.abs(np.abs(angle_deg) - 180) < 1.5), 0, pressure_bar)
    return pressure_bar[..., working] @ swept[working], pressure_bar[..., ~working] @ swept[~working]


def rough_imep(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """Gross IMEP as if the rod were endless. It needs no geometry, and tells whether a cycle did work."""
    angle_deg = after_tdc_deg(engine, pressure.shape[-1])
    after = np.arange(len(angle_deg))[(angle_deg > 0) & (angle_deg < 180)]
    gain = pressure[..., after] - pressure[..., -after]
    return (
        np.nansum(gain * np.sin(np.radians(angle_deg[after])), axis=-1)
        * np.radians(angle_deg[1] - angle_deg[0])
        / 2
    )


def swing(pressure: np.ndarray) -> np.ndarray:
    """Each cycle's greatest pressure less its least."""
    return np.fmax.reduce(pressure, axis=-1) - np.fmin.reduce(pressure, axis=-1)


def misfired(work: np.ndarray, swings: np.ndarray) -> np.ndarray:
    """(cycle,): those that did next to no work, against their own peak pressure or the usual cycle."""
    return work < np.maximum(MISFIRE_OF_SWING * swings, MISFIRE_OF_USUAL * np.median(work))

"""The shape of an unfired pressure trace: whether it is one, where it peaks, and how far before TDC that is.

Traces are (..., point), with the peak near the middle, and angles are counted from the middle.
"""

import numpy as np
from numpy.polynomial import polynomial

from diag_core.engine import Engine
from diag_core.engine.geometry import piston_travel_m
from diag_core.signals.combustion.pegging import fit_compression
from diag_core.signals.combustion.work import after_tdc_deg, swing

TOP_FRACTION = 0.85
HEIGHTS = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2])
"""The parts of its height at which the two flanks of a trace are compared."""
LEAN_DEG = (-1.0 - 4.0 * (1 - HEIGHTS), 0.4 + 0.8 * (1 - HEIGHTS))
"""How far before and after its peak an unfired trace's middle can lie at those heights. Losses lean it early."""
PEAK_JUMP_DEG = 2.0
HEIGHT_JUMP = 0.1
AIR_GAMMA = 1.37
LOSS_AT_PEAK = 2.0
"""The relative rate of loss at the peak, over its mean where the volume changes fastest."""
SLOPE_REACH_DEG = 12.0


def peak_deg(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """(cycle,): where a quartic through the top of each cycle peaks."""
    angle_deg, mean = after_tdc_deg(engine, pressure.shape[1]), pressure.mean(axis=0)
    top = mean > np.nanmax(mean) - (1 - TOP_FRACTION) * swing(mean)
    fine_deg = np.arange(angle_deg[top][0], angle_deg[top][-1] + 0.005, 0.005)
    fits = polynomial.polyfit(angle_deg[top], pressure[:, top].T, 4)
    return fine_deg[polynomial.polyval(fine_deg, fits).argmax(axis=1)]


def is_unfired(engine: Engine, pressure: np.ndarray) -> bool:
    """Whether all cycles (cycle, point) are alike and nearly symmetric about their own peak.

    This does not rest on the TDC, which is what is in doubt.
    """
    peaks_deg, heights = peak_deg(engine, pressure), swing(pressure)
    lean_deg = _midline_deg(engine, pressure.mean(axis=0)) - peaks_deg.mean()
    return bool(
        np.all((LEAN_DEG[0] < lean_deg) & (lean_deg < LEAN_DEG[1]))
        and np.all(np.abs(peaks_deg - np.median(peaks_deg)) < PEAK_JUMP_DEG)
        and np.all(np.abs(np.diff(heights)) < HEIGHT_JUMP * heights.mean())
    )


def loss_angle_deg(engine: Engine, pressure: np.ndarray) -> float:
    """How far before TDC heat loss and blow-by put the peak of one cycle (point,), centred on that peak.

    Where the relative volume changes fastest, at either side of TDC, the slopes of log p would cancel but
    for the losses, and a small error of phase does not matter. At the peak, the losses equal the piston's
    compression, which grows evenly with the angle before TDC.
    """
    stroke_mm, _, ratio = engine.require(
        "stroke_mm", "rod_mm", "compression_ratio", to="measure the loss angle"
    )
    angle_deg = after_tdc_deg(engine, len(pressure))
    pegged = pressure + fit_compression(engine, pressure).offset(pressure)
    after_deg = np.arange(0, 90, 0.1)
    travel = piston_travel_m(engine, after_deg + engine.tdc_deg) / (stroke_mm / 1000)
    expansion = np.gradient(np.log(1 / (ratio - 1) + travel), after_deg, edge_order=2)
    fastest_deg, curvature = after_deg[expansion.argmax()], expansion[1] / after_deg[1]

    def slope(at_deg: float) -> float:
        near = np.abs(angle_deg - at_deg) < SLOPE_REACH_DEG
        return polynomial.polyfit(angle_deg[near] - at_deg, np.log(np.maximum(pegged[near], 1e-9)), 3)[1]

    loss_deg = 0.0
    for _ in range(2):
        losing = -(slope(loss_deg - fastest_deg) + slope(loss_deg + fastest_deg)) / 2
        loss_deg = float(np.clip(LOSS_AT_PEAK * losing / (AIR_GAMMA * curvature), -5, 5))
    return loss_deg


def _midline_deg(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """At each of `HEIGHTS`, the angle half-way between the flanks of one cycle (point,)."""
    angle_deg, peak = after_tdc_deg(engine, len(pressure)), int(np.nanargmax(pressure))
    levels = pressure[peak] - (1 - HEIGHTS) * swing(pressure)
    flanks = (slice(peak, None, -1), slice(peak, None))
    return np.mean(
        [np.interp(-levels, -np.fmin.accumulate(pressure[f]), angle_deg[f]) for f in flanks], axis=0
    )

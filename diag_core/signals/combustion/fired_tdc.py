"""TDC from the pressure alone, for a fired cylinder with no mark.

Until the charge burns, pressure follows the volume as p = a + b·V⁻ⁿ, and only the right TDC makes that fit. The
nearer to TDC the compression can be followed, the better it fixes the angle, but any burn inside the fit spoils it.
So every end of the fit is tried, and the one that leaves TDC least in doubt is kept.
"""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine
from diag_core.engine.geometry import relative_volume
from diag_core.signals.combustion.settings import FIRED_TDC, TDC
from diag_core.signals.combustion.thermodynamics import after_tdc_deg


@dataclass(frozen=True)
class CompressionTdc:
    after_middle_deg: float
    """From the middle of the cycle that was given."""
    uncertainty_deg: float
    """Half the width of an interval of about 95%, if the angle's scale and the geometry are right."""


def tdc_from_compression(engine: Engine, pressure: np.ndarray) -> CompressionTdc | None:
    """TDC of one unpegged cycle (point,) with its peak in the middle. None with no geometry, or no fit."""
    angle_deg, rise = _by_degree(engine, pressure)
    if len(rise) <= FIRED_TDC.least_deg or not (
        engine.stroke_mm and engine.rod_mm and engine.compression_ratio
    ):
        return None
    tdcs_deg, exponents = np.arange(*FIRED_TDC.tdcs_deg), np.arange(*FIRED_TDC.exponents)
    log_volume = np.log(relative_volume(engine, engine.tdc_deg + angle_deg - tdcs_deg[:, None]))
    shapes = np.exp(-exponents[:, None, None] * log_volume)
    misfit = _running_misfit(shapes, rise).reshape(-1, len(rise))
    fits = []
    for end in range(FIRED_TDC.least_deg, len(rise)):
        n, at = np.unravel_index(misfit[:, end].argmin(), shapes.shape[:2])
        if 0 < n < len(exponents) - 1 and 0 < at < len(tdcs_deg) - 1:
            doubt_deg = _doubt_deg(shapes[n, at], log_volume[at], rise[: end + 1])
            fits.append((doubt_deg, float(tdcs_deg[at])))
    if not fits:
        return None
    doubt_deg, apparent_deg = min(fits)
    # Heat loss and blow-by make a compression look early, as they make a motored trace peak early.
    uncertainty_deg = float(np.hypot(doubt_deg, FIRED_TDC.least_error_deg))
    return CompressionTdc(apparent_deg + TDC.usual_loss_deg, uncertainty_deg)


def contradicting_tdc(engine: Engine, pressure: np.ndarray, spark_deg: float) -> CompressionTdc | None:
    """`tdc_from_compression` of a cycle with its stated TDC in the middle, if the two clearly differ.

    The search takes several times as long as a whole analysis, so it runs only if a linear fit raises a doubt.
    """
    angle_deg, rise = _by_degree(engine, pressure)
    unburnt = angle_deg < FIRED_TDC.unburnt_until_deg
    if unburnt.sum() <= FIRED_TDC.least_deg or spark_deg <= FIRED_TDC.earliest_spark_deg:
        return None
    log_volume = np.log(relative_volume(engine, engine.tdc_deg + angle_deg))
    shape = np.exp(-FIRED_TDC.usual_exponent * log_volume)
    terms = np.c_[shape, np.gradient(shape), shape * log_volume, np.ones(len(shape))]
    gain, by_slope, *_ = np.linalg.lstsq(terms[unburnt], rise[unburnt])[0]
    if abs(TDC.usual_loss_deg * gain - by_slope) < FIRED_TDC.doubted_deg * gain:
        return None
    found = tdc_from_compression(engine, pressure)
    return (
        found
        if found and abs(found.after_middle_deg) > found.uncertainty_deg + FIRED_TDC.doubted_deg
        else None
    )


def _by_degree(engine: Engine, pressure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of angle and pressure over each degree of the compression up to the middle, as far as recorded."""
    start_deg = FIRED_TDC.start_four_stroke_deg if engine.strokes == 4 else FIRED_TDC.start_two_stroke_deg
    angle_deg = after_tdc_deg(engine, len(pressure))
    kept = (angle_deg >= start_deg) & (angle_deg < 0) & np.isfinite(pressure)
    _, degree, counts = np.unique(np.floor(angle_deg[kept]), return_inverse=True, return_counts=True)
    return np.bincount(degree, angle_deg[kept]) / counts, np.bincount(degree, pressure[kept]) / counts


def _running_misfit(shapes: np.ndarray, pressure: np.ndarray) -> np.ndarray:
    """(..., end): the squared residual of ``a + b * shape`` fitted to ``pressure`` up to each end."""
    counts = np.arange(1, len(pressure) + 1)

    def products(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x * y).cumsum(axis=-1) - x.cumsum(axis=-1) * y.cumsum(axis=-1) / counts

    return products(pressure, pressure) - products(shapes, pressure) ** 2 / (products(shapes, shapes) + 1e-12)


def _doubt_deg(shape: np.ndarray, log_volume: np.ndarray, pressure: np.ndarray) -> float:
    """How far TDC would have to move to change the fit by as much as its residual, with a, b and n refitted."""
    slope, count = np.gradient(shape), len(pressure)
    others = np.c_[np.ones(count), shape[:count], (shape * log_volume)[:count]]
    left = np.linalg.lstsq(others, np.c_[pressure, slope[:count]])[1]
    gain = np.polyfit(shape[:count], pressure, 1)[0]
    return float(np.sqrt(left[0] / left[1]) / abs(gain))

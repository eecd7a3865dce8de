"""Where an unfired cylinder's pressure puts TDC.

An unfired trace peaks before TDC by the thermodynamic loss angle, which is measured from the trace itself.
Traces are (..., point), with the peak near the middle, and angles are counted from the middle.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import polynomial

from diag_core.engine import Engine, wrap_deg
from diag_core.engine.geometry import relative_volume
from diag_core.errors import MissingSettingError
from diag_core.signals.combustion.findings import Finding
from diag_core.signals.combustion.fired_tdc import tdc_from_compression
from diag_core.signals.combustion.pressure import Sensor, compression_tdc
from diag_core.signals.combustion.settings import TDC
from diag_core.signals.combustion.thermodynamics import after_tdc_deg, fit_compression, swing

HEIGHTS = np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2])
"""The fractions of its height at which the two flanks of a trace are compared."""
SKEW_DEG = (-1.0 - 4.0 * (1 - HEIGHTS), 0.4 + 0.8 * (1 - HEIGHTS))
"""How far before and after its peak an unfired trace's middle can lie at those heights. Losses skew it early."""


@dataclass(frozen=True, eq=False)
class MotoredPeak:
    """One cylinder's peak and TDC. Angles are from the TDC that the rig gives it, and later is positive."""

    record: str
    """The name of its record."""
    cylinder: int
    cycles: int
    peak_deg: float
    loss_angle_deg: float
    """From the peak to TDC. It is negative for a cylinder that is ``fired``."""
    uncertainty_deg: float
    angle_deg: np.ndarray
    pressure: np.ndarray
    """The mean cycle at ``angle_deg``, from its lowest value up, in ``unit``."""
    unit: str
    findings: tuple[Finding, ...]
    fired: bool = False
    """Whether the cylinder fires, so that TDC comes from its compression and not from a loss angle."""

    @property
    def offset_deg(self) -> float:
        return self.peak_deg + self.loss_angle_deg

    def summary(self) -> dict[str, str | float]:
        names = (
            "record",
            "cylinder",
            "cycles",
            "peak_deg",
            "loss_angle_deg",
            "offset_deg",
            "uncertainty_deg",
        )
        return {name: getattr(self, name) for name in names if not (self.fired and name == "loss_angle_deg")}


def motored_peak(sensor: Sensor) -> MotoredPeak | None:
    """The peak and the loss angle of a sensor that was placed on its peak. None if its cylinder fires."""
    engine, pressure = sensor.own.engine, sensor.typical()
    if not is_unfired(engine, pressure) or _peaks_after_compression(sensor):
        return None
    peaks_deg, mean = _fit_peaks_deg(engine, pressure), pressure.mean(axis=0)
    angle_deg = after_tdc_deg(engine, len(mean))
    loss_deg, within_deg, findings = _loss(sensor, np.interp(angle_deg + peaks_deg.mean(), angle_deg, mean))
    scatter_deg = 2 * peaks_deg.std() / np.sqrt(len(peaks_deg) - 1) if len(peaks_deg) > 1 else 0.1
    uncertainty_deg = math.hypot(scatter_deg, within_deg, sensor.ripple_deg)
    return _peak(sensor, peaks_deg.mean(), loss_deg, uncertainty_deg, findings)


def fired_peak(sensor: Sensor) -> MotoredPeak | None:
    """The same for a cylinder that fires, from its compression. None if that does not fix TDC."""
    if (found := compression_tdc(sensor)) is None:
        return None
    finding = Finding("tdc_of_fired_cylinder", {"cylinder": sensor.cylinder})
    return replace(_peak(sensor, 0.0, found.after_middle_deg, found.uncertainty_deg, (finding,)), fired=True)


def _peak(
    sensor: Sensor, peak_deg: float, to_tdc_deg: float, uncertainty_deg: float, findings: tuple[Finding, ...]
) -> MotoredPeak:
    """A peak that lies ``peak_deg`` after the middle of the sensor's cycles."""
    engine, mean = sensor.own.engine, sensor.mean
    middle_deg = wrap_deg(sensor.shift_deg - engine.offset_deg(sensor.cylinder), engine.cycle_deg)
    return MotoredPeak(
        sensor.own.record.name,
        sensor.cylinder,
        len(sensor.typical()),
        float(middle_deg + peak_deg),
        to_tdc_deg,
        uncertainty_deg,
        middle_deg + after_tdc_deg(engine, len(mean)),
        mean - np.nanmin(mean),
        sensor.channel.unit,
        findings,
    )


def _peaks_after_compression(sensor: Sensor) -> bool:
    """Whether the compression puts TDC well before the peak. A steady, well-timed burn can look symmetric."""
    found = tdc_from_compression(sensor.own.engine, sensor.mean)
    return found is not None and found.after_middle_deg < -2 * (found.uncertainty_deg + sensor.ripple_deg)


def _loss(sensor: Sensor, centred: np.ndarray) -> tuple[float, float, tuple[Finding, ...]]:
    """The loss angle, its error, and a finding if it had to be assumed."""
    usual = {"loss_angle_deg": TDC.usual_loss_deg}
    try:
        loss_deg = loss_angle_deg(sensor.own.engine, centred)
    except MissingSettingError as error:
        finding = Finding("assumed_loss_angle", {**usual, "error": error.with_traceback(None)})
        return TDC.usual_loss_deg, TDC.usual_loss_error_deg, (finding,)
    if not TDC.credible_loss_deg[0] <= loss_deg <= TDC.credible_loss_deg[1]:
        finding = Finding("incredible_loss_angle", {**usual, "measured_deg": loss_deg})
        return TDC.usual_loss_deg, 2 * TDC.usual_loss_error_deg, (finding,)
    return max(loss_deg, 0), TDC.loss_error_deg + TDC.loss_error_fraction * abs(loss_deg), ()


def _fit_peaks_deg(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """(cycle,): where a quartic through the top of each cycle peaks."""
    angle_deg, mean = after_tdc_deg(engine, pressure.shape[1]), pressure.mean(axis=0)
    top = mean > np.nanmax(mean) - (1 - TDC.top_fraction) * swing(mean)
    fine_deg = np.arange(angle_deg[top][0], angle_deg[top][-1] + 0.005, 0.005)
    fits = polynomial.polyfit(angle_deg[top], pressure[:, top].T, 4)
    return fine_deg[polynomial.polyval(fine_deg, fits).argmax(axis=1)]


def is_unfired(engine: Engine, pressure: np.ndarray) -> bool:
    """Whether all cycles (cycle, point) are alike and nearly symmetric about their own peak.

    This does not rest on the TDC, which is what is in doubt.
    """
    peaks_deg, heights = _fit_peaks_deg(engine, pressure), swing(pressure)
    skew_deg = _midline_deg(engine, pressure.mean(axis=0)) - peaks_deg.mean()
    return bool(
        np.all((SKEW_DEG[0] < skew_deg) & (skew_deg < SKEW_DEG[1]))
        and np.all(np.abs(peaks_deg - np.median(peaks_deg)) < TDC.peak_jump_deg)
        and np.all(np.abs(np.diff(heights)) < TDC.height_jump * heights.mean())
    )


def loss_angle_deg(engine: Engine, pressure: np.ndarray) -> float:
    """How far before TDC heat loss and blow-by put the peak of one cycle (point,), centred on that peak.

    Where the relative volume changes fastest, at either side of TDC, the slopes of log p would cancel but
    for the losses, and a small error of phase does not matter. At the peak, the losses equal the piston's
    compression, which grows evenly with the angle before TDC.
    """
    engine.require("stroke_mm", "rod_mm", "compression_ratio", to="measure the loss angle")
    angle_deg = after_tdc_deg(engine, len(pressure))
    pegged = pressure + fit_compression(engine, pressure).offset(pressure)
    after_deg = np.arange(0, 90, 0.1)
    expansion = np.gradient(
        np.log(relative_volume(engine, after_deg + engine.tdc_deg)), after_deg, edge_order=2
    )
    fastest_deg, curvature = after_deg[expansion.argmax()], expansion[1] / after_deg[1]

    def slope(at_deg: float) -> float:
        near = np.abs(angle_deg - at_deg) < TDC.slope_reach_deg
        return polynomial.polyfit(angle_deg[near] - at_deg, np.log(np.maximum(pegged[near], 1e-9)), 3)[1]

    loss_deg = 0.0
    for _ in range(2):
        losing = -(slope(loss_deg - fastest_deg) + slope(loss_deg + fastest_deg)) / 2
        loss_deg = float(np.clip(TDC.loss_at_peak * losing / (TDC.air_gamma * curvature), -5, 5))
    return loss_deg


def _midline_deg(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """At each of `HEIGHTS`, the angle half-way between the flanks of one cycle (point,)."""
    angle_deg, peak = after_tdc_deg(engine, len(pressure)), int(np.nanargmax(pressure))
    levels = pressure[peak] - (1 - HEIGHTS) * swing(pressure)
    flanks = (slice(peak, None, -1), slice(peak, None))
    return np.mean(
        [np.interp(-levels, -np.fmin.accumulate(pressure[f]), angle_deg[f]) for f in flanks], axis=0
    )

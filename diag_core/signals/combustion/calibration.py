"""Choose how one sensor's pressure is pegged, and which results the rig file allows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, valve_timing_deg
from diag_core.engine.conditions import condition_number
from diag_core.engine.geometry import volume_m3
from diag_core.errors import CrankscopeError, MissingSettingError, check_range
from diag_core.signals.angle_track import AngleReference
from diag_core.signals.combustion.findings import Finding
from diag_core.signals.combustion.fired_tdc import contradicting_tdc
from diag_core.signals.combustion.knock import Ringing, measure_ringing, resonance_hz
from diag_core.signals.combustion.pressure import Sensor
from diag_core.signals.combustion.settings import (
    INTAKE_LIMITS_BAR,
    PRESSURE,
    THERMO,
    CombustionSettings,
    Pegging,
)
from diag_core.signals.combustion.thermodynamics import (
    Burn,
    Compression,
    HeatModel,
    find_burn,
    fit_compression,
    heat_model,
    intake_level,
    shut_deg,
)

GEOMETRY = ("bore_mm", "stroke_mm", "rod_mm", "compression_ratio")


@dataclass(frozen=True, eq=False)
class Traces:
    """One cycle or the mean, each (point,) in the cylinder's own angle. What the rig cannot give is None."""

    angle_deg: np.ndarray
    pressure: np.ndarray
    volume_l: np.ndarray | None = None
    heat_j: np.ndarray | None = None
    """Released so far: 0 before the burn, its total after it, and NaN outside the window that is searched."""
    heat_j_per_deg: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Calibration:
    """A sensor with the constants fitted to its mean cycle. What the rig cannot give is None."""

    sensor: Sensor
    recorded: np.ndarray
    """(point,): where a cycle has values. A table may cover only a part."""
    pegging: Pegging
    intake_bar: float
    compression: Compression | None
    heat: HeatModel | None
    ringing: Ringing | None
    findings: tuple[Finding, ...]
    """What is left out or assumed, because the rig file does not give it."""

    @property
    def engine(self) -> Engine:
        return self.sensor.own.engine

    def peg(self, pressure: np.ndarray) -> np.ndarray:
        """``pressure`` (..., point) at its absolute level."""
        if self.pegging == "polytropic" and self.compression:
            return pressure + self.compression.offset(pressure)[..., None]
        if self.pegging == "intake":
            return pressure + (self.intake_bar - intake_level(self.engine, pressure))[..., None]
        return pressure

    def slope(self, values: np.ndarray) -> np.ndarray:
        """The change of ``values`` (..., point) per degree, by a central difference."""
        step_deg = self.sensor.own.angle_deg[1]
        reach = max(round(PRESSURE.slope_deg / 2 / step_deg), 1)
        return (np.roll(values, -reach, axis=-1) - np.roll(values, reach, axis=-1)) / (2 * reach * step_deg)

    def burn(self, pegged: np.ndarray) -> Burn:
        """The burn of each cycle (cycle, point). It needs `heat`."""
        assert self.heat is not None
        return find_burn(self.sensor.own.angle_deg[self.heat.burning], self.heat.released_j(pegged))

    def traces(self, pegged: np.ndarray, released_j: np.ndarray | None = None) -> Traces:
        """The volume and heat release that go with one pegged cycle (point,).

        A mean cycle takes the mean ``released_j`` of its cycles, so that it ends at their mean heat.
        """
        angle_deg = self.sensor.own.angle_deg
        if self.heat is None:
            return Traces(angle_deg, pegged)
        heat_j, apparent_j = np.full((2, len(pegged)), np.nan)
        heat_j[self.heat.burning] = self.burn(pegged[None]).released_j if released_j is None else released_j
        apparent_j[self.heat.burning] = self.heat.released_j(pegged)
        volume_l = 1000 * volume_m3(self.engine, angle_deg)
        return Traces(angle_deg, pegged, volume_l, heat_j, self.slope(apparent_j))


def calibrate(sensor: Sensor, settings: CombustionSettings) -> Calibration:
    """Choose the pegging and measure the compression, noting whatever the rig lacks."""
    engine, channel, findings = sensor.own.engine, sensor.channel, list[Finding]()
    mean = sensor.mean
    compression = heat = ringing = None
    spark_deg = condition_number(sensor.own.record.conditions, "spark_deg") or 0.0
    if not sensor.in_bar:
        findings.append(Finding("no_pressure_unit", {"channel": channel.key}))
    if np.isnan(mean).any():
        findings.append(Finding("partial_cycle"))
    with _noting_missing(findings):
        if sensor.unplaced:
            raise sensor.unplaced
        imep = "" if engine.stroke_mm and engine.rod_mm else "IMEP, "
        with _noting_missing(findings):
            engine.require(*GEOMETRY, to=f"get {imep}p-V diagrams and heat release")
        if engine.compression_ratio and not imep:
            compression = fit_compression(engine, mean, spark_deg)
            findings += [*_doubt_tdc(sensor, spark_deg), *_assumptions(sensor, mean, compression)]
    if compression and sensor.in_bar and engine.bore_mm:
        heat = heat_model(engine, mean, settings.gamma or compression.exponent, spark_deg)
    with _noting_missing(findings):
        ringing = measure_ringing(sensor.own, channel, settings.knock_band_hz)
    if ringing and ringing.narrow and sensor.in_bar:
        band = dict(zip(("from_hz", "to_hz"), ringing.band_hz, strict=True))
        findings.append(Finding("narrow_knock_band", {**band, "resonance_hz": resonance_hz(engine)}))
    measured_bar = condition_number(sensor.own.record.conditions, "intake_bar")
    if measured_bar is not None:
        check_range("the condition intake_bar, which is absolute,", measured_bar, *INTAKE_LIMITS_BAR)
    intake_bar, asked = settings.intake_bar or measured_bar or 1.0, settings.pegging
    if asked == "auto" and measured_bar and np.isfinite(intake_level(engine, mean)):
        asked = "intake"
    pegging = _choose_pegging(sensor, mean, compression, asked) if sensor.in_bar else "none"
    if pegging == "intake" and asked == "auto":
        findings.append(Finding("assumed_intake_pressure", {"intake_bar": intake_bar}))
    return Calibration(
        sensor, np.isfinite(mean), pegging, intake_bar, compression, heat, ringing, tuple(findings)
    )


@contextmanager
def _noting_missing(findings: list[Finding]) -> Iterator[None]:
    try:
        yield
    except MissingSettingError as error:
        findings.append(Finding("missing_setting", {"error": error.with_traceback(None)}))


def _assumptions(sensor: Sensor, mean: np.ndarray, compression: Compression) -> Iterator[Finding]:
    engine = sensor.own.engine
    timing = {
        "intake_close_deg": valve_timing_deg(engine, "intake")[1],
        "exhaust_open_deg": valve_timing_deg(engine, "exhaust")[0],
    }
    if unknown := [key for key, angle in timing.items() if angle is None]:
        shuts_deg, opens_deg = (angle + engine.tdc_deg for angle in shut_deg(engine, mean))
        yield Finding(
            "assumed_valve_timing", {"shuts_deg": shuts_deg, "opens_deg": opens_deg, "keys": unknown}
        )
    if abs(compression.fitted_exponent - compression.exponent) > THERMO.doubtful_exponent:
        exponents = {"fitted": compression.fitted_exponent, "used": compression.exponent}
        yield Finding("impossible_exponent", {"cylinder": sensor.cylinder, **exponents})


def _doubt_tdc(sensor: Sensor, spark_deg: float) -> Iterator[Finding]:
    """Check a stated TDC against the compression, where the angles are exact enough for that."""
    is_checkable = sensor.sees_ripple and not sensor.tdc_uncertainty_deg
    if is_checkable and (found := contradicting_tdc(sensor.own.engine, sensor.mean, spark_deg)):
        yield Finding("doubtful_tdc", {"cylinder": sensor.cylinder, "offset_deg": found.after_middle_deg})


def _choose_pegging(
    sensor: Sensor, mean: np.ndarray, compression: Compression | None, asked: Pegging
) -> Pegging:
    start_bar = intake_level(sensor.own.engine, mean)
    if asked == "polytropic" and compression is None:
        raise CrankscopeError(
            "polytropic pegging needs a known TDC, stroke_mm, rod_mm and compression_ratio",
            "Add them to the rig file, or peg by the intake pressure",
        )
    if asked == "intake" and np.isnan(start_bar):
        raise CrankscopeError("the table starts after the intake stroke", "Choose another pegging")
    if asked != "auto":
        return asked
    is_table = sensor.own.reference == AngleReference.TABLE
    if compression:
        return (
            "none"
            if is_table and abs(compression.offset(mean)) < PRESSURE.pegged_within_bar
            else "polytropic"
        )
    lowest_bar, highest_bar = PRESSURE.pegged_intake_bar
    return "none" if np.isnan(start_bar) or (is_table and lowest_bar < start_bar < highest_bar) else "intake"

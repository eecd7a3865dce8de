"""Choose how one sensor's pressure is pegged, and which results the rig file allows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, valve_timing_deg
from diag_core.engine.geometry import volume_m3
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records.record import Channel
from diag_core.signals.angle_track import AngleReference
from diag_core.signals.combustion.findings import Finding
from diag_core.signals.combustion.pressure import (
    Sensor,
    knock_envelope,
)
from diag_core.signals.combustion.settings import PRESSURE, THERMO, CombustionSettings, Pegging
from diag_core.signals.combustion.thermodynamics import (
    Compression,
    HeatModel,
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
    """Released so far, and NaN outside the burn's window."""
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
    ringing: Channel | None
    """The knock's envelope."""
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

    def traces(self, pegged: np.ndarray) -> Traces:
        """The volume and heat release that go with one pegged cycle (point,)."""
        angle_deg = self.sensor.own.angle_deg
        if self.heat is None:
            return Traces(angle_deg, pegged)
        heat_j = np.full_like(pegged, np.nan)
        heat_j[self.heat.burning] = self.heat.released_j(pegged)
        return Traces(angle_deg, pegged, 1000 * volume_m3(self.engine, angle_deg), heat_j, self.slope(heat_j))


def calibrate(sensor: Sensor, settings: CombustionSettings) -> Calibration:
    """Choose the pegging and measure the compression, noting whatever the rig lacks."""
    engine, channel, findings = sensor.own.engine, sensor.channel, list[Finding]()
    mean = sensor.typical().mean(axis=0)
    compression = heat = ringing = None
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
            compression = fit_compression(engine, mean)
            findings += _assumptions(sensor, mean, compression)
    if compression and sensor.in_bar and engine.bore_mm:
        heat = heat_model(engine, mean, settings.gamma or compression.exponent)
    with _noting_missing(findings):
        ringing = knock_envelope(sensor.own, channel, settings.knock_band_hz)
    pegging = _choose_pegging(sensor, mean, compression, settings.pegging) if sensor.in_bar else "none"
    if pegging == "intake" and settings.pegging == "auto":
        findings.append(Finding("assumed_intake_pressure", {"intake_bar": settings.intake_bar}))
    return Calibration(
        sensor, np.isfinite(mean), pegging, settings.intake_bar, compression, heat, ringing, tuple(findings)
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

"""One cylinder's pressure as pegged traces, with whatever else the rig allows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, valve_timing_deg
from diag_core.engine.geometry import volume_m3
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records.record import Channel
from diag_core.signals.angle_track import AngleReference
from diag_core.signals.combustion.heat import HeatModel, heat_model
from diag_core.signals.combustion.knock import knock_envelope
from diag_core.signals.combustion.pegging import Compression, fit_compression, intake_level, shut_deg
from diag_core.signals.combustion.sensor import Sensor
from diag_core.signals.combustion.settings import CombustionSettings, Pegging

GEOMETRY = ("bore_mm", "stroke_mm", "rod_mm", "compression_ratio")
PEGGED_WITHIN_BAR = 0.5
DOUBTFUL_EXPONENT_BY = 0.12
SLOPE_OVER_DEG = 1.0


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
class Indicator:
    """A sensor with the constants that its mean cycle settles. What the rig cannot give is None."""

    sensor: Sensor
    recorded: np.ndarray
    """(point,): where a cycle has values. A table may cover only a part."""
    pegging: Pegging
    intake_bar: float
    compression: Compression | None
    heat: HeatModel | None
    ringing: Channel | None
    """The knock's envelope."""
    needs: tuple[str, ...]
    """What is left out or assumed, and what to add to the rig for it."""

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
        """The change a degree of ``values`` (..., point), over `SLOPE_OVER_DEG`."""
        step_deg = self.sensor.own.angle_deg[1]
        reach = max(round(SLOPE_OVER_DEG / 2 / step_deg), 1)
        return (np.roll(values, -reach, axis=-1) - np.roll(values, reach, axis=-1)) / (2 * reach * step_deg)

    def traces(self, pegged: np.ndarray) -> Traces:
        angle_deg = self.sensor.own.angle_deg
        if self.heat is None:
            return Traces(angle_deg, pegged)
        heat_j = np.full_like(pegged, np.nan)
        heat_j[self.heat.burning] = self.heat.released_j(pegged)
        return Traces(angle_deg, pegged, 1000 * volume_m3(self.engine, angle_deg), heat_j, self.slope(heat_j))


def calibrate(sensor: Sensor, settings: CombustionSettings) -> Indicator:
    """Choose the pegging and measure the compression, noting whatever the rig lacks."""
    engine, channel, needs = sensor.own.engine, sensor.channel, list[str]()
    mean = sensor.typical().mean(axis=0)
    compression = heat = ringing = None
    if not sensor.in_bar:
        needs.append(
            f"Channel '{channel.key}' is not in a unit of pressure. Give its unit and scale in the rig file "
            "to get pressures, IMEP and heat release."
        )
    if np.isnan(mean).any():
        needs.append("Gross IMEP needs pressure through compression and expansion, and net IMEP all round.")
    with _asking(needs):
        if sensor.unplaced:
            raise sensor.unplaced
        imep = "" if engine.stroke_mm and engine.rod_mm else "IMEP, "
        with _asking(needs):
            engine.require(*GEOMETRY, to=f"get {imep}p-V diagrams and heat release")
        if engine.compression_ratio and not imep:
            compression = fit_compression(engine, mean)
            needs += _assumptions(sensor, mean, compression)
    if compression and sensor.in_bar and engine.bore_mm:
        heat = heat_model(engine, mean, settings.gamma or compression.exponent)
    with _asking(needs):
        ringing = knock_envelope(sensor.own, channel, settings.knock_band_hz)
    pegging = _pegging(sensor, mean, compression, settings.pegging) if sensor.in_bar else "none"
    if pegging == "intake" and settings.pegging == "auto":
        needs.append(
            f"Pressure is pegged by taking it as {settings.intake_bar:g} bar where compression starts."
        )
    return Indicator(
        sensor, np.isfinite(mean), pegging, settings.intake_bar, compression, heat, ringing, tuple(needs)
    )


@contextmanager
def _asking(needs: list[str]) -> Iterator[None]:
    try:
        yield
    except MissingSettingError as error:
        needs.append(str(error))


def _assumptions(sensor: Sensor, mean: np.ndarray, compression: Compression) -> Iterator[str]:
    engine = sensor.own.engine
    timing = {
        "intake_close_deg": valve_timing_deg(engine, "intake")[1],
        "exhaust_open_deg": valve_timing_deg(engine, "exhaust")[0],
    }
    if unknown := [key for key, angle in timing.items() if angle is None]:
        shuts_deg, opens_deg = (angle + engine.tdc_deg for angle in shut_deg(engine, mean))
        yield (
            f"Pegging and heat release take the cylinder as shut from {shuts_deg:.0f}° to {opens_deg:.0f}°. "
            f"Add {' and '.join(unknown)} under [engine.valves] to use the engine's own timing."
        )
    if abs(compression.fitted_exponent - compression.exponent) > DOUBTFUL_EXPONENT_BY:
        yield (
            f"Cylinder {sensor.cylinder}'s compression fits a polytropic exponent of "
            f"{compression.fitted_exponent:.2f}, which air cannot have, so {compression.exponent:g} is used. "
            "Check the TDC, the geometry and the sensor."
        )


def _pegging(sensor: Sensor, mean: np.ndarray, compression: Compression | None, asked: Pegging) -> Pegging:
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
        return "none" if is_table and abs(compression.offset(mean)) < PEGGED_WITHIN_BAR else "polytropic"
    return "none" if np.isnan(start_bar) or (is_table and 0.2 < start_bar < 5) else "intake"

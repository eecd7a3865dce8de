"""Indicated work, pegging and apparent heat release, as functions on arrays.

Pressure is (..., point) over one cycle, evenly spaced in the cylinder's own angle. A piezoelectric sensor
measures only changes, so each cycle's absolute level has to be inferred, which is called pegging. Heat release
is the first law for one zone of ideal gas in the shut cylinder.
"""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, valve_timing_deg
from diag_core.engine.geometry import piston_slope_m_per_rad, piston_stroke_m, relative_volume, volume_m3
from diag_core.errors import MissingSettingError
from diag_core.signals.combustion.settings import THERMO

BURNT_PCT = (10, 50, 90)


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
    engine.require("stroke_mm", "rod_mm", to="get IMEP")
    angle_deg = after_tdc_deg(engine, pressure_bar.shape[-1])
    step_rad = np.radians(angle_deg[1] - angle_deg[0])
    swept = piston_slope_m_per_rad(engine, angle_deg + engine.tdc_deg) * step_rad / piston_stroke_m(engine)
    working = np.abs(angle_deg) <= 180
    # A table that ends at BDC may lack the last point or two, where the piston stands still.
    if (missing := np.isnan(pressure_bar)).any():
        pressure_bar = np.where(missing & (np.abs(np.abs(angle_deg) - 180) < 1.5), 0, pressure_bar)
    return pressure_bar[..., working] @ swept[working], pressure_bar[..., ~working] @ swept[~working]


def rough_imep(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """Gross IMEP for an infinitely long rod. It needs no geometry, and tells whether a cycle did work."""
    angle_deg = after_tdc_deg(engine, pressure.shape[-1])
    after = np.arange(len(angle_deg))[(angle_deg > 0) & (angle_deg < 180)]
    gain = pressure[..., after] - pressure[..., -after]
    return (
        np.nansum(gain * np.sin(np.radians(angle_deg[after])), axis=-1)
        * np.radians(angle_deg[1] - angle_deg[0])
        / 2
    )


def peak_angle_deg(angle_deg: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(cycle,): where ``values`` (cycle, point) are greatest, between the points by a parabola through three."""
    at = values.argmax(axis=1).clip(1, len(angle_deg) - 2)
    before, top, after = np.take_along_axis(values, at[:, None] + [-1, 0, 1], axis=1).T
    steps = (after - before) / np.maximum(2 * (2 * top - before - after), 1e-12)
    return angle_deg[at] + steps.clip(-1, 1) * (angle_deg[1] - angle_deg[0])


def swing(pressure: np.ndarray) -> np.ndarray:
    """Each cycle's range of pressure."""
    return np.fmax.reduce(pressure, axis=-1) - np.fmin.reduce(pressure, axis=-1)


def misfired(work: np.ndarray, swings: np.ndarray) -> np.ndarray:
    """(cycle,): whether each did almost no work, for its pressure swing or against the median cycle."""
    return work < np.maximum(THERMO.misfire_of_swing * swings, THERMO.misfire_of_median * np.median(work))


@dataclass(frozen=True, eq=False)
class Compression:
    """The stretch of the compression stroke along which p·Vⁿ is constant."""

    stroke: slice
    volume: np.ndarray
    """Along it, in swept volumes."""
    fitted_exponent: float

    @property
    def exponent(self) -> float:
        return float(np.clip(self.fitted_exponent, *THERMO.exponent_limits))

    def offset(self, pressure: np.ndarray) -> np.ndarray:
        """What to add to each cycle of ``pressure`` (..., point) to make it absolute, by least squares."""
        shapes = np.c_[np.ones_like(self.volume), self.volume**-self.exponent]
        return -pressure[..., self.stroke] @ np.linalg.pinv(shapes)[0]


def shut_deg(engine: Engine, pressure: np.ndarray) -> tuple[float, float]:
    """Between which angles from TDC the cylinder is shut and ``pressure`` (point,) has values.

    Valve timing that the rig does not give is taken on the safe side.
    """
    exhaust_opens, exhaust_closes = valve_timing_deg(engine, "exhaust")
    closings = [valve_timing_deg(engine, "intake")[1], exhaust_closes if engine.strokes == 2 else None]
    known = [angle - engine.tdc_deg for angle in closings if angle is not None]
    usual = THERMO.shut_four_stroke_deg if engine.strokes == 4 else THERMO.shut_two_stroke_deg
    shuts = max(known) + THERMO.valve_ringing_deg if known else usual[0]
    opens = usual[1] if exhaust_opens is None else exhaust_opens - engine.tdc_deg
    if not (-200 <= shuts <= -30 and 50 <= opens <= 200):
        raise MissingSettingError(
            "by the rig's valve timing the cylinder is not shut around TDC, so there is no heat release",
            f"Give the angles under [engine.valves] with the firing TDC at {engine.tdc_deg:g}",
        )
    recorded_deg = after_tdc_deg(engine, len(pressure))[np.isfinite(pressure)]
    return max(shuts, recorded_deg[0]), min(opens, recorded_deg[-1])


def fit_compression(engine: Engine, pressure: np.ndarray, spark_deg: float = 0.0) -> Compression:
    """The polytropic that best fits one unpegged cycle (point,), whatever its level. It needs no bore.

    The fit ends before a very early spark, which is ``spark_deg`` from TDC.
    """
    start_deg = max(shut_deg(engine, pressure)[0], THERMO.fit_deg[0])
    stroke = window(
        engine,
        len(pressure),
        start_deg,
        max(min(THERMO.fit_deg[1], spark_deg), start_deg + THERMO.least_fit_deg),
    )
    volume = relative_volume(engine, after_tdc_deg(engine, len(pressure))[stroke] + engine.tdc_deg)
    exponent = 1.35
    for step in (0.05, 0.002):
        exponents = (exponent + step * np.arange(-25, 26)).clip(0.8, 1.9)
        shapes = np.exp(-exponents[:, None] * np.log(volume))
        shapes -= shapes.mean(axis=1, keepdims=True)
        exponent = exponents[np.argmax(shapes @ pressure[stroke] / np.linalg.norm(shapes, axis=1))]
    return Compression(stroke, volume, round(float(exponent), 3))


def intake_level(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """Each cycle's pressure where its compression stroke starts."""
    return pressure[..., window(engine, pressure.shape[-1], *THERMO.intake_deg)].mean(axis=-1)


@dataclass(frozen=True, eq=False)
class HeatModel:
    """The constants of the single-zone heat release."""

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


def heat_model(engine: Engine, pressure: np.ndarray, gamma: float, spark_deg: float = 0.0) -> HeatModel:
    """The model for cycles like ``pressure`` (point,)."""
    limits_deg = min(THERMO.burn_deg[0], spark_deg), THERMO.burn_deg[1]
    burning = window(engine, len(pressure), *np.clip(shut_deg(engine, pressure), *limits_deg))
    angle_deg = after_tdc_deg(engine, len(pressure))[burning] + engine.tdc_deg
    return HeatModel(burning, volume_m3(engine, angle_deg), gamma)


@dataclass(frozen=True, eq=False)
class Burn:
    """Each cycle's burn. It runs from the least heat before the greatest, which allows for evaporation."""

    angle_deg: np.ndarray
    released_j: np.ndarray
    """(cycle, point): 0 before the burn, and its total after it."""

    @property
    def total_j(self) -> np.ndarray:
        return self.released_j[:, -1]

    def burnt_deg(self, percent: float) -> np.ndarray:
        """(cycle,): the angle by which ``percent`` of the heat is released."""
        due_j = self.total_j * percent / 100
        past = (self.released_j >= due_j[:, None]).argmax(axis=1)
        before_j, after_j = np.take_along_axis(self.released_j, past[:, None] + [-1, 0], axis=1).T
        back = np.clip((after_j - due_j) / np.maximum(after_j - before_j, 1e-9), 0, 1)
        return self.angle_deg[past] - back * (self.angle_deg[1] - self.angle_deg[0])


def find_burn(angle_deg: np.ndarray, heat_j: np.ndarray) -> Burn:
    """The burn within the apparent heat (cycle, point), whose ends are found on a moving average."""
    reach = round(THERMO.smoothing_deg / (angle_deg[1] - angle_deg[0]) / 2)
    points = np.arange(len(angle_deg))
    sums = heat_j[:, np.arange(-reach - 1, len(points) + reach).clip(0, len(points) - 1)].cumsum(axis=1)
    smooth_j = (sums[:, 2 * reach + 1 :] - sums[:, : len(points)]) / (2 * reach + 1)
    ended = points >= smooth_j.argmax(axis=1)[:, None]
    greatest_j = smooth_j.max(axis=1, keepdims=True)
    before_end_j = np.where(ended, greatest_j, smooth_j)
    least_j = before_end_j.min(axis=1, keepdims=True)
    started = points > before_end_j.argmin(axis=1)[:, None]
    return Burn(
        angle_deg, np.where(ended, greatest_j - least_j, (np.minimum(heat_j, greatest_j) - least_j) * started)
    )

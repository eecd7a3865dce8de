"""Pegging: a piezoelectric sensor measures changes, so each cycle's absolute level has to be inferred."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, valve_timing_deg
from diag_core.engine.geometry import piston_travel_m
from diag_core.errors import MissingSettingError
from diag_core.signals.combustion.work import after_tdc_deg, window

EXPONENT_LIMITS = (1.28, 1.42)
"""What a compression's exponent can be. Beyond them a fit is following the sensor's faults."""
VALVE_RINGING_DEG = 10.0
"""How long after a valve has seated the sensor still rings."""
SHUT_AT_LEAST_DEG = {4: (-100.0, 110.0), 2: (-75.0, 75.0)}
"""By strokes: between which angles from TDC a usual engine's cylinder is shut."""
FIT_DEG = (-110.0, -40.0)
"""From where the pressure stands clear of noise to before any ignition."""
LEAST_FIT_DEG = 20.0


@dataclass(frozen=True, eq=False)
class Compression:
    """The stretch of the compression stroke along which p·Vⁿ is constant."""

    stroke: slice
    volume: np.ndarray
    """Along it, in swept volumes."""
    fitted_exponent: float

    @property
    def exponent(self) -> float:
        return float(np.clip(self.fitted_exponent, *EXPONENT_LIMITS))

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
    shuts = max(known) + VALVE_RINGING_DEG if known else SHUT_AT_LEAST_DEG[engine.strokes][0]
    opens = SHUT_AT_LEAST_DEG[engine.strokes][1] if exhaust_opens is None else exhaust_opens - engine.tdc_deg
    if not (-200 <= shuts <= -30 and 50 <= opens <= 200):
        raise MissingSettingError(
            "by the rig's valve timing the cylinder is not shut around TDC, so there is no heat release",
            f"Give the angles under [engine.valves] with the firing TDC at {engine.tdc_deg:g}",
        )
    recorded_deg = after_tdc_deg(engine, len(pressure))[np.isfinite(pressure)]
    return max(shuts, recorded_deg[0]), min(opens, recorded_deg[-1])


def fit_compression(engine: Engine, pressure: np.ndarray) -> Compression:
    """The polytropic that best fits one unpegged cycle (point,), whatever its level. It needs no bore."""
    stroke_mm, _, ratio = engine.require("stroke_mm", "rod_mm", "compression_ratio", to="fit the compression")
    start_deg = max(shut_deg(engine, pressure)[0], FIT_DEG[0])
    stroke = window(engine, len(pressure), start_deg, max(FIT_DEG[1], start_deg + LEAST_FIT_DEG))
    travel_m = piston_travel_m(engine, after_tdc_deg(engine, len(pressure))[stroke] + engine.tdc_deg)
    volume = 1 / (ratio - 1) + travel_m / (stroke_mm / 1000)
    exponents = np.arange(0.8, 1.9, 0.002)
    shapes = volume ** -exponents[:, None]
    shapes -= shapes.mean(axis=1, keepdims=True)
    likeness = shapes @ pressure[stroke] / np.linalg.norm(shapes, axis=1)
    return Compression(stroke, volume, round(float(exponents[likeness.argmax()]), 3))


def intake_level(engine: Engine, pressure: np.ndarray) -> np.ndarray:
    """Each cycle's pressure where its compression stroke starts."""
    return pressure[..., window(engine, pressure.shape[-1], -178, -165)].mean(axis=-1)

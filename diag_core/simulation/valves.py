"""The cam and its clearance: when a valve leaves and meets its seat, how fast, and how far it opens."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Valve, valve_timing_deg
from diag_core.simulation.scenario import Scenario

CLEARANCE_MM = {"intake": 0.3, "exhaust": 0.4}
RAMP_MM_PER_DEG = 0.012
RAMP_MM_PER_DEG2 = 0.0016
USUAL_TIMING_DEG = {
    (4, "intake"): (705.0, 220.0),
    (4, "exhaust"): (495.0, 15.0),
    (2, "intake"): (300.0, 60.0),
    (2, "exhaust"): (272.0, 88.0),
}
"""By strokes and valve, for an engine whose rig gives none. A two-stroke's are its ports."""


@dataclass(frozen=True)
class ValveMotion:
    """One valve of every cylinder. Arrays are (cylinder, cycle) and angles each cylinder's own."""

    open_deg: np.ndarray
    close_deg: np.ndarray
    seating_mm_per_deg: np.ndarray
    peak_lift_mm: np.ndarray

    def lift_mm(self, own_deg: np.ndarray, cycle_deg: float) -> np.ndarray:
        """The lift as (angle, cylinder), at each cylinder's mean timing."""
        opens, closes = self.open_deg.mean(axis=1), self.close_deg.mean(axis=1)
        part = (own_deg[:, None] - opens) % cycle_deg / ((closes - opens) % cycle_deg)
        return self.peak_lift_mm.mean(axis=1) * np.sin(np.pi * part) ** 2 * (part < 1)


def nominal_timing_deg(scenario: Scenario, valve: Valve) -> tuple[float, float]:
    """Where a valve with the right clearance opens and closes."""
    opens, closes = valve_timing_deg(scenario.engine, valve)
    usual = USUAL_TIMING_DEG[scenario.engine.strokes, valve]
    return usual[0] if opens is None else opens, usual[1] if closes is None else closes


def valve_motion(scenario: Scenario, valve: Valve, cycles: int) -> ValveMotion:
    """The valve leaves and meets its seat where the cam's ramp is as high as the clearance."""
    engine, chance = scenario.engine, scenario.chance(f"{valve} valve")
    shape = (engine.cylinders, cycles)
    warmth_mm = chance.normal(0, 0.002) + chance.normal(0, 0.001, (engine.cylinders, 1))
    change_mm = warmth_mm + chance.normal(0, 0.003, shape)
    change_mm[scenario.clearance_cylinder - 1] += getattr(scenario.faults, f"{valve}_clearance_change_mm")
    speed = _ramp_mm_per_deg(CLEARANCE_MM[valve] + change_mm)
    shortening_deg = (speed - _ramp_mm_per_deg(np.array(CLEARANCE_MM[valve]))) / RAMP_MM_PER_DEG2
    backlash_deg = chance.normal(0, 0.12, shape)
    opens, closes = nominal_timing_deg(scenario, valve)
    (bore_mm,) = engine.require("bore_mm", to="simulate it")
    return ValveMotion(
        open_deg=opens + shortening_deg + backlash_deg,
        close_deg=closes - shortening_deg + backlash_deg,
        seating_mm_per_deg=speed,
        peak_lift_mm=0.1 * bore_mm - change_mm,
    )


def _ramp_mm_per_deg(height_mm: np.ndarray) -> np.ndarray:
    """The slope of a ramp of constant acceleration where it has this height."""
    return np.sqrt(RAMP_MM_PER_DEG**2 + 2 * RAMP_MM_PER_DEG2 * height_mm)

"""The running engine: its cylinders' gas, and the crankshaft that their torque turns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diag_core.engine import VALVES, Engine, Valve
from diag_core.engine.geometry import piston_area_m2, piston_slope_m_per_rad, swept_volume_m3
from diag_core.simulation.cylinder import Gas, run_cylinders
from diag_core.simulation.scenario import Scenario
from diag_core.simulation.valves import ValveMotion, valve_motion

LEAD_IN_S = 0.2
"""Simulated before the first sample, so that the structure and the room already ring."""


@dataclass(frozen=True)
class Layout:
    """Where each cylinder's cycles lie in the unwrapped angle."""

    start_deg: np.ndarray
    """(cylinder, cycle): the unwrapped angle at which that cylinder's own angle is 0."""
    own_deg: np.ndarray

    def follow(self, traces: np.ndarray, row: int, angle_deg: np.ndarray) -> np.ndarray:
        """One cylinder of ``traces`` (angle, cylinder, cycle) at unwrapped angles."""
        known_deg = self.start_deg[row, :, None] + self.own_deg[1:]
        return np.interp(angle_deg, known_deg.ravel(), traces[1:, row].T.ravel())

    def total(self, traces: np.ndarray, angle_deg: np.ndarray) -> np.ndarray:
        """The sum over cylinders of ``traces`` at unwrapped angles."""
        return np.sum([self.follow(traces, row, angle_deg) for row in range(traces.shape[1])], axis=0)


@dataclass(frozen=True)
class Running:
    scenario: Scenario
    valves: dict[Valve, ValveMotion]
    gas: Gas
    layout: Layout
    grid_deg: np.ndarray
    """Every whole degree of the unwrapped angle, from before the lead-in to after the end."""
    grid_s: np.ndarray
    grid_rpm: np.ndarray
    grid_torque_nm: np.ndarray
    """The swing of the torque about the load."""

    @property
    def lead_in(self) -> int:
        """How many of `time_s` come before the record's first sample."""
        return round(LEAD_IN_S * self.scenario.rate_hz)

    @cached_property
    def time_s(self) -> np.ndarray:
        rate_hz = self.scenario.rate_hz
        return np.arange(-self.lead_in, round(self.scenario.seconds * rate_hz)) / rate_hz

    @cached_property
    def angle_deg(self) -> np.ndarray:
        return self.sampled(self.grid_deg)

    @cached_property
    def pace(self) -> np.ndarray:
        """The speed at each sample, as a multiple of 1200 rpm."""
        return self.sampled(self.grid_rpm / 1200).astype(np.float32)

    def sampled(self, on_grid: np.ndarray) -> np.ndarray:
        return np.interp(self.time_s, self.grid_s, on_grid)

    def time_at(self, angle_deg: np.ndarray) -> np.ndarray:
        return np.interp(angle_deg, self.grid_deg, self.grid_s)

    def pace_at(self, angle_deg: np.ndarray) -> np.ndarray:
        return np.interp(angle_deg, self.grid_deg, self.grid_rpm) / 1200

    def repeats_deg(self, marks_deg: np.ndarray, period_deg: float) -> np.ndarray:
        """The unwrapped angles, as (turn, mark), at which marks on a turning part come round."""
        turns = np.arange(self.grid_deg[0] // period_deg - 1, self.grid_deg[-1] // period_deg + 1)
        return turns[:, None] * period_deg + marks_deg


def run_engine(scenario: Scenario) -> Running:
    """Run the engine from a random angle, at the speed asked for plus the ripple that its torque makes."""
    engine = scenario.engine
    first_deg = scenario.chance("start").uniform(0, engine.cycle_deg)
    grid_deg, mean_rpm = _governed_speed(scenario, first_deg)
    cycle_starts_deg = np.arange(grid_deg[0] - engine.cycle_deg, grid_deg[-1], engine.cycle_deg)
    rpm = np.interp(cycle_starts_deg + engine.cycle_deg, grid_deg, mean_rpm)
    valves = {valve: valve_motion(scenario, valve, len(rpm)) for valve in VALVES}
    gas = run_cylinders(scenario, valves, rpm)
    offsets_deg = np.array([engine.offset_deg(cylinder) for cylinder in engine.cylinder_numbers])
    layout = Layout(offsets_deg[:, None] + cycle_starts_deg, gas.own_deg)

    torque_nm = layout.total(_torque_nm(engine, gas, rpm), grid_deg)
    torque_nm -= _trend(engine, torque_nm)
    grid_rpm = _rippled_rpm(engine, mean_rpm, torque_nm)
    grid_rpm *= _trend(engine, mean_rpm / grid_rpm)
    grid_s = np.r_[0, np.cumsum(1 / (3 * (grid_rpm[1:] + grid_rpm[:-1])))]
    grid_s -= np.interp(first_deg, grid_deg, grid_s)
    return Running(scenario, valves, gas, layout, grid_deg, grid_s, grid_rpm, torque_nm)


def _governed_speed(scenario: Scenario, first_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """Whole degrees over whole cycles, and the speed at each that a slightly hunting governor holds."""
    chance, points, cycle_deg = scenario.chance("governor"), scenario.rpm_points, scenario.engine.cycle_deg
    margin_s = 1.2 * LEAD_IN_S + 0.01 * scenario.seconds
    time_s = np.arange(-margin_s, scenario.seconds + margin_s, 0.002)
    rpm = np.interp(time_s, np.linspace(0, scenario.seconds, len(points)), points)
    hunting = np.sin(2 * np.pi * (chance.uniform(0.1, 1.2, 4) * time_s[:, None] + chance.random(4)))
    rpm *= chance.normal(1, 0.001) + 0.0008 * hunting.sum(axis=1)
    angle_deg = np.cumsum(6 * rpm * 0.002)
    angle_deg += first_deg - np.interp(0, time_s, angle_deg)
    grid_deg = np.arange(
        (angle_deg[0] // cycle_deg - 1) * cycle_deg, (angle_deg[-1] // cycle_deg + 2) * cycle_deg
    )
    return grid_deg, np.interp(grid_deg, angle_deg, rpm)


def _trend(engine: Engine, on_grid: np.ndarray) -> np.ndarray:
    """The mean over the seven nearest cycles, which is as fast as the governor follows."""
    means = on_grid.reshape(-1, round(engine.cycle_deg)).mean(axis=1)
    smooth = np.convolve(np.pad(means, 3, "edge"), np.full(7, 1 / 7), "valid")
    return np.interp(np.arange(len(on_grid)) / engine.cycle_deg - 0.5, np.arange(len(means)), smooth)


def _torque_nm(engine: Engine, gas: Gas, rpm: np.ndarray) -> np.ndarray:
    """Each cylinder's torque from gas and from its reciprocating mass, as (angle, cylinder, cycle)."""
    area_m2 = piston_area_m2(engine)
    lever_m = piston_slope_m_per_rad(engine, gas.own_deg)[:, None, None]
    curvature_m = np.gradient(lever_m, np.radians(gas.own_deg), axis=0)
    inertia_n = 1500 * area_m2**1.5 * curvature_m * (rpm * np.pi / 30) ** 2
    return ((gas.pressure_pa - 1e5) * area_m2 - inertia_n) * lever_m


def _rippled_rpm(engine: Engine, mean_rpm: np.ndarray, torque_nm: np.ndarray) -> np.ndarray:
    """The flywheel stores the torque's swing; the governor and the load drain it over a few cycles."""
    litres = 1000 * swept_volume_m3(engine) * engine.cylinders
    flywheel_kg_m2 = 0.02 + 0.09 * litres**1.4
    per_rad = 2j * np.pi * np.fft.rfftfreq(len(torque_nm), np.radians(1))
    drain_per_rad = 1 / np.radians(2 * engine.cycle_deg)
    stored_j = np.fft.irfft(np.fft.rfft(torque_nm) / (per_rad + drain_per_rad), len(torque_nm))
    mean_rad_s = mean_rpm * np.pi / 30
    return mean_rpm * np.sqrt(np.maximum(1 + 2 * stored_j / (flywheel_kg_m2 * mean_rad_s**2), 0.2))

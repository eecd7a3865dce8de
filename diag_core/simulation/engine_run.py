"""The running engine: the crankshaft that the cylinders' torque turns, and signals sampled on its clock.

The signal helpers use NumPy alone, since scipy.signal takes longer to import than a record takes to simulate.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diag_core.engine import VALVES, Engine, Valve
from diag_core.engine.geometry import piston_area_m2, piston_slope_m_per_rad, swept_volume_m3
from diag_core.simulation.cylinder import Gas, ValveMotion, misfires, run_cylinders, valve_motion
from diag_core.simulation.scenario import Scenario
from diag_core.simulation.starter import cranking_rpm

LEAD_IN_S = 0.2
"""Simulated before the first sample, so that the structure and the room already ring."""

PASSBAND = 0.43
"""Where the recorder's anti-alias filter cuts off, as a fraction of the sample rate."""
_TAPS = np.arange(-5, 7)
_PHASES = 256


@dataclass(frozen=True)
class CycleLayout:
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
class EngineRun:
    """The state of the engine over one acquisition, from which every signal is made."""

    scenario: Scenario
    valves: dict[Valve, ValveMotion]
    gas: Gas
    layout: CycleLayout
    grid_deg: np.ndarray
    """Every whole degree of the unwrapped angle, from before the lead-in to after the end."""
    grid_s: np.ndarray
    grid_rpm: np.ndarray
    grid_torque_nm: np.ndarray
    """The swing of the torque about the load."""
    grid_mean_rpm: np.ndarray
    """The speed without its ripple."""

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
    def speed_ratio(self) -> np.ndarray:
        """The speed at each sample, as a multiple of 1200 rpm."""
        return self.sampled(self.grid_rpm / 1200).astype(np.float32)

    def sampled(self, on_grid: np.ndarray) -> np.ndarray:
        return np.interp(self.time_s, self.grid_s, on_grid)

    def time_at(self, angle_deg: np.ndarray) -> np.ndarray:
        return np.interp(angle_deg, self.grid_deg, self.grid_s)

    def speed_ratio_at(self, angle_deg: np.ndarray) -> np.ndarray:
        return np.interp(angle_deg, self.grid_deg, self.grid_rpm) / 1200

    def repeats_deg(self, marks_deg: np.ndarray, period_deg: float) -> np.ndarray:
        """The unwrapped angles, as (turn, mark), at which marks on a turning part come round."""
        turns = np.arange(self.grid_deg[0] // period_deg - 1, self.grid_deg[-1] // period_deg + 1)
        return turns[:, None] * period_deg + marks_deg


def run_engine(scenario: Scenario) -> EngineRun:
    """Run the engine from a random angle, at the speed asked for plus the ripple that its torque makes."""
    engine = scenario.engine
    first_deg = scenario.acquisition_rng("start").uniform(0, engine.cycle_deg)
    grid_deg, mean_rpm = _governed_speed(scenario, first_deg)
    cycle_starts_deg = np.arange(grid_deg[0] - engine.cycle_deg, grid_deg[-1], engine.cycle_deg)
    rpm = np.interp(cycle_starts_deg + engine.cycle_deg, grid_deg, mean_rpm)
    valves = {valve: valve_motion(scenario, valve, len(rpm)) for valve in VALVES}
    offsets_deg = np.array([engine.offset_deg(cylinder) for cylinder in engine.cylinder_numbers])
    start_deg = offsets_deg[:, None] + cycle_starts_deg
    firing_s = np.interp(start_deg + engine.tdc_deg, grid_deg, _clock_s(grid_deg, mean_rpm, first_deg))
    gas = run_cylinders(scenario, valves, rpm, misfires(scenario, firing_s))
    layout = CycleLayout(start_deg, gas.own_deg)

    torque_nm = layout.total(_torque_nm(engine, gas, rpm), grid_deg)
    torque_nm -= _trend(engine, torque_nm)
    turn = cranking_rpm if scenario.starter else _rippled_rpm
    grid_rpm = turn(engine, mean_rpm, torque_nm, _flywheel_kg_m2(engine))
    grid_rpm *= _trend(engine, mean_rpm / grid_rpm)
    grid_s = _clock_s(grid_deg, grid_rpm, first_deg)
    return EngineRun(scenario, valves, gas, layout, grid_deg, grid_s, grid_rpm, torque_nm, mean_rpm)


def _clock_s(grid_deg: np.ndarray, rpm: np.ndarray, first_deg: float) -> np.ndarray:
    """The time at each whole degree, from the first sample."""
    grid_s = np.r_[0, np.cumsum(1 / (3 * (rpm[1:] + rpm[:-1])))]
    return grid_s - np.interp(first_deg, grid_deg, grid_s)


def _governed_speed(scenario: Scenario, first_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """Whole degrees over whole cycles, and the speed at each that a slightly hunting governor holds."""
    rng, points, cycle_deg = (
        scenario.acquisition_rng("governor"),
        scenario.rpm_points,
        scenario.engine.cycle_deg,
    )
    margin_s = 1.2 * LEAD_IN_S + 0.01 * scenario.seconds
    time_s = np.arange(-margin_s, scenario.seconds + margin_s, 0.002)
    rpm = np.interp(time_s, np.linspace(0, scenario.seconds, len(points)), points)
    hunting = np.sin(2 * np.pi * (rng.uniform(0.1, 1.2, 4) * time_s[:, None] + rng.random(4)))
    rpm *= rng.normal(1, 0.001) + 0.0008 * hunting.sum(axis=1)
    rpm *= 1 + scenario.hunting_pct / 100 * _hunting(scenario, time_s)
    angle_deg = np.cumsum(6 * rpm * 0.002)
    angle_deg += first_deg - np.interp(0, time_s, angle_deg)
    grid_deg = np.arange(
        (angle_deg[0] // cycle_deg - 1) * cycle_deg, (angle_deg[-1] // cycle_deg + 2) * cycle_deg
    )
    return grid_deg, np.interp(grid_deg, angle_deg, rpm)


def _hunting(scenario: Scenario, time_s: np.ndarray) -> np.ndarray:
    """A swing with an RMS of 1 whose size and period vary, as those of a lightly damped control loop do."""
    rng, amplitudes = scenario.acquisition_rng("hunting"), np.array([1.0, 0.4, 0.4, 0.3])
    hz = scenario.hunting_hz * np.r_[1, rng.uniform(0.5, 1.5, 3)]
    return (
        np.sin(2 * np.pi * (hz * time_s[:, None] + rng.random(4)))
        @ amplitudes
        / np.sqrt(amplitudes @ amplitudes / 2)
    )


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


def _flywheel_kg_m2(engine: Engine) -> float:
    litres = 1000 * swept_volume_m3(engine) * engine.cylinders
    return 0.02 + 0.09 * litres**1.4


def _rippled_rpm(
    engine: Engine, mean_rpm: np.ndarray, torque_nm: np.ndarray, flywheel_kg_m2: float
) -> np.ndarray:
    """The flywheel stores the torque's swing; the governor and the load drain it over a few cycles."""
    per_rad = 2j * np.pi * np.fft.rfftfreq(len(torque_nm), np.radians(1))
    drain_per_rad = 1 / np.radians(2 * engine.cycle_deg)
    stored_j = np.fft.irfft(np.fft.rfft(torque_nm) / (per_rad + drain_per_rad), len(torque_nm))
    mean_rad_s = mean_rpm * np.pi / 30
    return mean_rpm * np.sqrt(np.maximum(1 + 2 * stored_j / (flywheel_kg_m2 * mean_rad_s**2), 0.2))


def impulses(run: EngineRun, time_s: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Band-limited impulses at times between samples, each summing to its strength.

    The first sample also collects all that came before it.
    """
    count = len(run.time_s)
    position = time_s.ravel() * run.scenario.rate_hz + run.lead_in
    whole, phase = np.divmod(np.rint(position * _PHASES).astype(int), _PHASES)
    distance = _TAPS - np.arange(_PHASES)[:, None] / _PHASES
    kernels = np.sinc(2 * PASSBAND * distance) * np.cos(np.pi * distance / len(_TAPS)) ** 2
    kernels /= kernels.sum(axis=1, keepdims=True)
    index = np.clip(whole[:, None] + _TAPS, 0, count + len(_TAPS))
    weights = kernels[phase] * strength.reshape(-1, 1)
    return np.bincount(index.ravel(), weights.ravel(), count)[:count].astype(np.float32)


def white_noise(run: EngineRun, topic: str) -> np.ndarray:
    """White noise whose density does not depend on the rate: its RMS is 1 at 51.2 kHz."""
    noise = run.scenario.acquisition_rng(topic).standard_normal(len(run.time_s), dtype=np.float32)
    return noise * (run.scenario.rate_hz / 51_200) ** 0.5


def sine(turns: np.ndarray) -> np.ndarray:
    return np.sin((2 * np.pi * (turns - np.floor(turns))).astype(np.float32))


def convolve_and_sum(paths: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The sum of signals (sample,), each convolved with its responses (output, tap), as (output, sample).

    All signals have one length and all responses one shape. They are added in blocks, as spectra.
    """
    total: np.ndarray = np.zeros((), np.complex64)
    for signal, responses in paths:
        taps = responses.shape[1]
        size = 1 << int(np.ceil(np.log2(4 * taps)))
        hop = size - taps
        padded = np.pad(signal.astype(np.float32, copy=False), (taps, size))
        blocks = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop]
        total = total + np.fft.rfft(blocks) * np.fft.rfft(responses.astype(np.float32), size)[:, None]
    return np.fft.irfft(total)[..., taps:].reshape(len(responses), -1)[:, : len(signal)]


def band_pass(rate_hz: float, low_hz: float, high_hz: float, taps: int) -> np.ndarray:
    """The response of a causal band-pass with two poles on either side."""
    s = 1j * np.fft.rfftfreq(taps, 1 / rate_hz)
    return np.fft.irfft((s / (s + low_hz) * high_hz / (s + high_hz)) ** 2, taps)

"""A flywheel model: a single cylinder's speed between once-a-revolution pulses, from the work of its gas.

Such an engine gains and loses much of its speed in every cycle, which no curve through the pulses can follow.
The pressure gives the shape of that ripple. Its size depends on the flywheel's inertia, which is fitted to the
differences between cycles, or else to the difference between a cycle's two revolutions.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import Engine
from diag_core.engine.geometry import piston_area_m2, piston_slope_m_per_rad, piston_travel_m
from diag_core.records.record import Channel, Record
from diag_core.signals.angle_track import AngleTrack
from diag_core.signals.resample import sample_at


@dataclass(frozen=True)
class FlywheelSettings:
    """How the flywheel's inertia is fitted."""

    steps: int = 120
    """In a revolution. 3° resolves the pressure peak."""
    min_turns: int = 6
    """Three cycles: the fewest whose differences can be compared."""
    max_turns: int = 20_000
    """Bounds the memory used."""
    passes: int = 8
    """Each pass reads the pressure again at the angles that the last one corrected."""
    steady_turns: int = 21
    """The load is taken as constant over this many revolutions."""
    piston_kg_m3: float = 1300.0
    """A usual reciprocating mass, over the cube of the bore. Its ripple is small beside that of the gas."""
    min_turn_difference: float = 0.12
    """The part of the speed's swing by which the two revolutions must differ to give the inertia."""
    max_relative_error: float = 0.1
    """The largest standard error of the inertia, as a part of it, that is accepted."""


FLYWHEEL = FlywheelSettings()


@dataclass(frozen=True, eq=False)
class Turns:
    """The whole revolutions between a track's pulses."""

    angle_deg: np.ndarray
    """(turn, step + 1)"""
    start_s: np.ndarray
    taken_s: np.ndarray
    """NaN for a turn that touches a gap."""
    lever_m2: np.ndarray
    """(step + 1,): the piston's travel by crank angle, squared, times its mass."""


Step = Callable[[Turns, np.ndarray, float, float], tuple[float, bool]]
"""A Newton step towards the reciprocal of the flywheel's inertia, and whether the data settle it."""


def with_flywheel(record: Record, track: AngleTrack, mark_deg: float) -> AngleTrack:
    """The track with the ripple between its pulses, which come at ``mark_deg``; unchanged unless this
    is a four-stroke single with a pressure channel, its geometry, and revolutions or cycles that differ."""
    engine, pressures = record.engine, record.with_role("pressure")
    known = engine.bore_mm and engine.stroke_mm and engine.rod_mm and pressures and track.absolute
    numbers = np.arange(
        np.ceil((track.angle_deg[0] - mark_deg) / 360 - 1e-6), (track.angle_deg[-1] - mark_deg) / 360 - 0.999
    )
    if (
        (engine.cylinders, engine.strokes) != (1, 4)
        or not known
        or not FLYWHEEL.min_turns <= len(numbers) <= FLYWHEEL.max_turns
    ):
        return track
    turns = _turns(track, mark_deg + 360 * numbers, engine)
    first_s = track.time_at(turns.angle_deg)
    fits = (_fitted_times(turns, first_s, pressures[0], engine, step) for step in (_by_cycles, _by_turns))
    if (time_s := next((fit for fit in fits if fit is not None), None)) is None:
        return track
    time_s, angle_deg = (np.r_[knots[:, :-1].ravel(), knots[-1, -1]] for knots in (time_s, turns.angle_deg))
    return replace(track, time_s=time_s, angle_deg=angle_deg, ripple="modelled")


def _fitted_times(
    turns: Turns, first_s: np.ndarray, pressure: Channel, engine: Engine, step: Step
) -> np.ndarray | None:
    """(turn, step + 1): when each angle is passed, or None if ``step`` cannot settle the flywheel's size."""
    time_s, inverse_inertia, sure = first_s, 0.0, False
    for _ in range(FLYWHEEL.passes):
        work_j = _work_j(pressure, turns.angle_deg, time_s, engine)
        nudge = 0.01 * np.nanmin(turns.taken_s**-2) / max(np.nanmax(np.abs(work_j)), 1e-9)
        inverse_inertia, sure = step(turns, work_j, inverse_inertia, nudge)
        if not inverse_inertia > 0:
            return None
        speed = _speeds(turns, work_j, inverse_inertia)
        elapsed = np.cumsum(1 / (speed[:, 1:] + speed[:, :-1]), axis=1)
        done = np.pad(elapsed / elapsed[:, -1:], ((0, 0), (1, 0)))
        time_s = turns.start_s[:, None] + done * turns.taken_s[:, None]
        time_s = np.where(np.isfinite(time_s).all(axis=1, keepdims=True), time_s, first_s)
    return time_s if sure else None


def _jumps(speed: np.ndarray) -> np.ndarray:
    """(turn - 1,): how far the log of the speed jumps at each pulse, which is 0 when the flywheel is right."""
    return np.log(speed[1:, 0] / speed[:-1, -1])


def _by_turns(turns: Turns, work_j: np.ndarray, inverse_inertia: float, nudge: float) -> tuple[float, bool]:
    """A `Step` from the difference between the firing revolution and the other."""
    speeds = [_speeds(turns, work_j, at) for at in (inverse_inertia, inverse_inertia + nudge, 0)]
    jumps = np.array([_jumps(speed) for speed in speeds]) * (-1) ** np.arange(len(work_j) - 1)
    known = np.isfinite(jumps).all(axis=0)
    if known.sum() <= 2:
        return np.nan, False
    here, near, rigid = np.median(jumps[:, known], axis=1)
    swing = np.nanmedian(np.ptp(np.log(np.c_[speeds[0][1:], speeds[0][:-1]]), axis=1))
    return inverse_inertia - nudge * here / ((near - here) or np.nan), abs(
        rigid
    ) > FLYWHEEL.min_turn_difference * swing


def _by_cycles(turns: Turns, work_j: np.ndarray, inverse_inertia: float, nudge: float) -> tuple[float, bool]:
    """A `Step` from how much a stronger cycle speeds the engine up against a steady load."""
    jumps = np.array(
        [_jumps(_speeds(turns, work_j, at, steady=True)) for at in (inverse_inertia, inverse_inertia + nudge)]
    )
    changes = (jumps[:, 2:] - jumps[:, :-2]) / turns.taken_s[1:-2] ** 4  # the model's errors grow as it slows
    here, near = changes[:, np.isfinite(changes).all(axis=0)]
    slope = (near - here) / nudge
    if len(here) < FLYWHEEL.min_turns or not slope.any():
        return np.nan, False
    step = slope @ here / (slope @ slope)
    error = np.std(here - step * slope) / np.linalg.norm(slope)
    return inverse_inertia - step, error < FLYWHEEL.max_relative_error * (inverse_inertia - step)


def _turns(track: AngleTrack, start_deg: np.ndarray, engine: Engine) -> Turns:
    angle_deg = start_deg[:, None] + np.linspace(0, 360, FLYWHEEL.steps + 1)
    start_s, stop_s = track.time_at(angle_deg[:, [0, -1]]).T
    taken_s = stop_s - start_s
    for gap in track.gaps:
        taken_s[(start_s < gap.stop_s - 1e-9) & (stop_s > gap.start_s + 1e-9)] = np.nan
    mass_kg = FLYWHEEL.piston_kg_m3 * ((engine.bore_mm or 0) / 1000) ** 3
    return Turns(angle_deg, start_s, taken_s, mass_kg * piston_slope_m_per_rad(engine, angle_deg[0]) ** 2)


def _work_j(pressure: Channel, angle_deg: np.ndarray, time_s: np.ndarray, engine: Engine) -> np.ndarray:
    """(turn, step + 1): the gas's work since each turn began, with the exhaust stroke as the zero of pressure."""
    pascal = 1e5 * sample_at(pressure, time_s + pressure.delay_s).astype(float)
    exhaust = (np.abs(angle_deg % 720 - 660) < 30) & np.isfinite(pascal)
    ended = exhaust.any(axis=1)
    if not ended.any():
        return np.zeros_like(pascal)
    level = np.where(exhaust, pascal, 0).sum(axis=1)[ended] / exhaust.sum(axis=1)[ended]
    pascal -= np.interp(np.arange(len(pascal)), np.flatnonzero(ended), level)[:, None]
    swept_m3 = piston_area_m2(engine) * np.diff(piston_travel_m(engine, angle_deg[0]))
    return np.pad(np.cumsum((pascal[:, 1:] + pascal[:, :-1]) / 2 * swept_m3, axis=1), ((0, 0), (1, 0)))


def _speeds(turns: Turns, work_j: np.ndarray, inverse_inertia: float, *, steady: bool = False) -> np.ndarray:
    """(turn, step + 1) in rad/s, from the energy of a flywheel whose inertia is 1 / ``inverse_inertia``.

    The load takes the cycle's work evenly, less what speeds the engine up, and each turn takes its time.
    A ``steady`` load follows only the mean over `FlywheelSettings.steady_turns`.
    """
    mean = 2 * np.pi / turns.taken_s
    turn_j = np.where(np.isfinite(mean), work_j[:, -1], np.nan)
    before_j, after_j = np.r_[np.nan, turn_j[:-1]], np.r_[turn_j[1:], np.nan]
    cycle_j = turn_j + (np.fmin(before_j, after_j) + np.fmax(before_j, after_j)) / 2
    gained = np.nan_to_num(np.pad(mean[2:] ** 2 - mean[:-2] ** 2, 1, mode="edge"))
    if steady:
        from scipy.ndimage import uniform_filter1d

        known = np.nan_to_num([cycle_j, gained], nan=np.nanmedian(cycle_j))
        cycle_j, gained = uniform_filter1d(known, FLYWHEEL.steady_turns)
    part = np.linspace(0, 0.5, FLYWHEEL.steps + 1)
    squared = 2 * inverse_inertia * (work_j - cycle_j[:, None] * part) + gained[:, None] * part
    squared += (mean**2 - squared.mean(axis=1))[:, None]
    for _ in range(4):
        speed = np.sqrt(
            np.maximum(squared, 0.01 * mean[:, None] ** 2) / (1 + inverse_inertia * turns.lever_m2)
        )
        squared += (mean**2 - np.mean(2 / (speed[:, 1:] + speed[:, :-1]), axis=1) ** -2)[:, None]
    return speed

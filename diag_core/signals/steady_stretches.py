"""The stretches of a record in which the engine holds its speed, past a start, blips of the throttle and quiet."""

from collections.abc import Sequence

import numpy as np

from diag_core.signals.cycles import Cycles
from diag_core.signals.synchronous import take_cycles

BAND = 0.12
"""How far the speed may stray from a stretch's own, as a part of it. A hunting idle stays within this."""
DRIFT_PER_S = 0.06
"""A faster trend, as a part of the speed, is a run-up."""
FEWEST_CYCLES = 5
LONGEST_BREAK_S = 1.0
"""A stretch goes on over dropped cycles for up to this long."""
CRANKING_RPM = 400.0
NEAR_IDLE = 1.15
"""Speeds up to this many times the lowest are all idle: a cold start or the air conditioning adds as much."""
LASTING_S = 2.0
"""A shorter stretch may be the dip after a blip, so it sets the idle speed only if there is no other."""
IDLING_RPM = (550.0, 1300.0)
"""Where cars idle."""


def duration_s(cycles: Cycles) -> float:
    """The time that the cycles took, without the breaks between them."""
    return float(np.sum(cycles.engine.cycle_deg / 6 / cycles.rpm))


def span_s(cycles: Cycles) -> tuple[float, float]:
    """From the start of the first cycle to the end of the last."""
    return float(cycles.start_s[0]), float(cycles.start_s[-1] + cycles.engine.cycle_deg / 6 / cycles.rpm[-1])


def split_cycles(cycles: Cycles, seconds: float) -> list[Cycles]:
    """Equal parts of about ``seconds``, each with at least `FEWEST_CYCLES`."""
    count = max(min(round(duration_s(cycles) / seconds), len(cycles) // FEWEST_CYCLES), 1)
    return [take_cycles(cycles, part) for part in np.array_split(np.arange(len(cycles)), count)]


def unbroken_runs(cycles: Cycles) -> list[Cycles]:
    """The runs of at least `FEWEST_CYCLES` between dropped cycles, at any speed."""
    runs = np.split(np.arange(len(cycles)), np.flatnonzero(np.diff(cycles.numbers) > 1) + 1)
    return [take_cycles(cycles, run) for run in runs if len(run) >= FEWEST_CYCLES]


def steady_stretches(cycles: Cycles) -> list[Cycles]:
    """The runs of cycles that keep to one speed, in order of time. The speed held for longest is taken first."""
    log_rpm, start_s = np.log(cycles.rpm), cycles.start_s
    free = np.ones(len(cycles), bool)
    runs: list[np.ndarray] = []
    while free.sum() >= FEWEST_CYCLES:
        within = np.flatnonzero(free & (np.abs(log_rpm - _commonest(log_rpm[free])) <= BAND))
        free[within] = False
        breaks = (np.diff(within) > 2) | (
            np.diff(start_s[within]) > LONGEST_BREAK_S + 120 / cycles.rpm[within[1:]]
        )
        for run in np.split(within, np.flatnonzero(breaks) + 1):
            run = run[_settled(log_rpm[run])]
            if len(run) >= FEWEST_CYCLES and abs(np.polyfit(start_s[run], log_rpm[run], 1)[0]) <= DRIFT_PER_S:
                runs.append(run)
    return [take_cycles(cycles, run) for run in sorted(runs, key=lambda run: run[0])]


def _commonest(log_rpm: np.ndarray) -> float:
    """The median of the fullest band of speeds."""
    rising = np.sort(log_rpm)
    ends = np.searchsorted(rising, rising + 2 * BAND)
    first = int((ends - np.arange(len(rising))).argmax())
    return float(np.median(rising[first : ends[first]]))


def _settled(log_rpm: np.ndarray) -> slice:
    """Without the cycles at either end that still belong to a blip or a start."""
    away = np.abs(log_rpm - np.median(log_rpm))
    usual = np.flatnonzero(away <= max(3 * np.median(away), BAND / 4))
    return slice(usual[0], usual[-1] + 1)


def idle_stretch(stretches: Sequence[Cycles]) -> Cycles:
    """The longest of the stretches that are near the lowest running speed."""
    running = [stretch for stretch in stretches if stretch.mean_rpm > CRANKING_RPM] or stretches
    lasting = [stretch for stretch in running if duration_s(stretch) >= LASTING_S]
    if all(stretch.mean_rpm > NEAR_IDLE * IDLING_RPM[1] for stretch in lasting):  # the throttle was held
        running = [one for one in running if IDLING_RPM[0] <= one.mean_rpm <= IDLING_RPM[1]] or running
        lasting = [stretch for stretch in lasting if stretch in running]
    candidates = lasting or [max(running, key=duration_s)]
    lowest_rpm = min(stretch.mean_rpm for stretch in candidates)
    return max((one for one in candidates if one.mean_rpm <= NEAR_IDLE * lowest_rpm), key=duration_s)

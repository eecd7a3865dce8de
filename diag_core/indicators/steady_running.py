"""Where the engine runs steadily, its idle speed, and how well it holds it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.records import Channel
from diag_core.signals import AngleReference, Cycles
from diag_core.signals.steady_stretches import FEWEST_CYCLES, duration_s, idle_stretch, steady_stretches
from diag_core.signals.synchronous import take_cycles

EXCERPT_S = 30.0
"""The most of the idle that the costlier analyses read."""
WINDOW_S = 5.0
"""About the slowest period at which a governor hunts. Slower changes are warming up, or a load switched on."""
SHORTEST_S = 3.0

IDLE_RPM = Indicator("idle_rpm", "Lowest steady speed", "rpm", "health", repeatability_pct=2.0)
IDLE_VARIATION = Indicator(
    "idle_variation_pct", "Variation of the idle speed", "%", "health", "higher", 0.25, ordinary=(0.1, 0.8)
)


@dataclass(frozen=True, eq=False)
class SteadyRunning:
    stretches: tuple[Cycles, ...]
    """In order of time."""
    idle: Cycles
    """The longest of them near the lowest running speed."""

    @property
    def excerpt(self) -> Cycles:
        """Up to `EXCERPT_S` from the middle of `idle`."""
        spare = int(len(self.idle) * max(1 - EXCERPT_S / duration_s(self.idle), 0) / 2)
        return take_cycles(self.idle, slice(spare, len(self.idle) - spare))


def steady_running(subject: Subject) -> SteadyRunning:
    cycles = subject.cycles
    if cycles.reference == AngleReference.TABLE:
        raise MissingSettingError(
            "the record is in crank angle, and does not measure the speed", "Record against time"
        )
    if not (stretches := steady_stretches(cycles)):
        raise CrankscopeError(
            f"the engine never holds its speed for {FEWEST_CYCLES} cycles", "Record 10 s of steady idle"
        )
    return SteadyRunning(tuple(stretches), idle_stretch(stretches))


def acoustic_channels(subject: Subject) -> list[Channel]:
    """The sound and vibration channels that are not dead. A record with none is refused before it is aligned."""
    record = subject.record if subject.record.rig else subject.cycles.record
    channels = [c for c in record.with_role("sound", "vibration") if c.rate_hz]
    if not channels:
        raise MissingSettingError(
            "the record has no sound or vibration", "Add a microphone or an accelerometer"
        )
    return channels


def speed_variation_pct(cycles: Cycles) -> float:
    """The standard deviation of the cycles' speeds about their trend: the median over windows of `WINDOW_S`.

    One dip, as when a fan starts, does not count. Hunting goes on in every window.
    """
    size = min(round(WINDOW_S * len(cycles) / duration_s(cycles)), len(cycles))
    windows = np.lib.stride_tricks.sliding_window_view(cycles.rpm, size)[:: max(size // 4, 1)].T
    trend = np.vander(np.arange(size), 2)
    rest = windows - trend @ np.linalg.lstsq(trend, windows)[0]
    return float(100 * np.median(rest.std(axis=0, ddof=2)) / cycles.mean_rpm)


@measures(IDLE_RPM)
def measure_idle_speed(subject: Subject) -> Iterator[Reading]:
    yield Reading(IDLE_RPM.key, subject.analysis(steady_running).idle.mean_rpm)


def idle_variation_pct(subject: Subject) -> float:
    idle = subject.analysis(steady_running).idle
    if duration_s(idle) < SHORTEST_S:
        raise CrankscopeError(
            f"the speed is steady for only {duration_s(idle):.1f} s",
            f"Record at least {SHORTEST_S:g} s of idle",
        )
    return speed_variation_pct(idle)


@measures(IDLE_VARIATION)
def measure_idle_variation(subject: Subject) -> Iterator[Reading]:
    yield Reading(IDLE_VARIATION.key, idle_variation_pct(subject))

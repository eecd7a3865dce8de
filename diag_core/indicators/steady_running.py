"""Where the engine runs steadily, its idle speed, and how well it holds it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.records import Channel
from diag_core.records.samples import excerpts as sample_excerpts
from diag_core.signals import AngleReference, Cycles
from diag_core.signals.firing import remove_clicks
from diag_core.signals.steady_stretches import (
    CRANKING_RPM,
    FEWEST_CYCLES,
    duration_s,
    idle_stretch,
    span_s,
    split_cycles,
    steady_stretches,
    unbroken_runs,
)
from diag_core.signals.streams import read_evenly
from diag_core.signals.synchronous import spread_evenly

EXCERPT_S, MOST_EXCERPTS = 4.0, 7
"""The costlier analyses read no more than this of a record."""
WINDOW_S = 5.0
"""About the slowest period at which a governor hunts. Slower changes are warming up, or a load switched on."""
SHORTEST_S = 3.0

IDLE_RPM = Indicator("idle_rpm", "Lowest steady speed", "rpm", "health", repeatability_pct=2.0)
IDLE_VARIATION = Indicator(
    "idle_variation_pct", "Variation of the idle speed", "%", "health", "higher", 0.25, ordinary=(0.1, 1.6)
)


@dataclass(frozen=True, eq=False)
class SteadyRunning:
    stretches: tuple[Cycles, ...]
    """In order of time."""
    idle: Cycles
    """The longest of them near the lowest running speed."""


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


def require_firing(subject: Subject) -> None:
    """Refuse an engine that only turns on its starter."""
    if subject.cycles.rpm.max() < CRANKING_RPM:
        raise MissingSettingError("the engine is only cranking", "Record it running too")


def excerpts(subject: Subject) -> list[Cycles]:
    """Runs of cycles spread over the steady running, or over all the running where most of it is not steady."""
    cycles = subject.cycles
    if cycles.reference == AngleReference.TABLE or len(cycles) < FEWEST_CYCLES:
        raise CrankscopeError(
            f"the record holds fewer than {FEWEST_CYCLES} cycles against time", "Record 10 s of steady idle"
        )
    runs = steady_stretches(cycles)
    if 2 * sum(map(duration_s, runs)) < duration_s(cycles):
        runs = unbroken_runs(cycles) or [cycles]
    parts = [part for run in runs for part in split_cycles(run, EXCERPT_S)]
    parts = [part for part in parts if 2 * duration_s(part) >= max(map(duration_s, parts))]
    return [parts[place] for place in spread_evenly(len(parts), MOST_EXCERPTS)]


def acoustic_channels(subject: Subject) -> list[Channel]:
    """The sound and then the vibration channels that are alive. A record with none is refused before it is aligned."""
    channels = [c for c in subject.wired.with_role("sound", "vibration") if c.rate_hz and loudness(c)]
    if not channels:
        raise MissingSettingError(
            "the record has no sound or vibration", "Add a microphone or an accelerometer"
        )
    return channels


def microphones(subject: Subject) -> list[Channel]:
    """The sound channels, the loudest first."""
    channels = [channel for channel in acoustic_channels(subject) if channel.role == "sound"]
    if not channels:
        raise MissingSettingError("the record has no sound", "Add a microphone")
    return sorted(channels, key=lambda channel: -loudness(channel))


def loudness(channel: Channel) -> float:
    """The RMS of the loudest of several parts, so that a silent spell does not make it 0."""
    return max((float(values.std()) for _, values in sample_excerpts(channel, 2**14, 16)), default=0)


def clean_samples(cycles: Cycles, channel: Channel) -> tuple[np.ndarray, float, float]:
    """A channel over ``cycles`` less any ignition pickup, when the engine made its first sample, and its rate."""
    samples, start_s, rate_hz = read_evenly(channel, *np.add(span_s(cycles), channel.delay_s))
    return remove_clicks(samples, rate_hz), start_s - channel.delay_s, rate_hz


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
    require_firing(subject)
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

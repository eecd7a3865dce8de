"""Which pulse train is a wheel, an encoder, its index or a cam, and how many teeth each has."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from diag_core.engine import Role
from diag_core.quality.settings import SETTINGS
from diag_core.records import Channel
from diag_core.signals.crank import ToothGuess, guess_teeth
from diag_core.signals.crank.pulses import CHUNK, edges_between

NOMINAL_RATE_HZ = 20_000.0
"""Stands in for a missing rate: a pattern of teeth is the same at any."""
MIN_SECONDS = 0.02
USUAL_TEETH = (60, 90, 100, 120, 180, 256, 360, 500, 512, 600, 720, 1000, 1024, 1440, 1800, 2048, 3600)


class Pulses(NamedTuple):
    """A pulse train's role, the rig keys that describe it, and why."""

    role: Role | None
    keys: dict[str, Any]
    reason: str


def pattern_of(channel: Channel) -> ToothGuess | None:
    """A channel's teeth, with or without a clock."""
    channel = _clocked(channel)
    pattern = guess_teeth(channel) if (channel.duration_s or 0) >= MIN_SECONDS else None
    if pattern and (pattern.teeth, pattern.missing) == (60, 3):
        # No such wheel is made: the first tooth after the gap of a 60-2 is often too small to see.
        return replace(pattern, missing=2)
    return pattern


def _clocked(channel: Channel) -> Channel:
    return replace(channel, rate_hz=NOMINAL_RATE_HZ) if channel.duration_s is None else channel


def _lone_rises_s(channel: Channel) -> np.ndarray:
    """The rises of far-spaced pulses, in the stretch that a pattern is guessed from."""
    start = max((len(channel) - CHUNK) // 2, 0)
    return edges_between(_clocked(channel), 360.0, start, start + CHUNK).rise_s


def _repeats_each_cycle(channel: Channel, turn_hz: float) -> bool:
    """Whether pulses, however unevenly spaced, come again after two revolutions and not after one."""
    turns = _lone_rises_s(channel) * turn_hz

    def repeats(after: int) -> bool:
        spans = (turns[n:] - turns[:-n] for n in range(1, min(SETTINGS.max_cam_teeth + 1, len(turns))))
        return any(np.mean(np.abs(span / after - 1) < SETTINGS.ratio_tolerance) > 0.6 for span in spans)

    return repeats(2) and not repeats(1)


def name_pulses(
    patterns: dict[Channel, ToothGuess | None], cams: set[Channel], sensors: list[Channel]
) -> dict[Channel, Pulses]:
    """What each pulse train is, from its rate against the crankshaft's. ``cams`` are named as such."""
    turn_hz = _turn_hz(patterns, cams, sensors)
    return {
        channel: _name(channel, pattern, channel in cams, turn_hz) for channel, pattern in patterns.items()
    }


def _turn_hz(
    patterns: dict[Channel, ToothGuess | None], cams: set[Channel], sensors: list[Channel]
) -> float | None:
    """Revolutions a second: from a wheel with a gap, else from single pulses, else from the engine's cycle."""
    cranks = [pattern for channel, pattern in patterns.items() if pattern and channel not in cams]
    if not cranks:
        return None
    wheels = [(pattern.pulse_rate_hz, pattern.teeth) for pattern in cranks if pattern.teeth]
    if wheels:
        rate_hz, teeth = max(wheels)
        return rate_hz / teeth
    rates_hz = sorted(pattern.pulse_rate_hz for pattern in cranks)
    if (
        len(rates_hz) > 1
        and _whole(rates_hz[1] / rates_hz[0]) == 2
        and rates_hz[1] < SETTINGS.fastest_turn_hz
    ):
        return rates_hz[1]
    from diag_core.signals.speed_estimation import cycle_range_hz, steady_speed

    range_hz = cycle_range_hz() * [1, 2]  # a two-stroke completes its cycles twice as fast
    speeds = (steady_speed(sensor, range_hz, (1, 3, 4, 5, 6)) for sensor in sensors[:2])
    cycle = next(filter(None, speeds), None)
    if rates_hz[0] < SETTINGS.fastest_turn_hz:
        once_a_cycle = cycle and len(rates_hz) > 1 and _whole(rates_hz[0] / cycle.cycle_hz) == 1
        return rates_hz[0] * (2 if once_a_cycle else 1)
    return 2 * cycle.cycle_hz if cycle else None


def _name(channel: Channel, pattern: ToothGuess | None, is_cam: bool, turn_hz: float | None) -> Pulses:
    clocked = channel.duration_s is not None
    if is_cam:
        return Pulses("cam", {}, "its name says that it is a cam signal")
    if (
        turn_hz
        and (pattern is None or pattern.pulse_rate_hz < SETTINGS.max_cam_teeth * turn_hz)
        and _repeats_each_cycle(channel, turn_hz)
    ):
        return Pulses("cam", {}, "it repeats once in two revolutions")
    if pattern is None:
        return Pulses(
            None, {}, "it shows no regular pattern of teeth; if it is a crank or cam signal, say so"
        )
    if pattern.teeth:
        speed = f", at {60 * pattern.pulse_rate_hz / pattern.teeth:,.0f} rpm" if clocked else ""
        gaps = {"missing_at": pattern.missing_at} if pattern.missing_at else {"missing": pattern.missing}
        return Pulses("crank", {"teeth": pattern.teeth, **gaps}, f"it is a wheel of {pattern}{speed}")
    if turn_hz is None:
        return Pulses("crank", {}, "its pulses are evenly spaced, so give their number a revolution")
    if _whole(turn_hz / pattern.pulse_rate_hz) == 2:
        return Pulses("cam", {}, "it pulses once in two revolutions")
    teeth = _whole(pattern.pulse_rate_hz / turn_hz)
    if teeth is None:
        return Pulses(None, {}, "its pulses do not keep step with the crankshaft")
    speed = f", if the engine ran at {60 * turn_hz:,.0f} rpm" if clocked else ""
    times = "once" if teeth == 1 else f"{teeth} times"
    return Pulses("crank", {"teeth": teeth}, f"it pulses {times} a revolution{speed}")


def _whole(ratio: float) -> int | None:
    """The whole number that a ratio of two rates stands for. Rates taken over slightly different stretches
    cannot tell 359 from 360, so a count that encoders are made with wins among those near."""
    usual = [n for n in USUAL_TEETH if abs(ratio / n - 1) < 0.006]
    nearest = usual[0] if usual else round(ratio)
    return nearest if nearest and abs(ratio / nearest - 1) < SETTINGS.ratio_tolerance else None

"""Crank angle as the integral of a speed channel."""

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.progress import Progress
from diag_core.records.record import Channel
from diag_core.signals.crank.crossings import SLOWEST_RPM
from diag_core.signals.crank.edges import resolution_s, sample_times_s
from diag_core.signals.crank.refusal import CHECK_WIRING
from diag_core.signals.crank.turning import MAX_RPM
from diag_core.signals.track import AngleTrack, Gap, gaps_where

KNOT_S = 0.001
MAX_KNOTS = 4_000_000
CHUNK_KNOTS = 1 << 14
NOTE = (
    "Angles are relative. They are the integral of the speed channel, so each 0.1% of error in it moves "
    "them by 0.36° more every revolution."
)


def track_speed(channel: Channel, progress: Progress) -> AngleTrack:
    """The relative angle from a channel in rpm, less the spans in which the engine stands."""
    step_s = resolution_s(channel)
    knot_s = max(KNOT_S, step_s * len(channel) / MAX_KNOTS)
    group, parts = max(int(knot_s / step_s), 1), max(int(step_s / knot_s / 5), 1)
    times, speeds = [], []
    for start in range(0, len(channel), group * CHUNK_KNOTS):
        progress(start / len(channel), f"Integrating '{channel.key}'")
        samples = channel.read(start, start + group * CHUNK_KNOTS)
        speeds.append(samples[: len(samples) // group * group].reshape(-1, group).mean(axis=1, dtype=float))
        times.append(sample_times_s(channel, start + (np.arange(len(speeds[-1])) + 0.5) * group - 0.5))
    time_s, rpm = np.concatenate(times), np.concatenate(speeds)
    running = (rpm >= SLOWEST_RPM) & (rpm <= MAX_RPM)
    if np.count_nonzero(running) < 2:
        raise CrankscopeError(
            f"the speed channel '{channel.key}' is never between {SLOWEST_RPM:g} and {MAX_RPM:,} rpm",
            f"Give its unit, or its scale in rpm a volt. {CHECK_WIRING}",
        )
    gaps: list[Gap] = gaps_where(~running, time_s, f"'{channel.key}' shows no running speed")
    between = np.arange((len(rpm) - 1) * parts + 1) / parts
    rpm = np.interp(between, np.arange(len(rpm)), np.where(running, rpm, 1e-3))
    time_s = np.interp(between, np.arange(len(time_s)), time_s)
    angle_deg = np.r_[0, np.cumsum(3 * (rpm[1:] + rpm[:-1]) * np.diff(time_s))]
    return AngleTrack(time_s, angle_deg, "speed", False, tuple(gaps), (NOTE,))

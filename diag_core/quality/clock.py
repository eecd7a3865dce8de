"""Faults of the clock: no rate, or uneven time steps."""

import numpy as np

from diag_core.quality.finding import MAX_PLACES, Finding, Place, count, finding_at, gather, merge
from diag_core.quality.reading import runs_of, slices
from diag_core.records import Channel
from diag_core.records.record import Samples

STEP_TOLERANCE = 0.25


def missing_rate(channels: list[Channel]) -> list[Finding]:
    """One finding that asks for the rate, where channels have neither that nor times."""
    keys = [channel.key for channel in channels if channel.rate_hz is None and channel.time_s is None]
    if not keys:
        return []
    which = "" if len(keys) == len(channels) else f" for {', '.join(map(repr, keys[:MAX_PLACES]))}"
    message = (
        f"The file gives no sample rate{which}. Give rate_hz at the top of the rig file, "
        "or give a time column the role 'time'."
    )
    return [Finding("no_rate", None, message)]


def uneven_steps(channels: list[Channel]) -> list[Finding]:
    """Where time steps depart from the usual one, once for each clock. Lists of edges have no usual step."""
    clocks = {(len(c), c.rate_hz): c for c in reversed(channels) if c.rate_hz and c.time_s is not None}
    return [found for c in clocks.values() if c.time_s is not None for found in _uneven(c, c.time_s)]


def _uneven(channel: Channel, time_s: Samples) -> list[Finding]:
    usual_s = float(np.median(np.diff(time_s[: 2**16])))
    places: list[Place] = []
    shortest_s, longest_s = np.inf, -np.inf
    for start, stop in slices(len(channel) - 1):
        steps_s = np.diff(time_s[start : stop + 1])
        shortest_s, longest_s = min(shortest_s, steps_s.min()), max(longest_s, steps_s.max())
        starts, stops = runs_of(np.abs(steps_s - usual_s) > STEP_TOLERANCE * usual_s)
        places += gather(starts + start, stops + start)
    steps = (
        f"from {1000 * shortest_s:.4g} to {1000 * longest_s:.4g} ms, where {1000 * usual_s:.4g} ms is usual"
    )
    return [
        finding_at(
            "uneven_time",
            channel,
            place._replace(stop=place.stop + 1),
            f"has {count(place.samples, 'uneven time step')} <place>; the record's steps run {steps}. "
            "Samples were lost or the clock is unsteady: check the recorder's buffer.",
        )
        for place in merge(places, near=len(channel) / 100) or [Place(0, len(channel) - 1, len(channel) - 1)]
    ]

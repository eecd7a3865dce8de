"""Spans in which a sensor's samples are missing, so that no cycle is made from guesses."""

from collections.abc import Iterator

import numpy as np

from diag_core.progress import Progress
from diag_core.records.record import Channel
from diag_core.records.samples import slices
from diag_core.signals.crank.edges import resolution_s, sample_times_s
from diag_core.signals.track import Gap, gaps_where

BLOCK = 64
LONGEST_STEP = 4.0
"""In usual steps. A longer one in a time column is a dropout."""


def sample_holes(channel: Channel, progress: Progress) -> Iterator[Gap]:
    """Where a channel has values that are not numbers, or its time column jumps."""
    floats = channel.samples[:1].dtype.kind == "f"
    for part in slices(len(channel)) if floats or channel.time_s is not None else ():
        progress(part.start / len(channel), f"Checking '{channel.key}'")
        finite = np.isfinite(channel.samples[part])
        if not finite.all():
            starts = np.arange(0, len(finite), BLOCK)
            middles = np.minimum(part.start + starts + BLOCK // 2, len(channel) - 1)
            reason = f"channel '{channel.key}' has values that are not numbers"
            yield from gaps_where(
                np.logical_or.reduceat(~finite, starts), sample_times_s(channel, middles), reason
            )
        if channel.time_s is not None:
            time_s = channel.time_s[part.start : part.stop + 1] - channel.delay_s
            for before in np.flatnonzero(np.diff(time_s) > LONGEST_STEP * resolution_s(channel)):
                yield Gap(time_s[before], time_s[before + 1], f"channel '{channel.key}' lost samples")

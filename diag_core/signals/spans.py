"""A stretch of a record, and the samples that lie in it.

A span is in seconds from the record's first sample. In a record with no clock it counts samples.
"""

import math
from dataclasses import replace

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel, Record
from diag_core.records.samples import minmax_decimate
from diag_core.signals.resample import search_time

Span = tuple[float, float]
FEWEST_SAMPLES = 8
"""How far a span can be narrowed."""


MIN_SECONDS, MAX_SECONDS = 0.1, 30.0
MAX_EXCERPT_SAMPLES = 1 << 23


def traceable(record: Record) -> list[Channel]:
    """The channels that can share one time axis: those with a clock, or all of them if none has one."""
    channels = [c for c in record.channels if len(c) and c.role not in ("time", "angle")]
    return [c for c in channels if c.duration_s is not None] or channels


def has_clock(record: Record) -> bool:
    return any(channel.duration_s is not None for channel in traceable(record))


def whole_span(record: Record) -> Span:
    """From the first sample of any channel to the last."""
    ends = [sample_times(c, np.array([0, len(c) - 1])) for c in traceable(record)]
    return float(np.min(ends)), float(np.max(ends))


def fit_span(record: Record, span: Span | None) -> Span:
    """``span`` moved into the record with its length kept, and widened to hold a few samples."""
    first, last = whole_span(record)
    if span is None or not all(map(math.isfinite, span)):
        return first, last
    densest = max(len(channel) for channel in traceable(record))
    length = min(max(abs(span[1] - span[0]), FEWEST_SAMPLES * (last - first) / densest), last - first)
    start = min(max((span[0] + span[1] - length) / 2, first), last - length)
    return (first, last) if length == last - first else (start, start + length)


def require_signal(channel: Channel) -> None:
    """Refuse a channel that never changes: its peaks would be rounding error. Quick on a stored record."""
    _, extremes = minmax_decimate(channel, points=16)
    if len(np.unique(extremes[np.isfinite(extremes)])) < 2:
        raise CrankscopeError(
            f"channel '{channel.key}' never changes", "Choose another, and check this sensor and its cable"
        )


def sample_range(channel: Channel, span: Span | None) -> tuple[int, int]:
    """Start and stop of the samples in ``span``, with the nearest beyond either end, or of all for None."""
    if span is None:
        return 0, len(channel)
    if channel.time_s is not None:
        start, stop = search_time(channel.time_s, span[0]) - 1, search_time(channel.time_s, span[1]) + 1
    else:
        first, last = (np.array(span) - channel.start_s) * (channel.rate_hz or 1)
        start, stop = math.floor(first), math.ceil(last) + 1
    return min(max(start, 0), len(channel)), min(max(stop, 0), len(channel))


def sample_times(channel: Channel, index: np.ndarray) -> np.ndarray:
    """When a few samples were taken, as float64, which tells neighbours apart hours into a record."""
    if channel.time_s is not None:
        return np.array([channel.time_s[place : place + 1][0] for place in index.tolist()], float)
    return channel.start_s + index / (channel.rate_hz or 1)


def excerpt(channel: Channel, span: Span | None, rate_hz: float) -> Channel:
    """The first `MAX_SECONDS` of ``span`` at ``rate_hz``, less its mean, with missing samples silent."""
    import soxr

    own_hz = channel.require_rate_hz()
    start, stop = sample_range(channel, span)
    samples = channel.read(start, min(stop, start + min(int(MAX_SECONDS * own_hz), MAX_EXCERPT_SAMPLES)))
    known = np.isfinite(samples)
    if known.sum() < max(MIN_SECONDS * own_hz, 2 * FEWEST_SAMPLES):
        raise CrankscopeError(
            f"channel '{channel.key}' holds too little here to be heard", f"Choose at least {MIN_SECONDS:g} s"
        )
    centred = np.where(known, samples - samples[known].mean(), 0).astype(np.float32)
    return replace(
        channel,
        samples=soxr.resample(centred, own_hz, rate_hz),
        rate_hz=rate_hz,
        scale=1.0,
        offset=0.0,
        start_s=float(sample_times(channel, np.array([start]))[0]),
        time_s=None,
    )

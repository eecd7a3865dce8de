"""When a pulse train rises, from its samples or from a logger's list of level changes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from diag_core.progress import Progress, silent
from diag_core.records.record import Channel
from diag_core.signals.crank.crossings import DENSE_PITCH_DEG, clean_rises, find_rises

CHUNK = 1 << 21
MARGIN = 1 << 16


@dataclass(frozen=True, eq=False)
class Edges:
    rise_s: np.ndarray
    """(edge,): the rising mid-level crossings, on the record's clock with the delay removed."""
    fall_s: np.ndarray
    """(edge,): the falling one before each."""


def is_edge_log(channel: Channel) -> bool:
    """Whether the channel lists level changes: the rig says so, or two levels come at uneven times."""
    if channel.spec and channel.spec.edges:
        return True
    uneven_pulses = channel.time_s is not None and channel.role in ("crank", "cam", None)
    return uneven_pulses and len(np.unique(channel.read(0, MARGIN))) <= 2


def resolution_s(channel: Channel) -> float:
    """How far sampling alone may stretch the time between two edges."""
    if is_edge_log(channel):
        return 0.0
    if channel.time_s is not None and channel.duration_s:
        return channel.duration_s / len(channel)
    return 1 / channel.require_rate_hz()


def find_edges(channel: Channel, pitch_deg: float, progress: Progress = silent) -> Edges:
    """All the edges of a channel whose pulses are about ``pitch_deg`` apart."""
    chunks = list(edge_chunks(channel, pitch_deg, progress))
    return Edges(np.concatenate([c.rise_s for c in chunks]), np.concatenate([c.fall_s for c in chunks]))


def edge_chunks(channel: Channel, pitch_deg: float, progress: Progress = silent) -> Iterator[Edges]:
    """The edges, a bounded number of samples at a time."""
    for start in range(0, max(len(channel), 1), CHUNK):
        progress(start / max(len(channel), 1), f"Finding the pulses of '{channel.key}'")
        yield edges_between(channel, pitch_deg, start, start + CHUNK)


def edges_between(channel: Channel, pitch_deg: float, start: int, stop: int, level: float = 0.5) -> Edges:
    """The edges that rise through ``level``, a part of the swing, from sample ``start`` up to ``stop``."""
    first = max(start - MARGIN, 0)
    samples = read_finite(channel, first, stop + MARGIN)
    if len(samples) < 3:
        return Edges(np.empty(0), np.empty(0))
    even = channel.role != "cam"
    if channel.time_s is not None and is_edge_log(channel):
        high = samples > (samples.min() + samples.max()) / 2
        change = np.flatnonzero(high[1:] != high[:-1]) + 1
        time_s = channel.time_s[first : stop + MARGIN][change]
        lone = even and pitch_deg > DENSE_PITCH_DEG
        rise, fall = (change[at] for at in clean_rises(time_s, high[change], lone=lone))
    else:
        rise, fall = find_rises(samples, 1 / resolution_s(channel), pitch_deg, even=even, level=level)
    inside = slice(*np.searchsorted(rise, [start - first, stop - first]))
    return Edges(sample_times_s(channel, first + rise[inside]), sample_times_s(channel, first + fall[inside]))


def sample_times_s(channel: Channel, position: np.ndarray) -> np.ndarray:
    """The times of rising fractional sample numbers, with the channel's delay removed."""
    if channel.time_s is None:
        return position / channel.require_rate_hz() + (channel.start_s - channel.delay_s)
    if not len(position):
        return np.empty(0)
    first = int(position[0])
    time_s = channel.time_s[first : int(position[-1]) + 2]
    return np.interp(position - first, np.arange(len(time_s)), time_s) - channel.delay_s


def read_finite(channel: Channel, start: int, stop: int) -> np.ndarray:
    """Samples, with the median in place of those that are not numbers."""
    samples = channel.read(start, stop)
    finite = np.isfinite(samples)
    if finite.all():
        return samples
    return np.where(finite, samples, np.median(samples[finite]) if finite.any() else 0)

"""When a pulse train rises, from its samples or from a logger's list of level changes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from diag_core.errors import MissingSettingError
from diag_core.progress import Progress, silent
from diag_core.records.record import Channel
from diag_core.signals.crank.sliding import sliding_max, sliding_mean, sliding_median

CHUNK = 1 << 21
MARGIN = 1 << 16
SLOWEST_RPM = 50.0
DENSE_PITCH_DEG = 30.0
"""Teeth at most this far apart are high and low for similar times; lone pulses are not."""
BLOCK_S = 0.04
"""How often the high and low levels are measured again."""
FAINTEST = 0.03
"""Teeth smaller than this part of the largest nearby are taken for noise."""
HYSTERESIS = 0.15
"""How far past mid-level, as a part of the swing, the signal must go."""
BOUNCE = 0.04
"""A state shorter than this part of its longest neighbour is the bounce of an edge."""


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
    return channel.time_s is not None and len(np.unique(channel.read(0, MARGIN))) <= 2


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


def edges_between(channel: Channel, pitch_deg: float, start: int, stop: int) -> Edges:
    """The edges that rise from sample ``start`` up to ``stop``."""
    first = max(start - MARGIN, 0)
    samples = channel.read(first, stop + MARGIN)
    finite = np.isfinite(samples)
    if np.count_nonzero(finite) < 3:
        return Edges(np.empty(0), np.empty(0))
    if not finite.all():
        samples = np.where(finite, samples, np.median(samples[finite]))
    if not is_edge_log(channel):
        rise, fall = _best_crossings(samples, pitch_deg, 1 / resolution_s(channel), channel.role == "cam")
    elif channel.time_s is None:
        raise MissingSettingError(
            f"channel '{channel.key}' lists edges but has no times", "Give a column the role 'time'"
        )
    else:
        high = samples > (samples.min() + samples.max()) / 2
        change = np.flatnonzero(high[1:] != high[:-1]) + 1
        time_s = channel.time_s[first : stop + MARGIN]
        rise, fall = _debounced(change, high[change], time_s[change])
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


def crossings(blocks: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each passage between two thresholds: its middle in fractional samples, and whether it rises.

    ``blocks`` is (block, sample) and the thresholds are (block,). The middle of the passage is the
    mid-level crossing of a clean edge, and stays well defined on a noisy or lingering one.
    """
    state = ((blocks > upper[:, None]).view(np.int8) - (blocks < lower[:, None]).view(np.int8)).ravel()
    change = np.flatnonzero(state[1:] != state[:-1])
    leave = change[state[change] != 0]
    arrive = change[state[change + 1] != 0][int(state[0] == 0) :]
    leave = leave[: len(arrive)]
    passed = state[leave] != state[arrive + 1]
    leave, arrive = leave[passed], arrive[passed]
    rising = state[leave] < 0
    samples, thresholds = blocks.ravel(), np.stack([upper, lower], axis=1).ravel()
    middle = (leave + arrive).astype(float)
    for before, is_lower in ((leave, rising), (arrive, ~rising)):
        level, value = thresholds[before // blocks.shape[1] * 2 + is_lower], samples[before]
        step = samples[before + 1] - value
        middle += np.divide(level - value, step, out=step, where=step != 0).clip(0, 1)
    return middle / 2, rising


def _best_crossings(
    samples: np.ndarray, pitch_deg: float, rate_hz: float, uneven: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Rises and falls in samples, by the first way of reading that gives an even train, else the best."""
    dense = pitch_deg <= DENSE_PITCH_DEG
    ways = [(dense, HYSTERESIS, width) for width in (1, 5, 25)]
    ways += [(True, HYSTERESIS / 3, 1), (not dense, HYSTERESIS, 1)] if pitch_deg < 180 else []
    longest_s = pitch_deg / 6 / SLOWEST_RPM
    size = min(max(int(BLOCK_S * rate_hz), 32), len(samples))
    tried = []
    for by_quantile, hysteresis, width in ways:
        smooth = sliding_mean(samples, width) if width > 1 else samples
        blocks = np.pad(smooth, (0, -len(smooth) % size), mode="reflect").reshape(-1, size)
        reach = int(longest_s * rate_hz / size) + 1
        low, high = _quantile_levels(blocks, reach) if by_quantile else _peak_levels(blocks, reach)
        middle, band = (low + high) / 2, hysteresis * (high - low)
        position, rising = crossings(blocks, middle - band, middle + band)
        real = np.searchsorted(position, len(samples) - 1)
        rise, fall = _debounced(position[:real], rising[:real], position[:real])
        interval = np.diff(rise)
        even = np.abs(np.diff(interval)) <= np.where(interval[1:] > 2, 0.2 * interval[1:] + 0.7, -1)
        if (uneven and len(rise) > 1) or interval[1:] @ even > 0.7 * len(samples):
            return rise, fall
        tried.append((np.count_nonzero(even) - 2 * np.count_nonzero(~even), rise, fall))
    return max(tried, key=lambda way: way[0])[1:]


def _quantile_levels(blocks: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Each block's low and high level, unmoved by the swing that an inductive sensor makes at a gap."""
    picks = np.random.default_rng(0).permutation(blocks.shape[1])[:256]
    ordered = np.sort(blocks[:, picks], axis=1)
    low, high = (ordered[:, rank] for rank in (len(picks) // 10, -1 - len(picks) // 10))
    low, high = (sliding_median(level, 2 * reach + 1) for level in (low, high))
    return _at_least(low, high, FAINTEST * (high - low).max())


def _peak_levels(blocks: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """Each block's low and high level, from the peaks of pulses up to ``reach`` blocks apart."""
    width = reach | 1
    high = -sliding_max(-sliding_max(blocks.max(axis=1), width), width)
    low = sliding_max(-sliding_max(-blocks.min(axis=1), width), width)
    some = blocks.ravel()[:: max(blocks.size >> 16, 1) | 1]
    rest = np.median(some)
    noise = 1.5 * np.median(np.abs(some - rest))
    swing = np.median(high - low)
    if swing > 12 * noise and min(np.median(high) - rest, rest - np.median(low)) > swing / 4:
        # An inductive pulse swings both ways from rest. Unless it passes straight from its trough to its
        # crest, its rising edge is the one from rest.
        low = low if _trough_leads(blocks.ravel(), rest) else np.full_like(low, rest)
    jitter = np.median(np.abs(np.diff(blocks[:: max(len(blocks) // 16, 1)])))
    return _at_least(low, high, max(FAINTEST * (high - low).max(), 10 * jitter))


def _trough_leads(samples: np.ndarray, rest: float) -> bool:
    """Whether the deepest trough has its crest just after it rather than just before."""
    trough = int(samples.argmin())
    crests = np.flatnonzero(samples - rest > (rest - samples[trough]) / 4)
    return not len(crests) or bool(crests[np.abs(crests - trough).argmin()] > trough)


def _at_least(low: np.ndarray, high: np.ndarray, swing: float) -> tuple[np.ndarray, np.ndarray]:
    """The levels, moved out of the signal's reach where they are less than ``swing`` apart."""
    shut_out = np.where(high - low < swing, 10 * swing, 0).astype(low.dtype)
    return low - shut_out, high + shut_out


def _debounced(position: np.ndarray, rising: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first rise of each burst of level changes that does not end as a fall, and the fall before."""
    if len(position) < 2:
        return position[rising], position[rising]
    state = np.diff(time).astype(np.float32)
    starts = np.flatnonzero(np.r_[True, state >= BOUNCE * sliding_max(state, 9)])
    ends = np.r_[starts[1:], len(position)] - 1
    first_rises = rising[starts]
    rises = (starts + ~first_rises)[first_rises | rising[ends]]
    return position[rises], position[np.maximum(rises - 1, 0)]

"""Edge detection: when a crank or cam signal rises, from its samples or from a logger's list of level changes.

The signal's level, swing and speed may all change along the record.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from diag_core.progress import Progress, silent
from diag_core.records.record import Channel

CHUNK = 1 << 21
MARGIN = 1 << 16
"""Samples are read in chunks, with this many more on each side so that no edge is cut."""


SLOWEST_RPM = 50.0
DENSE_PITCH_DEG = 30.0
"""Teeth at most this far apart are high and low for similar times; lone pulses are not."""
CACHED_CHANGES = 1 << 15
"""Level changes handled at a time, so that the work stays in the processor's cache."""

Levels = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class PulseSettings:
    """How pulses are told from noise."""

    block_s: float = 0.04
    """The high and low levels are measured this often, since an inductive sensor's swing follows the speed."""
    faintest: float = 0.03
    """Teeth smaller than this part of the largest nearby are taken for noise."""
    hysteresis: float = 0.15
    """The part of the swing by which the signal must pass mid-level, as in a Schmitt trigger."""
    bounce: float = 0.04
    """A state shorter than this part of its longest neighbour is contact bounce."""
    spike: float = 0.3
    """An isolated pulse narrower than this part of its widest neighbour is ignition interference."""


PULSES = PulseSettings()


@dataclass(frozen=True, eq=False)
class Edges:
    rise_s: np.ndarray
    """(edge,): the rising mid-level crossings, on the record's clock with the delay removed."""
    fall_s: np.ndarray
    """(edge,): the falling one before each."""


def is_edge_log(channel: Channel) -> bool:
    """Whether the channel lists level changes: the rig says so, or two levels come at uneven times."""
    if (channel.spec and channel.spec.edges) or is_tooth_log(channel):
        return True
    uneven_pulses = channel.time_s is not None and channel.role in ("crank", "cam", None)
    return uneven_pulses and len(np.unique(channel.read(0, MARGIN))) <= 2


def is_tooth_log(channel: Channel) -> bool:
    """Whether each row is a tooth, and holds the time since the one before, as an engine controller logs them."""
    if channel.time_s is None or len(channel) < 4 or channel.role not in ("crank", "cam", None):
        return False
    intervals_s, values = np.diff(channel.time_s[:1025]), channel.samples[1:1025]
    unit_s = np.divide(intervals_s, values, out=np.zeros(len(values)), where=values > 0)
    usual_s = np.median(unit_s)
    return bool(values.min() != values.max() and np.mean(np.abs(unit_s - usual_s) < 0.05 * usual_s) > 0.8)


def resolution_s(channel: Channel) -> float:
    """How far sampling alone may stretch the time between two edges."""
    if is_edge_log(channel):
        return 0.0
    if channel.time_s is not None and channel.duration_s:
        return channel.duration_s / len(channel)
    return 1 / channel.require_rate_hz()


def turned_over(channel: Channel) -> Channel:
    """The channel upside down, so that its falling edges rise."""
    return replace(channel, scale=-channel.scale, offset=-channel.offset)


def find_edges(channel: Channel, pitch_deg: float, progress: Progress = silent) -> Edges:
    """All the edges of a channel whose pulses are about ``pitch_deg`` apart."""
    chunks = list(edge_chunks(channel, pitch_deg, progress))
    return Edges(np.concatenate([c.rise_s for c in chunks]), np.concatenate([c.fall_s for c in chunks]))


def edge_chunks(
    channel: Channel, pitch_deg: float, progress: Progress = silent, *, even: bool | None = None
) -> Iterator[Edges]:
    """The edges, a bounded number of samples at a time."""
    for start in range(0, max(len(channel), 1), CHUNK):
        progress(start / max(len(channel), 1), f"Finding the pulses of '{channel.key}'")
        yield edges_between(channel, pitch_deg, start, start + CHUNK, even=even)


def edges_between(
    channel: Channel, pitch_deg: float, start: int, stop: int, level: float = 0.5, *, even: bool | None = None
) -> Edges:
    """The edges that rise through ``level``, a part of the swing, from sample ``start`` up to ``stop``.

    ``even`` says whether most pulses should be alike and evenly spaced. By default all but a cam's should.
    """
    if is_tooth_log(channel):
        rise_s = sample_times_s(channel, np.arange(start, min(stop, len(channel))))
        return Edges(rise_s, np.r_[rise_s[:1], rise_s[:-1]])
    first = max(start - MARGIN, 0)
    samples = read_finite(channel, first, stop + MARGIN)
    if len(samples) < 3:
        return Edges(np.empty(0), np.empty(0))
    even = channel.role != "cam" if even is None else even
    if channel.time_s is not None and is_edge_log(channel):
        high = samples > (samples.min() + samples.max()) / 2
        change = np.flatnonzero(high[1:] != high[:-1]) + 1
        time_s = channel.time_s[first : stop + MARGIN][change]
        lone = even and pitch_deg >= 360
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


def crossings(blocks: np.ndarray, level: np.ndarray, band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each passage from ``band`` below ``level`` to as far above it, or back: where it crosses the level,
    in fractional samples, and whether it rises. ``blocks`` is (block, sample) and the others are (block,).

    Noise may cross the level many times in one passage, so the samples on either side are counted. A
    passage that lingers, as an inductive signal does in a gap, is taken to be as quick as the next.
    """
    centred = blocks - level[:, None].astype(blocks.dtype)
    band = band[:, None].astype(blocks.dtype)
    state = ((centred > band).view(np.int8) - (centred < -band).view(np.int8)).ravel()
    change = np.flatnonzero(state[1:] != state[:-1])
    passages, first = [(np.empty(0), np.empty(0, bool))], int(state[0] == 0)
    while first < len(change):
        stop = min(first + CACHED_CHANGES, len(change))
        stop += int(stop < len(change) and state[change[stop]] == 0)
        passages.append(_passages(centred.ravel(), state, change[first:stop]))
        first = stop
    position, rising = zip(*passages, strict=True)
    return np.concatenate(position), np.concatenate(rising)


def _passages(samples: np.ndarray, state: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`crossings` for some of the changes of ``state`` (-1, 0 or 1), the first of which leaves -1 or 1."""
    arrive = change.compress(state[1:].take(change) != 0)
    leave = change.compress(state.take(change) != 0)[: len(arrive)]
    left = state.take(leave)
    passed = left != state[1:].take(arrive)
    leave, arrive, rising = (
        (leave, arrive, left < 0) if passed.all() else (leave[passed], arrive[passed], left[passed] < 0)
    )
    taken = arrive - leave
    # Most passages hold one sample or none, and the rest are counted one by one.
    before = leave + ((samples[1:].take(leave) > 0) != rising)
    gradual = np.flatnonzero(taken > 1)
    if len(gradual):
        lengths = taken[gradual]
        starts = np.cumsum(lengths) - lengths
        inside = samples.take(np.repeat(leave[gradual] + 1 - starts, lengths) + np.arange(lengths.sum()))
        above = np.add.reduceat(inside > 0, starts, dtype=np.intp)
        before[gradual] = leave[gradual] + np.where(rising[gradual], lengths - above, above)
    value = samples.take(before)
    step = value - samples[1:].take(before)
    position = before + (value / np.where(step, step, np.inf)).clip(0, 1)
    slow = gradual[gradual < len(taken) - 1]
    slow = slow[
        (2 * taken[slow] > 3 * (leave[slow + 1] - arrive[slow]) + 4) & (taken[slow] > 3 * taken[slow + 1] + 2)
    ]
    position[slow] = arrive[slow] + (1 - taken[slow + 1]) / 2
    return position, rising


def find_rises(
    samples: np.ndarray, rate_hz: float, pitch_deg: float, *, even: bool, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rises through ``level`` (a part of the swing) and the fall before each, in fractional samples.

    A train that should be ``even`` and is not is read again with more smoothing and other thresholds,
    and the most even reading is kept.
    """
    dense = pitch_deg <= DENSE_PITCH_DEG
    first, second = (_quantile_levels, _peak_levels) if dense else (_peak_levels, _quantile_levels)
    ways = [(first, PULSES.hysteresis, width) for width in (1, 5, 25)]
    if pitch_deg < 180:
        ways += [(_quantile_levels, PULSES.hysteresis / 3, 1), (second, PULSES.hysteresis, 1)]
    size = min(max(int(PULSES.block_s * rate_hz), 32), len(samples))
    reach = int(min(pitch_deg / 6 / SLOWEST_RPM * rate_hz, len(samples)) / size) + 1
    tried: list[tuple[int, np.ndarray, np.ndarray]] = []
    while ways:
        measure, hysteresis, width = ways.pop(0)
        smooth = sliding_mean(samples, width) if width > 1 else samples
        blocks = np.pad(smooth, (0, -len(smooth) % size), mode="reflect").reshape(-1, size)
        low, high = measure(blocks, reach)
        middle, band = low + level * (high - low), hysteresis * (high - low) * 2 * level
        position, rising = crossings(blocks, middle, band)
        real = np.searchsorted(position, len(samples) - 1)
        position, rising = position[:real], rising[:real]
        rise, fall = (position[at] for at in clean_rises(position, rising, lone=even and pitch_deg >= 360))
        interval = np.diff(rise).astype(np.float32)
        regular = (np.abs(np.diff(interval)) <= 0.2 * interval[1:] + 0.7) & (interval[1:] > 1.9)
        quieter = _smoothing_width(blocks, band, interval) if dense and not tried and regular.any() else 1
        if quieter > 1:
            ways.insert(0, (measure, hysteresis, quieter))
        elif (len(rise) > 1 and not even) or (interval[1:] * regular).sum() > 0.7 * len(samples):
            return rise, fall
        tried.append((3 * int(regular.sum()) - 2 * len(regular), rise, fall))
    return max(tried, key=lambda way: way[0])[1:]


def _smoothing_width(blocks: np.ndarray, band: np.ndarray, interval: np.ndarray) -> int:
    """The odd number of samples to average so that noise makes no teeth in a gap, yet teeth survive."""
    noise = 0.18 * np.median(np.abs(np.diff(blocks[:: max(len(blocks) // 8, 1)], 4)))
    needed = (6 * noise / max(np.quantile(band, 0.1), np.finfo(np.float32).tiny ** 0.25)) ** 2
    allowed = np.quantile(interval[:: len(interval) // 500 + 1], 0.3) / 3
    return int(min(needed, allowed, 63)) | 1 if allowed >= 3 else 1


def clean_rises(when: np.ndarray, rising: np.ndarray, *, lone: bool) -> tuple[np.ndarray, np.ndarray]:
    """Of level changes that alternate, the places of the true rises and of the change before each.

    A burst of changes counts once, at its first rise, unless it ends as a fall. Among ``lone`` pulses,
    which are all of one width, much narrower ones do not count at all.
    """
    places = np.arange(len(when))
    if lone and len(when) > 5:
        state = np.diff(when)
        narrow = int(np.median(state[1::2]) < np.median(state[::2]))
        width = state[narrow::2]
        spikes = narrow + 2 * np.flatnonzero(width < PULSES.spike * sliding_median(sliding_max(width, 5), 11))
        places = np.delete(places, np.r_[spikes, spikes + 1])
        when, rising = when[places], rising[places]
    if len(when) < 2:
        return places[rising], places[rising]
    state = np.diff(when).astype(np.float32)
    bounce = state < PULSES.bounce * sliding_max(state, 9)
    if bounce.any() and len(state) > 10:
        # A lone state far shorter than the others of its level is a glitch, and no edge at all.
        usual = np.empty_like(state)
        for level in (0, 1):
            usual[level::2] = sliding_median(state[level::2], 5)
        alone = bounce & ~np.r_[False, bounce[:-1]] & ~np.r_[bounce[1:], False]
        glitches = np.flatnonzero(alone & (state < PULSES.bounce * usual))
        places, when, rising = (np.delete(a, np.r_[glitches, glitches + 1]) for a in (places, when, rising))
        bounce = np.delete(bounce, np.r_[glitches, glitches + 1].clip(max=len(bounce) - 1))[: len(when) - 1]
    if bounce.any():
        starts = np.flatnonzero(np.r_[True, ~bounce])
        ends = np.r_[starts[1:], len(when)] - 1
        rises = (starts + ~rising[starts])[rising[starts] | rising[ends]]
    else:
        rises = np.flatnonzero(rising)
    return places[rises], places[np.maximum(rises - 1, 0)]


def _quantile_levels(blocks: np.ndarray, reach: int) -> Levels:
    """Each block's low and high level, unmoved by the swing that an inductive sensor makes at a gap."""
    picks = np.sort(np.random.default_rng(0).permutation(blocks.shape[1])[:256])
    ordered = np.sort(blocks.take(picks, axis=1), axis=1)
    low, high = (ordered[:, rank] for rank in (len(picks) // 10, -1 - len(picks) // 10))
    low, high = (sliding_median(level, 2 * reach + 1) for level in (low, high))
    return _at_least(low, high, PULSES.faintest * (high - low).max())


def _peak_levels(blocks: np.ndarray, reach: int) -> Levels:
    """Each block's low and high level, from the peaks of pulses up to ``reach`` blocks apart."""
    width = reach | 1
    high = sliding_median(-sliding_max(-sliding_max(blocks.max(axis=1), width), width), 5)
    low = sliding_median(sliding_max(-sliding_max(-blocks.min(axis=1), width), width), 5)
    some = blocks[:: max(len(blocks) // 16, 1)]
    rest = np.median(some)
    swing = np.median(high - low)
    lone = swing > 20 * np.median(np.abs(some - rest))
    # An inductive pulse swings both ways from rest. Unless it passes straight from its trough to its
    # crest, its rising edge is the one from rest.
    two_way = lone and min(np.median(high) - rest, rest - np.median(low)) > swing / 4
    if two_way and not _trough_leads(blocks.ravel(), rest):
        low = np.full_like(low, rest)
    return _at_least(
        low, high, max(PULSES.faintest * (high - low).max(), 10 * np.median(np.abs(np.diff(some))))
    )


def _trough_leads(samples: np.ndarray, rest: float) -> bool:
    """Whether the deepest trough has its crest just after it rather than just before."""
    trough = int(samples.argmin())
    crests = np.flatnonzero(samples - rest > (rest - samples[trough]) / 4)
    return not len(crests) or bool(crests[np.abs(crests - trough).argmin()] > trough)


def _at_least(low: np.ndarray, high: np.ndarray, swing: float) -> Levels:
    """The levels, moved out of the signal's reach where they are less than ``swing`` apart."""
    shut_out = np.where(high - low < swing, 10 * swing, 0).astype(low.dtype)
    return low - shut_out, high + shut_out


# Plain NumPy, so that aligning a small file does not wait for SciPy to load.
def _shifted(values: np.ndarray, width: int) -> np.ndarray:
    """(width, n): each value's neighbours, mirrored at the ends. ``width`` is odd."""
    return sliding_window_view(np.pad(values, width // 2, mode="reflect"), len(values))


def sliding_max(values: np.ndarray, width: int) -> np.ndarray:
    return _shifted(values, width).max(axis=0)


def sliding_mean(values: np.ndarray, width: int) -> np.ndarray:
    return _shifted(values, width).mean(axis=0)


def sliding_median(values: np.ndarray, width: int) -> np.ndarray:
    """By a sorting network, which for a few neighbours is many times faster than `np.median`."""
    rows = list(_shifted(values, width))
    for last in range(width - 1, width // 2 - 1, -1):
        for row in range(last):
            rows[row : row + 2] = np.minimum(rows[row], rows[row + 1]), np.maximum(rows[row], rows[row + 1])
    return rows[width // 2]

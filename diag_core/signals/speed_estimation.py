"""An engine's speed from its sound, vibration or pressure, by a harmonic comb.

A running engine puts a spectral line at every multiple of its cycle rate. Here an *order* is such a multiple,
so a four-cylinder four-stroke fires at order 4. The method has three steps:

1. Resample a window once for each acceleration tried (a chirp transform), so that the lines stay sharp.
2. Measure how far each frequency stands above the noise floor, in the waveform and in band envelopes.
3. For each speed tried, add that up at the orders, with most weight on the firing orders.

`estimate_speed` gives the best speed for one short window. `find_speed_path` scores many windows and
joins them by the Viterbi algorithm, for tacholess order tracking.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from diag_core.engine import Engine
from diag_core.records.record import Channel
from diag_core.signals.streams import Streams, moving_mean, read_evenly, summed_bands, window_streams

DEFAULT_RPM = (250.0, 12_000.0)
"""The speeds that are searched where the rig gives no ``rpm_range``."""
USUAL_RPM = (500.0, 6000.0)
"""Most engines run within these. Outside them the default search asks for stronger evidence."""
LOWEST_RATE_HZ = 200.0
"""A slower channel holds too few orders."""
STEADY_S = (1.1, 4.0)
"""The shortest and the longest stretch that `steady_speed` reads."""
STEADY_SCORE = 8.0
"""Noise and run-ups score under 5, and steady engines from 10 to 35."""
SPEED_MOVES = np.array([-34, -24, -17, -12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12, 17, 24, 34, 48])
"""The accelerations of a path, in speed steps per frame. The fastest doubles the speed in a quarter second."""
GLIDES = 0.08 * np.sinh(np.linspace(-2.2, 2.2, 11))
"""The accelerations of a single window: the relative fall of speed across it, times its length in seconds."""
HOPS = np.log(
    [ratio**sign for ratio in (5 / 4, 4 / 3, 3 / 2, 5 / 3, 2, 5 / 2, 3, 4, 5, 6) for sign in (1, -1)]
)
"""The logs of the ratios between speeds whose lines largely coincide."""
OVERSAMPLING = 4
"""Signals are oversampled this much, so that the nearest sample will do when a window is resampled."""


@dataclass(frozen=True)
class WindowSettings:
    """For `estimate_speed`. The default model's stored features depend on these."""

    speed_step: float = 0.002
    """Between the speeds tried, in natural log. It moves the last order by about the width of a line."""
    range_margin: float = 1.05
    """How far beyond the given range the search goes, since a rig's range is nominal."""
    orders: int = 24
    """Higher orders are smeared by the variation from cycle to cycle."""
    between_weight: float = 0.35
    """Of an order between the firing orders. Such lines come only from differences between the cylinders."""
    usual_cylinders: tuple[int, ...] = (3, 4, 5, 6)
    """Tried where no rig gives the number: those of most road vehicles."""
    rare_speed_weight: float = 0.5
    """With no range given, a speed outside `USUAL_RPM` must fit twice as well, as it may be a subharmonic."""
    padding: int = 4
    """Of the FFT, so that the bin nearest to an order is on its line."""
    floor_hz: float = 16.0
    """The noise floor is averaged over this width, which is several lines at idle."""
    waveform_weight: float = 3.0
    """Against 1 for each envelope. The four envelopes largely repeat each other."""


@dataclass(frozen=True)
class PathSettings:
    """For `find_speed_path`. Costs are in the score's unit: standard deviations of what noise gives."""

    frame_s: float = 0.0625
    """Between the points of a path. It resolves a gear change."""
    speed_step: float = 0.004
    """In natural log. The phase lock refines the speed afterwards."""
    speeds_per_window: int = 87
    """Half an octave of speeds shares one window length."""
    window_s: float = 0.2
    """Short enough for the acceleration to be constant within it."""
    window_cycles: tuple[int, int] = (4, 12)
    """Fewer cycles would not separate the orders, and more would need more accelerations to be tried."""
    chirps_per_e: int = 4
    """Resamplings of a window for each factor of e in acceleration."""
    between_weight: float = 0.23
    """Of an order between the firing orders."""
    envelope_weight: float = 0.6
    """Against 1 for the waveform, whose lines are sharper."""
    bend_cost: float = 1.0
    """Of a change of acceleration, which the flywheel resists."""
    move_cost: float = 0.05
    """Of any acceleration, so that the path holds still where there are no lines."""
    jump_cost: float = 60.0
    """Of a jump to any other speed: more than a second of clear lines."""
    hop_steps: int = 10
    """Speed steps in one frame from which a path may be hopping to a multiple of the speed."""
    saturation: float = 6.0
    """Scores grow slowly beyond this, so that a loud moment cannot pay for a jump to a harmonic."""


WINDOW, PATH = WindowSettings(), PathSettings()


@dataclass(frozen=True)
class SpeedEstimate:
    """The speed in one window."""

    cycle_hz: float
    """Cycles per second in the middle of the window."""
    cylinders: int
    glide: float
    """The relative fall of speed across the window."""
    score: float
    """How far the comb stands out, in standard deviations of the spectrum."""


@dataclass(frozen=True, eq=False)
class SpeedPath:
    """The likeliest speed in each frame."""

    time_s: np.ndarray
    cycle_hz: np.ndarray
    score: np.ndarray
    """How far the engine's lines stand out there, in standard deviations of what noise gives."""

    def turns(self, streams: Streams) -> np.ndarray:
        """(sample,): the cycles completed along the path."""
        cycle_hz = np.interp(streams.time_s, self.time_s, moving_mean(self.cycle_hz, 3))
        return np.cumsum(cycle_hz) / streams.rate_hz


def cycle_range_hz(rpm_range: tuple[float, float] | None = None, cycle_deg: float = 720) -> np.ndarray:
    """The lowest and the highest cycle rate of a range of speeds, by default `DEFAULT_RPM`."""
    return np.array(rpm_range or DEFAULT_RPM) * 6 / cycle_deg


def estimate_speed(
    streams: Streams, low_hz: float, high_hz: float, cylinders: Sequence[int] = (), *, steady: bool = False
) -> SpeedEstimate:
    """The speed and acceleration whose orders best fit the lines of one short window.

    There is always an answer, even for noise: `SpeedEstimate.score` says how good it is.

    Parameters
    ----------
    streams : Streams
        The window, from `window_streams`. One to four seconds work best.
    low_hz, high_hz : float
        The range of cycle rates to search.
    cylinders : sequence of int, optional
        The numbers of evenly firing cylinders to try. By default 3 to 6.
    steady : bool
        Try no acceleration, so that a changing speed gives a low score.

    Returns
    -------
    SpeedEstimate

    Examples
    --------
    >>> firing = np.sin(2 * np.pi * 28 * np.arange(16_000) / 8000) ** 63
    >>> noisy = firing + 0.05 * np.random.default_rng(0).normal(size=16_000)
    >>> round(estimate_speed(window_streams(noisy, 8000), 5, 10, [4]).cycle_hz, 1)
    7.0
    """
    points = streams.values.shape[1]
    window_s = points / streams.rate_hz
    size = WINDOW.padding * points
    bins_per_hz = size / streams.rate_hz
    floor_bins = int(WINDOW.floor_hz * bins_per_hz)
    glides = np.zeros(1) if steady else GLIDES / max(window_s, 1)
    signals = (
        streams.values if steady else scipy.fft.irfft(scipy.fft.rfft(streams.values), OVERSAMPLING * points)
    )
    # SciPy's are faster, but loading them would take longer than all the quality checks that ask for ``steady``.
    rfft, smooth = (np.fft.rfft, _local_mean) if steady else (scipy.fft.rfft, moving_mean)
    windows = _Windows(
        signals, np.array([window_s / 2]), signals.shape[1] / window_s, window_s, points, size, rfft
    )
    floor = np.log(2) + smooth(np.log(windows.steady_power + 1e-12), floor_bins)
    shares = np.r_[WINDOW.waveform_weight, np.ones(len(signals) - 1)]
    lines = np.concatenate(windows.line_strength(-glides / window_s, floor, shares))
    lines -= smooth(lines, floor_bins)

    speeds_hz, prior = _speeds_to_try(low_hz, high_hz)
    counts = cylinders or WINDOW.usual_cylinders
    weights = np.array(
        [_order_weights(np.arange(n) / n, WINDOW.orders, WINDOW.between_weight) for n in counts]
    )
    weights = (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)
    teeth = np.rint(np.outer(speeds_hz * bins_per_hz, np.arange(1, WINDOW.orders + 1))).astype(int)
    scores = np.pad(lines, ((0, 0), (0, 1))).take(teeth, axis=1, mode="clip") @ weights.T
    best = glide, speed, count = np.unravel_index((scores * prior[:, None]).argmax(), scores.shape)
    score = scores[best] / (lines[glide].std() + 1e-12)
    return SpeedEstimate(float(speeds_hz[speed]), counts[count], float(glides[glide]), float(score))


def steady_speed(
    channel: Channel, range_hz: Sequence[float], cylinders: Sequence[int]
) -> SpeedEstimate | None:
    """`estimate_speed` for the middle of a channel, or None unless it clearly holds one steady speed."""
    duration_s = channel.duration_s or 0
    if channel.rate_hz is None or channel.rate_hz < LOWEST_RATE_HZ or duration_s < STEADY_S[0]:
        return None
    start_s = channel.start_s + max(duration_s - STEADY_S[1], 0) / 2
    samples, _, rate_hz = read_evenly(channel, start_s, start_s + min(duration_s, STEADY_S[1]))
    samples = samples[: int(STEADY_S[1] * rate_hz)] - samples.mean()
    if samples.min() == samples.max():
        return None
    streams = window_streams((samples / np.abs(samples).max()).astype(np.float32), rate_hz)
    found = estimate_speed(streams, range_hz[0], range_hz[1], cylinders, steady=True)
    return found if found.score >= STEADY_SCORE else None


def _local_mean(values: np.ndarray, width: int) -> np.ndarray:
    """`moving_mean` along the last axis in plain NumPy."""
    half = width // 2
    sums = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(half + 1, half)], "symmetric").cumsum(-1, float)
    return ((sums[..., 2 * half + 1 :] - sums[..., : -2 * half - 1]) / (2 * half + 1)).astype(values.dtype)


def _speeds_to_try(low_hz: float, high_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Cycle rates that cover a range, and the weight of each one's score.

    A range as wide as the default one says nothing about the engine, so its ends count for less.
    """
    ends = np.array([low_hz / WINDOW.range_margin, high_hz * WINDOW.range_margin])
    unguided = high_hz / low_hz > 0.99 * DEFAULT_RPM[1] / DEFAULT_RPM[0]
    usual = ends * np.divide(USUAL_RPM, DEFAULT_RPM) if unguided else ends
    first, stop = np.ceil(np.log(ends / usual[0]) / WINDOW.speed_step)
    speeds_hz = usual[0] * np.exp(np.arange(first, stop) * WINDOW.speed_step)
    rare = (speeds_hz < usual[0]) | (speeds_hz > usual[1])
    return speeds_hz, np.where(rare, WINDOW.rare_speed_weight, 1).astype(np.float32)


def find_speed_path(
    streams: Streams, engine: Engine, low_hz: float, high_hz: float, orders: int | None = None
) -> SpeedPath:
    """The best path through the cycle rates from ``low_hz`` to ``high_hz``, in streams from `whitened_streams`.

    The comb has ``orders`` teeth, by default enough for six firing lines and at least 40.
    """
    time_s = np.arange(0, streams.time_s[-1] + PATH.frame_s, PATH.frame_s)
    speeds_hz = np.exp(np.arange(np.log(low_hz), np.log(high_hz), PATH.speed_step))
    orders = orders or max(40, 6 * engine.cylinders)
    size = 64 * scipy.fft.next_fast_len(int(streams.values.shape[1] + streams.rate_hz) // 64, real=True)
    spectra = scipy.fft.rfft(summed_bands(streams), size)
    groups = np.array_split(speeds_hz, -(-len(speeds_hz) // PATH.speeds_per_window))
    scores = np.concatenate(
        [_frame_scores(spectra, size / streams.rate_hz, engine, group, time_s, orders) for group in groups],
        axis=2,
    )
    moves, speeds = _viterbi(scores)
    on_path = scores[np.arange(len(time_s)), moves, speeds]
    steps, on_path = _without_hops(speeds, on_path, scores.max(axis=1))
    return SpeedPath(time_s, low_hz * np.exp(steps * PATH.speed_step), on_path)


@dataclass(frozen=True, eq=False)
class _Windows:
    """Tapered windows of ``signals`` (stream, sample), each read at ``points`` even steps of crank angle."""

    signals: np.ndarray
    centres_s: np.ndarray
    rate_hz: float
    window_s: float
    points: int
    fft_size: int
    rfft: Callable[[np.ndarray, int], np.ndarray]
    bins: int | None = None

    def power(self, chirp: float) -> np.ndarray:
        """(stream, window, bin), if the log of the speed rises by ``chirp`` per second."""
        even_s = (np.arange(self.points) / self.points - 0.5) * self.window_s
        stretched_s = np.log1p(chirp * even_s) / chirp if chirp else even_s
        centres, offsets = (np.rint(s * self.rate_hz).astype(np.int32) for s in (self.centres_s, stretched_s))
        frames = self.signals.take(centres[:, None] + offsets, axis=1, mode="clip")
        frames *= np.cos(np.pi * even_s / self.window_s).astype(np.float32)
        return np.square(np.abs(self.rfft(frames, self.fft_size)[..., : self.bins]))

    @cached_property
    def steady_power(self) -> np.ndarray:
        return self.power(0.0)

    def line_strength(
        self, chirps: Iterable[float], log_floor: np.ndarray, shares: np.ndarray
    ) -> list[np.ndarray]:
        """For each chirp, (window, bin): log(1 + power / floor), summed over the streams by their ``shares``.

        The floor is about twice the noise, so a weak line counts by its power and a strong one by its log.
        """
        log_floor, shares = log_floor.astype(np.float32), shares.astype(np.float32)
        floor = np.exp(log_floor)
        powers = (self.power(chirp) if chirp else self.steady_power for chirp in chirps)
        return [np.tensordot(shares, np.log(floor + power) - log_floor, 1) for power in powers]


def _order_weights(firing_turns: np.ndarray, count: int, between: float | np.ndarray) -> np.ndarray:
    """How strong a line is expected at orders 1 to ``count``, if the cylinders fire at these parts of a cycle."""
    firing = _coherence(firing_turns, count)
    weights = firing + between * (1 - firing)
    return weights / np.sqrt(np.maximum(np.arange(1, count + 1) / len(firing_turns), 1))


def _coherence(firing_turns: np.ndarray, count: int) -> np.ndarray:
    """(order,): how far equal cylinders add up at each order, from 0 to 1."""
    return np.abs(np.exp(2j * np.pi * np.outer(np.arange(1, count + 1), firing_turns)).mean(axis=1))


def _frame_scores(
    spectra: np.ndarray, span_s: float, engine: Engine, speeds_hz: np.ndarray, time_s: np.ndarray, orders: int
) -> np.ndarray:
    """(frame, move, speed), for speeds near enough to share a window. ``spectra`` cover ``span_s``."""
    centre_hz = np.sqrt(speeds_hz[0] * speeds_hz[-1])
    cycles = int(np.clip(PATH.window_s * centre_hz, *PATH.window_cycles))
    window_s = cycles / centre_hz
    top_hz = min(orders * centre_hz, 0.9 * spectra.shape[1] / span_s)
    points, bins = scipy.fft.next_fast_len(int(2.2 * top_hz * window_s), real=True), int(top_hz * window_s)
    size = scipy.fft.next_fast_len(int(OVERSAMPLING * points / window_s * span_s), real=True)
    rate_hz = size / span_s
    reach = int(2 * window_s * rate_hz)
    signals = np.pad(scipy.fft.irfft(spectra[:, : int(top_hz * span_s)], size), ((0, 0), (reach, reach)))
    centres_s = np.linspace(0, time_s[-1], int(time_s[-1] / max(window_s / 2.5, PATH.frame_s)) + 2)
    windows = _Windows(
        signals, centres_s + reach / rate_hz, rate_hz, window_s, points, points, scipy.fft.rfft, bins
    )

    steady = windows.steady_power
    floor = 1.2 + moving_mean(moving_mean(np.log(steady + 1e-4 * steady.mean()), 4 * cycles), 3, axis=1)
    shares = np.array([1, PATH.envelope_weight, PATH.envelope_weight])[: len(signals)]
    chirps, nearest, firsts = _chirps(window_s, cycles)
    comb = _comb_matrix(engine, speeds_hz * window_s, steady.shape[-1])
    lines = windows.line_strength(chirps, floor, shares / np.linalg.norm(shares))
    scores = np.stack([strength @ comb for strength in lines], axis=1)
    scores = np.maximum(scores[:, nearest], np.maximum.reduceat(scores, firsts, axis=1))
    scores = PATH.saturation * np.arcsinh(scores / PATH.saturation)
    place = np.interp(time_s, centres_s, np.arange(len(centres_s)))
    before = np.minimum(place.astype(int), len(centres_s) - 2)
    late = (place - before).astype(np.float32)[:, None, None]
    return scores[before] * (1 - late) + scores[before + 1] * late


def _chirps(window_s: float, cycles: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rates of log speed that a window tells apart, and each move's nearest and first among them."""
    scale = 0.14 * PATH.chirps_per_e / cycles / window_s
    wanted = np.clip(SPEED_MOVES * PATH.speed_step / PATH.frame_s, -1.2 / window_s, 1.2 / window_s)
    steps = np.rint(PATH.chirps_per_e * np.arcsinh(wanted / scale)).astype(int)
    nearest = steps - steps[0]
    firsts = np.r_[0, (nearest[:-1] + nearest[1:] + 1) // 2]
    return scale * np.sinh(np.arange(steps[0], steps[-1] + 1) / PATH.chirps_per_e), nearest, firsts


def _comb_matrix(engine: Engine, spacings: np.ndarray, bins: int) -> np.ndarray:
    """(bin, speed): teeth on the orders, ``spacings`` bins apart, and troughs halfway between them.

    A matrix scores thousands of windows in one product. The troughs, and no weight on the orders halfway
    between firing orders, keep a path from following twice or half the speed for a while.
    """
    order = np.arange(bins)[:, None] / spacings
    count = int(bins / spacings[-1] - 0.5)
    even_deg = np.arange(engine.cylinders) * engine.cycle_deg / engine.cylinders
    turns = np.array(engine.firing_angles_deg or even_deg) / engine.cycle_deg
    halfway = _coherence(2 * turns, count)
    weights = np.pad(_order_weights(turns, count, PATH.between_weight * (1 - halfway)), (1, bins))
    nearest, below = np.rint(order).astype(int), order.astype(int)
    teeth = weights[nearest] * np.exp(-(((order - nearest) * spacings) ** 2))
    troughs = (weights[below] + weights[below + 1]) / 2 * np.exp(-(((order - below - 0.5) * spacings) ** 2))
    comb = teeth - troughs * teeth.sum(axis=0) / troughs.sum(axis=0)
    return (comb / (0.5 * np.linalg.norm(comb, axis=0))).astype(np.float32)


def _without_hops(
    speeds: np.ndarray, on_path: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A path's speed steps and scores, with each hop from one multiple of the speed to another undone.

    A hop looks like a gear change, but the lines that the path left run on. ``scores`` is (frame, speed).
    """
    steps, on_path, scale = speeds.astype(float), on_path.copy(), np.zeros(len(speeds))
    rapid = np.abs(np.diff(speeds)) >= PATH.hop_steps
    for (span,) in scipy.ndimage.find_objects(scipy.ndimage.label(moving_mean(1.0 * rapid, 3) > 0.1)[0]):
        first, last = span.start, span.stop
        if first < 2 or last > len(speeds) - 3:
            continue
        slope = (speeds[first] - speeds[first - 2] + speeds[last + 2] - speeds[last]) / 4
        leap = speeds[last] - speeds[first] - slope * (last - first)
        hop = HOPS[np.abs(HOPS / PATH.speed_step - leap).argmin()] / PATH.speed_step
        frames = np.arange(first, last + 1)
        bridge = np.linspace(speeds[first], speeds[last] - hop, len(frames))
        on_bridge = scores[
            frames[:, None],
            np.clip(np.rint(bridge).astype(int)[:, None] + [-1, 0, 1], 0, scores.shape[1] - 1),
        ].max(axis=1)
        if abs(leap - hop) < PATH.hop_steps and on_bridge[1:-1].mean() > max(on_path[frames[1:-1]].mean(), 2):
            steps[frames], on_path[frames] = bridge, on_bridge
            scale[last + 1 :] -= hop
    # The multiple that was followed for longest stays, since it has the best lines.
    return steps + scale - np.quantile(scale, 0.5, method="nearest"), on_path


def _viterbi(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The move and the speed in each frame of the best path through ``scores`` (frame, move, speed)."""
    frames, moves, speeds = scores.shape
    bend = np.arcsinh(SPEED_MOVES / 2, dtype=np.float32)
    turns = PATH.bend_cost * np.abs(bend[:, None] - bend)
    totals = scores - PATH.move_cost * np.abs(bend[:, None])
    for frame in range(1, frames):
        last = totals[frame - 1]
        last -= last.max()
        reached = np.full((moves, speeds), -PATH.jump_cost, dtype=np.float32)
        turned = last.copy()
        for row in range(1, moves):
            np.maximum(turned[row], turned[row - 1] - turns[row, row - 1], out=turned[row])
        for row in range(moves - 2, -1, -1):
            np.maximum(turned[row], turned[row + 1] - turns[row, row + 1], out=turned[row])
        for row, move in enumerate(SPEED_MOVES.tolist()):
            span = max(speeds - abs(move), 0)
            reached[row, max(move, 0) :][:span] = turned[row, max(-move, 0) :][:span]
        totals[frame] += np.maximum(reached, -PATH.jump_cost)

    path = np.empty((2, frames), dtype=int)
    path[:, -1] = np.unravel_index(totals[-1].argmax(), (moves, speeds))
    for frame in range(frames - 2, -1, -1):
        row, speed = path[:, frame + 1]
        speed -= SPEED_MOVES[row]
        options = totals[frame, :, np.clip(speed, 0, speeds - 1)] - turns[row]
        if 0 <= speed < speeds and options.max() > -PATH.jump_cost:
            path[:, frame] = options.argmax(), speed
        else:
            path[:, frame] = np.unravel_index(totals[frame].argmax(), (moves, speeds))
    return path[0], path[1]

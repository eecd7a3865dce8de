"""The speed of an engine through a recording: harmonic comb scores, joined by the Viterbi algorithm."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from diag_core.engine import Engine
from diag_core.signals.comb import OVERSAMPLING, ChirpWindows, coherence, order_weights
from diag_core.signals.streams import Streams, moving_mean, summed_bands

SPEED_MOVES = np.array([-34, -24, -17, -12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12, 17, 24, 34, 48])
"""The accelerations of a path, in speed steps per frame. The fastest doubles the speed in a quarter second."""
HOPS = np.log(
    [ratio**sign for ratio in (5 / 4, 4 / 3, 3 / 2, 5 / 3, 2, 5 / 2, 3, 4, 5, 6) for sign in (1, -1)]
)
"""The logs of the ratios between speeds whose lines largely coincide."""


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


PATH = PathSettings()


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
    windows = ChirpWindows(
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
    halfway = coherence(2 * turns, count)
    weights = np.pad(order_weights(turns, count, PATH.between_weight * (1 - halfway)), (1, bins))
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
    reach = int(np.abs(SPEED_MOVES).max())
    padded = np.full((moves, speeds + 2 * reach), -np.inf, dtype=np.float32)
    turned = padded[:, reach:-reach]
    sources = np.arange(moves)[:, None] * padded.shape[1] + reach + np.arange(speeds) - SPEED_MOVES[:, None]
    rows, costs = list(turned), np.diagonal(turns, 1).tolist()
    sweep = [(rows[n + 1], rows[n], cost) for n, cost in enumerate(costs)]
    sweep += [(before, row, cost) for row, before, cost in reversed(sweep)]
    for last, total in pairwise(totals):
        last -= last.max()
        turned[:] = last
        for row, neighbour, cost in sweep:
            np.maximum(row, neighbour - cost, out=row)
        total += np.maximum(padded.take(sources), -PATH.jump_cost)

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

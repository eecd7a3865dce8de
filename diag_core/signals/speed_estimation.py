"""How well each speed and acceleration explains the lines of the spectrum, and the best path through them.

Speed is the cycle rate in hertz, and an order here is a multiple of it: a four-cylinder four-stroke fires
at order 4. Each half octave of speed has its own window, a few cycles long, which is stretched once for
each acceleration so that the lines of a fast run-up stay sharp.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from diag_core.engine import Engine
from diag_core.signals.streams import Streams, moving_mean

FRAME_S = 0.0625
SPEED_STEP = 0.004
"""The spacing of the speeds tried, in natural log."""
MOVES = np.array([-34, -24, -17, -12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12, 17, 24, 34, 48])
"""The accelerations tried, in speed steps a frame. The fastest doubles the speed in a quarter second."""
SPEEDS_A_WINDOW = 87
"""Half an octave."""
WINDOW_S = 0.2
WINDOW_CYCLES = (4, 12)
OVERSAMPLING = 4
RUNGS = 4
"""Stretches of a window for each factor of e in acceleration."""
TURN_COST = 1.0
MOVE_COST = 0.05
JUMP_COST = 60.0
"""What a path pays to change its acceleration, to accelerate at all, and to leap to any other speed."""
SATURATION = 6.0
"""Scores grow slowly beyond this, so that a loud moment cannot pay for a leap to a harmonic."""
ENVELOPE_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class SpeedPath:
    """The likeliest speed in each frame."""

    time_s: np.ndarray
    cycle_hz: np.ndarray
    score: np.ndarray
    """How far the engine's lines stand out there, in standard deviations of what noise gives."""

    def turns(self, streams: Streams) -> np.ndarray:
        """(sample,): the cycles done along the path."""
        return (
            np.cumsum(np.interp(streams.time_s, self.time_s, moving_mean(self.cycle_hz, 3))) / streams.rate_hz
        )


def _order_weights(engine: Engine, count: int) -> np.ndarray:
    """How much a line is expected at each of the orders 1 to ``count``, from how the engine fires.

    Orders halfway between firing orders get nothing, since twice the speed would put firing lines there.
    """
    orders = np.arange(1, count + 1)
    even_deg = np.arange(engine.cylinders) * engine.cycle_deg / engine.cylinders
    phases = 2 * np.pi * np.array(engine.firing_angles_deg or even_deg) / engine.cycle_deg
    firing = np.abs(np.exp(1j * np.outer(orders, phases)).mean(axis=1))
    between = np.abs(np.exp(2j * np.outer(orders, phases)).mean(axis=1)) * (1 - firing)
    return (firing + 0.3 * (1 - between)) / np.sqrt(np.maximum(orders / engine.cylinders, 1))


def find_speed(streams: Streams, engine: Engine, low_hz: float, high_hz: float) -> SpeedPath:
    """The best path through the cycle rates from ``low_hz`` to ``high_hz``."""
    time_s = np.arange(0, streams.time_s[-1] + FRAME_S, FRAME_S)
    speeds_hz = np.exp(np.arange(np.log(low_hz), np.log(high_hz), SPEED_STEP))
    envelopes = [group.sum(axis=0) for group in (streams.values[1:3], streams.values[3:]) if len(group)]
    size = 64 * fft.next_fast_len(int(streams.values.shape[1] + streams.rate_hz) // 64, real=True)
    spectra = fft.rfft(np.array([streams.values[0], *envelopes]), size)
    groups = np.array_split(speeds_hz, -(-len(speeds_hz) // SPEEDS_A_WINDOW))
    scores = np.concatenate(
        [_scores(spectra, size / streams.rate_hz, engine, group, time_s) for group in groups], axis=2
    )
    moves, speeds = _best_path(scores)
    return SpeedPath(time_s, speeds_hz[speeds], scores[np.arange(len(time_s)), moves, speeds])


def _scores(
    spectra: np.ndarray, span_s: float, engine: Engine, speeds_hz: np.ndarray, time_s: np.ndarray
) -> np.ndarray:
    """(frame, move, speed) for speeds near enough to share a window. ``spectra`` cover ``span_s``."""
    centre_hz = np.sqrt(speeds_hz[0] * speeds_hz[-1])
    cycles = int(np.clip(WINDOW_S * centre_hz, *WINDOW_CYCLES))
    window_s = cycles / centre_hz
    top_hz = min(max(40, 6 * engine.cylinders) * centre_hz, 0.9 * spectra.shape[1] / span_s)
    points = fft.next_fast_len(int(2.2 * top_hz * window_s), real=True)
    size = fft.next_fast_len(int(OVERSAMPLING * points / window_s * span_s), real=True)
    signals = fft.irfft(spectra[:, : int(top_hz * span_s)], size)
    rate_hz = size / span_s

    centres_s = np.linspace(0, time_s[-1], int(time_s[-1] / max(window_s / 2.5, FRAME_S)) + 2)
    reach = int(2 * window_s * rate_hz)
    signals = np.pad(signals, ((0, 0), (reach, reach)))
    centres = reach + (centres_s * rate_hz).astype(np.int32)[:, None]
    even_s = (np.arange(points) / points - 0.5) * window_s
    taper = np.cos(np.pi * even_s / window_s).astype(np.float32)

    def power(chirp: float) -> np.ndarray:
        """(stream, window, bin) where the log of speed rises by ``chirp`` a second."""
        stretched_s = np.log1p(chirp * even_s) / chirp if chirp else even_s
        frames = np.take(signals, centres + np.rint(stretched_s * rate_hz).astype(np.int32), axis=1)
        frames *= taper
        return np.square(np.abs(fft.rfft(frames)[..., : int(top_hz * window_s)]))

    steady = power(0.0)
    level = 1.2 + moving_mean(moving_mean(np.log(steady + 1e-4 * steady.mean()), 4 * cycles), 3, axis=1)
    floor = np.exp(level)  # about twice the noise: weaker lines count by their power, stronger by its log
    comb = _comb(engine, speeds_hz * window_s, steady.shape[-1])
    chirps, nearest, firsts = _chirps(window_s, cycles)
    shares = np.array([1, ENVELOPE_SHARE, ENVELOPE_SHARE], dtype=np.float32)[: len(signals)]
    shares /= np.linalg.norm(shares)
    scores = np.stack(
        [
            np.tensordot(shares, np.log(floor + (power(chirp) if chirp else steady)) - level, 1) @ comb
            for chirp in chirps
        ],
        axis=1,
    )
    scores = np.maximum(scores[:, nearest], np.maximum.reduceat(scores, firsts, axis=1))
    scores = SATURATION * np.arcsinh(scores / SATURATION)
    place = np.interp(time_s, centres_s, np.arange(len(centres_s)))
    before = np.minimum(place.astype(int), len(centres_s) - 2)
    late = (place - before).astype(np.float32)[:, None, None]
    return scores[before] * (1 - late) + scores[before + 1] * late


def _chirps(window_s: float, cycles: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rates of log speed that a window tells apart, and each move's nearest and first among them."""
    scale = 0.14 * RUNGS / cycles / window_s
    wanted = np.clip(MOVES * SPEED_STEP / FRAME_S, -1.2 / window_s, 1.2 / window_s)
    rungs = np.rint(RUNGS * np.arcsinh(wanted / scale)).astype(int)
    nearest = rungs - rungs[0]
    firsts = np.r_[0, (nearest[:-1] + nearest[1:] + 1) // 2]
    return scale * np.sinh(np.arange(rungs[0], rungs[-1] + 1) / RUNGS), nearest, firsts


def _comb(engine: Engine, spacings: np.ndarray, bins: int) -> np.ndarray:
    """(bin, speed): teeth on the orders, ``spacings`` bins apart, and troughs halfway between them."""
    order = np.arange(bins)[:, None] / spacings
    count = int(bins / spacings[-1] - 0.5)
    weights = np.pad(_order_weights(engine, count), (1, bins))
    nearest, below = np.rint(order).astype(int), order.astype(int)
    teeth = weights[nearest] * np.exp(-(((order - nearest) * spacings) ** 2))
    troughs = (weights[below] + weights[below + 1]) / 2 * np.exp(-(((order - below - 0.5) * spacings) ** 2))
    comb = teeth - troughs * teeth.sum(axis=0) / troughs.sum(axis=0)
    return (comb / (0.5 * np.linalg.norm(comb, axis=0))).astype(np.float32)


def _best_path(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Viterbi over ``scores`` (frame, move, speed): the move and the speed of each frame."""
    frames, moves, speeds = scores.shape
    bend = np.arcsinh(MOVES / 2, dtype=np.float32)
    turns = TURN_COST * np.abs(bend[:, None] - bend)
    totals = scores - MOVE_COST * np.abs(bend[:, None])
    for frame in range(1, frames):
        last = totals[frame - 1]
        last -= last.max()
        reached = np.full((moves, speeds), -JUMP_COST, dtype=np.float32)
        turned = last.copy()
        for row in range(1, moves):
            np.maximum(turned[row], turned[row - 1] - turns[row, row - 1], out=turned[row])
        for row in range(moves - 2, -1, -1):
            np.maximum(turned[row], turned[row + 1] - turns[row, row + 1], out=turned[row])
        for row, move in enumerate(MOVES.tolist()):
            span = max(speeds - abs(move), 0)
            reached[row, max(move, 0) :][:span] = turned[row, max(-move, 0) :][:span]
        totals[frame] += np.maximum(reached, -JUMP_COST)

    path = np.empty((2, frames), dtype=int)
    path[:, -1] = np.unravel_index(totals[-1].argmax(), (moves, speeds))
    for frame in range(frames - 2, -1, -1):
        row, speed = path[:, frame + 1]
        speed -= MOVES[row]
        options = totals[frame, :, np.clip(speed, 0, speeds - 1)] - turns[row]
        if 0 <= speed < speeds and options.max() > -JUMP_COST:
            path[:, frame] = options.argmax(), speed
        else:
            path[:, frame] = np.unravel_index(totals[frame].argmax(), (moves, speeds))
    return path[0], path[1]

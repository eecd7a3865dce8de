"""How late echoes and resonances make the angle, measured in a run-up.

A room and a structure hold a sound for some milliseconds, so a tracker follows the engine a little late. At one
speed that is a constant angle, and harmless. In a run-up it is an angle that grows with the speed.

A run-up also reveals it. Each order sweeps a range of frequencies, as the test signal of a room acoustician does,
so its Fourier transform over speed is the energy of the impulse response against time. Nothing arrives before the
direct sound. The delay is therefore the time from the start of that response to where the tracker put it.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from diag_core.signals.streams import Streams
from diag_core.signals.tacholess.phase_lock import cycle_orders


@dataclass(frozen=True)
class EchoSettings:
    """Which responses are fitted."""

    least_sweep_hz: float = 2.0
    """Of the cycle rate: 240 rpm. A smaller sweep resolves no delay, and a delay then moves the angle little."""
    step_s: float = 0.0005
    """Between the times at which the response is found."""
    span_s: tuple[float, float] = (-0.075, 0.03)
    """Of those times, from the tracked angle. A hard-walled cell delays it by up to 50 ms."""
    order_edges: tuple[int, ...] = (6, 12, 17, 24, 34, 48, 68, 96, 136)
    """Orders are pooled by half octaves, within which they resolve time about equally."""
    shapes: tuple[tuple[float, float], ...] = (
        (0.002, 0.5),
        (0.003, 0),
        (0.01, 0),
        (0.01, 0.25),
        (0.04, 0.05),
    )
    """The time constant of the echoes' energy in seconds, and the direct sound's share of the energy."""
    most_speeds: int = 200
    """Cycles are pooled into at most this many speeds."""
    least_delay_s: float = 0.002
    """A shorter delay is left to the phase lock, which is then the more exact."""
    least_gain: float = 0.008
    """In log likelihood for each value, against no response. Noise gives 0.001."""


ECHO = EchoSettings()


def echo_delay_s(streams: Streams, turns: np.ndarray, heard: np.ndarray) -> float:
    """By how long ``turns`` lags the direct sound, or 0 where that cannot be measured."""
    places = np.arange(np.floor(turns[0]), np.ceil(turns[-1]) + 1)
    kept = (np.interp(places, turns, heard, left=0, right=0) > 0.5).astype(int)
    kept = kept[1:] + kept[:-1] == 2
    cycle_hz = 1 / np.diff(np.interp(places, turns, streams.time_s))[kept]
    if len(cycle_hz) < 20 or np.ptp(np.percentile(cycle_hz, [5, 95])) < ECHO.least_sweep_hz:
        return 0.0
    time_s = np.arange(*ECHO.span_s, ECHO.step_s)
    energy, kernels, weights = _responses(cycle_orders(streams, turns)[0][kept], cycle_hz, time_s)
    costs = _misfits(energy, kernels)
    # The waveform and the envelopes have responses of their own shapes, which start together.
    total = (
        sum(np.tensordot(costs[:, n::2], weights[n::2], (1, 0)).min(axis=0) for n in (0, 1)) / weights.sum()
    )
    best = int(np.argmin(total))
    flat = weights @ (np.log(energy.mean(axis=1)) + 1) / weights.sum()
    if not 0 < best < len(total) - 1 or flat - total[best] < ECHO.least_gain:
        return 0.0
    before, least, after = total[best - 1 : best + 2]
    delay_s = -(time_s[best] + ECHO.step_s * (before - after) / (2 * (before - 2 * least + after) + 1e-12))
    return float(delay_s)


def advanced(streams: Streams, turns: np.ndarray, delay_s: float) -> np.ndarray:
    """``turns`` as it will be ``delay_s`` later. The speed at each end is carried past it."""
    time_s, tail = streams.time_s, int(0.1 * streams.rate_hz)
    first_hz, last_hz = (
        np.ptp(end) * streams.rate_hz / tail for end in (turns[: tail + 1], turns[-tail - 1 :])
    )
    return np.interp(
        time_s + delay_s,
        np.r_[-1, time_s, time_s[-1] + 1],
        np.r_[turns[0] - first_hz, turns, turns[-1] + last_hz],
    )


def _responses(
    lines: np.ndarray, cycle_hz: np.ndarray, time_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From ``lines`` (cycle, stream, order), rows that alternate between the waveform and the envelopes.

    For each row: the energy at ``time_s``, what a single click would give at each lag, and the weight of the row.
    """
    lines = lines[..., : ECHO.order_edges[-1]]
    lines = lines / np.sqrt(np.mean(np.abs(lines) ** 2, axis=0) + 1e-9)
    ranked = np.argsort(cycle_hz)
    starts = np.unique(np.linspace(0, len(ranked), ECHO.most_speeds, endpoint=False).astype(int))
    counts = np.diff(starts, append=len(ranked))
    speeds_hz = np.add.reduceat(cycle_hz[ranked], starts) / counts
    # Every hertz of the sweep counts alike, however long the engine stayed there, but for a taper at the ends.
    widths_hz = np.gradient(ndimage.uniform_filter1d(speeds_hz, 5, mode="nearest"))
    taper = np.sin(np.pi * (0.06 + 0.88 * (speeds_hz - speeds_hz[0]) / np.ptp(speeds_hz))) ** 0.5
    taper *= np.minimum(widths_hz, 3 * widths_hz.mean())
    taper = (taper / np.linalg.norm(taper / np.sqrt(counts))).astype(np.float32)
    means = np.add.reduceat(lines[ranked], starts) * (taper / counts)[:, None, None].astype(np.float32)

    zero = int(np.abs(time_s).argmin())
    turn = np.exp(2j * np.pi * np.outer(time_s, speeds_hz - speeds_hz.mean())).astype(np.complex64)
    rotation, energy, kernels, weights = turn ** ECHO.order_edges[0], [], [], []
    for low, high in pairwise(np.unique(np.minimum(ECHO.order_edges, lines.shape[-1])).tolist()):
        power, click = np.zeros((len(time_s), lines.shape[1])), np.zeros(len(time_s))
        for order in range(low, high):
            power += np.abs(rotation @ means[:, :, order]) ** 2 / (high - low)
            click += np.abs(rotation @ taper) ** 2
            rotation *= turn
        half = click[zero::-1][:60]
        energy += [power[:, 0], power[:, min(1, power.shape[1] - 1) :].mean(axis=1)]
        kernels += 2 * [np.r_[half[:0:-1], half] / (2 * half.sum() - half[0])]
        weights += [(high - low) * low, 2 * (high - low) * low]  # a high order resolves more separate times
    return np.array(energy, np.float32) + 1e-6, np.array(kernels), np.array(weights, float)


def _misfits(energy: np.ndarray, kernels: np.ndarray) -> np.ndarray:
    """(shape, row, start): the negative log likelihood of ``energy`` (row, time), for a response that starts then."""
    count = energy.shape[1]
    after_s = np.arange(1 - count, count) * ECHO.step_s
    measured, floor = energy[:, None], np.percentile(energy, 10, axis=1).astype(np.float32)[:, None, None]
    costs = []
    for decay_s, direct in ECHO.shapes:
        shape = np.exp(-np.maximum(after_s, 0) / decay_s) * (after_s >= 0)
        shape = (1 - direct) * shape / shape.sum() + direct * (after_s == 0)
        seen = np.array([np.convolve(shape, kernel, "same") for kernel in kernels], np.float32)
        models = sliding_window_view(seen, count, axis=1)[:, ::-1]
        models = models - models.mean(axis=2, keepdims=True)
        gain = np.maximum(models @ energy[..., None], 0) / (
            np.einsum("rst,rst->rs", models, models)[..., None] + 1e-12
        )
        fitted = np.maximum(gain * models + measured.mean(axis=2, keepdims=True), floor)
        costs.append((np.log(fitted) + measured / fitted).mean(axis=2))
    return np.array(costs)

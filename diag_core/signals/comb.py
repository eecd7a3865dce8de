"""The harmonic comb that every speed estimate rests on.

A running engine puts a spectral line at every multiple of its cycle rate. Here an *order* is such a multiple,
so a four-cylinder four-stroke fires at order 4. The method has three steps:

1. Resample a window once for each acceleration tried (a chirp transform), so that the lines stay sharp.
2. Measure how far each frequency stands above the noise floor, in the waveform and in band envelopes.
3. For each speed tried, add that up at the orders, with most weight on the firing orders.

`speed_estimation` does this for one short window. `tacholess.speed_path` does it for many, and joins them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

OVERSAMPLING = 4
"""Signals are oversampled this much, so that the nearest sample will do when a window is resampled."""


@dataclass(frozen=True, eq=False)
class ChirpWindows:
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


def order_weights(firing_turns: np.ndarray, count: int, between: float | np.ndarray) -> np.ndarray:
    """How strong a line is expected at orders 1 to ``count``, if the cylinders fire at these parts of a cycle."""
    firing = coherence(firing_turns, count)
    weights = firing + between * (1 - firing)
    return weights / np.sqrt(np.maximum(np.arange(1, count + 1) / len(firing_turns), 1))


def coherence(firing_turns: np.ndarray, count: int) -> np.ndarray:
    """(order,): how far equal cylinders add up at each order, from 0 to 1."""
    return np.abs(np.exp(2j * np.pi * np.outer(np.arange(1, count + 1), firing_turns)).mean(axis=1))

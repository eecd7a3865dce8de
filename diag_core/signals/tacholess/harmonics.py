"""The order spectrum along a speed path: the lines from which the cycle and the cylinder count are read."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from diag_core.signals.streams import Streams
from diag_core.signals.tacholess.phase_lock import cycle_points, resample_by_cycle

PADDING = 4


@dataclass(frozen=True)
class HarmonicSettings:
    """How the spacing of the lines is judged."""

    window_cycles: int = 24
    """In each spectrum. Enough to resolve lines at a sixth of the path's rate."""
    top_order: int = 64
    """Higher orders are smeared by the variation from cycle to cycle."""
    top_hz: float = 600.0
    """The spectrum reaches at least this far, since the path may follow a fraction of the cycle rate."""
    line_sigmas: float = 4.0
    """Above the floor, for a peak to count as a line. Noise rarely reaches it."""


HARMONICS = HarmonicSettings()


@dataclass(frozen=True, eq=False)
class OrderSpectrum:
    """The order spectrum of the streams along a path, over its floor."""

    order: np.ndarray
    level: np.ndarray
    """(stream, order): the natural log of power over the floor."""
    floor: np.ndarray
    """(stream, order): the natural log of the floor, which is the median power within half an order."""
    scatter: float
    """The standard deviation of ``level`` for noise."""

    def at(self, spacing: float, count: int = 10_000) -> np.ndarray:
        """(stream, line): the level at up to ``count`` multiples of ``spacing``."""
        wanted = np.arange(spacing, self.order[-1], spacing)[:count]
        return np.array([np.interp(wanted, self.order, level) for level in self.level])

    def present(self, spacing: float, count: int = 10_000) -> np.ndarray:
        """(line,): whether any stream, or all together, show a line at each multiple of ``spacing``."""
        sigmas = np.expm1(self.at(spacing, count) / 3) * 3 / self.scatter
        return (
            np.maximum(sigmas.max(axis=0), sigmas.sum(axis=0) / np.sqrt(len(sigmas))) > HARMONICS.line_sigmas
        )

    def share_on(self, spacing: float) -> float:
        """How much of the waveform's lines lie on multiples of ``spacing``, from 0 to 1."""
        excess = np.maximum(self.level[0] - max(HARMONICS.line_sigmas * self.scatter, 1), 0)
        width = max(0.1 * min(spacing, 1), 2 * PADDING * self.order[1])
        off = np.abs((self.order + spacing / 2) % spacing - spacing / 2) > width
        return float(1 - excess[off].sum() / (excess.sum() + 1e-9))


def order_spectrum(streams: Streams, turns: np.ndarray, trusted: np.ndarray) -> OrderSpectrum:
    """The lines along ``turns``, where ``trusted`` (sample,) says that the engine is heard."""
    points = cycle_points(turns)
    values, middles = resample_by_cycle(streams, turns, points)
    good = np.interp(middles, turns, trusted) > 0.5
    first, last = np.flatnonzero(good)[[0, -1]]
    cycles = min(HARMONICS.window_cycles, last + 1 - first)
    starts = np.linspace(first, last + 1 - cycles, 2 * (last + 1 - first) // cycles - 1).astype(int)
    # A window is taken whole or not at all: a cut in it would break up every line between the orders.
    shares = np.array([good[start : start + cycles].mean() for start in starts])
    starts = starts[shares >= 0.7 * shares.max()]
    taper = np.sin(np.pi * np.arange(cycles * points) / (cycles * points)).astype(np.float32)
    top = max(HARMONICS.top_order, int(HARMONICS.top_hz * streams.time_s[-1] / np.ptp(turns)))
    bins = min(top, points // 3) * cycles * PADDING
    power = np.zeros((values.shape[1], bins))
    for start in starts:
        frame = values[start : start + cycles].swapaxes(0, 1).reshape(len(power), -1)
        power += np.abs(fft.rfft(frame * taper, PADDING * len(taper))[:, :bins]) ** 2
    level = np.log(power + 1e-4 * power.max(axis=1, keepdims=True) + 1e-30)
    width = PADDING * max(cycles, 16) + 1
    floor = np.array([ndimage.median_filter(row, width, mode="mirror") for row in level])
    scatter = max(np.sqrt(1.1 / len(starts)), 0.07)
    return OrderSpectrum(np.arange(bins) / (cycles * PADDING), level - floor, floor, scatter)

"""The sharp lines in the low end of a signal's spectrum, and in that of its envelope."""

from dataclasses import dataclass

import numpy as np

PROMINENCE = 30
"""A line has this many times the median power around it. Noise does that in one bin of a thousand million."""
_PADDING = 4
_FLOOR_BINS = 32


@dataclass(frozen=True)
class Lines:
    """Spectral lines in rising order. ``power`` is a line's mean square."""

    frequency_hz: np.ndarray
    power: np.ndarray
    resolution_hz: float

    def near(self, frequency_hz: float, tolerance_hz: float) -> np.ndarray:
        return np.abs(self.frequency_hz - frequency_hz) <= tolerance_hz

    def on_comb(self, spacing_hz: float | np.ndarray) -> np.ndarray:
        """Which lines are multiples of each spacing: (..., line)."""
        spacing_hz = np.asarray(spacing_hz)[..., None]
        multiple_hz = np.maximum(np.round(self.frequency_hz / spacing_hz), 1) * spacing_hz
        return np.abs(self.frequency_hz - multiple_hz) <= self.resolution_hz / 4 + 0.001 * multiple_hz


def signal_lines(values: np.ndarray, rate_hz: float, top_hz: float) -> Lines:
    """The lines of a signal below ``top_hz``."""
    factor = max(int(rate_hz / (5 * top_hz)), 1)
    slow = values[: len(values) // factor * factor].reshape(-1, factor).mean(axis=1, dtype=float)
    window = np.hanning(len(slow))
    bins = _PADDING << (len(slow) - 1).bit_length()
    step_hz, resolution_hz = rate_hz / factor / bins, rate_hz / factor / len(slow)
    spectrum = np.fft.rfft((slow - slow.mean()) * window, bins)[: int(top_hz / step_hz)]
    power = 2 * np.abs(spectrum / window.sum()) ** 2 + 1e-300

    width = min(int(_FLOOR_BINS * resolution_hz / step_hz), len(power))
    floors = np.median(power[: len(power) // width * width].reshape(-1, width), axis=1)
    floor = np.interp(np.arange(len(power)), (np.arange(len(floors)) + 0.5) * width, floors)
    lobe = int(3 * resolution_hz / step_hz)
    tallest = np.lib.stride_tricks.sliding_window_view(np.pad(power, lobe, "edge"), 2 * lobe + 1)
    peaks = np.flatnonzero(power[1:-1] > PROMINENCE * floor[1:-1]) + 1
    peaks = peaks[(power[peaks] >= tallest[peaks].max(axis=1)) & (peaks > lobe)]
    before, at, after = (np.log(power[peaks + shift]) for shift in (-1, 0, 1))
    between = 0.5 * (before - after) / (before - 2 * at + after - 1e-12)
    return Lines((peaks + between) * step_hz, power[peaks], resolution_hz)


def envelope_lines(values: np.ndarray, rate_hz: float, top_hz: float) -> Lines:
    """The lines at which the high frequencies swell and fade: an engine's events do that, hum does not."""
    return signal_lines(np.abs(np.diff(values, 2)), rate_hz, top_hz)

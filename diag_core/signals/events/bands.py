"""The filters through which impacts are heard.

They are Gaussian, because a filter with steep sides rings before an impact and so moves its onset with
its strength. One more first undoes the structure's and the mount's resonances.
"""

from dataclasses import dataclass

import numpy as np

from diag_core.records.record import Channel
from diag_core.signals.resample import read_padded
from diag_core.signals.synchronous import spread_evenly

STEP = 1.5
CENTRES_HZ = tuple(1000 * STEP**n for n in range(9))
WIDTH = 0.3
"""A band's standard deviation in frequency, as a part of its centre."""
OVERLAP = WIDTH * np.sqrt(np.pi) / np.log(STEP)
"""How many times the sum of all bands counts a tone's power."""
TOP_FRACTION = 0.35
"""The highest centre, as a part of the sample rate."""
MEMORY_S = 2e-3
"""How far back the whitening filter looks."""
MAX_ORDER = 256
WHITENED_WIDTH = 0.8
FIT_FRAMES, FIT_SAMPLES = 64, 8192

WHITENED = 0.0
"""What stands for the whitened band in place of a centre."""


@dataclass(frozen=True, eq=False)
class Band:
    centre_hz: float
    kernel: np.ndarray
    blur_s: float
    """The standard deviation of the kernel in time."""


def bands_of(channel: Channel) -> list[Band]:
    """The bands that a channel carries, sharpest first. None at all where its rate is too low."""
    rate_hz = channel.require_rate_hz()
    centres_hz = [hz for hz in reversed(CENTRES_HZ) if hz <= TOP_FRACTION * rate_hz]
    if not centres_hz:
        return []
    plain = [Band(hz, *_gaussian(hz, WIDTH * hz, rate_hz)) for hz in centres_hz]
    middle_hz = min(rate_hz / 4, centres_hz[0])
    wide, blur_s = _gaussian(middle_hz, WHITENED_WIDTH * middle_hz, rate_hz)
    taps = _whitening_taps(channel, min(round(MEMORY_S * rate_hz), MAX_ORDER))
    return [Band(WHITENED, np.convolve(np.pad(taps, (len(taps) - 1, 0)), wide), blur_s), *plain]


def _gaussian(centre_hz: float, width_hz: float, rate_hz: float) -> tuple[np.ndarray, float]:
    """Complex taps whose output's magnitude is the RMS of a tone at the centre, and their blur in seconds."""
    blur_s = 1 / (2 * np.pi * width_hz)
    reach = int(np.ceil(5 * blur_s * rate_hz))
    time_s = np.arange(-reach, reach + 1) / rate_hz
    window = np.exp(-0.5 * (time_s / blur_s) ** 2)
    window /= window.sum()
    kernel = np.sqrt(2) * window * np.exp(2j * np.pi * centre_hz * time_s)
    return kernel - window * kernel.sum(), blur_s


def _whitening_taps(channel: Channel, order: int) -> np.ndarray:
    """The causal filter that leaves what ``order`` earlier samples cannot predict: an impact, less its ring."""
    from scipy import fft, linalg

    starts = spread_evenly(max(len(channel) // FIT_SAMPLES, 1), FIT_FRAMES) * FIT_SAMPLES
    frames = np.array([read_padded(channel, start, start + FIT_SAMPLES) for start in starts], float)
    frames = frames[np.isfinite(frames).all(axis=1)]
    frames = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(FIT_SAMPLES)
    correlation = fft.irfft((np.abs(fft.rfft(frames)) ** 2).sum(axis=0))[: order + 1]
    if correlation[0] <= 0:
        return np.ones(1)
    correlation[0] *= 1 + 1e-6  # so that the empty band above an anti-alias filter is not raised without end
    return np.r_[1, -linalg.solve_toeplitz(correlation[:-1], correlation[1:])]

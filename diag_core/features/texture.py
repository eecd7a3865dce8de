"""Spectral statistics of a window, for faults that leave the firing even: a squeal, a whine, a dry rattle.

They are the usual features of sound classification: statistics over time of the level in mel bands, and the
modulation spectrum of a few wide bands. All are in dB, but for the skewness.
"""

from functools import cache

import numpy as np

MEL_BANDS, MEL_FRAME_S = 48, 0.064
WIDE_BANDS, SHORT_FRAME_S = 12, 0.008
"""The short frames resolve single firings and impacts."""
MODULATION_HZ = (1, 4, 10, 20, 40, 70, 124)
"""The edges of the modulation spectrum's bands. The last is just under half the rate of the short frames."""
LOWEST, HIGHEST, MEL_KNEE = 0.0025, 0.9375, 0.0875
"""As parts of half the sample rate: 20 to 7500 Hz at 16 kHz, in bands that are evenly wide below 700 Hz."""

NAMES = (
    *(
        f"the {what} of mel band {band}"
        for what in ("mean level", "standard deviation", "mean step between frames")
        for band in range(1, MEL_BANDS + 1)
    ),
    *(
        f"the modulation from {low_hz} Hz of wide band {band}"
        for low_hz in MODULATION_HZ[:-1]
        for band in range(1, WIDE_BANDS + 1)
    ),
    *(f"the skewness of wide band {band}" for band in range(1, WIDE_BANDS + 1)),
)


def texture_features(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """(feature,): what `NAMES` lists, of ``samples`` (sample,) at unit variance."""
    size = round(MEL_FRAME_S * rate_hz)
    level = _band_levels_db(samples, size, size // 4, MEL_BANDS)
    hop = round(SHORT_FRAME_S * rate_hz / 2)
    swing = _band_levels_db(samples, 2 * hop, hop, WIDE_BANDS)
    swing -= swing.mean(axis=0)
    spectrum = np.abs(np.fft.rfft(swing.T * np.hanning(len(swing))) / len(swing)).T ** 2
    edges = (np.array(MODULATION_HZ) * len(swing) * hop / rate_hz).astype(int)
    return np.r_[
        level.mean(axis=0),
        level.std(axis=0),
        np.abs(np.diff(level, axis=0)).mean(axis=0),
        10 * np.log10(np.add.reduceat(spectrum, edges)[:-1].ravel() + 1e-6),
        np.mean(swing**3, axis=0) / (swing.std(axis=0) + 0.01) ** 3,
    ]


def _band_levels_db(samples: np.ndarray, size: int, hop: int, bands: int) -> np.ndarray:
    """(frame, band)"""
    from scipy import fft

    frames = np.lib.stride_tricks.sliding_window_view(samples, size)[::hop]
    power = np.abs(fft.rfft(frames * np.hanning(size).astype(np.float32))) ** 2
    return 10 * np.log10(power @ _triangles(size, bands) / size + 1e-8)


@cache
def _triangles(size: int, bands: int) -> np.ndarray:
    """(bin, band): mel filters, none narrower than a bin. librosa's would take longer to import than a verdict."""
    edges = np.geomspace(MEL_KNEE + LOWEST, MEL_KNEE + HIGHEST, bands + 2) - MEL_KNEE
    widths = np.maximum((edges[2:] - edges[:-2]) / 2, 2 / size)
    weights = np.maximum(1 - np.abs(2 * np.fft.rfftfreq(size)[:, None] - edges[1:-1]) / widths, 0)
    return (weights / weights.sum(axis=0)).astype(np.float32)

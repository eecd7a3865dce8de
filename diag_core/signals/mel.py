"""The log-mel spectrogram, equal to librosa's without the seconds that its first call takes."""

from dataclasses import dataclass

import numpy as np

from diag_core.errors import CrankscopeError

RANGE_DB = 80.0
"""How far below its loudest cell a spectrogram is floored."""
_FRAMES_AT_ONCE = 1024

# Slaney's mel scale is linear up to 1 kHz, which is 15 mel, and logarithmic above.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, np.log(6.4) / 27


@dataclass(frozen=True)
class MelSettings:
    """The defaults are BiGRUT's. A slow, large engine wants a lower rate or a longer FFT."""

    rate_hz: int = 16000
    fft_size: int = 1024
    hop: int = 256
    bands: int = 64
    low_hz: float = 20.0
    high_hz: float = 8000.0

    def __post_init__(self) -> None:
        if not 0 <= self.low_hz < self.high_hz <= self.rate_hz / 2:
            raise CrankscopeError(
                f"a mel range of {self.low_hz:g} to {self.high_hz:g} Hz does not fit {self.rate_hz} Hz",
                "Give a rising range that ends at half the rate or below",
            )
        if not (0 < self.hop <= self.fft_size and 0 < self.bands <= self.fft_size // 2):
            raise CrankscopeError(
                f"an FFT of {self.fft_size} points cannot give {self.bands} bands every {self.hop} samples",
                "Use a longer FFT",
            )

    @property
    def band_hz(self) -> np.ndarray:
        """(band,): the centre of each band."""
        return self._corners_hz[1:-1]

    @property
    def _corners_hz(self) -> np.ndarray:
        return _mel_to_hz(np.linspace(_hz_to_mel(self.low_hz), _hz_to_mel(self.high_hz), self.bands + 2))

    @property
    def filters(self) -> np.ndarray:
        """(band, FFT bin): triangles of equal area."""
        bin_hz = np.fft.rfftfreq(self.fft_size, 1 / self.rate_hz)
        triples = np.lib.stride_tricks.sliding_window_view(self._corners_hz, 3)
        return np.array([np.interp(bin_hz, hz, [0, 2 / (hz[2] - hz[0]), 0]) for hz in triples], np.float32)


def log_mel(samples: np.ndarray, settings: MelSettings) -> np.ndarray:
    """(..., band, frame): power in dB of ``samples`` (..., time) at ``settings.rate_hz``.

    Frame k is centred on sample k × hop.
    """
    from scipy import fft

    size = settings.fft_size
    rows = np.asarray(samples, np.float32).reshape(-1, samples.shape[-1])
    taper, filters = np.hanning(size + 1)[:-1].astype(np.float32), settings.filters.T
    power = np.empty((len(rows), 1 + (rows.shape[1] - size % 2) // settings.hop, settings.bands), np.float32)
    for row, out in zip(rows, power, strict=True):
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(row, size // 2), size)[:: settings.hop]
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            block = slice(first, first + _FRAMES_AT_ONCE)
            spectrum = fft.rfft(frames[block] * taper)
            out[block] = (spectrum.real**2 + spectrum.imag**2) @ filters
    level_db = 10 * np.log10(np.maximum(power, 1e-10))
    level_db = np.maximum(level_db, level_db.max(axis=(1, 2), keepdims=True) - RANGE_DB)
    return level_db.swapaxes(1, 2).reshape(*samples.shape[:-1], settings.bands, -1)


def _hz_to_mel(hz: float) -> float:
    return hz * _KNEE_MEL / _KNEE_HZ if hz < _KNEE_HZ else _KNEE_MEL + np.log(hz / _KNEE_HZ) / _LOG_STEP


def _mel_to_hz(mel: np.ndarray) -> np.ndarray:
    return np.where(
        mel < _KNEE_MEL, mel * _KNEE_HZ / _KNEE_MEL, _KNEE_HZ * np.exp((mel - _KNEE_MEL) * _LOG_STEP)
    )

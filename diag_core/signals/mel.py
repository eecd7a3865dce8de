"""The log-mel spectrogram, with librosa's mel filters and decibels.

librosa takes half a second to load, so it is imported at first use.
"""

import threading
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.numba_cache import tolerate_cache_faults

RANGE_DB = 80.0
"""How far below its loudest cell a spectrogram is floored."""
_FRAMES_AT_ONCE = 1024
_IMPORTING = threading.Lock()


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
        return load_librosa().mel_frequencies(self.bands + 2, fmin=self.low_hz, fmax=self.high_hz)[1:-1]

    @property
    def filters(self) -> np.ndarray:
        """(band, FFT bin): triangles of equal area on Slaney's mel scale."""
        return load_librosa().filters.mel(
            sr=self.rate_hz, n_fft=self.fft_size, n_mels=self.bands, fmin=self.low_hz, fmax=self.high_hz
        )


def log_mel(samples: np.ndarray, settings: MelSettings) -> np.ndarray:
    """The log-mel spectrogram of each signal, floored `RANGE_DB` below its own loudest cell.

    Parameters
    ----------
    samples : np.ndarray
        (..., time), at ``settings.rate_hz``.
    settings : MelSettings
        The frames and the bands.

    Returns
    -------
    np.ndarray
        (..., band, frame): power in dB. Frame k is centred on sample k × hop.
    """
    from scipy import fft

    size = settings.fft_size
    rows = np.asarray(samples, np.float32).reshape(-1, samples.shape[-1])
    taper, filters = np.hanning(size + 1)[:-1].astype(np.float32), settings.filters.T
    level_db = np.empty(
        (len(rows), 1 + (rows.shape[1] - size % 2) // settings.hop, settings.bands), np.float32
    )
    for row, out in zip(rows, level_db, strict=True):
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(row, size // 2), size)[:: settings.hop]
        for first in range(0, len(frames), _FRAMES_AT_ONCE):
            block = slice(first, first + _FRAMES_AT_ONCE)
            spectrum = fft.rfft(frames[block] * taper)
            out[block] = (spectrum.real**2 + spectrum.imag**2) @ filters
        out[:] = load_librosa().power_to_db(out, top_db=RANGE_DB)
    return level_db.swapaxes(1, 2).reshape(*samples.shape[:-1], settings.bands, -1)


def load_librosa() -> ModuleType:
    """librosa, with the parts that are used here loaded by one thread, since they import each other."""
    with _IMPORTING:
        tolerate_cache_faults()
        import librosa.core.spectrum

    return librosa

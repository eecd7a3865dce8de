import librosa
import numpy as np
import pytest
from scipy import signal

from diag_core.errors import CrankscopeError
from diag_core.signals.mel import MelSettings, log_mel


@pytest.mark.parametrize(
    "mel",
    [MelSettings(), MelSettings(4000, 2048, 512, 40, 0, 900), MelSettings(44100, 1023, 255, 64, 50, 20000)],
)
def test_it_equals_librosas_filters_on_scipys_spectra(mel):
    time = np.arange(2 * mel.rate_hz) / mel.rate_hz
    samples = np.sin(2 * np.pi * 440 * time) + [[1e-5], [0.3]] * np.random.default_rng(0).standard_normal(
        (2, len(time))
    )
    bank = librosa.filters.mel(
        sr=mel.rate_hz, n_fft=mel.fft_size, n_mels=mel.bands, fmin=mel.low_hz, fmax=mel.high_hz
    )
    spectra = signal.stft(samples, nperseg=mel.fft_size, noverlap=mel.fft_size - mel.hop, padded=False)[2]
    level_db = 10 * np.log10(bank @ np.abs(spectra * mel.fft_size / 2) ** 2)
    floor_db = level_db.max(axis=(1, 2), keepdims=True) - 80
    np.testing.assert_allclose(log_mel(samples, mel), np.maximum(level_db, floor_db), atol=0.02)


def test_two_seconds_give_the_papers_126_frames():
    assert log_mel(np.ones(32000), MelSettings()).shape == (64, 126)


def test_a_range_past_half_the_rate_is_refused():
    with pytest.raises(CrankscopeError, match="half the rate"):
        MelSettings(rate_hz=8000)

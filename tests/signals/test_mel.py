import librosa
import numpy as np
import pytest

from diag_core.errors import CrankscopeError
from diag_core.signals.mel import MelSettings, log_mel


@pytest.mark.parametrize(
    "mel",
    [MelSettings(), MelSettings(4000, 2048, 512, 40, 0, 900), MelSettings(44100, 1023, 255, 64, 50, 20000)],
)
def test_it_equals_librosas(mel):
    time = np.arange(2 * mel.rate_hz) / mel.rate_hz
    samples = np.sin(2 * np.pi * 440 * time) + [[1e-5], [0.3]] * np.random.default_rng(0).standard_normal(
        (2, len(time))
    )
    for ours, row in zip(log_mel(samples, mel), samples, strict=True):
        power = librosa.feature.melspectrogram(
            y=row,
            sr=mel.rate_hz,
            n_fft=mel.fft_size,
            hop_length=mel.hop,
            n_mels=mel.bands,
            fmin=mel.low_hz,
            fmax=mel.high_hz,
        )
        np.testing.assert_allclose(ours, librosa.power_to_db(power), atol=0.02)


def test_two_seconds_give_the_papers_126_frames():
    assert log_mel(np.ones(32000), MelSettings()).shape == (64, 126)


def test_a_range_past_half_the_rate_is_refused():
    with pytest.raises(CrankscopeError, match="half the rate"):
        MelSettings(rate_hz=8000)

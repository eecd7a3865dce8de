import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import hilbert

from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records import Channel
from diag_core.signals.envelope import envelope, squared_envelope

RATE_HZ = 25_600
TIME_S = np.arange(RATE_HZ) / RATE_HZ
INNER = slice(500, -500)


def tone(frequency_hz):
    return np.sin(2 * np.pi * frequency_hz * TIME_S)


def test_recovers_a_modulation_under_an_offset_and_a_firing_order():
    modulation = 2 + tone(40)
    channel = Channel("a", (modulation * tone(5000) + 20 * tone(60)) / 4, RATE_HZ, scale=4, offset=300)
    assert envelope(channel).read()[INNER] == pytest.approx(modulation[INNER], abs=0.03)


def test_a_band_picks_one_resonance():
    channel = Channel("a", 3 * tone(2000) + tone(8000), RATE_HZ)
    assert envelope(channel, (6000, 10_000)).read()[INNER] == pytest.approx(1, abs=0.01)


def test_equals_the_hilbert_envelope_of_a_burst_with_no_delay():
    burst = np.exp(-(((TIME_S - 0.5) / 0.001) ** 2)) * tone(6000)
    found = envelope(Channel("a", burst, RATE_HZ)).read()
    assert found == pytest.approx(np.abs(hilbert(burst)), abs=0.003)
    assert found.argmax() == RATE_HZ // 2


@given(st.integers(0, RATE_HZ), st.integers(0, RATE_HZ))
def test_any_slice_equals_that_part_of_the_whole(start, length):
    lazy = envelope(Channel("a", np.random.default_rng(0).normal(size=RATE_HZ), RATE_HZ))
    np.testing.assert_allclose(lazy.read(start, start + length), lazy.read()[start:][:length], atol=1e-4)


def test_missing_samples_stay_where_they_are():
    samples = tone(5000)
    samples[9000:9010] = np.nan
    found = envelope(Channel("a", samples, RATE_HZ)).read()
    assert np.flatnonzero(np.isnan(found)).tolist() == list(range(9000, 9010))


@pytest.mark.parametrize("band_hz", [(0, 100), (900, 800), (1000, 20_000), (0.001, 5000)])
def test_refuses_an_impossible_band(band_hz):
    with pytest.raises(CrankscopeError, match="band"):
        envelope(Channel("a", tone(50), RATE_HZ), band_hz)


def test_asks_for_a_missing_rate():
    with pytest.raises(MissingSettingError, match="rate"):
        envelope(Channel("a", tone(50), None))


@pytest.mark.parametrize("points", [RATE_HZ, 1600])
def test_the_envelope_of_a_spectrum_is_that_of_the_signal(points):
    modulation = 2 + tone(40)
    band = np.fft.rfft(modulation * tone(5000) + 20 * tone(60))[500:12_000] * 2 / RATE_HZ
    expected = modulation[:: RATE_HZ // points]
    assert np.sqrt(squared_envelope(band, points)) == pytest.approx(expected, abs=0.015)

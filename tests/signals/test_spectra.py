import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch

from diag_core.errors import CrankscopeError
from diag_core.records import Channel
from diag_core.signals.spans import MAX_SECONDS, excerpt, require_signal
from diag_core.signals.spectra import MAX_SAMPLES, angle_frequency_map, spectrum
from tests.signals.known_cycles import RATE_HZ, known_cycles, ringing

TIME_S = np.arange(2 * RATE_HZ) / RATE_HZ


class Endless:
    """A 1 kHz tone of a thousand million samples, which counts how many were read."""

    read = 0

    def __len__(self):
        return 10**9

    def __getitem__(self, index):
        place = np.arange(*index.indices(len(self)))
        self.read += len(place)
        return np.sin(2 * np.pi * 1000 * place / RATE_HZ)


def test_spectrum_equals_scipys_welch():
    noise = np.random.default_rng(1).normal(size=1 << 15)
    found = spectrum(Channel("a", noise, RATE_HZ), lines=1024)
    frequency_hz, power = welch(noise, RATE_HZ, nperseg=2048, scaling="spectrum")
    np.testing.assert_allclose(found.frequency_hz, frequency_hz)
    np.testing.assert_allclose(found.rms[2:-1], np.sqrt(power[2:-1]), rtol=1e-4)
    assert (found.segments, found.sampled) == (31, False)


@given(st.floats(50, 12_000), st.floats(0.01, 100))
def test_a_tone_between_lines_keeps_its_frequency_and_level(tone_hz, rms):
    samples = 10 * rms + rms * np.sqrt(2) * np.sin(2 * np.pi * tone_hz * TIME_S)
    frequency_hz, found = spectrum(Channel("a", samples, RATE_HZ), lines=4096).peaks()
    assert frequency_hz[0] == pytest.approx(tone_hz, abs=0.02)
    assert found[0] == pytest.approx(rms, rel=0.002)


def test_a_span_is_on_the_records_clock_and_missing_samples_are_left_out():
    samples = np.sin(2 * np.pi * np.where(TIME_S < 1, 300, 900) * TIME_S)
    samples[40_000] = np.nan
    frequency_hz, rms = spectrum(Channel("a", samples, RATE_HZ, start_s=5), (6.1, 7), 1024).peaks()
    assert (frequency_hz[0], rms[0]) == pytest.approx((900, 0.5**0.5), rel=0.001)


def test_a_dead_channel_has_no_tone_and_an_empty_one_no_spectrum():
    assert spectrum(Channel("a", np.zeros(1000), RATE_HZ)).peaks()[0].size == 0
    with pytest.raises(CrankscopeError, match="missing samples"):
        spectrum(Channel("a", np.full(1000, np.nan), RATE_HZ))
    with pytest.raises(CrankscopeError, match="too few"):
        spectrum(Channel("a", np.ones(1000), RATE_HZ), (3, 4))


def test_a_constant_channel_is_refused_and_one_blip_is_not():
    samples = np.full(100_000, 3.0)
    with pytest.raises(CrankscopeError, match="never changes"):
        require_signal(Channel("a", samples, RATE_HZ))
    samples[54_321] = 4
    require_signal(Channel("a", samples, RATE_HZ))


def test_a_huge_record_is_sampled():
    samples = Endless()
    found = spectrum(Channel("a", samples, RATE_HZ))
    assert found.sampled and samples.read <= MAX_SAMPLES
    assert found.peaks()[0][0] == pytest.approx(1000, abs=0.01)


def test_an_excerpt_is_short_and_keeps_pitch_level_and_place():
    heard = excerpt(Channel("a", Endless(), RATE_HZ), (20_000, 30_000), 16_000)
    assert (heard.start_s, heard.duration_s) == pytest.approx((20_000, MAX_SECONDS))
    frequency_hz, rms = spectrum(heard).peaks()
    assert (frequency_hz[0], rms[0]) == pytest.approx((1000, 0.5**0.5), rel=0.001)


def test_a_resonance_keeps_its_angle_and_frequency_through_a_run_up():
    burst = ringing(210, 6000)
    late = {"sound": lambda time_s, angle_deg: burst(time_s, np.interp(time_s - 0.003, time_s, angle_deg))}
    found = angle_frequency_map(known_cycles(late, delay_ms=3), "sound")
    line, point = np.unravel_index(found.density_db.argmax(), found.density_db.shape)
    assert found.angle_deg[point] == 210
    assert found.frequency_hz[line] == pytest.approx(6000, abs=np.diff(found.frequency_hz)[0] / 2)


def test_white_noise_has_its_density_at_every_angle():
    noise = {"vibration": lambda time_s, angle_deg: np.random.default_rng(2).normal(0, 3, len(time_s))}
    found = angle_frequency_map(known_cycles(noise), "vibration")
    assert found.density_db[1:-1].mean() == pytest.approx(10 * np.log10(9 / (RATE_HZ / 2)), abs=0.15)
    assert np.abs(found.contrast_db[1:-1].mean(axis=0)).max() < 1

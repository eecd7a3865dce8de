import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diag_core.errors import CrankscopeError
from diag_core.records.sample_rate import header_rate_hz, measure_clock

RATES = st.sampled_from([1000, 1024, 10_000, 12_800, 25_600, 44_100, 48_000, 51_200, 65_536, 100_000])
WRITTEN = {
    "exact": lambda times: times,
    "6 decimals": lambda times: times.round(6),
    "4 decimals": lambda times: times.round(4),
    "6 digits": lambda times: np.array([float(f"{time:.5e}") for time in times]),
    "float32": lambda times: times.astype(np.float32),
    "summed": lambda times: times[0] + np.cumsum(np.full(len(times), times[1] - times[0])),
}


@pytest.mark.parametrize("form", WRITTEN)
@settings(max_examples=15)
@given(RATES, st.integers(3000, 40_000), st.sampled_from([0, -0.25, 9.9, 40]))
def test_rounded_times_give_the_exact_rate(form, rate, count, start_s):
    clock = measure_clock(WRITTEN[form](start_s + np.arange(count) / rate))
    assert (clock.rate_hz, clock.even) == (rate, True)


@given(st.floats(900, 90_000))
def test_an_unusual_rate_is_not_forced_to_a_usual_one(rate):
    assert measure_clock((np.arange(50_000) / rate).round(6)).rate_hz == pytest.approx(rate, rel=3e-6)


@pytest.mark.parametrize(("rate", "decimals"), [(10_000, 4), (5000, 4), (51_200, 6), (1000, 3), (44_100, 9)])
@given(st.integers(1, 39_000), st.sampled_from([1, 2, 50]))
def test_a_single_lost_sample_is_seen(rate, decimals, at, lost):
    clock = measure_clock(np.delete(np.arange(40_000) / rate, slice(at, at + lost)).round(decimals))
    assert not clock.even
    assert clock.rate_hz == pytest.approx(rate, rel=1e-4)


def test_jitter_and_a_change_of_rate_are_uneven():
    steady = np.arange(5000) / 1000
    assert not measure_clock(steady + np.random.default_rng(0).uniform(0, 4e-4, 5000)).even
    assert not measure_clock(np.concatenate([steady, 5 + steady * 1.01])).even


def test_nanoseconds_since_1970_keep_their_precision():
    assert measure_clock(1_700_000_000 * 10**9 + np.arange(1000) * 100, 1e-9).rate_hz == 10e6


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([0, 1, 2, 1, 4], "backwards at sample 4"),
        ([0, 1, np.nan, 3], "missing at sample 3"),
        ([2, 2, 2], "do not rise"),
        (np.arange(3300) // 1000, "too coarsely"),
    ],
)
def test_times_that_give_no_rate(times, message):
    with pytest.raises(CrankscopeError, match=message):
        measure_clock(np.array(times, float))


@pytest.mark.parametrize(
    ("settings", "rate"),
    [
        ({"Delta_X": "0.000977"}, 1024),
        ({"dt": "0.000039"}, 25_600),
        ({"dt": "0.000300"}, 1 / 0.0003),
        ({"dt": 1.9999999999999998e-05}, 50_000),
        ({"dt": float(np.float32(1 / 44_100))}, 44_100),
        ({"Sample Rate": "2.5 MSa/s"}, 2.5e6),
        ({"Sampling Frequency (kHz)=": "51.2"}, 51_200),
        ({"fs_hz": 12_000}, 12_000),
        ({"sample_interval_us": 20}, 50_000),
        ({"Sample Rate": "1e9", "Increment": "2e-6"}, 500_000),
        ({"Sample Rate": "51200", "dt": "0.0000195"}, 51_200),
        ({"rate": 25, "Frequency": "50", "fs": 0, "dt": "fast"}, None),
        ({"fs": 100, "sr": 200}, None),
    ],
)
def test_stated_rates(settings, rate):
    assert header_rate_hz(settings.items()) == rate

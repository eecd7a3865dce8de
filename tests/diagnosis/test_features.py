"""What the default model sees, against signals whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diag_core.features import InputSpec
from diag_core.features.balance import EVEN_DB, Window
from diag_core.features.envelopes import BANDS, CELLS, PATTERN, envelope_features
from diag_core.features.orders import GROUPS, order_features
from diag_core.models.calibration import calibrate, calibration_error
from diag_core.models.default.priors import impute_lost_sensors
from diag_core.signals.speed_estimation import cycle_range_hz, estimate_speed
from diag_core.signals.streams import window_streams
from tests.diagnosis.cars import RATE_HZ, hunting, idling
from tests.tasks import SENSORS

NO_RIG = np.array([[*cycle_range_hz(), 0]])


def struck(cycle_hz, at_deg, ring_hz, phase=0.0):
    time_s = (np.arange(5120) / 5120 - at_deg / 720) / cycle_hz
    ring = (time_s > 0) * np.exp(-np.abs(time_s) / 1e-3) * np.sin(2 * np.pi * ring_hz * time_s + phase)
    signal = ring + 0.01 * np.random.default_rng(0).normal(size=5120)
    return envelope_features(signal[None, None], np.array([cycle_hz]), 20_000)[0, 0, :PATTERN].reshape(
        BANDS, CELLS
    )


@pytest.mark.parametrize("cycle_hz", [10, 25])
@pytest.mark.parametrize(("ring_hz", "band"), [(2000, 0), (4600, 1), (12_000, 2)])
def test_a_ring_shows_in_its_band_in_hertz_and_at_its_angle_whatever_its_phase(cycle_hz, ring_hz, band):
    pattern = struck(cycle_hz, 210, ring_hz)
    assert pattern.max(axis=1).argmax() == band
    half_way_deg = 2 * np.argmax(pattern[band] > pattern[band].max() - np.log(4))
    assert half_way_deg == pytest.approx(210, abs=2 + 720 * cycle_hz / ring_hz / 2)
    assert np.corrcoef(pattern[band], struck(cycle_hz, 210, ring_hz, phase=1.5)[band])[0, 1] > 0.95


def test_a_window_is_scored_from_its_own_samples_and_not_its_gain():
    signals = np.random.default_rng(0).normal(size=(3, 2, 8000)).astype(np.float32)
    changed = 50 * signals[:1] + 7
    cycle_hz, timing = np.array([10, 14, 20.0]), NO_RIG.repeat(3, axis=0)
    for see in (
        lambda rows: envelope_features(rows, cycle_hz[: len(rows)], 20_000),
        lambda rows: order_features(rows, timing[: len(rows)], RATE_HZ),
    ):
        np.testing.assert_allclose(see(changed)[0], see(signals)[0], atol=0.02)
        assert np.abs(see(np.full_like(signals, 3.3))).max() < 1e-4


@pytest.mark.parametrize("cylinders", [3, 4, 6])
def test_the_speed_and_the_cylinders_are_found_with_no_rig_while_the_speed_glides(cylinders):
    time_s = np.arange(2 * RATE_HZ) / RATE_HZ - 1
    turns = 7 * (time_s + 0.02 * time_s**2 / 2)
    orders = np.arange(1, 25)[:, None]
    lines = np.where(orders % cylinders, 0.1, 1) * np.cos(2 * np.pi * orders * turns + orders**2)
    samples = lines.sum(axis=0) + np.random.default_rng(0).normal(size=len(turns))
    speed = estimate_speed(window_streams(samples, RATE_HZ), *cycle_range_hz())
    assert (speed.cycle_hz, speed.cylinders) == (pytest.approx(7, rel=0.005), cylinders)


def test_a_misfire_raises_the_lines_between_firing_orders_and_clicks_do_not():
    healthy, misfire = (idling(1, misfire=fault, seconds=2) for fault in (False, True))
    clicking = healthy.copy()
    for offset in range(8):
        clicking[offset :: round(RATE_HZ * 120 / 780)] -= 60 * healthy.std()
    found = order_features(np.array([healthy, clicking, misfire])[:, None], NO_RIG.repeat(3, axis=0), RATE_HZ)
    uneven_db = found[:, 0, GROUPS == "evenness"][:, :3].mean(axis=1)
    assert uneven_db[2] > uneven_db[0] + 5 and abs(uneven_db[1] - uneven_db[0]) < 2.5


def pulses(cycle_hz, heights, seconds=2):
    """Smooth firing pulses of these ``heights``, in a little noise."""
    fired = np.arange(seconds * RATE_HZ) / RATE_HZ * cycle_hz * len(heights)
    train = np.array(heights)[fired.astype(int) % len(heights)] * np.exp(-(((fired % 1 - 0.5) / 0.05) ** 2))
    return train + 0.02 * np.random.default_rng(0).normal(size=len(fired))


@pytest.mark.parametrize(("depth", "hz"), [(0, 1), (0.06, 0.5), (0.06, 1.5), (0.04, 3)])
def test_the_half_orders_of_a_dead_cylinder_are_a_third_however_the_idle_hunts(depth, hz):
    signals = [hunting(pulses(6.5, heights), depth, hz) for heights in ([1, 1, 1, 1], [1, 1, 0, 1])]
    found = order_features(np.array(signals)[:, None], np.array([[5, 9, 4]] * 2), RATE_HZ)[:, 0]
    even_db, dead_db = found[:, GROUPS == "half orders"].ravel()
    assert even_db == EVEN_DB and dead_db == pytest.approx(10 * np.log10(1 / 3), abs=1)
    assert 10 ** (found[1, GROUPS == "texture"][0] / 20) == pytest.approx(depth / 2**0.5, abs=0.012)


def test_an_even_idle_is_not_read_as_a_misfire_at_twice_its_speed():
    turns = 6.5 * np.arange(2 * RATE_HZ) / RATE_HZ
    levels = {order: 1 if order % 4 == 0 else 0.15 for order in range(2, 49, 2)}
    samples = sum(level * np.cos(2 * np.pi * order * turns + order**2) for order, level in levels.items())
    samples += 0.3 * np.random.default_rng(0).normal(size=len(turns))
    streams = window_streams(samples, RATE_HZ)
    assert estimate_speed(streams, *cycle_range_hz()).cycle_hz > 12
    found = Window(samples, RATE_HZ, streams, NO_RIG[0], is_sound=True).balance()
    assert found.track.cycle_hz == pytest.approx(6.5, rel=0.01) and found.levels_db[0] == EVEN_DB


@given(st.lists(st.integers(1, 90), min_size=1, max_size=4), st.floats(2, 50))
def test_every_cycle_is_in_a_pool_of_one_record_that_lasts_at_most_two_seconds(counts, cycle_hz):
    origin = np.repeat(np.arange(len(counts)), counts)
    pool = InputSpec(kind="envelopes", sensors=SENSORS).pools(origin, np.full((len(origin), 3), cycle_hz))
    assert len(pool) == len(origin) and 0 < np.bincount(pool).min() <= np.bincount(pool).max() <= 2 * cycle_hz
    assert all(len(set(origin[pool == one])) == 1 for one in set(pool))


def test_a_sensor_lost_in_training_takes_its_classs_mean():
    seen = np.array([[[1.0], [2]], [[3], [0]], [[5], [6]], [[7], [8]]])
    assert impute_lost_sensors(seen, np.array([0, 0, 1, 1]))[..., 0].tolist() == [
        [1, 2],
        [3, 2],
        [5, 6],
        [7, 8],
    ]


def test_calibration_finds_a_known_temperature_and_never_claims_certainty():
    generator = np.random.default_rng(0)
    scores = 2 * generator.normal(size=(3000, 3))
    labels = (scores + generator.gumbel(size=scores.shape)).argmax(axis=1)
    assert calibrate(7 * scores, labels).temperature == pytest.approx(7, rel=0.1)
    perfect = calibrate(np.tile([100.0, 0], (4, 1)), np.zeros(4, int))
    assert 1 / (1 + np.exp(-100 / perfect.temperature)) == pytest.approx(0.95, abs=0.01)
    assert calibrate(scores[:3], labels[:3]) is None
    assert calibration_error(np.array([0.95, 0.95, 0.65, 0.65]), np.array([1, 1, 1, 0])) == pytest.approx(0.1)

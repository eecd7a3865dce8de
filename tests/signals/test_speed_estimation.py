import numpy as np
import pytest

from diag_core.engine import Engine
from diag_core.records import Channel
from diag_core.signals.speed_estimation import cycle_range_hz, estimate_speed, steady_speed
from diag_core.signals.streams import whitened_streams, window_streams
from diag_core.signals.tacholess.speed_path import find_speed_path

RATE_HZ = 16_000


def four_cylinders(rpm, seconds=2.0, rise_per_s=0.0):
    """Harmonics of the cycle rate in noise, strongest at the firing orders. ``rpm`` is the speed in the middle."""
    time_s = np.arange(int(seconds * RATE_HZ)) / RATE_HZ - seconds / 2
    turns = rpm / 120 * (time_s + rise_per_s * time_s**2 / 2)
    orders = np.arange(1, 25)[:, None]
    lines = np.where(orders % 4, 0.2, 1) * np.cos(2 * np.pi * orders * turns + orders**2)
    return lines.sum(axis=0) + np.random.default_rng(0).normal(size=len(turns))


@pytest.mark.parametrize("rpm", [750, 3000])
def test_a_window_and_a_path_give_the_same_speed_and_its_slope(rpm):
    samples = four_cylinders(rpm, rise_per_s=0.04)
    window = estimate_speed(window_streams(samples, RATE_HZ), *cycle_range_hz(), [4])
    path = find_speed_path(whitened_streams(samples, RATE_HZ), Engine(cylinders=4), *cycle_range_hz())
    assert 120 * window.cycle_hz == pytest.approx(rpm, rel=0.003)
    assert 120 * np.median(path.cycle_hz) == pytest.approx(rpm, rel=0.01)
    assert window.glide == pytest.approx(-0.08, abs=0.02)


def test_a_given_range_outside_the_usual_speeds_is_searched_without_prejudice():
    found = estimate_speed(window_streams(four_cylinders(400), RATE_HZ), *cycle_range_hz((300, 1000)), [4])
    assert 120 * found.cycle_hz == pytest.approx(400, rel=0.003)


def test_only_a_steady_engine_has_a_steady_speed():
    def speed(samples):
        return steady_speed(Channel("mic", samples, rate_hz=RATE_HZ), cycle_range_hz(), [4])

    assert 120 * speed(four_cylinders(900, 5)).cycle_hz == pytest.approx(900, rel=0.003)
    assert speed(four_cylinders(900, 5, rise_per_s=0.15)) is None
    assert speed(np.random.default_rng(0).normal(size=3 * RATE_HZ)) is None
    assert speed(np.ones(3 * RATE_HZ)) is None
    assert speed(four_cylinders(900, 0.5)) is None

"""The health check's arithmetic, against closed forms."""

import numpy as np
import pytest

from diag_core.engine import Rig
from diag_core.records import Channel, Record
from diag_core.signals import AngleReference, AngleTrack, cut_cycles
from diag_core.signals.cylinder_patterns import POINTS, crank_wobble, lone_impact
from diag_core.signals.firing import half_order_level, line_powers, misfired_cycles, remove_clicks
from diag_core.signals.steady_stretches import idle_stretch, span_s, steady_stretches
from diag_core.signals.tones import stray_tone

RATE_HZ = 16_000


def orders(sizes, noise=0.0, seed=0):
    """Of one pulse for each of ``sizes`` (cycle, cylinder), with no mean."""
    sizes = np.asarray(sizes, float)
    wave = np.zeros((len(sizes), 120))
    wave[:, 7 :: 120 // sizes.shape[1]] = sizes
    lines = np.fft.rfft(wave + noise * np.random.default_rng(seed).normal(size=wave.shape))
    lines[:, 0] = 0
    return lines


def cycles_at(profile, samples=None):
    """Along a known speed, given as (seconds, rpm) corners."""
    seconds, rpm = np.transpose(profile)
    time_s = np.arange(int(seconds[-1] * RATE_HZ)) / RATE_HZ
    angle_deg = np.cumsum(6 * np.interp(time_s, seconds, rpm)) / RATE_HZ
    rig = Rig.parse({"engine": {"cylinders": 4}, "channel": [{"name": "mic", "role": "sound"}]})
    channel = Channel("mic", time_s if samples is None else samples, RATE_HZ, spec=rig.channel[0])
    return cut_cycles(
        Record("run", (channel,), rig), AngleTrack(time_s, angle_deg, AngleReference.SOUND, False)
    )


@pytest.mark.parametrize("cylinders", [2, 3, 4, 5, 6, 8])
def test_a_dead_cylinder_gives_one_over_the_number_left(cylinders):
    level = half_order_level(line_powers(orders([[0] + [1] * (cylinders - 1)] * 6)), cylinders)
    assert level.ratio == pytest.approx(1 / (cylinders - 1))


def test_noise_neither_raises_the_level_nor_exceeds_its_stated_error():
    levels = [
        half_order_level(line_powers(orders([[0.5, 1, 1, 1]] * 12, 0.2, seed)), 4) for seed in range(200)
    ]
    ratios, errors = np.array([(level.ratio, level.error) for level in levels]).T
    assert ratios.mean() == pytest.approx(3 * (0.5 / 3.5) ** 2, abs=0.012)
    assert errors.mean() == pytest.approx(ratios.std(), rel=0.3)


def test_noise_alone_has_no_level():
    assert np.isnan(half_order_level(line_powers(orders(np.zeros((30, 4)), 1.0)), 4).ratio)


def test_misfired_cycles_are_found_and_bumps_are_not():
    sizes, chosen = np.ones((80, 4)), [3, 17, 30, 31, 55, 70]
    bumped = orders(sizes, 0.02)
    bumped[chosen] += orders(np.zeros((6, 4)), 0.3, seed=1)
    sizes[chosen, 2] = 0
    assert not misfired_cycles(bumped, 4, -10).any()
    assert np.flatnonzero(misfired_cycles(orders(sizes, 0.02), 4, -10)).tolist() == chosen


def test_pickup_is_removed_and_clatter_is_kept():
    rng = np.random.default_rng(0)
    sound = np.diff(rng.normal(size=4 * RATE_HZ + 1)).astype(np.float32)
    sparks = np.arange(len(sound)) % 2400 < 5
    clatter = sound * np.where(np.arange(len(sound)) % 600 < 30, 12, 1)
    clatter = np.diff(clatter, prepend=0)
    assert np.abs(remove_clicks(sound - 30 * sparks, RATE_HZ)[sparks]).max() < 3
    assert np.abs(remove_clicks(clatter, RATE_HZ) - clatter).max() < 0.01 * clatter.max()


def test_the_idle_is_the_longest_stretch_near_the_lowest_running_speed():
    start = [(0, 220), (3, 220), (3.3, 1500), (4, 850)]
    blip = [(7, 850), (7.4, 3000), (8.5, 780), (14, 780)]
    stretches = steady_stretches(cycles_at([*start, *blip, (15, 2500), (30, 2500)]))
    assert [round(one.mean_rpm, -1) for one in stretches if one.mean_rpm > 400] == [850, 780, 2500]
    assert span_s(idle_stretch(stretches)) == pytest.approx((8.5, 14), abs=0.2)


def test_a_run_up_is_not_steady_and_a_hunting_idle_is():
    assert steady_stretches(cycles_at([(0, 800), (8, 4000)])) == []
    (stretch,) = steady_stretches(cycles_at([(n / 2, 800 + 60 * (-1) ** n) for n in range(21)]))
    assert len(stretch) >= 64


def impacts(at_deg, sizes):
    away_deg = (np.arange(POINTS) / 2 - np.array(at_deg)[:, None] + 360) % 720 - 360
    return np.tile(1 + np.array(sizes) @ np.exp(-((away_deg / 6) ** 2)), (3, 1))


@pytest.mark.parametrize(("sizes", "repeats"), [((40, 4, 4, 4), 1), ((40, 4, 40, 4), 2)])
def test_an_impact_is_set_against_the_loudest_other(sizes, repeats):
    powers = impacts([100, 280, 460, 640], sizes)
    found, other = (lone_impact(powers, 6.0, n) for n in (repeats, 3 - repeats))
    assert found.excess_db == pytest.approx(10, abs=0.5) and other.excess_db < 0.1
    assert found.turns * 720 % (720 / repeats) == pytest.approx(100, abs=1)


def test_the_wobble_is_read_from_clicks_that_come_early_and_late():
    at_deg = np.add.outer(np.arange(4) * 180, [20, 65, 150]).ravel()
    sizes = np.random.default_rng(0).uniform(3, 30, 12)
    ahead_deg = 4 * np.cos(2 * np.pi * (at_deg - 200) / 720)
    wobble = crank_wobble(cycles_at([(0, 800), (2, 800)]), impacts(at_deg - ahead_deg, sizes))
    assert 720 * wobble.turns == pytest.approx(4 * np.exp(-2j * np.pi * 200 / 720), abs=0.6)


@pytest.mark.parametrize(
    ("ratio", "stray"), [(13.7, True), (61.3, True), (300.2, True), (14, False), (300.5, False)]
)
def test_only_a_tone_between_the_engines_orders_is_stray(ratio, stray):
    time_s = np.arange(4 * RATE_HZ) / RATE_HZ
    samples = np.sin(2 * np.pi * ratio * 800 / 60 * time_s) + np.random.default_rng(0).normal(
        0, 0.3, len(time_s)
    )
    cycles = cycles_at([(0, 800), (4, 800)], samples)
    tone = stray_tone(cycles, cycles.record.channels[0])
    assert tone.prominence_db > 12 if stray else tone.prominence_db < 6
    assert not stray or tone.crank_ratio == pytest.approx(ratio, abs=0.05)

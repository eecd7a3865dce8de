"""Crank signals on a shaft whose angle is known in closed form."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diag_core.engine import ChannelSpec, Engine
from diag_core.errors import CrankscopeError
from diag_core.records import Channel
from diag_core.signals import align
from diag_core.signals.crank import learn_pattern, pulses, runs
from tests.signals.shaft import FOUR, RATE_HZ, Shaft, edited


@pytest.fixture
def shaft():
    return Shaft(seconds=2)


def check(shaft, *channels, rms_deg=0.05, offset_deg=0.1, kept=0.95):
    cycles = align(shaft.record(*channels), points=720)
    rms, offset = shaft.error_deg(cycles)
    assert cycles.absolute
    assert rms < rms_deg
    assert abs(offset) < offset_deg
    assert shaft.share_kept(cycles) >= kept
    return cycles


def blank(start_s, stop_s, value=0.0):
    return lambda samples: samples[int(start_s * RATE_HZ) : int(stop_s * RATE_HZ)].fill(value)


def logged(channel, extra_s=()):
    """A logic analyser's list of the channel's level changes, with a glitch at each of ``extra_s``."""
    high = channel.read() > 0.5
    change_s = (np.flatnonzero(np.diff(high)) + 0.5) / RATE_HZ
    time_s = np.sort(np.r_[0, change_s, extra_s, np.add(extra_s, 1e-6)])
    levels = (np.arange(len(time_s)) + high[0]) % 2
    return Channel(channel.key, levels, None, time_s=time_s, spec=channel.spec.changed(edges=True))


@pytest.mark.parametrize("lines", [24, 137, 360, 720])
def test_encoder_with_index(shaft, lines):
    assert check(shaft, shaft.encoder(lines), shaft.pulse(), shaft.pressure()).reference == "encoder"


@pytest.mark.parametrize("shape", ["square", "sine", "flux"])
@pytest.mark.parametrize(
    ("teeth", "gaps"),
    [(60, (58, 59)), (36, (35,)), (36, (17, 34, 35)), (36, (13, 14, 16, 17, 34, 35)), (60, (28, 29, 58, 59))],
)
def test_wheels(shaft, shape, teeth, gaps):
    check(shaft, shaft.wheel(teeth, gaps, shape), shaft.pressure(), rms_deg=0.1)


def test_the_mark_follows_the_longest_gap_however_positions_are_counted(shaft):
    check(shaft, shaft.wheel(36, (17, 34, 35), missing_at=(3, 4, 22)), shaft.pressure())


@pytest.mark.parametrize("shape", ["square", "sine", "flux"])
@pytest.mark.parametrize("fault", [{"runt": 0.0}, {"runt": 0.3}, {"noise": 0.2}])
def test_the_mark_stays_put_with_a_runt_or_noise(shaft, shape, fault):
    check(shaft, shaft.wheel(shape=shape, **fault), shaft.pressure(), rms_deg=0.08)


def test_an_inverted_wheel_has_its_mark_half_a_tooth_later(shaft):
    inverted = edited(shaft.wheel(shape="sine", tdc_after_mark_deg=97), np.negative)
    check(shaft, inverted, shaft.pressure())


@pytest.mark.parametrize(
    "edit", [lambda x: None, lambda x: x - np.roll(x, 30), lambda x: x + np.arange(len(x)) / 2e4]
)
def test_once_a_revolution_pulse(shaft, edit):
    cycles = check(shaft, edited(shaft.pulse(), edit), shaft.pressure(), rms_deg=0.3, offset_deg=0.4)
    assert "ripple" in cycles.notes[0]


def test_ignition_spikes_cost_nothing(shaft):
    def spiked(channel):
        return edited(channel, lambda x: x + 5 * (shaft.chance.random(len(x)) < 2e-4))

    check(shaft, spiked(shaft.wheel()), shaft.pressure())
    check(shaft, spiked(shaft.encoder()), spiked(shaft.pulse()), shaft.pressure())
    check(shaft, spiked(shaft.pulse()), shaft.pressure(), rms_deg=0.3, offset_deg=0.4)


def test_logged_edges_that_bounce_or_are_doubled(shaft):
    wheel = shaft.wheel()
    bounces_s = logged(wheel).time_s[1:] + 2e-6
    for extra_s in ((), shaft.chance.uniform(0, 2, 40), bounces_s):
        check(shaft, logged(wheel, extra_s), logged(shaft.cam()))


@pytest.mark.parametrize(
    "engine",
    [
        Engine(cylinders=6, firing_order=(1, 5, 3, 6, 2, 4), reference_cylinder=6),
        Engine(cylinders=2, firing_angles_deg=(0, 315), reference_cylinder=2),
        Engine(cylinders=3, strokes=2, firing_order=(1, 3, 2), reference_cylinder=3),
    ],
)
def test_the_reference_cylinder_fires_mid_cycle_wherever_the_pressure_sensor_sits(engine):
    shaft = Shaft(seconds=1, engine=engine)
    for cylinder in engine.cylinder_numbers:
        check(shaft, shaft.wheel(), shaft.pressure(cylinder), kept=0.9)


@pytest.mark.parametrize("rises_deg", [(0,), (0, 60, 180, 360), (0, 40, 180, 360, 540)])
def test_cam_settles_the_revolution_or_serves_alone(shaft, rises_deg):
    check(shaft, shaft.wheel(), shaft.cam(rises_deg))
    check(shaft, shaft.encoder(), shaft.cam(rises_deg))
    check(shaft, shaft.cam(rises_deg, teeth=len(rises_deg)), rms_deg=0.3, offset_deg=0.4, kept=0.85)


def test_a_lesser_peak_at_gas_exchange_or_a_skipped_firing_does_not_mislead(shaft):
    def with_gas_exchange(bar):
        return bar + 20 * np.exp(-(((shaft.angle_deg + 360) % 720 - 360) ** 2) / 900)

    def skipping(bar):
        return bar * np.where(shaft.angle_deg // 720 % 2, 0.35, 1)

    for edit in (with_gas_exchange, skipping):
        check(shaft, shaft.wheel(), edited(shaft.pressure(), edit))
    alone = align(shaft.record(edited(shaft.pressure(), with_gas_exchange)))
    assert alone.mean_rpm == pytest.approx(1350, rel=0.03)


def test_what_fixes_no_tdc_is_relative_and_says_why(shaft):
    for channels, why in [
        ((shaft.wheel(),), "known only to 360°"),
        ((shaft.wheel(), shaft.cam(tdc_after_mark_deg=None)), "known only to 360°"),
        ((shaft.wheel(tdc_after_mark_deg=None), shaft.pressure()), "tdc_after_mark_deg"),
        ((shaft.encoder(), shaft.pressure()), "no index"),
        ((shaft.wheel(), shaft.pressure(3, cylinder=1)), "the sensor's cylinder"),
        ((shaft.pressure(),), "Pressure alone"),
    ]:
        cycles = align(shaft.record(*channels))
        assert not cycles.absolute
        assert why in cycles.notes[0]
        assert shaft.error_deg(cycles)[0] < 0.4


@pytest.mark.parametrize("stop_s", [1.05, 1.08, 1.11])
def test_the_same_revolution_is_chosen_on_both_sides_of_a_dropout(shaft, stop_s):
    cycles = align(shaft.record(edited(shaft.wheel(), blank(1, stop_s, np.nan)), shaft.vibration()))
    assert shaft.error_deg(cycles)[0] < 0.05
    assert cycles.start_s[0] < 0.2
    assert cycles.start_s[-1] > 1.8


def test_cycles_in_a_dropout_are_dropped_with_the_reason(shaft):
    whole = len(align(shaft.record(shaft.wheel(), shaft.pressure())))
    for channels, reason in [
        ((edited(shaft.wheel(), blank(1, 1.1)), shaft.pressure()), "pulses of 'wheel' stop"),
        (
            (edited(shaft.encoder(), blank(1, 1.1)), shaft.pulse(), shaft.pressure()),
            "pulses of 'encoder' stop",
        ),
        ((shaft.wheel(), edited(shaft.pressure(), blank(1, 1.1, np.nan))), "not numbers"),
    ]:
        cycles = check(shaft, *channels, kept=0.85)
        assert len(cycles) + len(cycles.dropped) == whole
        assert all(reason in dropped.reason and 0.9 < dropped.time_s < 1.1 for dropped in cycles.dropped)
        assert np.isfinite(cycles.values("pressure")).all()


def test_a_missed_pulse_drops_its_cycles(shaft):
    cycles = check(
        shaft,
        edited(shaft.pulse(), blank(1, 1.045)),
        shaft.pressure(),
        rms_deg=0.3,
        offset_deg=0.4,
        kept=0.85,
    )
    assert {dropped.reason for dropped in cycles.dropped} == {"a pulse of 'pulse' is missing"}


def test_a_revolution_with_a_tooth_too_many_is_dropped(shaft):
    slipping = Shaft(seconds=2)
    slipping.angle_deg += np.interp(shaft.time_s, [1, 1.02], [0, 1])
    cycles = check(shaft, slipping.encoder(), shaft.pulse(), shaft.pressure(), kept=0.9)
    assert ["wrong number of teeth" in dropped.reason for dropped in cycles.dropped] in ([True], [True, True])


@pytest.mark.parametrize("shape", ["square", "flux"])
def test_cranking_and_a_stop(shape):
    cranking = Shaft((150, 170, 200, 1300, 900, 3000), 4, ripple_deg={2: 4})
    check(cranking, cranking.wheel(shape=shape), cranking.pressure(), rms_deg=0.06)
    stalling = Shaft((1500, 1500, 0, 0, 1200, 1200), 4)
    assert check(stalling, stalling.wheel(shape=shape), stalling.pressure(), rms_deg=0.1, kept=0.9).dropped


def test_spacing_error_is_removed_and_a_misfires_ripple_is_not():
    misfiring = Shaft((1200, 1200), ripple_deg={0.5: 2, 1: 0.6, 1.5: 0.3, 2: 0.4, 3: 0.05})
    check(misfiring, misfiring.wheel(shape="sine", error_deg=0.2), misfiring.pressure(), rms_deg=0.1)
    two_out = Shaft((1200, 1200), ripple_deg={1: 1.5, 2: 0.2, 3: 0.1})
    check(two_out, two_out.wheel(shape="sine"), two_out.pressure(), rms_deg=0.02)


def test_channels_keep_their_own_rates_starts_and_delays(shaft):
    wheel, pressure = shaft.wheel(shape="sine", delay_ms=1), shaft.pressure()
    late = replace(wheel, start_s=0.001)
    slow = replace(pressure, samples=pressure.samples[5120::4], rate_hz=RATE_HZ / 4, start_s=0.1)
    cycles = check(shaft, late, slow, kept=0.9)
    assert cycles.angle_deg[cycles.mean("pressure")[0].argmax()] == pytest.approx(370, abs=1)


def test_a_long_record_is_the_same_in_pieces(shaft, monkeypatch):
    for channels in ((shaft.wheel(),), (shaft.encoder(), shaft.pulse())):
        with monkeypatch.context() as patch:
            patch.setattr(pulses, "CHUNK", 9000)
            patch.setattr(runs, "BATCH_EDGES", 400)
            assert not check(shaft, *channels, shaft.pressure()).dropped


def test_a_very_long_record_keeps_fewer_knots(shaft, monkeypatch):
    monkeypatch.setattr(runs, "MAX_KNOTS", 1000)
    cycles = check(shaft, shaft.wheel(), shaft.pressure())
    assert len(cycles.track.time_s) <= 1000
    assert "1 in 3" in cycles.notes[0]


def test_a_speed_channel_is_integrated_unless_it_drifts(shaft):
    speed = Channel("speed", shaft.speed[::512], 100.0, spec=ChannelSpec(name="speed", role="speed"))
    for scale, reference in ((1, "speed"), (1.01, "pressure")):
        cycles = align(shaft.record(replace(speed, scale=scale), shaft.pressure()))
        assert (cycles.reference, cycles.absolute) == (reference, False)
        assert shaft.error_deg(cycles)[0] < 0.4


@settings(max_examples=12)
@given(
    st.integers(400, 5000),
    st.floats(0.7, 1.4),
    st.floats(0, 720),
    st.sampled_from(["square", "sine", "flux"]),
)
def test_any_speed_and_start_angle(rpm, change, start_deg, shape):
    shaft = Shaft((rpm, rpm * change), 900 / rpm, FOUR, start_deg=start_deg, rate_hz=60.0 * rpm + 7)
    check(shaft, shaft.wheel(shape=shape), shaft.pressure(2), rms_deg=0.06)


@pytest.mark.parametrize(
    "stated", [(36, 1), (60, 1), (60, 4), (60, 0), (58, 0), (120, 2), (30, 2), (59, 2), (1, 0)], ids=str
)
def test_a_wheel_that_contradicts_the_rig_is_refused(shaft, stated):
    wheel = shaft.channel(
        "w", shaft.wheel(shape="sine").read(), role="crank", teeth=stated[0], missing=stated[1]
    )
    with pytest.raises(
        CrankscopeError, match="shaft: the crank channel 'w' shows 60 positions with 2 missing"
    ):
        align(shaft.record(wheel))


@pytest.mark.parametrize("stated", [180, 356, 720])
def test_an_encoder_that_contradicts_the_rig_is_refused(shaft, stated):
    with pytest.raises(CrankscopeError, match="has 360 pulses from one index pulse"):
        align(shaft.record(shaft.encoder(teeth=stated), shaft.pulse()))
    with pytest.raises(CrankscopeError, match="peaks every"):
        align(shaft.record(shaft.encoder(teeth=stated), shaft.pressure()))


@pytest.mark.parametrize("pattern", [{"teeth": 1}, {"teeth": 360}, {"teeth": 60, "missing": 2}], ids=str)
def test_silence_and_noise_are_refused(shaft, pattern):
    rumble = np.convolve(shaft.noise(1), np.ones(200), "same")
    for samples, cause in (
        (shaft.noise(0), "no pulses"),
        (shaft.noise(1), "no pulses|noise"),
        (rumble, "noise"),
    ):
        with pytest.raises(CrankscopeError, match=cause):
            align(shaft.record(shaft.channel("w", samples, role="crank", **pattern), shaft.pressure()))


@pytest.mark.parametrize("seconds", [0.02, 0.09, 0.15])
def test_less_than_a_cycle_is_refused(seconds):
    shaft = Shaft((1200, 1200), seconds)
    for channels in ((shaft.wheel(), shaft.pressure()), (shaft.encoder(), shaft.pulse(), shaft.pressure())):
        with pytest.raises(CrankscopeError, match="whole cycle"):
            align(shaft.record(*channels))


def test_the_pattern_of_an_unknown_channel_is_learned(shaft):
    def learned(channel):
        pattern = learn_pattern(replace(channel, spec=None))
        return pattern and (pattern.wheel(360).rig_keys(), pytest.approx(pattern.repeat_hz / 22.5, rel=0.06))

    assert learned(shaft.wheel(shape="flux")) == ({"teeth": 60, "missing": 2}, 1)
    assert learned(shaft.wheel(runt=0.3)) == ({"teeth": 60, "missing": 2}, 1)
    assert learned(shaft.wheel(36, (35,), runt=0.3)) == ({"teeth": 36, "missing": 1}, 1)
    assert learned(shaft.wheel(36, (17, 34, 35))) == ({"teeth": 36, "missing_at": (17, 34, 35)}, 1)
    assert learned(shaft.encoder()) == ({"teeth": 1}, 360)
    assert learned(shaft.pulse()) == ({"teeth": 1}, 1)
    assert learned(shaft.cam()) == ({"teeth": 1}, 0.5)
    assert learned(shaft.channel("noise", shaft.noise(1), role="sound")) is None

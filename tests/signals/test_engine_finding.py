"""Finding the speed and the cylinder count with no rig, or with a wrong one."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.engine_sounds import RATE_HZ, engine_sound, not_engines, room_sound
from benchmarks.tracking import room_error_deg, surge_error_deg, track_error_deg
from diag_core.engine import PRESETS, Engine
from diag_core.errors import AmbiguousSpeedError, NoEngineError
from diag_core.records import Channel, read_record
from diag_core.signals import align
from diag_core.signals.hum import detect_hum, mains_frequency_hz
from diag_core.signals.streams import whitened_streams
from diag_core.signals.tacholess import follow_engine, track_tacholess
from diag_core.signals.tacholess.echo_delay import echo_delay_s
from diag_core.simulation import Scenario, simulate


def sound(rpm, seconds=3, **settings):
    return Channel("mic", engine_sound(((0, rpm), (seconds, rpm)), clatter=0.6, **settings).samples, RATE_HZ)


def excerpt(path, start_s, stop_s):
    channel = read_record(path).channels[0]
    return replace(
        channel, samples=channel.read(int(start_s * channel.rate_hz), int(stop_s * channel.rate_hz))
    )


@pytest.mark.parametrize(("cylinders", "rpm"), [(3, 900), (4, 800), (5, 800), (6, 750), (8, 700)])
def test_the_count_is_found_with_no_rig_and_against_a_wrong_one(cylinders, rpm):
    channel = sound(rpm, seed=cylinders, cylinders=cylinders, imbalance=0.25)
    for hint in (None, Engine(cylinders=6 if cylinders == 4 else 4)):
        found = follow_engine(channel, hint)
        assert (found.cylinders, found.cylinders_heard, found.rival_rpm) == (cylinders, True, None)
        assert found.rpm == pytest.approx(rpm, rel=0.01)
    assert any(f"suggest {cylinders} cylinders" in note for note in found.track.notes)


def test_firing_lines_alone_are_a_question_until_the_count_is_given():
    channel = sound(2400, cylinders=3, seed=3, imbalance=0)
    with pytest.raises(AmbiguousSpeedError, match=r"fit both 1[78]\d\d and 2[34]\d\d rpm") as asked:
        track_tacholess(channel)
    assert asked.value.rpm == pytest.approx((1800, 2400), rel=0.01)
    assert follow_engine(channel, Engine(cylinders=3)).rpm == pytest.approx(2400, rel=0.01)


def test_dead_and_noisy_channels_are_passed_over():
    live = sound(850, imbalance=0.2)
    dead = Channel("left", np.zeros(len(live)), RATE_HZ)
    hiss = Channel("hiss", not_engines(seconds=3)["white noise"], RATE_HZ)
    found = follow_engine([dead, hiss, live])
    assert (found.channel, found.cylinders) == ("mic", 4) and found.rpm == pytest.approx(850, rel=0.01)


@pytest.mark.parametrize(
    "hint", [None, Engine(cylinders=4), Engine(cylinders=6)], ids=["none", "four", "six"]
)
def test_a_real_diesel_has_one_speed_from_all_its_sensors_and_from_each(real_data, hint):
    columns = np.loadtxt(real_data / "five-sensors/1500.csv", delimiter=",", skiprows=1, encoding="utf-8").T[
        :5
    ]
    sensors = [Channel(f"sensor {n}", column, 10_000) for n, column in enumerate(columns)]
    for group in (sensors, *sensors):
        found = follow_engine(group, hint)
        assert found.rpm == pytest.approx(1500, rel=0.002) and not found.rival_rpm


@pytest.mark.parametrize(
    ("file", "rpm", "cylinders"),
    [("misfire-cars/misfire/car3_1.flac", 922, 3), ("idling-cars/113.m4a", 769, 6)],
)
def test_a_real_car_aligns_with_no_rig(real_data, file, rpm, cylinders):
    record = read_record(real_data / file)
    cycles = align(replace(record, channels=(excerpt(real_data / file, 2, 8),)))
    assert cycles.mean_rpm == pytest.approx(rpm, rel=0.02) and cycles.engine.cylinders == cylinders


@pytest.mark.parametrize(
    ("file", "cylinders", "surge"),
    [
        ("misfire/car1_2.flac", 4, (0.06, 3)),
        ("healthy/car3_3.flac", 3, (0.04, 2)),
        (
            "healthy/car3_1.flac",
            3,
            (0.03, 1),
        ),  # slow enough for the speed path, which follows 3/4 of the speed
    ],
)
def test_a_real_idle_that_is_made_to_surge_is_followed(real_data, file, cylinders, surge):
    channel = excerpt(real_data / "misfire-cars" / file, 0, 8)
    error_deg, kept = surge_error_deg(channel, Engine(cylinders=cylinders, rpm_range=(550, 1100)), *surge)
    assert error_deg < 3 and kept > 0.9


def test_a_run_up_with_no_range_does_not_hop_to_half_its_speed():
    engine = PRESETS["Six-cylinder truck diesel"].model_copy(update={"rpm_range": None})
    run = simulate(Scenario(engine=engine, rpm=(900, 1800), seconds=8, channels=("vibration",), seed=100))
    time_s = np.arange(0, 8, 0.005)
    error_deg, kept = track_error_deg(
        track_tacholess(run.record.channels, engine), time_s, run.truth.angle_at(time_s)
    )
    assert error_deg < 1 and kept > 0.95


@pytest.mark.parametrize("room", [(0.3, 0), (0.5, -5)])
def test_a_run_up_in_a_reverberant_room_is_followed_within_three_degrees(room):
    assert room_error_deg(0, *room) < 3


def test_the_delay_of_a_late_angle_is_measured_in_a_run_up_and_not_in_noise():
    run = room_sound(((0, 900), (6, 1800)), reverberation_s=0.3, direct_db=0)
    streams = whitened_streams(run.samples, RATE_HZ)
    late = np.interp(streams.time_s, np.arange(len(run.samples)) / RATE_HZ + 0.02, run.angle_deg / 720)
    heard = streams.time_s > 0.3
    late += 1e-9 * np.arange(len(late))
    assert echo_delay_s(streams, late, heard) == pytest.approx(0.02, abs=0.0015)
    noise = whitened_streams(not_engines()["white noise"], RATE_HZ)
    assert echo_delay_s(noise, late, heard) == 0


@pytest.mark.parametrize(("rpm", "imbalance"), [(1500, 0.1), (1500, 0), (1800, 0), (3000, 0)])
def test_a_generator_is_no_hum(rpm, imbalance):
    channel = sound(rpm, 2, imbalance=imbalance, wander=0)
    assert mains_frequency_hz(channel) is None and detect_hum(channel) is None
    assert follow_engine(channel, Engine(cylinders=4)).rpm == pytest.approx(rpm, rel=0.001)


@pytest.mark.parametrize("kind", ["normal", "spark-retard"])
def test_two_seconds_of_a_real_engine_at_3000_rpm_are_no_hum(real_data, kind):
    channel = excerpt(real_data / f"mixture-spark/{kind}/3000rpm.flac", 5, 7)
    assert follow_engine(channel, Engine(cylinders=4)).rpm == pytest.approx(3000, rel=0.002)


@pytest.mark.parametrize(
    ("mains_hz", "harmonics"), [(49.97, (2, 4, 6, 8, 10)), (60.02, (3, 5, 7, 9, 11, 13))]
)
def test_hum_without_its_fundamental_is_refused(mains_hz, harmonics):
    time_s = np.arange(3 * RATE_HZ) / RATE_HZ
    hum = sum(np.sin(2 * np.pi * mains_hz * n * time_s + n) / n for n in harmonics)
    hum += 0.02 * np.random.default_rng(0).standard_normal(len(hum))
    with pytest.raises(NoEngineError, match=f"mains hum at {mains_hz:.0f} Hz"):
        follow_engine(Channel("mic", hum, RATE_HZ), Engine(cylinders=4))

"""Which channels and which sample rate a model takes from its training records."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diag_core.datasets import Entry
from diag_core.datasets.dataset import training_dataset
from diag_core.datasets.sources import Source, check_rates, plan_input
from diag_core.engine import ChannelSpec, parse_rig
from diag_core.errors import CrankscopeError
from diag_core.features import InputSpec, Sensor, sensor_channels
from diag_core.features.sensors import common_sensors, match_sensors
from diag_core.records import Channel, Record
from diag_core.signals.mel import MelSettings

RIG = parse_rig("[engine]\ncylinders = 4")


def record(keys, role="vibration", rate_hz=16000, name="take.csv", seed=0):
    """Half a second of noise on each key. ``rate_hz`` may be one for each, and with no ``role`` there is no rig."""
    generator = np.random.default_rng(seed)
    channels = tuple(
        Channel(key, generator.normal(size=rate // 2), rate, spec=role and ChannelSpec(name=key, role=role))
        for key, rate in zip(keys, np.broadcast_to(rate_hz, len(keys)).tolist(), strict=True)
    )
    return Record(name, channels, RIG if role else None)


def sources(*takes, rates_hz=None):
    """Healthy and knocking in turn, each with the keys of its take."""
    found = []
    for at, (keys, rate_hz) in enumerate(zip(takes, rates_hz or [16000] * len(takes), strict=True)):
        entry = Entry(Path(name := f"{at}.csv"), name, ("healthy", "knock")[at % 2], name)
        found.append(Source((entry,), (record(keys, rate_hz=rate_hz, name=name, seed=at),)))
    return found


def spec_of(keys, role="vibration", kind="orders"):
    return InputSpec(kind=kind, sensors=[Sensor(role=role, key=key) for key in keys])


def keys(sensors):
    return "".join(sensor.key if sensor else "-" for sensor in sensors)


@given(st.lists(st.sampled_from("abcdx"), min_size=2, unique=True))
def test_a_missing_moved_or_added_channel_never_shifts_the_others(own):
    assert keys(match_sensors(record(own), spec_of("abcd"))) == "".join(
        k if k in own else "-" for k in "abcd"
    )


def test_other_names_are_matched_in_order_only_if_there_are_as_many():
    assert keys(match_sensors(record("xyz"), spec_of("abc"))) == "xyz"
    assert keys(match_sensors(record("CAB"), spec_of("abc"))) == "ABC"
    with pytest.raises(CrankscopeError, match=r"\('x', 'y'\) differ .* \('a', 'b', 'c'\)"):
        match_sensors(record("xy"), spec_of("abc"))


@pytest.mark.parametrize(("trained", "expected"), [("m", "l"), ("ab", "l-")])
@pytest.mark.parametrize("phone", ["l", "lr"])
def test_a_phones_mono_or_stereo_file_fits_a_model_of_one_microphone_or_two(phone, trained, expected):
    assert keys(match_sensors(record(phone, None, name="car.wav"), spec_of(trained, "sound"))) == expected


@pytest.mark.parametrize(
    ("takes", "expected", "note"),
    [
        (["abc", "cab", "abc", "bca"], "abc", None),
        (["ab", "xy", "ab", "xy"], "ab", None),
        (["ac", "abc", "abc", "abc"], "abc", "Channel 'b' is missing from 0.csv"),
        (["abc", "ac", "abc", "ac"], "ac", "other channels ('b') are missing from a whole class"),
    ],
)
def test_the_default_model_takes_every_channel_that_each_class_has(takes, expected, note):
    given = sources(*takes)
    data = training_dataset(given, "any")
    assert keys(data.spec.sensors) == expected
    assert any(note in told for told in data.notes) if note else not data.notes
    last = given[0].clips[0].channel(expected[-1]).samples
    np.testing.assert_allclose(data.signals[0, -1], last - last.mean(), atol=1e-5)


def test_a_published_network_names_its_channel_and_takes_no_other_in_its_place():
    data = training_dataset(sources("abc", "abc"), "log-mel")
    assert "takes 'a' only. The other channels ('b', 'c')" in data.notes[0]
    with pytest.raises(CrankscopeError, match="needs the channel 'a'"):
        sensor_channels(record("bc"), data.spec)


def test_a_slow_second_channel_does_not_narrow_the_first():
    data = training_dataset(sources("ab", "ab", rates_hz=[(16000, 4000)] * 2), "any")
    assert (keys(data.spec.sensors), data.spec.mel.rate_hz) == ("a", 16000) and "('b')" in data.notes[0]


def planned(kind, rates_hz, asked_hz=None):
    given = sources(*"a" * len(rates_hz), rates_hz=rates_hz)
    mel = MelSettings(asked_hz, high_hz=asked_hz / 2) if asked_hz else MelSettings()
    spec = plan_input(kind, given, common_sensors(given[0].clips), 0.25, mel, asked_hz)
    check_rates(given, spec, asked_hz)
    return spec.top_hz if spec.in_angle else spec.mel.rate_hz


@pytest.mark.parametrize("kind", ["orders", "envelopes"])
@pytest.mark.parametrize("asked_hz", [None, 16000])
def test_one_slow_record_is_named_instead_of_narrowing_the_model(kind, asked_hz):
    with pytest.raises(
        CrankscopeError, match=r"2\.csv is sampled at 4000 Hz.*Leave out 2\.csv, or .* to 4000"
    ):
        planned(kind, [16000, 16000, 4000, 16000], asked_hz)


@pytest.mark.parametrize(
    ("kind", "rates_hz", "asked_hz", "expected_hz"),
    [
        ("orders", [16000, 4000, 16000], 4000, 4000),
        ("envelopes", [16000, 4000, 16000], 4000, 1800),
        ("orders", [48000, 22050, 48000], None, 16000),
        ("envelopes", [48000, 44100, 48000], None, 19845),
        ("envelopes", [96000, 48000, 96000], None, 20000),
        ("orders", [8000, 8000, 48000], None, 8000),
        ("log-mel", [16000, 4000, 16000], None, 16000),
    ],
)
def test_a_lower_rate_is_no_error_if_it_is_asked_for_usual_or_costs_nothing(
    kind, rates_hz, asked_hz, expected_hz
):
    assert planned(kind, rates_hz, asked_hz) == pytest.approx(expected_hz)

import numpy as np
import pytest

from diag_core.engine import Rig
from diag_core.errors import CrankscopeError
from diag_core.records import read_record, with_rig, write_store

COUNT = 100


def rig(*channels, **top):
    return Rig.parse({"engine": {"cylinders": 1}, "channel": list(channels), **top})


@pytest.fixture
def table(tmp_path):
    def read(heading, *columns):
        np.savetxt(tmp_path / "a.csv", np.column_stack(columns), delimiter=",", header=heading, comments="")
        return write_store(tmp_path / "a.csv", tmp_path / "store")

    return read


TIME = np.arange(COUNT) / 1000
WAVE = np.sin(np.arange(COUNT))


@pytest.mark.parametrize(
    ("heading", "spec", "unit", "scale", "offset"),
    [
        ("x [kPa]", {"role": "pressure"}, "bar", 0.01, 0),
        ("x", {"role": "pressure", "unit": "MPA"}, "bar", 10, 0),
        (
            "x [V]",
            {"role": "pressure", "unit": "psi", "scale": 100, "offset": 14.5},
            "bar",
            6.894757,
            0.99974,
        ),
        ("x [mV]", {"role": "pressure", "unit": "bar", "scale": 20}, "bar", 0.02, 0),
        ("x [mV]", {"role": "pressure", "unit": "MPa", "scale": 1}, "bar", 0.01, 0),
        ("x [mV]", {"role": "vibration", "unit": "V"}, "V", 0.001, 0),
        ("x [bar]", {"role": "pressure", "scale": -1}, "bar", -1, 0),
        ("x [kPa]", {"role": "pressure", "unit": "bar", "offset": 1}, "bar", 0.01, 1),
        ("x [mPa]", {"role": "pressure"}, "bar", 1e-8, 0),
        ("x [g]", {"role": "vibration", "unit": "m/s^2"}, "g", 1, 0),
        ("x [Hz]", {"role": "speed", "unit": "rpm", "scale": 2}, "rpm", 2, 0),
        ("x [Pa]", {"role": "pressure", "unit": "bar"}, "bar", 1e-5, 0),
        ("x [V]", {"role": "pressure"}, "V", 1, 0),
        ("x [m]", {"role": "valve_lift"}, "mm", 1000, 0),
        ("x [1/min]", {"role": "speed"}, "rpm", 1, 0),
        ("x [rad/s]", {"role": "speed"}, "rpm", 30 / np.pi, 0),
        ("x [Pa]", {"role": "sound"}, "Pa", 1, 0),
    ],
)
def test_units(table, heading, spec, unit, scale, offset):
    channel = with_rig(table(f"t,{heading}", TIME, WAVE), rig({"name": "X", **spec})).channel("X")
    assert (channel.unit, channel.rate_hz) == (unit, 1000)
    np.testing.assert_allclose(channel.read(), WAVE * scale + offset, rtol=0, atol=1e-5 * scale)


@pytest.mark.parametrize(("role", "unit"), [("pressure", "bar"), ("vibration", "g"), ("sound", "Pa")])
def test_a_calibrated_channel_is_not_scaled_again(table, role, unit):
    spec = {"name": "x", "role": role, "unit": unit, "scale": 20, "offset": 1}
    record = with_rig(table(f"t,x [{unit}]", TIME, WAVE), rig(spec))
    np.testing.assert_allclose(record.channel("x").read(), WAVE)
    assert [(note.kind, note.channel) for note in record.reader_notes] == [("already_scaled", "x")]


def test_columns_count_the_files_own_and_names_are_the_keys(table):
    record = table("n,a [g],b,c", np.arange(COUNT), WAVE, 2 * WAVE, 3 * WAVE)
    channels = [{"name": "c", "column": 3, "role": "sound"}, {"name": "A [g]", "role": "vibration"}]
    wired = with_rig(record, rig(*channels, rate_hz=50))
    assert [(c.key, c.role, c.rate_hz) for c in wired.channels] == [
        ("A [g]", "vibration", 50),
        ("c", "sound", 50),
        ("c_4", None, 50),
    ]
    np.testing.assert_allclose(wired.channel("c").read(), 2 * WAVE)


def test_a_rig_may_make_a_counter_its_time_or_its_angle(table):
    record = table("", np.arange(COUNT), WAVE, 2 * WAVE)
    timed = with_rig(record, rig({"column": 1, "role": "time", "unit": "ms"}))
    assert [channel.rate_hz for channel in timed.channels] == [1000] * 3
    cycles = {"cycle_columns": [2, 3], "role": "pressure"}
    angle, pressure = with_rig(timed, rig({"column": 1, "role": "angle"}, cycles)).channels
    assert (len(angle), angle.rate_hz, pressure.rate_hz) == (COUNT, None, None)
    np.testing.assert_allclose(pressure.read(90, 120), np.concatenate([WAVE, 2 * WAVE])[90:120])


def test_a_ramp_that_the_rig_calls_a_speed_gives_no_rate(table):
    record = table("", 1000.5 + TIME, WAVE)
    assert record.channels[1].rate_hz == 1000
    assert [c.rate_hz for c in with_rig(record, rig({"column": 1, "role": "speed"})).channels] == [None, None]


def test_the_rigs_rate_overrides_with_a_note_but_hides_no_gap(table):
    record = table("time,x", np.where(TIME > 0.05, TIME + 1, TIME), WAVE)
    assert with_rig(record, rig(rate_hz=1000)).channel("x").time_s is not None
    other = with_rig(record, rig(rate_hz=2000))
    assert other.channel("x").rate_hz == 2000
    assert "replaces the file's 1,000 Hz" in other.notes[0]


def test_edges_have_times_from_the_first_and_no_rate(table):
    record = table("time [ms],x", 5 + np.arange(COUNT), np.arange(COUNT) % 2)
    wheel = with_rig(
        record, rig({"name": "x", "role": "crank", "teeth": 60, "edges": True}, rate_hz=5)
    ).channel("x")
    assert wheel.rate_hz is None
    np.testing.assert_allclose(wheel.time_s[:], TIME)


@pytest.mark.parametrize(
    ("channels", "message"),
    [
        ([{"name": "z", "role": "sound"}], r"lists channel 'z', but the file has 'x' \(column 1\), 'y'"),
        ([{"column": 3, "role": "sound"}], "lists column 3"),
        ([{"cycle_columns": [2, 5], "role": "pressure"}], "lists columns 2 to 5"),
        ([{"column": 1, "role": "sound"}, {"name": "x", "role": "vibration"}], "both column 1"),
        ([{"column": 1, "role": "time"}], "time"),
        ([{"column": 1, "role": "time", "unit": "bar"}], "is in 'bar'"),
        ([{"column": 1, "role": "cam", "edges": True}], "no time for them"),
    ],
)
def test_a_rig_that_does_not_fit(table, tmp_path, channels, message):
    table("x,y", WAVE, WAVE)
    with pytest.raises(CrankscopeError, match=f"a.csv: .*{message}"):
        read_record(tmp_path / "a.csv", rig(*channels))

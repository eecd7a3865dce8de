import numpy as np
import pytest

from diag_core.engine import Engine, Rig
from diag_core.quality import propose_channels, propose_rig, suggest_channels
from diag_core.records import Channel, Record, read_record, with_rig
from diag_core.signals import align


def keys(record):
    return [spec.model_dump(exclude_defaults=True) for spec in propose_channels(record)]


@pytest.mark.parametrize("name", ["full-load", "no-load", "coast-fast", "coast-slow"])
def test_a_table_with_no_header_is_time_a_wheel_and_pressure(real_data, name):
    assert keys(read_record(real_data / f"gx200/{name}.txt")) == [
        {"column": 1, "role": "time"},
        {"column": 2, "role": "crank", "teeth": 60, "missing": 2},
        {"column": 3, "role": "pressure"},
    ]


@pytest.mark.parametrize("name", ["fired", "motored"])
def test_a_table_in_angle_has_a_column_a_cycle(real_data, name):
    assert keys(read_record(real_data / f"yanmar-diesel/{name}.txt")) == [
        {"column": 1, "role": "angle", "firing_tdc_deg": 0},
        {"cycle_columns": (2, 61), "role": "pressure"},
    ]


def test_cylinders_side_by_side_are_not_cycles(bare):
    angle = np.arange(0, 720, 0.5)
    cylinders = [1 + 50 / (1 + ((angle - peak) / 20) ** 2) for peak in (370, 550, 190)]
    specs = propose_channels(bare(angle, *cylinders, rate_hz=None))
    assert [(spec.role, spec.column) for spec in specs] == [
        ("angle", 1),
        *(("pressure", n) for n in (2, 3, 4)),
    ]
    assert specs[0].firing_tdc_deg == 360


@pytest.mark.parametrize("name", ["4b11-running", "4b11-running-doubled-edge"])
def test_the_proposal_for_an_edge_log_with_two_gaps_and_a_cam_aligns_it(real_data, name):
    record = read_record(real_data / f"crank-logs/{name}.csv")
    _, wheel, cam = specs = propose_channels(record)
    assert (wheel.teeth, len(wheel.missing_at), wheel.edges, cam.role, cam.edges) == (
        36,
        3,
        True,
        "cam",
        True,
    )
    cycles = align(with_rig(record, Rig(engine=Engine(cylinders=4), channel=tuple(specs))))
    assert cycles.mean_rpm == pytest.approx(1436, rel=0.02)


@pytest.mark.parametrize(("name", "edges"), [("nick_1", True), ("trigger_adc_real1", False)])
def test_logged_sixty_less_two_wheels(real_data, name, edges):
    wheel = propose_channels(read_record(real_data / f"crank-logs/{name}.csv"))[1]
    assert (wheel.role, wheel.teeth, wheel.missing, wheel.edges) == ("crank", 60, 2, edges)


@pytest.mark.parametrize(
    ("preset", "rpm"),
    [
        ("Six-cylinder truck diesel", 1200),
        ("Six-cylinder truck diesel", (900, 1800)),
        ("Single-cylinder petrol", 3600),
    ],
)
def test_a_simulated_rig_is_recovered_from_shapes_alone(simulated, bare, preset, rpm):
    record = simulated(preset, rpm)
    specs = propose_channels(bare(*(c.read() for c in record.channels), rate_hz=25_600, name="run.flac"))
    assert [(s.role, s.teeth, s.missing) for s in specs] == [
        (c.role, c.spec.teeth, c.spec.missing) for c in record.channels
    ]
    assert all(spec.tdc_after_mark_deg is None for spec in specs)


def test_an_encoders_teeth_come_from_its_index_or_the_cycle_and_are_never_made_up(simulated, bare):
    encoder, index, pressure = (simulated().channel(key).read() for key in ("encoder", "index", "pressure"))
    pair = bare(encoder, index, rate_hz=25_600)
    assert propose_channels(pair) == []  # the pulse may be an index or a cam
    as_index, as_cam = suggest_channels(pair)[0].readings
    assert as_cam.rpm == pytest.approx(2 * as_index.rpm)
    assert [spec.teeth for spec in propose_rig(pair, rpm=as_index.rpm).channel] == [120, 1]
    assert [(s.role, s.teeth) for s in propose_rig(pair, rpm=as_cam.rpm).channel] == [
        ("crank", 60),
        ("cam", None),
    ]
    assert propose_channels(bare(encoder, pressure, rate_hz=25_600))[0].teeth == 120
    (alone,) = suggest_channels(bare(encoder, rate_hz=25_600))
    assert (alone.role, alone.spec) == ("crank", None)


@pytest.mark.parametrize(
    ("name", "unit", "source", "role"),
    [
        ("Mic 1", "V", "vibration", "sound"),
        ("Sound pressure", "", "sound", "sound"),
        ("AI 2", "Pa", "sound", "sound"),
        ("AI 2", "Pa", "pressure", "pressure"),
        ("AI 3", "m/s²", "sound", "vibration"),
        ("Oil pan", "g", "vibration", "vibration"),
        ("CylPressure", "V", "pressure", "pressure"),
        ("Oil pressure", "bar", "sound", None),
        ("p_intake", "kPa", "sound", None),
        ("Engine speed", "V", "wheel", "crank"),
        ("CrankAngle", "V", "wheel", "crank"),
        ("CMP", "", "cam", "cam"),
    ],
)
def test_names_and_units(simulated, name, unit, source, role):
    (suggestion,) = suggest_channels(
        Record("run.tdms", (Channel(name, simulated().channel(source).read(), 25_600, unit),))
    )
    assert suggestion.role == role


def test_cylinder_valve_and_speed_are_read_from_names(simulated):
    time = np.arange(5000) / 5000
    channels = (
        Channel("p_cyl3", simulated().channel("pressure").read(), 25_600, "bar"),
        Channel("Intake lift", np.maximum(np.sin(60 * time), 0) ** 2, 5000, "mm"),
        Channel("n", 1200 + 5 * np.sin(400 * time), 5000, "1/min"),
    )
    assert keys(Record("run.mf4", channels)) == [
        {"name": "p_cyl3", "role": "pressure", "cylinder": 3},
        {"name": "Intake lift", "role": "valve_lift", "valve": "intake"},
        {"name": "n", "role": "speed"},
    ]


def test_real_engine_sound_is_sound(real_data):
    for path in real_data.glob("mi*/*/*[1_][15]*.flac"):
        assert keys(read_record(path)) == [{"column": 1, "role": "sound"}], path

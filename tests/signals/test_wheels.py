"""Any wheel from its tooth angles, and with no rig at all, against logs whose angle is known."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.wheel_logs import CAMS, WheelLog, edge_log, passing_s, random_log, random_motion, sampled
from benchmarks.wheels import outcome
from diag_core.engine import ChannelSpec, Rig, load_rig, wrap_deg
from diag_core.errors import AmbiguousSpeedError, CrankscopeError, WheelMismatchError
from diag_core.quality import check_wheel, propose_rig, suggest_channels
from diag_core.records import read_record, with_rig
from diag_core.signals import align
from diag_core.signals.crank import Wheel
from diag_core.signals.crank.catalog import production_wheels
from tests.signals.shaft import Shaft, edited

CRANK_WHEELS = {named.name: named.wheel for named in production_wheels() if named.wheel.repeat_deg <= 360}


def log_of(wheel, cam="half moon", run="start", names=("A", "B"), seed=1):
    time_s, angle_deg = random_motion(np.random.default_rng(seed), run, 10)
    teeth_deg = wheel.angles_deg + np.array([[0], [0.4 * wheel.pitches_deg.min()]])
    columns = {names[0]: [passing_s(deg, wheel.repeat_deg, time_s, angle_deg) for deg in teeth_deg]}
    if cam:
        edges_deg = np.cumsum(CAMS[cam], axis=1).T + 100
        columns[names[1]] = [passing_s(deg, 720, time_s, angle_deg) for deg in edges_deg]
    return WheelLog(edge_log(columns), time_s, angle_deg, "")


def rigged(record, *channels):
    specs = [{"column": n + 1, "edges": True, **keys} for n, keys in enumerate(channels)]
    return with_rig(record, Rig.parse({"engine": {"cylinders": 4}, "channel": specs}))


@pytest.mark.parametrize("name", CRANK_WHEELS)
def test_a_production_wheel_is_named_and_followed_through_a_start(name):
    log = log_of(CRANK_WHEELS[name])
    assert name in suggest_channels(log.record)[0].reason
    assert outcome(log, log.record) == "right"


def test_random_wheels_give_the_right_speed_or_a_question():
    logs = [random_log(seed) for seed in range(60)]
    counts = Counter(outcome(log, log.record) for log in logs)
    counts += Counter(outcome(log, sampled(log.record, 0)) for log in [*logs[:3], random_log(20_125)])
    assert counts["right"] >= 52
    assert counts["right"] + counts["question"] == 64


@pytest.mark.parametrize(
    "teeth_deg", [(0, 70, 180, 250), (0, 10, *range(30, 360, 30)), (-100, 0, 35, 60, 170)]
)
def test_the_mark_is_the_tooth_at_zero_on_the_crank_and_on_the_cam(teeth_deg):
    log = log_of(Wheel.from_angles(teeth_deg), "three teeth", "run-up")
    crank = {"role": "crank", "tooth_angles_deg": teeth_deg, "tdc_after_mark_deg": 0}
    cam = {
        "role": "cam",
        "tooth_angles_deg": (0, 180, 540),
        "tdc_after_mark_deg": 80,
    }  # from the tooth at 280°
    for record in (rigged(log.record, crank, cam), rigged(log.record, {**cam, "column": 2})):
        cycles = align(record, points=720)
        error_deg = wrap_deg(np.interp(cycles.times(), log.time_s, log.angle_deg) - cycles.angle_deg, 720)
        assert cycles.absolute
        assert np.abs(error_deg).max() < 3


def test_missing_teeth_are_one_case_of_tooth_angles():
    shaft = Shaft(seconds=1)
    wheel = shaft.wheel(shape="flux")
    listed = wheel.spec.changed(teeth=None, missing_at=None, tooth_angles_deg=tuple(range(0, 348, 6)))
    by_count, by_angles = (align(shaft.record(replace(wheel, spec=spec))) for spec in (wheel.spec, listed))
    np.testing.assert_array_equal(by_count.times(), by_angles.times())


@pytest.mark.parametrize("keys", [{"tooth_angles_deg": a} for a in ((10, 80), (0, 70, 70), (0, 400))])
def test_impossible_tooth_angles_are_refused(keys):
    with pytest.raises(CrankscopeError, match="tooth_angles_deg"):
        ChannelSpec.parse({"column": 1, "role": "crank", **keys})


def test_a_pulse_that_may_be_a_cam_or_an_index_is_a_question_until_something_tells():
    log = log_of(Wheel.even(15), "one tooth", "run-up")
    with pytest.raises(AmbiguousSpeedError, match=r"48 even teeth, or .* 24 even teeth") as asked:
        align(log.record)
    as_index, as_cam = asked.value.rpm
    assert as_cam == pytest.approx(2 * as_index)
    answered = align(log.record, rpm=1.1 * as_cam)
    assert answered.mean_rpm == pytest.approx(log.mean_rpm(answered), rel=1e-3)
    with pytest.raises(CrankscopeError, match="none of these is near"):
        align(log.record, rpm=3 * as_cam)
    for told in (
        log_of(Wheel.even(15), "one tooth", names=("A", "cam")),
        log_of(Wheel.even(30), "4+1"),
    ):
        assert outcome(told, told.record) == "right"


@pytest.mark.parametrize("name", ["36-2-2-2 (Nissan)", "70°/110° (Mazda, Mitsubishi 4G63)", "44-2-2 (Renix)"])
def test_a_wheel_of_like_sectors_with_no_cam_is_a_question(name):
    log = log_of(CRANK_WHEELS[name], None, names=("crank",))
    assert outcome(log, log.record) == "question"


def test_teeth_of_two_widths_beside_even_ones_are_a_question_with_the_cam_first():
    log = log_of(Wheel.even(180), "two widths")
    with pytest.raises(AmbiguousSpeedError) as asked:
        align(log.record)
    answered = align(log.record, rpm=asked.value.rpm[0])
    assert answered.mean_rpm == pytest.approx(log.mean_rpm(answered), rel=0.01)


def test_pressure_settles_the_revolution_of_like_sectors():
    shaft = Shaft(seconds=1)
    channels = shaft.wheel(36, (10, 11, 22, 23, 34, 35)), shaft.pressure()
    bare = replace(shaft.record(*(replace(c, spec=None) for c in channels)), rig=None)
    assert propose_rig(bare).channel[0].teeth == 36


def test_a_rig_is_checked_against_the_signal():
    sixty, nissan = (
        log_of(CRANK_WHEELS[name]).record for name in ("60-2 (Bosch, GM 58x)", "36-2-2-2 (Nissan)")
    )
    assert check_wheel(rigged(sixty, {"role": "crank", "teeth": 60, "missing": 2}, {"role": "cam"})) == []
    for record, words in [
        (rigged(sixty, {"role": "crank", "teeth": 36, "missing": 1}), "give teeth = 60, missing = 2"),
        (
            rigged(nissan, {"role": "crank", "teeth": 12, "missing": 2}, {"role": "cam"}),
            "repeats every 2160°",
        ),
        (
            rigged(log_of(Wheel.even(180)).record, {"role": "crank", "teeth": 1}, {"role": "cam"}),
            "every 1440°",
        ),
    ]:
        (finding,) = check_wheel(record)
        assert (finding.kind, finding.severity) == ("wheel", "error")
        assert words in finding.message
        with pytest.raises(WheelMismatchError):
            align(record)


def test_a_stray_edge_just_before_a_tooth_costs_no_cycle():
    shaft = Shaft(seconds=1)
    early = np.flatnonzero(np.diff((shaft.from_mark_deg(100) - 22.76 * 6) // 720))
    wheel = edited(shaft.wheel(), lambda x: np.put(x, np.add.outer(early, [0, 1]), 1))
    cycles = align(shaft.record(wheel, shaft.pressure()))
    assert not cycles.dropped
    assert shaft.error_deg(cycles)[0] < 0.05


@pytest.mark.parametrize(
    ("name", "rpm"),
    [
        ("crank-logs/nissan_vq40_cranking-1", 241),
        ("crank-logs/cranking_honda_k24a2_no_plugs", 189),
        ("crank-logs/nb2-cranking-good-missing-injector-1", 798),
        ("crank-logs/trigger_adc_real1", 161),
        ("formats/exports/tunerstudio_tooth", 1500),
        ("formats/exports/tunerstudio_composite", 1500),
    ],
)
def test_logs_with_no_rig(real_data, name, rpm):
    record = read_record(real_data / f"{name}.csv")
    ((reading,),) = (suggestion.readings for suggestion in suggest_channels(record) if suggestion.readings)
    assert reading.rpm == pytest.approx(rpm, rel=0.02)
    assert align(record).rpm.min() <= 1.02 * rpm <= 1.04 * align(record).rpm.max()


@pytest.mark.parametrize(
    ("name", "teeth", "rpm"), [("cranking_honda_k24a2_no_plugs", 13, 189), ("gm_24x_cranking", 24, 112)]
)
def test_a_rig_that_counts_uneven_teeth_gets_their_angles_from_the_signal(real_data, name, teeth, rpm):
    crank = {"column": 2, "role": "crank", "teeth": teeth, "tdc_after_mark_deg": 30}
    cycles = align(rigged(read_record(real_data / f"crank-logs/{name}.csv"), crank))
    assert cycles.mean_rpm == pytest.approx(rpm, rel=0.03)
    assert not cycles.absolute
    assert "Give the wheel's tooth_angles_deg" in cycles.notes[0]


def test_inspect_writes_the_rig_that_align_would_use(crankscope, tmp_path):
    file, rig = tmp_path / "log.csv", tmp_path / "rig.toml"
    log = log_of(Wheel.even(15), "one tooth", "run-up")
    log.record.to_frame().to_csv(file)
    as_index, as_cam = (reading["rpm"] for reading in crankscope("inspect", file, "--json").json["readings"])
    for command in (("align", file), ("inspect", file, "--out", rig)):
        asked = crankscope(*command)
        assert asked.code == 2
        assert all(f"{rpm:,.0f} rpm" in asked.err for rpm in (as_index, as_cam))
    assert not rig.exists()
    assert crankscope("inspect", file, "--out", rig, "--rpm", as_cam, "--cylinders", 6).code == 0
    assert (load_rig(rig).engine.cylinders, load_rig(rig).channel[1].teeth) == (6, 24)
    with_it, without = (
        crankscope("align", file, *more, "--json").json for more in (("--rig", rig), ("--rpm", as_cam))
    )
    assert with_it["mean_rpm"] == pytest.approx(without["mean_rpm"], rel=1e-3)


def test_a_rig_that_gives_one_sector_as_the_wheel_is_told_of_the_whole_wheel():
    record = log_of(CRANK_WHEELS["36-2-2-2 (Nissan)"], cam=None).record
    notes = align(rigged(record, {"role": "crank", "teeth": 12, "missing": 2})).notes
    assert any("Nissan" in note and "1/3" in note and "teeth = 36" in note for note in notes)
    with pytest.raises(WheelMismatchError, match=r"If the wheel is .*Nissan.*teeth = 36, missing_at"):
        align(rigged(record, {"role": "crank", "teeth": 36, "missing": 2}))

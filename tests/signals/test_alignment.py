"""Alignment of the simulator's run-up and of real records, and the command."""

from dataclasses import replace

import numpy as np
import pytest

from diag_core.engine import PRESETS, ChannelSpec, parse_rig, wrap_deg
from diag_core.progress import Cancelled
from diag_core.records import Channel, read_record
from diag_core.signals import align, save_cycles
from diag_core.signals.crank import learn_pattern
from diag_core.simulation import Scenario, simulate
from tests.signals.shaft import Shaft


@pytest.fixture(scope="module")
def run_up():
    return simulate(Scenario(rpm=(900, 1800), seconds=8, channels=("pressure", "encoder", "index", "wheel")))


@pytest.mark.parametrize(
    ("keys", "rms_deg", "offset_deg"),
    [(("encoder", "index"), 0.05, 0.2), (("wheel",), 0.1, 1), (("index",), 0.4, 0.5)],
)
def test_accuracy_on_the_simulated_run_up(run_up, keys, rms_deg, offset_deg):
    record = run_up.record
    cycles = align(replace(record, channels=tuple(map(record.channel, (*keys, "pressure")))))
    error_deg = wrap_deg(run_up.truth.angle_at(cycles.times()) - cycles.angle_deg, 720)
    assert cycles.absolute
    assert len(cycles) >= 88
    assert error_deg.std() < rms_deg
    assert abs(error_deg.mean()) < offset_deg


@pytest.mark.parametrize(
    ("name", "rpm", "peak_deg"),
    [("coast-fast", 2407, 359), ("coast-slow", 1281, 359), ("full-load", 2921, 386), ("no-load", 3173, 373)],
)
def test_real_analogue_wheel_with_a_runt(real_data, name, rpm, peak_deg):
    record = read_record(real_data / f"gx200/{name}.txt", real_data / "gx200/rig.toml")
    cycles = align(record)
    assert (cycles.absolute, cycles.dropped, cycles.notes) == (True, (), ())
    assert cycles.mean_rpm == pytest.approx(rpm, rel=0.01)
    assert cycles.angle_deg[cycles.values("column_3").argmax(axis=1)].mean() == pytest.approx(peak_deg, abs=1)
    assert str(learn_pattern(record.channel("column_2"))) == "60 positions with 2 missing"


@pytest.mark.parametrize(
    ("name", "tdc_after_mark_deg"), [("full-load", 0), ("full-load", 100), ("coast-slow", 73)]
)
def test_pressure_gives_a_real_single_cylinder_its_speed_between_pulses(real_data, name, tdc_after_mark_deg):
    record = read_record(real_data / f"gx200/{name}.txt", real_data / "gx200/rig.toml")
    wheel, pressure = align(record).track, record.channel("column_3")
    past_deg = wrap_deg(wheel.angle_at(np.arange(len(pressure)) / pressure.rate_hz) + tdc_after_mark_deg, 360)
    spec = ChannelSpec(name="pulse", role="crank", teeth=1, tdc_after_mark_deg=tdc_after_mark_deg)
    pulse = Channel("pulse", (past_deg > 0) & (past_deg < 10), pressure.rate_hz, spec=spec)
    no_geometry = record.rig.changed(engine={"cylinders": 1})
    modelled, plain = (
        wrap_deg(wheel.angle_at(cycles.times()) - cycles.angle_deg, 720).std()
        for cycles in (
            align(replace(record, channels=(pulse, pressure), rig=rig)) for rig in (record.rig, no_geometry)
        )
    )
    assert modelled < 0.5
    assert plain > 1


@pytest.mark.parametrize(("rpm", "load_pct"), [(3000, 100), ((1500, 2000), 50)])
def test_a_single_cylinder_under_load_gets_its_flywheel_from_its_cycles(rpm, load_pct):
    engine, keys = PRESETS["Single-cylinder petrol"], ("pressure", "index")
    run = simulate(Scenario(engine, rpm=rpm, load_pct=load_pct, channels=keys, seed=1))
    modelled, plain = (
        wrap_deg(run.truth.angle_at(cycles.times()) - cycles.angle_deg, 720).std()
        for cycles in (align(run.record), align(run.record, flywheel=False))
    )
    assert modelled < 0.4 and plain > 1.5


def test_real_table_in_angle(real_data):
    cycles = align(read_record(real_data / "yanmar-diesel/fired.txt", real_data / "yanmar-diesel/rig.toml"))
    mean, _ = cycles.mean("column_2")
    assert (len(cycles), cycles.mean_rpm) == (60, pytest.approx(1800))
    assert (mean.max(), cycles.angle_deg[mean.argmax()]) == pytest.approx((65.6, 369.6), abs=0.15)


def logged_cycles(real_data, name, crank):
    rig = f"""
        engine = {{cylinders = 4}}
        channel = [{{column = 1, role = "time"}}, {{column = 2, role = "crank", {crank}}}]
    """
    return align(read_record(real_data / "crank-logs" / name, parse_rig(rig)))


def test_real_crank_logs(real_data):
    starting = logged_cycles(real_data, "nick_1.csv", "teeth = 60, missing = 2, edges = true")
    assert starting.rpm[0] < 300
    assert starting.rpm[-1] == pytest.approx(1690, rel=0.01)
    assert (np.diff(starting.numbers) == 1).all()
    cranking = logged_cycles(real_data, "trigger_adc_real1.csv", "teeth = 60, missing = 2")
    assert cranking.mean_rpm == pytest.approx(161, rel=0.01)
    clean, doubled = (
        logged_cycles(real_data, name, "teeth = 36, missing_at = [17, 34, 35], edges = true")
        for name in ("4b11-running.csv", "4b11-running-doubled-edge.csv")
    )
    assert clean.rpm.max() == pytest.approx(1436, rel=0.01)
    np.testing.assert_allclose(doubled.times(), clean.times(), atol=1e-6)


def test_the_command_writes_exactly_the_path_given(crankscope, real_data, tmp_path):
    file, rig, out = (
        real_data / "gx200/coast-fast.txt",
        real_data / "gx200/rig.toml",
        tmp_path / "out" / "a.b",
    )
    result = crankscope("align", file, "--rig", rig, "--out", out, "--json").json
    assert (result["reference"], result["absolute"], result["dropped"]) == ("missing-tooth wheel", True, [])
    assert list(out.parent.iterdir()) == [out]
    cycles = align(read_record(file, rig))
    with np.load(out) as arrays:
        assert arrays["time_s"].shape == (result["cycles"], 5120)
        np.testing.assert_array_equal(arrays["angle_deg"], cycles.angle_deg)
        np.testing.assert_allclose(arrays["time_s"], cycles.times())
        np.testing.assert_allclose(arrays["column_3"], cycles.values("column_3"), atol=1e-4)


def test_the_command_refuses_a_wrong_rig_and_will_not_replace_its_input(crankscope, tmp_path):
    shaft = Shaft(seconds=0.5)
    file, rig, out = tmp_path / "run.csv", tmp_path / "rig.toml", tmp_path / "run.npz"
    np.savetxt(
        file, np.c_[shaft.time_s, shaft.wheel().read()], delimiter=",", header="time,wheel", comments=""
    )
    rig.write_text(
        '[engine]\ncylinders = 4\n[[channel]]\nname = "wheel"\nrole = "crank"\nteeth = 36\nmissing = 1'
    )
    for target, words in ((out, ("run.csv", "shows 60 positions with 2 missing")), (file, ("is an input",))):
        outcome = crankscope("align", file, "--rig", rig, "--out", target, "--json")
        assert (outcome.code, outcome.out) == (2, "")
        assert all(word in outcome.err for word in words)
    assert not out.exists()


def test_progress_rises_and_cancelling_leaves_no_file(run_up, tmp_path):
    seen = []
    cycles = align(run_up.record, progress=lambda fraction, message: seen.append(fraction))
    assert len(seen) > 2
    assert seen == sorted(seen)

    def cancel(fraction, message):
        if fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        save_cycles(cycles, tmp_path / "cycles.npz", cancel)
    assert not list(tmp_path.iterdir())

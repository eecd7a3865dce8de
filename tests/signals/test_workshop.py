"""Relative compression, misfires, cam phase and torsional vibration, against known truth."""

from dataclasses import replace

import numpy as np
import pytest

import crankscope as cs
from benchmarks.cranking_logs import cranking
from benchmarks.wheel_logs import CAMS, edge_log, passing_s
from diag_core.campaign.comparison import compare_measured
from diag_core.campaign.readings import MeasuredRecord
from diag_core.datasets.entry import Entry
from diag_core.engine import Rig
from diag_core.indicators import Reading
from diag_core.plots import workshop as plots
from diag_core.records import Channel, Record
from diag_core.records.rig_mapping import with_rig
from diag_core.reports import workshop as wording
from diag_core.signals import cam_phase, relative_compression, torsional_vibration
from diag_core.signals.misfires import find_misfires
from tests.signals.known_cycles import known_cycles

DIESEL, PETROL, V8 = (
    cs.PRESETS[n] for n in ("Six-cylinder truck diesel", "Four-cylinder petrol car", "V8 petrol")
)


def cranked(engine, channels, **faults):
    settings = {"starter": True, "rpm": 220, "seconds": 3, "rate_hz": 16_000}
    return cs.simulate(
        cs.Scenario(engine=engine, channels=channels, faults=cs.Faults(**faults), **settings)
    ).record


@pytest.mark.parametrize("source", ["wheel", "current"])
@pytest.mark.parametrize("engine", [PETROL, DIESEL, V8])
def test_a_leak_is_sized_and_named(engine, source):
    health = cs.health(cranked(engine, (source, "cam"), compression_loss=0.25, compression_cylinder=3))
    assert [(finding.kind, finding.cylinder) for finding in health.findings] == [("compression", 3)]
    assert health.findings[0].values["relative_compression_pct"] == pytest.approx(72, abs=9)


@pytest.mark.parametrize("source", ["wheel", "current"])
@pytest.mark.parametrize("seed", [3, 7, 14])
def test_another_simulation_shows_one_low_cylinder_or_none(seed, source):
    for loss in (0, 0.25):
        found = relative_compression(with_rig(*cranking(seed, loss, source)))
        assert found.low.sum() == bool(loss) and found.cylinders[0] == "A"


def test_a_current_alone_needs_no_rig_and_may_be_reversed():
    log, rig = cranking(8, 0.25, "current")
    (amps,) = log.channels
    for record in (log, replace(log, channels=(replace(amps, scale=-1.0),))):
        found = relative_compression(record)
        assert len(found.cylinders) == rig.engine.cylinders == 6 and found.low.sum() == 1
    assert [finding.kind for finding in cs.health(log).findings] == ["compression"]
    assert "has low compression" in wording.compression_sentence(found)
    assert plots.cranking_figure(found, False).data and plots.compression_figure(found, False).data


@pytest.mark.parametrize("level", [0, 150])
def test_a_current_of_noise_is_refused(level):
    for seed in range(5):
        amps = level + np.random.default_rng(seed).normal(0, 20, 8000)
        with pytest.raises(cs.CrankscopeError, match="does not rise and fall"):
            relative_compression(Record("amps", (Channel("starter", amps, 2000.0, "A"),)))


def logged(rpm, cycles, teeth_deg, cam=None, cylinders=4, **wheel):
    """The edges of a wheel whose speed is a function of its angle, with its rig."""
    angle_deg = np.arange(0, 720 * cycles, 0.5)
    time_s = np.cumsum(0.5 / 6 / rpm(angle_deg))
    columns = {"crank": [passing_s(teeth_deg + width, 360, time_s, angle_deg) for width in (0, 2)]}
    channels = [{"name": "crank", "role": "crank", "edges": True, **wheel}]
    if cam is not None:
        columns["cam"] = [passing_s(deg, 720, time_s, angle_deg) for deg in (cam[:, 0], cam.sum(axis=1))]
        channels.append({"name": "cam", "role": "cam", "edges": True})
    rig = Rig.parse({"engine": {"cylinders": cylinders}, "channel": channels})
    return cs.align(with_rig(edge_log(columns), rig))


def dipping(mean_rpm, depth):
    return lambda angle_deg: mean_rpm * (1 - depth * np.cos(np.radians(2 * angle_deg)))


def test_a_wheel_far_off_centre_is_no_low_pair_of_cylinders():
    teeth_deg = np.arange(11) * 30.0
    teeth_deg += 0.8 * np.sin(np.radians(teeth_deg)) + 0.4 * np.sin(np.radians(3 * teeth_deg + 40))
    found = relative_compression(logged(dipping(200, 0.08), 5, teeth_deg, teeth=12, missing=1))
    assert found.percent.min() > 92


def test_the_cylinders_are_counted_where_the_rig_has_them_wrong():
    cycles = logged(dipping(200, 0.1), 5, np.arange(58) * 6.0, cylinders=6, teeth=60, missing=2)
    assert relative_compression(cycles).cylinders == ("A", "B", "C", "D")


@pytest.mark.parametrize(
    ("rpm", "depth", "cycles", "reason"),
    [
        (200, 0.005, 5, "no cylinder shows any"),
        (800, 0.03, 5, "not cranking"),
        (200, 0.1, 2.1, "fewer than 2"),
    ],
)
def test_compression_is_refused_with_its_reason(rpm, depth, cycles, reason):
    with pytest.raises(cs.CrankscopeError, match=reason):
        relative_compression(logged(dipping(rpm, depth), cycles, np.arange(58) * 6.0, teeth=60, missing=2))


def speeds(gain_rpm, first_rpm=900):
    """(cycle, cylinder + 1): the speeds at the TDCs, from each stroke's gain."""
    rpm = first_rpm + np.r_[0, np.cumsum(gain_rpm)]
    return np.c_[rpm[:-1].reshape(gain_rpm.shape), rpm[4::4]]


def test_each_misfire_is_found_and_the_throttle_is_none():
    chance = np.random.default_rng(0)
    gain = chance.normal(0, 2, (200, 4))
    for first in range(41, 700, 80):
        gain.ravel()[first : first + 9] += 60
        gain.ravel()[first + 9 : first + 27] -= 30
    failed = np.zeros(gain.shape, bool)
    failed[[3, 4, 60, 121, 180], 2] = failed[100, 0] = True
    found = find_misfires(
        speeds(gain - 50 * failed + 50 * failed.mean()), swing=40, wheel_error=0.005, strokes=4
    )
    assert (found.misfired == failed).all()
    assert found.misfiring.tolist() == [False, False, True, False] and not found.weak.any()


def test_what_repeats_each_revolution_at_speed_is_the_wheel():
    gain = np.tile([6.0, -6, 6, -6], (50, 1)) + np.random.default_rng(0).normal(0, 0.3, (50, 4))
    assert not find_misfires(speeds(gain, 4000), swing=40, wheel_error=0.005, strokes=4).counts.any()
    assert find_misfires(speeds(gain, 4000), swing=40, wheel_error=0, strokes=4).counts.any()


def test_two_misfiring_cylinders_are_lettered_where_angles_are_relative():
    scenario = cs.Scenario(engine=PETROL, rpm=800, channels=("wheel",), faults=cs.Faults(misfiring=(1, 4)))
    findings = cs.health(cs.simulate(scenario).record).findings
    assert [finding.cylinder for finding in findings] in (["A", "C"], ["B", "D"])


@pytest.mark.parametrize("cam", [*CAMS.values(), [(0, 30), (180, 30), (360, 30), (540, 30)]])
def test_a_cam_shift_is_measured_on_any_cam_and_across_the_cranks_mark(cam):
    before, after = (
        cam_phase(
            logged(dipping(rpm, 0.03), 6, np.arange(58) * 6.0, np.add(cam, [at, 0]), teeth=60, missing=2)
        )
        for rpm, at in ((800, 358.5), (1500, 361.0))
    )
    assert after.shift_deg(before) == pytest.approx(2.5, abs=0.1)
    assert after.has_shifted(before) and not before.has_shifted(before)
    assert "2.5 ± 0.6° later" in wording.cam_sentence(after, before)
    assert (
        np.ptp(np.concatenate([one.y for one in plots.cam_phase_figure(after, before, True, False).data])) < 3
    )


def test_a_late_cam_is_late_against_the_rig():
    record = cs.simulate(cs.Scenario(channels=("wheel", "cam"), faults=cs.Faults(cam_shift_deg=3))).record
    readings = {reading.key: reading.value for reading in cs.health(record).readings}
    assert readings["cam_late_deg"] == pytest.approx(3, abs=0.5)


def test_a_comparison_takes_the_short_way_round(tmp_path):
    before, after = (
        [
            MeasuredRecord(
                Entry(tmp_path / f"{deg}.csv", "run", "healthy", "one"), (Reading("cam_phase_deg", deg),)
            )
        ]
        for deg in (358.5, 1.5)
    )
    assert compare_measured(before, after).differences[0].difference == pytest.approx(3)


def test_torsional_amplitudes_and_a_resonance_are_found_in_a_run_up():
    def angle(time_s):
        rpm = 1000 + 200 * time_s
        even_deg = 6 * (1000 * time_s + 100 * time_s**2)
        twist_deg = 0.02 / np.hypot(1 - (rpm / 1600) ** 2, 0.1 * rpm / 1600)
        return (
            even_deg + 0.5 * np.sin(np.radians(2 * even_deg)) + twist_deg * np.sin(np.radians(6 * even_deg))
        )

    found = torsional_vibration(known_cycles({}, angle=angle, seconds=6))
    amplitude = found.to_frame()
    assert amplitude[2.0].to_numpy() == pytest.approx(0.5, abs=0.01)
    assert amplitude[[0.5, 1.0, 3.0]].max().max() < 0.01
    (resonance,) = found.resonances
    assert resonance.order == 6 and resonance.frequency_hz == pytest.approx(160, abs=3)
    assert resonance.amplitude_deg == pytest.approx(0.2, abs=0.015)
    assert "as a resonance at" in wording.torsion_sentence(found)
    assert len(plots.torsion_speed_figure(found, found.main_orders(), False).data) == 4


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("nb2-cranking-good-missing-injector-1", ["misfire"]),
        ("nick_1", []),
        ("nissan_vq40_cranking-1", []),
    ],
)
def test_real_engines_compress_evenly_and_one_lacks_an_injector(real_data, name, kinds):
    health = cs.health(real_data / "crank-logs" / f"{name}.csv")
    assert [finding.kind for finding in health.findings] == kinds
    assert {reading.key: reading.value for reading in health.readings}["lowest_compression_pct"] > 90


def test_a_real_engine_with_no_plugs_has_no_compression_to_compare(real_data):
    with pytest.raises(cs.CrankscopeError, match="no cylinder shows any compression"):
        relative_compression(cs.read(real_data / "crank-logs" / "cranking_honda_k24a2_no_plugs.csv"))


@pytest.mark.parametrize("seed", [100, 106, 139])
def test_a_wheel_is_counted_through_dips_that_halve_the_speed(seed):
    log, rig = cranking(seed, 0, "wheel")
    assert relative_compression(with_rig(log, rig)).percent.min() > 88
    assert relative_compression(log).percent.min() > 88
    (spec,) = rig.channel
    for teeth, missing in ((spec.teeth + 1, spec.missing), (spec.teeth - 1, spec.missing)):
        with pytest.raises(cs.CrankscopeError):
            cs.align(with_rig(log, rig.changed(channel=[spec.changed(teeth=teeth, missing=missing)])))

"""The health check on simulated engines with known faults, on real cars, and on sounds that are no engine."""

from dataclasses import replace

import numpy as np
import pytest
import scipy
import soundfile

import crankscope as cs
from benchmarks import other_sounds
from benchmarks.engine_sounds import RATE_HZ, engine_sound
from benchmarks.health import sound, surging
from diag_core.errors import NoEngineError
from diag_core.indicators import Subject, measure_record

CAR = cs.PRESETS["Four-cylinder petrol car"]
WITH_TDC = ("index", "cam")


def simulated(channels=("sound",), seconds=3, settings=None, **faults):
    idling = {"engine": CAR, "rpm": 800, "load_pct": 5, "rate_hz": 20_000, **(settings or {})}
    return cs.simulate(
        cs.Scenario(seconds=seconds, channels=channels, faults=cs.Faults(**faults), **idling)
    ).record


def kinds(health):
    return [finding.kind for finding in health.findings]


def test_a_sound_engine_on_a_phone_has_no_finding_despite_ignition_pickup():
    health = cs.health(simulated(seconds=4, settings={"ignition_clicks": 12, "gain_control_s": 0.3}))
    assert health.findings == [] and health.idle_rpm == pytest.approx(800, rel=0.01)
    assert {kind for check in health.outcomes for kind in check.kinds} == {
        "misfire",
        "unsteady",
        "tick",
        "knock",
        "tone",
    }


@pytest.mark.parametrize(("sensor", "cylinder"), [("sound", 1), ("sound", 4), ("vibration", 3)])
def test_the_misfiring_cylinder_is_named_where_tdc_is_known(sensor, cylinder):
    (finding,) = cs.health(simulated((sensor, *WITH_TDC), misfiring=(cylinder,))).findings
    assert (finding.kind, finding.cylinder) == (
        "misfire",
        cylinder,
    ) and f"Cylinder {cylinder}" in finding.message


def test_an_accelerometer_on_one_cylinder_is_no_misfire():
    health = cs.health(simulated(("vibration",)))
    assert health.findings == [] and "Misfire, from vibration" in [check.title for check in health.outcomes]


def test_two_cylinders_on_one_coil_are_a_misfire():
    assert kinds(cs.health(simulated(("sound", "index"), seconds=2, misfiring=(1, 4)))) == ["misfire"]


def test_a_misfire_in_part_of_a_record_is_placed_in_time():
    finding = cs.health(simulated(seconds=9, misfiring=(2,), misfire_span_s=(4, 6))).findings[0]
    assert finding.values["intermittent"] and finding.values["misfires"] == pytest.approx(13, abs=2)
    assert (finding.values["start_s"], finding.values["stop_s"]) == pytest.approx((4, 6), abs=0.4)


def test_pressure_and_sound_give_one_misfire_between_them():
    health = cs.health(simulated(("sound", "pressure", "wheel"), seconds=1.5, misfiring=(2,)))
    assert [(finding.kind, finding.cylinder) for finding in health.findings] == [("misfire", 2)]
    assert sum(bool(outcome.findings) for outcome in health.outcomes.values()) >= 2


def test_a_hunting_idle_is_unsteady_and_no_misfire():
    health = cs.health(simulated(seconds=5, settings={"hunting_pct": 4, "hunting_hz": 1.5}))
    assert kinds(health) == ["unsteady"]
    assert health.findings[0].values["idle_variation_pct"] == pytest.approx(4, abs=1.2)


@pytest.mark.parametrize(
    ("faults", "kind", "key", "value"),
    [
        ({"tick": 8, "tick_deg": 130}, "tick", "angle_deg", pytest.approx(133, abs=6)),
        ({"bearing_knock": 4, "bearing_knock_deg": 70}, "knock", "angle_deg", pytest.approx(73, abs=6)),
        ({"whine_pa": 0.5, "whine_ratio": 13.7}, "tone", "crank_ratio", pytest.approx(13.7, abs=0.05)),
        ({"belt_squeal_pa": 0.5}, "tone", "frequency_hz", pytest.approx(4500, abs=2500)),
    ],
)
def test_a_noise_is_found_with_its_place_or_its_ratio(faults, kind, key, value):
    (finding,) = cs.health(simulated(("sound", *WITH_TDC), **faults)).findings
    assert finding.kind == kind and finding.values[key] == value


def test_a_cranking_engine_is_not_said_to_misfire():
    health = cs.health(simulated(("sound", "wheel"), seconds=4, settings={"rpm": 200, "starter": True}))
    causes = {check.title: error.cause for check, error in health.skipped.items()}
    assert health.findings == [] and "cranking" in causes["Misfire, from sound"]


def test_indicators_that_need_sound_refuse_pressure_alone():
    measured = measure_record(Subject(simulated(("pressure", "wheel"), seconds=1)), ["health"])
    assert "no sound" in measured.unmeasured["half_order_db"].cause
    assert "idle_rpm" in [reading.key for reading in measured.readings]


@pytest.mark.parametrize(
    ("make", "seed"),
    [(other_sounds.music, seed) for seed in (0, 10, 22, 30)]
    + [(other_sounds.machine, seed) for seed in (0, 2, 11)],
)
def test_music_and_other_machines_are_refused(make, seed):
    with pytest.raises(NoEngineError):
        cs.health(sound(make(seed, 4)))


@pytest.fixture(scope="module")
def garage(tmp_path_factory):
    """A phone's stereo file with quiet, a blip and a dead left channel; a misfire of 1.5 s; and noise."""
    folder, rng = tmp_path_factory.mktemp("garage"), np.random.default_rng(0)
    running = engine_sound(
        ((0, 1200), (1, 820), (5, 820), (5.6, 2800), (7, 820), (9, 820)), imbalance=0.05
    ).samples
    right = np.r_[rng.normal(0, 0.01, 2 * RATE_HZ), running]
    files = {
        "stereo.wav": np.c_[np.zeros(len(right)), right],
        "short <b>.wav": engine_sound(((0, 900), (1.5, 900)), misfire=True).samples,
        "noise.wav": rng.normal(size=2 * RATE_HZ),
    }
    for name, samples in files.items():
        soundfile.write(folder / name, samples / np.abs(samples).max() / 2, RATE_HZ)
    return [folder / name for name in files]


def test_the_command_checks_a_batch_with_no_rig(crankscope, garage, tmp_path):
    records = crankscope("health", *garage, "missing.wav", "--json", "--report", tmp_path / "r.html").json[
        "records"
    ]
    assert [one["file"] for one in records] == [*map(str, garage), "missing.wav"]
    stereo, short, noise, missing = records
    assert (stereo["refusal"], stereo["cylinders"], stereo["findings"]) == (None, 4, [])
    assert stereo["idle_rpm"] == pytest.approx(820, rel=0.02) and stereo["indicators"]["half_order_db"] < -10
    assert [finding["kind"] for finding in short["findings"]] == ["misfire"] and "Idle stability" in short[
        "not_checked"
    ]
    assert "no running engine" in noise["refusal"] and noise["idle_rpm"] is None and missing["refusal"]
    report = (tmp_path / "r.html").read_text("utf-8")
    assert all(
        words in report
        for words in ("short &lt;b&gt;.wav", "Found a misfire", "does not show that an engine is")
    )


def test_the_command_exits_2_only_if_every_file_is_refused(crankscope, garage):
    refused, answered = crankscope("health", garage[2]), crankscope("health", *garage[1:])
    assert refused.code == 2 and refused.err.count("\n") == 1 and "noise.wav" in refused.err
    assert answered.code == 0 and "Found a misfire" in answered.out and "Nothing can be said" in answered.out


@pytest.mark.parametrize("label", ["healthy", "misfire"])
@pytest.mark.parametrize(("name", "cylinders", "surge_pct"), [("car1_3", 4, 5), ("car3_3", 3, 0)])
def test_real_misfires_are_found_with_no_rig(real_data, label, name, cylinders, surge_pct):
    health = cs.health(surging(real_data / "misfire-cars" / label / f"{name}.flac", surge_pct, 2))
    assert health.cylinders == cylinders and ("misfire" in kinds(health)) == (label == "misfire")


def test_a_surge_that_was_followed_is_kept_when_the_cycle_is_found(real_data):
    health = cs.health(surging(real_data / "misfire-cars" / "misfire" / "car3_1.flac", 5, 1.5))
    assert kinds(health) == ["misfire", "unsteady"]


@pytest.mark.parametrize(("name", "kind"), [("lifter-tick", "tick"), ("belt-squeal", "tone")])
def test_real_noises_are_found(real_data, name, kind):
    assert kinds(cs.health(real_data / "fault-clips" / f"{name}.m4a")) == [kind]


@pytest.mark.parametrize("number", [1, 6])
def test_a_real_electric_motor_is_refused(real_data, number):
    with pytest.raises(NoEngineError, match="motor"):
        cs.health(real_data / "not-engines" / f"electric-motor-{number}.flac")


def test_silence_is_refused_as_such():
    with pytest.raises(NoEngineError, match="silent"):
        cs.health(sound(np.zeros(3 * RATE_HZ)))


def test_a_wheel_with_no_rig_gives_the_idle_and_the_cylinder_count():
    wheel = simulated(("wheel",), seconds=4).channel("wheel")
    health = cs.health(cs.Record("run", (replace(wheel, spec=None),)))
    assert health.idle_rpm == pytest.approx(800, rel=0.01) and health.cylinders == 4
    assert "unsteady" in [kind for check in health.outcomes for kind in check.kinds]


def test_pressure_alone_with_no_rig_shows_its_misfires():
    pressure = simulated(("pressure",), misfiring=(2,), misfire_rate=0.2).channel("pressure")
    (finding,) = cs.health(cs.Record("run", (replace(pressure, spec=None),))).findings
    assert (finding.kind, finding.cylinder) == ("misfire", None) and finding.values["intermittent"]


@pytest.mark.parametrize("kind", ["fan", "bass", "buzz", "drums"])
def test_one_series_of_lines_or_a_slow_beat_is_no_engine(kind):
    time_s = np.arange(5 * RATE_HZ) / RATE_HZ
    hiss, phase = np.random.default_rng(0).normal(size=len(time_s)), 2 * np.pi * time_s

    def note(hz, count):
        return sum(np.sin(k * hz * phase + k * k) / k for k in range(1, count))

    samples = {
        "fan": hiss * (1 + 0.5 * np.cos(46 * phase)) + note(46, 6),
        "bass": 0.05 * hiss + scipy.signal.sawtooth(36.7 * phase),
        "buzz": hiss * (0.3 + 3 * np.cos(50 * phase) ** 20) + note(50, 30),
        "drums": hiss * (0.5 + np.exp(-8 * (5 * time_s % 1))) + scipy.signal.sawtooth(2.5 * phase) ** 9,
    }[kind]
    with pytest.raises(NoEngineError):
        cs.health(sound(samples))


@pytest.mark.parametrize(("label", "rpm"), [("healthy", 1010), ("misfire", 920)])
def test_a_real_idle_is_judged_past_talk_and_a_held_throttle(real_data, label, rpm):
    idle = cs.read(real_data / "misfire-cars" / label / "car3_1.flac").channels[0].read()
    time_s = np.arange(12 * RATE_HZ) / RATE_HZ
    speed = np.interp(time_s, (0, 5, 5.5, 8, 9.5), (1, 1, 2.7, 2.7, 1))
    revved = speed * np.interp(np.cumsum(speed), np.arange(len(idle)), idle / idle.std())
    vowel = scipy.signal.sawtooth(2 * np.pi * np.cumsum(np.linspace(105, 95, 2 * RATE_HZ)) / RATE_HZ)
    quiet = np.random.default_rng(0).normal(0, 0.02, 3 * RATE_HZ)
    health = cs.health(sound(np.r_[quiet + np.r_[3 * vowel, np.zeros(RATE_HZ)], revved]))
    assert health.idle_rpm == pytest.approx(rpm, rel=0.03) and health.cylinders == 3
    assert ("misfire" in kinds(health)) == (label == "misfire") and health.stretches[0]["start_s"] > 2.5


def test_a_held_throttle_is_not_the_idle_where_the_idle_is_brief():
    profile = ((0, 800), (1.9, 800), (2.5, 2400), (6, 2400))
    health = cs.health(sound(engine_sound(profile, imbalance=0.2, clatter=0.6).samples))
    assert health.idle_rpm == pytest.approx(800, rel=0.03)

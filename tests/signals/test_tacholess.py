import csv
from dataclasses import replace

import numpy as np
import pytest
import soxr

from benchmarks.engine_sounds import GEARS, RATE_HZ, SWEEP, cabin_sound, compressed, engine_sound, not_engines
from benchmarks.tracking import angle_error_deg, firing_rpm, speed_errors
from diag_core.engine import PRESETS, Engine, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.progress import Cancelled
from diag_core.records import Channel, read_record
from diag_core.signals import align
from diag_core.signals.tacholess import track_tacholess, tracker
from diag_core.simulation import Scenario, simulate

CAR = Engine(cylinders=4, rpm_range=(700, 6000))
IDLING = Engine(cylinders=4, rpm_range=(700, 1300))


def steady(rpm, seconds, **settings):
    return engine_sound(((0, rpm), (seconds, rpm)), **{"clatter": 0.6, **settings})


def tracked(samples, engine=IDLING, rate_hz=RATE_HZ):
    return track_tacholess(Channel("mic", samples, rate_hz), engine)


def worst_error_deg(track, run, cycle_deg=720):
    """The largest error outside the gaps, less the constant offset. A slip shows as its whole size."""
    time_s = np.arange(len(run.angle_deg))[400:-400:50] / RATE_HZ
    for gap in track.gaps:
        time_s = time_s[(time_s < gap.start_s) | (time_s > gap.stop_s)]
    error = track.angle_at(time_s) - run.angle_deg[np.rint(time_s * RATE_HZ).astype(int)]
    error = wrap_deg(error - error[len(error) // 3], cycle_deg)
    return np.abs(error - np.median(error)).max()


def lost_s(track):
    return sum(gap.stop_s - gap.start_s for gap in track.gaps)


@pytest.mark.parametrize(("role", "limit_deg"), [("vibration", 1), ("sound", 5)])
def test_a_simulated_run_up_is_followed_within_its_target(role, limit_deg):
    engine = PRESETS["Six-cylinder truck diesel"]
    run = simulate(Scenario(engine=engine, rpm=(900, 1800), seconds=8, channels=(role,), seed=3))
    cycles = align(run.record)
    assert (cycles.reference, cycles.absolute) == (role, False)
    assert len(cycles) >= 0.9 * 90
    assert angle_error_deg(cycles, run.truth.angle_at) < limit_deg


@pytest.mark.parametrize(
    ("cylinders", "strokes", "rpm", "settings"),
    [
        (1, 4, 3000, {}),
        (1, 2, 5200, {}),
        (2, 4, 1000, {"firing_deg": (0, 315)}),
        (3, 2, 2600, {}),
        (4, 4, 800, {"misfire": True}),
        (4, 4, 1900, {"imbalance": 0}),
        (5, 4, 2100, {}),
        (6, 4, 1250, {}),
        (8, 4, 700, {}),
        (12, 4, 1450, {}),
    ],
)
def test_the_cycle_is_found_in_a_short_record_with_no_speed_range(cylinders, strokes, rpm, settings):
    run = steady(rpm, 1.5, seed=cylinders, cylinders=cylinders, cycle_deg=180 * strokes, **settings)
    engine = Engine(cylinders=cylinders, strokes=strokes, firing_angles_deg=settings.get("firing_deg"))
    track = tracked(run.samples, engine)
    assert lost_s(track) < 0.2
    assert (track.ripple == "ignored") == (cylinders <= 2)
    assert worst_error_deg(track, run, 180 * strokes) < 4


@pytest.mark.parametrize(
    "make",
    [
        lambda: engine_sound(GEARS, seed=1, clatter=0.5, wind=1),
        lambda: cabin_sound(SWEEP, seed=2),
    ],
    ids=["through the gears", "in the cabin"],
)
def test_a_car_is_followed_through_its_range_on_a_phone(make):
    run = make()
    errors = speed_errors(tracked(compressed(run.samples), CAR), run)
    assert np.mean(errors < 0.01) > 0.8


def test_an_angle_that_only_tones_hold_says_that_it_may_drift():
    assert tracker.DRIFT_NOTE in tracked(cabin_sound(((0, 2000), (4, 4000))).samples, CAR).notes
    assert tracker.DRIFT_NOTE not in tracked(engine_sound(((0, 2000), (4, 4000))).samples, CAR).notes


@pytest.mark.parametrize("folder", ["misfire-cars", "mixture-spark"])
def test_real_records_align_at_the_speed_of_their_firing_lines(real_data, folder):
    with (real_data / folder / "manifest.csv").open() as manifest:
        rows = list(csv.DictReader(manifest))
    for row in rows:
        record = read_record(real_data / folder / row["file"], real_data / folder / row["rig"])
        sound = record.channels[0]
        record = replace(record, channels=(replace(sound, samples=sound.samples[: int(4 * sound.rate_hz)]),))
        cycles = align(record)
        rpm = float(row.get("nominal_rpm") or firing_rpm(record))
        assert cycles.mean_rpm == pytest.approx(rpm, rel=0.01), row["file"]
        assert len(cycles) >= 0.8 * 4 * cycles.mean_rpm / 120, row["file"]


CAUSES = {
    "silence": "silent",
    "50 Hz hum": "mains hum at 50",
    "60 Hz buzz": "mains hum at 60",
    "tone": "a tone",
}


@pytest.mark.parametrize(("name", "samples"), not_engines(seconds=4).items(), ids=not_engines(seconds=0.1))
def test_a_sound_with_no_engine_is_refused_with_its_cause(name, samples):
    with pytest.raises(CrankscopeError, match=f"'mic' no running engine.*{CAUSES.get(name, '')}"):
        tracked(samples, CAR)


@pytest.mark.parametrize(("name", "seed", "seconds"), [("clean tone", 3, 6), ("60 Hz buzz", 4, 10)])
def test_what_rounding_or_a_notch_leaves_of_a_tone_is_no_engine(name, seed, seconds):
    with pytest.raises(CrankscopeError, match=r"a tone|mains hum"):
        tracked(not_engines(seed, seconds)[name], CAR)


def test_dithered_silence_is_no_slow_single_cylinder():
    rng = np.random.default_rng(7)
    dither = np.round(rng.normal(0, 0.2, (5, 3 * 44_100))[4])
    with pytest.raises(CrankscopeError, match="no running engine"):
        tracked(dither, Engine(cylinders=1), 44_100)


def test_an_engine_under_louder_hum_is_followed():
    run = steady(1730, 4, clatter=0.1)
    hum = not_engines(seconds=4)["60 Hz buzz"]
    assert worst_error_deg(tracked(run.samples + 10 * hum, CAR), run) < 10


def test_an_engine_that_fires_at_mains_frequency_is_not_taken_for_hum():
    run = steady(1500, 3, imbalance=0, wander=0)
    assert worst_error_deg(tracked(run.samples, CAR), run) < 3


@pytest.mark.parametrize("fill", [0.0, np.nan, "noise"])
def test_a_break_is_a_gap_and_the_same_cylinder_is_found_after_it(fill):
    run = engine_sound(((0, 800), (3, 800), (4, 1000), (7, 1000)), clatter=0.6)
    samples = run.samples.copy()
    samples[3 * RATE_HZ : 4 * RATE_HZ] = (
        np.random.default_rng(0).normal(size=RATE_HZ) if fill == "noise" else fill
    )
    track = tracked(samples)
    assert any(gap.start_s < 3.1 and gap.stop_s > 3.9 for gap in track.gaps)
    assert lost_s(track) < 1.8
    assert worst_error_deg(track, run) < 10


@pytest.mark.parametrize("name", ["speech", "white noise"])
def test_what_is_heard_before_the_engine_is_a_gap(name):
    run = cabin_sound(((0, 2000), (10, 4000)), seed=5)
    before = not_engines(seconds=3)[name]
    samples = np.r_[before / before.std() * run.samples.std(), run.samples[len(before) :]]
    errors = speed_errors(tracked(samples, CAR), run)
    assert np.isinf(errors[:28]).all() and np.all(errors[40:] < 0.02)


def test_a_splice_is_a_gap():
    run = steady(900, 6)
    keep = np.r_[: 3 * RATE_HZ, 3 * RATE_HZ + 700 : 6 * RATE_HZ]
    track = tracked(run.samples[keep])
    assert any(gap.start_s < 3 < gap.stop_s for gap in track.gaps)
    assert worst_error_deg(track, replace(run, angle_deg=run.angle_deg[keep])) < 10


def test_pieces_of_a_long_record_keep_one_count_and_a_silent_one_is_a_gap(monkeypatch):
    monkeypatch.setattr(tracker, "SEGMENT_S", 4.0)
    run = steady(1000, 27)
    samples = run.samples.copy()
    samples[12 * RATE_HZ : 20 * RATE_HZ] = 0
    longest = []

    class Watched:
        def __len__(self):
            return len(samples)

        def __getitem__(self, index):
            longest.append(len(samples[index]))
            return samples[index]

    track = tracked(Watched())
    assert max(longest) < 7.1 * RATE_HZ
    assert np.all(np.diff(track.time_s) > 0) and np.all(np.diff(track.angle_deg) > 0)
    assert [gap.reason for gap in track.gaps if gap.start_s < 16 < gap.stop_s] == [
        "no running engine is found: it is silent"
    ]
    assert lost_s(track) < 9
    assert worst_error_deg(track, run) < 10


@pytest.mark.parametrize(("rate_hz", "limit_deg"), [(1000, 10), (250_000, 2)])
def test_slow_and_fast_sample_rates(rate_hz, limit_deg):
    run = steady(900, 2)
    track = tracked(soxr.resample(run.samples, RATE_HZ, rate_hz), rate_hz=rate_hz)
    assert lost_s(track) < 0.2
    assert worst_error_deg(track, run) < limit_deg


def test_level_and_offset_do_not_matter():
    samples = steady(900, 2).samples
    plain, faint = tracked(samples), tracked(1e-9 * samples + 1e-6)
    assert faint.angle_at([0.5, 1.5]) == pytest.approx(plain.angle_at([0.5, 1.5]), abs=0.1)


def test_a_speed_outside_the_rigs_range_is_refused_with_the_speed_found():
    with pytest.raises(CrankscopeError, match=r"about 2[34]\d\d rpm, outside the 700 to 1300"):
        tracked(steady(2400, 3).samples)


@pytest.mark.parametrize(
    ("count", "rate_hz", "cause"), [(4000, RATE_HZ, "too short"), (4000, 100, "too slowly")]
)
def test_too_little_signal_is_refused(count, rate_hz, cause):
    with pytest.raises(CrankscopeError, match=cause):
        tracked(steady(900, 1).samples[:count], rate_hz=rate_hz)


def test_it_can_be_cancelled():
    def cancel(fraction, message):
        raise Cancelled

    with pytest.raises(Cancelled):
        track_tacholess(Channel("mic", np.zeros(RATE_HZ), RATE_HZ), CAR, cancel)

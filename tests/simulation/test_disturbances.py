from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import find_peaks, welch

from diag_core.engine import PRESETS, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.simulation import Faults, Scenario, simulate
from diag_core.simulation.engine_run import run_engine
from diag_core.simulation.microphone_chain import recorded_sound

RATE = 16_000
IDLE = Scenario(PRESETS["Four-cylinder petrol car"], rpm=800, load_pct=0, rate_hz=RATE, channels=("sound",))
CRANKING = replace(IDLE, starter=True, rpm=200, seconds=4, rate_hz=4000, channels=("current",))


def sound(**settings):
    made = simulate(replace(IDLE, **settings))
    return made.record.channel("sound").read(), made.truth


@pytest.fixture(scope="module")
def plain():
    return sound()[0]


def test_the_governor_hunts_by_as_much_and_as_often_as_asked():
    truth = simulate(replace(IDLE, channels=("cam",), seconds=20, hunting_pct=3, hunting_hz=1)).truth
    cycle_rpm = 120 / np.diff(truth.time_at(720 * np.arange(1, 129)))
    assert 100 * cycle_rpm.std() / cycle_rpm.mean() == pytest.approx(3, rel=0.15)
    swing = np.abs(np.fft.rfft(cycle_rpm - cycle_rpm.mean()))
    assert np.fft.rfftfreq(len(cycle_rpm), 120 / 800)[swing.argmax()] == pytest.approx(1, abs=0.1)


def test_a_misfire_can_come_and_go_within_part_of_a_record():
    faults = Faults(misfiring=(2,), misfire_rate=0.5, misfire_span_s=(2, 6))
    firings = simulate(replace(IDLE, channels=("cam",), seconds=8, faults=faults)).truth.combustion
    failed = firings[~firings["fired"]]
    assert set(failed["cylinder"]) == {2}
    assert failed["time_s"].min() > 1.95 and failed["time_s"].max() < 6.05
    assert 7 <= len(failed) <= 20


@pytest.mark.parametrize(
    ("settings", "event", "period_deg", "angle_deg"),
    [
        ({"faults": Faults(tick=5, tick_deg=100)}, "tick", 720, 100),
        ({"faults": Faults(bearing_knock=5)}, "bearing knock", 360, 20),
        ({"ignition_clicks": 12}, "click", 720, 338),
    ],
)
def test_an_added_impact_is_heard_where_the_truth_says(plain, settings, event, period_deg, angle_deg):
    heard, truth = sound(**settings)
    events = truth.events[truth.events["event"] == event]
    np.testing.assert_allclose(events["angle_deg"] % period_deg, angle_deg)
    np.testing.assert_allclose(np.diff(truth.angle_at(events["time_s"])), period_deg)
    added = np.abs(heard - plain)
    peaks, _ = find_peaks(added, height=0.35 * added.max(), distance=0.06 * RATE)
    late_deg = wrap_deg(truth.angle_at(peaks / RATE) - angle_deg, period_deg)
    assert abs(len(peaks) - len(events)) <= 1
    assert 0 <= np.median(late_deg) < 20


def test_the_low_cut_falls_by_twelve_decibels_an_octave(plain):
    hz, power = welch(np.stack([plain, sound(low_cut_hz=120)[0]]), RATE, nperseg=4800)
    loss_db = 10 * np.log10(power[0] / power[1])
    for line_hz in (80 / 3, 160 / 3, 2000):
        expected_db = 10 * np.log10(1 + (120 / line_hz) ** 4)
        assert np.interp(line_hz, hz, loss_db) == pytest.approx(expected_db, abs=1)


def test_gain_control_compresses_a_step_in_level_four_to_one():
    step = np.random.default_rng(0).normal(size=(2, 2 * RATE)) * [[1], [4]]
    run = run_engine(replace(IDLE, gain_control_s=0.2))
    before, after = recorded_sound(run, step.ravel(), {}).reshape(2, -1)[:, RATE:].std(axis=1)
    assert after / before == pytest.approx(4**0.25, rel=0.03)


def test_a_whine_follows_the_crank_and_a_squeal_the_belt(plain):
    hz, power = welch(sound(faults=Faults(whine_pa=0.05, whine_ratio=21.3))[0] - plain, RATE, nperseg=RATE)
    assert hz[power.argmax()] == pytest.approx(21.3 * 800 / 60, rel=0.01)
    chirps = np.abs(sound(faults=Faults(belt_squeal_pa=1))[0] - plain)
    peaks, _ = find_peaks(chirps, height=0.5 * chirps.max(), distance=0.1 * RATE)
    assert np.median(np.diff(peaks)) / RATE * 800 * 6 == pytest.approx(967, rel=0.03)


@pytest.mark.parametrize("engine", ["Four-cylinder petrol car", "Six-cylinder truck diesel"])
def test_a_leaking_cylinder_compresses_less_and_draws_less_current(engine):
    faults = Faults(compression_loss=0.25, compression_cylinder=3)
    made = simulate(replace(CRANKING, engine=PRESETS[engine], faults=faults))
    firings, current = made.truth.combustion, made.record.channel("current").read()
    assert not firings["fired"].any()
    assert np.diff(made.truth.angle_at([0, 4]))[0] / 24 == pytest.approx(200, rel=0.03)
    weak, peak_bar = firings["cylinder"] == 3, firings["peak_pressure_bar"]
    assert peak_bar[weak].mean() / peak_bar[~weak].mean() == pytest.approx(0.75, abs=0.03)
    at_tdc = current[np.minimum((firings["time_s"] * 4000).astype(int), len(current) - 1)]
    by_cylinder = np.bincount(firings["cylinder"], at_tdc)[1:] / np.bincount(firings["cylinder"])[1:]
    assert by_cylinder.argmin() + 1 == 3


def test_a_late_cam_moves_its_pulse_and_its_valves_alike():
    def angles_deg(shift_deg):
        made = simulate(replace(IDLE, channels=("cam",), faults=Faults(cam_shift_deg=shift_deg)))
        rises = np.flatnonzero(np.diff((made.record.channel("cam").read() > 2.5).astype(int)) == 1)
        seating_deg = made.truth.events_of("IVS", 1)["angle_deg"]
        return np.array([np.mean(made.truth.angle_at(rises / RATE) % 720), seating_deg.mean()])

    np.testing.assert_allclose(angles_deg(6) - angles_deg(0), 6, atol=0.2)


def test_a_running_engine_has_no_starter_current():
    with pytest.raises(CrankscopeError, match="starter=True"):
        replace(IDLE, channels=("current",))

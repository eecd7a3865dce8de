from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import hilbert, welch

from diag_core.engine import PRESETS, event_schedule, wrap_deg
from diag_core.engine.geometry import swept_volume_m3, volume_m3
from diag_core.errors import CrankscopeError
from diag_core.simulation import Faults, Scenario, simulate

CAR = PRESETS["Four-cylinder petrol car"]
TWIN = CAR.changed(cylinders=2, firing_order=(1, 2), firing_angles_deg=(0, 315))


def run(*channels, **settings):
    return simulate(Scenario(**{"seconds": 1.0, "channels": channels, **settings}))


def samples(simulation, key):
    """A channel's values and the true unwrapped angle of each."""
    channel = simulation.record.channel(key)
    return channel.read(), simulation.truth.angle_at(np.arange(len(channel)) / channel.rate_hz)


def rises_deg(simulation, key, level):
    values, angle_deg = samples(simulation, key)
    at = np.flatnonzero((values[:-1] < level) & (values[1:] >= level))
    return angle_deg[at] + np.diff(angle_deg)[at] * (level - values[at]) / np.diff(values)[at]


def mean_square_by_degree(simulation, key):
    values, angle_deg = samples(simulation, key)
    degree = (angle_deg % 720).astype(int)
    return np.bincount(degree, np.diff(values, prepend=values[0]) ** 2) / np.bincount(degree)


@pytest.mark.parametrize("engine", [*PRESETS.values(), TWIN], ids=[*PRESETS, "uneven twin"])
def test_each_cylinder_fires_and_seats_where_the_rig_says(engine):
    simulation = run("pressure", engine=engine, rpm=2000, pressure_cylinders=(engine.cylinders,))
    for due in event_schedule(engine):
        angles_deg = simulation.truth.events_of(due.name, due.cylinder)["angle_deg"]
        off_deg = wrap_deg(angles_deg - due.angle_deg, engine.cycle_deg).mean()
        assert abs(off_deg) < (5 if due.name == "CS" else 0.3), due
    pressure, angle_deg = samples(simulation, "pressure")
    own_deg = (angle_deg[pressure.argmax()] - engine.offset_deg(engine.cylinders)) % engine.cycle_deg
    assert 0 < own_deg - engine.tdc_deg < 25


def test_the_recorded_pressure_does_the_true_work_at_a_diesels_efficiency():
    simulation = run("pressure")
    engine, truth = simulation.record.engine, simulation.truth.combustion_of(2)[3]
    pressure, angle_deg = samples(simulation, "pressure")
    own_deg = angle_deg - simulation.truth.angle_at(truth["time_s"]) + 360
    cycle = (own_deg >= 0) & (own_deg < 720)
    work_j = 1e5 * np.trapezoid(pressure[cycle], volume_m3(engine, own_deg[cycle]))
    assert work_j / swept_volume_m3(engine) / 1e5 == pytest.approx(truth["imep_net_bar"], rel=0.01)
    assert 0.38 < work_j / truth["heat_j"] < 0.5


@settings(max_examples=8)
@given(start=st.integers(700, 3000), stop=st.integers(700, 6000), seed=st.integers(0, 2**40))
def test_the_speed_follows_its_profile(start, stop, seed):
    truth = run("cam", engine=CAR, rpm=(start, stop), seconds=2, seed=seed, rate_hz=8000).truth
    assert 0 <= truth.angle_at(0) < 720
    assert np.diff(truth.angle_at([0, 2]))[0] / 12 == pytest.approx((start + stop) / 2, rel=0.02)
    assert truth.time_s[0] < 0 and truth.time_s[-1] > 2


def test_speed_ripples_at_firing_order_and_a_dead_cylinder_adds_the_cycles_own():
    def orders(**settings):
        truth = run("cam", engine=CAR, rpm=900, seconds=2, **settings).truth
        rpm = truth.rpm_at(truth.time_at(720 + np.arange(7200)))
        return np.abs(np.fft.rfft(rpm - rpm.mean()))[::10]

    assert orders().argmax() == 4
    assert orders(faults=Faults(misfiring=(1,)))[1] > 10 * orders()[1]


def test_crank_marks_lie_where_the_rig_says_with_the_errors_of_real_teeth():
    simulation = run("encoder", "index", "wheel", "cam", rpm=(900, 1800))
    first_fires_deg = 360 + simulation.record.engine.offset_deg(1)

    def off_deg(key, level, period_deg):
        after_deg = simulation.record.channel(key).spec.tdc_after_mark_deg or 0
        return wrap_deg(rises_deg(simulation, key, level) + after_deg - first_fires_deg, period_deg)

    assert np.abs(off_deg("index", 2.5, 360)).max() < 0.04
    assert np.abs(off_deg("cam", 2.5, 720)).max() < 1.2
    assert abs(off_deg("encoder", 2.5, 1).mean()) < 0.01 < off_deg("encoder", 2.5, 1).std() < 0.04
    teeth_deg = off_deg("wheel", 0, 360) % 360
    teeth_deg = teeth_deg[teeth_deg < 345]
    assert 0.05 < wrap_deg(teeth_deg, 6).std() < 0.2
    wheel, _ = samples(simulation, "wheel")
    assert wheel[-5000:].std() > 1.4 * wheel[:5000].std()


@pytest.mark.parametrize(("change_mm", "shift_deg", "harder"), [(0.19, -5.1, True), (-0.21, 7.8, False)])
def test_clearance_moves_one_valves_seating_along_the_ramp(change_mm, shift_deg, harder):
    healthy = run("vibration")
    faulty = run("vibration", faults=Faults(intake_clearance_change_mm=change_mm))
    seating = faulty.truth.events_of("IVS", 6)
    assert seating["angle_deg"].mean() == pytest.approx(210 + shift_deg, abs=0.3)
    assert (seating["strength"].mean() > healthy.truth.events_of("IVS", 6)["strength"].mean()) == harder
    assert faulty.truth.events_of("IVS", 5)["angle_deg"].mean() == pytest.approx(690, abs=0.3)
    loudest_deg = 190 + mean_square_by_degree(faulty, "vibration")[190:235].argmax()
    assert 0 <= loudest_deg + 1 - seating["angle_deg"].mean() < 4


def test_a_blocked_filter_thins_the_charge_and_delays_ignition():
    clean, blocked = (run("cam", faults=Faults(filter_blockage=part)).truth.combustion for part in (0, 0.6))
    assert blocked["peak_pressure_bar"].mean() < 0.97 * clean["peak_pressure_bar"].mean()
    assert blocked["ca10_deg"].mean() > clean["ca10_deg"].mean()


def test_a_damaged_tooth_knocks_once_a_cycle_and_harder_the_worse_it_is():
    faults = (Faults(), Faults(tooth_crack_mm=2), Faults(tooth_break_mm=6))
    healthy, cracked, broken = (
        mean_square_by_degree(run("vibration", faults=f), "vibration") for f in faults
    )
    tooth = slice(135, 160)
    assert healthy[tooth].sum() < cracked[tooth].sum() < broken[tooth].sum()
    assert broken[400:].sum() == pytest.approx(healthy[400:].sum(), rel=0.02)


def test_a_slipping_belt_squeals():
    def spectrum(faults):
        return welch(samples(run("sound", engine=CAR, rpm=850, faults=faults), "sound")[0], 51_200)

    hz, gripping = spectrum(Faults())
    assert 2400 < hz[(spectrum(Faults(belt_slip=0.2))[1] / gripping).argmax()] < 3400


def test_resonances_stay_put_in_hertz_when_speed_changes_and_move_a_little_with_a_remount():
    def ringing_db(**settings):
        hz, power = welch(samples(run("vibration", **settings), "vibration")[0], 51_200, nperseg=256)
        level_db = 10 * np.log10(power[(hz > 4000) & (hz < 16_000)])
        return level_db - level_db.mean()

    slow = ringing_db(rpm=900)
    assert np.std(ringing_db(rpm=1500) - slow) < 1 < np.std(ringing_db(rpm=900, seed=1) - slow) < 4


def test_sound_arrives_after_its_travel_time():
    def loudness(distance_m):
        sound, _ = samples(run("sound", microphone_m=distance_m), "sound")
        magnitude = np.abs(hilbert(np.diff(sound)))
        return magnitude - magnitude.mean()

    near, far = loudness(0.2), loudness(0.7)
    lag = np.argmax([near[:-200] @ far[n : n - 200] for n in range(200)])
    assert lag / 51_200 == pytest.approx(0.5 / 343, rel=0.1)


def test_leaving_channels_out_changes_no_other():
    whole = Scenario(seconds=0.3)
    for key in ("sound", "index"):
        alone = simulate(replace(whole, channels=(key,))).record.channel(key)
        np.testing.assert_array_equal(alone.read(), simulate(whole).record.channel(key).read())


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"seconds": 1e6}, "seconds"),
        ({"rpm": float("nan")}, "rpm"),
        ({"rpm": 6000}, "encoder_teeth"),
        ({"channels": ("vibraton",)}, "'vibration'"),
        ({"faults": Faults(misfiring=(7,))}, "1 to 6"),
        ({"engine": CAR.changed(bore_mm=None)}, "bore_mm"),
    ],
)
def test_what_cannot_be_simulated_is_refused(settings, named):
    with pytest.raises(CrankscopeError, match=named):
        Scenario(**settings)

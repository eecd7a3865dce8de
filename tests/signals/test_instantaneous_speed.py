import numpy as np
import pytest

from diag_core.engine import PRESETS, Engine
from diag_core.errors import MissingSettingError
from diag_core.signals import Gap, align
from diag_core.signals.instantaneous_speed import cylinder_contributions, speed_ripple
from diag_core.simulation import Faults, Scenario, simulate
from tests.signals.known_cycles import known_cycles

DIESEL, PETROL, V8 = (
    PRESETS[n] for n in ("Six-cylinder truck diesel", "Four-cylinder petrol car", "V8 petrol")
)


def rippling(order, amplitude_rpm, rpm_a_second=0):
    """The angle of a crank whose speed is 1200 rpm, a ramp and a sine of its own angle."""

    def angle(time_s):
        angle_deg = np.zeros_like(time_s)
        for _ in range(12):
            rpm = 1200 + rpm_a_second * time_s + amplitude_rpm * np.sin(np.radians(order * angle_deg))
            angle_deg = 6 * time_s[1] * (np.cumsum(rpm) - (rpm + rpm[0]) / 2)
        return angle_deg

    return angle


@pytest.mark.parametrize("rpm_a_second", [0, 300])
def test_the_ripple_is_recovered_without_the_acceleration(rpm_a_second):
    found = speed_ripple(known_cycles({}, angle=rippling(2, 15, rpm_a_second), seconds=1))
    assert found.rpm.mean(axis=0) == pytest.approx(15 * np.sin(np.radians(2 * found.angle_deg)), abs=0.3)


def test_equal_cylinders_gain_equally_in_a_run_up():
    found = cylinder_contributions(known_cycles({}, angle=rippling(2, 15, 300), seconds=1))
    assert found.cylinders == (1, 3, 4, 2)
    assert found.mean_rpm == pytest.approx(0, abs=0.15)


def test_gains_are_the_steps_in_speed_between_firing_tdcs():
    found = cylinder_contributions(known_cycles({}, angle=rippling(0.5, 10), seconds=1))
    assert found.mean_rpm == pytest.approx([-10, 10, 10, -10], abs=0.3)


def test_no_speed_is_taken_across_a_gap():
    def jumping(time_s):
        return 7200 * time_s + 30 * np.clip((time_s - 0.52) / 0.01, 0, 1)

    cycles = known_cycles({}, angle=jumping, seconds=1, gaps=(Gap(0.52, 0.53, "a glitch"),))
    assert np.abs(cylinder_contributions(cycles).gain_rpm).max() < 1e-6


@pytest.mark.parametrize(
    ("engine", "channels", "rpm", "misfiring"),
    [
        (DIESEL, ("pressure", "encoder", "index"), 1200, (3,)),
        (DIESEL, ("wheel", "cam"), (1100, 1400), (6,)),
        (PETROL, ("wheel", "cam"), 2500, (2,)),
        (PETROL, ("wheel", "cam"), 800, (1, 4)),
        (V8, ("encoder", "index", "cam"), 1500, (7,)),
    ],
)
def test_misfiring_cylinders_stand_out_and_healthy_ones_do_not(engine, channels, rpm, misfiring):
    def contributions(faults):
        scenario = Scenario(engine=engine, rpm=rpm, seconds=1.5, channels=channels, faults=faults)
        return cylinder_contributions(align(simulate(scenario).record))

    found, healthy = contributions(Faults(misfiring=misfiring)), contributions(Faults())
    assert sorted(np.array(found.cylinders)[found.weak]) == list(misfiring)
    assert not healthy.weak.any() and not healthy.misfires.counts.any()
    assert -found.mean_rpm[found.weak].max() > 10 * np.abs(healthy.mean_rpm).max()


def test_a_coarse_reference_is_refused():
    with pytest.raises(MissingSettingError, match="does not measure speed within a cycle"):
        speed_ripple(known_cycles({}, teeth=1, seconds=1))


def test_uneven_firing_is_flagged():
    twin = Engine(cylinders=2, firing_angles_deg=(0, 315))
    assert not cylinder_contributions(known_cycles({}, engine=twin, seconds=1)).even
    assert cylinder_contributions(known_cycles({}, seconds=1)).even

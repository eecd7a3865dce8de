"""What crank speed tells of an engine that has no rig."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.wheel_logs import edge_log, passing_s
from diag_core.engine import PRESETS
from diag_core.errors import AmbiguousSpeedError
from diag_core.health import check_health
from diag_core.signals import align
from diag_core.simulation import Faults, Scenario, simulate

CAR = PRESETS["Four-cylinder petrol car"]


def unrigged(cylinders, rpm, misfiring=()):
    engine = CAR.changed(cylinders=cylinders, firing_order=tuple(range(1, cylinders + 1)))
    faults, load_pct = Faults(misfiring=misfiring), 10 if rpm < 1000 else 50
    run = Scenario(
        engine=engine, rpm=rpm, load_pct=load_pct, seconds=1600 / rpm, faults=faults, channels=("wheel",)
    )
    record = simulate(run).record
    return replace(record, rig=None, channels=tuple(replace(c, spec=None) for c in record.channels))


def log_of(teeth_deg, cylinders, rpm):
    angle_deg = np.arange(0, 40 * 360.0)
    time_s = np.cumsum(1 / (6 * rpm * (1 + 0.06 * np.sin(np.radians(angle_deg * cylinders / 2)))))
    return edge_log({"A": [passing_s(np.array(teeth_deg) + w, 360, time_s, angle_deg) for w in (0, 3)]})


@pytest.mark.parametrize(("cylinders", "rpm"), [(1, 2500), (2, 2500), (3, 2500), (5, 800)])
def test_a_healthy_engine_that_is_no_four_has_no_misfire(cylinders, rpm):
    health = check_health(unrigged(cylinders, rpm))
    assert (health.cylinders, health.findings) == (cylinders, [])


@pytest.mark.parametrize("cylinders", [3, 4, 6])
def test_a_dead_cylinder_does_not_spoil_the_count(cylinders):
    health = check_health(unrigged(cylinders, 800, (2,)))
    assert (health.cylinders, [finding.kind for finding in health.findings]) == (cylinders, ["misfire"])


@pytest.mark.parametrize("name", ["full-load", "no-load"])
def test_a_real_single_is_asked_for_its_cylinders(real_data, name):
    health = check_health(real_data / "gx200" / f"{name}.txt")
    assert not health.findings
    assert any("number of cylinders" in error.remedy for error in health.skipped.values())


@pytest.mark.parametrize(("positions", "sectors", "cylinders"), [(36, 3, 4), (60, 3, 3), (24, 2, 1)])
def test_ripple_shows_that_a_pattern_may_be_one_sector(positions, sectors, cylinders):
    teeth_deg = [n * 360 / positions for n in range(positions) if n % (positions // sectors)]
    with pytest.raises(AmbiguousSpeedError) as asked:
        align(log_of(teeth_deg, cylinders, 900))
    assert any(rpm == pytest.approx(900, rel=0.05) for rpm in asked.value.rpm)


@pytest.mark.parametrize(("teeth", "rpm"), [(3, 900), (8, 900), (24, 250)])
def test_a_rough_speed_finds_even_teeth_that_the_question_did_not_list(teeth, rpm):
    record = log_of(np.arange(teeth) * 360 / teeth, 2 * teeth, rpm)
    assert align(record, rpm=rpm).mean_rpm == pytest.approx(rpm, rel=0.02)


def test_a_count_that_is_only_a_guess_is_not_claimed():
    assert check_health(unrigged(6, 2500)).cylinders is None

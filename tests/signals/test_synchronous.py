import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError
from diag_core.signals import align
from diag_core.signals.synchronous import (
    compare,
    cycle_image,
    lined_up,
    oddest_cycle,
    peak_angle_deg,
    sample_cycles,
    spread_evenly,
    with_envelopes,
)
from diag_core.simulation import Faults, Scenario, simulate
from tests.signals.known_cycles import known_cycles, order, ringing


@given(st.integers(1, 10**6), st.integers(1, 300))
def test_a_sample_is_distinct_and_covers_the_whole(count, limit):
    places = spread_evenly(count, limit)
    assert len(places) == min(count, limit)
    steps = np.diff([-1, *places, count])
    assert steps.min() >= 1 and steps.max() <= 2 * np.ceil(count / limit)


@pytest.mark.parametrize("period", [2, 3, 4, 6])
def test_a_sample_does_not_fall_in_step_with_a_recurring_fault(period):
    assert np.mean(spread_evenly(2400, 200) % period == 0) == pytest.approx(1 / period, abs=0.06)


def test_ringing_cancels_in_the_mean_and_stays_in_the_envelope():
    cycles = sample_cycles(known_cycles({"vibration": ringing(210, 5003), "pressure": order(0.5)}), 40)
    assert np.abs(cycles.mean("vibration")[0]).max() < 0.4
    enveloped = with_envelopes(cycles)
    mean, spread = enveloped.mean("vibration")
    assert mean == pytest.approx(np.exp(-(((cycles.angle_deg - 210) / 6) ** 2)), abs=0.01)
    assert spread.max() < 0.01
    assert peak_angle_deg(cycles.angle_deg, enveloped.mean("pressure")[0]) == pytest.approx(180, abs=0.3)


def test_the_image_shows_a_knock_in_its_cycle_and_at_its_angle():
    def knocking(time_s, angle_deg):
        once = angle_deg // 720 == 11
        return ringing(210, 5000)(time_s, angle_deg) + once * ringing(375, 7000)(time_s, angle_deg)

    angle_deg, values = cycle_image(known_cycles({"vibration": knocking}), "vibration")
    values[3, :100] = np.nan
    cycle, point = oddest_cycle(values)
    assert (cycle, angle_deg[point]) == (11, 375)


@pytest.mark.parametrize("values", [[np.nan, np.nan], [3.0, 3.0]])
def test_a_dead_channel_has_no_peak(values):
    assert peak_angle_deg(np.array([0, 360]), np.array(values)) is None


def test_records_differ_most_where_an_impact_grew():
    def knocking(strength):
        def signal(time_s, angle_deg):
            impacts = ringing(370, 3000)(time_s, angle_deg) + strength * ringing(210, 7000)(time_s, angle_deg)
            return impacts + 0.01 * np.sin(2 * np.pi * 10_000 * time_s)

        return with_envelopes(known_cycles({"vibration": signal}, seconds=1))

    found = compare({"worn": knocking(0.4), "healthy": knocking(0.2)}, ["vibration"])
    name, angle_deg, change_db = found.largest_change("vibration")
    assert name == "healthy"
    assert angle_deg == pytest.approx(210, abs=1)
    assert change_db == pytest.approx(6.02, abs=0.1)


def test_a_record_with_no_crank_signal_is_lined_up_and_its_early_valve_found():
    loose = Scenario(
        channels=("vibration", "encoder", "index", "cam"), faults=Faults(intake_clearance_change_mm=0.19)
    )
    known, bare = simulate(loose), simulate(Scenario(channels=("vibration",), seed=1))
    first = align(known.record)
    records = {"loose": first, "healthy": lined_up(align(bare.record), first)}
    found = compare({name: with_envelopes(cycles) for name, cycles in records.items()}, ["vibration"])
    _, angle_deg, change_db = found.largest_change("vibration")
    assert angle_deg == pytest.approx(known.truth.events_of("IVS", 6)["angle_deg"].mean() % 720, abs=4)
    assert change_db > 6


def test_a_two_stroke_is_not_laid_over_a_four_stroke():
    two = known_cycles({}, engine=Engine(cylinders=1, strokes=2), seconds=1)
    with pytest.raises(CrankscopeError, match="360°, not 720°"):
        compare({"four": known_cycles({}, seconds=1), "two": two}, [])

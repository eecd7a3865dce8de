from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diag_core.engine import PRESETS, ChannelSpec, Valves, wrap_deg
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.signals import AngleTrack, Mark, align, anchor_cycles, cut_cycles
from diag_core.signals.events import (
    analyse_events,
    compare_impacts,
    describe_events,
    detect_impacts,
    event_notes,
)
from diag_core.simulation import Faults, Scenario, simulate
from tests.signals.struck_engine import SIX, struck

IVS = ("IVS", 6)


def timed(intake_deg, exhaust_deg):
    valves = Valves(
        intake_open_deg=700, intake_close_deg=intake_deg, exhaust_open_deg=490, exhaust_close_deg=exhaust_deg
    )
    return SIX.model_copy(update={"valves": valves})


@cache
def healthy(engine=SIX, seed=100):
    cycles, truth = struck(seed, engine=engine)
    return detect_impacts(cycles), truth


@cache
def simulated(seed, change_mm=0.0, load_pct=50, rpm=1200):
    faults = Faults(intake_clearance_change_mm=change_mm)
    made = simulate(Scenario(seconds=2, seed=seed, load_pct=load_pct, rpm=rpm, faults=faults))
    return detect_impacts(align(made.record)), np.mean(made.truth.events_of(*IVS)["angle_deg"] % 720)


def against_healthy(cycles):
    return compare_impacts(detect_impacts(cycles), [healthy(cycles.engine)[0]])


def row(analysis, label="IVS 6"):
    return next(row for row in analysis.events if row.label == label)


def significant(analysis):
    return [row.label for row in analysis.events if row.significant]


def with_channels(cycles, *channels):
    return replace(cycles, record=replace(cycles.record, channels=channels))


def test_events_are_found_where_they_were_struck():
    record, truth = healthy()
    rows = compare_impacts(record).events
    assert len(rows) == 24 and sum(row.found for row in rows) >= 21
    for each in (row for row in rows if row.found):
        error_deg = wrap_deg(each.angle_deg - truth[each.event, each.cylinder], 720)
        assert abs(error_deg) < (0.3 if each.label in ("IVS 6", "EVS 6") else 2), each
        assert each.shift_deg is None and not each.significant


@pytest.mark.parametrize("jitter_deg", [0.1, 0.6])
def test_scatter_is_that_between_cycles(jitter_deg):
    cycles, _ = struck(1, jitter_deg=jitter_deg, seconds=5)
    assert row(analyse_events(cycles)).scatter_deg == pytest.approx(jitter_deg, rel=0.3)


@settings(max_examples=12)
@given(st.integers(0, 99), st.floats(1.2, 25), st.sampled_from([-1, 1]), st.floats(-6, 12), st.booleans())
def test_a_shift_is_measured_whatever_the_strength_and_the_remount(seed, size_deg, sign, gain_db, steady):
    moved, louder = {IVS: sign * size_deg}, {IVS: 10 ** (gain_db / 20)}
    cycles, truth = struck(seed, moved, louder, seconds=1.5, jitter_deg=0.05 if steady else 0.4)
    analysis = against_healthy(cycles)
    assert row(analysis).shift_deg == pytest.approx(truth[IVS] - healthy()[1][IVS], abs=0.2)
    assert significant(analysis) == ["IVS 6"]


def test_half_a_degree_is_measured_and_with_more_baselines_significant():
    record, *baselines = (struck(n, {IVS: 0.5 * (n == 0)}, jitter_deg=0.1)[0] for n in range(4))
    assert row(analyse_events(record, baselines[:1])).shift_deg == pytest.approx(0.5, abs=0.1)
    assert significant(analyse_events(record, baselines)) == ["IVS 6"]


def test_impacts_that_hiss_instead_of_ringing_are_timed_too():
    (baseline, before), (record, after) = (struck(n, {IVS: -6 * n}, {IVS: 3**n}, hiss=True) for n in (0, 1))
    assert row(analyse_events(record, [baseline])).shift_deg == pytest.approx(
        after[IVS] - before[IVS], abs=0.2
    )


@pytest.mark.parametrize(
    ("exhaust_deg", "shift_deg"),
    [(198, -8), (198, -25), (222, 8), (222, 25), (100, 14), (100, 25), (80, -20)],
)
def test_a_seating_that_nears_or_crosses_a_neighbour_keeps_its_name(exhaust_deg, shift_deg):
    engine = timed(210, exhaust_deg)
    cycles, truth = struck(3, {IVS: shift_deg}, {IVS: 2 ** (-shift_deg / 25)}, engine=engine)
    analysis = against_healthy(cycles)
    assert row(analysis).shift_deg == pytest.approx(truth[IVS] - healthy(engine)[1][IVS], abs=0.3)
    assert significant(analysis) == ["IVS 6"]


def test_a_level_change_is_told_from_the_sensors_gain():
    cycles, _ = struck(4, louder={IVS: 4})
    channel = cycles.record.channels[0]
    analysis = against_healthy(with_channels(cycles, replace(channel, scale=10.0)))
    assert row(analysis).level_change_db == pytest.approx(12, abs=2.5)
    assert significant(analysis) == ["IVS 6"] and not row(analysis).shift_significant
    assert "louder" in describe_events(analysis)


def test_a_seating_that_has_gone_is_not_found_and_is_significant():
    analysis = against_healthy(struck(5, louder={IVS: 0})[0])
    assert (row(analysis).angle_deg, row(analysis).shift_deg) == (None, None)
    assert significant(analysis) == ["IVS 6"] and "no longer found" in describe_events(analysis)


def test_a_seating_that_the_baseline_lacks_still_has_a_shift():
    analysis = analyse_events(struck(5, {IVS: 2})[0], [struck(6, louder={IVS: 0})[0]])
    assert row(analysis).shift_deg == pytest.approx(2, abs=0.5)
    assert row(analysis).level_significant and not row(analysis).shift_significant


def test_a_cam_that_has_moved_is_not_removed_as_a_delay():
    intakes = {("IVS", n): 3 for n in range(1, 7)}
    analysis = against_healthy(struck(7, intakes)[0])
    assert set(significant(analysis)) == {f"IVS {n}" for n in range(1, 7)}
    assert row(analysis).shift_deg == pytest.approx(3, abs=0.25)
    both = against_healthy(struck(7, intakes | {("EVS", n): 3 for n in range(1, 7)})[0])
    assert any("cam's timing" in note for note in event_notes(both))


def test_combustion_counts_only_where_one_cylinder_departs():
    every = {("CS", n): 8 for n in range(1, 7)}
    loaded = against_healthy(struck(8, every, dict.fromkeys(every, 3))[0])
    assert row(loaded, "CS 6").shift_deg == pytest.approx(8, abs=1.5) and not significant(loaded)
    assert significant(against_healthy(struck(8, {("CS", 6): 14})[0])) == ["CS 6"]
    assert significant(against_healthy(struck(8, louder={("CS", 5): 0})[0])) == ["CS 5"]


def test_baselines_that_scatter_widen_the_interval_and_steady_ones_narrow_it():
    record = detect_impacts(struck(9, {IVS: 1.2})[0])
    steady = [healthy(seed=seed)[0] for seed in (100, 101, 102, 103)]
    wandering = [detect_impacts(struck(n, {IVS: shift})[0]) for n, shift in enumerate((-0.8, 0.1, 0.7))]
    one, many, wide = (row(compare_impacts(record, each)) for each in (steady[:1], steady, wandering))
    assert many.shift_interval_deg < one.shift_interval_deg < 1.2 < wide.shift_interval_deg
    assert many.significant and not wide.significant
    assert not many.odd_baselines and {odd.left_out for odd in wide.odd_baselines} == {False}


def test_coinciding_events_are_said_to():
    analysis = analyse_events(struck(10, engine=timed(210, 90))[0])
    assert row(analysis).found and row(analysis).coincides_with == ("EVS 2",)
    assert not row(analysis, "EVS 2").found and "IVS 6" in row(analysis, "EVS 2").remark
    assert any("EVS 2 and IVS 6" in note for note in event_notes(analysis))
    assert not any(row.coincides_with for row in compare_impacts(healthy()[0]).events)


@pytest.mark.parametrize("seconds", [1, 4])
def test_noise_is_refused(seconds):
    with pytest.raises(CrankscopeError, match="'head' holds only noise"):
        analyse_events(struck(11, seconds=seconds, noise=1000)[0])


def test_each_event_comes_from_the_sensor_that_hears_it_best():
    cycles, _ = struck(12)
    head = cycles.record.channels[0]
    louder = {(name, 1): 30 for name in ("IVS", "EVS")} | {(name, 6): 0.05 for name in ("IVS", "EVS")}
    spec = ChannelSpec(name="front", role="vibration", cylinder=1)
    front = replace(struck(13, louder=louder)[0].record.channels[0], key="front", spec=spec)
    dead = replace(head, key="dead", samples=np.full(len(head), 2.5))
    analysis = analyse_events(with_channels(cycles, dead, head, front))
    assert (row(analysis).channel, row(analysis, "IVS 1").channel) == ("head", "front")
    assert any("'dead' holds no signal" in note for note in event_notes(analysis))


def test_a_rig_without_valve_timing_gives_reversal_and_combustion():
    cycles, _ = struck(14)
    rig = cycles.record.rig.model_copy(update={"engine": SIX.model_copy(update={"valves": Valves()})})
    analysis = analyse_events(replace(cycles, record=replace(cycles.record, rig=rig)))
    assert {row.event for row in analysis.events} == {"PRS", "CS"}
    assert row(analysis, "PRS 6").angle_deg == pytest.approx(360, abs=1)
    assert row(analysis, "CS 6").angle_deg == pytest.approx(366, abs=1.5)
    assert any("valve timing" in note for note in event_notes(analysis))


def test_a_two_stroke_has_its_events_at_180():
    analysis = analyse_events(struck(15, engine=PRESETS["Single-cylinder two-stroke"], seconds=1.5)[0])
    assert [row.angle_deg for row in analysis.events] == pytest.approx([180, 186], abs=1.5)


def test_relative_angles_are_refused_until_anchored_and_a_rough_mark_is_no_fault():
    cycles, truth = struck(16, {IVS: -4}, absolute=False)
    with pytest.raises(MissingSettingError, match=r"struck-16: .*relative.*Anchor"):
        analyse_events(cycles)
    marked = anchor_cycles(cycles, Mark(42, "EVS"))
    for baseline in (struck(100)[0], struck(100, absolute=False)[0]):
        analysis = analyse_events(marked, [baseline])
        assert row(analysis).shift_deg == pytest.approx(truth[IVS] - healthy()[1][IVS], abs=0.3)
        assert significant(analysis) == ["IVS 6"]


def test_what_cannot_be_measured_is_refused():
    cycles, _ = struck(17, seconds=1)
    channel = cycles.record.channels[0]
    microphone = replace(channel, spec=ChannelSpec(name="head", role="sound"))
    for record, baselines, words in [
        (struck(17, seconds=0.35)[0], [], "too few"),
        (struck(17, rate_hz=2000)[0], [], "too slowly"),
        (with_channels(cycles, replace(channel, spec=None)), [], "need vibration or sound"),
        (with_channels(cycles, microphone), [], "distance_m"),
        (cycles, [struck(18, engine=timed(220, 40), seconds=1)[0]], "struck-18.*same engine"),
        (cycles, [with_channels(cycles, replace(channel, unit="V"))], "same sensors"),
        (cycles, [cycles] * 21, "number of baselines"),
    ]:
        with pytest.raises(CrankscopeError, match=words):
            analyse_events(record, baselines)


def test_a_long_record_is_read_in_part():
    cycles, _ = struck(19, rate_hz=12_800, seconds=1)
    once = cycles.record.channels[0].samples

    class Day:
        read = 0

        def __len__(self):
            return len(once) * 86_400

        def __getitem__(self, index):
            self.read += index.stop - index.start
            return once[np.arange(index.start, index.stop) % len(once)]

    day = Day()
    record = replace(cycles.record, channels=(replace(cycles.record.channels[0], samples=day),))
    track = AngleTrack(np.array([0, 86_400.0]), np.array([0, 7200 * 86_400.0]), "encoder", True)
    assert row(analyse_events(cut_cycles(record, track))).angle_deg == pytest.approx(210, abs=1)
    assert day.read < len(day) / 100


@pytest.mark.parametrize(("seed", "change_mm"), [(1, -0.21), (2, -0.05), (3, 0.05), (4, 0.19)])
def test_the_simulators_clearance_changes(seed, change_mm):
    (record, angle_deg), (baseline, healthy_deg) = simulated(seed, change_mm), simulated(0)
    analysis = compare_impacts(record, [baseline])
    assert row(analysis).shift_deg == pytest.approx(angle_deg - healthy_deg, abs=0.3)
    assert significant(analysis) == ["IVS 6"]
    assert ("early" if change_mm > 0 else "late") in describe_events(analysis)


@pytest.mark.parametrize(
    ("seed", "load_pct", "rpm"), [(5, 50, 1200), (6, 100, 1200), (7, 10, 1200), (8, 75, 1800)]
)
def test_the_simulators_healthy_repeat_shows_nothing(seed, load_pct, rpm):
    analysis = compare_impacts(simulated(seed, 0.0, load_pct, rpm)[0], [simulated(0)[0]])
    assert not significant(analysis)
    assert sum(row.found for row in analysis.events) >= 18
    assert all(np.isfinite(row.shift_deg) for row in analysis.events if row.found)

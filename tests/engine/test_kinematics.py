import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as some

from diag_core.engine import PRESETS, Engine, Valves, event_schedule, geometry, valve_lift, valve_timing_deg
from diag_core.errors import MissingSettingError
from diag_core.records import read_lift_table

TRUCK = PRESETS["Six-cylinder truck diesel"]


@pytest.mark.parametrize("engine", PRESETS.values(), ids=PRESETS)
def test_volumes_give_the_compression_ratio_and_the_swept_volume(engine):
    top, bottom = geometry.volume_m3(engine, [engine.tdc_deg, engine.tdc_deg + 180])
    assert bottom / top == pytest.approx(engine.compression_ratio)
    assert bottom - top == pytest.approx(np.pi / 4 * engine.bore_mm**2 * engine.stroke_mm * 1e-9)


def test_the_slope_is_the_derivative_of_the_travel():
    angle = np.arange(0, 720, 0.01)
    slope = np.gradient(geometry.piston_travel_m(TRUCK, angle), np.radians(angle))
    np.testing.assert_allclose(geometry.piston_slope_m_per_rad(TRUCK, angle)[1:-1], slope[1:-1], atol=1e-8)


def test_geometry_asks_for_what_it_lacks():
    with pytest.raises(MissingSettingError, match="rod_mm, compression_ratio"):
        geometry.volume_m3(Engine(cylinders=1, bore_mm=80, stroke_mm=80), 0)


def test_the_truck_diesels_events():
    due = {(event.name, event.cylinder): event.angle_deg for event in event_schedule(TRUCK)}
    assert [due[name, 6] for name in ("EVS", "IVS", "PRS")] == [40, 210, 360]
    assert [due["PRS", cylinder] for cylinder in (1, 5, 3, 6, 2, 4)] == [0, 120, 240, 360, 480, 600]
    assert due["IVS", 3] == 90


@given(some.permutations(range(1, 6)), some.integers(1, 5), some.sampled_from([2, 4]))
def test_cylinders_fire_evenly_and_in_order(order, reference, strokes):
    engine = Engine(cylinders=5, firing_order=order, reference_cylinder=reference, strokes=strokes)
    offsets = [engine.offset_deg(cylinder) for cylinder in order]
    assert engine.offset_deg(reference) == 0
    np.testing.assert_allclose(np.diff(offsets) % engine.cycle_deg, 36 * strokes)


def test_uneven_firing():
    assert Engine(cylinders=2, firing_angles_deg=(0, 315), reference_cylinder=2).offset_deg(1) == 405


def test_without_a_firing_order_only_the_reference_cylinder_has_events():
    assert [(event.name, event.cylinder) for event in event_schedule(Engine(cylinders=4))] == [
        ("PRS", 1),
        ("CS", 1),
    ]


def test_lift_from_timing_runs_across_the_end_of_the_cycle():
    lift = valve_lift(TRUCK, "intake", [699, 710, 95, 209, 211]).lift
    assert list(lift > 0) == [False, True, True, True, False]
    assert lift[2] == pytest.approx(1)
    assert valve_lift(TRUCK, "intake", [95 + 120], cylinder=2).lift[0] == pytest.approx(1)


def test_timing_from_a_lift_table():
    engine = Engine(cylinders=1, valves=Valves(exhaust_lift_mm=((500, 0), (600, 10), (20, 0))))
    assert valve_timing_deg(engine, "exhaust") == pytest.approx((501, 18.6), abs=0.11)
    assert valve_lift(engine, "exhaust", [550]).lift[0] == pytest.approx(5)
    assert valve_lift(engine, "intake", [550]) is None


@pytest.mark.parametrize("offset_mm", [-12, 12])
def test_a_pin_offset_keeps_tdc_at_the_top_and_moves_bdc(offset_mm):
    engine, angle = TRUCK.changed(pin_offset_mm=offset_mm), np.arange(0, 360, 0.01)
    travel, volume = geometry.piston_travel_m(engine, angle), geometry.volume_m3(engine, angle)
    assert travel.argmin() == 0 and travel[0] == pytest.approx(0, abs=1e-12)
    late_deg = np.degrees(np.arcsin(offset_mm / (253 - 77.5)) - np.arcsin(offset_mm / (253 + 77.5)))
    assert angle[travel.argmax()] == pytest.approx(180 + late_deg, abs=0.01)
    assert volume.max() / volume.min() == pytest.approx(17)
    slope = np.gradient(travel, np.radians(angle))
    np.testing.assert_allclose(geometry.piston_slope_m_per_rad(engine, angle)[1:-1], slope[1:-1], atol=1e-8)


@pytest.mark.parametrize("shut", [[], [(360.0, 0.0)]], ids=["only the open angles", "a far row of 0"])
def test_a_lift_table_that_stops_on_its_ramp_shuts_there(shut):
    rows = [(angle % 720, 0.2 + 9 * np.sin(np.pi * (angle + 4) / 240) ** 2) for angle in range(-4, 237)]
    engine = Engine(cylinders=1, valves=Valves(intake_lift_mm=(*rows, *shut)))
    assert valve_timing_deg(engine, "intake") == pytest.approx((716, 236), abs=1)


def test_the_real_intake_table_seats_where_its_rows_end(real_data):
    table = read_lift_table(real_data / "valve-lift" / "intakeLift.txt", 0)
    engine = Engine(cylinders=1, valves=Valves(intake_lift_mm=table))
    assert valve_timing_deg(engine, "intake") == pytest.approx((718, 235), abs=1)

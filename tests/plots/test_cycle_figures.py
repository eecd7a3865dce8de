from dataclasses import replace

import numpy as np
import pytest

from diag_core.engine import PRESETS
from diag_core.plots.cycle import comparison_figure, cycle_figure, image_row, over_engine
from diag_core.plots.export import figure_table
from diag_core.signals.synchronous import compare, cycle_image
from tests.signals.known_cycles import known_cycles, order, ringing

DIESEL = PRESETS["Six-cylinder truck diesel"]


def hump(at_deg, height):
    return lambda time_s, angle_deg: height * np.exp(-(((angle_deg % 720 - at_deg) / 40) ** 2))


def diesel(signals, **settings):
    return known_cycles(signals, engine=DIESEL, seconds=0.6, **settings)


def peaks(figure):
    return {trace.name: round(trace.x[trace.y.argmax()]) for trace in figure.data if trace.name}


def test_events_lift_and_pressure_move_with_the_cylinder():
    figure = cycle_figure(diesel({"pressure": hump(365, 90)}, cylinder=6), [], None, 2)
    assert {note.text: note.x for note in figure.layout.annotations} == {
        "EVS": 160, "IVS": 330, "PRS": 480, "CS": 486,
    }  # fmt: skip
    assert peaks(figure) == {
        "pressure, cylinder 6": 365,
        "the same, moved to cylinder 2": 485,
        "intake valve, from timing": 215,
        "exhaust valve, from timing": 25,
    }


def test_relative_angles_name_no_cylinder_and_mark_no_event():
    figure = cycle_figure(diesel({"pressure": hump(100, 90)}, cylinder=6, absolute=False), [], 0, None)
    assert "cylinder" not in figure.to_json()
    assert not figure.layout.shapes
    assert figure.layout.xaxis.title.text.startswith("Relative")


def test_a_measured_lift_replaces_the_rigs_for_its_own_cylinder_only():
    cycles = diesel({"valve_lift": hump(110, 11)}, valve="intake", cylinder=6)
    own = cycle_figure(cycles, [], None, 6)
    assert peaks(own) == {"valve_lift, measured on cylinder 6": 110, "exhaust valve, from timing": 625}
    assert own.data[-1].y.max() == pytest.approx(11, rel=0.01)
    assert "intake valve, from timing" in peaks(cycle_figure(cycles, [], None, 1))


def test_the_table_holds_the_mean_and_its_spread_and_says_simulated():
    cycles = diesel({"vibration": ringing(210, 5003)})
    cycles = replace(cycles, record=replace(cycles.record, simulated=True))
    table = figure_table(cycle_figure(cycles, ["vibration"], None, 6))
    values = cycles.values("vibration")
    np.testing.assert_allclose(table["vibration (u)"], values.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(table["vibration (u), standard deviation"], values.std(axis=0), atol=1e-4)
    assert table["simulated"].all()


def test_an_images_table_has_a_column_a_cycle():
    cycles = diesel({"speed": order(1)}, absolute=False)
    angle_deg, values = cycle_image(cycles, "speed")
    row = image_row(angle_deg, np.arange(len(cycles)) + 1, values, cycles.record.channel("speed"), False)
    np.testing.assert_array_equal(figure_table(over_engine([row], cycles, None)), values.T)


def test_records_side_by_side_share_only_what_they_have_in_common():
    records = {
        "known": diesel({"vibration": hump(200, 1), "sound": hump(300, 1)}),
        "relative": diesel({"vibration": hump(250, 1)}, absolute=False),
    }
    figure = comparison_figure(compare(records, ["vibration", "sound"]), 6, apart=True)
    shown = [(trace.name, trace.yaxis, round(trace.x[trace.y.argmax()])) for trace in figure.data]
    assert shown == [("known", "y", 200), ("relative", "y2", 250), ("known", "y3", 300)]
    assert figure.layout.yaxis2.matches == "y"
    assert figure.layout.xaxis.title.text.startswith("Relative")


def test_with_all_cylinders_no_two_event_labels_overlap():
    figure = cycle_figure(diesel({"pressure": hump(365, 90)}, cylinder=6), [], None, None)
    labels = figure.layout.annotations
    assert len(labels) == 24 and figure.layout.margin.t > max(label.yshift for label in labels) + 14
    for one in labels:
        assert all(
            abs(one.x - other.x) > 60 or abs(one.yshift - other.yshift) >= 14
            for other in labels
            if other != one
        )

"""``.plot()`` and ``.to_frame()`` on results, against the simulator's truth."""

import numpy as np
import pytest

from diag_core.errors import CrankscopeError
from diag_core.plots.export import figure_table
from diag_core.signals import align
from diag_core.signals.combustion import analyse_combustion
from diag_core.signals.events import analyse_events
from diag_core.simulation import Scenario, simulate


@pytest.fixture(scope="module")
def made():
    return simulate(Scenario(seconds=0.8, channels=("vibration", "pressure", "wheel")))


@pytest.fixture(scope="module")
def cycles(made):
    return align(made.record)


def named(figure, start):
    return next(trace for trace in figure.data if (trace.name or "").startswith(start))


def test_a_record_draws_the_channels_and_span_asked_for(made):
    (trace,) = made.record.plot("pressure", span_s=(0.1, 0.3)).data
    assert (trace.x[0], trace.x[-1]) == pytest.approx((0.1, 0.3), abs=1e-3)
    assert trace.y.max() == made.record.channel("pressure").read(5120, 15_360).max()
    assert [trace.name for trace in made.record.plot().data] == ["vibration", "pressure", "wheel"]


def test_cycles_draw_the_mean_envelope_or_one_cycle_as_it_is(cycles):
    mean = named(cycles.plot(), "vibration")
    seating = (mean.x > 210) & (mean.x < 216)
    assert mean.y.min() >= 0 and mean.y[seating].max() > 3 * np.median(mean.y)
    assert np.array_equal(named(cycles.plot(cycle=2), "vibration").y, cycles.values("vibration", [2])[0])
    assert figure_table(cycles.plot())["simulated"].all()


@pytest.mark.parametrize(("options", "words"), [({"cycle": 99}, "for cycle"), ({"cylinder": 7}, "1 to 6")])
def test_a_cycle_or_cylinder_that_does_not_exist_is_refused(cycles, options, words):
    with pytest.raises(CrankscopeError, match=words):
        cycles.plot(**options)


def test_combustion_as_a_table_and_a_figure(made, cycles):
    combustion, truth = analyse_combustion(cycles), made.truth.combustion_of(2)
    table = combustion.to_frame()
    assert table["imep_net_bar"].mean() == pytest.approx(truth["imep_net_bar"].mean(), rel=0.03)
    assert table["simulated"].all()
    peak_bar = named(combustion.plot(), "Cylinder 2").y.max()
    assert peak_bar == pytest.approx(truth["peak_pressure_bar"].mean(), rel=0.03)
    assert len(repr(combustion)) < 100


def test_events_as_a_table_and_a_figure(cycles):
    analysis = analyse_events(cycles)
    table = analysis.to_frame().set_index(["event", "cylinder"])
    assert table.loc[("IVS", 6), "angle_deg"] == pytest.approx(210, abs=1)
    assert table["shift_deg"].dtype == float and table["shift_deg"].isna().all()
    marks = next(trace for trace in analysis.plot().data if trace.text and "IVS 6" in trace.text)
    assert marks.x[marks.text.index("IVS 6")] == table.loc[("IVS", 6), "angle_deg"]
    assert len(repr(analysis)) < 100
    with pytest.raises(CrankscopeError, match="No events were measured in 'pressure'"):
        analysis.plot("pressure")

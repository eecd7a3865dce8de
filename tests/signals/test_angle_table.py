import numpy as np
import pytest

from diag_core.engine import ChannelSpec, Engine, Rig, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.records import Channel, Record
from diag_core.signals import align


def bar(after_tdc_deg, cycle_deg=720):
    return 1 + 50 * np.exp(-((wrap_deg(after_tdc_deg - 10, cycle_deg) / 40) ** 2))


def table(angle_deg, pressure, firing_tdc_deg=0, time_s=None, **engine):
    columns = {"angle": angle_deg, "pressure": pressure} | ({} if time_s is None else {"time": time_s})
    extra = {"angle": {"firing_tdc_deg": firing_tdc_deg}}
    channels = [
        Channel(role, np.ravel(values), None, spec=ChannelSpec(name=role, role=role, **extra.get(role, {})))
        for role, values in columns.items()
    ]
    return Record("table", tuple(channels), Rig(engine=Engine(cylinders=1, **engine)))


@pytest.mark.parametrize(
    "angle_deg",
    [
        np.arange(-180, 540, 0.5),
        np.arange(-360, 360.1, 1),
        np.arange(0.3, 720, 0.6),
        np.r_[-360:-40:2.0, -40:80:0.25, 80:360:2.0],
    ],
    ids=["from -180", "both ends", "off the grid", "finer near TDC"],
)
def test_every_column_is_one_cycle(angle_deg):
    levels = np.array([[1.0], [1.2], [0.9]])
    cycles = align(table(angle_deg, 1 + levels * (bar(angle_deg) - 1), rpm=1500))
    assert (len(cycles), cycles.absolute, cycles.mean_rpm) == (3, True, pytest.approx(1500))
    np.testing.assert_allclose(
        cycles.values("pressure"), 1 + levels * (bar(cycles.angle_deg - 360) - 1), atol=0.03
    )
    np.testing.assert_allclose(cycles.times().ravel(), np.arange(3 * 5120) * 0.08 / 5120, atol=1e-9)


@pytest.mark.parametrize("wrap", [360, 720, np.inf])
@pytest.mark.parametrize("start_deg", [100, 460])
def test_rows_that_run_on_through_many_cycles(wrap, start_deg):
    angle_deg = np.arange(start_deg, 5000, 0.5)
    cycles = align(table(angle_deg % wrap, bar(angle_deg - 30), 30, time_s=np.sqrt(angle_deg + 9000) / 20))
    assert cycles.absolute
    assert len(cycles) >= 5
    assert (np.diff(cycles.rpm) > 0).all()
    assert np.abs(cycles.values("pressure") - bar(cycles.angle_deg - 360)).max() < 0.02


def test_a_two_stroke_fires_at_180():
    angle_deg = np.arange(-180.0, 180)
    cycles = align(table(angle_deg, bar(angle_deg, 360), strokes=2, rpm=6000))
    assert cycles.angle_deg[cycles.values("pressure")[0].argmax()] == pytest.approx(190, abs=0.1)


def test_with_no_rpm_there_are_angles_but_no_times():
    angle_deg = np.arange(720.0)
    cycles = align(table(angle_deg, bar(angle_deg)))
    assert np.isnan([cycles.mean_rpm, *cycles.times()[0]]).all()
    assert "rpm" in cycles.notes[0]
    assert cycles.values("pressure").max() == pytest.approx(51, abs=0.01)


def test_what_the_table_does_not_cover_has_no_values():
    angle_deg = np.arange(-120.0, 121)
    cycles = align(table(angle_deg, bar(angle_deg), rpm=1000))
    known = np.isfinite(cycles.values("pressure")[0])
    np.testing.assert_allclose(cycles.angle_deg[known][[0, -1]], [240, 480], atol=0.6)


@pytest.mark.parametrize(
    ("firing_tdc_deg", "why"), [(None, "firing_tdc_deg"), (360, "puts firing TDC about")]
)
def test_an_unknown_or_impossible_tdc_is_relative(firing_tdc_deg, why):
    angle_deg = np.arange(-360.0, 360)
    cycles = align(table(angle_deg, np.tile(bar(angle_deg), 3), firing_tdc_deg, rpm=1000))
    assert not cycles.absolute
    assert why in cycles.notes[0]


def test_a_column_that_is_no_angle_is_refused():
    angle_deg = np.arange(720.0)
    with pytest.raises(CrankscopeError, match="does not rise"):
        align(table(bar(angle_deg), angle_deg))
    with pytest.raises(CrankscopeError, match="radians"):
        align(table(np.radians(angle_deg), bar(angle_deg)))

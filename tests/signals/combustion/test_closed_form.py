"""Cycles of an ideal gas with no losses, written as tables in angle, whose answers are known exactly."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import cumulative_trapezoid

from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from diag_core.records import Channel, Record, with_rig
from diag_core.signals import align
from diag_core.signals.combustion import CombustionSettings, analyse_combustion, describe_combustion, find_tdc

ANGLE_DEG = np.arange(-360, 360, 0.1)
RATIO, SWEPT_M3 = 10, np.pi * 0.04**2 * 0.09
ENGINE = "bore_mm = 80\nstroke_mm = 90\nrod_mm = 150\ncompression_ratio = 10\nrpm = 1500\n"
VALVES = "[engine.valves]\nintake_close_deg = 200\nexhaust_open_deg = 520\n"
_THETA = np.radians(ANGLE_DEG)
_TRAVEL = 45 * (1 - np.cos(_THETA)) + 150 - np.sqrt(150**2 - (45 * np.sin(_THETA)) ** 2)
VOLUME_M3 = SWEPT_M3 * (1 / (RATIO - 1) + _TRAVEL / 90)


def burning(heat_j=900, start_deg=-15, duration_deg=50, gamma=1.35):
    """p·V^γ grows by (γ − 1)·V^(γ − 1)·dQ. The intake is at 0.6 bar and the exhaust at 1.1."""
    burnt = 1 - np.exp(-5 * (np.maximum(ANGLE_DEG - start_deg, 0) / duration_deg) ** 3)
    added = cumulative_trapezoid((gamma - 1) * VOLUME_M3 ** (gamma - 1), heat_j * burnt, initial=0)
    shut_bar = (0.6e5 * VOLUME_M3.max() ** gamma + added) / VOLUME_M3**gamma / 1e5
    return np.select([ANGLE_DEG < -180, ANGLE_DEG > 180], [0.6, 1.1], shut_bar)


def table(
    *cycles, engine=ENGINE + VALVES, rows=slice(None), unit="bar", tdc="firing_tdc_deg = 0", cylinders=1
):
    columns = [ANGLE_DEG, *cycles]
    channels = tuple(Channel(f"column_{n}", c[rows], None, column=n) for n, c in enumerate(columns, 1))
    rig = parse_rig(
        f"[engine]\ncylinders = {cylinders}\n{engine}[[channel]]\ncolumn = 1\nrole = 'angle'\n{tdc}\n"
        f"[[channel]]\ncycle_columns = [2, {len(columns)}]\nrole = 'pressure'\nunit = '{unit}'\n"
        f"cylinder = {cylinders}\n"
    )
    return with_rig(Record("table", channels), rig)


def analysed(record, **settings):
    combustion = analyse_combustion(align(record), CombustionSettings(**settings))
    return combustion.cylinders[0].summary(), " ".join([describe_combustion(combustion), *combustion.notes])


def test_an_otto_cycle_has_its_textbook_imep():
    heat_j, gamma = 800, 1.4
    summary, _ = analysed(table(burning(heat_j, -0.5, 1, gamma)))
    gross_bar = heat_j * (1 - RATIO ** (1 - gamma)) / SWEPT_M3 / 1e5
    assert summary["imep_gross_bar"] == pytest.approx(gross_bar, rel=0.002)
    assert summary["imep_pumping_bar"] == pytest.approx(0.6 - 1.1, abs=0.002)
    assert summary["imep_net_bar"] == pytest.approx(gross_bar - 0.5, rel=0.002)


@settings(max_examples=15)
@given(
    gamma=st.floats(1.28, 1.4),
    start_deg=st.floats(-35, 0),
    duration_deg=st.floats(30, 70),
    zero_bar=st.floats(1, 40),
)
def test_a_wiebe_burn_is_recovered_from_an_unpegged_trace(gamma, start_deg, duration_deg, zero_bar):
    true_bar = burning(900, start_deg, duration_deg, gamma)
    summary, _ = analysed(table(true_bar - zero_bar))
    for percent in (10, 50, 90):
        due_deg = 360 + start_deg + duration_deg * (-np.log(1 - percent / 100) / 5) ** (1 / 3)
        assert summary[f"ca{percent}_deg"] == pytest.approx(due_deg, abs=0.15)
    assert summary["heat_j"] == pytest.approx(900, rel=0.005)
    assert summary["peak_pressure_bar"] == pytest.approx(true_bar.max(), abs=0.03)
    assert summary["peak_angle_deg"] == pytest.approx(360 + ANGLE_DEG[true_bar.argmax()], abs=0.2)
    rise = np.gradient(true_bar, ANGLE_DEG)[np.abs(ANGLE_DEG) < 90].max()
    assert summary["max_rise_bar_per_deg"] == pytest.approx(rise, rel=0.01)


def test_scatter_and_misfires_are_counted_by_cycle():
    heats_j = np.array([900, 850, 0, 950, 300])
    (result,) = analyse_combustion(align(table(*map(burning, heats_j)))).cylinders
    net_bar = [np.trapezoid(burning(heat_j), VOLUME_M3) / SWEPT_M3 for heat_j in heats_j]
    np.testing.assert_allclose(result.by_cycle["imep_net_bar"], net_bar, atol=0.005)
    assert result.summary()["imep_cov_pct"] == pytest.approx(
        100 * np.std(net_bar, ddof=1) / np.mean(net_bar), rel=1e-3
    )
    assert (
        list(result.by_cycle["misfired"]) == list(np.isnan(result.by_cycle["ca50_deg"])) == list(heats_j == 0)
    )


def test_each_pegging_sets_the_level_that_it_says():
    true_bar = burning()
    for pegging, error_bar in (("none", 5), ("intake", 0.2), ("polytropic", 0)):
        summary, _ = analysed(table(true_bar + 5), pegging=pegging, intake_bar=0.8)
        assert summary["peak_pressure_bar"] == pytest.approx(true_bar.max() + error_bar, abs=0.02)


def test_another_cylinder_of_a_one_cycle_table_gets_its_own_angle():
    alone, _ = analysed(table(burning()))
    second, _ = analysed(table(np.roll(burning(), 3600), cylinders=2))
    for key in ("imep_net_bar", "peak_angle_deg", "ca50_deg"):
        assert second[key] == pytest.approx(alone[key], abs=0.01)


@pytest.mark.parametrize(
    ("changes", "lost", "asked"),
    [
        (
            {"engine": "rpm = 1500\n"},
            {"imep_net_bar", "imep_gross_bar", "ca50_deg"},
            "lacks bore_mm, stroke_mm",
        ),
        ({"engine": ENGINE.replace("compression_ratio = 10", "")}, {"ca50_deg"}, "lacks compression_ratio"),
        ({"engine": ENGINE}, set(), "intake_close_deg and exhaust_open_deg"),
        ({"engine": ENGINE + VALVES.replace("200", "560")}, {"ca50_deg"}, "not shut around TDC"),
        ({"engine": ENGINE.replace("rpm = 1500", "") + VALVES}, {"knock_bar"}, "Add rpm"),
        ({"rows": slice(None, None, 20)}, {"knock_bar"}, "kHz or more"),
        ({"rows": slice(1800, 5400)}, {"imep_net_bar"}, "all round"),
        ({"rows": slice(2700, 4600)}, {"imep_net_bar", "imep_gross_bar"}, "all round"),
        (
            {"tdc": "", "engine": ENGINE.replace("compression_ratio = 10", "")},
            {"imep_net_bar", "imep_gross_bar", "ca50_deg", "peak_angle_deg"},
            "relative",
        ),
        (
            {"tdc": "firing_tdc_deg = 40"},
            {"imep_net_bar", "imep_gross_bar", "ca50_deg", "peak_angle_deg"},
            "before cylinder 1's TDC",
        ),
        (
            {"unit": ""},
            {"imep_net_bar", "imep_gross_bar", "ca50_deg", "peak_pressure_bar", "knock_bar"},
            "unit and scale",
        ),
    ],
)
def test_what_the_rig_cannot_support_is_asked_for_and_the_rest_is_right(changes, lost, asked):
    whole, _ = analysed(table(burning()))
    summary, said = analysed(table(burning(), **changes))
    assert asked in said and "nan" not in said.split()
    for key in (
        "imep_net_bar",
        "imep_gross_bar",
        "ca50_deg",
        "peak_angle_deg",
        "peak_pressure_bar",
        "knock_bar",
    ):
        due = np.nan if key in lost else whole[key]
        assert summary[key] == pytest.approx(due, abs=0.2 if key.endswith("deg") else 0.03, nan_ok=True), key


def test_a_clipped_peak_is_reported():
    assert "If it clipped" in analysed(table(np.minimum(burning(), 0.8 * burning().max())))[1]
    assert "clipped" not in analysed(table(burning()))[1]


@pytest.mark.parametrize("pressure", [-burning(), np.ones(7200), np.random.default_rng(0).normal(size=7200)])
def test_a_trace_that_is_no_cylinder_pressure_is_refused(pressure):
    with pytest.raises(CrankscopeError, match="no compression peak"):
        analysed(table(pressure))


@pytest.mark.parametrize(
    ("tdc", "offset_deg"), [("firing_tdc_deg = 1", 1.3), ("firing_tdc_deg = 200", -197.7), ("", 2.3)]
)
def test_a_trace_with_no_losses_peaks_at_tdc(tdc, offset_deg):
    found = find_tdc(table(np.roll(burning(0), 23), tdc=tdc))
    assert (found.offset_deg, found.new_deg) == pytest.approx((offset_deg, 2.3), abs=0.03)

"""Against the simulator's own burn, and against real engines."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from diag_core.engine import PRESETS
from diag_core.records import read_record
from diag_core.signals import align
from diag_core.signals.combustion import analyse_combustion, describe_combustion
from diag_core.signals.combustion.findings import SEVERITIES
from diag_core.signals.combustion.wording import NOTES
from diag_core.simulation import Faults, Scenario, simulate

CAR = PRESETS["Four-cylinder petrol car"]
SENSORS = ("pressure", "wheel", "cam")


def beside_truth(**settings):
    """Each cylinder's table by cycle, with the true rows of the same cycles."""
    simulation = simulate(Scenario(**{"seconds": 1, "channels": SENSORS, **settings}))
    for result in analyse_combustion(align(simulation.record)).cylinders:
        truth = simulation.truth.combustion_of(result.cylinder)
        yield (
            result.by_cycle,
            truth[np.abs(truth["time_s"][:, None] - result.by_cycle["time_s"]).argmin(axis=0)],
        )


@pytest.mark.parametrize(
    "settings",
    [
        {"channels": ("pressure", "encoder", "index"), "pressure_cylinders": (1, 2, 6), "load_pct": 75},
        {"engine": CAR, "rpm": (1500, 3000)},
        {"engine": CAR.changed(cylinders=2, firing_order=(1, 2), firing_angles_deg=(0, 315)), "rpm": 3000},
        {"engine": PRESETS["Single-cylinder two-stroke"], "rpm": 4000},
    ],
    ids=["diesel", "run-up", "uneven twin", "two-stroke"],
)
def test_every_cycle_matches_the_simulators_work_and_burn(settings):
    for found, truth in beside_truth(**settings):
        for key in ("imep_net_bar", "imep_gross_bar", "peak_pressure_bar"):
            np.testing.assert_allclose(found[key], truth[key], rtol=0.01)
        for key, within_deg in (("ca10_deg", 1.3), ("ca50_deg", 1.5), ("ca90_deg", 3)):
            np.testing.assert_allclose(found[key], truth[key], atol=within_deg)


@pytest.mark.parametrize("settings", [{"engine": CAR, "rpm": 850}, {}], ids=["petrol", "diesel"])
def test_misfires_at_idle_are_the_true_ones(settings):
    faults = Faults(misfiring=(2,), misfire_rate=0.4)
    cylinders = list(
        beside_truth(**settings, load_pct=0, seconds=2, faults=faults, pressure_cylinders=(1, 2))
    )
    for found, truth in cylinders:
        assert list(found["misfired"]) == list(~truth["fired"])
    assert 0 < cylinders[1][0]["misfired"].mean() < 1


def test_knock_has_its_amplitude_at_any_speed_and_is_not_counted_as_rate_of_rise():
    fixed = {"engine": CAR, "rpm": (800, 5000), "seconds": 2, "load_pct": 90}
    ((found, truth),), ((quiet, _),) = beside_truth(**fixed, knock_bar=2), beside_truth(**fixed)
    np.testing.assert_allclose(found["knock_bar"], 1.15 * truth["knock_bar"], rtol=0.15, atol=0.05)
    assert quiet["knock_bar"].max() < 0.15
    assert found["max_rise_bar_per_deg"].mean() < 1.15 * quiet["max_rise_bar_per_deg"].mean()


@pytest.mark.parametrize(
    "settings",
    [
        {"load_pct": 0},
        {"load_pct": 90, "channels": ("pressure", "encoder")},
        {"engine": CAR, "rpm": 3000, "load_pct": 60},
        {"engine": PRESETS["Single-cylinder petrol"], "rpm": 2600, "load_pct": 70},
    ],
)
def test_with_no_mark_the_compression_gives_tdc_and_imep_within_their_uncertainty(settings):
    simulation = simulate(Scenario(**{"seconds": 1, "channels": ("pressure",), **settings}))
    combustion = analyse_combustion(align(simulation.record))
    summary = combustion.cylinders[0].summary()
    truth = simulation.truth.combustion_of(summary["cylinder"])
    error_bar = abs(summary["imep_net_bar"] - truth["imep_net_bar"].mean())
    assert error_bar < summary["imep_uncertainty_bar"] < 1.2
    assert abs(summary["ca10_deg"] - truth["ca10_deg"].mean()) < summary["tdc_uncertainty_deg"]
    within = 0.01 if combustion.cycles.engine.cylinders > 1 else 0.02  # ripple also disturbs the pegging
    assert summary["peak_pressure_bar"] == pytest.approx(truth["peak_pressure_bar"].mean(), rel=within)
    assert "±" in describe_combustion(combustion)


def test_with_no_mark_and_much_ripple_there_is_a_peak_pressure_and_no_imep():
    single = Scenario(
        PRESETS["Single-cylinder petrol"], rpm=1500, load_pct=90, seconds=1, channels=("pressure",)
    )
    combustion = analyse_combustion(align(simulate(single).record))
    summary = combustion.cylinders[0].summary()
    assert np.isnan([summary[key] for key in ("imep_net_bar", "ca50_deg", "peak_angle_deg")]).all()
    assert summary["peak_pressure_bar"] > 20 and "IMEP" not in describe_combustion(combustion)


def test_a_dead_sensor_and_a_hole_cost_only_their_own_results():
    record = simulate(Scenario(seconds=1, channels=SENSORS, pressure_cylinders=(1, 2))).record
    holed, dead, *crank = record.channels
    holed.samples[20_000:20_050] = np.nan
    record = replace(record, channels=(holed, replace(dead, samples=np.zeros(len(dead))), *crank))
    combustion = analyse_combustion(align(record))
    (result,) = combustion.cylinders
    assert result.summary()["imep_cov_pct"] < 2 and np.isfinite(result.mean.pressure).all()
    assert "'pressure_2' shows no compression peak" in combustion.notes[0]


def test_the_yanmar_diesel_from_the_command_line(real_data, crankscope, tmp_path):
    folder = real_data / "yanmar-diesel"
    files = ["--report", tmp_path / "report.html", "--out", tmp_path / "cycles.csv"]
    (row,) = crankscope(
        "combustion", folder / "fired.txt", "--rig", folder / "rig.toml", *files, "--json"
    ).json["cylinders"]
    assert (row["imep_net_bar"], row["imep_cov_pct"]) == pytest.approx((4.77, 1.6), rel=0.01)
    assert (row["mean_cycle_peak_bar"], row["mean_cycle_peak_deg"]) == pytest.approx((65.6, 369.6), abs=0.15)
    assert (row["peak_pressure_bar"], row["peak_angle_deg"]) == pytest.approx((65.6, 369.6), abs=0.5)
    assert "net IMEP 4.77 bar" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(pd.read_csv(tmp_path / "cycles.csv")) == 60


@pytest.mark.parametrize(
    ("name", "peak_deg", "fired"),
    [
        ("full-load", 386, True),
        ("no-load", 373, True),
        ("coast-fast", 359, False),
        ("coast-slow", 359, False),
    ],
)
def test_the_gx200_peaks_where_measured_and_fires_only_when_running(real_data, name, peak_deg, fired):
    record = read_record(real_data / "gx200" / f"{name}.txt", real_data / "gx200" / "rig.toml")
    summary = analyse_combustion(align(record)).cylinders[0].summary()
    assert summary["peak_angle_deg"] == pytest.approx(peak_deg, abs=1)
    assert summary["misfired_cycles"] == (0 if fired else summary["cycles"])


def test_bad_options_are_refused_and_no_input_is_replaced(demo_manifest, crankscope):
    record, rig = next(demo_manifest.parent.glob("*.flac")), demo_manifest.with_name("rig.toml")
    for options, named in (
        (["--report", rig], "is an input"),
        (["--gamma", 1], "gamma"),
        (["--pegging", "polytrope"], "'polytropic'"),
        (["--knock-band", 9000, 90_000], "25600 Hz"),
    ):
        outcome = crankscope("combustion", record, "--rig", rig, *options)
        assert (outcome.code, outcome.out) == (2, "") and named in outcome.err


def test_a_single_cylinder_whose_ripple_is_unknown_gives_its_peak_and_no_work():
    single = Scenario(PRESETS["Single-cylinder petrol"], rpm=1500, seconds=1, channels=("pressure", "index"))
    combustion = analyse_combustion(align(simulate(single).record, flywheel=False))
    summary = combustion.cylinders[0].summary()
    assert (
        np.isnan([summary["imep_net_bar"], summary["ca50_deg"]]).all() and summary["peak_pressure_bar"] > 10
    )
    assert any("left out" in note for note in combustion.notes)


def test_every_kind_of_finding_that_is_no_fault_has_a_note():
    assert set(NOTES) == {kind for kind, severity in SEVERITIES.items() if severity != "fault"}

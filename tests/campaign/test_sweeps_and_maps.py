import numpy as np
import pandas as pd
import pytest

import crankscope as cs
from diag_core.campaign import settings, wording
from diag_core.campaign.operating_map import operating_map
from diag_core.campaign.sweep import fit_groups
from diag_core.plots.campaign import map_figure, scatter_figure, sweep_figure
from tests.campaign.bench import cycle_bar, imep_bar


def table_of(**columns):
    table = pd.DataFrame(columns)
    table.attrs["conditions"] = [name for name in columns if not name.startswith(("imep", "bsfc"))]
    return table


def test_the_command_finds_the_true_best_timing_and_exports_every_cycle(bench, crankscope):
    sparks_deg = np.arange(-45, -5, 0.1)
    true_deg = sparks_deg[np.argmax([imep_bar(cycle_bar(spark)) for spark in sparks_deg])]
    files = ["--out", bench / "cycles.csv", "--by-cycle", "--report", bench / "report.html"]
    where = [word for spark in (-45, -35, -25, -15) for word in ("--where", f"spark_deg={spark}")]
    result = crankscope(
        "measure", bench / "manifest.csv", "--sweep", "spark_deg", *where, *files, "--json"
    ).json
    low, high = result["sweep"]["optimum"]["interval"]
    assert result["sweep"]["optimum"]["x"] == pytest.approx(true_deg, abs=1.5) and low < true_deg < high
    assert "MBT is at" in (bench / "report.html").read_text("utf-8")
    means = pd.read_csv(bench / "cycles.csv").groupby("file")["imep_net_bar"].agg(["mean", "count"])
    assert list(means["mean"]) == pytest.approx([row["imep_net_bar"] for row in result["rows"]])
    assert list(means["count"]) == [row["cycles"] for row in result["rows"]]


def test_the_interval_of_a_skewed_optimum_holds_the_truth():
    rng, spark_deg, held = np.random.default_rng(1), np.arange(-40, 5, 4), []
    for best_deg in rng.uniform(-25, -10, 30):
        late = (spark_deg - best_deg) / 25
        work = 8 - 2 * late**2 - 0.6 * late**3 + rng.normal(0, 0.04, len(late))
        found = cs.fit_sweep(
            table_of(spark_deg=spark_deg, imep_net_bar=work, imep_net_bar_se=0.04), "spark_deg"
        )
        held.append(abs(found.optimum.x - best_deg) < found.optimum.margin < 2)
    assert sum(held) >= 26


def test_no_optimum_is_claimed_where_the_sweep_encloses_none():
    ratio = np.arange(8.0, 15)
    rising = cs.fit_sweep(table_of(compression_ratio=ratio, imep_net_bar=np.log(ratio)), "compression_ratio")
    assert rising.optimum is None and "at its end" in wording.describe_sweep(rising)
    flat = table_of(spark_deg=ratio, imep_net_bar=[8, 8.01, 7.99, 8.02, 8, 7.99, 8.01], imep_net_bar_se=0.05)
    assert cs.fit_sweep(flat, "spark_deg").optimum is None
    with pytest.raises(cs.CrankscopeError, match="at least three"):
        cs.fit_sweep(flat.head(2), "spark_deg")


def test_each_group_has_its_own_optimum_and_a_mixture_is_pointed_out():
    spark_deg, load = np.tile([-30, -24, -18, -12, -6], 2), np.repeat([25, 75], 5)
    table = table_of(spark_deg=spark_deg, load=load, bsfc_g_kwh=240 + (spark_deg + 25 - load / 10) ** 2 / 5)
    sweeps = fit_groups(table, "spark_deg", "bsfc_g_kwh", "load", None)
    assert {name: round(one.optimum.x, 3) for name, one in sweeps.items()} == {"25": -22.5, "75": -17.5}
    assert [trace.x[0] for trace in sweep_figure(sweeps).data if trace.name == "Minimum"] == pytest.approx(
        [-22.5, -17.5]
    )
    assert cs.fit_sweep(table, "spark_deg", "bsfc_g_kwh").also_varied == ("load",)


def test_a_plot_draws_each_group_with_its_intervals_and_keeps_text_as_text():
    table = table_of(load=[1, 2, 3], fuel=["<b>", None, "<b>"], imep_net_bar=[4, 5, 6.0], imep_net_bar_se=0.1)
    first, second = scatter_figure(table, "load", "imep_net_bar", "fuel").data
    assert (first.name, list(first.y), list(first.customdata)) == ("&lt;b&gt;", [4, 6], [0, 2])
    assert second.name == "(none)" and list(second.error_y.array) == pytest.approx([0.196])


def test_a_map_is_exact_for_a_plane_and_stops_at_the_measured_points():
    rpm, load = np.array([[1000, 1000, 2000, 3000, 2000.0], [0, 100, 50, 0, 0.0]])
    table = table_of(rpm=rpm, load=load, bsfc_g_kwh=200 + rpm / 100 - load / 2)
    grid = operating_map(table, "rpm", "load", "bsfc_g_kwh").grid
    assert grid.loc[25.0, 2000.0] == pytest.approx(207.5) and np.isnan(grid.loc[100.0, 3000.0])
    one_speed = operating_map(table.assign(rpm=[1500, 1501, 1499, 1502, 1500]), "rpm", "load", "bsfc_g_kwh")
    assert one_speed.grid is None and len(map_figure(one_speed).data) == 1


def test_the_real_plans_marked_sweeps_name_their_setting_and_mbt(real_data):
    table = cs.measure(real_data / "cfr-campaign/CFR_CH4_scheme.xls", columns="proposed")
    marked = {name: table[rows] for name, rows in settings.marked_sweeps(table).items()}
    assert [settings.swept_column(rows, table) for rows in marked.values()] == [
        "compression_ratio", "spark_deg", "intake_bar", "lambda",
    ]  # fmt: skip
    assert cs.fit_sweep(marked["ignition_sweep"], "spark_deg").optimum.x == pytest.approx(-9.7, abs=2)

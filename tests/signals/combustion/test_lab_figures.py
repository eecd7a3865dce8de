"""Spark and injection angles, knock verdicts and brake figures, on samples that an encoder clocked."""

import csv

import numpy as np
import pytest

from diag_core.campaign import measure
from diag_core.engine import parse_rig
from diag_core.errors import CrankscopeError
from diag_core.records import Channel, Record, with_conditions, with_rig
from diag_core.signals import align
from diag_core.signals.combustion import CombustionSettings, analyse_combustion, describe_combustion
from tests.signals.combustion.test_closed_form import ANGLE_DEG, ENGINE, SWEPT_M3, VALVES, burning

DEG_PER_S = 9000
CA10_DEG = -15 + 50 * (-np.log(0.9) / 5) ** (1 / 3)
NOISE = np.random.default_rng(0).normal(size=(20, len(ANGLE_DEG)))


def clocked(cycles, every=1, engine=ENGINE, conditions=None, **signals):
    columns = {"pressure": np.array(cycles)[:, ::every], **signals}
    rig = f"step_deg = {0.1 * every}\ntdc_after_start_deg = 0\n[engine]\ncylinders = 1\n{engine}{VALVES}"
    rig += "".join(f"[[channel]]\nname = '{role}'\nrole = '{role}'\nunit = 'bar'\n" for role in columns)
    channels = tuple(
        Channel(role, v.ravel(), None, column=n) for n, (role, v) in enumerate(columns.items(), 1)
    )
    return with_conditions(with_rig(Record("run", channels), parse_rig(rig)), conditions or {})


def analysed(record, **settings):
    return analyse_combustion(align(record), CombustionSettings(**settings))


def between(start_deg, stop_deg):
    return 1.0 * ((start_deg <= ANGLE_DEG) & (stop_deg > ANGLE_DEG))


def decay(start_deg, deg):
    return between(start_deg, 360) * np.exp(-np.abs(ANGLE_DEG - start_deg) / deg)


def knocking(bar, hz=7000):
    return burning() + bar * decay(10, 20) * np.sin(2 * np.pi * hz * (ANGLE_DEG - 10) / DEG_PER_S)


@pytest.mark.parametrize(
    "signal",
    [
        5 - 2 * decay(-20, 0.5) - 2 * decay(340, 0.5),
        5 * between(-47, -20),
        5 - 5 * between(-47, -20),
        5 * between(-90, -20),
        8 * between(-47, -20) * (ANGLE_DEG + 47) / 27,
        12 - 12 * between(-47, -20) + 250 * decay(-20, 0.3) + 30 * between(-20, -7),
    ],
    ids=[
        "pickup with a wasted spark",
        "logic",
        "inverted logic",
        "long dwell",
        "coil current",
        "primary voltage",
    ],
)
def test_the_spark_is_found_in_every_usual_signal(signal):
    summary = analysed(clocked([burning()] * 3, ignition=signal + 0.02 * NOISE[:3])).cylinders[0].summary()
    assert summary["spark_angle_deg"] == pytest.approx(340, abs=0.3)
    assert summary["ignition_delay_deg"] == pytest.approx(CA10_DEG + 20, abs=0.4)
    assert summary["ignition_delay_ms"] == pytest.approx(1000 * (CA10_DEG + 20) / DEG_PER_S, abs=0.05)


def test_the_main_injection_gives_a_diesels_delay():
    current = 18 * between(-45, -42) + 18 * between(-22, -19) + 8 * between(-19, -8) + 0.1 * NOISE[:3]
    summary = analysed(clocked([burning()] * 3, injection=current)).cylinders[0].summary()
    assert (summary["injection_angle_deg"], summary["injection_duration_deg"]) == pytest.approx(
        (338, 14), abs=0.2
    )
    assert summary["ignition_delay_deg"] == pytest.approx(7 + 50 * (-np.log(0.98) / 5) ** (1 / 3), abs=0.3)
    assert summary["burn_duration_deg"] == pytest.approx(
        50 * (np.log(10) / 5) ** (1 / 3) - 15 - CA10_DEG, abs=0.2
    )


@pytest.mark.parametrize("role", ["ignition", "injection"])
def test_a_channel_of_noise_gives_no_angle_and_says_so(role):
    combustion = analysed(clocked([burning()] * 3, **{role: NOISE[:3]}))
    assert np.isnan(combustion.cylinders[0].summary()["ignition_delay_deg"])
    assert [finding.kind for finding in combustion.findings] == ["no_pulse"]


def test_a_spark_with_the_wrong_sign_gives_no_delay():
    combustion = analysed(clocked([burning()] * 3, conditions={"spark_deg": "20"}))
    assert np.isnan(combustion.cylinders[0].summary()["ignition_delay_deg"])
    assert [finding.kind for finding in combustion.findings] == ["burn_before_spark"]


def test_a_very_early_spark_moves_the_windows_of_pegging_and_burn():
    early = clocked([burning(start_deg=-65, duration_deg=60) - 3], conditions={"spark_deg": "-70"})
    summary = analysed(early).cylinders[0].summary()
    assert summary["heat_j"] == pytest.approx(900, rel=0.01)
    assert summary["ignition_delay_deg"] == pytest.approx(5 + 1.2 * (CA10_DEG + 15), abs=0.2)


@pytest.mark.parametrize(("count", "verdict"), [(0, "none"), (1, "occasional"), (5, "knocking")])
def test_knock_has_a_verdict_a_share_and_percentiles(count, verdict):
    record = clocked([knocking(2)] * count + [knocking(0.2)] * (20 - count))
    (result,) = analysed(record).cylinders
    summary = result.summary()
    assert (summary["knock_verdict"], summary["knocking_cycles_pct"]) == (verdict, 5 * count)
    assert [summary[f"knock_p{n}_bar"] for n in (50, 95, 99)] == pytest.approx(
        np.percentile(result.by_cycle["knock_bar"], [50, 95, 99])
    )
    assert summary["knock_max_bar"] == pytest.approx(2 if count else 0.2, rel=0.1)
    assert analysed(record, knock_threshold_bar=0.1).cylinders[0].summary()["knocking_cycles_pct"] == 100


def test_slow_samples_give_knock_in_the_band_that_they_hold():
    ring = 2 * np.exp(-(((ANGLE_DEG - 20) / 15) ** 2)) * np.sin(2 * np.pi * 7000 * ANGLE_DEG / DEG_PER_S)
    combustion = analysed(clocked([burning() + ring, burning()], every=6))
    (result,) = combustion.cylinders
    sampled_bar = np.abs(ring)[::6].max()
    assert result.by_cycle["knock_bar"] == pytest.approx([sampled_bar, 0], abs=0.1)
    assert (result.summary()["knock_from_hz"], result.summary()["knock_to_hz"]) == pytest.approx((4500, 7500))
    assert "4500 to 7500 Hz" in combustion.notes[0]


def test_brake_figures_follow_from_torque_and_fuel_flow():
    given = {"torque_nm": "30", "fuel_g_s": "0.3", "intake_bar": "0.6"}
    combustion = analysed(clocked([burning() - 7, burning(450) - 7], conditions=given))
    summary, figures = combustion.cylinders[0].summary(), combustion.performance()
    assert summary["pegging"] == "intake"
    assert combustion.cylinders[0].by_cycle["peak_pressure_bar"][0] == pytest.approx(
        burning().max(), abs=0.02
    )
    net_bar = combustion.cylinders[0].by_cycle["imep_net_bar"]
    assert summary["imep_lnv_pct"] == pytest.approx(200 * net_bar[1] / net_bar.sum())
    assert figures["bmep_bar"] == pytest.approx(4 * np.pi * 30 / SWEPT_M3 / 1e5)
    assert figures["fmep_bar"] == pytest.approx(summary["imep_net_bar"] - figures["bmep_bar"])
    assert figures["bsfc_g_kwh"] == pytest.approx(0.3 * 3600 / (30 * 50 * np.pi / 1000))
    assert np.isnan(figures["brake_efficiency_pct"]) and "fuel_mj_kg" in combustion.notes[0]
    methane = analysed(clocked([burning()], conditions=given | {"fuel_mj_kg": "50"})).performance()
    assert methane["brake_efficiency_pct"] == pytest.approx(100 * 30 * 50 * np.pi / (0.3 * 50_000))


def test_a_gauge_pressure_is_refused_for_pegging():
    with pytest.raises(CrankscopeError, match="intake_bar, which is absolute"):
        analysed(clocked([burning()], conditions={"intake_bar": "-0.4"}))


def test_the_heat_curve_ends_at_the_tabled_heat_and_one_cycle_has_its_own_headline():
    combustion = analysed(clocked(np.array([burning(900), burning(500, -5)]) + 0.02 * NOISE[:2]))
    (result,) = combustion.cylinders
    for cycle, heat_j in ((None, result.summary()["heat_j"]), (1, result.by_cycle["heat_j"][1])):
        curve = result.traces(cycle).heat_j
        assert curve[np.isfinite(curve)][[0, -1]] == pytest.approx([0, heat_j])
    assert f"net IMEP {result.by_cycle['imep_net_bar'][1]:.2f} bar, peak" in describe_combustion(
        combustion, 1
    )


def test_a_sample_too_many_in_each_cycle_is_reported():
    cycle = burning()[::5]
    rig = clocked([burning()], every=5).rig
    samples = np.tile(np.r_[cycle, cycle[0]], 20)
    record = with_rig(Record("run", (Channel("pressure", samples, None),)), rig)
    assert "drifting_angle" in [finding.kind for finding in analysed(record).findings]


def test_the_cfr_campaign_has_its_independent_imep_and_its_knock_in_order(real_data):
    table = measure(real_data / "cfr-campaign" / "manifest.csv").set_index("file")
    with (real_data / "cfr-campaign" / "answers.csv").open() as file:
        for row in csv.DictReader(file):
            assert table.loc[row["file"], "imep_net_bar"] == pytest.approx(
                float(row["imep_net_bar"]), abs=0.005
            )
    assert [name[-6:-4] for name in table["knock_bar"].nlargest(4).index] == ["10", "09", "08", "06"]


def test_a_real_ignition_signal_gives_the_spark(real_data, crankscope):
    folder = real_data / "spark-excel"
    arguments = [folder / "1200rpm_87Nm.xlsx", "--rig", folder / "rig.toml", "--condition", "torque_nm=87"]
    found = crankscope("combustion", *arguments, "--json").json
    (row,) = found["cylinders"]
    # The spike starts 8.2° of samples before the TDC pulse does.
    assert row["spark_angle_deg"] == pytest.approx(351.8, abs=0.4)
    assert row["ignition_delay_deg"] == pytest.approx(row["ca10_deg"] - row["spark_angle_deg"])
    assert found["bmep_bar"] == pytest.approx(7.85, abs=0.01) and found["tdc"]["key"] == "tdc_after_mark_deg"


def test_a_table_in_angle_with_uneven_times_has_its_knock(real_data, crankscope):
    file = real_data / "formats" / "exports" / "knock_in_angle.csv"
    (row,) = crankscope("combustion", file, "--rig", file.with_suffix(".toml"), "--json").json["cylinders"]
    assert (row["knock_bar"], row["peak_pressure_bar"]) == pytest.approx((2.0, 38.95), abs=0.15)

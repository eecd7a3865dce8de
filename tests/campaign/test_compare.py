from pathlib import Path

import numpy as np
import pytest

import crankscope as cs
from diag_core.campaign import MeasuredRecord, wording
from diag_core.campaign.comparison import compare_measured
from diag_core.datasets import Entry
from diag_core.indicators import Reading


def record(name, seats_deg=210.0, imep_bar=5.0, rpm=1200.0, label="", acquisition=None, **conditions):
    readings = (
        Reading("mean_rpm", rpm),
        Reading("ivs_angle_deg", seats_deg, 6),
        Reading("imep_net_bar", imep_bar, 2),
    )
    return MeasuredRecord(
        Entry(Path(name), name, label, acquisition or name, conditions=conditions), readings
    )


def found(comparison):
    return {one.indicator: round(one.difference, 2) for one in comparison.significant}


def margin(before, after):
    return next(one.margin for one in compare_measured(before, after).differences if one.cylinder == 6)


def test_the_interval_is_a_remounts_and_only_separate_acquisitions_narrow_it():
    one = margin([record("a")], [record("z")])
    assert one == pytest.approx(2.394 * 0.3 * 2**0.5, rel=1e-3)  # Bonferroni's factor for three differences
    assert margin([record(name, acquisition="one") for name in "abcd"], [record("z")]) == pytest.approx(one)
    assert margin([record(name) for name in "abcd"], [record("z")]) < 0.8 * one
    scattered = [record(name, 210 + off) for name, off in zip("abcd", (-0.8, 0.8, -0.8, 0.8), strict=True)]
    assert margin(scattered, [record("z")]) > one


def test_records_are_paired_by_load_and_speed_but_not_by_what_changed():
    before = [record(f"b{load}", imep_bar=load / 10, load=str(load), worn_mm="0") for load in (25, 50, 75)]
    after = [
        record("a1", 205, 7.5, load="75.0", worn_mm="0.2"),
        record("a2", 205, 7.5, load="75", worn_mm="0"),
    ]
    comparison = compare_measured(
        [*before, record("fast", imep_bar=9, rpm=2000, load="75", worn_mm="0")], after
    )
    assert found(comparison) == {"ivs_angle_deg": -5} and len(comparison.after) == 2
    assert {one.record for one in comparison.findings if one.kind == "unmatched"} == {"b25", "b50", "fast"}
    apart = compare_measured([record("slow", load="0")], [record("fast", rpm=2000, load="50")])
    assert [one.kind for one in apart.findings] == ["other_speed", "other_setting"]
    assert found(apart) == {"mean_rpm": 800}


def test_an_odd_baseline_is_pointed_out_and_hides_nothing():
    before = [record("a", load="25"), record("b", 210.1, load="50"), record("odd", 217.8, load="75")]
    comparison = compare_measured(before, [record("z", 205.15)])
    assert found(comparison) == {"ivs_angle_deg": -4.9}
    assert "The baselines disagree: odd is 7.7°" in wording.describe_comparison(comparison)
    undecided = compare_measured(before[1:], [record("z", 205.15)])
    assert [(one.kind, one.values["left_out"]) for one in undecided.findings] == [("disagrees", False)]


def test_a_faulty_label_is_left_out_beside_healthy_ones_but_may_be_the_state_before_a_repair():
    healthy, faulty = record("a", label="NO"), record("b", 217.8, label="D21")
    assert found(compare_measured([healthy, faulty], [record("z", 205.1)])) == {"ivs_angle_deg": -4.9}
    repaired = compare_measured([faulty], [healthy])
    assert found(repaired) == {"ivs_angle_deg": -7.8} and "b ('D21')" in wording.describe_comparison(repaired)


def test_overlaid_pressures_are_pegged(bench):
    for name, zero_bar in {"before.txt": 3, "after.txt": -7}.items():
        np.savetxt(bench / name, np.loadtxt(bench / "data/Test001.txt") + zero_bar, "%.4f")
    comparison = cs.compare(bench / "before.txt", bench / "after.txt")
    ((before, after),) = (means.values() for means in comparison.traces.means.values())
    assert after == pytest.approx(before, abs=0.02) and not comparison.significant


def demo(manifest, label, load=50):
    return next(manifest.parent.glob(f"*_{label}_load{load}_*.flac"))


def test_the_command_finds_the_simulated_valve_and_nothing_else(demo_manifest, crankscope, tmp_path):
    files = demo(demo_manifest, "NO"), demo(demo_manifest, "I19")
    result = crankscope("compare", *files, "--report", tmp_path / "r.html", "--json").json
    (valve,) = [one for one in result["differences"] if one["significant"] and "angle" in one["indicator"]]
    low, high = valve["interval"]
    assert (valve["indicator"], valve["cylinder"]) == ("ivs_angle_deg", 6) and -6.5 < low < -4.9 < high < -3.5
    report = (tmp_path / "r.html").read_text("utf-8")
    assert result["simulated"] and "Simulated data" in report and f"after: {files[1].name}" in report
    missing = crankscope("compare", files[0], tmp_path / "missing.flac")
    assert missing.code == 2 and "missing.flac" in missing.err


@pytest.fixture(scope="module")
def impacts(demo_manifest):
    from diag_core.signals.events import detect_impacts

    rig = demo_manifest.with_name("rig.toml")
    names = [("I19", 50), ("D21", 75), ("NO", 25), ("NO", 50)]
    return [detect_impacts(cs.align(cs.read(demo(demo_manifest, *name), rig))) for name in names]


@pytest.mark.parametrize("healthy", [1, 2])
def test_a_tight_valve_among_the_baselines_hides_no_event(healthy, impacts):
    from diag_core.signals.events import compare_impacts, describe_events

    analysis = compare_impacts(impacts[0], impacts[1 : 2 + healthy])
    valve = analysis.findings[0]
    assert valve.label == "IVS 6" and valve.shift_deg == pytest.approx(-4.9, abs=0.5)
    assert [odd.name for row in analysis.events for odd in row.odd_baselines] == [
        impacts[1].cycles.record.name
    ]
    assert "The baselines disagree" in describe_events(analysis)


def test_the_events_command_knows_a_baselines_label_from_the_manifest_beside_it(demo_manifest, crankscope):
    baselines = [word for label in ("D21", "NO") for word in ("--baseline", demo(demo_manifest, label))]
    rig = demo_manifest.with_name("rig.toml")
    answer = crankscope("events", demo(demo_manifest, "I19"), "--rig", rig, *baselines, "--json").json[
        "answer"
    ]
    assert "intake valve seats" in answer and "labelled 'D21', not healthy, and is left out" in answer

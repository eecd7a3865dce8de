import pytest

from diag_core.engine import load_rig, save_rig
from diag_core.simulation import load_truth

KEYS = {"event", "cylinder", "angle_deg", "shift_deg", "level_change_db", "significant"}


@pytest.fixture(scope="module")
def demo(demo_manifest):
    folder = demo_manifest.parent
    return folder / "rig.toml", next(folder.glob("*I19*.flac")), sorted(folder.glob("*NO*.flac"))


def seating_deg(path):
    return (load_truth(path).events_of("IVS", 6)["angle_deg"] % 720).mean()


def changed(result):
    return [row for row in result["events"] if row["significant"]]


def test_a_loose_valve_against_two_baselines_with_a_report(crankscope, demo, tmp_path):
    rig, loose, healthy = demo
    baselines = [word for path in (healthy[0], healthy[1], healthy[0]) for word in ("--baseline", path)]
    report = tmp_path / "events.html"
    result = crankscope("events", loose, "--rig", rig, *baselines, "--report", report, "--json").json
    assert len(result["events"]) == 24 and all(set(row) >= KEYS for row in result["events"])
    assert result["simulated"] and len(result["baselines"]) == 2
    (row,) = changed(result)
    assert (row["event"], row["cylinder"], row["channel"]) == ("IVS", 6, "vibration")
    assert row["shift_deg"] == pytest.approx(seating_deg(loose) - seating_deg(healthy[0]), abs=0.3)
    text = report.read_text("utf-8")
    assert "intake valve seats" in text and "Simulated data" in text and healthy[1].name in text


def test_without_a_baseline_it_prints_angles_and_judges_nothing(crankscope, demo):
    rig, loose, _ = demo
    printed = crankscope("events", loose, "--rig", rig).out
    assert "furthest from the rig's timing is IVS 6" in printed and "Shift" not in printed


def test_relative_angles_are_refused_and_can_be_anchored(crankscope, demo, tmp_path):
    rig, loose, healthy = demo
    full = load_rig(rig)
    channels = tuple(spec.model_copy(update={"tdc_after_mark_deg": None}) for spec in full.channel)
    save_rig(full.model_copy(update={"channel": channels}), tmp_path / "relative.toml")
    command = ("events", loose, "--rig", tmp_path / "relative.toml", "--baseline", healthy[0], "--json")
    refused = crankscope(*command)
    assert (refused.code, refused.out) == (2, "")
    assert loose.name in refused.err and "--anchor-to" in refused.err
    (row,) = changed(crankscope(*command, "--anchor-to", healthy[1], "--anchor-rig", rig).json)
    assert row["shift_deg"] == pytest.approx(seating_deg(loose) - seating_deg(healthy[0]), abs=0.3)


def test_a_report_never_replaces_a_baseline_and_a_missing_one_is_named(crankscope, demo, tmp_path):
    rig, loose, healthy = demo
    refused = crankscope("events", loose, "--rig", rig, "--baseline", healthy[0], "--report", healthy[0])
    assert refused.code == 2 and "input" in refused.err
    refused = crankscope("events", loose, "--rig", rig, "--baseline", tmp_path / "gone.flac")
    assert refused.code == 2 and "gone.flac" in refused.err

import shutil
from dataclasses import replace

import pytest

from diag_core.engine import PRESETS, load_rig, save_rig, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.records import read_record, with_conditions, with_rig
from diag_core.signals import Mark, align, anchor_cycles
from diag_core.signals.anchor import TDC_AT, tdc_time_s
from diag_core.signals.combustion import analyse_combustion
from diag_core.simulation import Scenario, simulate
from diag_core.workspace import (
    Workspace,
    back_up,
    delete_records,
    import_paths,
    restore_backup,
    restore_from_bin,
)
from diag_core.workspace.anchors import remove_anchor, save_anchor, saved_conditions


@pytest.fixture(scope="module")
def run():
    engine = PRESETS["Six-cylinder truck diesel"]
    return simulate(Scenario(engine=engine, rpm=1400, seconds=1.5, channels=("vibration",), seed=7))


@pytest.fixture
def relative_rig(examples, tmp_path):
    rig = load_rig(examples / "rig.toml")
    channels = tuple(spec.model_copy(update={"tdc_after_mark_deg": None}) for spec in rig.channel)
    save_rig(rig.model_copy(update={"channel": channels}), tmp_path / "relative.toml")
    return tmp_path / "relative.toml"


def apart_deg(one, other):
    return abs(wrap_deg(one.track.angle_at(0.7) - other.track.angle_at(0.7), 720))


def test_a_saved_time_gives_the_same_tdc_whichever_cylinder_is_the_reference(run):
    relative = align(run.record)
    seen_deg = float(relative.track.angle_at(0.7) - run.truth.angle_at(0.7) + 360) % 720
    record = with_conditions(run.record, {TDC_AT: tdc_time_s(anchor_cycles(relative, Mark(seen_deg)))})
    saved = align(record)
    assert saved.absolute and saved.track.anchored
    assert wrap_deg(saved.track.angle_at(0.4) - run.truth.angle_at(0.4), 720) == pytest.approx(0, abs=1)

    rig = record.rig.changed(engine=record.engine.changed(reference_cylinder=5))
    fifth = align(with_conditions(with_rig(run.record, rig), record.conditions))
    later_deg = (saved.track.angle_at(0.7) - fifth.track.angle_at(0.7)) % 720
    assert later_deg == pytest.approx(record.engine.offset_deg(5), abs=0.01)


def test_a_saved_time_that_cannot_hold_is_not_used(run):
    outside = align(replace(run.record, conditions={TDC_AT: "9"}))
    assert not outside.absolute and any("saved anchor is not used" in note for note in outside.notes)
    with pytest.raises(CrankscopeError, match="tdc_at_s is 'soon'"):
        align(replace(run.record, conditions={TDC_AT: "soon"}))


def test_an_anchor_outlives_the_bin_and_a_backup_until_it_is_removed(examples, relative_rig, tmp_path):
    workspace, restored = Workspace(tmp_path / "first"), Workspace(tmp_path / "second")
    (record_id,) = [
        one.id for one in import_paths(workspace, [examples / "healthy.flac"], relative_rig).imported
    ]
    marked = anchor_cycles(align(workspace.open_record(record_id)), Mark(100.0, "TDC", 3))
    save_anchor(workspace, record_id, marked)
    delete_records(workspace, [record_id])
    restore_from_bin(workspace, [record_id])
    back_up(workspace, tmp_path / "backup.zip")
    restore_backup(restored, tmp_path / "backup.zip")
    assert apart_deg(align(restored.open_record(record_id)), marked) < 0.02
    remove_anchor(restored, record_id)
    assert not align(restored.open_record(record_id)).absolute


def test_commands_use_the_saved_anchor_of_a_record_and_of_its_baseline(
    crankscope, examples, relative_rig, own_workspace
):
    healthy, faulty, rig = examples / "healthy.flac", examples / "faulty.flac", ("--rig", relative_rig)
    assert saved_conditions(healthy) == {} and not own_workspace.exists()
    assert crankscope("align", healthy, *rig, "--save-anchor").code == 2
    assert crankscope("events", healthy, *rig).code == 2

    known = ("--anchor-to", healthy, "--anchor-rig", examples / "rig.toml")
    saved = crankscope("align", healthy, *rig, *known, "--save-anchor", "--json").json
    again = crankscope("align", healthy, *rig, "--json").json
    assert again["absolute"] and again[TDC_AT] == pytest.approx(saved[TDC_AT], abs=1e-6)
    assert crankscope("events", healthy, *rig).code == 0
    assert crankscope("measure", healthy, *rig, "--json").json["rows"][0][TDC_AT]
    assert not crankscope("align", faulty, *rig, "--json").json["absolute"]
    assert crankscope("align", faulty, *rig, "--anchor-to", healthy, "--json").json["absolute"]


def test_an_anchored_file_keeps_its_date_in_a_diagnosis(
    crankscope, examples, relative_rig, own_workspace, tmp_path
):
    file, rig = shutil.copy(examples / "faulty.flac", tmp_path / "2026-03-14.flac"), ("--rig", relative_rig)
    known = ("--anchor-to", file, "--anchor-rig", examples / "rig.toml")
    assert crankscope("align", file, *rig, *known, "--save-anchor").code == 0
    crankscope("diagnose", examples / "demo.ckpt", file, *rig, "--out", tmp_path / "found.csv")
    row = (tmp_path / "found.csv").read_text().splitlines()[1]
    assert ",2026-03-14," in row and ",I19," in row


def test_an_anchor_that_is_off_shows_in_the_uncertainty_of_imep(examples, relative_rig):
    known = align(read_record(examples / "healthy.flac", examples / "rig.toml"))
    late_s = tdc_time_s(known) + 2 / (6 * known.mean_rpm)
    anchored = align(with_conditions(read_record(examples / "healthy.flac", relative_rig), {TDC_AT: late_s}))
    true, found = (analyse_combustion(cycles).cylinders[0].summary() for cycles in (known, anchored))
    assert 2 < found["tdc_uncertainty_deg"] < 4
    assert 0.5 < abs(found["imep_net_bar"] - true["imep_net_bar"]) < found["imep_uncertainty_bar"]

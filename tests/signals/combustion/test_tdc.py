import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from diag_core.engine import PRESETS, Engine, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.records import with_rig
from diag_core.signals.combustion import find_shared_tdc, find_tdc
from diag_core.signals.combustion.tdc import find_unmarked_tdc
from diag_core.simulation import Faults, Scenario, simulate

CAR = PRESETS["Four-cylinder petrol car"]


def recorded(*crank, **settings):
    channels = ("pressure", *(crank or ["wheel"]))
    return simulate(Scenario(**{"seconds": 1, "motored": True, "channels": channels, **settings})).record


@pytest.mark.parametrize(
    ("crank", "settings"),
    [
        (("encoder", "index"), {"tdc_error_deg": -2.0}),
        (("encoder", "index", "wheel", "cam"), {"tdc_error_deg": 0.0}),
        (("wheel",), {"tdc_error_deg": 100.0, "engine": CAR, "rpm": (2000, 1200)}),
        (("wheel",), {"tdc_error_deg": 1.5, "engine": CAR, "rpm": 500, "seconds": 2}),
        (("wheel",), {"tdc_error_deg": 6.0, "engine": PRESETS["Single-cylinder two-stroke"], "rpm": 3000}),
    ],
)
def test_the_rigs_error_is_found_within_the_stated_uncertainty(crank, settings):
    found = find_tdc(recorded(*crank, **settings))
    assert abs(found.offset_deg - settings["tdc_error_deg"]) < found.uncertainty_deg < 0.6


@pytest.mark.parametrize("rpm", [800, 1500, 3000])
def test_the_uncertainty_covers_the_ripple_that_one_pulse_a_revolution_misses(rpm):
    found = find_tdc(recorded("index", engine=PRESETS["Single-cylinder petrol"], rpm=rpm))
    assert abs(found.offset_deg) < found.uncertainty_deg


def test_a_rig_with_no_tdc_and_no_geometry_gets_one_with_the_usual_loss_angle():
    record = recorded(engine=PRESETS["Single-cylinder petrol"], rpm=1500)
    pressure, wheel = record.rig.channel
    bare = record.rig.model_copy(
        update={"engine": Engine(cylinders=1), "channel": (pressure, wheel.changed(tdc_after_mark_deg=None))}
    )
    found = find_tdc(with_rig(record, bare))
    assert found.old_deg is None and abs(found.new_deg - 114) < found.uncertainty_deg
    assert "usual loss angle" in found.notes[0]


def test_one_cut_cylinder_serves_while_the_others_fire():
    found = find_tdc(
        recorded(motored=False, faults=Faults(misfiring=(4,)), pressure_cylinders=(1, 4), tdc_error_deg=2)
    )
    assert [peak.cylinder for peak in found.peaks] == [4]
    assert abs(found.offset_deg - 2) < found.uncertainty_deg


@pytest.mark.parametrize(
    "settings",
    [
        {"load_pct": 0, "tdc_error_deg": -9},
        {"load_pct": 60},
        {"engine": CAR, "rpm": 850, "load_pct": 0},
        {"engine": CAR, "rpm": 3000, "faults": Faults(misfiring=(2,), misfire_rate=0.85)},
    ],
)
def test_a_fired_trace_is_known_as_such_even_where_it_peaks_at_the_rigs_tdc(settings):
    record = recorded(motored=False, **settings)
    with pytest.raises(CrankscopeError, match="fired cylinder"):
        find_tdc(record, use_fired=False)
    found = find_tdc(record)
    assert found.fired and 1 <= found.uncertainty_deg <= 5
    assert abs(found.offset_deg - settings.get("tdc_error_deg", 0)) < found.uncertainty_deg
    assert found.changes_rig == ("tdc_error_deg" in settings)


def test_a_fired_record_with_no_mark_gives_the_time_of_tdc():
    run = simulate(Scenario(seconds=1, channels=("pressure", "encoder")))
    (found,) = find_unmarked_tdc(run.record)
    late_deg = run.truth.angle_at(found.time_s) - 360 - run.record.engine.offset_deg(found.cylinder)
    assert abs(wrap_deg(late_deg, 720)) < found.uncertainty_deg < 2


def test_a_record_with_no_mark_is_refused():
    with pytest.raises(CrankscopeError, match="no mark"):
        find_tdc(recorded("encoder"))


@pytest.mark.parametrize(
    ("folder", "name", "lowest_deg", "highest_deg"),
    [
        ("yanmar-diesel", "motored", -2.0, -1.5),
        ("gx200", "coast-fast", -0.4, 0.4),
        ("gx200", "coast-slow", -0.4, 0.4),
    ],
)
def test_only_write_changes_the_rig_and_only_that_value(
    real_data, crankscope, tmp_path, folder, name, lowest_deg, highest_deg
):
    rig = tmp_path / "rig.toml"
    shutil.copyfile(real_data / folder / "rig.toml", rig)
    before = "# Bench 2\n" + rig.read_text().replace(
        "tdc_after_mark_deg = 244.5", "TDC_after_mark_deg = 244.5 # by eye"
    )
    rig.write_text(before)
    arguments = ["tdc", real_data / folder / f"{name}.txt", "--rig", rig, "--json"]
    assert lowest_deg < crankscope(*arguments).json["offset_deg"] < highest_deg
    assert rig.read_text() == before
    written = crankscope(*arguments, "--write").json
    assert rig.read_text() == before.replace(f"_deg = {written['old_deg']:g}", f"_deg = {written['new_deg']}")
    assert abs(crankscope(*arguments).json["offset_deg"]) < 0.02


@pytest.mark.parametrize(
    ("file", "motored_deg"),
    [("yanmar-diesel/fired.txt", -1.75), ("gx200/no-load.txt", 0), ("gx200/full-load.txt", 0)],
)
def test_real_fired_traces_agree_with_motored_ones_and_leave_the_rig_alone(
    real_data, crankscope, tmp_path, file, motored_deg
):
    before = (real_data / file).with_name("rig.toml").read_text()
    (rig := tmp_path / "rig.toml").write_text(before)
    found = crankscope("tdc", real_data / file, "--rig", rig, "--write", "--json").json
    assert found["fired"] and abs(found["offset_deg"] - motored_deg) < found["uncertainty_deg"] < 1.5
    assert rig.read_text() == before


def test_a_campaigns_motored_records_give_one_tdc_which_can_be_undone(real_data, crankscope, tmp_path):
    """Tests 3 and 11 fire so steadily that their peaks look symmetric."""
    rows = ["file,compression_ratio"]
    for number, ratio in ((3, 12), (11, 13), (26, 13), (29, 13)):
        shutil.copy(real_data / "cfr-campaign" / "CH4 data" / f"Test{number:03}.txt", tmp_path)
        rows.append(f"Test{number:03}.txt,{ratio}")
    (manifest := tmp_path / "manifest.csv").write_text("\n".join([*rows, "gone.txt,13"]))
    before = (real_data / "cfr-campaign" / "rig.toml").read_text().replace("228.5", "225 # a guess")
    (rig := tmp_path / "rig.toml").write_text(before)
    found = crankscope("tdc", manifest, "--write", "--json").json
    assert [peak["record"] for peak in found["cylinders"]] == ["Test026.txt", "Test029.txt"]
    assert abs(found["new_deg"] - 228.5) < found["uncertainty_deg"] < 0.6
    assert "gone.txt" in found["notes"][0] and "not used: 2" in found["notes"][1]
    assert rig.read_text() == before.replace("225", str(found["new_deg"]))
    rig.write_text(rig.read_text() + "# later\n")
    assert crankscope("tdc", "--undo", "--rig", rig).code == 0
    assert rig.read_text() == before + "# later\n"
    assert "no change of TDC" in crankscope("tdc", "--undo", "--rig", rig).err


def test_a_motored_record_that_disagrees_with_the_rest_is_named_and_left_out():
    rig = (record := recorded(engine=CAR, rpm=2000)).rig
    late = with_rig(recorded(engine=CAR, rpm=2000), rig)
    pressure, wheel = late.without_rig.channels
    moved = replace(pressure, samples=np.roll(pressure.samples, 20))
    late = with_rig(replace(late.without_rig, name="late", channels=(moved, wheel)), rig)
    found = find_shared_tdc(
        [SimpleNamespace(name=r.name, read=lambda r=r: r) for r in (record, late, record)]
    )
    assert abs(found.offset_deg) < found.uncertainty_deg < 0.6
    assert [(finding.kind, finding.values["record"]) for finding in found.findings] == [
        ("outlying_record", "late")
    ]

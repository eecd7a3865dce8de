"""Samples clocked by an encoder, and the conditions that set a record's engine."""

import numpy as np
import pytest

from diag_core.datasets.listing import read_manifest
from diag_core.engine import Engine, parse_rig
from diag_core.engine.conditions import condition_number, engine_under
from diag_core.errors import CrankscopeError
from diag_core.records import Channel, Record, with_conditions, with_rig
from diag_core.signals import align
from diag_core.workspace import Workspace, import_paths

ENGINE = "[engine]\ncylinders = 1\ncompression_ratio = 10\nrpm = 1200\n"
CHANNEL = "[[channel]]\ncolumn = 1\nrole = 'pressure'\nunit = 'bar'\n"
RIG = f"step_deg = 0.5\ntdc_after_start_deg = 100\n{ENGINE}{CHANNEL}"


def pressure(firing_deg, cycles=5):
    return 1 + 30 * np.exp(-(((np.arange(0, 720 * cycles, 0.5) - firing_deg + 360) % 720 - 360) ** 2) / 900)


def record(samples, rig=RIG):
    return with_rig(Record("run", (Channel("column_1", samples, None),)), parse_rig(rig))


@pytest.mark.parametrize("firing_deg", [100, 460])
@pytest.mark.parametrize("rig", [RIG, RIG.replace("rpm = 1200", "")], ids=["with rpm", "without"])
def test_either_revolution_may_fire(firing_deg, rig):
    cycles = align(record(pressure(firing_deg), rig), points=1440)
    assert cycles.absolute and len(cycles) == 4
    np.testing.assert_allclose(cycles.values("column_1"), np.tile(pressure(360, 1), (4, 1)), atol=0.01)
    assert cycles.mean_rpm == pytest.approx(1200 if "rpm" in rig else np.nan, nan_ok=True)


@pytest.mark.parametrize(("firing_deg", "count"), [(100, 3), (460, 3), (460, 1)])
def test_a_column_a_cycle_needs_no_angle_column(firing_deg, count):
    columns = tuple(Channel(f"column_{n}", pressure(firing_deg, 1), None, column=n) for n in (1, 2, 3))
    rig = parse_rig(RIG.replace("column = 1", f"cycle_columns = [1, {count}]"))
    cycles = align(with_rig(Record("run", columns), rig), points=1440)
    assert cycles.absolute and len(cycles) == count
    np.testing.assert_allclose(cycles.values("column_1")[0], pressure(360, 1), atol=0.01)


def test_a_wrong_step_or_tdc_gives_no_absolute_angle():
    with pytest.raises(CrankscopeError, match="peaks every 1440°"):
        align(record(pressure(100), RIG.replace("0.5", "1")))
    assert not align(record(pressure(250))).absolute
    assert not align(record(pressure(100), RIG.replace("tdc_after_start_deg = 100", ""))).absolute


@pytest.mark.parametrize(
    "top", ["tdc_after_start_deg = 1", "step_deg = 1\nrate_hz = 100", "step_deg = 0", "step_deg = 720"]
)
def test_impossible_clocks_are_refused(top):
    with pytest.raises(CrankscopeError, match="step_deg"):
        parse_rig(f"{top}\n{ENGINE}")


def test_conditions_set_the_engine_alike_in_a_manifest_and_a_workspace(tmp_path):
    np.savetxt(tmp_path / "a.txt", pressure(100))
    (tmp_path / "rig.toml").write_text(RIG)
    (tmp_path / "manifest.csv").write_text("file,label,compression_ratio,rpm\na.txt,x,13,900\n")
    workspace = Workspace(tmp_path / "workspace")
    import_paths(workspace, [tmp_path / "manifest.csv"])
    (entry,) = read_manifest(tmp_path / "manifest.csv").entries
    for found in (entry.read(), workspace.open_record(workspace.records().index[0])):
        assert (found.engine.compression_ratio, found.rig.engine.compression_ratio) == (13, 10)
        assert found.channels[0].rate_hz == 10_800
        assert align(found).mean_rpm == pytest.approx(900)


@pytest.mark.parametrize(
    ("key", "cell", "number"),
    [
        ("compression_ratio", "13,5", 13.5),
        ("compression_ratio", "13 : 1", 13),
        ("rpm", "1,500", 1500),
        ("rpm", "1500rpm", 1500),
        ("intake_bar", "1,123", 1.123),
        ("spark_deg", "\N{MINUS SIGN}12°", -12),
        ("torque_nm", "27.3 Nm", 27.3),
        ("torque_nm", "n/a", None),
    ],
)
def test_conditions_are_read_as_people_write_them(key, cell, number):
    assert condition_number({key: cell}, key) == number


@pytest.mark.parametrize(
    ("key", "cell"), [("intake_bar", "98 kPa"), ("spark_deg", "12 BTDC"), ("rpm", "1-2")]
)
def test_a_condition_in_another_unit_is_refused(key, cell):
    with pytest.raises(CrankscopeError, match=key):
        condition_number({key: cell}, key)


def test_lists_and_valve_angles_are_set_too():
    given = {"cylinders": "4", "strokes": "4", "Firing order": "1-3-4-2", "intake_close_deg": "230"}
    engine = engine_under(Engine(cylinders=1), given)
    assert (engine.firing_order, engine.valves.intake_close_deg) == ((1, 3, 4, 2), 230)


def test_an_impossible_condition_is_named_as_one():
    with pytest.raises(CrankscopeError, match=r"conditions \(compression_ratio\).*rename"):
        engine_under(Engine(cylinders=1), {"compression_ratio": "0.5"})


def test_rpm_is_only_a_label_for_samples_in_time():
    timed = record(pressure(100), f"rate_hz = 1000\n{ENGINE}{CHANNEL}")
    assert with_conditions(timed, {"rpm": "800-3000"}).engine.rpm == 1200

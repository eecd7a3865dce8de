from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest

import crankscope as cs
from diag_core.campaign import measuring, readings
from diag_core.indicators import all_indicators
from diag_core.progress import Cancelled
from tests.campaign.bench import RIG, write_record, write_sweep


def test_the_table_holds_each_records_conditions_and_true_work(tmp_path):
    truth = write_sweep(tmp_path)
    table = cs.measure(tmp_path / "manifest.csv")
    assert list(table.columns[:4]) == ["file", "cylinder", "label", "spark_deg"]
    assert set(all_indicators()) < set(table)
    assert list(table["spark_deg"]) == [-45, -35, -25, -15, -5] and set(table["cylinder"]) == {1}
    assert table["imep_net_bar"].to_numpy() == pytest.approx(truth.mean(axis=1), abs=0.02)
    errors = truth.std(axis=1, ddof=1) / np.sqrt(truth.shape[1])
    assert table["imep_net_bar_se"].to_numpy() == pytest.approx(errors, rel=0.2)
    assert table["reason"].isna().all() and (table["mean_rpm"] == 1500).all()


def test_a_bad_record_is_a_row_in_its_place_with_its_reason(bench, crankscope, monkeypatch):
    (bench / "data/Test001.txt").unlink()
    (bench / "data/Test003.txt").write_text("1.0\n" * 5000)
    (bench / "data/Test004.txt").write_bytes(b"")
    measure_record = readings.measure_record
    monkeypatch.setattr(
        readings, "measure_record", lambda s: 1 / 0 if s.record.name.endswith("5.txt") else measure_record(s)
    )
    rows = crankscope("measure", bench / "manifest.csv", "--json").json["rows"]
    assert [row["spark_deg"] for row in rows] == [-45, -35, -25, -15, -5]
    assert [row["imep_net_bar"] is None for row in rows] == [True, False, True, True, True]
    assert "not there" in rows[0]["reason"] and rows[1]["reason"] is None and rows[2]["reason"]
    assert "empty" in rows[3]["reason"] and "itself failed" in rows[4]["reason"]


def test_only_what_changed_is_measured_again(bench, read_names):
    manifest = bench / "manifest.csv"
    first = cs.measure(manifest)
    assert len(read_names) == 5
    read_names.clear()
    pd.testing.assert_frame_equal(cs.measure(manifest), first)
    assert read_names == []

    truth = write_record(bench / "data/Test002.txt", heat=10)
    manifest.write_text(manifest.read_text().replace(",-15", ",-16"))
    assert cs.measure(manifest)["imep_net_bar"][1] == pytest.approx(truth.mean(), abs=0.02)
    assert sorted(read_names) == ["data/Test002.txt", "data/Test004.txt"]

    (bench / "rig.toml").write_text(RIG + "scale = 2\n")
    assert cs.measure(manifest)["imep_net_bar"][0] == pytest.approx(2 * first["imep_net_bar"][0], rel=1e-3)


def test_a_cancelled_campaign_keeps_what_it_finished_and_a_damaged_store_loses_nothing(
    bench, read_names, tmp_path
):
    def cancel(fraction, message):
        raise Cancelled

    with pytest.raises(Cancelled):
        cs.measure(bench, progress=cancel)
    table = cs.measure(bench)
    assert len(read_names) == 5
    (tmp_path / "cache/readings.sqlite").write_bytes(b"damaged" * 1000)
    for _ in range(2):
        pd.testing.assert_frame_equal(cs.measure(bench), table)
    assert len(read_names) == 10


def test_worker_processes_give_the_same_table(bench, monkeypatch):
    table, pools, process_pool = cs.measure(bench), [], measuring.process_pool
    monkeypatch.setattr(measuring, "PROCESSES_WORTH_S", 0)
    monkeypatch.setattr(measuring, "MAX_THREADS", 1)
    monkeypatch.setattr(measuring, "process_pool", lambda _, *rest: pools.append(1) or process_pool(1, *rest))
    pd.testing.assert_frame_equal(cs.measure(bench), table)
    assert pools


def test_a_workspace_keeps_its_readings_through_a_new_label(bench, read_names):
    from diag_core.workspace import edit_records

    workspace = cs.Workspace()
    cs.import_paths(workspace, [bench / "manifest.csv"])
    expected = cs.measure(workspace)["imep_net_bar"]
    state = workspace.state()
    assert workspace.state() == state
    edit_records(workspace, {workspace.records().index[0]: {"label": "knocking"}})
    assert workspace.state() != state
    table = cs.measure(workspace)
    assert len(read_names) == 5 and table["label"][0] == "knocking" and table["imep_net_bar"].equals(expected)


READERS = {"csv": pd.read_csv, "xlsx": partial(pd.read_excel, engine="openpyxl"), "parquet": pd.read_parquet}


@pytest.mark.parametrize("ending", READERS)
def test_each_format_holds_the_table(ending, bench, crankscope, read_names):
    out, read = bench / f"t.{ending}", READERS[ending]
    assert crankscope("measure", bench / "manifest.csv", "--out", out).code == 0
    expected = cs.measure(bench / "manifest.csv")
    assert list(read(out)["file"]) == list(expected["file"])
    assert read(out)["ca50_deg"].to_numpy() == pytest.approx(expected["ca50_deg"].to_numpy())


def test_text_stays_text_and_a_condition_never_passes_for_a_result(bench, crankscope):
    (bench / "runs.csv").write_text(
        "file,imep_net_bar,serial,remark,Spark deg\n"
        "data/Test001.txt,99,007,=1+1,-45\ndata/Test002.txt,98,008,{=1+1},-35\n"
    )
    (row, _) = crankscope("measure", bench / "runs.csv", "--json", "--out", bench / "t.xlsx").json["rows"]
    assert row["imep_net_bar"] < 15 and row["imep_net_bar_given"] == 99 and row["serial"] == "007"
    assert row["spark_angle_deg"] == 315
    cells = [cell for row in openpyxl.load_workbook(bench / "t.xlsx").active for cell in row]
    assert [cell.data_type for cell in cells if "=1+1" in str(cell.value)] == ["s", "s"]


def test_the_real_campaign_agrees_with_an_independent_integral(real_data):
    folder = real_data / "cfr-campaign"
    table = cs.measure(folder / "manifest.csv").set_index("file")
    expected = pd.read_csv(folder / "answers.csv").set_index("file")["imep_net_bar"]
    assert (table["imep_net_bar"] - expected).abs().max(skipna=False) < 0.05


@pytest.mark.parametrize("error_deg", [-6, -1, 0, 1, 6])
def test_a_start_angle_that_the_compression_contradicts_gets_a_warning(error_deg, bench):
    rig = (bench / "rig.toml").read_text().replace("start_deg = 360", f"start_deg = {360 + error_deg}")
    (bench / "rig.toml").write_text(rig)
    record = cs.read(bench / "data/Test004.txt", rig=bench / "rig.toml")
    findings = cs.analyse_combustion(cs.align(record)).findings
    offsets_deg = [finding.values["offset_deg"] for finding in findings if finding.kind == "doubtful_tdc"]
    assert offsets_deg == pytest.approx([-error_deg] if abs(error_deg) > 1 else [], abs=1.5)

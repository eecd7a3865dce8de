import openpyxl
import pytest

import crankscope as cs
from diag_core.datasets.plan_columns import manifest_rows, proposed_columns
from diag_core.datasets.plan_sheet import read_plan
from tests.campaign.bench import write_record

PLAN = [
    ["Spark sweep, cell 3"],
    ["Operator", "Engine speed [RPM]", "Folder"],
    ["AB", 1200, "data"],
    [
        "Test nr.",
        "Spark advance [°BTDC]",
        "CR",
        "MAP [kPa]",
        "Fuel flow [kg/h]",
        "T_oil [°C]",
        "Pressure file",
    ],
    [1, 45, 10, 95, 3.6, 80.5, "Test001"],
    [2, 35, 10, 95, 3.6, 1e30, "Test002"],
    [],
    [3, 25, 10, 95, 3.6, 81, "test003.TXT"],
    [4, 15, 10, 95, 3.6, 82],
]


def write_plan(path, rows=PLAN, merged=()):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the cell"])
    sheet = workbook.create_sheet("Plan")
    for row in rows:
        sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    workbook.save(path)
    return path


def test_a_plan_becomes_a_manifest_in_the_manifests_units(bench):
    write_record(bench / "other fuel/Test001.txt")
    rows = manifest_rows(read_plan(write_plan(bench / "plan.xlsx", merged=["C5:C6"])), "proposed")
    assert [row["file"] for row in rows.values()] == [f"data/Test00{n}.txt" for n in (1, 2, 3)]
    assert rows[6] == {
        "test_nr": "2", "spark_deg": "-35", "compression_ratio": "10", "intake_bar": "0.95", "fuel_g_s": "1",
        "t_oil_c": "", "file": "data/Test002.txt", "operator": "AB", "rpm": "1200", "folder": "data",
    }  # fmt: skip


@pytest.mark.parametrize(
    "rows",
    [
        [["Run", "Ignition", "Torque"], ["-", "°ATDC", "Nm"], [1, -45, 20], [2, -35, 21]],
        [
            ["Speed:", 1500, "rpm"],
            [],
            [None, "Data", "SA", "Torque (Nm)"],
            [None, "data\\Test001.txt", 45, 20],
            [None, "Test002", 35, 21],
        ],
        [["file", "spark_deg", "torque_nm"], ["Test001.txt", -45, 20], ["Test002.txt", "-35,0", "21"]],
    ],
)
def test_other_layouts_give_the_same_rows(rows, bench):
    found = manifest_rows(read_plan(write_plan(bench / "plan.xlsx", rows)), "proposed").values()
    assert [(row["file"], row["spark_deg"], row["torque_nm"]) for row in found] == [
        ("data/Test001.txt", "-45", "20"),
        ("data/Test002.txt", "-35", "21"),
    ]


def test_the_command_asks_what_the_columns_mean_and_uses_only_what_it_is_told(bench, crankscope):
    plan = write_plan(bench / "plan.xlsx")
    asked = crankscope("measure", plan)
    assert asked.code == 2 and '--column "CR=compression_ratio"' in asked.err
    told = ["--column", "pressure file=file", "--column", "Spark advance=spark_deg"]
    rows = crankscope("measure", plan, *told, "--json").json["rows"]
    assert [(row["spark_deg"], row["cr"], row["mean_rpm"]) for row in rows] == [
        (s, 10, 1500) for s in (-45, -35, -25)
    ]
    assert crankscope("measure", plan, "--column", "proposed", "--json").json["rows"][0]["mean_rpm"] == 1200
    for wrong, cause in {
        "Nothing=file": "no column 'Nothing'",
        "CR=rpm": "name the files",
        "CR": "HEADING",
    }.items():
        outcome = crankscope("measure", plan, "--column", wrong)
        assert outcome.code == 2 and cause.lower() in outcome.err.lower()
    assert "cannot be converted" in crankscope("measure", plan, *told, "--column", "T_oil=intake_bar").err


def test_a_plan_is_never_stored_as_a_record(bench, tmp_path, crankscope):
    alone = crankscope("import", write_plan(tmp_path / "alone.xlsx").rename(_in_own_folder(tmp_path)))
    assert alone.code == 2 and "test plan" in alone.err
    (bench / "manifest.csv").unlink()
    write_plan(bench / "plan.xlsx")
    result = crankscope("import", bench, "--json").json
    assert len(result["imported"]) == 5 and "test plan" in result["skipped"][0]["reason"]
    assert crankscope("import", bench, "--column", "proposed").code == 0
    assert list(cs.Workspace().conditions()["spark_deg"]) == ["-45", "-35", "-25", "", ""]


def _in_own_folder(tmp_path):
    (tmp_path / "empty").mkdir()
    return tmp_path / "empty/plan.xlsx"


def test_a_workbook_of_samples_is_no_plan(bench):
    rows = [["File", "run 7"], ["Sample", "Pressure"], *([n, n % 7 / 2] for n in range(1, 200))]
    assert read_plan(write_plan(bench / "record.xlsx", rows)) is None


def test_the_real_plan_says_what_its_manifest_says(real_data):
    from diag_core.datasets.listing import read_manifest

    plan = read_plan(real_data / "cfr-campaign/CFR_CH4_scheme.xls")
    assert proposed_columns(plan)["Engine speed [RPM]"] == "rpm"
    entries = read_manifest(real_data / "cfr-campaign/manifest.csv").entries
    for row, entry in zip(manifest_rows(plan, "proposed").values(), entries, strict=True):
        assert row["file"] == entry.name
        for key in entry.conditions.keys() - {"spark_sweep"}:
            assert float(row[key]) == pytest.approx(float(entry.conditions[key]), abs=1e-3)


@pytest.mark.parametrize("file_heading", ["Datei", "file"])
def test_a_german_plan_saved_as_csv_is_converted_like_a_workbook(file_heading, bench):
    heading = f"Drehmoment [Nm];ZZP [°KW v. OT];{file_heading};Verdichtung;Saugrohrdruck [mbar];Kraftstoff"
    rows = "".join(f"27,308;12,5;data\\Test00{n}.txt;10;950;Methan\n" for n in (1, 2))
    (bench / "plan.csv").write_text(f"{heading}\n{rows}", "cp1252")
    table = cs.measure(bench / "plan.csv", columns="proposed")
    given = table[["torque_nm", "spark_deg", "compression_ratio", "intake_bar", "kraftstoff"]]
    assert given.to_numpy().tolist() == [[27.308, -12.5, 10, 0.95, "Methan"]] * 2


def test_a_lone_record_takes_its_conditions_from_a_manifest_above_its_folder(bench):
    (bench / "manifest.csv").write_text("file,compression_ratio\ndata/Test001.txt,9\n")
    table = cs.measure(bench / "data/Test001.txt")
    assert (table["compression_ratio"].item(), table["reason"].isna().item()) == (9, True)


def test_conditions_that_are_written_with_their_unit_can_be_plotted(bench):
    rows = "data/Test001.txt,27.3 Nm,50 %,1500rpm\ndata/Test002.txt,30,50,1500.0 RPM\n"
    (bench / "manifest.csv").write_text(f"file,torque_nm,load,step\n{rows}")
    table = cs.measure(bench / "manifest.csv")
    assert table[["torque_nm", "load"]].to_numpy().tolist() == [[27.3, 50], [30, 50]]
    assert list(table["step"]) == ["1500rpm"] * 2


def test_a_manifest_with_a_labs_headings_and_errors_says_what_it_does_not_use(bench, crankscope):
    rows = "data/Test001.txt;10;#DIV/0!\ndata/Test002.txt;10;27,5\n"
    (bench / "manifest.csv").write_text(f"file;CR;torque_nm\n{rows}")
    result = crankscope("measure", bench / "manifest.csv", "--json").json
    assert [(row["torque_nm"], row["reason"]) for row in result["rows"]] == [(None, None), (27.5, None)]
    assert (
        "'cr' does not enter the results" in result["notes"][-1]
        and "compression_ratio" in result["notes"][-1]
    )

import re

import pandas as pd

from diag_core.workspace import Workspace
from tests.campaign.bench import write_sweep
from tests.campaign.test_plan_in_excel import write_plan


def test_from_files_and_a_plan_in_excel_to_the_best_timing_and_its_record(tab, own_workspace, tmp_path):
    sparks_deg = (-45, -35, -25, -15, -5)
    write_sweep(folder := tmp_path / "bench", sparks_deg)
    rows = [[f"Test00{n}", -spark, 10] for n, spark in enumerate(sparks_deg, 1)]
    plan = write_plan(folder / "plan.xlsx", [["Pressure file", "Timing (BTDC)", "CR"], *rows])
    tab.open("Records")
    tab.page.locator("input[type=file]").set_input_files([plan, folder / "rig.toml", *folder.glob("data/*")])
    tab.see("plan.xlsx is a test plan of 5 rows")
    tab.page.get_by_text("Other columns (1)").click()
    tab.select("Timing", "Spark angle, ° before TDC").see("Conditions: spark_deg")
    tab.click("Import").see("Imported 5 records")
    tab.click("See all results", role="link").see(re.compile(r"5 records with \d+ indicators"))

    tab.click("Sweep", role="radio").see(re.compile(r"MBT is at -2\d"))
    assert list(pd.read_csv(tab.download("Download the figure's data"))["spark_deg"]) == list(sparks_deg)
    tab.click("Export")
    assert pd.read_parquet(tab.download("Parquet by cycle")).groupby("file").size().min() >= 5
    tab.page.keyboard.press("Escape")
    tab.settle().page.locator(".scatterlayer .point").first.click(force=True, delay=100)
    tab.page.wait_for_url(re.compile(f"Combustion.*record={Workspace(own_workspace).records().index[0]}"))
    assert not tab.errors()


def test_the_demo_is_plotted_mapped_and_compared(demo_tab):
    tab = demo_tab.open("Campaign?view=plot&y=ivs_angle_deg&filter=cylinder&only_cylinder=6")
    tab.see("Intake-valve seating angle (°) against")
    assert tab.trace_names() == ["B60", "D21", "I19", "NO"]
    tab.open("Campaign?view=map&speed=ivs_angle_deg&filter=cylinder&only_cylinder=6&z=mean_rpm")
    assert tab.trace_names() == ["map", "records"]
    tab.open("Campaign?view=compare&after=I19").see(
        re.compile(r"intake-valve seating angle is [45]\.\d+ ± .* earlier")
    )
    assert "Mean cycles" in tab.download("comparison's report").read_text("utf-8") and not tab.errors()

import re

import numpy as np
import pytest

from diag_core.engine import load_rig, valve_lift
from diag_core.workspace import Workspace, delete_records, edit_records, import_paths
from tests.files import RIG, holdings, write_tree, zip_folder


def upload(tab, *paths):
    tab.open().page.locator("input[type=file]").first.set_input_files(paths)
    tab.see("to import.")
    return tab.settle()


def fill(tab, label, value, nth=0):
    box = tab.page.get_by_label(label, exact=True).nth(nth)
    box.fill(str(value))
    box.press("Enter")
    tab.settle()


def peak_deg_and_rpm(tab):
    tab.click("Import").click("See it in crank angle", role="link")
    pattern = re.compile(r"at (\d+) rpm.*peaks at (\d+)°")
    rpm, peak_deg = pattern.search(tab.see(pattern)).groups()
    return int(peak_deg), int(rpm)


def test_a_record_uploaded_with_its_rig_opens_in_crank_angle(tab, real_data):
    upload(tab, real_data / "gx200/coast-fast.txt", real_data / "gx200/rig.toml")
    assert peak_deg_and_rpm(tab) == (pytest.approx(359, abs=1), pytest.approx(2407, rel=0.01))
    assert list(Workspace().rigs().values()) == [load_rig(real_data / "gx200/rig.toml")]


def test_the_form_alone_writes_the_rig(tab, real_data):
    upload(tab, real_data / "gx200/coast-fast.txt")
    fill(tab, "Cylinders", 1)
    fill(tab, "TDC after mark (°)", 244.5)
    tab.page.get_by_text("Valve timing and lift tables").click()
    tab.page.locator("input[type=file]").nth(1).set_input_files(real_data / "valve-lift/intakeLift.txt")
    tab.see("outside the intake stroke")
    fill(tab, "Firing TDC in the file (°)", 0)
    tab.see("seats at 235.")
    with tab.page.expect_download() as download:
        tab.click("Download rig.toml")
    rig = load_rig(download.value.path())
    assert [(c.role, c.teeth, c.missing) for c in rig.channel] == [
        ("time", None, 0),
        ("crank", 60, 2),
        ("pressure", None, 0),
    ]
    assert valve_lift(rig.engine, "intake", 114.7).lift == pytest.approx(8.89, abs=0.01)
    assert peak_deg_and_rpm(tab) == (pytest.approx(359, abs=1), pytest.approx(2407, rel=0.01))


def test_a_zip_arrives_with_labels_rigs_and_conditions(tab, real_data, tmp_path):
    upload(tab, zip_folder(real_data / "misfire-cars", tmp_path / "cars.zip", "cars/", ["__MACOSX/._cars"]))
    tab.click("Import").see("Imported 25 records")
    records = Workspace().records().join(Workspace().conditions())
    assert dict(records["label"].value_counts()) == {"misfire": 13, "healthy": 12}
    assert set(records.query("car == 'car3'")["rig"]) == {"three-cylinder"}
    tab.open("?where_car=car3").see("9 of 25 records")
    tab.see("is clipped")
    assert not tab.errors()


def test_a_folder_with_no_rate_is_asked_for_one(tab, tmp_path):
    rng = np.random.default_rng(0)
    texts = {
        f"{label}/a.csv": "\n".join(map(str, rng.standard_normal(4000))) for label in ("healthy", "worn")
    }
    folder = write_tree(tmp_path / "set", {**texts, "worn/b.csv": "no numbers"})
    fill(tab.open(), "Or a folder or file on this machine", folder)
    fill(tab, "Cylinders", 4)
    tab.see("gives no sample rate")
    fill(tab, "Sample rate (Hz)", 8000)
    tab.click("Import").see("Imported 2 records; 1 could not be imported")
    tab.see("worn/b.csv")
    assert list(Workspace().records()["duration_s"]) == [0.5, 0.5]


def test_uploaded_records_are_labelled_given_a_rig_and_deleted(tab, tmp_path):
    files = {"healthy/a.wav": None, "worn/b.wav": None, "rig.toml": RIG.format(4)}
    upload(tab, zip_folder(write_tree(tmp_path / "bench", files), tmp_path / "bench.zip"))
    tab.click("Import").see("Imported 2 records")
    tab.open("?where_label=worn").click("Set label")
    fill(tab, "Value", "**loose** <b>")
    tab.click("Set for 1 record").see("Set the label of 1 record")
    assert list(Workspace().records()["label"]) == ["healthy", "**loose** <b>"]

    fill(tab.open("?edit_rig=True"), "Cylinders", 6)
    tab.click("Save as a new rig").see("Saved the rig")
    assert [entry.rig.engine.cylinders for entry in Workspace().entries(Workspace().records().index)] == [
        6,
        4,
    ]

    tab.open("?search=a.wav").click("Delete")
    assert len(Workspace().records()) == 2
    tab.click("Delete 1 record").see("No record passes")
    assert list(Workspace().records()["name"]) == ["worn/b.wav"]


def test_one_click_loads_the_demo_and_one_more_leads_to_explain(tab):
    tab.open().click("Load the simulated demo").see("Imported 12 records")
    assert Workspace().records()["simulated"].all()
    tab.click("See what a model listened to", role="link")
    tab.page.wait_for_url(re.compile("/Explain"))


def test_deleted_records_come_back_from_the_bin_and_from_a_backup(tab, tmp_path):
    import_paths(Workspace(), [write_tree(tmp_path / "set", ["healthy/a.wav", "worn/b.wav"])])
    before = holdings(Workspace())
    with tab.page.expect_download() as download:
        tab.open("?show=Backup").click("Back up now").click("Download it")
    download.value.save_as(tmp_path / "all.zip")

    delete_records(Workspace(), Workspace().records().index)
    tab.click("Bin", role="radio").see("The bin holds 2 items")
    tab.click("Restore all").see("The bin is empty")
    assert holdings(Workspace()) == before

    delete_records(Workspace(), Workspace().records().index)
    tab.open("?show=Bin").click("Empty the bin").click("Remove 2 items").see("The bin is empty")
    tab.click("Backup", role="radio").page.locator("input[type=file]").last.set_input_files(
        tmp_path / "all.zip"
    )
    tab.settle().click("Restore the backup").see("Restored 2 records")
    assert holdings(Workspace()) == before


def click_cell(tab, x, row):
    tab.page.get_by_test_id("stDataFrame").first.click(position={"x": x, "y": 35 * row + 52})
    return tab.settle()


def test_ticks_and_typing_outlast_another_users_changes(tab, tmp_path):
    import_paths(Workspace(), [write_tree(tmp_path / "set", ["x/a.wav", "x/b.wav", "y/c.wav"])])
    a, b, c = Workspace().records().index
    click_cell(tab.open(), 15, row=2).see("With the 1 record ticked")
    delete_records(Workspace(), [a])
    tab.click("Set label")
    fill(tab, "Value", "ticked")
    tab.click("Set for 1 record").see("Set the label of 1 record")

    click_cell(tab.open("?show=Edit+labels"), 15, row=0)
    for key in ("ArrowRight", "Enter"):
        tab.page.keyboard.press(key)
        tab.settle()
    tab.page.locator(".gdg-input").fill("typed")
    tab.settle().page.keyboard.press("Enter")
    tab.see("1 cell of 1 record changed")
    tab.click("List", role="radio").see("not yet saved")
    edit_records(Workspace(), {b: {"load": "50"}})
    tab.click("Save changes").see("Changed 1 cell")
    assert dict(Workspace().records()["label"]) == {b: "typed", c: "ticked"}
    assert Workspace().conditions().at[b, "load"] == "50"


def test_the_form_asks_which_speed_where_a_pulse_may_be_a_cam_or_an_index(tab, tmp_path):
    angle_deg = np.arange(40_000) * 0.36  # 1,200 rpm at 20 kHz
    table = np.c_[np.arange(40_000) / 20_000, angle_deg % 15 < 7, angle_deg % 720 < 30]
    np.savetxt(tmp_path / "run.csv", table, "%g", ",", header="time,A,B", comments="")
    upload(tab, tmp_path / "run.csv").see("rpm: a crank wheel of 48 even teeth")
    tab.page.get_by_text(re.compile(r"^1,(199|20[01]) rpm: a crank wheel of 24 even teeth")).click()
    tab.settle()
    fill(tab, "Cylinders", 4)
    with tab.page.expect_download() as download:
        tab.click("Download rig.toml")
    channels = load_rig(download.value.path()).channel
    assert [(c.role, c.teeth) for c in channels] == [("time", None), ("crank", 24), ("cam", None)]

"""A test engineer with TDMS files of vibration, pressure and a 60-2 wheel asks whether a valve seats late."""

import re

import pytest
from nptdms import ChannelObject, TdmsWriter

from diag_core.simulation import Faults, Scenario, simulate
from tests.browser.test_records import fill, upload

NAMES = {"vibration": "Head accel", "pressure": "Cyl pressure", "wheel": "Crank VR"}


def recorded(path, seed, change_mm):
    """Write a simulated acquisition, and return the true mean angle of cylinder 6's intake seating."""
    faults = Faults(intake_clearance_change_mm=change_mm)
    made = simulate(Scenario(seconds=2, seed=seed, faults=faults, channels=tuple(NAMES)))
    with TdmsWriter(path) as writer:
        writer.write_segment(
            [
                ChannelObject(
                    "Run", NAMES[c.key], c.read(), {"wf_increment": 1 / c.rate_hz, "unit_string": c.unit}
                )
                for c in made.record.channels
            ]
        )
    return (made.truth.events_of("IVS", 6)["angle_deg"] % 720).mean()


def test_from_two_tdms_files_to_a_report(tab, tmp_path):
    late_deg = recorded(tmp_path / "today.tdms", 2, -0.13) - recorded(tmp_path / "as new.tdms", 1, 0)

    upload(tab, tmp_path / "as new.tdms").select("Engine preset", "Six-cylinder truck diesel")
    fill(tab, "Cylinder", 6)
    fill(tab, "Cylinder", 2, nth=1)
    fill(tab, "TDC after mark (°)", 114)
    fill(tab, "Label", "healthy")
    tab.click("Import").see("Imported 1 record")

    upload(tab, tmp_path / "today.tdms").select("Rig for this file", "as new rig, stored")
    tab.click("Import").click("See it in crank angle", role="link").click("Events", role="radio")
    finding = re.compile(r"Cylinder 6's intake valve seats (\d+\.\d) ± 0\.\d° late\.$")
    sentence = tab.see(finding)
    assert float(finding.search(sentence)[1]) == pytest.approx(late_deg, abs=0.3)
    report = tab.download("Download the report").read_text("utf-8")
    assert all(words in report for words in (sentence.partition("'s ")[2], "today.tdms", "as new.tdms"))
    assert not tab.errors()

"""A mechanic with phone recordings of healthy and misfiring cars wants a verdict on a new one."""

import html
import re
import shutil

import numpy as np

from diag_core.workspace import Workspace
from diag_core.workspace.model_store import stored_models
from tests.browser.test_records import upload
from tests.diagnosis.cars import garage, idling, save


def test_from_phone_recordings_to_a_verdict_on_another_car(tab, own_workspace, tmp_path):
    upload(tab, shutil.make_archive(tmp_path / "cars", "zip", garage(tmp_path / "cars")))
    tab.click("Store without a rig").see("Imported 12 records")
    tab.open("Train").click("Start training").see("on recordings that it never saw")

    new = [
        save(tmp_path / "*van* 2026-03-01.wav", idling(4)),
        save(tmp_path / "*van* 2026-04-01.wav", idling(4, misfire=True)),
        save(tmp_path / "pocket.wav", np.random.default_rng(0).normal(size=48_000)),
    ]
    tab.click("Diagnose a new record", role="link").page.locator("input[type=file]").set_input_files(new)
    tab.settle().click("Diagnose").see("Of 3 records: 1 healthy, 1 misfire, 1 refused.")
    sentence = tab.see(re.compile(r"Fault: misfire \([67]\d% confidence, from 4 s\)"))
    assert tab.trace_names(0) == ["healthy", "misfire"]
    report = tab.download("Download the report").read_text("utf-8")
    assert all(words in report for words in (sentence, "*van* 2026-04-01.wav", "no running engine is found"))

    tab.click("The verdict is right").see("which confirms this verdict")
    tab.click("Train again, with 1 new label").click("Use the new model", role="link").see("Fault: misfire")
    newest = next(iter(stored_models(Workspace(own_workspace))[0].values()))
    assert len(newest.card.trained_on) == 13 and not tab.errors()


def test_the_demo_is_diagnosed_with_no_training(demo_tab):
    demo_tab.open("Diagnose?model=demo-default").click("Stored records", role="radio").see(
        re.compile(r"Fault: I19 \(")
    )
    demo_tab.see(re.compile(r"Intake-valve seating of cylinder 6 is [45]\.\d° earlier"))
    assert "vibration, healthy" in demo_tab.trace_names() and not demo_tab.errors()


def test_a_phone_recording_is_checked_with_no_model(tab, tmp_path):
    files = [save(tmp_path / "even.wav", idling(4)), save(tmp_path / "*van*.wav", idling(4, misfire=True))]
    tab.open("Diagnose").page.locator("input[type=file]").set_input_files(files)
    tab.settle().click("Diagnose").see("Of 2 records: 1 with findings and 1 with nothing found.")
    message = tab.see(re.compile("A cylinder misfires"))
    assert tab.trace_names(0) == ["Firing orders", "Orders between them"]
    assert message in html.unescape(tab.download("Download the report").read_text("utf-8"))
    tab.select("In detail", "even.wav").see("Finding nothing does not show that an engine is healthy")
    assert not tab.errors()

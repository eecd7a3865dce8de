import re

import numpy as np
import pandas as pd
import pytest
import soundfile
from playwright.sync_api import expect

from diag_core.workspace import Workspace, import_paths


def answer(tab):
    return tab.page.locator("h5").first.inner_text()


def plotted(tab, expression):
    tab.trace_names()
    return tab.page.locator(".js-plotly-plot").first.evaluate(f"plot => {expression}")


def test_every_view_of_the_demo_leads_with_its_answer(demo_tab):
    tab = demo_tab.open("Cycle")
    for view, words in {
        "One cycle": r"Cycle 1 of \d+, from",
        "Side by side": r"differs most at \d+°",
        "All cycles": r"cycle \d+ departs most",
        "Angle–frequency": r"is strongest at \d+°",
        "Orders": r"The engine fires at order 3\.",
        "Speed": r"the speed swings by [\d.]+ rpm",
        "Contribution": r"No cylinder usually contributes less",
        "Torsion": r"Order 3 is the largest",
        "Time trace": r"samples, thinned",
        "Spectrum": r"The strongest tone",
        "Log-mel": r"is loudest in the band",
        "Mean cycle": r"Mean of \d+ cycles at \d+ rpm: pressure peaks at \d+°",
    }.items():
        tab.click(view, role="radio").see(re.compile(words))
        assert "Simulated" in answer(tab)
        assert tab.trace_names() and not tab.errors()
        assert pd.read_csv(tab.download("Download the figure's data"))["simulated"].all()
    assert {"vibration", "sound", "pressure, cylinder 2"} < set(tab.trace_names())
    assert sum("valve" in name for name in tab.trace_names()) == 2


def test_a_link_restores_the_selection(demo_tab):
    tab = demo_tab.open("Cycle?view=cycle&cycle=3").select("Cylinder", "All")
    tab.page.get_by_text("Envelope", exact=True).click()
    before = answer(tab.settle())
    assert before.startswith("Cycle 3 of") and "record=" in tab.page.url
    tab.open(tab.page.url.removeprefix(f"{tab.address}/"))
    assert answer(tab) == before
    assert "envelope" in plotted(tab, "plot.layout.yaxis.title.text")
    assert plotted(tab, "plot.layout.annotations.filter(note => note.text.startsWith('IVS')).length") == 6


def test_a_link_with_nonsense_falls_back(demo_tab):
    for query in ("view=y&cycles=900&cycles=901&cylinder=9", "view=time&span=nan&span=1&traces=z"):
        assert demo_tab.open(f"Cycle?{query}").trace_names() and not demo_tab.errors()


def test_sound_alone_is_relative_and_can_be_anchored(tab, own_workspace, real_data):
    cars = real_data / "misfire-cars"
    import_paths(Workspace(own_workspace), [cars / "healthy/car1_1.flac"], cars / "four-cylinder.toml")
    assert "relative" in answer(tab.open("Cycle"))
    assert "cylinder" not in plotted(tab, "JSON.stringify(plot.layout.xaxis)")
    tab.click(re.compile("Anchor TDC"))
    tab.page.get_by_label("Seen at").fill("212")
    tab.page.keyboard.press("Enter")
    tab.settle()
    tab.click("Anchor and save")
    assert "relative" not in answer(tab.open("Cycle"))
    tab.see("Anchored as saved")
    tab.click(re.compile("Anchored"))
    tab.click("Remove the anchor")
    assert "relative" in answer(tab.open("Cycle"))
    assert not tab.errors()


def test_a_record_with_no_rig_zooms_to_its_samples_and_says_why_it_has_no_angle(tab, own_workspace, tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.01, 400_000)
    samples[200_000], samples[300_000:310_000] = 0.9, 0
    soundfile.write(tmp_path / "knock.wav", samples, 40_000, "FLOAT")
    import_paths(Workspace(own_workspace), [tmp_path / "knock.wav"])
    tab.open("Cycle").see("400,000 samples, thinned")
    assert plotted(tab, "plot.layout.shapes.map(box => [box.x0, box.x1])") == [[7.5, 7.75]]
    expect(tab.page.locator("audio")).to_have_count(1)
    for _ in range(2):
        before, area = answer(tab), tab.page.locator(".nsewdrag").first.bounding_box()
        middle, height = area["x"] + area["width"] / 2, area["y"] + 40
        tab.page.mouse.move(middle - 30, height)
        tab.page.mouse.down()
        tab.page.mouse.move(middle + 30, height, steps=4)
        tab.page.mouse.up()
        expect(tab.page.locator("h5")).not_to_have_text(before)
        tab.settle()
    assert "every one drawn" in answer(tab)
    time_s, values = pd.read_csv(tab.download("Download the figure's data")).to_numpy().T
    assert values == pytest.approx(samples[np.rint(time_s * 40_000).astype(int)], abs=1e-7)
    assert values.max() == pytest.approx(0.9) and np.diff(time_s) == pytest.approx(1 / 40_000)
    tab.click("Mean cycle", role="radio").see("no running engine is found")
    tab.click("Records page", role="link")
    expect(tab.page).to_have_title(re.compile("^Records"))
    assert "record=" in tab.page.url

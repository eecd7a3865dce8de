import re


def test_a_newcomer_sees_layercam_on_the_demo_in_two_clicks_and_can_test_it(tab):
    tab.open().click("Load the simulated demo").see("Imported 12 records")
    tab.click("See what a model listened to", role="link")
    tab.see(re.compile(r"Intake-valve seating of cylinder 6, on sound, carries \d+% of the evidence for I19"))
    tab.see(re.compile(r"LayerCAM puts \d+% on IVS 6 of sound.*the removal agrees"))
    assert {"LayerCAM, vibration", "LayerCAM, sound", "pressure, cylinder 2"} <= set(tab.trace_names())

    tab.click("Tests", role="radio").see("removes the evidence faster than a random order")
    tab.click("Every class", role="radio").see("Each row is a training cycle")
    assert {"NO", "B60", "D21", "I19"} <= set(tab.trace_names())
    tab.click("Two models", role="radio").see("by Occlusion")
    tab.click("Attention", role="radio").see("CMCD")
    tab.click("Shares", role="radio").select("Rather than", "D21").see("evidence for I19 rather than D21")
    assert "IVS 6" in tab.download("Download CSV").read_text(encoding="utf-8") and tab.errors() == []

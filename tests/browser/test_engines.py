import re

import pandas as pd

import crankscope as cs
from tests.history.fleet import write_record, write_rig


def test_from_dated_files_to_an_alarm_a_note_a_limit_and_a_left_out_stretch(tab, tmp_path):
    files = [write_record(tmp_path / f"2026-03-0{n + 1}.wav", n, 0.15 * (n == 4)) for n in range(5)]
    (tmp_path / "manifest.csv").write_text("file,load\n" + "".join(f"{file.name},50\n" for file in files))
    cs.import_paths(
        workspace := cs.Workspace(), [tmp_path / "manifest.csv"], write_rig(tmp_path / "rig.toml")
    )
    cs.measure(workspace)
    tab.open("Engines").page.get_by_label("Their engine").fill("truck *7*")
    tab.click("Add to the engine's history").see(
        re.compile(r"truck \*7\* has been in alarm since 2026.03.05")
    )
    assert list(pd.read_csv(tab.download("Download the trend"))["alarm"]) == [False] * 4 + [True]

    tab.click("Notes").page.get_by_label("What was done").fill("valves adjusted")
    tab.click("Add the note").page.keyboard.press("Escape")
    tab.click("Limits").page.get_by_label("Lower limit").fill("100")
    tab.click("Save the limits").see("No alarm is on")
    assert cs.history("truck *7*").logbook.notes[0].text == "valves adjusted" and not tab.errors()

    tab.open("Cycle?view=time&span=0.2&span=0.4").click("Mark a stretch").click("Leave out of all analysis")
    tab.see("Stretches (1)")
    assert workspace.conditions()["left_out_s"].iloc[0] == "0.2 to 0.4" and not tab.errors()

import re

import pandas as pd


def test_a_loose_valve_is_named_against_the_healthy_record_of_its_load(demo_tab):
    tab = demo_tab.open("Cycle?view=events&event=y").select("Record", "demo_I19_load50")
    assert "Simulated" in tab.see(re.compile(r"Cylinder 6's intake valve seats [45]\.\d ± 0\.\d° early"))
    assert any(re.match("baseline demo_NO_load50", name or "") for name in tab.trace_names())
    rows = pd.read_csv(tab.download("Download CSV"))
    assert len(rows) == 24
    assert rows.loc[rows["Significant"], ["Event", "Cylinder"]].to_numpy().tolist() == [["IVS", 6]]

    tab.select("Healthy baseline", "demo_NO_load25").see("these 2 baselines")
    assert tab.page.url.count("baseline=") == 2
    tab.page.get_by_text("Compare", exact=True).click()
    tab.see("A healthy baseline would judge them")
    assert tab.select("Zoom to", "CS 3").trace_names() and not tab.errors()

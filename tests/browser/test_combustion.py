import re

import pandas as pd
import pytest
import soundfile

from diag_core.engine import Engine
from diag_core.simulation import Scenario, simulate
from diag_core.workspace import Workspace, import_paths


def test_the_demo_shows_its_burn_its_loops_and_its_cycles(demo_tab):
    tab = demo_tab.open("Combustion")
    assert "Simulated" in tab.see(re.compile(r"Cylinder 2: net IMEP [\d.]+ bar \(COV [\d.]+%\)"))
    assert "burn angles" in tab.trace_names()
    assert "Simulated data" in tab.download("Download the report").read_text(encoding="utf-8")
    assert pd.read_csv(tab.download("Download every cycle"))["ca50_deg"].between(365, 385).all()
    tab.open("Combustion?view=pv&single=True&cycle=3&pegging=intake&intake=1.5&gamma=nonsense")
    assert tab.trace_names(1) == ["Cylinder 2, cycle 3"] and not tab.errors()
    tab.see(re.compile(r"Cycle 3\. Cylinder 2: net IMEP [\d.]+ bar, peak"))
    with tab.page.expect_download() as saved:
        tab.page.get_by_role("button", name="Download the figure's data").first.click()
    assert re.fullmatch(r".+_load\d+.*-p-v-data.csv", saved.value.suggested_filename)
    assert pd.read_csv(saved.value.path()).filter(like="Pressure").max().item() > 40
    assert tab.click("Cycle by cycle", role="radio").trace_names()[:5] == ["Cylinder 2"] * 5
    tab.click("p-V", role="radio").select("Overlay", "I19")
    tab.page.keyboard.press("Escape")
    assert len(tab.trace_names()) == 2 and not tab.errors()
    tab.open("Combustion?view=tdc&from=record").see("estimated from its compression")


def test_a_bare_rig_is_asked_for_its_geometry_and_gets_its_tdc_only_when_applied(
    tab, own_workspace, tmp_path
):
    record = simulate(
        Scenario(motored=True, tdc_error_deg=3, seconds=1, channels=("pressure", "wheel"))
    ).record
    path, bare = tmp_path / "take.wav", Engine(cylinders=6, firing_order=(1, 5, 3, 6, 2, 4))
    soundfile.write(path, pd.DataFrame({c.key: c.read() for c in record.channels}), 51_200, "FLOAT")
    import_paths(Workspace(own_workspace), [path], record.rig.model_copy(update={"engine": bare}))

    def stored_deg():
        workspace = Workspace(own_workspace)
        return workspace.open_record(workspace.records().index[0]).rig.channel[1].tdc_after_mark_deg

    tab.open("Combustion").see(re.compile(r"Cylinder 2: peak pressure [\d.]+ bar at"))
    tab.see("lacks bore_mm")
    tab.click("p-V", role="radio").see("A p-V diagram needs")
    tab.click("Find TDC", role="radio").see("later than the rig says")
    tab.click("in this rig")
    assert stored_deg() == 111
    tab.click("Apply it").see("so the two agree")
    assert stored_deg() == pytest.approx(114, abs=0.5)
    tab.open("Combustion?view=tdc").click("Undo the last change").see("later than the rig says")
    assert stored_deg() == 111 and len(Workspace(own_workspace).rigs()) == 1
    assert not tab.errors()

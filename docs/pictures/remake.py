"""Retake the manual's pictures on the simulated demo: ``python -m docs.pictures.remake``."""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from diag_core.workspace import Workspace, load_demo
from tests.browser.driver import Tab, chromium, serving


def save(tab: Tab, name: str, height: int = 940) -> None:
    tab.page.set_viewport_size({"width": 1366, "height": height})
    tab.settle().page.mouse.move(0, 0)
    tab.page.wait_for_timeout(2000)
    picture = Image.open(BytesIO(tab.page.screenshot())).convert("RGB")
    picture.save(Path(__file__).with_name(f"{name}.webp"), quality=85)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, serving(folder) as address, chromium() as browser:
        load_demo(workspace := Workspace(Path(folder)))
        faulty = workspace.records().query("label == 'I19'").index[1]
        tab = Tab(browser, address)
        save(tab.open("Records"), "records")
        save(tab.open(f"Cycle?record={faulty}"), "cycle", 1100)
        save(tab.click("Events", role="radio"), "events")
        save(tab.open(f"Explain?record={faulty}"), "explain", 1320)
        tab.open("Train").select("Hold out", "Each load in turn").click("Start training")
        tab.click("See its scores", role="link").trace_names()
        save(tab, "evaluate")
        tab.open("Diagnose?model=demo-default").click("Stored records", role="radio").trace_names()
        save(tab, "diagnose")

"""What a user waits for: start-up, and each feature as a command, from Python and on its page.

python -m benchmarks.interfaces [startup] [features] [pages]
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import soundfile

from benchmarks.timing import print_table, side_by_side
from diag_core.diagnosis import diagnose
from diag_core.explain import explain_record, headline
from diag_core.quality import check_record
from diag_core.records import read_record
from diag_core.resources import CHECKPOINTS_FOLDER
from diag_core.signals import align
from diag_core.signals.combustion import analyse_combustion
from diag_core.signals.events import analyse_events
from diag_core.simulation import write_campaign
from diag_core.workspace import Workspace, load_demo
from tests.browser.driver import Tab, chromium, serving

MODEL = CHECKPOINTS_FOLDER / "demo-default.ckpt"
CLICK_AND_WAIT = """async ([name, selector]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const clicked = performance.now();
    [...document.querySelectorAll("[data-testid=stTopNavLink]")].find(a => a.innerText == name).click();
    const state = () => document.querySelector("[data-testid=stApp]").dataset.testScriptState;
    const there = () => document.querySelector("h2")?.innerText == name && document.querySelector(selector);
    while (!there() || state() != "notRunning") await frame();
    return (performance.now() - clicked) / 1000;
}"""
PAGES = {
    **dict.fromkeys(("Cycle", "Combustion", "Evaluate", "Explain"), ".main-svg"),
    **dict.fromkeys(("Train", "Studies", "Diagnose", "Records"), "button"),
}
"""What must be drawn before each page counts as shown."""


def command(*arguments: object) -> Callable[[], object]:
    line = [sys.executable, "-m", "diag_core", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True)


def startup(folder: Path) -> Iterator[tuple[str, ...]]:
    soundfile.write(wav := folder / "tone.wav", [0.1, -0.1, 0.05] * 160_000, 48_000)
    times = side_by_side(command("--help"), command("inspect", wav), repeats=5)
    yield from zip(("crankscope --help", "inspect, 10 s of WAV"), map("{:.2f}".format, times), strict=True)
    with chromium() as browser:

        def first_page() -> tuple[float, float]:
            page, start = browser.new_page(), time.perf_counter()
            with serving(folder / "empty") as address:
                listening = time.perf_counter()
                page.goto(address)
                page.wait_for_function("document.body.innerText.includes('Load the simulated demo')")
                shown = time.perf_counter()
                page.close()
            return listening - start, shown - listening

        to_listen, to_show = map(median, zip(*(first_page() for _ in range(3)), strict=True))
    yield "From the command until the server listens", f"{to_listen:.2f}"
    yield "From then to the first page", f"{to_show:.2f}"


def features(folder: Path) -> Iterator[tuple[str, ...]]:
    for seconds in (3, 30):
        made = write_campaign("demo", folder / str(seconds), seed=7, seconds=seconds, loads=[50]).parent
        file, rig = next(made.glob("*I19*.flac")), made / "rig.toml"
        for name, call in calls(file, rig).items():
            by_command = command(name, *[MODEL] * (name in ("explain", "diagnose")), file, "--rig", rig)
            call()
            yield name, str(seconds), *(f"{taken:.2f}" for taken in side_by_side(by_command, call))


def calls(file: Path, rig: Path) -> dict[str, Callable[[], object]]:
    read = partial(read_record, file, rig)
    return {
        "inspect": lambda: check_record(read()),
        "align": lambda: align(read()),
        "combustion": lambda: analyse_combustion(align(read())),
        "events": lambda: analyse_events(align(read())),
        "explain": lambda: headline(explain_record(MODEL, file, rig=rig)),
        "diagnose": lambda: diagnose(MODEL, [file], rig=rig),
    }


def pages(folder: Path) -> Iterator[tuple[str, ...]]:
    """From a click in the menu to the drawn page, on the demo."""
    load_demo(Workspace(folder / "demo"))
    with serving(folder / "demo") as address, chromium() as browser:
        tab = Tab(browser, address).open()

        def visit() -> list[float]:
            return [tab.settle().page.evaluate(CLICK_AND_WAIT, list(page)) for page in PAGES.items()]

        rounds = [visit(), visit()]
        tab.click("Train", role="link").select("Model", "CDCFN A/V")
        tab.page.get_by_text("Expert settings").click()
        tab.page.get_by_label("Epochs").fill("5000")
        tab.click("Start training").see("epochs done")
        rounds.append(visit())
        tab.click("Train", role="link").click("Cancel").see("Cancelled.")
    for name, *times in zip(PAGES, *rounds, strict=True):
        yield name, *(f"{taken:.2f}" for taken in times)


TABLES = {
    startup: ["Start-up", "Seconds"],
    features: ["Feature", "Record (s)", "Command (s)", "Python (s)"],
    pages: ["Page", "First visit (s)", "Again (s)", "While CDCFN trains (s)"],
}

if __name__ == "__main__":
    for rows, header in TABLES.items():
        if rows.__name__ in sys.argv or len(sys.argv) == 1:
            with TemporaryDirectory() as scratch:
                print_table(header, rows(Path(scratch)))

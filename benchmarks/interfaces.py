"""What a user waits for: start-up, and each feature as a command, from Python and on its page.

python -m benchmarks.interfaces [startup] [features] [campaigns] [pages] [while_training]
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import soundfile

from benchmarks.timing import print_table, side_by_side
from diag_core.campaign import measure
from diag_core.campaign.comparison import compare
from diag_core.diagnosis import diagnose
from diag_core.evaluation import train
from diag_core.explain import explain_record, headline
from diag_core.health import check_health
from diag_core.quality import check_record
from diag_core.records import read_record
from diag_core.resources import CHECKPOINTS_FOLDER
from diag_core.signals import align
from diag_core.signals.combustion import analyse_combustion
from diag_core.signals.events import analyse_events
from diag_core.simulation import write_campaign
from diag_core.workspace import Workspace, import_paths, load_demo
from diag_core.workspace.histories import engine_history
from tests.browser.driver import TOKEN, Tab, chromium, serving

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
    **dict.fromkeys(("Explain", "Cycle", "Combustion", "Evaluate"), ".main-svg"),
    **dict.fromkeys(("Campaign", "Train", "Studies", "Diagnose", "Engines", "Records"), "button"),
}
"""What must be drawn before each page counts as shown."""
SETTLING_S = 5
"""From the server's start to the first click."""


def command(*arguments: object) -> Callable[[], object]:
    line = [sys.executable, "-m", "diag_core", *map(str, arguments)]
    return partial(subprocess.run, line, check=True, capture_output=True)


def startup(folder: Path) -> Iterator[tuple[str, ...]]:
    soundfile.write(wav := folder / "tone.wav", [0.1, -0.1, 0.05] * 160_000, 48_000)
    demo = write_campaign("demo", folder / "demo", loads=[50]).parent
    cars = write_campaign("belt-misfire", folder / "cars", seconds=4, acquisitions=2)
    train(cars).save(by_ear := folder / "sound.ckpt")
    phone = write_campaign("belt-misfire", folder / "phone", seed=1, seconds=15, acquisitions=1).parent
    sound, record = min(phone.glob("*.flac")), min(demo.glob("*I19*.flac"))
    works = {
        "import torch": partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True),
        "crankscope --help": command("--help"),
        "inspect, 10 s of WAV": command("inspect", wav),
        "records": command("records", "--workspace", folder / "empty"),
        "diagnose, a demo record": command("diagnose", MODEL, record, "--rig", demo / "rig.toml"),
        "diagnose, 15 s of sound": command("diagnose", by_ear, sound),
        "health, 15 s of sound": command("health", sound),
    }
    yield from zip(works, map("{:.2f}".format, side_by_side(*works.values())), strict=True)
    with chromium() as browser:

        def first_page() -> tuple[float, float]:
            page, start = browser.new_page(), time.perf_counter()
            with serving(folder / "empty") as address:
                listening = time.perf_counter()
                page.goto(f"{address}/?token={TOKEN}")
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
            yield name, str(seconds), *(f"{taken:.2f}" for taken in side_by_side(by_command, call, repeats=1))


def calls(file: Path, rig: Path) -> dict[str, Callable[[], object]]:
    read = partial(read_record, file, rig)
    return {
        "inspect": lambda: check_record(read()),
        "align": lambda: align(read()),
        "combustion": lambda: analyse_combustion(align(read())),
        "events": lambda: analyse_events(align(read())),
        "health": lambda: check_health(read()),
        "explain": lambda: headline(explain_record(MODEL, file, rig=rig)),
        "diagnose": lambda: diagnose(MODEL, [file], rig=rig),
    }


def campaigns(folder: Path) -> Iterator[tuple[str, ...]]:
    """The features that take many records, of 2 s each, with nothing measured yet."""
    for loads in ([50], [25, 40, 50, 60, 75]):
        made = write_campaign("demo", folder / str(len(loads)), seconds=2, loads=loads).parent
        files, rig, manifest = sorted(made.glob("*.flac")), made / "rig.toml", made / "dated.csv"
        rows = (f"{file.name},test bench,{2000 + at}-01-01" for at, file in enumerate(files))
        manifest.write_text("\n".join(["file,engine,date", *rows]), encoding="utf-8")
        listed, fleets = [manifest, "--rig", rig], [Workspace(made / name) for name in ("command", "python")]
        for fleet in fleets:  # each keeps its readings
            import_paths(fleet, [manifest], rig)
        works = {
            "measure": (command("measure", *listed), partial(measure, manifest, rig)),
            "compare": (command("compare", files[0], *listed), partial(compare, files[0], manifest, rig)),
            "history": (
                command("history", "test bench", "--workspace", fleets[0].folder),
                partial(engine_history, "test bench", fleets[1]),
            ),
        }
        for name, both in works.items():
            yield name, str(len(files)), *(f"{taken:.2f}" for taken in side_by_side(*both, repeats=1))


@contextmanager
def demo_tab(folder: Path) -> Iterator[Tab]:
    load_demo(Workspace(folder / "demo"))
    with chromium() as browser:
        start = time.perf_counter()
        with serving(folder / "demo") as address:
            tab = Tab(browser, address).open()
            time.sleep(max(0, start + SETTLING_S - time.perf_counter()))
            yield tab


def visit_all(tab: Tab) -> list[str]:
    """The seconds from a click in the menu to each drawn page."""
    return [f"{tab.settle().page.evaluate(CLICK_AND_WAIT, list(page)):.2f}" for page in PAGES.items()]


def pages(folder: Path) -> Iterator[tuple[str, ...]]:
    with demo_tab(folder) as tab:
        yield from zip(PAGES, visit_all(tab), visit_all(tab), strict=True)


def while_training(folder: Path) -> Iterator[tuple[str, ...]]:
    with demo_tab(folder) as tab:
        visit_all(tab)
        tab.click("Train", role="link").select("Model", "CDCFN A/V")
        tab.page.get_by_text("Expert settings").click()
        tab.page.get_by_label("Epochs").fill("5000")
        tab.click("Start training").see("epochs done")
        yield from zip(PAGES, visit_all(tab), strict=True)
        tab.click("Train", role="link").click("Cancel").see("Cancelled.")


TABLES = {
    startup: ["Start-up", "Seconds"],
    features: ["Feature", "Record (s)", "Command (s)", "Python (s)"],
    campaigns: ["Feature", "Records", "Command (s)", "Python (s)"],
    pages: ["Page", "First visit (s)", "Again (s)"],
    while_training: ["Page", "While CDCFN trains (s)"],
}

if __name__ == "__main__":
    for rows, header in TABLES.items():
        if rows.__name__ in sys.argv or len(sys.argv) == 1:
            with TemporaryDirectory() as scratch:
                print_table(header, rows(Path(scratch)))

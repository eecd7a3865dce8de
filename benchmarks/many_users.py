"""Ten browsers and the command line on one workspace while a training runs: page times, errors and lost edits.

python -m benchmarks.many_users [--browsers 10]

A page's time runs from the click on its link until its script has ended. The browsers are separate sessions of
one Chromium, which shares the server's cores.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from benchmarks.timing import print_table
from diag_core.jobs import JobQueue
from diag_core.jobs.tasks import train_task
from diag_core.workspace import Workspace, load_demo
from tests.browser.driver import Tab, chromium, serving
from tests.browser.test_records import fill
from tests.files import write_wav
from tests.killing import wait_for

PAGES = ("Cycle", "Combustion", "Train", "Records")
CLICK_AND_TIME = """([selector, text, heading]) => {
    const find = (selector, text) => [...document.querySelectorAll(selector)].find(e => e.textContent.includes(text));
    const done = () => find("h2", heading) && !document.querySelector("[role=dialog]")
        && document.querySelector("[data-testid=stApp][data-test-script-state=notRunning]");
    const start = performance.now();
    find(selector, text).click();
    window.took = new Promise(end => {
        const look = () => done() ? end((performance.now() - start) / 1000) : setTimeout(look, 50);
        look();
    });
}"""


def ready_to_save(tab: Tab, number: int) -> Tab:
    """About to give every simulated record a condition of this user's own."""
    tab.open("Records?search=demo").click("Set label")
    tab.page.get_by_role("combobox", name="What to set").fill(f"user {number}")
    fill(tab.click(f"user {number}", role="option"), "Value", number)
    return tab


def at_once(tabs: list[Tab]) -> tuple[dict[str, list[float]], list[str]]:
    """All save their edit together, and then all visit each page together."""
    steps = {"Saving an edit": ["[role=dialog] button", "Set for", "Records"]}
    steps |= {page: ["[data-testid=stTopNavLink]", page, page] for page in PAGES}
    times, errors = {}, []
    for name, step in steps.items():
        for tab in tabs:
            tab.page.evaluate(CLICK_AND_TIME, step)
        times[name] = [tab.page.evaluate("window.took") for tab in tabs]
        errors += [error for tab in tabs for error in tab.errors()]
    return times, errors


def command_line(folder: Path, workspace: Workspace, stop: Event) -> int:
    """Import one file after another, and return how many."""
    imported = 0
    while not stop.wait(2):
        command = ["import", write_wav(folder / f"take {imported}.wav", 3), "--workspace", workspace.folder]
        subprocess.run([sys.executable, "-m", "diag_core", *command], stdout=subprocess.DEVNULL, check=True)
        imported += 1
    return imported


def main(folder: Path, browsers: int) -> None:
    workspace = Workspace(folder / "workspace")
    ids = [item.id for item in load_demo(workspace).imported]
    queue, stop = JobQueue(workspace.folder, "train"), Event()
    with serving(workspace.folder) as address, chromium() as browser, ThreadPoolExecutor(1) as pool:
        at_once([first := ready_to_save(Tab(browser, address), 0)])  # the server loads its libraries once
        first.page.close()
        tabs = [ready_to_save(Tab(browser, address), number) for number in range(1, browsers + 1)]
        job = queue.submit(
            "Long", train_task, ids=ids, name="", options={"model": "cdcfn-av", "epochs": 1000}
        )
        try:
            wait_for(queue, lambda job: job.message.startswith("Fit"))
            importing = pool.submit(command_line, folder, workspace, stop)
            times, errors = at_once(tabs)
            trained = queue.get(job).state == "running"
        finally:
            stop.set()
            queue.cancel(job)
    wait_for(queue, lambda job: False)
    rows = ([name, f"{statistics.median(all_s):.1f}", f"{max(all_s):.1f}"] for name, all_s in times.items())
    print_table(["Page", f"Median of {browsers} at once (s)", "Slowest (s)"], rows)
    conditions = workspace.conditions().loc[ids]
    kept = sum(set(conditions.get(f"user {n}", [])) == {str(n)} for n in range(1, browsers + 1))
    print(f"\nErrors on pages: {errors}")
    print(f"Edits kept: {kept} of {browsers}. Training ran throughout: {trained}.")
    print(f"Imports kept: {len(workspace.records()) - len(ids)} of {importing.result()}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--browsers", type=int, default=10)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().browsers)

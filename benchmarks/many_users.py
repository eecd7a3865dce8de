"""Ten browsers and the command line on one workspace while a training runs: page times, errors and lost edits.

python -m benchmarks.many_users [--browsers 10]

A page's time runs from the click on its link until its script has ended. The browsers share the server's cores.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, Event

from playwright.sync_api import expect

from benchmarks.timing import print_table
from diag_core.jobs import JobBoard
from diag_core.jobs.training import train_task
from diag_core.workspace import Workspace, load_demo
from tests.browser.driver import Tab, chromium, serving
from tests.browser.test_records import fill
from tests.files import write_wav
from tests.killing import wait_for

PAGES = ("Cycle", "Combustion", "Train", "Records")


def visit(tab: Tab, page: str) -> float:
    link = tab.page.get_by_test_id("stTopNavLink").filter(has_text=page)
    link.hover()
    started_s = time.perf_counter()
    link.click()
    tab.page.get_by_role("heading", name=page, exact=True).wait_for()
    tab.page.wait_for_selector("[data-testid=stApp][data-test-script-state=notRunning]")
    return time.perf_counter() - started_s


def user(address: str, number: int, together: Barrier) -> tuple[list[tuple[str, float]], list[str]]:
    """Give every simulated record a condition of this user's own, and visit each page."""
    with chromium() as browser:
        tab, errors = Tab(browser, address).open("?search=demo").click("Set label"), []
        box = tab.page.get_by_role("combobox", name="What to set")
        box.fill(f"user {number}")
        tab.click(f"user {number}", role="option")
        fill(tab, "Value", number)
        together.wait()
        started_s = time.perf_counter()
        tab.page.get_by_role("button", name="Set for").click()
        expect(tab.page.get_by_role("dialog")).to_have_count(0)
        times = [("Saving an edit", time.perf_counter() - started_s)]
        for page in PAGES:
            times.append((page, visit(tab, page)))
            errors += tab.errors()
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
    board, stop, together = JobBoard(workspace.folder, "train"), Event(), Barrier(browsers, timeout=200)
    with serving(workspace.folder) as address, ThreadPoolExecutor(browsers + 1) as pool:
        user(address, 0, Barrier(1))  # the server loads its libraries once
        alone = dict(user(address, 0, Barrier(1))[0])
        job = board.submit(
            "Long", train_task, ids=ids, name="", options={"model": "cdcfn-av", "epochs": 10_000}
        )
        try:
            wait_for(board, lambda job: job.message.startswith("Fit"))
            importing = pool.submit(command_line, folder, workspace, stop)
            outcomes = list(pool.map(lambda n: user(address, n, together), range(1, browsers + 1)))
            trained = board.get(job).state == "running"
        finally:
            stop.set()
            board.cancel(job)
    wait_for(board, lambda job: False)
    times = defaultdict(list)
    for name, time_s in (pair for pairs, _ in outcomes for pair in pairs):
        times[name].append(time_s)
    print_table(
        ["Page", "Alone (s)", f"Median of {browsers} at once (s)", "Slowest (s)"],
        (
            [name, *(f"{t:.1f}" for t in (alone[name], statistics.median(all_s), max(all_s)))]
            for name, all_s in times.items()
        ),
    )
    conditions = workspace.conditions().loc[ids]
    kept = sum(set(conditions.get(f"user {n}", [])) == {str(n)} for n in range(1, browsers + 1))
    print(f"\nErrors on pages: {[error for _, errors in outcomes for error in errors]}")
    print(f"Edits kept: {kept} of {browsers}. Training ran throughout: {trained}.")
    print(f"Imports kept: {len(workspace.records()) - len(ids)} of {importing.result()}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--browsers", type=int, default=10)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args().browsers)

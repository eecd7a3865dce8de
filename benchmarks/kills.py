"""A hundred kills at random moments. It stops at the first thing lost; tests/killing.py has the checks.

python benchmarks/kills.py [--seed 0]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

from timing import print_table

from tests.browser.driver import chromium
from tests.killing import kill_commands, kill_import_workers, kill_servers, kill_trainings


def rows(folder: Path, random: Random) -> Iterator[tuple[str, int, str]]:
    early = kill_commands(folder / "commands", 60, random)
    yield "An import, edit, deletion, emptying, backup or restore", 60, f"{early} before it took effect"
    early = kill_import_workers(folder / "imports", 15, random)
    yield "The worker, in an import", 15, f"{early} before it took effect; all were then finished"
    lost = kill_trainings(folder / "training", 15, random, epochs=1000)
    yield "The worker, in a training", 15, f"the same weights as undisturbed; at most {lost} epochs repeated"
    with chromium() as browser:
        early = kill_servers(folder / "servers", 10, random, browser)
    yield "The server, as the page imports", 10, f"{early} before the import ended"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Killed", "Kills", "Outcome"], rows(Path(scratch), Random(parser.parse_args().seed)))

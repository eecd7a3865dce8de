"""A hundred kills at random moments. It stops at the first thing lost; tests/killing.py has the checks.

python -m benchmarks.kills [--seed 0] [--only commands imports trainings servers] [--kills N]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.timing import print_table
from tests.browser.driver import chromium
from tests.killing import kill_commands, kill_import_workers, kill_servers, kill_trainings

KILLS = {"commands": 60, "imports": 15, "trainings": 15, "servers": 10}


def outcome(what: str, folder: Path, kills: int, random: Random) -> str:
    if what == "trainings":
        lost = kill_trainings(folder, kills, random, epochs=100 + 40 * kills)
        return f"the same weights as undisturbed; at most {lost} epochs repeated"
    if what == "servers":
        with chromium() as browser:
            early = kill_servers(folder, kills, random, browser)
    else:
        early = (kill_commands if what == "commands" else kill_import_workers)(folder, kills, random)
    return f"nothing lost; {early} came before the change took effect"


def rows(options: argparse.Namespace) -> Iterator[tuple[str, int, str]]:
    for what in options.only:
        with tempfile.TemporaryDirectory() as folder:
            kills = options.kills or KILLS[what]
            yield what, kills, outcome(what, Path(folder), kills, Random(options.seed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=list(KILLS), choices=KILLS)
    parser.add_argument("--kills", type=int, help="Of each kind.")
    print_table(["Killed", "Kills", "Outcome"], rows(parser.parse_args()))

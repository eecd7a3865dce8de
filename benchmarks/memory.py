"""The peak memory of ``train`` and ``evaluate`` as the data grow, on the simulated demo.

``python -m benchmarks.memory --times 1 --times 10``. Once is twelve records of 2.2 s, with five channels.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.timing import print_table


def peak(*arguments: object) -> list[str]:
    """A command's peak resident memory and its wall time. Linux counts the first in kB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "diag_core", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"CRANKSCOPE_CACHE": "off"},
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return [f"{usage.ru_maxrss / 1000:.0f}", f"{time.perf_counter() - start:.1f}"]


def main(
    times: Annotated[list[int], typer.Option(default_factory=lambda: [1, 10])], model: str = "default"
) -> None:
    rows = []
    for count in times:
        with TemporaryDirectory() as name:
            folder = Path(name)
            peak("simulate", "demo", "--out", folder, "--acquisitions", count)
            trained = peak(
                "train", folder / "manifest.csv", "--model", model, "--epochs", 1, "--out", folder / "model"
            )
            rows.append([str(count), *trained, *peak("evaluate", folder / "model", folder / "manifest.csv")])
    print_table(["Times the demo", "train (MB)", "s", "evaluate (MB)", "s"], rows)


if __name__ == "__main__":
    typer.run(main)

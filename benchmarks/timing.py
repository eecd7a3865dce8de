"""Timing and printing, shared by the benchmarks."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence

os.environ["CRANKSCOPE_CACHE"] = "off"  # or a repeat would time the cache


def side_by_side(*works: Callable[[], object], repeats: int = 3) -> list[float]:
    """The median wall time in seconds of each of ``works``, taken in turn so that they share any drift."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(repeats):
        for work, taken in zip(works, times, strict=True):
            start = time.perf_counter()
            work()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    for row in (header, ["---"] * len(header)):
        print(f"| {' | '.join(row)} |")
    for cells in rows:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

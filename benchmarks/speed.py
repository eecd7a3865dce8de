"""The tables of docs/validation.md: Crankscope against a plain PyTorch loop, side by side on one device.

python -m benchmarks.speed [--device cuda] [--only checks accuracy run grid rival inference layercam sounds gru]

Each training runs in a new process, timed from just after PyTorch's import. The first of its repeats starts with
no compiled kernels. On a card, ``rival`` times a warm step against `compiled_rival`. It exits 1 if a check fails.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks import plain, speed_work
from benchmarks.timing import print_table, side_by_side

PARTS = ("checks", "accuracy", "run", "grid", "rival", "inference", "layercam", "sounds", "gru")
NEEDS = {"layercam": ("captum",), "sounds": ("librosa", "soundfile"), "gru": ("librosa", "soundfile")}


def time_work(name: str, folder: Path, device: torch.device) -> float:
    loads = [speed_work.cycles(speed_work.CYCLES, load) for load in range(speed_work.LOADS)]
    start = time.perf_counter()
    getattr(speed_work, name)(loads, folder, device)
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def time_in_new_process(name: str, folder: Path, device: torch.device) -> float:
    caches = dict.fromkeys(("NUMBA_CACHE_DIR", "TRITON_CACHE_DIR"), str(folder / name))
    command = [sys.executable, "-m", "benchmarks.speed", "--device", str(device), "--work", name, str(folder)]
    return float(subprocess.check_output(command, env=os.environ | caches, text=True).split()[-1])


def _row(work: str, plain_s: float, ours_s: float, first: str = "") -> list[str]:
    return [work, f"{plain_s:.3g} s", f"{ours_s:.3g} s", f"{plain_s / ours_s:.1f}", first]


def timings(parts: Sequence[str], folder: Path, device: torch.device, repeats: int) -> Iterator[list[str]]:
    @cache
    def seconds(name: str, repeat: int) -> float:
        return time_in_new_process(name, folder, device)

    def trainings(work: str, theirs: str, ours: str, runs: int = 1) -> list[str]:
        pairs = [(runs * seconds(theirs, repeat), seconds(ours, repeat)) for repeat in range(repeats)]
        plain_s, ours_s = map(statistics.median, zip(*pairs, strict=True))
        return _row(work, plain_s, ours_s, f"{pairs[0][0] / pairs[0][1]:.1f}")

    epochs, runs = speed_work.EPOCHS[device.type], speed_work.SEEDS * speed_work.LOADS
    if "run" in parts:
        yield trainings(f"CDCFN, {epochs} epochs of {speed_work.CYCLES} cycles", "plain_run", "our_run")
    if "grid" in parts and device.type == "cuda":
        yield trainings(f"{runs} such runs", "plain_run", "our_grid", runs)
    if {"sounds", "gru"} & set(parts):
        speed_work.write_sounds(folder)
    if "gru" in parts and device.type == "cpu":
        yield trainings(
            "BiGRUT, against Crankscope with PyTorch's GRU", "sounds_without_gru_kernel", "our_sounds"
        )
    if "sounds" in parts:
        yield trainings("BiGRUT from files to scores", "plain_sounds", "our_sounds")

    (theirs, ours), features = speed_work.twins(device), speed_work.cycles(1000)[0]
    warm = {
        "inference": (
            "Inference on 1,000 cycles",
            lambda: plain.predict(theirs, features, device),
            lambda: ours.predict_proba(features, device),
        ),
        "layercam": (
            "LayerCAM of 150 cycles",
            lambda: plain.layer_cam(theirs, features[:150], 3, device),
            lambda: speed_work.our_layer_cam(ours, features[:150], 3, device),
        ),
    }
    for work, *both in (warm[part] for part in warm if part in parts):
        side_by_side(*both, repeats=1)
        yield _row(work, *side_by_side(*both, repeats=repeats))


def against_rival(device: torch.device) -> Iterator[list[str]]:
    for runs in (1, 8, speed_work.SEEDS * speed_work.LOADS):
        rival_s, ours_s = speed_work.rival_step_s(runs, device), speed_work.our_step_s(runs, device)
        yield [str(runs), f"{1000 * rival_s:.2f}", f"{1000 * ours_s:.2f}", f"{rival_s / ours_s:.1f}"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--device", type=torch.device, default="cuda:0" if torch.cuda.is_available() else "cpu"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.work:
        print(time_work(given.work[0], Path(given.work[1]), given.device))
        return 0

    from benchmarks import speed_checks
    from diag_core.models.devices import available_devices, pick_device

    device, parts = pick_device(str(given.device)), list(given.only)
    print(f"{available_devices()[str(device)]}, PyTorch {torch.__version__}\n")
    for part, packages in NEEDS.items():
        if part in parts and not all(map(find_spec, packages)):
            print(f"Left out: {part}, which needs {' and '.join(packages)}.\n")
            parts.remove(part)
    rows = [row for part in PARTS[:2] if part in parts for row in getattr(speed_checks, part)(device)]
    print_table(["Check", "Difference", "Limit", "Verdict"], rows)
    print()
    with TemporaryDirectory() as folder:
        header = ["Work", "Plain", "Crankscope", "Ratio", "Ratio with nothing compiled yet"]
        print_table(header, timings(parts, Path(folder), device, given.repeats))
    if "rival" in parts and device.type == "cuda":
        print()
        header = ["CDCFN runs at once", "Compiled rival (ms a step)", "Crankscope (ms a step)", "Ratio"]
        print_table(header, against_rival(device))
    return int(any(row[-1] != "passed" for row in rows))


if __name__ == "__main__":
    sys.exit(main())

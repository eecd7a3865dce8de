"""The default model and its baselines on real engines that they never heard.

The recordings that were set aside while the model was designed are counted apart.
Run: python -m benchmarks.other_engines [cars] [phones] [accessories] [baselines] [cold]
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.timing import print_table, side_by_side
from diag_core.datasets import Entry, open_entries
from diag_core.diagnosis import UNKNOWN, diagnose
from diag_core.evaluation import train
from diag_core.models.model import Model
from diag_core.records import Record

REAL = Path(os.environ.get("CRANKSCOPE_TEST_DATA", "../shared/data"))
HUNTS = ((0.04, 0.5), (0.06, 1.0), (0.05, 2.0), (0.04, 3.0))
"""The swing of the speed, and how many times a second. The recordings take them in turn."""
EARLIER_CLIPS = 0.7

Row = tuple[str, str]


def entries(name: str) -> list[Entry]:
    with open_entries(REAL / name / "manifest.csv") as listed:
        return list(listed)


@cache
def three_cars() -> Model:
    return train(entries("misfire-cars"), refit=True)


def hunting(record: Record, depth: float, hz: float) -> Record:
    """A time-warped copy, as if the idle speed swung."""
    (channel,) = record.channels
    steps = 1 + depth * np.sin(2 * np.pi * hz * np.arange(len(channel)) / channel.require_rate_hz())
    samples = ndimage.map_coordinates(channel.read(), [np.cumsum(steps)], mode="mirror")
    return replace(record, channels=(replace(channel, samples=samples, scale=1.0, offset=0.0),))


def car_rows() -> Iterator[Row]:
    listed = entries("misfire-cars")
    found: dict[str, list[tuple[str, float, bool, float]]] = {}
    for car in sorted({entry.conditions["car"] for entry in listed}):
        model = train([entry for entry in listed if entry.conditions["car"] != car], refit=True)
        for at, entry in enumerate(entry for entry in listed if entry.conditions["car"] == car):
            record = entry.read()
            copies = {
                "as recorded": record,
                "with no rig": replace(entry, rig=None).read(),
                "time-warped": hunting(record, *HUNTS[at % len(HUNTS)]),
            }
            for name, copy in copies.items():
                one = model.predict(copy)
                windows = np.mean(one.log_probabilities.argmax(axis=1) == model.classes.index(entry.label))
                found.setdefault(name, []).append((car, windows, one.verdict == entry.label, one.confidence))
    for name, rows in found.items():
        cars, windows, right, confidence = map(np.array, zip(*rows, strict=True))
        each = ", ".join(f"{car} {windows[cars == car].mean():.0%}" for car in np.unique(cars))
        verdicts = f"{right.sum()} of {len(right)} verdicts, none above {confidence.max():.0%} confidence"
        yield f"Each car held out, {name}", f"{windows.mean():.1%} of windows ({each}); {verdicts}"


def phone_rows() -> Iterator[Row]:
    cars, others = sorted(REAL.glob("idling-cars/*.m4a")), sorted(REAL.glob("not-engines/*"))
    found = diagnose(three_cars(), [*cars, *others])
    aside = {path for path in cars if 67 <= int(path.stem) <= 99 or int(path.stem) >= 135} | {*others[2::3]}
    verdicts = {
        Path(one.file): "refused"
        if one.refusal
        else one.verdict + " in doubt" * (one.verdict == one.healthy and not one.passed)
        for one in found
    }
    for title, paths in (("Other cars", cars), ("No engines", others)):
        for which, own in (("", paths), (", set aside", [path for path in paths if path in aside])):
            counts = Counter(verdicts[path] for path in own).most_common()
            yield f"{title}{which} ({len(own)})", ", ".join(f"{count} {verdict}" for verdict, count in counts)


def accessory_rows() -> Iterator[Row]:
    rows = ["file,label,split"]
    for folder in sorted((REAL / "accessory-faults").resolve().iterdir()):
        clips = sorted(folder.iterdir(), key=lambda path: int(path.stem.rpartition("_")[2]))
        earlier = round(EARLIER_CLIPS * len(clips))
        rows += [
            f"{clip},{folder.name},{'train' if at < earlier else 'test'}" for at, clip in enumerate(clips)
        ]
    with tempfile.TemporaryDirectory() as scratch:
        (manifest := Path(scratch, "manifest.csv")).write_text("\n".join(rows), "utf-8")
        yield "Accessory faults, later clips", f"{train(manifest).scorecard.scores['accuracy']:.1%}"


def baseline_rows() -> Iterator[Row]:
    def flagged(model: Model, tested: Sequence[Entry]) -> list[bool]:
        return [model.predict(entry.read()).verdict == UNKNOWN for entry in tested]

    for name, label in (("misfire-cars", "healthy"), ("mixture-spark", "normal")):
        healthy = [entry for entry in entries(name) if entry.label == label]
        faults = flagged(train(healthy), [entry for entry in entries(name) if entry.label != label])
        alarms = [flagged(train([other for other in healthy if other != one]), [one])[0] for one in healthy]
        yield f"Baseline of {name}: faults flagged", f"{sum(faults)} of {len(faults)}"
        yield f"Baseline of {name}: healthy ones flagged, each held out", f"{sum(alarms)} of {len(alarms)}"


def cold_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        three_cars().save(model := Path(scratch, "cars.ckpt"))

        def run(*arguments: str | Path) -> None:
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

        for label in ("misfire", "healthy"):
            file = REAL / "misfire-cars" / label / "car1_1.flac"
            ours_s, torch_s = side_by_side(
                lambda file=file: run("-m", "diag_core", "diagnose", model, file),
                lambda: run("-c", "import torch"),
                repeats=3,
            )
            yield f"Cold diagnose, 20 s, {label}", f"{ours_s:.2f} s; import torch takes {torch_s:.2f} s"


if __name__ == "__main__":
    parts = {
        "cars": car_rows,
        "phones": phone_rows,
        "accessories": accessory_rows,
        "baselines": baseline_rows,
        "cold": cold_rows,
    }
    chosen = [rows for name, rows in parts.items() if name in sys.argv] or parts.values()
    print_table(("Test", "Result"), (row for rows in chosen for row in rows()))

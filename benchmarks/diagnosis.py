"""Verdicts on new acquisitions: named faults, unknown ones, the healthy baseline, calibration and speed.

Run: python -m benchmarks.diagnosis [simulated] [real] [speed]
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.default_model import REAL, campaign
from benchmarks.timing import print_table, side_by_side
from diag_core.datasets import Entry, open_entries
from diag_core.diagnosis import UNKNOWN, Diagnosis, diagnose
from diag_core.evaluation import train
from diag_core.models.calibration import calibration_error
from diag_core.records import Record, read_record
from diag_core.simulation import CAMPAIGNS, Faults, Scenario, simulate, write_campaign

DEMO = ("NO", "B60", "D21", "I19")
OTHER_FAULTS = {
    "exhaust clearance": Faults(exhaust_clearance_change_mm=0.15),
    "another cylinder's intake": Faults(intake_clearance_change_mm=0.19, clearance_cylinder=4),
    "misfire": Faults(misfiring=(3,)),
    "broken tooth": Faults(tooth_break_mm=6),
}

Labelled = list[tuple[str, Record]]


def opened(entries: Sequence[Entry]) -> Labelled:
    return [(entry.label, read_record(entry.path, entry.rig)) for entry in entries]


def judged(taught: Sequence[Entry], tested: Labelled) -> list[tuple[str, Diagnosis]]:
    found = diagnose(train(taught, refit=True), [record for _, record in tested])
    return [(label, one) for (label, _), one in zip(tested, found, strict=True)]


def count(found: Sequence[tuple[str, Diagnosis]], labels: Sequence[str], verdict: str | None = None) -> str:
    """How many of the records with these labels got ``verdict``, by default their own label."""
    hits = [one.verdict == (verdict or label) for label, one in found if label in labels]
    return f"{sum(hits)} of {len(hits)}"


def calibration(found: Sequence[tuple[str, Diagnosis]]) -> str:
    """Of the probability of the closest class, over the records of taught classes."""
    pairs = [
        (one.probabilities[one.closest], one.closest == label)
        for label, one in found
        if label in one.probabilities
    ]
    return f"{calibration_error(*map(np.array, zip(*pairs, strict=True))):.3f} over {len(pairs)} records"


def simulated_rows() -> Iterator[tuple[str, str, str]]:
    taught, tested = campaign("thermal", 12, 2, 1), opened(campaign("thermal", 13, 2, 3))
    labels = list(dict.fromkeys(entry.label for entry in taught))
    others = [
        (name, simulate(Scenario(faults=faults, load_pct=load, seed=7000 + 100 * at + load)).record)
        for at, (name, faults) in enumerate(OTHER_FAULTS.items())
        for load in (0, 25, 50, 75)
    ]
    found = judged(taught, tested + others)
    yield "All ten classes", "named", count(found, labels)
    yield "", "calibration error", calibration(found)
    yield "", "other faults unknown", count(found, list(OTHER_FAULTS), UNKNOWN)
    found = judged([entry for entry in taught if entry.label in DEMO], tested + others)
    yield ", ".join(DEMO), "named", count(found, DEMO)
    yield "", "calibration error", calibration(found)
    for name in (*OTHER_FAULTS, *(label for label in labels if label not in DEMO)):
        yield "", f"{name} unknown", count(found, [name], UNKNOWN)
    healthy = [
        ("NO", simulate(Scenario(load_pct=25 * (seed % 4), seed=8000 + seed)).record) for seed in range(28)
    ]
    found = judged(
        [entry for entry in taught if entry.label == "NO"],
        [row for row in tested if row[0] in DEMO] + healthy + others,
    )
    for group in (["NO"], DEMO[1:], list(OTHER_FAULTS)):
        yield "NO alone", f"{', '.join(group)} flagged", count(found, group, UNKNOWN)


def real_rows() -> Iterator[tuple[str, str, str]]:
    """Each speed held out in turn. The cars are in `benchmarks.other_engines`."""
    found = []
    with open_entries(REAL / "mixture-spark" / "manifest.csv") as entries:
        for step in sorted({entry.conditions["speed_step"] for entry in entries}):
            held = [entry for entry in entries if entry.conditions["speed_step"] == step]
            found += judged([entry for entry in entries if entry not in held], opened(held))
    labels = [label for label, _ in found]
    yield "mixture-spark", "named", count(found, labels)
    yield "", "unknown", count(found, labels, UNKNOWN)
    yield "", "calibration error", calibration(found)
    wrong = [one.confidence for label, one in found if one.verdict not in (label, UNKNOWN)]
    yield "", "highest confidence in a wrong class", f"{max(wrong, default=0):.0%}"


def speed_rows() -> Iterator[tuple[str, str, str]]:
    for name, seconds in (("demo", 2), ("belt-misfire", 4)):
        checkpoint = train(campaign(name, 14, seconds, 2 if name == "belt-misfire" else 1))
        with tempfile.TemporaryDirectory() as folder:
            whole = CAMPAIGNS[name]
            CAMPAIGNS["one"] = replace(whole, classes=dict(list(whole.classes.items())[-1:]))
            with open_entries(write_campaign("one", folder, seconds=30, acquisitions=1, loads=[25])) as (
                entry,
            ):
                (taken_s,) = side_by_side(
                    lambda c=checkpoint, e=entry: diagnose(c, [e.path], rig=e.rig), repeats=5
                )
        yield name, "a 30 s record, from file to verdict", f"{taken_s:.2f} s"


if __name__ == "__main__":
    parts = {"simulated": simulated_rows, "real": real_rows, "speed": speed_rows}
    for rows in [rows for name, rows in parts.items() if name in sys.argv] or parts.values():
        print_table(("Taught", "Check", "Result"), rows())

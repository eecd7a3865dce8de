"""Alarms on simulated engines: ``python -m benchmarks.history [FIRST_SEED [ENGINES]]``.

Every record is a new acquisition with its sensors remounted. Settings are the defaults, and every indicator is watched.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np

import crankscope as cs
from diag_core.campaign import MeasuredRecord
from diag_core.datasets import Entry
from diag_core.indicators import Reading, Subject, measure_record

HEALTHY, DRIFTING, FINAL_MM = 50, 30, 0.15
Run = tuple[float, float, tuple[Reading, ...]]
"""A record's change of clearance in mm, its load in percent, and its readings."""


def simulate_engine(seed: int) -> list[Run]:
    """Healthy records and then drifting ones. Even seeds have four set loads, and odd ones any load."""
    rng, runs = np.random.default_rng(seed), []
    direction = 1 if seed % 4 < 2 else -1
    for n, change_mm in enumerate([0.0] * HEALTHY + list(direction * np.linspace(0, FINAL_MM, DRIFTING))):
        load = float(rng.integers(0, 101) if seed % 2 else rng.choice([0, 25, 50, 75]))
        faults = cs.Faults(intake_clearance_change_mm=change_mm)
        scenario = cs.Scenario(load_pct=load, faults=faults, seed=1000 * seed + n, build_seed=seed)
        runs.append((change_mm, load, measure_record(Subject(cs.simulate(scenario).record)).readings))
    return runs


def judged(runs: Sequence[Run], *, load_given: bool) -> cs.History:
    records = []
    for n, (_, load, readings) in enumerate(runs):
        conditions = {"date": str(date(2026, 1, 1) + timedelta(n))} | (
            {"load": str(load)} if load_given else {}
        )
        records.append(MeasuredRecord(Entry(Path(), str(n), "", str(n), conditions=conditions), readings))
    return cs.History.of(records, cs.Logbook(engine="simulated"))


def first_alarm_mm(runs: Sequence[Run], *, load_given: bool) -> float:
    """The change at the first alarm that names the faulty valve's seating."""
    for (change_mm, *_), alarms in zip(runs, judged(runs, load_given=load_given).alarms, strict=True):
        if change_mm and any((alarm.name, alarm.cylinder) == ("ivs_angle_deg", 6) for alarm in alarms):
            return round(float(change_mm), 3)
    return np.nan


def main(first_seed: int = 100, engines: int = 8) -> None:
    for seed in range(first_seed, first_seed + engines):
        runs = simulate_engine(seed)
        for given in (True, False):
            healthy = judged(runs[:HEALTHY], load_given=given)
            print(
                f"engine {seed}, load {'given' if given else 'from IMEP'}, {len(healthy.quantities)} quantities:",
                f"first alarm at {first_alarm_mm(runs[HEALTHY:], load_given=given)} mm with no healthy record, and",
                f"{first_alarm_mm(runs[HEALTHY - 10 :], load_given=given)} mm after 10; healthy records:",
                dict(Counter(map(healthy.state_of, range(HEALTHY)))),
                [(alarm.name, alarm.cylinder) for alarms in healthy.alarms for alarm in alarms],
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

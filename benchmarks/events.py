"""Measured events against the simulator's truth: the shift of a seating, and false alarms.

Every record is a new acquisition with its sensors remounted, and loads differ between them.
Run: python -m benchmarks.events
"""

from itertools import count, cycle

import numpy as np

from benchmarks.timing import print_table
from diag_core.engine import EVENT_NAMES, PRESETS, event_schedule, wrap_deg
from diag_core.signals import align
from diag_core.signals.events import RecordImpacts, compare_impacts, detect_impacts
from diag_core.simulation import Faults, Scenario, simulate

CHANGES_MM = (-0.21, -0.13, -0.05, 0.05, 0.12, 0.19)
LOADS_PCT = (25, 50, 75, 100)
CYCLES = 30
CASES = (
    ("Six-cylinder truck diesel", 1200, "vibration", "sound"),
    ("Six-cylinder truck diesel", 1800, "vibration", "sound"),
    ("Four-cylinder petrol car", 2500, "vibration", "sound"),
    ("V8 petrol", 1500, "vibration", "sound"),
    ("Single-cylinder petrol", 3000, "vibration", "sound"),
    ("Six-cylinder truck diesel", 1200, "sound"),
)

Measured = tuple[RecordImpacts, dict[str, float]]
"""A record's impacts, and the true mean angle of each event by its label."""


def measure(scenario: Scenario) -> Measured:
    made = simulate(scenario)
    truth = {}
    for event in event_schedule(scenario.engine):
        late_deg = wrap_deg(
            made.truth.events_of(event.name, event.cylinder)["angle_deg"] - event.angle_deg, 720
        )
        truth[f"{event.name} {event.cylinder}"] = event.angle_deg + late_deg[np.abs(late_deg) < 90].mean()
    return detect_impacts(align(made.record)), truth


def shift_cells(healthy: list[Measured], faulty: list[Measured], label: str) -> list[str]:
    errors_deg, intervals_deg, seen, others, alarms = [], [], 0, 0, 0
    for baseline, before in healthy:
        for record, after in faulty:
            rows = {row.label: row for row in compare_impacts(record, [baseline]).events}
            valve = rows.pop(label)
            errors_deg.append(np.array(valve.shift_deg, float) - after[label] + before[label])
            intervals_deg.append(valve.shift_interval_deg or np.nan)
            seen += valve.significant
            others += any(row.significant for row in rows.values())
        repeats = [compare_impacts(record, [baseline]) for record, _ in healthy if record is not baseline]
        alarms += sum(any(row.significant for row in repeat.events) for repeat in repeats)
    return [
        f"{np.sqrt(np.mean(np.square(errors_deg))):.2f}°",
        f"{np.abs(errors_deg).max():.2f}°",
        f"±{np.median(intervals_deg):.1f}°",
        f"{seen} of {len(errors_deg)}",
        f"{others} of {len(errors_deg)}",
        f"{alarms} of {len(healthy) * (len(healthy) - 1)}",
    ]


def angle_cells(healthy: list[Measured]) -> list[str]:
    """For each kind of event, the part that is found, and the median and largest error of its angle."""
    rows = [(row, truth[row.label]) for record, truth in healthy for row in compare_impacts(record).events]
    cells = []
    for name in EVENT_NAMES:
        own = [(row, true_deg) for row, true_deg in rows if row.event == name]
        errors = [abs(wrap_deg(row.place_deg - true_deg, 720)) for row, true_deg in own if row.found]
        size = f", {np.median(errors):.1f}°, {max(errors):.1f}°" if errors else ""
        cells.append(f"{len(errors) / len(own):.0%}{size}")
    return cells


def main() -> None:
    seeds, shifts, angles = count(1000), [], []
    for build, (preset, rpm, *sensors) in enumerate(CASES, 10):
        engine = PRESETS[preset]
        scenarios = [
            Scenario(
                engine, rpm=rpm, load_pct=load_pct, seconds=CYCLES * 120 / rpm, seed=next(seeds), build_seed=build,
                faults=Faults(intake_clearance_change_mm=change_mm),
                channels=(*sensors, "pressure", "encoder", "index"),
            )
            for change_mm, load_pct in zip((*[0.0] * len(LOADS_PCT), *CHANGES_MM), cycle(LOADS_PCT))
        ]  # fmt: skip
        measured = list(map(measure, scenarios))
        healthy, faulty = measured[: len(LOADS_PCT)], measured[len(LOADS_PCT) :]
        case = f"{preset}, {rpm} rpm" + ", sound alone" * (sensors == ["sound"])
        shifts.append([case, *shift_cells(healthy, faulty, f"IVS {engine.reference_cylinder}")])
        angles.append([case, *angle_cells(healthy)])
    errors = ["RMS error", "Largest error", "Interval"]
    print_table(["Simulated engine", *errors, "Significant", "Another row too", "Healthy alarms"], shifts)
    print("\nFound, median error, largest error\n")
    print_table(["Simulated engine", *EVENT_NAMES], angles)


if __name__ == "__main__":
    main()

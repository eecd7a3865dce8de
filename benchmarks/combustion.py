"""The combustion analysis and the TDC tool against the simulator's truth.

python -m benchmarks.combustion [the folder of the CFR campaign]
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table, side_by_side
from diag_core.datasets.listing import read_manifest
from diag_core.engine import PRESETS
from diag_core.records import Record, with_rig
from diag_core.signals import align
from diag_core.signals.combustion import analyse_combustion, find_tdc
from diag_core.simulation import Scenario, simulate

RPM = dict(zip(PRESETS, (1200, 2000, 3000, 3000, 1500), strict=False))
SENSORS = ("pressure", "encoder", "index")
LOADS_PCT = (0, 50, 100)
TDC_ERROR_DEG = 2.0


def errors(name: str, load_pct: int) -> list[float]:
    """Mean errors: of net IMEP and peak pressure in percent, and of CA10, CA50 and CA90 in degrees."""
    simulation = simulate(Scenario(PRESETS[name], rpm=RPM[name], load_pct=load_pct, channels=SENSORS))
    (result,) = analyse_combustion(align(simulation.record)).cylinders
    found, truth = result.by_cycle, simulation.truth.combustion_of(result.cylinder)
    truth = truth[np.abs(truth["time_s"][:, None] - found["time_s"]).argmin(axis=0)]
    relative = [100 * np.mean(found[key] / truth[key] - 1) for key in ("imep_net_bar", "peak_pressure_bar")]
    return relative + [np.mean(found[key] - truth[key]) for key in ("ca10_deg", "ca50_deg", "ca90_deg")]


def rows() -> Iterator[list[str]]:
    for name, rpm in RPM.items():
        by_load = np.array([errors(name, load_pct) for load_pct in LOADS_PCT])
        worst = [f"{column[np.abs(column).argmax()]:+.1f}" for column in by_load.T]
        motored = Scenario(
            PRESETS[name], rpm=rpm, motored=True, channels=SENSORS, tdc_error_deg=TDC_ERROR_DEG
        )
        tdc = find_tdc(simulate(motored).record)
        yield [name, *worst, f"{tdc.offset_deg - TDC_ERROR_DEG:+.2f} (± {tdc.uncertainty_deg:.2f})"]


def alone_rows() -> Iterator[list[str]]:
    """With nothing but the pressure: the errors of TDC and IMEP, each with its stated uncertainty."""
    for name, rpm in RPM.items():
        cells = []
        for load_pct in (0, 90):
            record = simulate(Scenario(PRESETS[name], rpm=rpm, load_pct=load_pct, channels=SENSORS)).record
            cells += alone_cells(record)
        yield [name, *cells]


def alone_cells(record: Record) -> list[str]:
    assert record.rig is not None
    kept = tuple(spec for spec in record.rig.channel if spec.role in ("pressure", "time", "angle"))
    bare = record.rig.model_copy(update={"channel": kept, "tdc_after_start_deg": None})
    marked, alone = (
        analyse_combustion(align(one)).cylinders[0].summary() for one in (record, with_rig(record, bare))
    )
    pairs = (("peak_angle_deg", "tdc_uncertainty_deg"), ("imep_net_bar", "imep_uncertainty_bar"))
    return [f"{alone[key] - marked[key]:+.2f} (± {alone[within]:.2f})" for key, within in pairs]


def cfr_rows(folder: Path) -> Iterator[list[str]]:
    """The CFR campaign against its independent integral, and each fired test's TDC from its pressure alone."""
    with (folder / "answers.csv").open() as file:
        answers = {row["file"]: float(row["imep_net_bar"]) for row in csv.DictReader(file)}
    for entry in read_manifest(folder / "manifest.csv").entries:
        summary = analyse_combustion(align(record := entry.read())).cylinders[0].summary()
        error_bar = summary["imep_net_bar"] - answers[entry.name]
        yield [entry.name, f"{error_bar:+.4f}", f"{summary['knock_bar']:.2f}", *alone_cells(record)]


def main() -> None:
    print(f"Simulated. The worst mean error at {LOADS_PCT}% load, and TDC's error with its uncertainty.\n")
    print_table(["Engine", "Net IMEP (%)", "Peak (%)", "CA10 (°)", "CA50 (°)", "CA90 (°)", "TDC (°)"], rows())
    print("\nSimulated. From the pressure alone, against the same record with its encoder.\n")
    print_table(
        ["Engine", "Angle, idle (°)", "IMEP (bar)", "Angle, 90% load (°)", "IMEP (bar)"], alone_rows()
    )
    for folder in map(Path, sys.argv[1:]):
        print("\nMeasured. Errors of IMEP, the knock amplitude, and errors with no TDC in the rig.\n")
        print_table(["Test", "IMEP (bar)", "Knock (bar)", "Angle (°)", "IMEP (bar)"], cfr_rows(folder))
    cycles = align(simulate(Scenario(seconds=30, channels=SENSORS)).record)
    times_s = side_by_side(lambda: analyse_combustion(cycles), lambda: simulate(Scenario(seconds=5)))
    works = [f"Analyse {len(cycles)} cycles (30 s)", "Simulate 5 s of five channels"]
    print()
    print_table(["Work", "Time (s)"], zip(works, (f"{time_s:.2f}" for time_s in times_s), strict=True))


if __name__ == "__main__":
    main()

"""The combustion analysis and the TDC tool against the simulator's truth.

python -m benchmarks.combustion
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.timing import print_table, side_by_side
from diag_core.engine import PRESETS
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


def main() -> None:
    print(f"Simulated. The worst mean error at {LOADS_PCT}% load, and TDC's error with its uncertainty.\n")
    print_table(["Engine", "Net IMEP (%)", "Peak (%)", "CA10 (°)", "CA50 (°)", "CA90 (°)", "TDC (°)"], rows())
    cycles = align(simulate(Scenario(seconds=30, channels=SENSORS)).record)
    times_s = side_by_side(lambda: analyse_combustion(cycles), lambda: simulate(Scenario(seconds=5)))
    works = [f"Analyse {len(cycles)} cycles (30 s)", "Simulate 5 s of five channels"]
    print()
    print_table(["Work", "Time (s)"], zip(works, (f"{time_s:.2f}" for time_s in times_s), strict=True))


if __name__ == "__main__":
    main()

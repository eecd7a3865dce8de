"""Runs of counting joined into one rising angle, with a gap wherever the count was lost."""

import numpy as np

from diag_core.records.record import Record
from diag_core.signals.crank.turning import Run
from diag_core.signals.track import Gap

UNSETTLED = "the count was lost, and nothing shows where in the cycle it starts again"


def joined(
    record: Record, runs: list[Run], shifts: list[float | None]
) -> tuple[np.ndarray, np.ndarray, list[Gap]]:
    """The times and angles of the runs that have a shift, and the gaps before, between and after them."""
    cycle_deg = record.engine.cycle_deg
    kept = [(n, runs[n], shift) for n, shift in enumerate(shifts) if shift is not None]
    angle_deg = np.concatenate([run.angle_deg for _, run, _ in kept])
    gaps, filled, last_n, last_s, last_deg = [], 0, -1, 0.0, None
    for n, run, shift in kept:
        lost = Gap(last_s, float(run.time_s[0]), run.lost if n == last_n + 1 else UNSETTLED)
        lost_cycles = (lost.stop_s - lost.start_s) / _cycle_s(run, cycle_deg)
        own_deg = angle_deg[filled : filled + len(run.angle_deg)]
        ahead_deg = (own_deg[0] + shift - (last_deg or 0)) % cycle_deg
        if last_deg is not None and lost_cycles < 10:  # After a longer break it may not have been turning.
            ahead_deg += cycle_deg * max(round(lost_cycles - ahead_deg / cycle_deg), 0)
        own_deg += (last_deg or 0) + (ahead_deg or cycle_deg * bool(filled)) - own_deg[0]
        if filled or lost_cycles > 1.5:
            gaps.append(lost)
        filled, last_n, last_s, last_deg = filled + len(own_deg), n, float(run.time_s[-1]), own_deg[-1]
    if (record.duration_s or 0) - last_s > 1.5 * _cycle_s(kept[-1][1], cycle_deg):
        gaps.append(Gap(last_s, np.inf, runs[0].lost if last_n == len(runs) - 1 else UNSETTLED))
    time_s = np.concatenate([run.time_s for _, run, _ in kept]) if len(kept) > 1 else kept[0][1].time_s
    return time_s, angle_deg, gaps


def _cycle_s(run: Run, cycle_deg: float) -> float:
    """How long the run's first cycle takes."""
    return float(np.interp(run.angle_deg[0] + cycle_deg, run.angle_deg, run.time_s) - run.time_s[0])

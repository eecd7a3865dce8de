"""What pressure and cam channels say of where the cycle starts."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress
from diag_core.records.record import Channel
from diag_core.signals.crank.compression import find_compressions
from diag_core.signals.crank.decode import spec_of
from diag_core.signals.crank.edges import CHUNK, Edges, find_edges
from diag_core.signals.crank.marks import cam_marks
from diag_core.signals.crank.turning import Run
from diag_core.signals.resample import sample_positions

PEAK_AFTER_TDC_DEG = 8.0
PEAK_DOUBT_DEG = 55.0
"""Pressure that peaks further than this from its usual place shows that the rig's TDC is wrong."""
CAM_DOUBT_DEG = 90.0
"""The same for a cam mark, which a phaser may move."""
CYCLES_LOOKED_AT = 40


@dataclass(frozen=True)
class Witness:
    """What one channel says: for each run, the shift that puts firing TDC in place, if it can tell."""

    channel: Channel
    shifts_deg: list[float | None]
    placed: bool
    """False if it only tells the cycles apart, not knowing where its cylinder or mark lies."""

    def objection(self, run: int, shift_deg: float, engine: Engine) -> str:
        """What it has against a run's shift, if anything."""
        off_deg = wrap_deg(shift_deg - (self.shifts_deg[run] or 0), engine.cycle_deg)
        if abs(off_deg) <= (CAM_DOUBT_DEG if self.channel.role == "cam" else PEAK_DOUBT_DEG):
            return ""
        return (
            f"'{self.channel.key}' puts firing TDC about {abs(off_deg):.0f}° "
            f"{'later' if off_deg > 0 else 'earlier'} than the rig file does. Check its TDC, "
            "the firing order and the sensor's cylinder."
        )


def firing_tdc_deg(engine: Engine, cylinder: int | None) -> float | None:
    """Where a cylinder fires, by default the reference; None if the firing order would have to say."""
    cylinder = cylinder or engine.reference_cylinder
    known = engine.firing_known or cylinder == engine.reference_cylinder
    return engine.tdc_deg + engine.offset_deg(cylinder) if known else None


def _common_deg(angle_deg: np.ndarray, cycle_deg: float) -> float | None:
    """The place in the cycle that most of the angles are near, if there is one."""
    if not len(angle_deg):
        return None
    centre = np.angle(np.exp(2j * np.pi * angle_deg / cycle_deg).sum()) * cycle_deg / (2 * np.pi)
    off_deg = wrap_deg(angle_deg - centre, cycle_deg)
    return float(centre + np.median(off_deg)) if np.mean(np.abs(off_deg) < 60) >= 0.7 else None


def pressure_witness(channel: Channel, runs: list[Run], engine: Engine) -> Witness:
    tdc_deg = firing_tdc_deg(engine, spec_of(channel).cylinder)
    shifts: list[float | None] = []
    for run in runs:
        middle_deg = run.angle_deg[len(run.angle_deg) // 2]
        span_deg = middle_deg + CYCLES_LOOKED_AT * engine.cycle_deg * np.array([-0.5, 0.5])
        span_s = np.interp(span_deg, run.angle_deg, run.time_s) + channel.delay_s
        start, stop = sample_positions(channel, span_s).clip(0, len(channel)).astype(int).tolist()
        found = find_compressions(channel, start, min(stop, start + 4 * CHUNK))
        peaks_deg = run.angle_at(found.peak_s[found.main])
        if _wrong_spacing(peaks_deg, engine) and _wrong_spacing(run.angle_at(found.peak_s), engine):
            raise CrankscopeError(
                f"the pressure in '{channel.key}' peaks every {np.diff(peaks_deg).mean():.0f}° of the angle "
                f"that the rig file gives, not every {engine.cycle_deg:.0f}°",
                "Correct teeth or strokes in the rig file",
            )
        peak_deg = _common_deg(peaks_deg, engine.cycle_deg)
        due_deg = (tdc_deg or engine.tdc_deg) + PEAK_AFTER_TDC_DEG
        shifts.append(None if peak_deg is None else due_deg - peak_deg)
    return Witness(channel, shifts, tdc_deg is not None)


def _wrong_spacing(peaks_deg: np.ndarray, engine: Engine) -> bool:
    """Whether pressure peaks regularly, but not once a cycle."""
    apart_deg = np.diff(peaks_deg)
    if len(apart_deg) < 3 or np.ptp(apart_deg) > 0.2 * apart_deg.mean():
        return False
    return bool(abs(np.sum(apart_deg - engine.cycle_deg)) > PEAK_DOUBT_DEG)


def cam_witness(channel: Channel, runs: list[Run], engine: Engine, progress: Progress) -> Witness:
    edges = find_edges(channel, engine.cycle_deg, progress)
    after_deg, tdc_deg = spec_of(channel).tdc_after_mark_deg, firing_tdc_deg(engine, 1)
    due_deg = (tdc_deg or engine.tdc_deg) - (after_deg or 0)
    marks_deg = [_cam_mark_deg(edges, run, engine.cycle_deg) for run in runs]
    shifts = [None if mark_deg is None else due_deg - mark_deg for mark_deg in marks_deg]
    return Witness(channel, shifts, None not in (after_deg, tdc_deg))


def _cam_mark_deg(edges: Edges, run: Run, cycle_deg: float) -> float | None:
    inside = (edges.fall_s >= run.time_s[0]) & (edges.rise_s < run.time_s[-1])
    rise_deg, fall_deg = run.angle_at(edges.rise_s[inside]), run.angle_at(edges.fall_s[inside])
    if len(rise_deg) < 2:
        return _common_deg(run.angle_at(edges.rise_s), cycle_deg)
    next_cycle = np.searchsorted(rise_deg, rise_deg + cycle_deg - 5) - np.arange(len(rise_deg))
    teeth = int(np.median(next_cycle[: max(np.searchsorted(rise_deg, rise_deg[-1] - cycle_deg), 1)]))
    marks_deg = cam_marks(rise_deg, fall_deg, teeth)
    enough = 2 * len(marks_deg) >= (run.angle_deg[-1] - run.angle_deg[0]) / cycle_deg - 2
    return _common_deg(marks_deg, cycle_deg) if enough else None

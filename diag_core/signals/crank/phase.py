"""Which of a crank signal's marks starts the cycle, from pressure, cam or the engine's own signature."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, silent
from diag_core.records.record import Channel, Record
from diag_core.signals.crank.compression import find_compressions
from diag_core.signals.crank.decode import Turning, spec_of
from diag_core.signals.crank.edges import CHUNK, Edges, find_edges
from diag_core.signals.crank.marks import cam_marks
from diag_core.signals.crank.signature import signature_shifts_deg
from diag_core.signals.crank.turning import Run
from diag_core.signals.resample import sample_positions
from diag_core.signals.track import AngleTrack, Gap

PEAK_AFTER_TDC_DEG = 8.0
PEAK_DOUBT_DEG = 55.0
"""Pressure that peaks further than this from its usual place shows that the rig's TDC is wrong."""
CAM_DOUBT_DEG = 90.0
"""The same for a cam mark, which a phaser may move."""
FINEST_MARK_DEG = 30.0
"""Marks closer together cannot be told apart again once the count is lost."""
CYCLES_LOOKED_AT = 40
UNSETTLED = "the count was lost, and nothing shows where in the cycle it starts again"


@dataclass(frozen=True)
class Witness:
    """What one channel says: for each run, the shift that puts firing TDC in place, if it can tell."""

    channel: Channel
    shifts_deg: list[float | None]
    placed: bool
    """False if it only tells the cycles apart, not knowing where its cylinder or mark lies."""


def settle_phase(record: Record, turning: Turning, progress: Progress = silent) -> AngleTrack:
    """The track on which the reference cylinder fires mid-cycle, as far as the record can show that."""
    engine, runs, repeat_deg = record.engine, turning.runs, turning.repeat_deg
    notes = list(turning.notes)
    main = max(range(len(runs)), key=lambda n: len(runs[n].time_s))
    witnesses = [_pressure_witness(channel, runs, engine) for channel in record.with_role("pressure")]
    if turning.reference != "cam":
        witnesses += [_cam_witness(channel, runs, engine, progress) for channel in record.with_role("cam")]
    notes += [
        f"The {w.channel.role} channel '{w.channel.key}' shows no mark that comes once a cycle."
        for w in witnesses
        if w.shifts_deg[main] is None
    ]
    witnesses = sorted((w for w in witnesses if w.shifts_deg[main] is not None), key=lambda w: not w.placed)
    base_deg, doubt = _base_shift(engine, turning, witnesses, main)

    def on_a_mark(shift_deg: float) -> float:
        return base_deg + round((shift_deg - base_deg) / repeat_deg) * repeat_deg

    shifts: list[float | None] = [base_deg] * len(runs)
    if repeat_deg < engine.cycle_deg:
        if witnesses:
            found = _combined(witnesses, main)
        else:
            found = list(signature_shifts_deg(record, runs, main, base_deg, repeat_deg))
        shifts = [None if shift is None else on_a_mark(shift) for shift in found]
        if repeat_deg < FINEST_MARK_DEG and not any(w.channel.role == "cam" for w in witnesses):
            shifts = [shift if n == main else None for n, shift in enumerate(shifts)]
        if not doubt and not (witnesses and witnesses[0].placed):
            doubt = (
                f"TDC is known only to {repeat_deg:g}°: nothing shows which revolution fires. A pressure "
                "channel, or a cam channel with tdc_after_mark_deg, would"
            )
    for witness in [] if doubt else [w for w in witnesses if w.placed]:
        off_deg = wrap_deg((shifts[main] or 0) - (witness.shifts_deg[main] or 0), engine.cycle_deg)
        if abs(off_deg) > (CAM_DOUBT_DEG if witness.channel.role == "cam" else PEAK_DOUBT_DEG):
            text = (
                f"'{witness.channel.key}' puts firing TDC about {abs(off_deg):.0f}° "
                f"{'later' if off_deg > 0 else 'earlier'} than the rig file does. Check "
                "tdc_after_mark_deg, the firing order and the sensor's cylinder"
            )
            doubt, notes = (text, notes) if witness is witnesses[0] else (doubt, [*notes, f"{text}."])
    if doubt:
        notes.insert(0, f"Angles are relative. {doubt}.")
    time_s, angle_deg, gaps = _joined(record, runs, shifts)
    return AngleTrack(time_s, angle_deg, turning.reference, not doubt, (*turning.gaps, *gaps), tuple(notes))


def _base_shift(engine: Engine, turning: Turning, witnesses: list[Witness], main: int) -> tuple[float, str]:
    """A shift that is right but for whole marks; or a stand-in, and why there is no better."""
    first_deg = _firing_tdc_deg(engine, 1)
    if turning.tdc_after_mark_deg is not None:
        if first_deg is None:
            return engine.tdc_deg - turning.tdc_after_mark_deg, "The reference cylinder needs firing_order"
        return first_deg - turning.tdc_after_mark_deg, ""
    for witness in witnesses:
        if witness.placed and witness.channel.role == "cam":
            return witness.shifts_deg[main] or 0, ""
    if turning.reference == "pressure" and witnesses:
        return witnesses[0].shifts_deg[main] or 0, "Pressure alone places TDC only to within several degrees"
    if turning.repeat_deg < FINEST_MARK_DEG:
        return 0.0, "The encoder has no index, so nothing marks TDC"
    return first_deg or engine.tdc_deg, "The rig file gives no tdc_after_mark_deg"


def _firing_tdc_deg(engine: Engine, cylinder: int | None) -> float | None:
    cylinder = cylinder or engine.reference_cylinder
    known = engine.firing_known or cylinder == engine.reference_cylinder
    return engine.tdc_deg + engine.offset_deg(cylinder) if known else None


def _combined(witnesses: list[Witness], main: int) -> list[float | None]:
    """The first witness's shifts; where it cannot tell, another's, tied to it through the main run."""
    leading_deg = witnesses[0].shifts_deg[main] or 0
    tied = [
        [None if shift is None else shift - (w.shifts_deg[main] or 0) + leading_deg for shift in w.shifts_deg]
        for w in witnesses
    ]
    return [next((shift for shift in run if shift is not None), None) for run in zip(*tied, strict=True)]


def _common_deg(angle_deg: np.ndarray, cycle_deg: float) -> float | None:
    """The place in the cycle that most of the angles are near, if there is one."""
    if not len(angle_deg):
        return None
    centre = np.angle(np.exp(2j * np.pi * angle_deg / cycle_deg).sum()) * cycle_deg / (2 * np.pi)
    off_deg = wrap_deg(angle_deg - centre, cycle_deg)
    return float(centre + np.median(off_deg)) if np.mean(np.abs(off_deg) < 60) >= 0.7 else None


def _pressure_witness(channel: Channel, runs: list[Run], engine: Engine) -> Witness:
    tdc_deg = _firing_tdc_deg(engine, spec_of(channel).cylinder)
    shifts: list[float | None] = []
    for run in runs:
        middle_deg = run.angle_deg[len(run.angle_deg) // 2]
        span_deg = middle_deg + CYCLES_LOOKED_AT * engine.cycle_deg * np.array([-0.5, 0.5])
        span_s = np.interp(span_deg, run.angle_deg, run.time_s) + channel.delay_s
        start, stop = sample_positions(channel, span_s).clip(0, len(channel)).astype(int).tolist()
        peaks_deg = run.angle_at(find_compressions(channel, start, min(stop, start + 4 * CHUNK)).peak_s)
        if len(peaks_deg) > 3:
            low, apart, high = np.quantile(np.diff(peaks_deg), [0.1, 0.5, 0.9])
            if high < 1.1 * low and abs(apart / engine.cycle_deg - 1) > 0.01 + 0.05 / len(peaks_deg):
                _check_spacing(channel, peaks_deg, engine)
        peak_deg = _common_deg(peaks_deg, engine.cycle_deg)
        due_deg = (tdc_deg or engine.tdc_deg) + PEAK_AFTER_TDC_DEG
        shifts.append(None if peak_deg is None else due_deg - peak_deg)
    return Witness(channel, shifts, tdc_deg is not None)


def _check_spacing(channel: Channel, peaks_deg: np.ndarray, engine: Engine) -> None:
    apart_deg = np.mean(np.diff(peaks_deg))
    if abs(apart_deg - engine.cycle_deg) * (len(peaks_deg) - 1) > PEAK_DOUBT_DEG:
        raise CrankscopeError(
            f"the pressure in '{channel.key}' peaks every {apart_deg:.0f}° of the angle that the rig file "
            f"gives, not every {engine.cycle_deg:.0f}°",
            "Correct teeth or strokes in the rig file",
        )


def _cam_witness(channel: Channel, runs: list[Run], engine: Engine, progress: Progress) -> Witness:
    edges = find_edges(channel, engine.cycle_deg, progress)
    after_deg, tdc_deg = spec_of(channel).tdc_after_mark_deg, _firing_tdc_deg(engine, 1)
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


def _joined(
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
        if last_deg is not None and lost_cycles < 20:  # After a longer break it may not have been turning.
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

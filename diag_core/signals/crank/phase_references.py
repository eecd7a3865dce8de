"""Phase references: which mark of a crank signal starts the working cycle.

A four-stroke's crankshaft turns twice in a cycle, so its own signal cannot tell the firing revolution from the
other. Cylinder pressure or a cam can. Without either, the angles stay relative, and the engine's signature
(its acceleration and loudness over a cycle) keeps the choice the same throughout the record.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, wrap_deg
from diag_core.errors import WheelMismatchError
from diag_core.progress import Progress, silent
from diag_core.records.record import Channel, Record
from diag_core.signals.angle_track import AngleReference, AngleTrack, Gap
from diag_core.signals.crank.cam import find_repeat, marks_by_angles, marks_by_gap
from diag_core.signals.crank.decoding import DecodedCrank, spec_of
from diag_core.signals.crank.pressure_marks import find_compressions
from diag_core.signals.crank.pulses import CHUNK, Edges, find_edges
from diag_core.signals.crank.runs import Run
from diag_core.signals.resample import sample_positions

UNSETTLED = "the count was lost, and nothing shows where in the cycle it starts again"


@dataclass(frozen=True)
class PhaseSettings:
    """How the phase references are read."""

    finest_mark_deg: float = 30.0
    """Marks closer together cannot be told apart again once the count is lost."""
    peak_after_tdc_deg: float = 8.0
    """Pressure peaks at TDC when motored, and about twice this angle later when fired."""
    peak_tolerance_deg: float = 55.0
    """No ignition timing moves the peak further, so beyond this the rig's TDC is wrong."""
    cam_tolerance_deg: float = 90.0
    """The same for a cam mark, which a phaser may move."""
    pressure_cycles: int = 40
    """Read from the middle of each run, so that the cost does not grow with the record."""
    signature_bin_deg: float = 10.0
    """The resolution of a signature. It need only tell one stroke from another."""
    signature_cycles: int = 24
    """Averaged into a signature, spread over the run."""
    firing_deg: tuple[float, float] = (-10.0, 30.0)
    """Around firing TDC, where combustion shakes the block and speeds the crank up."""


PHASE = PhaseSettings()


@dataclass(frozen=True)
class PhaseReference:
    """A pressure or cam channel, and for each run the shift that it says puts firing TDC in place, or None."""

    channel: Channel
    shifts_deg: list[float | None]
    placed: bool
    """False if the rig does not say where its cylinder or mark lies. It then only tells revolutions apart."""

    def disagreement(self, run: int, shift_deg: float, engine: Engine) -> str:
        """A sentence on how far this reference contradicts a run's shift. Empty if it agrees."""
        off_deg = wrap_deg(shift_deg - (self.shifts_deg[run] or 0), engine.cycle_deg)
        if abs(off_deg) <= (
            PHASE.cam_tolerance_deg if self.channel.role == "cam" else PHASE.peak_tolerance_deg
        ):
            return ""
        return (
            f"'{self.channel.key}' puts firing TDC about {abs(off_deg):.0f}° "
            f"{'later' if off_deg > 0 else 'earlier'} than the rig file does. Check its TDC, "
            "the firing order and the sensor's cylinder."
        )


def resolve_phase(record: Record, crank: DecodedCrank, progress: Progress = silent) -> AngleTrack:
    """The track on which the reference cylinder fires mid-cycle, as far as the record can show that."""
    engine, runs = record.engine, crank.runs
    main = max(range(len(runs)), key=lambda n: len(runs[n].time_s))
    candidates = [pressure_reference(channel, runs, engine) for channel in record.with_role("pressure")]
    if crank.reference != AngleReference.CAM:
        candidates += [cam_reference(channel, crank, engine, progress) for channel in record.with_role("cam")]
    references = sorted(
        (one for one in candidates if one.shifts_deg[main] is not None), key=lambda one: not one.placed
    )
    base_deg, why_relative = _base_shift(engine, crank, references, main)
    shifts = _shifts(record, crank, references, main, base_deg)
    placed = [reference for reference in references if reference.placed]
    if not why_relative and not placed and crank.repeat_deg < engine.cycle_deg:
        why_relative = (
            f"TDC is known only to {crank.repeat_deg:g}°, as nothing shows which revolution fires. "
            "A pressure channel would, or a cam channel with tdc_after_mark_deg."
        )
    disagreements = (
        [] if why_relative else [one.disagreement(main, shifts[main] or 0, engine) for one in placed]
    )
    why_relative = why_relative or "".join(disagreements[:1])
    notes = [
        *disagreements[1:],
        *crank.notes,
        *(
            f"The {one.channel.role} channel '{one.channel.key}' shows nothing that comes once a cycle."
            for one in candidates
            if one not in references
        ),
    ]
    time_s, angle_deg, gaps = _join_runs(record, runs, shifts)
    return AngleTrack(
        time_s,
        angle_deg,
        crank.reference,
        not why_relative,
        (*crank.gaps, *gaps),
        tuple(filter(None, notes)),
        why_relative=why_relative,
        ripple=crank.ripple,
    )


def _base_shift(
    engine: Engine, crank: DecodedCrank, references: list[PhaseReference], main: int
) -> tuple[float, str]:
    """The shift to TDC, to within a whole number of marks. If it is unknown: a placeholder, and the reason."""
    first_deg = firing_tdc_deg(engine, 1)
    if crank.tdc_after_mark_deg is not None:
        why_relative = (
            "" if first_deg else "Without firing_order, cylinder 1's TDC does not place the reference's."
        )
        return (first_deg or engine.tdc_deg) - crank.tdc_after_mark_deg, why_relative
    for reference in references:
        if reference.placed and reference.channel.role == "cam":
            return reference.shifts_deg[main] or 0, ""
    if crank.reference == AngleReference.PRESSURE and references:
        return references[0].shifts_deg[main] or 0, "Pressure alone places TDC only to about 10°."
    if crank.why_no_tdc:
        return 0.0, crank.why_no_tdc
    if crank.repeat_deg < PHASE.finest_mark_deg:
        return 0.0, "The encoder has no index, so nothing marks TDC."
    return first_deg or engine.tdc_deg, "The rig file does not say where TDC is: give tdc_after_mark_deg."


def _shifts(
    record: Record, crank: DecodedCrank, references: list[PhaseReference], main: int, base_deg: float
) -> list[float | None]:
    """What to add to each run's angles: ``base_deg`` and whole marks. None where that is not known."""
    runs, repeat_deg = crank.runs, crank.repeat_deg
    if repeat_deg >= record.engine.cycle_deg:
        return [base_deg] * len(runs)
    if repeat_deg < PHASE.finest_mark_deg and not any(one.channel.role == "cam" for one in references):
        found: list[float | None] = [None] * len(runs)
        found[main] = references[0].shifts_deg[main] if references else base_deg
    elif references:
        found = _combined(references, main)
    else:
        found = list(_signature_shifts_deg(record, runs, main, base_deg, repeat_deg))
    return [
        None if shift is None else base_deg + round((shift - base_deg) / repeat_deg) * repeat_deg
        for shift in found
    ]


def _combined(references: list[PhaseReference], main: int) -> list[float | None]:
    """The first reference's shifts, with another's filled in where it has none, matched on the main run."""
    leading_deg = references[0].shifts_deg[main] or 0
    tied = [
        [
            None if shift is None else shift - (one.shifts_deg[main] or 0) + leading_deg
            for shift in one.shifts_deg
        ]
        for one in references
    ]
    return [next((shift for shift in run if shift is not None), None) for run in zip(*tied, strict=True)]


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


def pressure_reference(channel: Channel, runs: list[Run], engine: Engine) -> PhaseReference:
    tdc_deg = firing_tdc_deg(engine, spec_of(channel).cylinder)
    shifts: list[float | None] = []
    for run in runs:
        middle_deg = run.angle_deg[len(run.angle_deg) // 2]
        span_deg = middle_deg + PHASE.pressure_cycles * engine.cycle_deg * np.array([-0.5, 0.5])
        span_s = np.interp(span_deg, run.angle_deg, run.time_s) + channel.delay_s
        start, stop = sample_positions(channel, span_s).clip(0, len(channel)).astype(int).tolist()
        found = find_compressions(channel, start, min(stop, start + 4 * CHUNK))
        peaks_deg = run.angle_at(found.peak_s[found.main])
        if _wrong_spacing(peaks_deg, engine) and _wrong_spacing(run.angle_at(found.peak_s), engine):
            raise WheelMismatchError(
                f"the pressure in '{channel.key}' peaks every {np.diff(peaks_deg).mean():.0f}° of the angle "
                f"that the rig file gives, not every {engine.cycle_deg:.0f}°",
                "Correct teeth or strokes in the rig file",
            )
        peak_deg = _common_deg(peaks_deg, engine.cycle_deg)
        due_deg = (tdc_deg or engine.tdc_deg) + PHASE.peak_after_tdc_deg
        shifts.append(None if peak_deg is None else due_deg - peak_deg)
    return PhaseReference(channel, shifts, tdc_deg is not None)


def _wrong_spacing(peaks_deg: np.ndarray, engine: Engine) -> bool:
    """Whether pressure peaks regularly, but not once a cycle."""
    apart_deg = np.diff(peaks_deg)
    if len(apart_deg) < 3 or np.ptp(apart_deg) > 0.2 * apart_deg.mean():
        return False
    return bool(abs(np.sum(apart_deg - engine.cycle_deg)) > PHASE.peak_tolerance_deg)


def cam_reference(
    channel: Channel, crank: DecodedCrank, engine: Engine, progress: Progress
) -> PhaseReference:
    edges = find_edges(channel, engine.cycle_deg, progress)
    after_deg, tdc_deg = spec_of(channel).tdc_after_mark_deg, firing_tdc_deg(engine, 1)
    due_deg = (tdc_deg or engine.tdc_deg) - (after_deg or 0)
    angles_deg = spec_of(channel).tooth_angles_deg
    marks_deg = [_cam_mark_deg(edges, angles_deg, run, engine.cycle_deg) for run in crank.runs]
    _check_cam_repeat(channel, edges, crank, engine)
    shifts = [None if mark_deg is None else due_deg - mark_deg for mark_deg in marks_deg]
    return PhaseReference(channel, shifts, None not in (after_deg, tdc_deg))


def _check_cam_repeat(channel: Channel, edges: Edges, crank: DecodedCrank, engine: Engine) -> None:
    """Refuse a rig by whose crank angle the cam repeats, but not in one cycle. The speed would be wrong."""
    run = max(crank.runs, key=lambda run: len(run.time_s))
    if crank.reference == AngleReference.TABLE:
        return
    start, stop = run.angle_deg[[0, -1]] / crank.repeat_deg
    repeats = find_repeat(
        [(run.angle_at(edges.rise_s) / crank.repeat_deg, start, stop)], crank.pitch_deg / crank.repeat_deg
    )
    cycles = (repeats or 0) * crank.repeat_deg / engine.cycle_deg
    if repeats and stop - start > 2.5 * repeats and abs(1 / cycles - max(round(1 / cycles), 1)) > 0.02:
        rpm = np.ptp(run.angle_deg) / np.ptp(run.time_s) / 6
        raise WheelMismatchError(
            f"the cam channel '{channel.key}' repeats every {cycles * engine.cycle_deg:.0f}° of the angle that "
            f"the rig file gives, so the speed is {rpm / cycles:,.0f} rpm and not {rpm:,.0f}",
            "Correct the crank channel's teeth, or leave the rig out to have the wheel learned",
        )


def _cam_mark_deg(
    edges: Edges, angles_deg: tuple[float, ...] | None, run: Run, cycle_deg: float
) -> float | None:
    if angles_deg:
        return _common_deg(marks_by_angles(run.angle_at(edges.rise_s), angles_deg, cycle_deg), cycle_deg)
    inside = (edges.fall_s >= run.time_s[0]) & (edges.rise_s < run.time_s[-1])
    rise_deg, fall_deg = run.angle_at(edges.rise_s[inside]), run.angle_at(edges.fall_s[inside])
    if len(rise_deg) < 2:
        return _common_deg(run.angle_at(edges.rise_s), cycle_deg)
    next_cycle = np.searchsorted(rise_deg, rise_deg + cycle_deg - 5) - np.arange(len(rise_deg))
    teeth = int(np.median(next_cycle[: max(np.searchsorted(rise_deg, rise_deg[-1] - cycle_deg), 1)]))
    marks_deg = marks_by_gap(rise_deg, fall_deg, teeth)
    enough = 2 * len(marks_deg) >= (run.angle_deg[-1] - run.angle_deg[0]) / cycle_deg - 2
    return _common_deg(marks_deg, cycle_deg) if enough else None


def _signature_shifts_deg(
    record: Record, runs: list[Run], main: int, base_deg: float, repeat_deg: float
) -> Iterator[float]:
    """For each run, the shift by whole marks from ``base_deg`` that makes it most like the main run.

    The main run takes the shift that looks most like firing. That is a guess, but similar records get the
    same guess, so they can still be compared.
    """
    engine = record.engine
    sensors = record.with_role("vibration", "sound")[:2]
    shifts_deg = np.arange(0, engine.cycle_deg, repeat_deg)
    rolls = np.rint(shifts_deg / PHASE.signature_bin_deg).astype(int)
    signatures = [_signature(run, sensors, base_deg, engine.cycle_deg) for run in runs]
    by_speed = engine.cylinders == 1 or not sensors
    cylinder = None if by_speed or not engine.firing_known else spec_of(sensors[0]).cylinder
    firing_deg = engine.tdc_deg + engine.offset_deg(cylinder or engine.reference_cylinder)
    firing = (
        np.arange(*PHASE.firing_deg, PHASE.signature_bin_deg)
        + firing_deg
        + (PHASE.signature_bin_deg * 4 if by_speed else 0)
    )
    loudness = signatures[main][0 if by_speed else 1]
    best = (
        loudness.take((firing / PHASE.signature_bin_deg).astype(int) - rolls[:, None], mode="wrap")
        .sum(axis=1)
        .argmax()
    )
    template = np.roll(signatures[main], rolls[best], axis=1)
    for n, signature in enumerate(signatures):
        likeness = [np.vdot(np.roll(signature, roll, axis=1), template) for roll in rolls]
        yield base_deg + shifts_deg[best if n == main else np.argmax(likeness)]


def _signature(run: Run, sensors: list[Channel], shift_deg: float, cycle_deg: float) -> np.ndarray:
    """(1 + sensor, bin): the crank's acceleration and each sensor's log power over a mean cycle."""
    bins = round(cycle_deg / PHASE.signature_bin_deg)
    first_deg = np.ceil((run.angle_deg[0] + shift_deg) / PHASE.signature_bin_deg) * PHASE.signature_bin_deg
    cycles = max(int((run.angle_deg[-1] + shift_deg - first_deg) // cycle_deg), 1)
    total = np.zeros((1 + len(sensors), bins))
    for cycle in np.unique(np.linspace(0, cycles - 1, PHASE.signature_cycles).astype(int)):
        bounds_deg = first_deg - shift_deg + cycle * cycle_deg + np.arange(bins + 1) * PHASE.signature_bin_deg
        bounds_s = np.interp(bounds_deg, run.angle_deg, run.time_s)
        taken_s = np.maximum(np.diff(bounds_s), np.finfo(float).eps)
        total[0] -= np.log(np.roll(taken_s, -4) / np.roll(taken_s, 4))
        for row, sensor in enumerate(sensors, 1):
            bounds = sample_positions(sensor, bounds_s + sensor.delay_s).astype(int)
            if bounds[0] >= 0 and bounds[-1] < len(sensor):
                change = np.diff(sensor.read(int(bounds[0]), int(bounds[-1]) + 1)).astype(float)
                power = np.diff(np.r_[0, np.nancumsum(change**2)][bounds - bounds[0]]) / taken_s
                total[row] += np.log(power + 1e-3 * power.mean() + np.finfo(float).tiny)
    total -= total.mean(axis=1, keepdims=True)
    total /= np.linalg.norm(total, axis=1, keepdims=True) + 1e-6
    return np.roll(total, round(first_deg / PHASE.signature_bin_deg), axis=1)


def _join_runs(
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
        if last_deg is not None and lost_cycles < 10:  # After a longer break the cycles cannot be counted.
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

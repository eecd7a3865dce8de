"""Which of a crank signal's marks starts the cycle, from pressure, cam or the engine's own signature."""

from diag_core.engine import Engine
from diag_core.progress import Progress, silent
from diag_core.records.record import Record
from diag_core.signals.crank.joining import joined
from diag_core.signals.crank.signature import signature_shifts_deg
from diag_core.signals.crank.turning import Turning
from diag_core.signals.crank.witnesses import Witness, cam_witness, firing_tdc_deg, pressure_witness
from diag_core.signals.track import AngleTrack

FINEST_MARK_DEG = 30.0
"""Marks closer together cannot be told apart again once the count is lost."""


def settle_phase(record: Record, turning: Turning, progress: Progress = silent) -> AngleTrack:
    """The track on which the reference cylinder fires mid-cycle, as far as the record can show that."""
    engine, runs = record.engine, turning.runs
    main = max(range(len(runs)), key=lambda n: len(runs[n].time_s))
    asked = [pressure_witness(channel, runs, engine) for channel in record.with_role("pressure")]
    if turning.reference != "cam":
        asked += [cam_witness(channel, runs, engine, progress) for channel in record.with_role("cam")]
    witnesses = sorted((w for w in asked if w.shifts_deg[main] is not None), key=lambda w: not w.placed)
    base_deg, doubt = _base_shift(engine, turning, witnesses, main)
    shifts = _shifts(record, turning, witnesses, main, base_deg)
    placed = [witness for witness in witnesses if witness.placed]
    if not doubt and not placed and turning.repeat_deg < engine.cycle_deg:
        doubt = (
            f"TDC is known only to {turning.repeat_deg:g}°, as nothing shows which revolution fires. "
            "A pressure channel would, or a cam channel with tdc_after_mark_deg."
        )
    objections = [] if doubt else [w.objection(main, shifts[main] or 0, engine) for w in placed]
    doubt = doubt or "".join(objections[:1])
    notes = [
        doubt and f"Angles are relative. {doubt}",
        *objections[1:],
        *turning.notes,
        *(
            f"The {w.channel.role} channel '{w.channel.key}' shows nothing that comes once a cycle."
            for w in asked
            if w not in witnesses
        ),
    ]
    time_s, angle_deg, gaps = joined(record, runs, shifts)
    return AngleTrack(
        time_s, angle_deg, turning.reference, not doubt, (*turning.gaps, *gaps), tuple(filter(None, notes))
    )


def _base_shift(engine: Engine, turning: Turning, witnesses: list[Witness], main: int) -> tuple[float, str]:
    """A shift that is right but for whole marks; or a stand-in, and why there is no better."""
    first_deg = firing_tdc_deg(engine, 1)
    if turning.tdc_after_mark_deg is not None:
        doubt = "" if first_deg else "Without firing_order, cylinder 1's TDC does not place the reference's."
        return (first_deg or engine.tdc_deg) - turning.tdc_after_mark_deg, doubt
    for witness in witnesses:
        if witness.placed and witness.channel.role == "cam":
            return witness.shifts_deg[main] or 0, ""
    if turning.reference == "pressure" and witnesses:
        return witnesses[0].shifts_deg[main] or 0, "Pressure alone places TDC only to about 10°."
    if turning.repeat_deg < FINEST_MARK_DEG:
        return 0.0, "The encoder has no index, so nothing marks TDC."
    return first_deg or engine.tdc_deg, "The rig file does not say where TDC is: give tdc_after_mark_deg."


def _shifts(
    record: Record, turning: Turning, witnesses: list[Witness], main: int, base_deg: float
) -> list[float | None]:
    """What to add to each run's angles: ``base_deg`` and whole marks. None where that is not known."""
    runs, repeat_deg = turning.runs, turning.repeat_deg
    if repeat_deg >= record.engine.cycle_deg:
        return [base_deg] * len(runs)
    if repeat_deg < FINEST_MARK_DEG and not any(w.channel.role == "cam" for w in witnesses):
        found: list[float | None] = [None] * len(runs)
        found[main] = witnesses[0].shifts_deg[main] if witnesses else base_deg
    elif witnesses:
        found = _combined(witnesses, main)
    else:
        found = list(signature_shifts_deg(record, runs, main, base_deg, repeat_deg))
    return [
        None if shift is None else base_deg + round((shift - base_deg) / repeat_deg) * repeat_deg
        for shift in found
    ]


def _combined(witnesses: list[Witness], main: int) -> list[float | None]:
    """The first witness's shifts; where it cannot tell, another's, tied to it through the main run."""
    leading_deg = witnesses[0].shifts_deg[main] or 0
    tied = [
        [None if shift is None else shift - (w.shifts_deg[main] or 0) + leading_deg for shift in w.shifts_deg]
        for w in witnesses
    ]
    return [next((shift for shift in run if shift is not None), None) for run in zip(*tied, strict=True)]

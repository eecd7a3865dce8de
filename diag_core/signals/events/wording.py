"""The measured events in words, and as rows for a reader."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from diag_core.engine import VALVES, valve_timing_deg, wrap_deg
from diag_core.signals.events.matching import SEATINGS
from diag_core.signals.events.settings import TOLERANCES

if TYPE_CHECKING:
    from diag_core.signals.events.detection import RecordImpacts
    from diag_core.signals.events.results import EventAnalysis, MeasuredEvent

SUBJECTS = {
    "EVS": "exhaust valve seats",
    "IVS": "intake valve seats",
    "PRS": "piston reversal is",
    "CS": "combustion shock is",
}
FINDINGS_TOLD = 3
"""How many findings the answer names before it only counts them."""


def describe_events(analysis: EventAnalysis) -> str:
    """The answer, in a sentence or a few, and then anything that is wrong with the baselines."""
    return " ".join([_answer(analysis), *_baseline_faults(analysis)])


def _baseline_faults(analysis: EventAnalysis) -> Iterator[str]:
    used = {baseline.cycles.record.name for baseline in analysis.baselines}
    for name, label in analysis.labelled_faulty:
        yield f"The baseline {name} is labelled '{label}', not healthy{'' if name in used else ', and is left out'}."
    odd = [(row, baseline) for row in analysis.events for baseline in row.odd_baselines]
    for row, baseline in sorted(odd, key=lambda pair: -abs(pair[1].departure_deg))[:FINDINGS_TOLD]:
        size = f"{abs(baseline.departure_deg):.1f}° {'later' if baseline.departure_deg > 0 else 'earlier'}"
        why = "" if baseline.outvoted else " as the further from the rig's timing"
        outcome = f"and is left out for it{why}" if baseline.left_out else "which widens the interval"
        yield f"The baselines disagree: {baseline.name} has {row.label} {size}, {outcome}."


def _answer(analysis: EventAnalysis) -> str:
    rows = analysis.events
    found = sum(row.found for row in rows)
    if told := analysis.findings:
        more = len(told) - FINDINGS_TOLD
        return " ".join(
            [*map(_describe_change, told[:FINDINGS_TOLD]), *[f"{more} more changed."] * (more > 0)]
        )
    if not found:
        return f"None of the {len(rows)} events stands out from the background."
    if analysis.baselines:
        return f"No event differs significantly from the baseline; {found} of {len(rows)} were found."
    cycle_deg = analysis.impacts.cycles.engine.cycle_deg
    late = [
        (wrap_deg(row.place_deg - row.due_deg, cycle_deg), row.label)
        for row in rows
        if row.found and row.event in SEATINGS
    ]
    late_deg, label = max(late, key=lambda pair: abs(pair[0]), default=(0.0, ""))
    side = "after" if late_deg > 0 else "before"
    furthest = f" The seating furthest from the rig's timing is {label}, {abs(late_deg):.1f}° {side} it."
    return f"{found} of {len(rows)} events were found.{furthest * bool(late)} A healthy baseline would judge them."


def _describe_change(row: MeasuredEvent) -> str:
    parts = []
    if row.shift_significant and row.shift_deg:
        side = "late" if row.shift_deg > 0 else "early"
        parts.append(f"{abs(row.shift_deg):.1f} ± {row.shift_interval_deg:.1f}° {side}")
    if row.level_significant and row.level_change_db:
        side = "louder" if row.level_change_db > 0 else "quieter"
        parts.append(f"{abs(row.level_change_db):.0f} ± {row.level_interval_db:.0f} dB {side}")
    doubt = f" (or it is {' or '.join(row.coincides_with)})" if row.coincides_with else ""
    subject = SUBJECTS[row.event] if row.found else f"{row.event} is no longer found: its place is"
    return f"Cylinder {row.cylinder}'s {subject} {' and '.join(parts)}{doubt}."


def remark(row: MeasuredEvent) -> str:
    """Why an event is not found or not judged. Empty where there is nothing to say."""
    if row.disturbed_by:
        return f"not judged: {' and '.join(row.disturbed_by)} moved onto it or off it"
    if row.found:
        new = row.shift_deg is not None and row.baseline_deg is None
        return "not in the baseline: the shift is from where it is due" if new else ""
    if row.level_significant:
        return "not found, though the baseline has it"
    if row.masked_by:
        return f"not found: {' and '.join(row.masked_by)} may hide it"
    return "not found above the background"


def event_rows(analysis: EventAnalysis) -> list[dict[str, object]]:
    """A row for each event, with headings for a reader."""

    def rounded(value: float | None, digits: int) -> float | None:
        return None if value is None else round(float(value), digits) + 0.0

    rows: list[dict[str, object]] = []
    for row in analysis.events:
        changes = {
            "Shift (°)": rounded(row.shift_deg, 2),
            "± (°)": rounded(row.shift_interval_deg, 2),
            "Change (dB)": rounded(row.level_change_db, 1),
            "± (dB)": rounded(row.level_interval_db, 1),
            "Significant": row.significant,
        }
        together = f"cannot be told from {' or '.join(row.coincides_with)}" * bool(row.coincides_with)
        rows.append(
            {
                "Event": row.event,
                "Cylinder": row.cylinder,
                "Due (°)": rounded(row.due_deg, 1),
                "Angle (°)": rounded(row.angle_deg, 1),
                "Scatter (°)": rounded(row.scatter_deg, 2),
                "Level (dB)": rounded(row.level_db, 1),
                **(changes if analysis.baselines else {}),
                "Channel": row.channel,
                "Remark": "; ".join(filter(None, (row.remark, together))),
            }
        )
    return rows


def event_notes(analysis: EventAnalysis) -> Iterator[str]:
    """What a reader must know to trust the rows."""
    cycles, read = analysis.impacts.cycles, len(analysis.impacts.sensors[0].cycles)
    engine = cycles.engine
    which = f"{read} cycles" if read == len(cycles) else f"a sample of {read} of {len(cycles):,} cycles"
    yield (
        f"Measured over {which} at {cycles.mean_rpm:.0f} rpm. An angle is where the event starts to reach "
        "the sensor, so a far cylinder's is a little late. Levels are dB re 1 of the channel's unit."
    )
    yield from _left_out(analysis.impacts)
    untimed = [valve for valve in VALVES if valve_timing_deg(engine, valve)[1] is None]
    if untimed and engine.strokes == 4:
        yield f"The rig lacks {' and '.join(untimed)} valve timing: add it to measure their seating."
    if not engine.firing_known:
        yield f"Without firing_order in the rig, only cylinder {engine.reference_cylinder} is measured."
    if together := {
        " and ".join(sorted({r.label, *r.coincides_with})) for r in analysis.events if r.coincides_with
    }:
        yield (
            f"These coincide and cannot be told apart: {'; '.join(sorted(together))}. A shared impact takes "
            "the name of the sensor's own cylinder, else of the event due nearest."
        )
    if analysis.baselines:
        yield from _baseline_notes(analysis)


def _left_out(impacts: RecordImpacts) -> list[str]:
    return [f"Left out: {error.reason}" for error in impacts.left_out]


def _baseline_notes(analysis: EventAnalysis) -> Iterator[str]:
    count, cycles = len(analysis.baselines), analysis.impacts.cycles
    scatter = f"these {count} baselines' own scatter and " * (count > 1) + "a remounted sensor"
    yield (
        f"The intervals allow for {scatter}, and hold all together at 95%. The gain and the small delay "
        "that all seatings share are removed. Later is positive."
    )
    yield (
        "Load moves PRS and CS, so they count only where a cylinder departs from the others."
        if cycles.engine.cylinders > 2 and cycles.engine.firing_known
        else "Load moves PRS and CS, and there are too few cylinders to tell that from a fault: they are not judged."
    )
    for baseline in analysis.baselines:
        name, rpm = baseline.cycles.record.name, baseline.cycles.mean_rpm
        if abs(rpm / cycles.mean_rpm - 1) > TOLERANCES.other_speed:
            yield f"{name} ran at {rpm:.0f} rpm, which widens the intervals."
        if baseline.cycles.track.anchored:
            yield f"{name} has no TDC of its own, and was anchored to this record."
        yield from (
            f"{name}: {note}" for note in _left_out(baseline) if note not in _left_out(analysis.impacts)
        )
    if analysis.valves_moved_together:
        yield "Intake and exhaust valves moved together: check the cam's timing, and the crank sensor's TDC."

"""What events do to each other: coincide, hide one another, or spoil a comparison by moving."""

from collections.abc import Sequence
from dataclasses import replace

from diag_core.engine import wrap_deg
from diag_core.signals.cycles import Cycles
from diag_core.signals.events.naming import SEATINGS
from diag_core.signals.events.rows import MeasuredEvent

APART_DEG, APART_S = 3.0, 0.3e-3
"""Two impacts are told apart only if both of these lie between them."""
RINGING_S = 3e-3
"""How long an impact's ringing can hide or bend another's edge."""


def among_neighbours(rows: Sequence[MeasuredEvent], cycles: Cycles) -> tuple[MeasuredEvent, ...]:
    """``rows`` with their coincidences and remarks. A change that a moved neighbour may have caused, by
    covering or uncovering the event, is not significant."""
    apart_deg = max(APART_DEG, 6 * cycles.mean_rpm * APART_S)
    ringing_deg = 6 * cycles.mean_rpm * RINGING_S

    def after_deg(angle_deg: float, other_deg: float) -> float:
        return wrap_deg(angle_deg - other_deg, cycles.engine.cycle_deg)

    def covers(other_deg: float | None, row: MeasuredEvent) -> bool:
        lasts_deg = 12 if row.event == "CS" else 0
        return other_deg is not None and (
            -apart_deg - lasts_deg < after_deg(row.place_deg, other_deg) < ringing_deg
        )

    done = []
    for row in rows:
        others = [other for other in rows if other is not row]
        together = [
            other.label
            for other in others
            if other.cylinder != row.cylinder and abs(after_deg(row.place_deg, other.place_deg)) < apart_deg
        ]
        movers = [
            other.label
            for other in others
            if _outranks(other, row) and (covers(other.angle_deg, row) or covers(other.baseline_deg, row))
        ]
        hiders = [other.label for other in others if covers(other.angle_deg, row)]
        row = replace(row, coincides_with=tuple(together))
        if movers and row.significant:
            remark = f"not judged: {' and '.join(movers)} moved onto it or off it"
            done.append(replace(row, shift_significant=False, level_significant=False, remark=remark))
        else:
            done.append(replace(row, remark=_remark(row, hiders)))
    return tuple(done)


def _outranks(other: MeasuredEvent, row: MeasuredEvent) -> bool:
    """Whether ``other`` is a seating that has moved, and further than ``row`` has."""
    further = abs(other.shift_deg or 0) > abs(row.shift_deg or 0)
    return other.event in SEATINGS and other.shift_significant and (further or row.event not in SEATINGS)


def _remark(row: MeasuredEvent, hiders: Sequence[str]) -> str:
    if row.found:
        unheard = row.shift_deg is not None and row.baseline_deg is None
        return "not in the baseline: the shift is from where it is due" if unheard else ""
    if row.level_significant:
        return "not found, though the baseline has it"
    return f"not found: {' and '.join(hiders)} may hide it" if hiders else "not found above the background"

"""Valve lift tables, in whatever unit and angle convention they were written."""

from pathlib import Path

import numpy as np

from diag_core.engine import Valve
from diag_core.errors import CrankscopeError, about
from diag_core.records.reading import read_record
from diag_core.records.record import Channel
from diag_core.records.time_axis import is_called_angle
from diag_core.records.units import factor, unit_in_name

MAX_ROWS = 100_000
PLAUSIBLE_MM = (1.0, 200.0)
"""The greatest lift of any valve, from a model engine's to a ship's."""
_LIKELY = {"m": (0.001, 0.1), "mm": (2.0, 100.0)}
"""A peak in one of these ranges shows the unit. One between them could be in inches or centimetres."""


def read_lift_table(
    path: str | Path,
    firing_tdc_deg: float | None = None,
    *,
    valve: Valve | None = None,
    unit: str | None = None,
    cycle_deg: float = 720.0,
) -> list[tuple[float, float]]:
    """The (angle_deg, lift_mm) pairs of a table of crank angle and lift, as a rig file takes them.

    ``firing_tdc_deg`` is where the table has its firing TDC; by default, in the middle of the cycle, as the
    result has. ``unit`` outranks the file's; with neither, metres and millimetres are told by their size.
    ``valve`` picks the column by its name where there are several.
    """
    record = read_record(path)
    with about(path):
        columns = sorted([*record.channels, *filter(None, [record.counter])], key=lambda c: c.column)
        angle = next((column for column in columns if is_called_angle(column)), columns[0])
        lifts = [column for column in columns if column is not angle and column is not record.counter]
        lift = _lift_column(lifts, valve)
        if len(lift) != len(angle) or not 3 <= len(lift) <= MAX_ROWS:
            raise CrankscopeError(
                f"the table has {len(lift):,} rows", f"Give 3 to {MAX_ROWS:,} of angle and lift"
            )
        rows = np.column_stack([_angle_deg(angle), lift.read()])
        if (gaps := np.flatnonzero(~np.isfinite(rows).all(axis=1))).size:
            raise CrankscopeError(
                f"row {gaps[0] + 1} of the numbers has a gap", "Fill it, with 0 for a shut valve"
            )
        if not 20 <= np.ptp(rows[:, 0]) <= cycle_deg + 1:
            raise CrankscopeError(
                "the first column is not the crank angle over at most one cycle",
                "Give angle in degrees, then lift",
            )
        if -float(rows[:, 1].min()) > rows[:, 1].max():
            raise CrankscopeError(
                "the lift is mostly negative", "Give it as positive, with 0 for a shut valve"
            )
        peak = float(rows[:, 1].max())
        lift_mm = rows[:, 1] * _mm_per_unit(unit or lift.unit or unit_in_name(lift.key, "mm"), peak)
    shift_deg = 0.0 if firing_tdc_deg is None else cycle_deg / 2 - firing_tdc_deg
    angle_deg, first = np.unique(np.round(rows[:, 0] + shift_deg, 6) % cycle_deg, return_index=True)
    return list(zip(angle_deg.round(6).tolist(), lift_mm[first].round(6).tolist(), strict=True))


def _lift_column(lifts: list[Channel], valve: Valve | None) -> Channel:
    names = {"intake": ("intake", "inlet", "einlass"), "exhaust": ("exh", "outlet", "auslass")}
    if not lifts:
        raise CrankscopeError(
            "no column of lift was found", "Give plain numbers, with the unit in the heading only"
        )
    for words in ((), names[valve] if valve else (), ("lift", "hub")):
        found = [lift for lift in lifts if not words or any(word in lift.key.casefold() for word in words)]
        if len(found) == 1:
            return found[0]
    raise CrankscopeError(
        f"the table has {len(lifts)} columns after the angle",
        "Keep one column of lift, or name them 'intake' and 'exhaust'",
    )


def _angle_deg(angle: Channel) -> np.ndarray:
    if "cam" in f"{angle.key} {angle.unit}".casefold():
        raise CrankscopeError(f"'{angle.key}' is a cam angle", "Give crank angles, which are twice as large")
    return angle.read().astype(np.float64) * (
        factor(angle.unit or unit_in_name(angle.key, "deg"), "deg") or 1
    )


def _mm_per_unit(unit: str, peak: float) -> float:
    unit = unit or next((name for name, (low, high) in _LIKELY.items() if low <= peak <= high), "")
    scale = factor(unit, "mm")
    if scale is None or not PLAUSIBLE_MM[0] <= peak * scale <= PLAUSIBLE_MM[1]:
        raise CrankscopeError(
            f"the lift peaks at {peak:g} {unit}".strip()
            + (", as no valve does" if unit else ", in no stated unit"),
            "Name the unit in the heading, such as 'lift [mm]'; it may be mm, m, cm or in",
        )
    return scale

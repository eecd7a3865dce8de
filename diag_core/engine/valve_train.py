"""Valve lift and timing, from a lift table or from opening and closing angles."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from diag_core.engine.spec import Engine, Valve

SEATED_FRACTION = 0.01
"""A valve in a lift table counts as seated below this part of its greatest lift."""


@dataclass(frozen=True)
class LiftCurve:
    """Lift at each angle asked for: in mm from a table, or from 0 to 1 (unit "") from timing alone."""

    lift: np.ndarray
    unit: str


def valve_timing_deg(engine: Engine, valve: Valve) -> tuple[float | None, float | None]:
    """Where a valve opens and closes in its cylinder's own angle. Stated angles outrank a table's."""
    opens = getattr(engine.valves, f"{valve}_open_deg")
    closes = getattr(engine.valves, f"{valve}_close_deg")
    if getattr(engine.valves, f"{valve}_lift_mm") and None in (opens, closes):
        angle = np.arange(0, engine.cycle_deg, 0.1)
        lift = _table_lift_mm(engine, valve, angle)
        peak = int(lift.argmax())
        seated = np.flatnonzero(np.roll(lift, -peak) <= SEATED_FRACTION * lift[peak])
        if seated.size:
            opens = round(0.1 * int(peak + seated[-1]), 1) if opens is None else opens
            closes = round(0.1 * int(peak + seated[0]), 1) if closes is None else closes
    return (
        None if opens is None else opens % engine.cycle_deg,
        None if closes is None else closes % engine.cycle_deg,
    )


def valve_lift(
    engine: Engine, valve: Valve, angle_deg: ArrayLike, cylinder: int | None = None
) -> LiftCurve | None:
    """A cylinder's valve lift at a record's angles, or None where the rig says too little.

    From timing alone the curve is a raised cosine: it shows when the valve is open, not the cam's shape.
    """
    own_deg = np.asarray(angle_deg) - engine.offset_deg(cylinder or engine.reference_cylinder)
    if getattr(engine.valves, f"{valve}_lift_mm"):
        return LiftCurve(_table_lift_mm(engine, valve, own_deg), "mm")
    opens, closes = valve_timing_deg(engine, valve)
    if opens is None or closes is None or opens == closes:
        return None
    part = (own_deg - opens) % engine.cycle_deg / ((closes - opens) % engine.cycle_deg)
    return LiftCurve(np.where(part < 1, np.sin(np.pi * part) ** 2, 0.0), "")


def _table_lift_mm(engine: Engine, valve: Valve, own_deg: np.ndarray) -> np.ndarray:
    angle, lift = np.array(getattr(engine.valves, f"{valve}_lift_mm")).T
    return np.interp(own_deg, angle, lift, period=engine.cycle_deg)

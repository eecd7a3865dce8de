"""Valve lift and timing, and the schedule of when each cylinder's events are due."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from diag_core.engine.spec import Engine, Valve

SEATED_FRACTION = 0.01
"""A valve in a lift table counts as seated below this fraction of its greatest lift."""

GAP_STEPS, RAMP_FRACTION = 5, 0.1
"""Tables often leave out the angles at which the valve is shut, and stop on its ramp. Across a gap of this many
usual steps, between two lifts below this fraction of the greatest, the valve is shut."""

Angles = TypeVar("Angles", float, np.ndarray)

EVENT_NAMES = {
    "EVS": "exhaust-valve seating",
    "IVS": "intake-valve seating",
    "PRS": "piston reversal",
    "CS": "combustion shock",
}

COMBUSTION_AFTER_TDC_DEG = 6.0
"""Where pressure usually rises fastest."""

WINDOWS_DEG = {"EVS": (-12.0, 18.0), "IVS": (-12.0, 18.0), "PRS": (-8.0, 3.0), "CS": (-3.0, 18.0)}
"""Each event's fixed window around its due angle. It is longer after that angle, to hold the ring-down."""


@dataclass(frozen=True)
class LiftCurve:
    """Lift at each angle asked for: in mm from a table, or from 0 to 1 (unit "") from timing alone."""

    lift: np.ndarray
    unit: str


def valve_timing_deg(engine: Engine, valve: Valve) -> tuple[float | None, float | None]:
    """Where a valve opens and closes, in its cylinder's own angle. A lift table gives any angle not stated."""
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
    order = np.argsort(angle % engine.cycle_deg, kind="stable")
    angle, lift = angle[order] % engine.cycle_deg, lift[order]
    steps = np.diff(angle, append=angle[0] + engine.cycle_deg)
    usual = np.median(steps)
    shut = (steps > GAP_STEPS * usual) & (np.maximum(lift, np.roll(lift, -1)) < RAMP_FRACTION * lift.max())
    seats = np.r_[angle[shut] + usual, (angle + steps)[shut] - usual]
    return np.interp(own_deg, np.r_[angle, seats], np.r_[lift, 0 * seats], period=engine.cycle_deg)


@dataclass(frozen=True)
class Event:
    """One event of one cylinder, due at ``angle_deg`` of the record's cycle."""

    name: str
    cylinder: int
    angle_deg: float

    @property
    def window_deg(self) -> tuple[float, float]:
        """The window's start and end, which may lie beyond either end of the cycle."""
        before, after = WINDOWS_DEG[self.name]
        return self.angle_deg + before, self.angle_deg + after


def event_schedule(engine: Engine, cylinder: int | None = None) -> list[Event]:
    """The events of one cylinder or of all, in order of angle.

    Valve events need valve timing, and cylinders other than the reference need the firing order: what
    the rig cannot place is left out.
    """
    own_deg = {
        "EVS": valve_timing_deg(engine, "exhaust")[1],
        "IVS": valve_timing_deg(engine, "intake")[1],
        "PRS": engine.tdc_deg,
        "CS": engine.tdc_deg + COMBUSTION_AFTER_TDC_DEG,
    }
    placed = engine.cylinder_numbers if engine.firing_known else [engine.reference_cylinder]
    events = [
        Event(name, number, (angle + engine.offset_deg(number)) % engine.cycle_deg)
        for number in placed
        for name, angle in own_deg.items()
        if angle is not None and cylinder in (None, number)
    ]
    return sorted(events, key=lambda event: event.angle_deg)


def wrap_deg(difference_deg: Angles, cycle_deg: float) -> Angles:
    """A difference of angles, taken the short way round the cycle."""
    return (difference_deg + cycle_deg / 2) % cycle_deg - cycle_deg / 2

"""When each cylinder's events are due."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from diag_core.engine.spec import Engine
from diag_core.engine.valve_train import valve_timing_deg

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
"""Each event's fixed window around its due angle; longer after it, for the ring-down."""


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

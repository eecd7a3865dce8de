"""The engine and its rig file: geometry, valve train, event schedule and presets."""

from diag_core.engine.rig import (
    ROLES,
    SPEED_OF_SOUND_M_S,
    ChannelSpec,
    Rig,
    Role,
    load_rig,
    parse_rig,
    rig_to_toml,
    save_rig,
)
from diag_core.engine.spec import PRESETS, VALVES, Engine, Valve, Valves
from diag_core.engine.timing import (
    EVENT_NAMES,
    Event,
    LiftCurve,
    event_schedule,
    valve_lift,
    valve_timing_deg,
    wrap_deg,
)

__all__ = [
    "EVENT_NAMES",
    "PRESETS",
    "ROLES",
    "SPEED_OF_SOUND_M_S",
    "VALVES",
    "ChannelSpec",
    "Engine",
    "Event",
    "LiftCurve",
    "Rig",
    "Role",
    "Valve",
    "Valves",
    "event_schedule",
    "load_rig",
    "parse_rig",
    "rig_to_toml",
    "save_rig",
    "valve_lift",
    "valve_timing_deg",
    "wrap_deg",
]

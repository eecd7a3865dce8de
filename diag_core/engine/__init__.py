"""The engine and its rig file: geometry, valve train, event schedule and presets."""

from diag_core.engine.channels import ROLES, ChannelSpec, Role
from diag_core.engine.presets import PRESETS
from diag_core.engine.rig import Rig, load_rig, parse_rig, rig_to_toml, save_rig
from diag_core.engine.schedule import EVENT_NAMES, Event, event_schedule, wrap_deg
from diag_core.engine.spec import VALVES, Engine, Valve, Valves
from diag_core.engine.valve_train import LiftCurve, valve_lift, valve_timing_deg

__all__ = [
    "EVENT_NAMES",
    "PRESETS",
    "ROLES",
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

"""Valve seating, piston reversal and combustion shock, measured in the envelope and against a baseline."""

from diag_core.signals.events.analysis import (
    MAX_BASELINES,
    EventAnalysis,
    analyse_events,
    check_baselines,
    compare_surveys,
    same_sensor,
)
from diag_core.signals.events.naming import SEATINGS
from diag_core.signals.events.onsets import Hearing, Survey, survey
from diag_core.signals.events.rows import MeasuredEvent
from diag_core.signals.events.wording import describe_events, event_notes, event_rows, findings

__all__ = [
    "MAX_BASELINES",
    "SEATINGS",
    "EventAnalysis",
    "Hearing",
    "MeasuredEvent",
    "Survey",
    "analyse_events",
    "check_baselines",
    "compare_surveys",
    "describe_events",
    "event_notes",
    "event_rows",
    "findings",
    "same_sensor",
    "survey",
]

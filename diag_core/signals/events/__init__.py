"""Valve seating, piston reversal and combustion shock, measured in the envelope and against a baseline.

The stages are `detection` (with `edges`), `matching`, `comparison` and `analysis`. Their constants are in
`settings`, and `wording` turns the `results` into sentences.
"""

from diag_core.signals.events.analysis import (
    MAX_BASELINES,
    analyse_events,
    check_baselines,
    compare_impacts,
    findings,
    same_sensor,
)
from diag_core.signals.events.detection import RecordImpacts, SensorImpacts, detect_impacts
from diag_core.signals.events.edges import mean_envelope_shift_deg
from diag_core.signals.events.matching import SEATINGS
from diag_core.signals.events.results import EventAnalysis, MeasuredEvent
from diag_core.signals.events.wording import describe_events, event_notes, event_rows

__all__ = [
    "MAX_BASELINES",
    "SEATINGS",
    "EventAnalysis",
    "MeasuredEvent",
    "RecordImpacts",
    "SensorImpacts",
    "analyse_events",
    "check_baselines",
    "compare_impacts",
    "describe_events",
    "detect_impacts",
    "event_notes",
    "event_rows",
    "findings",
    "mean_envelope_shift_deg",
    "same_sensor",
]

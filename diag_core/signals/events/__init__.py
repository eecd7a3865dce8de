"""Valve seating, piston reversal and combustion shock, measured in the envelope and against a baseline."""

from diag_core.signals.events.analysis import EventAnalysis, analyse_events, compare_surveys
from diag_core.signals.events.onsets import Survey, survey
from diag_core.signals.events.rows import MeasuredEvent

__all__ = ["EventAnalysis", "MeasuredEvent", "Survey", "analyse_events", "compare_surveys", "survey"]

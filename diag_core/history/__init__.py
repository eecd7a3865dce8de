"""An engine's history: every indicator over time, against limits.

`operating_points` says which records can be compared, `control_limits` learns from the healthy ones, and `trend`
judges each record. `logbook` holds what the user has said about the engine.
"""

from diag_core.history.logbook import Limit, Logbook, LogNote
from diag_core.history.trend import Alarm, History, engine_histories

__all__ = ["Alarm", "History", "Limit", "LogNote", "Logbook", "engine_histories"]

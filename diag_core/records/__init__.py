"""Records, and one reader a format."""

from diag_core.records.record import SIMULATED_MARK, Channel, Record

__all__ = ["SIMULATED_MARK", "Channel", "Record"]

"""Crank angle from vibration or sound alone."""

from diag_core.signals.tracking.tracker import track_signal

__all__ = ["track_signal"]

"""Tacholess order tracking: crank angle from vibration or sound alone."""

from diag_core.signals.tacholess.tracker import track_tacholess

__all__ = ["track_tacholess"]

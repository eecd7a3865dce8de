"""Tacholess order tracking: crank angle from vibration or sound alone."""

from diag_core.signals.tacholess.tracker import FollowedEngine, follow_engine, track_tacholess

__all__ = ["FollowedEngine", "follow_engine", "track_tacholess"]

"""The health check, which needs no training and no rig. Checks are registered as `registry` describes."""

from diag_core.health.registry import Check, Finding, Outcome, Picture, Series, checks
from diag_core.health.result import Health, check_health

__all__ = ["Check", "Finding", "Health", "Outcome", "Picture", "Series", "check_health", "checks"]

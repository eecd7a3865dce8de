"""The health check, which needs no training and no rig. Each module beside `registry` and `result` is one check."""

from diag_core.health.registry import Check, Finding, Outcome, Picture, Series, checks
from diag_core.health.result import Health, check_health

__all__ = ["Check", "Finding", "Health", "Outcome", "Picture", "Series", "check_health", "checks"]

"""Misfire from sound."""

from diag_core.health.registry import Finding, Outcome, checks
from diag_core.indicators import Subject
from diag_core.indicators.balance import HALF_ORDER, firing_balance

LIMIT_DB = -10.0
"""One cylinder of four that gives under 40% of its pulse. A dead one gives -4.8 dB."""


@checks("Misfire, from sound", "misfire")
def check_sound(subject: Subject) -> Outcome:
    level = subject.analysis(firing_balance).level
    message = "A cylinder misfires: one pulse of every cycle is weak or missing."
    findings = (Finding("misfire", "fault", message, {HALF_ORDER.key: level.db}),)
    summary = f"The half-order level is {level.db:.0f} dB. The limit is {LIMIT_DB:g} dB."
    return Outcome(summary, findings if level.exceeds(LIMIT_DB) else ())

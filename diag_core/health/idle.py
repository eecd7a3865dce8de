"""Whether the idle hunts or surges."""

import numpy as np

from diag_core.health.registry import Finding, Outcome, Picture, Series, checks
from diag_core.indicators import Subject
from diag_core.indicators.steady_running import IDLE_VARIATION, idle_variation_pct, steady_running

LIMIT_PCT = 2.0
"""A swing of about 25 rpm either way at idle, which is heard, and seen on the rev counter."""


@checks("Idle stability", "unsteady")
def check_idle(subject: Subject) -> Outcome:
    variation_pct = idle_variation_pct(subject)
    cycles, idle = subject.cycles, subject.analysis(steady_running).idle
    findings = []
    if variation_pct > LIMIT_PCT:
        low_rpm, high_rpm = map(float, np.percentile(idle.rpm, [5, 95]))
        message = (
            f"The speed is unsteady: it swings between {low_rpm:.0f} and {high_rpm:.0f} rpm. If the throttle "
            "was still, look for an air leak, a dirty throttle or idle valve, or a misfire."
        )
        values = {IDLE_VARIATION.key: variation_pct, "low_rpm": low_rpm, "high_rpm": high_rpm}
        findings.append(Finding("unsteady", "fault", message, values))
    series = (
        Series("Every cycle", cycles.start_s, cycles.rpm, "points"),
        Series("The stretch that was measured", idle.start_s, idle.rpm, stands_out=bool(findings)),
    )
    return Outcome(
        f"The speed varies by {variation_pct:.1f}% about {idle.mean_rpm:.0f} rpm. The limit is {LIMIT_PCT:g}%.",
        tuple(findings),
        (Picture("Time (s)", "Speed (rpm)", series),),
    )

"""Misfires, stroke by stroke, from crank speed."""

import numpy as np

from diag_core.health.compression import LETTERS
from diag_core.health.misfire import ADVICE
from diag_core.health.registry import Finding, Outcome, Picture, Series, checks
from diag_core.indicators import Subject
from diag_core.indicators.workshop import contributions_of
from diag_core.signals.instantaneous_speed import Contributions
from diag_core.signals.synchronous import spread_evenly
from diag_core.words import listed

STEADY_SHARE = 0.9
"""A cylinder that misfires in fewer of its cycles does so intermittently."""
DRAWN_CYCLES = 1000


@checks("Misfire, from crank speed", "misfire")
def check_crank_speed(subject: Subject) -> Outcome:
    found = subject.analysis(contributions_of)
    misfires = found.misfires
    findings = []
    for place in np.flatnonzero(misfires.misfiring).tolist():
        count, times_s = int(misfires.counts[place]), found.start_s[misfires.misfired[:, place]]
        values = {
            "intermittent": count < STEADY_SHARE * misfires.cycles,
            "misfires": count,
            "cycles": misfires.cycles,
            "start_s": float(times_s[0]),
            "stop_s": float(times_s[-1]),
        }
        message = f"{misfire_sentence(found, place)} {ADVICE}"
        findings.append(Finding("misfire", "fault", message, values, found.cylinders[place]))
    drawn = spread_evenly(len(found.start_s), DRAWN_CYCLES)
    strokes = tuple(
        Series(f"Cylinder {name}", found.start_s[drawn], misfires.shortfall[drawn, place], "points")
        for place, name in enumerate(found.cylinders)
    )
    gains = Series("Mean", [f"Cylinder {name}" for name in found.cylinders], found.mean_rpm, "bars")
    lettered = [LETTERS] * isinstance(found.cylinders[0], str)
    return Outcome(
        " ".join([count_sentence(found), balance_sentence(found), *lettered]),
        tuple(findings),
        (
            Picture("Time (s)", "Work lacking (1 is a misfire)", strokes, limit=1.0),
            Picture("In firing order", "Speed gain over the average (rpm)", (gains,)),
        ),
    )


def misfire_sentence(found: Contributions, place: int) -> str:
    misfires = found.misfires
    times_s = found.start_s[misfires.misfired[:, place]]
    return (
        f"Cylinder {found.cylinders[place]} misfires in {len(times_s):,} of {misfires.cycles:,} cycles, between "
        f"{times_s[0]:.1f} and {times_s[-1]:.1f} s: the crank slows in its power stroke."
    )


def count_sentence(found: Contributions) -> str:
    misfires = found.misfires
    count, strokes = int(misfires.counts.sum()), misfires.cycles * len(found.cylinders)
    few = ", too few in any one cylinder to tell from jolts" * bool(count and not misfires.misfiring.any())
    return f"Of {strokes:,} power strokes, {count or 'none'} failed{few}."


def balance_sentence(found: Contributions) -> str:
    if not found.weak.any():
        return "No cylinder usually contributes less than the others, beyond their scatter."
    names = list(map(str, sorted(np.array(found.cylinders)[found.weak].tolist())))
    weakest = np.where(found.weak, found.mean_rpm, np.inf).argmin()
    subject = f"Cylinder {names[0]} contributes least: its power stroke adds"
    if len(names) > 1:
        subject = f"Cylinders {listed(names)} contribute least: they add up to"
    return f"{subject} {-found.mean_rpm[weakest]:.1f} ± {found.error_rpm[weakest]:.1f} rpm less than the average."

"""How the engine was running: its speed, and how evenly it turned."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diag_core.errors import MissingSettingError
from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.signals import cylinder_contributions, sample_cycles, speed_ripple

MEAN_SPEED = Indicator("mean_rpm", "Mean speed", "rpm", "operating", repeatability_pct=2.0)
"""Its repeatability is that of an idle."""


@measures(MEAN_SPEED)
def _speed(subject: Subject) -> Iterator[Reading]:
    cycles = subject.cycles
    if not cycles.track.clocked:
        raise MissingSettingError("the record has no clock, so no speed", "Add rpm under [engine]")
    each = Reading.of_cycles(MEAN_SPEED.key, cycles.rpm.round(6))  # so that a stated speed has no scatter
    yield replace(each, value=round(cycles.mean_rpm, 6))


@measures(Indicator("speed_ripple_rpm", "Speed ripple, RMS", "rpm", "operating", "higher", 0.1, None, 3.0))
def _ripple(subject: Subject) -> Iterator[Reading]:
    _require_crank(subject)
    each = Reading.of_cycles("speed_ripple_rpm", speed_ripple(sample_cycles(subject.cycles)).rpm.std(axis=1))
    yield Reading(each.key, each.value, None, each.standard_error)


@measures(
    Indicator("speed_gain_rpm", "Speed gain over the average cylinder", "rpm", "operating", "lower", 0.3)
)
def _balance(subject: Subject) -> Iterator[Reading]:
    _require_crank(subject)
    if subject.wired.engine.cylinders == 1:
        raise MissingSettingError("a single cylinder has no balance", "Use its IMEP or its speed ripple")
    found = cylinder_contributions(subject.cycles)
    for cylinder, gain, error in zip(found.cylinders, found.mean_rpm, found.error_rpm, strict=True):
        yield Reading("speed_gain_rpm", float(gain), cylinder, float(np.nan_to_num(error)))


def _require_crank(subject: Subject) -> None:
    if not subject.wired.with_role("crank"):
        raise MissingSettingError(
            "speed within a cycle needs an encoder or a toothed wheel", "Give it the role 'crank'"
        )

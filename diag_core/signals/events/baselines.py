"""Finding the baselines that disagree with the others about a valve, since they would hide a fault in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from diag_core.engine import Event, wrap_deg
from diag_core.signals.events.comparison import Change, Difference
from diag_core.signals.events.detection import SensorImpacts
from diag_core.signals.events.matching import SEATINGS
from diag_core.signals.events.settings import MATCHING

CLEAR_GAP = 2.0
"""In intervals. A baseline that is nearer than this to the majority is part of their scatter."""


@dataclass(frozen=True, eq=False)
class AgainstBaseline:
    """One event of the record against one baseline."""

    baseline: SensorImpacts
    difference: Difference
    shift: Change
    level: Change


@dataclass(frozen=True)
class OddBaseline:
    """A baseline that disagrees with the others about one event."""

    name: str
    departure_deg: float
    """How much later than the others it has the event."""
    outvoted: bool
    """Whether most baselines agree with each other. If not, those nearest the rig's timing count as the others."""
    left_out: bool
    """If not, it widens the interval."""


def consistent(
    event: Event, results: Sequence[AgainstBaseline], limit: float
) -> tuple[Sequence[AgainstBaseline], tuple[OddBaseline, ...]]:
    """The ``results`` to use, and the baselines that disagree with the largest set that agree.

    One is left out if it is clearly outvoted, or with no majority, if it is further off than the rig's timing can be.
    Only seatings are checked, since load moves the other events. Each shift's error is that of two acquisitions, as is
    the error of the difference between two baselines.
    """
    if event.name not in SEATINGS or not all(
        one.difference.before and one.difference.after for one in results
    ):
        return results, ()

    def agreeing(centre: AgainstBaseline) -> list[AgainstBaseline]:
        return [
            one
            for one in results
            if abs(one.shift.value - centre.shift.value) <= limit * max(one.shift.error, centre.shift.error)
        ]

    def from_due_deg(one: AgainstBaseline) -> float:
        assert one.difference.before
        return abs(
            wrap_deg(one.difference.before.angle_deg - event.angle_deg, one.baseline.cycles.engine.cycle_deg)
        )

    centre = max(results, key=lambda one: (len(agreeing(one)), -from_due_deg(one)))
    core = agreeing(centre)
    outvoted = 2 * len(core) > len(results)
    kept, odd = list(core), []
    for one in (one for one in results if one not in core):
        gap_deg = min(abs(one.shift.value - other.shift.value) for other in core)
        left_out = gap_deg > (CLEAR_GAP * limit * one.shift.error if outvoted else MATCHING.due_error_deg)
        kept += [] if left_out else [one]
        name = one.baseline.cycles.record.name
        odd.append(OddBaseline(name, centre.shift.value - one.shift.value, outvoted, left_out))
    return kept, tuple(odd)

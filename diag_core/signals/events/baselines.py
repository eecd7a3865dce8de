"""Finding the baselines that disagree with the others about a valve, since they would hide a fault in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from diag_core.engine import Event, wrap_deg
from diag_core.signals.events.comparison import Change, Difference
from diag_core.signals.events.detection import SensorImpacts
from diag_core.signals.events.matching import SEATINGS


@dataclass(frozen=True, eq=False)
class AgainstBaseline:
    """One event of the record against one baseline."""

    baseline: SensorImpacts
    difference: Difference
    shift: Change
    level: Change


@dataclass(frozen=True)
class OddBaseline:
    """A baseline that was left out for one event."""

    name: str
    departure_deg: float
    """How much later than the others it has the event."""
    outvoted: bool
    """False where as many baselines agree with it, and those nearer the rig's timing were kept."""


def consistent(
    event: Event, results: Sequence[AgainstBaseline], limit: float
) -> tuple[Sequence[AgainstBaseline], tuple[OddBaseline, ...]]:
    """The largest set of ``results`` that agree with one of them, and the baselines of the rest.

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
    kept = agreeing(centre)
    odd = [
        OddBaseline(
            one.baseline.cycles.record.name,
            centre.shift.value - one.shift.value,
            2 * len(kept) > len(results),
        )
        for one in results
        if one not in kept
    ]
    return kept, tuple(odd)

"""What records must share to be drawn on the same axes."""

from collections.abc import Sequence

from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel
from diag_core.signals.cycles import Cycles


def require_same_cycle(cycles: Cycles, first: Cycles) -> None:
    if cycles.engine.strokes != first.engine.strokes:
        raise CrankscopeError(
            f"its cycle has {cycles.engine.cycle_deg:g}°, not {first.engine.cycle_deg:g}°",
            "Compare records of one kind of engine",
            cycles.record.name,
        )


def share_tdc(records: Sequence[Cycles]) -> bool:
    """Whether an angle means the same in all of ``records``."""
    return all(c.absolute for c in records) and len({c.engine.reference_cylinder for c in records}) == 1


def counterpart(cycles: Cycles, first: Cycles, channel: Channel) -> Channel | None:
    """The channel of ``cycles`` that can share an axis with ``first``'s: one of the same role and unit,
    with the same name unless each record has only one such."""
    alike, own = (
        [c for c in each.record.channels if (c.role, c.unit) == (channel.role, channel.unit)]
        for each in (cycles, first)
    )
    return alike[0] if len(alike) == len(own) == 1 else next((c for c in alike if c.key == channel.key), None)

"""The mean cycles of several records, on the same axes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel
from diag_core.signals.anchor import anchor_cycles
from diag_core.signals.cycles import Cycles

SMOOTHING_DEG = 3.0


@dataclass(frozen=True, eq=False)
class Comparison:
    records: Mapping[str, Cycles]
    """By name. The first gives the channels."""
    means: Mapping[str, Mapping[str, np.ndarray]]
    """(point,) by the first record's channel, then by each record that has a channel like it."""

    @property
    def first(self) -> Cycles:
        return next(iter(self.records.values()))

    @property
    def absolute(self) -> bool:
        """Whether an angle means the same in all the records."""
        references = {cycles.engine.reference_cylinder for cycles in self.records.values()}
        return len(references) == 1 and all(cycles.absolute for cycles in self.records.values())

    def largest_change(self, key: str) -> tuple[str, float, float] | None:
        """For envelopes: the second record's name, the angle at which the first differs from it most, and
        by how many dB it is the higher there. A change in a quiet stretch counts for less."""
        if not self.absolute or len(self.means[key]) < 2:
            return None
        (_, own), (name, other), *_ = self.means[key].items()
        width = max(1, round(SMOOTHING_DEG / self.first.angle_deg[1]))
        own, other = (np.mean([np.roll(m, n - width // 2) for n in range(width)], 0) for m in (own, other))
        if not min(own.min(), other.min()) > 0:
            return None
        floor = np.mean([own, other])
        point = np.abs(np.log((own + floor) / (other + floor))).argmax()
        return name, float(self.first.angle_deg[point]), float(20 * np.log10(own[point] / other[point]))


def compare(records: Mapping[str, Cycles], keys: Iterable[str]) -> Comparison:
    """The mean of the first record's channels ``keys``, and of their counterparts in the others."""
    first = next(iter(records.values()))
    for cycles in records.values():
        require_same_cycle(cycles, first)
    means = {
        key: {
            name: cycles.mean(channel.key)[0]
            for name, cycles in records.items()
            if (channel := counterpart(cycles, first, first.record.channel(key))) is not None
        }
        for key in keys
    }
    return Comparison(records, means)


def lined_up(cycles: Cycles, first: Cycles) -> Cycles:
    """``cycles`` ready to compare with ``first``: anchored against it, if only it knows TDC and they match."""
    require_same_cycle(cycles, first)
    if cycles.absolute or not first.absolute:
        return cycles
    try:
        return anchor_cycles(cycles, first)
    except CrankscopeError as error:
        note = f"It stays relative, since {error.cause}."
        return replace(cycles, track=replace(cycles.track, notes=(*cycles.notes, note)))


def require_same_cycle(cycles: Cycles, first: Cycles) -> None:
    if cycles.engine.strokes != first.engine.strokes:
        raise CrankscopeError(
            f"its cycle has {cycles.engine.cycle_deg:g}°, not {first.engine.cycle_deg:g}°",
            "Compare records of one kind of engine",
            cycles.record.name,
        )


def counterpart(cycles: Cycles, first: Cycles, channel: Channel) -> Channel | None:
    """The channel of ``cycles`` that can share an axis with ``first``'s: one of the same role and unit,
    with the same name unless each record has only one such."""
    alike, own = (
        [c for c in each.record.channels if (c.role, c.unit) == (channel.role, channel.unit)]
        for each in (cycles, first)
    )
    return alike[0] if len(alike) == len(own) == 1 else next((c for c in alike if c.key == channel.key), None)

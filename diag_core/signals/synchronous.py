"""Synchronous averaging: choosing cycles, how they depart from their mean, and comparing records' mean cycles."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import Role
from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel
from diag_core.signals.anchor import anchor_cycles
from diag_core.signals.cycles import Cycles, Index
from diag_core.signals.envelope import envelope

MAX_CYCLES = 200
"""The most cycles that a view reads, so that its cost does not grow with the record."""
IMAGE_POINTS = 1440
RINGING: tuple[Role, ...] = ("vibration", "sound")


SMOOTHING_DEG = 3.0


def spread_evenly(count: int, limit: int) -> np.ndarray:
    """All places below ``count``, or ``limit`` of them, one from each equal stretch.

    The place within a stretch follows the golden ratio: a fixed stride could fall in step with a fault
    that recurs every few cycles, and then show it always or never.
    """
    if count <= limit:
        return np.arange(count)
    bounds = np.arange(limit + 1) * count // limit
    return bounds[:-1] + (np.arange(limit) * (5**0.5 - 1) / 2 % 1 * np.diff(bounds)).astype(int)


def take_cycles(cycles: Cycles, index: Index) -> Cycles:
    return replace(cycles, numbers=cycles.numbers[index])


def sample_cycles(cycles: Cycles, limit: int = MAX_CYCLES) -> Cycles:
    """At most ``limit`` cycles, spread over the record."""
    return take_cycles(cycles, spread_evenly(len(cycles), limit))


def with_envelopes(cycles: Cycles, band_hz: tuple[float, float] | None = None) -> Cycles:
    """The same cycles with vibration and sound replaced by their envelopes.

    An impact rings in another phase each cycle, so it cancels in the signal's mean but not in the
    envelope's.
    """
    ringing = cycles.record.with_role(*RINGING)
    channels = tuple(envelope(c, band_hz) if c in ringing else c for c in cycles.record.channels)
    return replace(cycles, record=replace(cycles.record, channels=channels))


def peak_angle_deg(angle_deg: np.ndarray, values: np.ndarray) -> float | None:
    """Where one cycle's ``values`` (point,) are greatest, or None if they are missing or all equal."""
    known = values[np.isfinite(values)]
    return float(angle_deg[np.nanargmax(values)]) if known.size and np.ptp(known) > 0 else None


def cycle_image(cycles: Cycles, key: str) -> tuple[np.ndarray, np.ndarray]:
    """Angles (point,) and values (cycle, point) at a screen's resolution: for vibration and sound the
    envelope, since their ringing is finer than that."""
    channel = cycles.record.channel(key)
    coarse = replace(cycles, points=IMAGE_POINTS)
    return coarse.angle_deg, coarse.resample(envelope(channel) if channel.role in RINGING else channel)


def departures(values: np.ndarray) -> np.ndarray:
    """``values`` (cycle, point) less their mean cycle, and 0 where they are missing."""
    known = np.ma.masked_invalid(values)
    return (known - known.mean(axis=0)).filled(0).astype(np.float32)


def oddest_cycle(values: np.ndarray) -> tuple[int, int]:
    """The cycle of ``values`` (cycle, point) furthest from the mean cycle, and the point where it is most."""
    squares = departures(values) ** 2
    cycle = int(squares.sum(axis=1).argmax())
    return cycle, int(squares[cycle].argmax())


@dataclass(frozen=True, eq=False)
class Comparison:
    """The mean cycles of several records, on the same axes."""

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
        return replace(cycles, track=cycles.track.with_notes(note))


def require_same_cycle(cycles: Cycles, first: Cycles) -> None:
    if cycles.engine.strokes != first.engine.strokes:
        raise CrankscopeError(
            f"its cycle has {cycles.engine.cycle_deg:g}°, not {first.engine.cycle_deg:g}°",
            "Compare records of one kind of engine",
            cycles.record.name,
        )


def counterpart(cycles: Cycles, first: Cycles, channel: Channel) -> Channel | None:
    """The channel of ``cycles`` to compare with ``channel`` of ``first``, if there is one.

    It has the same role and unit. It must also have the same name, unless each record has only one such channel.
    """
    alike, own = (
        [c for c in each.record.channels if (c.role, c.unit) == (channel.role, channel.unit)]
        for each in (cycles, first)
    )
    return alike[0] if len(alike) == len(own) == 1 else next((c for c in alike if c.key == channel.key), None)

"""The regions of a window (events, the gaps between them, or frequency bands) and their shares of the evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from diag_core.engine import SPEED_OF_SOUND_M_S, Engine, Event, event_schedule, wrap_deg
from diag_core.explain.settings import SETTINGS
from diag_core.records import Channel
from diag_core.signals.cycles import Cycles


@dataclass(frozen=True, eq=False)
class Region:
    """Some positions of one sensor: points of a cycle, or mel bands. A window's regions cover it once."""

    channel: str
    sensor: int
    positions: np.ndarray = field(repr=False)
    chance: float
    """The share that it would get if the evidence were spread evenly over all sensors."""
    span: str
    """Its extent with the unit, such as ``198 to 232°``."""
    event: str | None = None
    cylinder: int | None = None
    angle_deg: float | None = None
    """Where the event is due, or the middle of a gap. None for a band."""
    coincides_with: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.event} {self.cylinder}" if self.event else self.span


def angle_regions(cycles: Cycles, channels: Sequence[Channel], reach_deg: float = 0.0) -> list[Region]:
    """Each sensor's events and gaps, or equal stretches if angles are relative.

    Event windows are widened by ``reach_deg`` on both sides: half the receptive field of a map.
    """
    engine, angle_deg = cycles.engine, cycles.angle_deg
    deg_per_s = 6 * float(np.nan_to_num(cycles.mean_rpm))
    mounted_at = [channel.spec.cylinder if channel.spec else None for channel in channels]
    regions = []
    for sensor, channel in enumerate(channels):
        near = mounted_at[sensor] or next(filter(None, mounted_at), engine.reference_cylinder)
        groups = (
            coinciding(engine, near, max(SETTINGS.coincidence_deg, SETTINGS.coincidence_s * deg_per_s))
            if cycles.absolute
            else []
        )
        travel_deg = delay_unknown(channel) * SETTINGS.unknown_distance_m / SPEED_OF_SOUND_M_S * deg_per_s
        extents = [_extent(group, engine, SETTINGS.ring_down_s * deg_per_s) for group in groups]
        extents = [(before + reach_deg, after + reach_deg + travel_deg) for before, after in extents]
        owner = _owners(angle_deg, groups, extents, engine.cycle_deg)
        parts: list[tuple[np.ndarray, dict[str, Any]]] = [
            (
                _in_crank_order(owner == index),
                {
                    "event": first.name,
                    "cylinder": first.cylinder,
                    "angle_deg": first.angle_deg,
                    "coincides_with": tuple(f"{other.name} {other.cylinder}" for other in others),
                },
            )
            for index, (first, *others) in enumerate(groups)
        ]
        parts += [(gap, {"angle_deg": angle_deg[gap[len(gap) // 2]]}) for gap in _gaps(owner, angle_deg[1])]
        for positions, about in parts:
            if len(positions):
                span = f"{angle_deg[positions[0]]:.0f} to {angle_deg[positions[-1]] + angle_deg[1]:.0f}°"
                chance = len(positions) / len(angle_deg) / len(channels)
                regions.append(Region(channel.key, sensor, positions, chance, span, **about))
    return regions


def band_regions(band_hz: np.ndarray, channels: Sequence[Channel]) -> list[Region]:
    """Each sensor's mel bands, whose centres are ``band_hz``, a few at a time."""
    count = len(band_hz)
    edges_hz = np.interp(np.arange(count + 1) - 0.5, np.arange(count), band_hz)
    return [
        Region(
            channel.key,
            sensor,
            bands,
            len(bands) / count / len(channels),
            f"{edges_hz[bands[0]]:.0f} to {edges_hz[bands[-1] + 1]:.0f} Hz",
        )
        for sensor, channel in enumerate(channels)
        for bands in np.array_split(np.arange(count), -(-count // SETTINGS.bands_per_region))
    ]


def delay_unknown(channel: Channel) -> bool:
    return channel.role == "sound" and (channel.spec is None or channel.spec.delay_s is None)


def coinciding(engine: Engine, near: int, apart_deg: float) -> list[list[Event]]:
    """All events, grouped where they coincide. A group is named after its first member.

    That is the event nearest cylinder ``near``. Combustion goes before piston reversal, which it masks.
    """
    groups: list[list[Event]] = []
    for event in sorted(event_schedule(engine), key=lambda e: (abs(e.cylinder - near), e.name == "PRS")):
        away_deg = [abs(wrap_deg(event.angle_deg - group[0].angle_deg, engine.cycle_deg)) for group in groups]
        if groups and min(away_deg) < apart_deg:
            groups[int(np.argmin(away_deg))].append(event)
        else:
            groups.append([event])
    return groups


def _extent(group: Sequence[Event], engine: Engine, ring_deg: float) -> tuple[float, float]:
    """How far the group's window reaches before and after its first event."""
    before, after = [], []
    for event in group:
        late_deg = wrap_deg(event.angle_deg - group[0].angle_deg, engine.cycle_deg)
        start_deg, stop_deg = event.window_deg
        before.append(event.angle_deg - start_deg - late_deg)
        after.append(max(stop_deg - event.angle_deg, ring_deg) + late_deg)
    return max(before), max(after)


def _owners(
    angle_deg: np.ndarray,
    groups: Sequence[Sequence[Event]],
    extents: Sequence[tuple[float, float]],
    cycle_deg: float,
) -> np.ndarray:
    """(point,): the group in whose window each angle lies deepest, or -1 outside all of them."""
    depths = [np.zeros(len(angle_deg))]
    for group, (before, after) in zip(groups, extents, strict=True):
        late_deg = wrap_deg(angle_deg - group[0].angle_deg, cycle_deg)
        depths.append(1 - np.maximum(late_deg / after, -late_deg / before))
    return np.argmax(depths, axis=0) - 1


def _in_crank_order(inside: np.ndarray) -> np.ndarray:
    """The points of a mask in the order that the crank passes them, across the cycle's end if need be."""
    start = inside.argmin()
    return (np.flatnonzero(np.roll(inside, -start)) + start) % len(inside)


def _gaps(owner: np.ndarray, step_deg: float) -> list[np.ndarray]:
    free = _in_crank_order(owner < 0)
    runs = np.split(free, np.flatnonzero(np.diff(free) % len(owner) != 1) + 1)
    return [
        piece
        for run in runs
        if len(run)
        for piece in np.array_split(run, np.ceil(round(len(run) * step_deg / SETTINGS.widest_gap_deg, 6)))
    ]


@dataclass(frozen=True, eq=False, kw_only=True)
class Share(Region):
    """A region with its part of the evidence."""

    share: float
    """The part of the evidence, over all sensors, that lies in this region."""
    low: float
    high: float
    """The 95% interval of `share`, by resampling the cycles."""
    amount: float
    """The mean evidence here. For a removal, that is the fall in log-odds."""

    @property
    def ratio(self) -> float:
        return self.share / self.chance

    @property
    def stands_out(self) -> bool:
        return (
            self.ratio >= SETTINGS.notable_ratio
            and self.share >= SETTINGS.notable_share
            and self.low > self.chance
        )


def evidence_shares(
    regions: Sequence[Region], evidence: np.ndarray, counted: np.ndarray | bool = True
) -> list[Share]:
    """Divide ``evidence`` (window, region) into shares with bootstrap intervals, the largest first.

    A region gets a share of 0 if its mean evidence is negative, or if it is false in ``counted``.
    """
    count = len(evidence)
    draws = np.random.default_rng(0).multinomial(
        count, np.full(count, 1 / count), SETTINGS.bootstrap_resamples
    )
    means = np.maximum(np.vstack([np.ones(count), draws]) @ evidence.astype(float), 0)
    totals = means.sum(axis=1, keepdims=True)
    parts = counted * means / np.where(totals > 0, totals * (1 + 1e-12), 1)  # rounding must not pass 1
    lows, highs = np.quantile(parts[1:], [0.025, 0.975], axis=0)
    rows = [
        Share(**vars(region), share=share, low=low, high=high, amount=amount)
        for region, (share, low, high, amount) in zip(
            regions, np.column_stack([parts[0], lows, highs, evidence.mean(axis=0)]).tolist(), strict=True
        )
    ]
    return sorted(rows, key=lambda row: (-row.share, -row.amount))


def leading_share(shares: Sequence[Share]) -> Share | None:
    """The largest share that stands out, provided that it is over half the largest of all."""
    return next((row for row in shares if row.stands_out and 2 * row.share > shares[0].share), None)


def hold_majority(shares: Sequence[Share]) -> bool:
    """Whether these regions together hold most of the evidence, and clearly more than chance."""
    chance = sum(row.chance for row in shares)
    return sum(row.share for row in shares) > max(SETTINGS.majority_share, SETTINGS.majority_ratio * chance)


def same_place(one: Region, other: Region) -> bool:
    """Whether two regions, on any sensors, are the same event or mostly overlap.

    A map's wider event windows move the edges of its gaps, so gaps are compared by overlap.
    """
    if one.event or other.event:
        return one.name == other.name
    shared = np.intersect1d(one.positions, other.positions)
    return len(shared) > min(len(one.positions), len(other.positions)) / 2

"""The parts into which a window is divided: events and the gaps between them, or bands of frequency."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from diag_core.engine import EVENT_NAMES, SPEED_OF_SOUND_M_S, Engine, Event, event_schedule, wrap_deg
from diag_core.records import Channel
from diag_core.signals.cycles import Cycles

RING_DOWN_S = 3e-3
UNKNOWN_DISTANCE_M = 1.0
"""A microphone whose distance the rig does not give may be this far away."""
APART_DEG, APART_S = 8.0, 1.2e-3
"""Two events coincide unless both of these lie between them: the first rings loudly for that long."""
WIDEST_DEG = 40.0
"""What no event owns is cut into pieces no wider than this."""
BANDS_A_REGION = 4


@dataclass(frozen=True, eq=False)
class Region:
    """Some positions of one sensor: points of a cycle, or mel bands. A window's regions cover it once."""

    channel: str
    sensor: int
    positions: np.ndarray = field(repr=False)
    chance: float
    """The part of an even map, over all sensors, that lies here."""
    span: str
    """Its extent with the unit, such as ``198 to 232°``."""
    event: str | None = None
    cylinder: int | None = None
    angle_deg: float | None = None
    """Where the event is due, or else the middle."""
    coincides_with: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.event} {self.cylinder}" if self.event else self.span

    @property
    def words(self) -> str:
        """To start a sentence with."""
        if self.event is None:
            return f"The {'band' if self.angle_deg is None else 'stretch'} from {self.span}"
        return f"{EVENT_NAMES[self.event].capitalize()} of cylinder {self.cylinder}"


def angle_regions(cycles: Cycles, channels: Sequence[Channel], reach_deg: float = 0.0) -> list[Region]:
    """Each sensor's events and gaps; with relative angles, even stretches. A map whose positions see
    ``reach_deg`` to either side gets windows that much wider."""
    engine, angle_deg = cycles.engine, cycles.angle_deg
    deg_a_s = 6 * float(np.nan_to_num(cycles.mean_rpm))
    seats = [channel.spec.cylinder if channel.spec else None for channel in channels]
    regions = []
    for sensor, channel in enumerate(channels):
        near = seats[sensor] or next(filter(None, seats), engine.reference_cylinder)
        groups = coinciding(engine, near, max(APART_DEG, APART_S * deg_a_s)) if cycles.absolute else []
        travel_deg = delay_unknown(channel) * UNKNOWN_DISTANCE_M / SPEED_OF_SOUND_M_S * deg_a_s
        extents = [_extent(group, engine, RING_DOWN_S * deg_a_s) for group in groups]
        extents = [(before + reach_deg, after + reach_deg + travel_deg) for before, after in extents]
        owner = _owners(angle_deg, groups, extents, engine.cycle_deg)
        parts: list[tuple[np.ndarray, dict[str, Any]]] = [
            (
                _in_turn(owner == index),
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
        for bands in np.array_split(np.arange(count), -(-count // BANDS_A_REGION))
    ]


def delay_unknown(channel: Channel) -> bool:
    return channel.role == "sound" and (channel.spec is None or channel.spec.delay_s is None)


def coinciding(engine: Engine, near: int, apart_deg: float) -> list[list[Event]]:
    """Every cylinder's events, in groups that coincide. The first of a group is the one nearest cylinder
    ``near``; within a cylinder, combustion goes before the piston's reversal, which it drowns."""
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


def _in_turn(inside: np.ndarray) -> np.ndarray:
    """The points of a mask in the order that the crank passes them, across the cycle's end if need be."""
    start = inside.argmin()
    return (np.flatnonzero(np.roll(inside, -start)) + start) % len(inside)


def _gaps(owner: np.ndarray, step_deg: float) -> list[np.ndarray]:
    free = _in_turn(owner < 0)
    runs = np.split(free, np.flatnonzero(np.diff(free) % len(owner) != 1) + 1)
    return [
        piece
        for run in runs
        if len(run)
        for piece in np.array_split(run, np.ceil(round(len(run) * step_deg / WIDEST_DEG, 6)))
    ]

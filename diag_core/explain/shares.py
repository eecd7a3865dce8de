"""How much of a map lies in each engine event's window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine, Event, event_schedule, wrap_deg
from diag_core.records import Channel

COINCIDENT_DEG = 4.0
"""Events closer than this cannot be told apart by a map."""


@dataclass(frozen=True)
class EventShare:
    event: str
    cylinder: int
    channel: str
    angle_deg: float
    share: float
    """The part of the whole map, over all sensors, in this event's window on this channel."""
    chance: float
    """The part that an even map would put there."""


def event_shares(maps: np.ndarray, channels: Sequence[Channel], engine: Engine) -> list[EventShare]:
    """The shares of ``maps`` (sensor, point) over one cycle with a known TDC, the largest first.

    No angle counts twice, so shares and chances each sum to 1 at most.
    """
    angle_deg = np.arange(maps.shape[1]) * engine.cycle_deg / maps.shape[1]
    total = maps.sum(dtype=float) or 1.0
    shares = []
    for values, channel in zip(maps, channels, strict=True):
        events = distinct_events(engine, channel.spec.cylinder if channel.spec else None)
        owner = owning_event(angle_deg, events, engine.cycle_deg)
        for index, event in enumerate(events):
            inside = owner == index
            share, chance = values[inside].sum(dtype=float) / total, inside.sum() / maps.size
            shares.append(
                EventShare(
                    event.name, event.cylinder, channel.key, event.angle_deg, float(share), float(chance)
                )
            )
    return sorted(shares, key=lambda row: -row.share)


def distinct_events(engine: Engine, sensor_cylinder: int | None) -> list[Event]:
    """Every cylinder's events. Of those that coincide, only the one nearest the sensor stays."""
    near = sensor_cylinder or engine.reference_cylinder
    kept: list[Event] = []
    for event in sorted(event_schedule(engine), key=lambda event: abs(event.cylinder - near)):
        if all(
            abs(wrap_deg(event.angle_deg - other.angle_deg, engine.cycle_deg)) >= COINCIDENT_DEG
            for other in kept
        ):
            kept.append(event)
    return kept


def owning_event(angle_deg: np.ndarray, events: Sequence[Event], cycle_deg: float) -> np.ndarray:
    """(point,): the index of the nearest event whose window holds each angle, or -1."""
    distance = np.full((len(events), len(angle_deg)), np.inf)
    for row, event in zip(distance, events, strict=True):
        start, stop = event.window_deg
        inside = (angle_deg - start) % cycle_deg < stop - start
        row[inside] = np.abs(wrap_deg(angle_deg[inside] - event.angle_deg, cycle_deg))
    return np.where(np.isfinite(distance).any(axis=0), distance.argmin(axis=0), -1)

"""Reading a channel in pieces, so that no check needs memory in proportion to a record."""

from collections.abc import Iterator

import numpy as np

from diag_core.records import Channel, Record

SLICE = 2**19
LARGEST = 1e15
"""Anything larger is no measurement: instruments write 9.9e37 for an overload."""


def slices(length: int) -> Iterator[tuple[int, int]]:
    """Starts and stops of nearly equal slices, so that the last is never too short to judge."""
    parts = -(-length // SLICE)
    for part in range(parts):
        yield length * part // parts, length * (part + 1) // parts


def excerpts(channel: Channel, length: int, most: int) -> Iterator[tuple[int, np.ndarray]]:
    """Up to ``most`` stretches spread over a channel, each with its start. Gaps hold the stretch's mean."""
    length = max(min(length, len(channel)), 1)
    parts = min(most, len(channel) // length)
    for part in range(parts):
        start = len(channel) * (2 * part + 1) // (2 * parts) - length // 2
        values = channel.read(start, start + length)
        finite = np.abs(values) < LARGEST
        if finite.all():
            yield start, values
        elif finite.any():
            yield start, np.where(finite, values, values[finite].mean())


def channels_in_use(record: Record) -> list[Channel]:
    """The signals that the rig lists, or all of them where it lists none."""
    listed = record.rig is not None and bool(record.rig.channel)
    return [
        channel
        for channel in record.channels
        if len(channel) and channel.role not in ("time", "angle") and (channel.spec or not listed)
    ]


def runs_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of the runs of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]

"""What the checks share to scan a record: which channels, in which slices, and runs in a mask."""

from collections.abc import Iterator

from diag_core.records import Channel, Record

SLICE = 2**19


def slices(length: int) -> Iterator[tuple[int, int]]:
    """Starts and stops of nearly equal slices, so that the last is never too short to judge."""
    parts = -(-length // SLICE)
    for part in range(parts):
        yield length * part // parts, length * (part + 1) // parts


def channels_in_use(record: Record) -> list[Channel]:
    """The signals that the rig lists, or all of them where it lists none."""
    listed = record.rig is not None and bool(record.rig.channel)
    return [
        channel
        for channel in record.channels
        if len(channel) and channel.role not in ("time", "angle") and (channel.spec or not listed)
    ]

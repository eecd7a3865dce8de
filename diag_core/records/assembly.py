"""From a reader's tracks to a record: keys, start times and rates."""

from collections import Counter
from dataclasses import replace

from diag_core.errors import CrankscopeError
from diag_core.records.builder import Builder, Track
from diag_core.records.clock import Clock, is_possible, measure_clock
from diag_core.records.limits import MAX_NAME
from diag_core.records.record import Channel, Record, Samples
from diag_core.records.samples import Elapsed
from diag_core.records.time_axis import find_axes, seconds_per_unit


def assemble(name: str, builder: Builder) -> Record:
    """The record that a reader has put in ``builder``."""
    samples = builder.finish()
    tracks = [track for track in builder.tracks if track.length]
    if tracks and max(track.length for track in tracks) < 2:
        raise CrankscopeError("the file holds a single row", "Save a column a channel and a row a sample")
    clocks: dict[Track, Clock] = {}
    channels = []
    for track, key in zip(tracks, _keys(tracks), strict=True):
        if track.rate_hz is not None and not is_possible(track.rate_hz):
            track.rate_hz = None
        channel = Channel(
            key,
            samples[track],
            track.rate_hz,
            track.unit.strip()[:MAX_NAME],
            track.column,
            track.scale,
            track.offset,
            track.start_s,
        )
        if track.times is not None and track.times.length == track.length > 1:
            channel = _with_times(channel, track.times, samples[track.times], clocks, builder.notes)
        channels.append(channel)
    origin_s = min((channel.start_s for channel in channels), default=0.0)
    channels = [_from_origin(channel, origin_s) for channel in channels]
    record = Record(name, tuple(channels), simulated=builder.simulated, notes=tuple(builder.notes))
    return find_axes(record, builder.table)


def _keys(tracks: list[Track]) -> list[str]:
    """A distinct key for each track: its name, with its group or its column where names repeat."""
    keys = [track.name.strip()[:MAX_NAME] or f"column_{track.column}" for track in tracks]
    for longer in ("{track.group}/{key}", "{key}_{track.column}"):
        counts = Counter(key.casefold() for key in keys)
        keys = [
            longer.format(track=track, key=key).lstrip("/") if counts[key.casefold()] > 1 else key
            for track, key in zip(tracks, keys, strict=True)
        ]
    return keys


def _with_times(
    channel: Channel, track: Track, times: Samples, clocks: dict[Track, Clock], notes: list[str]
) -> Channel:
    unit_s = seconds_per_unit(Channel("time", times, None, track.unit))
    if track not in clocks:
        try:
            clocks[track] = measure_clock(times, unit_s)
        except CrankscopeError as error:
            notes.append(f"The times of '{channel.key}' cannot be used: {error.cause}.")
            return channel
    first = times[:1].item()
    time_s = None if clocks[track].even else Elapsed(times, first, unit_s)
    return replace(channel, rate_hz=clocks[track].rate_hz, start_s=first * unit_s, time_s=time_s)


def _from_origin(channel: Channel, origin_s: float) -> Channel:
    start_s, time_s = channel.start_s - origin_s, channel.time_s
    if isinstance(time_s, Elapsed) and start_s:
        time_s = replace(time_s, origin=time_s.origin - start_s / time_s.unit_s)
    return replace(channel, start_s=start_s, time_s=time_s)

"""Turning the tracks that a reader has filled into a record: their keys, axes and clocks."""

from collections import Counter
from dataclasses import replace

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.axis import Axis, spectrum_error
from diag_core.records.builder import Builder, Track
from diag_core.records.limits import MAX_NAME
from diag_core.records.record import Channel, Record, Samples
from diag_core.records.sample_rate import Clock, is_possible, measure_clock, rate_from_step
from diag_core.records.samples import Elapsed, slices
from diag_core.records.time_axis import find_axes, with_role


def assemble(name: str, builder: Builder) -> Record:
    """The record that a reader has put in ``builder``."""
    _drop_spectra(builder)
    _add_angles(builder)
    samples = builder.finish()
    tracks = [track for track in builder.tracks if track.length]
    if tracks and max(track.length for track in tracks) < 2:
        raise CrankscopeError("the file holds a single row", "Save a column a channel and a row a sample")
    clocks = _Clocks(builder, samples)
    channels = [clocks.channel(track, key) for track, key in zip(tracks, _keys(tracks), strict=True)]
    origin_s = min((channel.start_s for channel in channels), default=0.0)
    channels = [_from_origin(channel, origin_s) for channel in channels]
    undecided = [
        channel
        for channel, track in zip(channels, tracks, strict=True)
        if (builder.table or channel.rate_hz is None) and not (track.axis and track.axis.quantity != "time")
    ]
    record = Record(name, tuple(channels), simulated=builder.simulated, reader_notes=tuple(builder.notes))
    return find_axes(record, undecided, builder.keep)


def _drop_spectra(builder: Builder) -> None:
    filled = [track for track in builder.tracks if track.length]
    spectra = [track for track in filled if track.axis and track.axis.quantity == "frequency"]
    if spectra and len(spectra) == len(filled):
        raise spectrum_error()
    builder.left_out([track.name or f"column {track.column}" for track in spectra], "spectra")
    for track in spectra:
        builder.discard(track)


def _add_angles(builder: Builder) -> None:
    """Write out each angle axis that is given by its step, as a channel after the file's own."""
    column = max((track.column for track in builder.tracks), default=0)
    for axis, length in dict.fromkeys((track.axis, track.length) for track in builder.tracks):
        if axis and axis.quantity == "angle" and axis.step and length:
            column += 1
            angle = builder.add(Track("angle", axis.unit, column=column))
            angle.axis = Axis(axis.unit, values=angle)
            for part in slices(length):
                builder.append(angle, axis.start + axis.step * np.arange(part.start, part.stop, dtype=float))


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


class _Clocks:
    """Gives tracks their clocks. One that several tracks share is measured or written only once."""

    def __init__(self, builder: Builder, samples: dict[Track, Samples]) -> None:
        self._builder, self._samples = builder, samples
        self._measured: dict[Track, Clock | None] = {}
        self._paused: dict[tuple[object, ...], Samples] = {}
        self._unknown: set[Axis] = set()

    def channel(self, track: Track, key: str) -> Channel:
        rate_hz = track.rate_hz if track.rate_hz and is_possible(track.rate_hz) else None
        unit = track.unit.strip()[:MAX_NAME]
        channel = Channel(
            key, self._samples[track], rate_hz, unit, track.column, track.scale, track.offset, track.start_s
        )
        if track.axis is not None:
            channel = self._on_axis(channel, track, track.axis)
        if track.pauses and channel.rate_hz:
            channel = replace(channel, time_s=Elapsed(self._with_pauses(track, channel.rate_hz), 0.0))
        return channel

    def _on_axis(self, channel: Channel, track: Track, axis: Axis) -> Channel:
        if axis.quantity != "time":
            if axis.quantity == "angle" and axis.values is track:
                channel = with_role(channel, "angle")
            elif axis.quantity == "unknown" and axis.values is not track and axis not in self._unknown:
                self._unknown.add(axis)
                self._builder.note("unknown_axis", channel.key, unit=axis.unit.strip()[:MAX_NAME])
            return replace(channel, rate_hz=None)
        if axis.values is not None and axis.values.length == track.length > 1:
            return self._with_times(channel, axis.values, axis.unit_s)
        if axis.step and is_possible(axis.step * axis.unit_s):
            rate_hz = rate_from_step(axis.step * axis.unit_s, axis.rounding * axis.unit_s)
            channel = replace(channel, rate_hz=rate_hz)
        return replace(channel, start_s=channel.start_s + axis.start * axis.unit_s)

    def _with_times(self, channel: Channel, track: Track, unit_s: float) -> Channel:
        times = self._samples[track]
        if track not in self._measured:
            try:
                self._measured[track] = measure_clock(times, unit_s)
            except CrankscopeError as error:
                self._measured[track] = None
                self._builder.note("unusable_times", channel.key, cause=error.cause)
        if (clock := self._measured[track]) is None:
            return channel
        first = times[:1].item()
        time_s = None if clock.even else Elapsed(times, first, unit_s)
        return replace(channel, rate_hz=clock.rate_hz, start_s=first * unit_s, time_s=time_s)

    def _with_pauses(self, track: Track, rate_hz: float) -> Samples:
        """The time of each sample, from the track's first."""
        key = (track.length, rate_hz, *track.pauses.items())
        if key not in self._paused:
            resumes, paused_s = np.array(list(track.pauses)), np.cumsum([0, *track.pauses.values()])
            rows = (np.arange(part.start, part.stop) for part in slices(track.length))
            self._paused[key] = self._builder.keep(
                at / rate_hz + paused_s[np.searchsorted(resumes, at, side="right")] for at in rows
            )
        return self._paused[key]


def _from_origin(channel: Channel, origin_s: float) -> Channel:
    start_s, time_s = channel.start_s - origin_s, channel.time_s
    if isinstance(time_s, Elapsed) and start_s:
        time_s = replace(time_s, origin=time_s.origin - start_s / time_s.unit_s)
    return replace(channel, start_s=start_s, time_s=time_s)

"""National Instruments TDMS, through npTDMS, which also applies the file's scaling."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.log import log_manager
from nptdms.scaling import get_scaling
from nptdms.timestamp import TdmsTimestamp

from diag_core.records.axis import Axis, is_called_time, pause_s, spectrum_error
from diag_core.records.builder import Builder, Track
from diag_core.records.limits import CHUNK_BYTES, BoundedFile
from diag_core.records.sample_rate import header_rate_hz
from diag_core.records.samples import slices

log_manager.set_level(logging.ERROR)
_PIECE = 2**18
_TAG = b"TDSm"
_SCALE_TYPE = re.compile(r"NI_Scale\[\d+\]_Scale_Type")
_SETTING = re.compile(r"wf_increment|unit_string|NI_Scale\[.*")
"""The properties that say what a channel's samples mean. npTDMS applies their last values to all of them."""
_JITTER_S, _DRIFT = 2e-3, 1e-3
_TICKS = 2**64
"""Of a time stamp, in a second."""
_NO_CLOCK_S = 67 * 365 * 86_400
"""Stamps count from 1904, and LabVIEW writes about 0 where it has no clock. This is 1971."""


class _Start(NamedTuple):
    """When a channel's sample number ``sample`` was taken, as a segment states it."""

    sample: int
    stamp: int | None
    """In `_TICKS`."""
    offset: float

    def seconds_after(self, stamp: int | None, unit_s: float) -> float:
        ticks = 0 if stamp is None or self.stamp is None else self.stamp - stamp
        return self.offset * unit_s + round(ticks / _TICKS, 9)


class _File(TdmsFile):
    """Keeps the start of every burst, where npTDMS keeps the last, and stops at bytes that are no segment."""

    def _read_file(self, reader: Any, *args: Any) -> None:
        self.starts: dict[str, list[_Start]] = defaultdict(list)
        self.changes: dict[str, tuple[int, str]] = {}
        """For a channel, the first sample at which a `_SETTING` took another value, and that setting."""
        self._settings: dict[tuple[str, str], Any] = {}
        read_segment = reader._read_segment_metadata

        def read_and_watch(stream: Any, position: int, *more: Any) -> Any:
            try:
                segment, properties = read_segment(stream, position, *more)
            except ValueError:
                stream.seek(position)
                if position and stream.read(4) != _TAG:
                    raise EOFError from None
                raise
            for path, pairs in (properties or {}).items():
                sample = getattr(reader.object_metadata.get(path), "num_values", 0)
                self._watch_start(path, dict(pairs), sample)
                self._watch_settings(path, dict(pairs), sample)
            return segment, properties

        reader._read_segment_metadata = read_and_watch
        try:
            super()._read_file(reader, *args)
        finally:
            del reader._read_segment_metadata

    def _watch_settings(self, path: str, properties: dict[str, Any], sample: int) -> None:
        for name in filter(_SETTING.fullmatch, properties):
            old, new = self._settings.get((path, name), properties[name]), properties[name]
            self._settings[path, name] = new
            are_floats = isinstance(old, float) and isinstance(new, float)
            if sample and old != new and not (are_floats and math.isclose(old, new, rel_tol=_DRIFT)):
                self.changes.setdefault(path, (sample, name))

    def _watch_start(self, path: str, properties: dict[str, Any], sample: int) -> None:
        if "wf_start_time" not in properties and "wf_start_offset" not in properties:
            return
        starts = self.starts[path]
        last = starts[-1] if starts else _Start(0, None, 0.0)
        stamp, stated = last.stamp, properties.get("wf_start_time")
        if isinstance(stated, TdmsTimestamp):
            stamp = (
                stated.seconds * _TICKS + stated.second_fractions if stated.seconds > _NO_CLOCK_S else None
            )
        start = _Start(sample, stamp, float(properties.get("wf_start_offset", last.offset)))
        if not starts or start[1:] != last[1:]:
            starts[len(starts) - (sample == last.sample) :] = [start]


def read(path: Path, out: Builder) -> None:
    # Given a path, npTDMS would trust an index file beside it, which may be of an earlier recording.
    with BoundedFile(path) as stream, _File(stream, read_metadata_only=True, keep_open=True) as file:
        filled = [channel for group in file.groups() for channel in group.channels() if len(channel)]
        out.left_out([c.name for c in filled if c.dtype.kind == "O"], "text")
        out.left_out([c.name for c in filled if c.dtype.kind not in "biufMO"], "not_real")
        channels = [channel for channel in filled if channel.dtype.kind in "biufM"]
        spectra = [channel for channel in channels if _axis(channel).quantity == "frequency"]
        if spectra and spectra == channels:
            raise spectrum_error()
        out.left_out([channel.name for channel in spectra], "spectra")
        tracks = {c: out.add(_track(c, file, out)) for c in channels if c not in spectra}
        _doubt_default_steps(tracks, out)
        _set_starts(tracks, file.starts)
        status, size, segments = file.file_status, path.stat().st_size, file._reader._segments
        file._reader._segments = [piece for segment in segments for piece in _pieces(segment)]
        for chunk in file.data_chunks():
            for channel, track in tracks.items():
                if len(part := chunk[channel.group_name][channel.name]):
                    out.append(track, part[:])
            out.report(stream.tell(), size)
        if tracks and (status.incomplete_final_segment or status.channel_statuses):
            lacking = {
                key: s.expected_length - s.read_length for key, s in (status.channel_statuses or {}).items()
            }
            worst = max(tracks, key=lambda channel: lacking.get(channel.path, 0))
            found = tracks[worst].length
            out.cut_short(found, found + lacking[worst.path] if lacking.get(worst.path) else None)
        elif tracks and (end := segments[-1].next_segment_pos) < size:
            stream.seek(end)
            if stream.read(4) == _TAG:
                out.cut_short(min(track.length for track in tracks.values()))
            else:
                out.note("unreadable_tail", size_bytes=size - end)


def _axis(channel: TdmsChannel) -> Axis:
    own = channel.properties
    step, start = own.get("wf_increment"), own.get("wf_start_offset", 0.0)
    axis = Axis(str(own.get("wf_xunit_string", "")), str(own.get("wf_xname", "")))
    if axis.quantity == "time" or not isinstance(step, int | float):
        return axis
    return replace(axis, step=step, start=float(start))


def _track(channel: TdmsChannel, file: _File, out: Builder) -> Track:
    own = channel.properties
    unit = next(
        (str(own[key]) for key in ("unit_string", "NI_UnitDescription", "unit", "Unit") if own.get(key)), ""
    )
    levels = (own, file[channel.group_name].properties, file.properties)
    if scales := _unsupported_scales(levels):
        out.note("unscaled", channel.name, scaling=f"NI's {' and '.join(scales)} scale")
        unit = ""
    sample, setting = file.changes.get(channel.path, (len(channel), ""))
    if sample < len(channel):
        out.note("changed_setting", channel.name, setting=setting, sample=sample)
    axis, step = _axis(channel), own.get("wf_increment")
    stated = [header_rate_hz(item for item in level.items() if item[0] != "wf_increment") for level in levels]
    steps = [header_rate_hz([(f"dt [{axis.unit or 's'}]", level.get("wf_increment"))]) for level in levels]
    # A step of 1 s is what LabVIEW writes where it was given none, so any other statement outranks it.
    rates = (
        [*stated, *steps] if step == 1 and axis.unit_s == 1 else [*chain(*zip(steps, stated, strict=True))]
    )
    return Track(channel.name, unit, next(filter(None, rates), None), group=channel.group_name, axis=axis)


def _unsupported_scales(levels: tuple[dict[str, Any], ...]) -> list[str]:
    """The types of a channel's scales, if npTDMS would pass over them and give the raw values."""
    for level in levels:
        types = [str(value) for key, value in level.items() if _SCALE_TYPE.fullmatch(key)]
        if types and level.get("NI_Scaling_Status") != "scaled" and level.get("NI_Number_Of_Scales") != 0:
            return [] if get_scaling(level, {}, {}) else types
    return []


def _doubt_default_steps(tracks: dict[TdmsChannel, Track], out: Builder) -> None:
    """Let a time channel outrank a step of 1 s, and name the channels that have none."""
    timed = {
        len(c) for c, track in tracks.items() if c.dtype.kind == "M" or is_called_time(c.name, track.unit)
    }
    doubted = {
        channel: track
        for channel, track in tracks.items()
        if track.rate_hz == 1 == channel.properties.get("wf_increment")
    }
    for channel, track in doubted.items():
        track.rate_hz = None if len(channel) in timed else 1.0
    if names := [track.name for track in doubted.values() if track.rate_hz]:
        out.note("assumed_rate", names=names, step_s=1.0)


def _set_starts(tracks: dict[TdmsChannel, Track], starts: dict[str, list[_Start]]) -> None:
    """Channels of different tasks start at different times, and each may be recorded in bursts."""
    firsts = [starts[channel.path][0].stamp if starts[channel.path] else None for channel in tracks]
    known = [stamp for stamp in firsts if stamp is not None]
    for (channel, track), stamp in zip(tracks.items(), firsts, strict=True):
        bursts = [start for start in starts[channel.path] if start.sample < len(channel)]
        if not bursts or track.axis is None or track.axis.quantity != "time":
            continue
        origin = min(known) if len(known) == len(firsts) else stamp
        times_s = [start.seconds_after(origin, track.axis.unit_s) for start in bursts]
        track.start_s = times_s[0]
        if track.rate_hz:
            samples = [start.sample for start in bursts]
            track.start_s -= samples[0] / track.rate_hz
            track.pauses = _pauses(samples, times_s, 1 / track.rate_hz)


def _pauses(samples: list[int], times_s: list[float], step_s: float) -> dict[int, float]:
    lasted_s = np.diff(samples) * step_s
    late_s = np.diff(times_s) - lasted_s
    # No burst can begin before the last has ended, so stamps that say so show how much they all jitter.
    jitter_s = max(_JITTER_S, -3 * late_s.min(initial=0, where=late_s > -lasted_s))
    pauses = (pause_s(*pair, step_s, jitter_s, _DRIFT) for pair in zip(late_s, lasted_s, strict=True))
    return {sample: float(pause) for sample, pause in zip(samples[1:], pauses, strict=True) if pause}


def _pieces(segment: Any) -> Iterator[Any]:
    """A segment as smaller ones over the same bytes, since npTDMS reads no less than a channel's whole share."""
    objects = [item for item in segment.ordered_objects if item.has_data]
    size = segment.next_segment_pos - segment.data_position
    if size <= CHUNK_BYTES or segment._have_daqmx_objects():
        yield segment
        return
    position = segment.data_position
    if segment._have_interleaved_data():
        width = sum(item.data_type.size for item in objects)
        for part in slices(size // width, max(CHUNK_BYTES // width, 1)):
            yield _piece(segment, objects, position + part.start * width, part.stop - part.start)
    elif size <= CHUNK_BYTES * segment.num_chunks:
        yield segment
    else:
        for chunk in range(segment.num_chunks):
            short = segment.final_chunk_lengths_override if chunk == segment.num_chunks - 1 else None
            for item in objects:
                count = item.number_values if short is None else short.get(item.path, 0)
                width = item.data_type.size
                for part in slices(count if width else 0, _PIECE):
                    yield _piece(segment, [item], position + part.start * width, part.stop - part.start)
                position += count * width if width else item.data_size


def _piece(segment: Any, objects: list[Any], position: int, count: int) -> Any:
    piece = copy(segment)
    piece.ordered_objects = [copy(item) for item in objects]
    for item in piece.ordered_objects:
        item.number_values = count
    piece.data_position, piece.num_chunks, piece.final_chunk_lengths_override = position, 1, None
    return piece

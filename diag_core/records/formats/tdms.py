"""National Instruments TDMS, through npTDMS, which also applies the file's scaling."""

import logging
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from nptdms import TdmsChannel, TdmsFile
from nptdms.log import log_manager

from diag_core.records.builder import Builder, Track, spectrum_error
from diag_core.records.limits import CHUNK_BYTES, BoundedFile
from diag_core.records.sample_rate import header_rate_hz
from diag_core.records.samples import slices
from diag_core.records.units import factor

log_manager.set_level(logging.ERROR)
_PIECE = 2**18


def read(path: Path, out: Builder) -> None:
    # Given a path, npTDMS would trust an index file beside it, which may be of an earlier recording.
    with BoundedFile(path) as stream, TdmsFile.open(stream) as file:
        channels = [
            c for group in file.groups() for c in group.channels() if len(c) and c.dtype.kind in "biufM"
        ]
        timed = [c for c in channels if not factor(str(c.properties.get("wf_xunit_string", "")), "Hz")]
        if channels and not timed:
            raise spectrum_error()
        out.left_out([channel.name for channel in channels if channel not in timed], "spectra")
        tracks = {channel: out.add(_track(channel, file)) for channel in timed}
        _set_starts(tracks)
        status, size = file.file_status, path.stat().st_size
        file._reader._segments = [piece for segment in file._reader._segments for piece in _pieces(segment)]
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


def _track(channel: TdmsChannel, file: TdmsFile) -> Track:
    own = channel.properties
    unit = next(
        (str(own[key]) for key in ("unit_string", "NI_UnitDescription", "unit", "Unit") if own.get(key)), ""
    )
    levels = (own, file[channel.group_name].properties, file.properties)
    rates = (header_rate_hz(level.items()) for level in levels)
    rate_hz = next(filter(None, rates), None)
    x_unit = str(own.get("wf_xunit_string") or "s")
    if rate_hz and "wf_increment" in own:
        rate_hz = rate_hz / unit_s if (unit_s := factor(x_unit, "s")) else None
    return Track(channel.name, unit, rate_hz, group=channel.group_name)


def _set_starts(tracks: dict[TdmsChannel, Track]) -> None:
    """Channels of different tasks start at different times. LabVIEW writes 1904 where it has no clock."""
    stamps = [channel.properties.get("wf_start_time") for channel in tracks]
    known = [s for s in stamps if isinstance(s, np.datetime64) and s > np.datetime64("1971")]
    for (channel, track), stamp in zip(tracks.items(), stamps, strict=True):
        track.start_s = float(channel.properties.get("wf_start_offset", 0.0))
        if len(known) == len(stamps):
            track.start_s += float((stamp - min(known)) / np.timedelta64(1, "s"))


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

"""The sound track of a phone's recording or video, through PyAV. Full scale is 1."""

from pathlib import Path

import av
import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.builder import Builder, Track

_OPTIONS = {"format_whitelist": "mov,matroska,aac,amr,caf,avi,ogg,mp3,wav,flac", "protocol_whitelist": "none"}
"""FFmpeg would otherwise follow a playlist under such a name to other files and to addresses."""
_PADDING_S = 0.25
"""Containers overstate a track's length by up to this."""
_LOST_FRAME = 0.6
"""A frame that is late by this part of a frame follows a dropout. Less is the jitter of the phone's clock."""


def read(path: Path, out: Builder) -> None:
    size = path.stat().st_size
    with path.open("rb") as file, av.open(file, "r", container_options=_OPTIONS) as container:
        if not container.streams.audio:
            raise CrankscopeError("this video has no sound track", "Record it again with the microphone on")
        stream = container.streams.audio[0]
        further = range(2, len(container.streams.audio) + 1)
        out.left_out([f"sound track {number}" for number in further], "further_tracks")
        timeline = _Timeline(float(stream.time_base or 0))
        declared_s = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0
        if container.format.name == "aac":  # A bare stream's length is only a guess from its bit rate.
            declared_s = 0
        tracks: list[Track] = []
        broken = False
        try:
            for frame in container.decode(stream):
                count = frame.layout.nb_channels
                values = frame.to_ndarray()
                rows = values.T if frame.format.is_planar else values.reshape(-1, count)
                tracks = tracks or [out.add(_track(frame.sample_rate, rows.dtype)) for _ in range(count)]
                if (frame.sample_rate, count) != (tracks[0].rate_hz, len(tracks)):
                    raise CrankscopeError(
                        "the sound changes its rate or channels part way", "Save one part a file"
                    )
                timeline.add(frame, tracks[0].length)
                out.append_rows(tracks, rows)
                out.report(file.tell(), size)
        except av.FFmpegError:
            broken = True
    if tracks and (rate_hz := tracks[0].rate_hz):
        for track in tracks:
            track.pauses = timeline.pauses
        short = tracks[0].length / rate_hz + sum(timeline.pauses.values()) < declared_s - _PADDING_S
        if short or broken:
            out.cut_short(tracks[0].length, round(declared_s * rate_hz) if short else None)


class _Timeline:
    """Finds dropouts, where a frame's stamp is later than the samples before it account for."""

    def __init__(self, tick_s: float) -> None:
        self.pauses: dict[int, float] = {}
        self._tolerance_s = 2 * tick_s
        self._lag_s: float | None = None

    def add(self, frame: av.AudioFrame, samples_before: int) -> None:
        if frame.time is None:
            return
        self._tolerance_s = max(self._tolerance_s, _LOST_FRAME * frame.samples / frame.sample_rate)
        lag_s = frame.time - samples_before / frame.sample_rate
        late_s = 0.0 if self._lag_s is None else lag_s - self._lag_s
        if late_s > self._tolerance_s:
            self.pauses[samples_before] = late_s
        # The usual lag follows a drift between the stamps and the sample clock, but not their jitter.
        self._lag_s = lag_s - 0.9 * late_s if abs(late_s) <= self._tolerance_s else lag_s


def _track(rate_hz: int, dtype: np.dtype) -> Track:
    scale = 1.0 if dtype.kind == "f" else 2.0 ** (1 - 8 * dtype.itemsize)
    return Track(rate_hz=float(rate_hz), scale=scale, offset=-1.0 if dtype.kind == "u" else 0.0)

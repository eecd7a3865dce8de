"""What every reader writes to: channels that grow chunk by chunk, in memory or on disk."""

import tempfile
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from diag_core.files import temporary_folder
from diag_core.progress import Progress
from diag_core.records import limits
from diag_core.records.axis import Axis
from diag_core.records.notes import Note, NoteKind
from diag_core.records.record import Samples
from diag_core.records.samples import SampleWriter, StoredSamples, slices

MEMORY_BYTES = 2**27
"""A record with no store of its own moves to a temporary one past this size."""
_WRITE_BYTES = 2**16
"""Smaller chunks are gathered before they are written."""
_ARRAY_BYTES = 128
_WRITES_AHEAD = 12
_WRITERS = 2


@dataclass(eq=False)
class Track:
    """A channel being read. Its value in `unit` is a sample times `scale` plus `offset`."""

    name: str = ""
    unit: str = ""
    rate_hz: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    start_s: float = 0.0
    """When it began, on any clock that the file's channels share."""
    column: int = 0
    """Its place in the file, where that is not its place among the tracks."""
    group: str = ""
    """The group or sheet that it is in, which tells apart channels of the same name."""
    axis: Axis | None = None
    """What its samples are spaced along, where the file says more than a rate. It outranks `rate_hz`."""
    pauses: dict[int, float] = field(default_factory=dict)
    """The seconds for which recording had stopped, by the number of the sample at which it resumed."""
    length: int = field(default=0, init=False)
    dtype: np.dtype = field(default=np.dtype(np.float32), init=False)
    _chunks: list[np.ndarray] = field(default_factory=list, init=False)
    _writer: SampleWriter = field(default_factory=SampleWriter, init=False)


class Builder:
    """Collects a reader's tracks: in ``folder`` if there is one, else in memory for as long as they fit."""

    def __init__(self, folder: Path | None, progress: Progress) -> None:
        self.tracks: list[Track] = []
        self.notes: list[Note] = []
        self.simulated = False
        self.table = False
        """Whether a track may be a time column or a counter even though the file states a rate."""
        self._folder = folder
        self._progress = progress
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._files: dict[Track, str] = {}
        self._numbers = count()
        self._bytes = 0
        self._held_bytes = 0
        self._writers = [ThreadPoolExecutor(1) for _ in range(_WRITERS)]
        self._writes: deque[Future[None]] = deque()

    def close(self) -> None:
        """End all writing, so that the folder may be moved or deleted."""
        for writer in self._writers:
            writer.shutdown(cancel_futures=True)

    def add(self, track: Track) -> Track:
        """Start a channel."""
        self.tracks.append(track)
        limits.check_channels(len(self.tracks))
        track.column = track.column or len(self.tracks)
        return self._open(track)

    def add_axis(self, name: str, unit: str) -> tuple[Axis, Track]:
        """Start an axis that lists its values: the axis for other tracks, and the track for those values.

        Times are no channel of their own, but angles and anything unknown are.
        """
        track = Track(name, unit)
        track.axis = Axis(unit, name, values=track)
        return track.axis, self._open(track) if track.axis.quantity == "time" else self.add(track)

    def keep(self, parts: Iterable[np.ndarray]) -> Samples:
        """Keep samples that were worked out from the file's, such as interpolated times, beside them."""
        track = self._open(Track())
        for values in parts:
            self.append(track, values)
        return self._finish(track)

    def discard(self, track: Track) -> None:
        """Drop a track that turned out to hold nothing."""
        track.length = 0
        track._chunks.clear()
        if self._folder is not None:
            self._wait()
            self._path(track).unlink(missing_ok=True)

    def append(self, track: Track, values: np.ndarray) -> None:
        """Add samples to a track. They must not be changed afterwards."""
        if not len(values):
            return
        if values.dtype.kind in "mM":
            values, track.unit = _nanoseconds(values), "ns"
        if not track.length:
            track.dtype = _storable(values.dtype)
        elif values.dtype.kind == "f" != track.dtype.kind:
            self._widen(track)
        track.length += len(values)
        self._bytes += values.nbytes
        limits.check_size(self._bytes, limits.MAX_SAMPLE_BYTES, "the record")
        if self._folder is not None and values.nbytes >= _WRITE_BYTES:
            self._flush(track)
            self._write(track, values)
            return
        track._chunks.append(values.astype(track.dtype))
        self._held_bytes += values.nbytes + _ARRAY_BYTES
        if self._held_bytes > (MEMORY_BYTES if self._folder is None else MEMORY_BYTES // 4):
            self._spill()

    def append_rows(self, tracks: list[Track], rows: np.ndarray) -> None:
        """Add a block of (sample, track)."""
        for track, values in zip(tracks, rows.T, strict=True):
            self.append(track, values)

    def report(self, done: float, total: float) -> None:
        """Say how far the reader is. This is also where a cancel takes effect."""
        self._progress(min(done / total, 1.0) if total else 0.0, "Reading samples")

    def note(self, kind: NoteKind, channel: str | None = None, **values: Any) -> None:
        """Tell the user what was left out, not understood or assumed. `wording` has each kind's values."""
        self.notes.append(Note(kind, values, channel))

    def cut_short(self, found: int, declared: int | None = None) -> None:
        """Note that the file ends early, after ``found`` samples."""
        self.note("cut_short", found=int(found), declared=declared and int(declared))

    def left_out(self, names: Sequence[str], reason: str) -> None:
        """Note what the file holds that is not read. `wording` lists the reasons."""
        if names:
            kind: NoteKind = "not_signals" if reason in ("text", "short") else "left_out"
            self.note(kind, names=[name[: limits.MAX_NAME] for name in names], reason=reason)

    def finish(self) -> dict[Track, Samples]:
        """The samples of every track that has any."""
        return {track: self._finish(track) for track in self._files if track.length}

    def _open(self, track: Track) -> Track:
        self._files[track] = f"{next(self._numbers)}.bin"
        return track

    def _widen(self, track: Track) -> None:
        """Turn a track of whole numbers into floats, so that it can take fractions and NaN."""
        whole, file = self._finish(track), self._files[track]
        track.length, track._writer = 0, SampleWriter()
        self._open(track)
        for part in slices(len(whole)):
            self.append(track, whole[part].astype(np.float64))
        if self._folder is not None:
            (self._folder / file).unlink(missing_ok=True)

    def _finish(self, track: Track) -> Samples:
        if self._folder is None:
            samples = track._chunks[0] if len(track._chunks) == 1 else np.concatenate(track._chunks)
            track._chunks.clear()
            samples.flags.writeable = False
            return samples
        self._flush(track)
        self._wait()
        track._writer.finish(self._path(track))
        return StoredSamples(self._path(track), track.dtype, track.length, owner=self._temporary)

    def _spill(self) -> None:
        if self._folder is None:
            self._temporary = temporary_folder()
            self._folder = Path(self._temporary.name)
        for track in self._files:
            self._flush(track)
        self._held_bytes = 0

    def _flush(self, track: Track) -> None:
        if track._chunks:
            self._write(track, np.concatenate(track._chunks))
            track._chunks.clear()

    def _path(self, track: Track) -> Path:
        assert self._folder is not None
        return self._folder / self._files[track]

    def _write(self, track: Track, values: np.ndarray) -> None:
        """Write on the track's own thread, which keeps its order, so that reading and writing overlap."""
        writer = self._writers[track.column % _WRITERS]
        self._writes.append(writer.submit(_store, self._path(track), track, values))
        self._wait(_WRITES_AHEAD)

    def _wait(self, left: int = 0) -> None:
        while len(self._writes) > left:
            self._writes.popleft().result()


def _store(path: Path, track: Track, values: np.ndarray) -> None:
    track._writer.write(path, np.ascontiguousarray(values, track.dtype))


def _storable(dtype: np.dtype) -> np.dtype:
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def _nanoseconds(stamps: np.ndarray) -> np.ndarray:
    """Dates or durations as whole numbers, or as floats if some are missing."""
    whole, missing = stamps.astype(f"{stamps.dtype.kind}8[ns]").view(np.int64), np.isnat(stamps)
    return np.where(missing, np.nan, whole) if missing.any() else whole

"""What every reader writes to: channels that grow chunk by chunk, in memory or on disk."""

import tempfile
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.progress import Progress
from diag_core.records import limits
from diag_core.records.record import Samples
from diag_core.records.samples import PyramidWriter, StoredSamples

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
    times: "Track | None" = None
    """The track from `Builder.add_times` that holds the time of each sample."""
    length: int = field(default=0, init=False)
    dtype: np.dtype = field(default=np.dtype(np.float32), init=False)
    _chunks: list[np.ndarray] = field(default_factory=list, init=False)
    _pyramid: PyramidWriter = field(default_factory=PyramidWriter, init=False)


class Builder:
    """Collects a reader's tracks: in ``folder`` if there is one, else in memory for as long as they fit."""

    def __init__(self, folder: Path | None, progress: Progress) -> None:
        self.tracks: list[Track] = []
        self.notes: list[str] = []
        self.simulated = False
        self.table = False
        """Whether a track may be a time column or a counter even though the file states a rate."""
        self._folder = folder
        self._progress = progress
        self._temporary: tempfile.TemporaryDirectory[str] | None = None
        self._files: dict[Track, str] = {}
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
        self._files[track] = f"{len(self._files)}.bin"
        return track

    def add_times(self, unit: str = "s") -> Track:
        """Start a list of sample times that belongs to other tracks, and is no channel itself."""
        track = Track(unit=unit)
        self._files[track] = f"{len(self._files)}.bin"
        return track

    def discard(self, track: Track) -> None:
        """Drop a track that turned out to hold nothing."""
        track.length = 0
        track._chunks.clear()
        if self._folder is not None:
            self._wait()
            self._path(track).unlink(missing_ok=True)

    def append(self, track: Track, values: np.ndarray) -> None:
        """Add samples to a track. They keep the type of its first, and must not be changed afterwards."""
        if not len(values):
            return
        if values.dtype.kind in "mM":
            values, track.unit = values.astype(f"{values.dtype.kind}8[ns]").view(np.int64), "ns"
        if not track.length:
            track.dtype = _storable(values.dtype)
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

    def cut_short(self, found: int, declared: int | None = None) -> None:
        """Note that the file ends early, after ``found`` samples."""
        held = f"{found:,} of the {declared:,} samples that it declares" if declared else f"{found:,} samples"
        self.notes.append(f"The file is cut short: it holds {held}.")

    def left_out(self, names: Sequence[str], because: str) -> None:
        """Note what the file holds that is not read."""
        if names:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            self.notes.append(f"Left out, as {because}: {', '.join(names[:5])}{more}.")

    def finish(self) -> dict[Track, Samples]:
        """The samples of every track that has any."""
        return {track: self._finish(track) for track in self._files if track.length}

    def _finish(self, track: Track) -> Samples:
        if self._folder is None:
            samples = track._chunks[0] if len(track._chunks) == 1 else np.concatenate(track._chunks)
            track._chunks.clear()
            samples.flags.writeable = False
            return samples
        self._flush(track)
        self._wait()
        with self._path(track).open("ab") as file:
            file.writelines(level.data for level in track._pyramid.levels())
        return StoredSamples(self._path(track), track.dtype, track.length, owner=self._temporary)

    def _spill(self) -> None:
        if self._folder is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="crankscope-")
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
    values = np.ascontiguousarray(values, track.dtype)
    track._pyramid.add(values)
    with path.open("ab") as file:
        file.write(values.data)


def _storable(dtype: np.dtype) -> np.dtype:
    if dtype.kind == "f":
        return np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


def spectrum_error() -> CrankscopeError:
    return CrankscopeError(
        "this is a spectrum, not a time record", "Export the time signal that it was computed from"
    )

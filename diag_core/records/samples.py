"""Samples that are read a slice at a time, and their min-max pyramid for plotting long records."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import FileIO
from itertools import pairwise
from pathlib import Path

import numpy as np

from diag_core.errors import DamagedRecordError, about
from diag_core.records.checksums import CheckedFile, ChecksumWriter
from diag_core.records.record import Channel, Samples

SLICE = 2**18
LARGEST = 1e15
"""Anything larger is no measurement: instruments write 9.9e37 for an overload."""


@dataclass(frozen=True, eq=False)
class DiskSamples:
    """A flat array in a file. Each slice is read afresh, because the pages of a lasting memory map would
    count as memory in use until the whole record was resident."""

    path: Path
    dtype: np.dtype
    length: int
    skip: int = 0
    """How many values come before the first."""
    checked: CheckedFile | None = None
    """The same file, if it has checksums."""
    owner: object = None
    """Keeps a temporary folder alive for as long as these samples are in use."""

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: slice) -> np.ndarray:
        start, stop, step = index.indices(self.length)
        with about(self.path), self.path.open("rb", buffering=0) as file:
            return self._read(file, start, max(stop - start, 0))[::step]

    def blocks(self, numbers: np.ndarray, width: int) -> np.ndarray:
        """Whole blocks of ``width`` values, by their numbers: (block, width)."""
        blocks = np.empty((len(numbers), width), self.dtype)
        with about(self.path), self.path.open("rb", buffering=0) as file:
            for row, number in zip(blocks, numbers.tolist(), strict=True):
                row[:] = self._read(file, number * width, width)
        return blocks

    def _read(self, file: FileIO, start: int, count: int) -> np.ndarray:
        offset = (self.skip + start) * self.dtype.itemsize
        if self.checked and count:
            return self.checked.read(file, offset, count * self.dtype.itemsize).view(self.dtype)
        file.seek(offset)
        return np.fromfile(file, self.dtype, count)


@dataclass(frozen=True, eq=False)
class Elapsed:
    """A time column as float64 seconds from ``origin``, which is in the column's own unit."""

    times: Samples
    origin: float
    unit_s: float = 1.0

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: slice) -> np.ndarray:
        times = self.times[index]
        # Nanoseconds since 1970 have more digits than a float, so whole numbers are subtracted as such.
        since = np.subtract(times, self.origin, dtype=np.float64 if times.dtype.kind == "f" else None)
        return since if self.unit_s == 1 and since.dtype.kind == "f" else since * self.unit_s


@dataclass(frozen=True, eq=False)
class Joined:
    """Columns of one length, one after another."""

    columns: tuple[Samples, ...]

    def __len__(self) -> int:
        return len(self.columns) * len(self.columns[0])

    def __getitem__(self, index: slice) -> np.ndarray:
        start, stop, step = index.indices(len(self))
        rows = len(self.columns[0])
        parts = [
            self.columns[column][max(start - column * rows, 0) : max(stop - column * rows, 0)]
            for column in range(start // rows, -(-stop // rows))
        ]
        return np.concatenate(parts or [self.columns[0][:0]])[::step]


def slices(length: int, size: int = SLICE) -> Iterator[slice]:
    """Consecutive slices that cover ``length`` samples."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


BLOCK = 1024
"""Samples under one entry of the lowest level."""
FAN = 32
"""Entries of one level under one entry of the next."""
_EXTREMES = (np.fmin, np.fmax)


class SampleWriter:
    """Writes a channel's file: its samples, the pyramid of their minima and maxima, then checksums of both."""

    def __init__(self) -> None:
        self._rest: np.ndarray | None = None
        self._lowest: tuple[list[np.ndarray], list[np.ndarray]] = ([], [])
        self._checksums = ChecksumWriter()

    def write(self, path: Path, values: np.ndarray) -> None:
        """Append ``values``, which must be contiguous."""
        self._gather(values)
        with path.open("ab") as file:
            self._checksums.write(file, values)

    def finish(self, path: Path) -> None:
        with path.open("ab") as file:
            for level in self._levels():
                self._checksums.write(file, level)
            self._checksums.finish(file)

    def _gather(self, values: np.ndarray) -> None:
        if self._rest is not None and len(self._rest):
            lacking = BLOCK - len(self._rest)
            self._take(np.concatenate([self._rest, values[:lacking]]))
            values = values[lacking:]
        if len(values):
            self._take(values)

    def _take(self, values: np.ndarray) -> None:
        for parts, extreme in zip(self._lowest, _EXTREMES, strict=True):
            parts.append(_reduce(values, BLOCK, extreme))
        self._rest = values[len(values) // BLOCK * BLOCK :].copy()

    def _levels(self) -> list[np.ndarray]:
        """The minima and then the maxima of each level, from the lowest level up."""
        levels: list[np.ndarray] = []
        pair = [np.concatenate(parts) for parts in self._lowest if parts]
        while pair and len(pair[0]):
            levels += pair
            pair = [_reduce(level, FAN, extreme) for level, extreme in zip(pair, _EXTREMES, strict=True)]
        return levels


def _reduce(values: np.ndarray, width: int, extreme: np.ufunc) -> np.ndarray:
    whole = len(values) // width * width
    return extreme.reduceat(values[:whole], np.arange(0, whole, width))


@dataclass(frozen=True, eq=False)
class StoredSamples(DiskSamples):
    """Samples whose file goes on with their pyramid, as `SampleWriter` wrote it."""

    def levels(self) -> list[tuple[DiskSamples, DiskSamples]]:
        """The minima and maxima of each level. Level 0 is the samples themselves."""
        levels: list[tuple[DiskSamples, DiskSamples]] = [(self, self)]
        skip, count = self.length, self.length // BLOCK
        while count:
            minima = DiskSamples(self.path, self.dtype, count, skip, self.checked)
            levels.append((minima, DiskSamples(self.path, self.dtype, count, skip + count, self.checked)))
            skip, count = skip + 2 * count, count // FAN
        return levels


@dataclass(frozen=True, eq=False)
class PyramidCheckedFile(CheckedFile):
    """A file of format 1, which has no checksums. Each block of samples must have its stored minimum and maximum."""

    dtype: np.dtype
    length: int

    @property
    def size_bytes(self) -> int:
        return self.data_bytes

    def read(self, file: FileIO, offset: int, size: int) -> np.ndarray:
        block_bytes, blocks = BLOCK * self.dtype.itemsize, self.length // BLOCK
        first = offset // block_bytes
        count = max(min(-(-(offset + size) // block_bytes), blocks) - first, 0)
        start = file.seek(first * block_bytes)
        data = np.fromfile(file, np.uint8, max(count * block_bytes, offset + size - start))
        for side, extreme in enumerate(_EXTREMES):
            file.seek((self.length + side * blocks + first) * self.dtype.itemsize)
            found = _reduce(data[: count * block_bytes].view(self.dtype), BLOCK, extreme)
            if not np.array_equal(found, np.fromfile(file, self.dtype, count), equal_nan=True):
                raise DamagedRecordError(self.record_name)
        return data[offset - start : offset - start + size]


def minmax_decimate(
    channel: Channel, start: int = 0, stop: int | None = None, points: int = 4000
) -> tuple[np.ndarray, np.ndarray]:
    """Min-max decimation for a plot: the indices and values of up to ``points`` samples of a range.

    The range is cut into ``points / 2`` bins, and each bin's minimum and maximum are kept, so no impact is
    lost. The first and last samples are kept too. A range of ``points`` samples or fewer is given whole.
    """
    start, stop, _ = slice(max(start, 0), None if stop is None else max(stop, 0)).indices(len(channel))
    if stop - start <= points:
        return np.arange(start, stop), channel.read(start, stop)
    ends = [(np.array([at]), channel.samples[at : at + 1]) for at in (start, stop - 1)]
    found = ends + _extremes(channel.samples, start, stop, max(points // 2 - 3, 1))
    index, first = np.unique(np.concatenate([index for index, _ in found]), return_index=True)
    values = np.concatenate([values for _, values in found])[first]
    return index, Channel("", values, None, scale=channel.scale, offset=channel.offset).read()


def _extremes(samples: Samples, start: int, stop: int, bins: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Indices and raw values of the extremes of ``bins`` stretches, and of a part block at either end."""
    if not isinstance(samples, StoredSamples) or (stop - start) // bins < 4 * BLOCK:
        return [_scan(samples, start, stop, bins, side) for side in (0, 1)]
    levels = samples.levels()
    top, span = 1, BLOCK
    while 4 * span * FAN <= (stop - start) // bins:
        top, span = top + 1, span * FAN
    first, last = -(-start // span), stop // span
    found = []
    for side in (0, 1):
        index, values = _scan(levels[top][side], first, last, bins, side)
        for level in reversed(range(top)):
            width = FAN if level else BLOCK
            within, values = _best(levels[level][side].blocks(index, width), side)
            index = index * width + within
        found.append((index, values))
    for low, high in ((start, first * span), (last * span, stop)):
        if high > low:
            parts = _extremes(samples, low, high, 1)
            index, values = (np.concatenate(column) for column in zip(*parts, strict=True))
            keep = np.concatenate([_best(values[None], side)[0] for side in (0, 1)])
            found.append((index[keep], values[keep]))
    return found


def _scan(samples: Samples, start: int, stop: int, bins: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The index and value of the minimum (side 0) or maximum (side 1) of each stretch."""
    width = -(-(stop - start) // bins)
    whole = start + (stop - start) // width * width
    edges = sorted({*range(start, whole, width * max(SLICE // width, 1)), whole, stop})
    indices, values = [], []
    for low, high in pairwise(edges):
        within, best = _best(samples[low:high].reshape(-1, min(width, high - low)), side)
        indices.append(low + width * np.arange(len(within)) + within)
        values.append(best)
    return np.concatenate(indices), np.concatenate(values)


def _best(rows: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each row's extreme lies, and its value: NaN only for a row of nothing else."""
    best = _EXTREMES[side].reduce(rows, axis=1)
    return (rows == best[:, None]).argmax(axis=1), best


def excerpts(channel: Channel, length: int, most: int) -> Iterator[tuple[int, np.ndarray]]:
    """Up to ``most`` stretches spread over a channel, each with its start. NaN becomes the stretch's mean."""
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

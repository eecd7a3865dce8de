"""Samples that are read a slice at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diag_core.errors import about
from diag_core.records.record import Samples

SLICE = 2**18


@dataclass(frozen=True, eq=False)
class DiskSamples:
    """A flat array in a file. Each slice is read afresh, because the pages of a lasting memory map would
    count as memory in use until the whole record was resident."""

    path: Path
    dtype: np.dtype
    length: int
    skip: int = 0
    """How many values come before the first."""
    owner: object = None
    """The temporary folder that must last as long as these samples."""

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: slice) -> np.ndarray:
        start, stop, step = index.indices(self.length)
        offset = (self.skip + start) * self.dtype.itemsize
        with about(self.path):
            return np.fromfile(self.path, self.dtype, max(stop - start, 0), offset=offset)[::step]

    def blocks(self, numbers: np.ndarray, width: int) -> np.ndarray:
        """Whole blocks of ``width`` values, by their numbers: (block, width)."""
        blocks = np.empty((len(numbers), width), self.dtype)
        with about(self.path), self.path.open("rb", buffering=0) as file:
            for row, number in zip(blocks, numbers.tolist(), strict=True):
                file.seek((self.skip + number * width) * self.dtype.itemsize)
                file.readinto(row)
        return blocks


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

"""Arrays with a row for each window, which move to a temporary file when they outgrow memory.

A small one is a plain NumPy array. A large one is a `StoredRows`, which reads the rows that it is indexed with.
"""

import math
import os
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np

from diag_core.blas import one_blas_thread
from diag_core.cache import cache_folder
from diag_core.errors import about

MEMORY_BYTES = 32 << 20
"""Rows beyond this size go to a file."""
CHUNK_BYTES = 8 << 20
"""How much is worked on at a time."""
MOST_THREADS = 8
"""Each holds a record or a chunk, so this bounds the memory on a machine with many cores."""

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, eq=False)
class StoredRows:
    """Some rows of a file of float32. Each is read afresh: the pages of a memory map would count as memory in use."""

    file: IO[bytes]
    lock: threading.Lock
    row_shape: tuple[int, ...]
    numbers: np.ndarray
    """Which of the file's rows these are."""

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.row_shape

    @property
    def nbytes(self) -> int:
        return 4 * math.prod(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        """By whatever picks an array's rows: a number, a slice, a mask or an array of numbers."""
        wanted = np.asarray(self.numbers[index])
        numbers, found = wanted.ravel(), np.empty((wanted.size, *self.row_shape), np.float32)
        runs = [0, *np.flatnonzero(np.diff(numbers) != 1) + 1, len(numbers)] if len(numbers) else []
        with self.lock:
            for first, last in pairwise(runs):
                self.file.seek(int(numbers[first]) * found[0].nbytes)
                self.file.readinto(found[first:last])  # type: ignore[attr-defined]
        return found.reshape(*wanted.shape, *self.row_shape)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process or machine cannot open the file, so it is sent the rows themselves."""
        return np.asarray, (self[:],)


Rows: TypeAlias = np.ndarray | StoredRows


class RowWriter:
    """Collects chunks of rows."""

    def __init__(self) -> None:
        self._chunks: list[np.ndarray] = []
        self._file: IO[bytes] | None = None
        self._shape: tuple[int, ...] = (0,)

    def append(self, chunk: np.ndarray) -> None:
        self._chunks.append(chunk)
        self._shape = self._shape[0] + len(chunk), *chunk.shape[1:]
        if 4 * math.prod(self._shape) > MEMORY_BYTES:
            with about("the temporary file of the windows"):
                self._file = self._file or _temporary_file()
                self._file.writelines(np.ascontiguousarray(held, np.float32).data for held in self._chunks)
                self._file.flush()
            self._chunks.clear()

    def finish(self) -> Rows:
        if self._file:
            return StoredRows(self._file, threading.Lock(), self._shape[1:], np.arange(self._shape[0]))
        return self._chunks[0] if len(self._chunks) == 1 else np.concatenate(self._chunks)


def _temporary_file() -> IO[bytes]:
    """Beside the cache if possible, as the system's temporary folder may be in memory. A kill leaves nothing."""
    if folder := cache_folder():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            return tempfile.TemporaryFile(dir=folder.parent)
    return tempfile.TemporaryFile()


def collect(chunks: Iterable[np.ndarray]) -> Rows:
    """One or more chunks, end to end."""
    writer = RowWriter()
    for chunk in chunks:
        writer.append(chunk)
    return writer.finish()


def subset(rows: Rows, index: np.ndarray) -> Rows:
    """``rows[index]``, without reading rows that are stored."""
    return replace(rows, numbers=rows.numbers[index]) if isinstance(rows, StoredRows) else rows[index]


def rows_per_chunk(row_shape: tuple[int, ...]) -> int:
    return max(1, CHUNK_BYTES // (4 * math.prod(row_shape)))


def chunk_slices(rows: Rows) -> list[slice]:
    """Consecutive slices that cover ``rows``; one even if there are none."""
    size = rows_per_chunk(rows.shape[1:])
    return [slice(first, first + size) for first in range(0, max(len(rows), 1), size)]


def chunks_of(rows: Rows) -> Iterator[np.ndarray]:
    return (rows[part] for part in chunk_slices(rows))


def mean_row(rows: Rows) -> np.ndarray:
    total = np.sum([chunk.sum(axis=0, dtype=float) for chunk in chunks_of(rows)], axis=0)
    return (total / len(rows)).astype(np.float32)


def even_sample(rows: Rows) -> np.ndarray:
    """The indices of all the rows if they are in memory, and else of a chunk's worth, evenly spread."""
    count = min(len(rows), rows_per_chunk(rows.shape[1:])) if isinstance(rows, StoredRows) else len(rows)
    return np.arange(count) * len(rows) // max(count, 1)


def map_on_cores(work: Callable[[T], R], items: list[T]) -> Iterator[R]:
    """As `map`, on a thread for each core. Only a few results wait at a time, so memory stays bounded."""
    work = one_blas_thread()(work)
    threads = min(os.cpu_count() or 1, MOST_THREADS, len(items))
    if threads <= 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

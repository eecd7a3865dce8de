"""The min-max pyramid, and thinning a trace for a plot without losing an impact."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from diag_core.records.record import Channel, Samples
from diag_core.records.samples import SLICE, DiskSamples

BLOCK = 1024
"""Samples under one entry of the lowest level."""
FAN = 32
"""Entries of one level under one entry of the next."""
_EXTREMES = (np.fmin, np.fmax)


class PyramidWriter:
    """Gathers the minimum and maximum of every whole block of a stream of samples."""

    def __init__(self) -> None:
        self._rest: np.ndarray | None = None
        self._lowest: tuple[list[np.ndarray], list[np.ndarray]] = ([], [])

    def add(self, values: np.ndarray) -> None:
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

    def levels(self) -> list[np.ndarray]:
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
    """Samples whose file goes on with their pyramid, in the order of `PyramidWriter.levels`."""

    def levels(self) -> list[tuple[DiskSamples, DiskSamples]]:
        """The minima and maxima of each level. Level 0 is the samples themselves."""
        levels: list[tuple[DiskSamples, DiskSamples]] = [(self, self)]
        skip, count = self.length, self.length // BLOCK
        while count:
            minima = DiskSamples(self.path, self.dtype, count, skip)
            levels.append((minima, DiskSamples(self.path, self.dtype, count, skip + count)))
            skip, count = skip + 2 * count, count // FAN
        return levels


def thin(
    channel: Channel, start: int = 0, stop: int | None = None, points: int = 4000
) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``points`` true samples from ``start`` to ``stop``: their indices, and values in its unit.

    They are the first, the last, and the least and greatest of each of ``points / 2`` stretches. Where the
    range has no more samples than ``points``, they are all of them.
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

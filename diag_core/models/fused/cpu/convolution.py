"""CPU kernels for 1-D convolution, batch norm, max-pool and ReLU, and the padded arrays that they work on.

Every array is float32 (sample, channel, column). Its values start at column `MARGIN` and have zeros on both
sides, so that no loop has an edge case.
"""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from diag_core.models.fused.cpu.simd import (
    LANES,
    add_products,
    deinterleave,
    first,
    interleave,
    kernel,
    load,
    marked,
    marks,
    splat,
    store,
    total,
)

MARGIN = 32
REUSED_SAMPLES = 32
"""Arrays of up to this many samples are reused, since fresh memory costs more than the arithmetic."""
_OWNERS: weakref.WeakValueDictionary[Hashable, np.ndarray] = weakref.WeakValueDictionary()
"""The padded array behind each tensor that was handed to PyTorch."""


@kernel
def convolve(maps: np.ndarray, weights: np.ndarray, padding: int, length: int, out: np.ndarray) -> None:
    """``length`` positions of a convolution with ``weights`` (output, input, tap), four outputs at a time."""
    outputs, inputs, taps = weights.shape
    for sample in range(maps.shape[0]):
        for a in range(0, outputs, 4):
            b, c, d = min(a + 1, outputs - 1), min(a + 2, outputs - 1), min(a + 3, outputs - 1)
            for at in range(MARGIN, MARGIN + length, 2 * LANES):
                zero = splat(0)
                left = right = (zero, zero, zero, zero)
                for i in range(inputs):
                    for k in range(taps):
                        four = weights[a, i, k], weights[b, i, k], weights[c, i, k], weights[d, i, k]
                        left = add_products(left, four, load(maps, sample, i, at + k - padding))
                        right = add_products(right, four, load(maps, sample, i, at + k - padding + LANES))
                for n in range(4):
                    output, rest = (a, b, c, d)[n], MARGIN + length - at
                    store(out, sample, output, at, first(left[n], rest))
                    store(out, sample, output, at + LANES, first(right[n], rest - LANES))


@kernel
def correlate(maps: np.ndarray, grads: np.ndarray, padding: int, length: int, out: np.ndarray) -> None:
    """Add to ``out`` the gradient of `convolve`'s weights, given ``grads``, the gradient of its result."""
    outputs, inputs, taps = out.shape
    for sample in range(maps.shape[0]):
        for a in range(0, outputs, 4):
            b, c, d = min(a + 1, outputs - 1), min(a + 2, outputs - 1), min(a + 3, outputs - 1)
            for i in range(inputs):
                for k in range(0, taps, 3):
                    zero = splat(0)
                    tap0 = tap1 = tap2 = (zero, zero, zero, zero)
                    for at in range(MARGIN, MARGIN + length, LANES):
                        four = (
                            load(grads, sample, a, at),
                            load(grads, sample, b, at),
                            load(grads, sample, c, at),
                            load(grads, sample, d, at),
                        )
                        tap0 = add_products(tap0, four, load(maps, sample, i, at + k - padding))
                        tap1 = add_products(tap1, four, load(maps, sample, i, at + k - padding + 1))
                        tap2 = add_products(tap2, four, load(maps, sample, i, at + k - padding + 2))
                    for n in range(min(4, outputs - a)):
                        sums = total(tap0[n]), total(tap1[n]), total(tap2[n])
                        for tap in range(min(3, taps - k)):
                            out[a + n, i, k + tap] += sums[tap]


@kernel
def channel_moments(maps: np.ndarray, length: int, mean: np.ndarray, variance: np.ndarray) -> None:
    """Each channel's mean and biased variance."""
    samples, end = maps.shape[0], MARGIN + length
    for channel in range(maps.shape[1]):
        summed = 0.0
        for sample in range(samples):
            sums = splat(0)
            for at in range(MARGIN, end, LANES):
                sums += load(maps, sample, channel, at)
            summed += total(sums)
        centre, squared = summed / (samples * length), 0.0
        for sample in range(samples):
            sums = splat(0)
            for at in range(MARGIN, end, LANES):
                centred = first(load(maps, sample, channel, at) - centre, end - at)
                sums += centred * centred
            squared += total(sums)
        mean[channel], variance[channel] = centre, squared / (samples * length)


@kernel
def activate(maps: np.ndarray, norm: np.ndarray, pool: int, length: int, out: np.ndarray) -> None:
    """Batch norm, a max-pool of ``pool`` (1 or 2) and ReLU. ``norm`` has rows of mean, scale and shift."""
    for sample in range(maps.shape[0]):
        for channel in range(maps.shape[1]):
            mean, scale, shift = norm[0, channel], norm[1, channel], norm[2, channel]
            for at in range(0, length // pool, LANES):
                value = (load(maps, sample, channel, MARGIN + pool * at) - mean) * scale
                if pool == 2:
                    following = (load(maps, sample, channel, MARGIN + 2 * at + LANES) - mean) * scale
                    even, odd = deinterleave(value, following)
                    value = max(even, odd)
                store(out, sample, channel, MARGIN + at, first(max(value + shift, 0), length // pool - at))


@kernel
def activate_backward(
    maps: np.ndarray,
    grads: np.ndarray,
    norm: np.ndarray,
    feedback: np.ndarray,
    pool: int,
    length: int,
    out: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The gradient of `activate`'s ``maps``, given ``grads``, that of its result.

    ``sums`` gets the sums of the norm's gradient and of that times the centred map. ``feedback`` weights
    each sum's path through the batch statistics. Each channel is finished while it is still in the cache.
    """
    for channel in range(maps.shape[1]):
        mean, scale, shift = norm[0, channel], norm[1, channel], norm[2, channel]
        plain_sum = weighted_sum = 0.0
        for sample in range(maps.shape[0]):
            plain = weighted = splat(0)
            for at in range(0, (length + pool - 1) // pool, LANES):
                column = MARGIN + pool * at
                centred, grad = (
                    load(maps, sample, channel, column) - mean,
                    load(grads, sample, channel, MARGIN + at),
                )
                if pool == 2:
                    even, odd = deinterleave(centred, load(maps, sample, channel, column + LANES) - mean)
                    odd_won = odd * scale > even * scale
                    centred = odd_won * odd + (1 - odd_won) * even
                    grad *= centred * scale > -shift
                    left, right = interleave(grad - grad * odd_won, grad * odd_won)
                    store(out, sample, channel, column + LANES, right)
                else:
                    left = grad = grad * (centred * scale > -shift)
                store(out, sample, channel, column, left)
                plain += grad
                weighted += grad * centred
            plain_sum += total(plain)
            weighted_sum += total(weighted)
        sums[0, channel], sums[1, channel] = plain_sum, weighted_sum
        offset, tilt = plain_sum * feedback[0, channel], weighted_sum * feedback[1, channel]
        for sample in range(maps.shape[0]):
            for at in range(MARGIN, MARGIN + length, LANES):
                grad = (
                    load(out, sample, channel, at) - offset - (load(maps, sample, channel, at) - mean) * tilt
                )
                store(out, sample, channel, at, first(grad * scale, MARGIN + length - at))


@kernel
def convolve_and_pool(
    signal: np.ndarray,
    weights: np.ndarray,
    shift: np.ndarray,
    length: int,
    out: np.ndarray,
) -> None:
    """``length`` positions of one channel's convolution with ``weights`` (output, tap), pooled, shifted and rectified.

    The unpooled map never leaves the registers. A value that came from the odd position is `marked`.
    """
    outputs, taps = weights.shape
    for sample in range(signal.shape[0]):
        for a in range(0, outputs, 4):
            b, c, d = min(a + 1, outputs - 1), min(a + 2, outputs - 1), min(a + 3, outputs - 1)
            for at in range(0, length, LANES):
                zero, column = splat(0), MARGIN + 2 * at - 1
                left = right = (zero, zero, zero, zero)
                for k in range(taps):
                    four = weights[a, k], weights[b, k], weights[c, k], weights[d, k]
                    left = add_products(left, four, load(signal, sample, 0, column + k))
                    right = add_products(right, four, load(signal, sample, 0, column + k + LANES))
                for n in range(4):
                    output = (a, b, c, d)[n]
                    even, odd = deinterleave(left[n], right[n])
                    value = first(max(max(even, odd) + shift[output], 0), length - at)
                    store(out, sample, output, MARGIN + at, marked(value, (odd > even) * (value > 0)))


@kernel
def unpool(grads: np.ndarray, pooled: np.ndarray, length: int, out: np.ndarray, sums: np.ndarray) -> None:
    """One sample's gradient before `convolve_and_pool`'s pool. Each channel's total is added to ``sums``."""
    for channel in range(grads.shape[1]):
        summed = splat(0)
        for at in range(0, length, LANES):
            value = load(pooled, 0, channel, MARGIN + at)
            grad = load(grads, 0, channel, MARGIN + at) * (value > 0)
            left, right = interleave(grad - grad * marks(value), grad * marks(value))
            store(out, 0, channel, MARGIN + 2 * at, left)
            store(out, 0, channel, MARGIN + 2 * at + LANES, right)
            summed += grad
        sums[channel] += total(summed)


@dataclass(frozen=True)
class PaddedMaps:
    """Feature maps with zeros on both sides of each row, as the kernels take them."""

    padded: np.ndarray
    """(sample, channel, column)."""
    length: int

    @classmethod
    def empty(cls, samples: int, channels: int, length: int) -> "PaddedMaps":
        """Maps whose values are not initialised."""
        spares = _spares(samples, channels, length) if samples <= REUSED_SAMPLES else []
        try:
            memory = spares.pop()
        except IndexError:
            # torch aligns to a cache line, and NumPy does not.
            memory = torch.empty(samples, channels, length + -length % 64 + 4 * MARGIN, dtype=torch.float32)
            memory[..., :MARGIN] = 0
        weakref.finalize(padded := memory.numpy(), spares.append, memory).atexit = False
        padded[..., MARGIN + length :] = 0
        return cls(padded, length)

    @classmethod
    def of(cls, maps: torch.Tensor) -> "PaddedMaps":
        """A padded copy of ``maps``, or its own array if another kernel made it."""
        if (padded := _OWNERS.get(_identity(maps))) is not None:
            return cls(padded, maps.shape[2])
        rows = cls.empty(*maps.shape)
        rows.values[...] = maps.detach().numpy()
        return rows

    @property
    def values(self) -> np.ndarray:
        """(sample, channel, position), a view."""
        return self.padded[..., MARGIN : MARGIN + self.length]

    def tensor(self) -> torch.Tensor:
        maps = torch.from_numpy(self.values)
        _OWNERS[_identity(maps)] = self.padded
        return maps

    def convolved(self, weights: np.ndarray, padding: int) -> "PaddedMaps":
        """The convolution with ``weights`` (output, input, tap) of at most `MARGIN` taps."""
        out = PaddedMaps.empty(
            len(self.padded), len(weights), self.length + 2 * padding - weights.shape[2] + 1
        )
        convolve(self.padded, weights, padding, out.length, out.padded)
        return out

    def convolved_backward(self, weights: np.ndarray, padding: int) -> "PaddedMaps":
        """The gradient of what was convolved, where these rows are the gradient of the result."""
        return self.convolved(transposed(weights), weights.shape[2] - 1 - padding)

    def weight_gradient(self, grads: "PaddedMaps", weights: np.ndarray, padding: int) -> np.ndarray:
        """The gradient of the ``weights`` that these rows were convolved with, given that of the result."""
        out = np.zeros_like(weights)
        correlate(self.padded, grads.padded, padding, grads.length, out)
        return out


def transposed(weights: np.ndarray) -> np.ndarray:
    """The weights of the convolution that takes a gradient back through one with ``weights``."""
    return weights.swapaxes(0, 1)[..., ::-1].copy()


@lru_cache(maxsize=64)
def _spares(samples: int, channels: int, length: int) -> list[torch.Tensor]:
    return []


def _identity(maps: torch.Tensor) -> Hashable:
    return maps.data_ptr(), maps.shape, maps.stride()

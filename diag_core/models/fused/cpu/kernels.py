"""The loops of a convolution and of batch norm, pool and ReLU, forward and back.

Every map is float32 (sample, channel, column), with its positions from column `MARGIN` on and zeros all
round them (`Rows`), so that no loop has an edge case.
"""

import numpy as np

from diag_core.models.fused.cpu.vectors import (
    LANES,
    add_products,
    first,
    kernel,
    load,
    marked,
    marks,
    splat,
    store,
    total,
    unweave,
    weave,
)

MARGIN = 32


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
def correlate(maps: np.ndarray, slopes: np.ndarray, padding: int, length: int, out: np.ndarray) -> None:
    """Add to ``out`` the gradient of `convolve`'s weights, given ``slopes``, the gradient of its result."""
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
                            load(slopes, sample, a, at),
                            load(slopes, sample, b, at),
                            load(slopes, sample, c, at),
                            load(slopes, sample, d, at),
                        )
                        tap0 = add_products(tap0, four, load(maps, sample, i, at + k - padding))
                        tap1 = add_products(tap1, four, load(maps, sample, i, at + k - padding + 1))
                        tap2 = add_products(tap2, four, load(maps, sample, i, at + k - padding + 2))
                    for n in range(min(4, outputs - a)):
                        sums = total(tap0[n]), total(tap1[n]), total(tap2[n])
                        for tap in range(min(3, taps - k)):
                            out[a + n, i, k + tap] += sums[tap]


@kernel
def measure(maps: np.ndarray, length: int, mean: np.ndarray, variance: np.ndarray) -> None:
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
    """Batch norm, a max-pool of ``pool`` (1 or 2) and ReLU. ``norm`` is rows of mean, scale and shift."""
    for sample in range(maps.shape[0]):
        for channel in range(maps.shape[1]):
            mean, scale, shift = norm[0, channel], norm[1, channel], norm[2, channel]
            for at in range(0, length // pool, LANES):
                value = (load(maps, sample, channel, MARGIN + pool * at) - mean) * scale
                if pool == 2:
                    following = (load(maps, sample, channel, MARGIN + 2 * at + LANES) - mean) * scale
                    even, odd = unweave(value, following)
                    value = max(even, odd)
                store(out, sample, channel, MARGIN + at, first(max(value + shift, 0), length // pool - at))


@kernel
def activate_back(
    maps: np.ndarray,
    slopes: np.ndarray,
    norm: np.ndarray,
    feedback: np.ndarray,
    pool: int,
    length: int,
    out: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The gradient of `activate`'s ``maps``, given ``slopes``, that of its result.

    ``sums`` gets the sums of the norm's slope and of that times the centred map. ``feedback`` is how much of
    each returns through the batch's statistics. A channel is finished while it is in the cache.
    """
    for channel in range(maps.shape[1]):
        mean, scale, shift = norm[0, channel], norm[1, channel], norm[2, channel]
        plain_sum = weighted_sum = 0.0
        for sample in range(maps.shape[0]):
            plain = weighted = splat(0)
            for at in range(0, (length + pool - 1) // pool, LANES):
                column = MARGIN + pool * at
                centred, slope = (
                    load(maps, sample, channel, column) - mean,
                    load(slopes, sample, channel, MARGIN + at),
                )
                if pool == 2:
                    even, odd = unweave(centred, load(maps, sample, channel, column + LANES) - mean)
                    odd_won = odd * scale > even * scale
                    centred = odd_won * odd + (1 - odd_won) * even
                    slope *= centred * scale > -shift
                    left, right = weave(slope - slope * odd_won, slope * odd_won)
                    store(out, sample, channel, column + LANES, right)
                else:
                    left = slope = slope * (centred * scale > -shift)
                store(out, sample, channel, column, left)
                plain += slope
                weighted += slope * centred
            plain_sum += total(plain)
            weighted_sum += total(weighted)
        sums[0, channel], sums[1, channel] = plain_sum, weighted_sum
        offset, tilt = plain_sum * feedback[0, channel], weighted_sum * feedback[1, channel]
        for sample in range(maps.shape[0]):
            for at in range(MARGIN, MARGIN + length, LANES):
                slope = (
                    load(out, sample, channel, at) - offset - (load(maps, sample, channel, at) - mean) * tilt
                )
                store(out, sample, channel, at, first(slope * scale, MARGIN + length - at))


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
                    even, odd = unweave(left[n], right[n])
                    value = first(max(max(even, odd) + shift[output], 0), length - at)
                    store(out, sample, output, MARGIN + at, marked(value, (odd > even) * (value > 0)))


@kernel
def unpool(slopes: np.ndarray, pooled: np.ndarray, length: int, out: np.ndarray, sums: np.ndarray) -> None:
    """One sample's gradient before `convolve_and_pool`'s pool. Each channel's total is added to ``sums``."""
    for channel in range(slopes.shape[1]):
        summed = splat(0)
        for at in range(0, length, LANES):
            value = load(pooled, 0, channel, MARGIN + at)
            slope = load(slopes, 0, channel, MARGIN + at) * (value > 0)
            left, right = weave(slope - slope * marks(value), slope * marks(value))
            store(out, 0, channel, MARGIN + 2 * at, left)
            store(out, 0, channel, MARGIN + 2 * at + LANES, right)
            summed += slope
        sums[channel] += total(summed)

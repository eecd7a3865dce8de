"""The loops of MCAM on one branch, forward and back, on maps laid out as in `kernels`.

``gate`` is one channel: the weight of each position. Of equal largest values the first counts, as in PyTorch.
"""

import numpy as np

from diag_core.models.fused.cpu.kernels import MARGIN
from diag_core.models.fused.cpu.vectors import LANES, first, kernel, load, splat, store, total

_HUGE = 3e38


@kernel
def pool_channels(maps: np.ndarray, length: int, out: np.ndarray) -> None:
    """The largest and the mean channel at each position."""
    for sample in range(maps.shape[0]):
        for at in range(MARGIN, MARGIN + length, LANES):
            largest = summed = load(maps, sample, 0, at)
            for channel in range(1, maps.shape[1]):
                value = load(maps, sample, channel, at)
                largest, summed = max(largest, value), summed + value
            store(out, sample, 0, at, largest)
            store(out, sample, 1, at, summed * (1 / maps.shape[1]))


@kernel
def pool_positions(
    maps: np.ndarray, gate: np.ndarray, length: int, lanes: np.ndarray, out: np.ndarray
) -> None:
    """Of each gated channel: its largest value, its mean, and the column of the largest. ``lanes`` is scratch."""
    for sample in range(maps.shape[0]):
        for channel in range(maps.shape[1]):
            largest, summed, columns = splat(-_HUGE), splat(0), splat(MARGIN)
            for at in range(MARGIN, MARGIN + length, LANES):
                value = load(maps, sample, channel, at) * load(gate, sample, 0, at)
                summed += value
                value += first(splat(_HUGE), MARGIN + length - at) - _HUGE
                largest, columns = max(largest, value), max(columns, (value > largest) * at)
            store(lanes, 0, 0, 0, largest)
            store(lanes, 0, 1, 0, columns)
            best, column = lanes[0, 0, 0], lanes[0, 1, 0]
            for lane in range(1, LANES):
                found, where = lanes[0, 0, lane], lanes[0, 1, lane] + np.float32(lane)
                if found > best or (found == best and where < column):
                    best, column = found, where
            out[0, sample, channel], out[1, sample, channel] = best, total(summed) / length
            out[2, sample, channel] = column


@kernel
def weigh(maps: np.ndarray, gate: np.ndarray, weights: np.ndarray, length: int, out: np.ndarray) -> None:
    """``maps`` times the gate and the ``weights`` (sample, channel)."""
    for sample in range(maps.shape[0]):
        for channel in range(maps.shape[1]):
            weight = weights[sample, channel]
            for at in range(MARGIN, MARGIN + length, LANES):
                store(
                    out,
                    sample,
                    channel,
                    at,
                    load(maps, sample, channel, at) * load(gate, sample, 0, at) * weight,
                )


@kernel
def weigh_back(maps: np.ndarray, gate: np.ndarray, slopes: np.ndarray, length: int, out: np.ndarray) -> None:
    """The gradient of `weigh`'s weights."""
    for sample in range(maps.shape[0]):
        for channel in range(maps.shape[1]):
            summed = splat(0)
            for at in range(MARGIN, MARGIN + length, LANES):
                gated = load(maps, sample, channel, at) * load(gate, sample, 0, at)
                summed += gated * load(slopes, sample, channel, at)
            out[sample, channel] = total(summed)


@kernel
def gate_back(
    maps: np.ndarray,
    gate: np.ndarray,
    slopes: np.ndarray,
    terms: np.ndarray,
    length: int,
    of_maps: np.ndarray,
    of_logits: np.ndarray,
) -> None:
    """The gradients of the maps, through their product with the gate, and of the gate before its sigmoid.

    ``terms`` are the gradients of `pool_positions`'s largest and mean, its column, and `weigh`'s weights.
    """
    for sample in range(maps.shape[0]):
        for at in range(MARGIN, MARGIN + length, LANES):
            weight, summed = load(gate, sample, 0, at), splat(0)
            for channel in range(maps.shape[1]):
                slope = load(slopes, sample, channel, at) * terms[3, sample, channel]
                slope = (slope + terms[1, sample, channel] * np.float32(1 / length)) * weight
                store(of_maps, sample, channel, at, slope)
                summed += slope * load(maps, sample, channel, at)
            store(of_logits, sample, 0, at, summed * (1 - weight))
        for channel in range(maps.shape[1]):
            column = int(terms[2, sample, channel])
            peak = terms[0, sample, channel] * gate[sample, 0, column]
            of_maps[sample, channel, column] += peak
            of_logits[sample, 0, column] += (
                peak * maps[sample, channel, column] * (1 - gate[sample, 0, column])
            )


@kernel
def pool_channels_back(
    maps: np.ndarray, pooled: np.ndarray, slopes: np.ndarray, length: int, of_maps: np.ndarray
) -> None:
    """Add to ``of_maps`` the gradient through `pool_channels`."""
    for sample in range(maps.shape[0]):
        for at in range(MARGIN, MARGIN + length, LANES):
            largest, unclaimed = load(pooled, sample, 0, at), load(slopes, sample, 0, at)
            shared = load(slopes, sample, 1, at) * (1 / maps.shape[1])
            for channel in range(maps.shape[1]):
                claimed = unclaimed * (load(maps, sample, channel, at) == largest)
                store(of_maps, sample, channel, at, load(of_maps, sample, channel, at) + shared + claimed)
                unclaimed -= claimed

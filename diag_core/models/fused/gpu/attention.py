"""CDCFN's MCAM on a GPU: its Triton kernels, then the autograd function that calls them.

Tensors come in pairs of (sample, channel, position). ``gates`` (sample, branch, position) are the temporal weights.
``summary`` (sample, 5, branch × channel) holds the rows named below for each gated channel. ``WIDTH`` is a power
of two that holds one branch's channels.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from triton import next_power_of_2

from diag_core.models.fused.gpu.pairs import RUN, TILE, Pair, empty_pair, kernel, own, own_row, pair_of, tiles

TAPS = tl.constexpr(7)
LARGEST, MEAN, PLACE, WEIGHT, GRAD_LOGIT = (tl.constexpr(row) for row in range(5))


@triton.jit
def _summary_row(summary: tl.tensor, row: tl.constexpr, channels: tl.tensor) -> tl.tensor:
    return summary + (5 * tl.program_id(1) + row) * 2 * channels


@triton.jit
def _own_cell(summary: tl.tensor, row: tl.constexpr) -> tl.tensor:
    """For a grid of (channel, sample, branch)."""
    return (
        _summary_row(summary, row, tl.num_programs(0))
        + tl.program_id(2) * tl.num_programs(0)
        + tl.program_id(0)
    )


@triton.jit
def _own_positions(gates: tl.tensor, length: tl.tensor) -> tl.tensor:
    return gates + (2 * tl.program_id(1) + tl.program_id(2)) * length


@triton.jit
def _own_taps(taps: tl.tuple, pooling: tl.constexpr) -> tl.tensor:
    tap = tl.arange(0, TAPS + 1)[:, None]
    return tl.load(own(taps, tl.program_id(2)) + pooling * TAPS + tap, tap < TAPS, 0.0)


@triton.jit
def _hidden(
    summary: tl.tensor, down: tl.tensor, channels: tl.tensor, units: tl.tensor, WIDTH: tl.constexpr
) -> tuple:
    """The bottleneck's units for the largest values and for the means."""
    unit, both = tl.arange(0, WIDTH // 2)[:, None], tl.arange(0, 2 * WIDTH)[None, :]
    weights = tl.load(down + unit * 2 * channels + both, (unit < units) & (both < 2 * channels), 0.0)
    largest = tl.load(_summary_row(summary, LARGEST, channels) + both, both < 2 * channels, 0.0)
    mean = tl.load(_summary_row(summary, MEAN, channels) + both, both < 2 * channels, 0.0)
    return tl.maximum(tl.sum(weights * largest, 1), 0.0), tl.maximum(tl.sum(weights * mean, 1), 0.0)


@kernel
def gate(maps: tl.tuple, taps: tl.tuple, gates: tl.tensor, channels: tl.int32, length: tl.int32) -> None:
    """The grid is (tile, sample, branch)."""
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    source = at[None, :] + tl.arange(0, TAPS + 1)[:, None] - TAPS // 2
    inside = (source >= 0) & (source < length)
    rows = own(maps, tl.program_id(2)) + tl.program_id(1) * channels * length
    largest = tl.load(rows + source, inside, 0.0)
    total = largest
    for channel in range(1, channels):
        value = tl.load(rows + channel * length + source, inside, 0.0)
        largest, total = tl.maximum(largest, value), total + value
    logit = tl.sum(_own_taps(taps, 0) * largest + _own_taps(taps, 1) * total / channels, 0)
    tl.store(_own_positions(gates, length) + at, tl.sigmoid(logit), at < length)


@triton.jit
def _gated(maps: tl.tuple, gates: tl.tensor, at: tl.tensor, length: tl.tensor) -> tl.tensor:
    weight = tl.load(_own_positions(gates, length) + at, at < length, 0.0)
    return tl.load(own_row(maps, length) + at, at < length, 0.0) * weight


@kernel
def summarise(maps: tl.tuple, gates: tl.tensor, summary: tl.tensor, length: tl.int32) -> None:
    """Each row's largest value, its first place and its mean. The grid is (channel, sample, branch)."""
    totals, peaks = tl.zeros((RUN,), tl.float32), tl.full((RUN,), -3e38, tl.float32)
    places = tl.zeros((RUN,), tl.int32)
    for first in range(0, length, RUN):
        at = first + tl.arange(0, RUN)
        value = _gated(maps, gates, at, length)
        higher = (value > peaks) & (at < length)
        totals, peaks, places = totals + value, tl.where(higher, value, peaks), tl.where(higher, at, places)
    largest = tl.max(peaks, 0)
    tl.store(_own_cell(summary, LARGEST), largest)
    tl.store(_own_cell(summary, MEAN), tl.sum(totals, 0) / length)
    tl.store(_own_cell(summary, PLACE), tl.min(tl.where(peaks == largest, places, length), 0).to(tl.float32))


@kernel
def weigh(
    maps: tl.tuple,
    gates: tl.tensor,
    summary: tl.tensor,
    down: tl.tensor,
    up: tl.tensor,
    out: tl.tuple,
    units: tl.int32,
    length: tl.int32,
    WIDTH: tl.constexpr,
) -> None:
    """Each gated row times its channel's weight. The grid is (channel, sample, branch)."""
    from_largest, from_mean = _hidden(summary, down, tl.num_programs(0), units, WIDTH)
    unit = tl.arange(0, WIDTH // 2)
    ups = tl.load(
        up + (tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)) * units + unit, unit < units, 0.0
    )
    weight = tl.sigmoid(tl.sum(ups * (from_largest + from_mean), 0))
    tl.store(_own_cell(summary, WEIGHT), weight)
    for first in range(0, length, RUN):
        at = first + tl.arange(0, RUN)
        tl.store(own_row(out, length) + at, _gated(maps, gates, at, length) * weight, at < length)


@kernel
def weigh_backward(
    maps: tl.tuple, gates: tl.tensor, grads: tl.tuple, summary: tl.tensor, length: tl.int32
) -> None:
    """The gradient of each channel's weight before its sigmoid. The grid is (channel, sample, branch)."""
    totals = tl.zeros((RUN,), tl.float32)
    for first in range(0, length, RUN):
        at = first + tl.arange(0, RUN)
        totals += _gated(maps, gates, at, length) * tl.load(own_row(grads, length) + at, at < length, 0.0)
    weight = tl.load(_own_cell(summary, WEIGHT))
    tl.store(_own_cell(summary, GRAD_LOGIT), tl.sum(totals, 0) * weight * (1 - weight))


@triton.jit
def _own_tile(channels: tl.tensor, length: tl.tensor, WIDTH: tl.constexpr) -> tuple:
    """For a grid of (tile, sample, branch): the positions, the cells of all their channels, and which are real."""
    channel, at = tl.arange(0, WIDTH)[:, None], tl.program_id(0) * TILE + tl.arange(0, TILE)
    cells = (tl.program_id(1) * channels + channel) * length + at[None, :]
    return at, cells, (channel < channels) & (at < length)[None, :]


@kernel
def summarise_backward(
    maps: tl.tuple,
    gates: tl.tensor,
    grads: tl.tuple,
    summary: tl.tensor,
    down: tl.tensor,
    up: tl.tensor,
    grad_maps: tl.tuple,
    grad_logits: tl.tensor,
    grad_bottleneck: tl.tensor,
    channels: tl.int32,
    units: tl.int32,
    length: tl.int32,
    WIDTH: tl.constexpr,
) -> None:
    """The gradients of the maps, through their product with the gates, and of the gates before their sigmoid.

    ``grad_bottleneck`` (sample, 2, unit × channel) gets each sample's gradients of ``down`` and ``up``.
    """
    branch, unit, both = tl.program_id(2), tl.arange(0, WIDTH // 2)[None, :], tl.arange(0, 2 * WIDTH)[:, None]
    from_largest, from_mean = _hidden(summary, down, channels, units, WIDTH)
    grad_logit = tl.load(_summary_row(summary, GRAD_LOGIT, channels) + both, both < 2 * channels, 0.0)
    weighted = (both < 2 * channels) & (unit < units)
    grad_unit = tl.sum(grad_logit * tl.load(up + both * units + unit, weighted, 0.0), 0)
    via_largest, via_mean = (
        tl.where(from_largest > 0, grad_unit, 0.0),
        tl.where(from_mean > 0, grad_unit, 0.0),
    )
    if tl.program_id(0) + branch == 0:
        largest = tl.load(_summary_row(summary, LARGEST, channels) + both, both < 2 * channels, 0.0)
        mean = tl.load(_summary_row(summary, MEAN, channels) + both, both < 2 * channels, 0.0)
        part = grad_bottleneck + tl.program_id(1) * 4 * channels * units
        tl.store(
            part + unit * 2 * channels + both,
            via_largest[None, :] * largest + via_mean[None, :] * mean,
            weighted,
        )
        tl.store(
            part + (2 * channels + both) * units + unit,
            grad_logit * (from_largest + from_mean)[None, :],
            weighted,
        )

    channel = branch * channels + tl.arange(0, WIDTH)[:, None]
    mine = channel < (branch + 1) * channels
    downs = tl.load(down + unit * 2 * channels + channel, mine & (unit < units), 0.0)
    at, cells, real = _own_tile(channels, length, WIDTH)
    is_peak = tl.load(_summary_row(summary, PLACE, channels) + channel, mine, 0.0).to(tl.int32) == at[None, :]
    grad = tl.load(own(grads, branch) + cells, real, 0.0)
    grad *= tl.load(_summary_row(summary, WEIGHT, channels) + channel, mine, 0.0)
    grad += tl.sum(downs * via_mean[None, :], 1)[:, None] / length
    grad += tl.where(is_peak, tl.sum(downs * via_largest[None, :], 1)[:, None], 0.0)
    weight = tl.load(_own_positions(gates, length) + at, at < length, 0.0)
    tl.store(own(grad_maps, branch) + cells, grad * weight[None, :], real)
    grad_weight = tl.sum(grad * tl.load(own(maps, branch) + cells, real, 0.0), 0)
    tl.store(_own_positions(grad_logits, length) + at, grad_weight * weight * (1 - weight), at < length)


@kernel
def gate_backward(
    maps: tl.tuple,
    taps: tl.tuple,
    grad_logits: tl.tensor,
    direct: tl.tuple,
    grad_maps: tl.tuple,
    grad_taps: tl.tensor,
    channels: tl.int32,
    length: tl.int32,
    WIDTH: tl.constexpr,
) -> None:
    """The maps' gradient through `gate`, plus ``direct``.

    ``grad_taps`` (sample × tile, branch, 2, tap) gets partial sums of the taps' gradient.
    """
    branch, channel, tap = tl.program_id(2), tl.arange(0, WIDTH)[:, None], tl.arange(0, TAPS + 1)
    at, cells, real = _own_tile(channels, length, WIDTH)
    values = tl.load(own(maps, branch) + cells, real, 0.0)
    largest = tl.max(tl.where(channel < channels, values, -3e38), 0)[None, :]
    winner = tl.min(tl.where(values == largest, channel, WIDTH), 0)[None, :]
    target = at[None, :] - tap[:, None] + TAPS // 2
    grad = tl.load(_own_positions(grad_logits, length) + target, (target >= 0) & (target < length), 0.0)
    through = tl.where(channel == winner, tl.sum(_own_taps(taps, 0) * grad, 0)[None, :], 0.0)
    through += tl.sum(_own_taps(taps, 1) * grad, 0)[None, :] / channels
    tl.store(own(grad_maps, branch) + cells, tl.load(own(direct, branch) + cells, real, 0.0) + through, real)
    part = grad_taps + ((tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * 2 + branch) * 2 * TAPS
    tl.store(part + tap, tl.sum(grad * largest, 1), tap < TAPS)
    tl.store(part + TAPS + tap, tl.sum(grad * tl.sum(values, 0)[None, :], 1) / channels, tap < TAPS)


def run_mcam(weights: Sequence[torch.Tensor], maps: Sequence[torch.Tensor]) -> Pair:
    """``weights`` are those of each branch's temporal gate, and then the bottleneck's two."""
    with torch.cuda.device_of(maps[0]):
        return _Mcam.apply(*maps, *weights)


def _width(channels: int) -> int:
    """The same for up to sixteen classes, so that one compilation serves."""
    return max(16, next_power_of_2(channels))


class _Mcam(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *tensors: torch.Tensor) -> Any:
        maps, taps, (down, up) = (pair_of(tensors[at : at + 2]) for at in (0, 2, 4))
        samples, channels, length = maps[0].shape
        gates, summary = down.new_empty(samples, 2, length), down.new_empty(samples, 5, 2 * channels)
        out = empty_pair(down, samples, channels, length)
        gate[tiles(length), samples, 2](maps, taps, gates, channels, length)
        summarise[channels, samples, 2](maps, gates, summary, length)
        weigh[channels, samples, 2](maps, gates, summary, down, up, out, len(down), length, _width(channels))
        context.save_for_backward(*maps, *taps, down, up, gates, summary)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *grads: torch.Tensor) -> Any:
        *saved, down, up, gates, summary = context.saved_tensors
        maps, taps, grads = tuple(saved[:2]), tuple(saved[2:]), pair_of(grads)
        samples, channels, length = shape = maps[0].shape
        direct, grad_maps, grad_logits = (
            empty_pair(down, *shape),
            empty_pair(down, *shape),
            torch.empty_like(gates),
        )
        grad_bottleneck = down.new_empty(samples, 2, down.numel())
        grad_taps = down.new_empty(samples * tiles(length), 2, *taps[0].shape)
        by_tile, width = (tiles(length), samples, 2), _width(channels)
        weigh_backward[channels, samples, 2](maps, gates, grads, summary, length)
        summarise_backward[by_tile](
            maps,
            gates,
            grads,
            summary,
            down,
            up,
            direct,
            grad_logits,
            grad_bottleneck,
            channels,
            len(down),
            length,
            width,
        )
        gate_backward[by_tile](maps, taps, grad_logits, direct, grad_maps, grad_taps, channels, length, width)
        grad_down, grad_up = grad_bottleneck.sum(dim=0)
        return *grad_maps, *grad_taps.sum(dim=0), grad_down.view_as(down), grad_up.view_as(up)

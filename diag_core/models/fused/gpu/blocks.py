"""A convolutional block of both branches on a GPU: its Triton kernels, then the autograd function that calls them.

Tensors come in pairs of (sample, channel, position). A convolution is a matrix product whose inner index, called
a term, runs over (input, tap). Products are ``tf32x3``, which has float32's precision.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import nn
from triton import cdiv

from diag_core.models.fused.gpu.pairs import RUN, TILE, Pair, empty_pair, kernel, own, own_row, pair_of, tiles

SIDE = tl.constexpr(16)
"""Outputs, and terms, in one product."""
SPAN = tl.constexpr(512)
"""Positions in one partial sum of a weight's gradient."""


@kernel
def convolve(
    maps: tl.tuple,
    weights: tl.tuple,
    out: tl.tuple,
    moments: tl.tensor,
    inputs: tl.int32,
    outputs: tl.int32,
    taps: tl.int32,
    given_length: tl.int32,
    length: tl.int32,
    back: tl.int32,
) -> None:
    """A convolution padded by 1 or, with ``back``, its transpose. The grid is (tile, sample, outputs × branch).

    Going forward, ``moments`` (branch, output, sample × tile, 2) gets each tile's sum and centred sum of squares.
    """
    sample, branch = tl.program_id(1), tl.program_id(2) % 2
    output = tl.program_id(2) // 2 * SIDE + tl.arange(0, SIDE)
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    given = own(maps, branch) + sample * inputs * given_length
    output_step, input_step = (
        tl.where(back == 1, taps, inputs * taps),
        tl.where(back == 1, outputs * taps, taps),
    )
    sums = tl.zeros((SIDE, TILE), tl.float32)
    for first in range(0, inputs * taps, SIDE):
        term = first + tl.arange(0, SIDE)
        channel, tap = term // taps, term % taps
        factors = tl.load(
            own(weights, branch) + output[:, None] * output_step + (channel * input_step + tap)[None, :],
            (output < outputs)[:, None] & (channel < inputs)[None, :],
            0.0,
        )
        source = at[None, :] + ((tap - 1) * (1 - 2 * back))[:, None]
        inside = (channel < inputs)[:, None] & (source >= 0) & (source < given_length)
        values = tl.load(given + channel[:, None] * given_length + source, inside, 0.0)
        sums = tl.dot(factors, values, sums, input_precision="tf32x3")
    real = (output < outputs)[:, None] & (at < length)[None, :]
    tl.store(own(out, branch) + (sample * outputs + output[:, None]) * length + at[None, :], sums, real)
    if back == 0:
        total = tl.sum(tl.where(real, sums, 0.0), 1)
        centred = tl.where(
            real, sums - total[:, None] / tl.minimum(length - tl.program_id(0) * TILE, TILE), 0.0
        )
        part = ((branch * outputs + output) * tl.num_programs(1) + sample) * tl.num_programs(
            0
        ) + tl.program_id(0)
        tl.store(moments + 2 * part, total, output < outputs)
        tl.store(moments + 2 * part + 1, tl.sum(centred * centred, 1), output < outputs)


@kernel
def correlate(
    maps: tl.tuple,
    grads: tl.tuple,
    out: tl.tensor,
    inputs: tl.int32,
    outputs: tl.int32,
    taps: tl.int32,
    given_length: tl.int32,
    length: tl.int32,
) -> None:
    """Partial sums (sample × span, branch, output, term) of the gradient of `convolve`'s weights.

    The grid is (span, sample, terms × outputs × branch).
    """
    sample, branch, block = tl.program_id(1), tl.program_id(2) % 2, tl.program_id(2) // 2
    output = block % tl.cdiv(outputs, SIDE) * SIDE + tl.arange(0, SIDE)
    term = block // tl.cdiv(outputs, SIDE) * 2 * SIDE + tl.arange(0, 2 * SIDE)
    channel, tap = term // taps, term % taps
    grad_rows = own(grads, branch) + (sample * outputs + output[:, None]) * length
    given_rows = own(maps, branch) + (sample * inputs + channel[None, :]) * given_length
    sums = tl.zeros((SIDE, 2 * SIDE), tl.float32)
    for first in range(tl.program_id(0) * SPAN, tl.minimum((tl.program_id(0) + 1) * SPAN, length), 2 * SIDE):
        at = first + tl.arange(0, 2 * SIDE)
        grad = tl.load(grad_rows + at[None, :], (output < outputs)[:, None] & (at < length)[None, :], 0.0)
        source = at[:, None] + tap[None, :] - 1
        inside = (channel < inputs)[None, :] & (source >= 0) & (source < given_length)
        sums = tl.dot(grad, tl.load(given_rows + source, inside, 0.0), sums, input_precision="tf32x3")
    part = (sample * tl.num_programs(0) + tl.program_id(0)) * 2 + branch
    tl.store(
        out + (part * outputs + output[:, None]) * inputs * taps + term[None, :],
        sums,
        (output < outputs)[:, None] & (channel < inputs)[None, :],
    )


@triton.jit
def _batch_moments(moments: tl.tensor, samples: tl.tensor, length: tl.tensor) -> tuple:
    """A channel's mean and biased variance, from those of its tiles."""
    tiles = tl.cdiv(length, TILE)
    totals = tl.zeros((RUN,), tl.float32)
    for first in range(0, samples * tiles, RUN):
        part = first + tl.arange(0, RUN)
        totals += tl.load(moments + 2 * part, part < samples * tiles, 0.0)
    mean = tl.sum(totals, 0) / (samples * length)
    squares = tl.zeros((RUN,), tl.float32)
    for first in range(0, samples * tiles, RUN):
        part = first + tl.arange(0, RUN)
        real, count = part < samples * tiles, tl.minimum(length - part % tiles * TILE, TILE)
        apart = tl.load(moments + 2 * part, real, 0.0) / count - mean
        squares += tl.where(real, tl.load(moments + 2 * part + 1, real, 0.0) + count * apart * apart, 0.0)
    return mean, tl.sum(squares, 0) / (samples * length)


@triton.jit
def _pooled(
    row: tl.tensor, at: tl.tensor, length: tl.tensor, pool: tl.tensor, mean: tl.tensor, scale: tl.tensor
) -> tuple:
    """The centred values that each of ``at`` pools (twice the same with no pool), and whether the second wins."""
    even = tl.load(row + at * pool, at * pool < length, 0.0) - mean
    odd = tl.load(row + at * pool + pool - 1, at * pool + pool - 1 < length, 0.0) - mean
    return even, odd, odd * scale > even * scale


@kernel
def activate(
    maps: tl.tuple,
    moments: tl.tensor,
    biases: tl.tuple,
    gains: tl.tuple,
    shifts: tl.tuple,
    running_means: tl.tuple,
    running_variances: tl.tuple,
    batches: tl.tuple,
    norms: tl.tensor,
    out: tl.tuple,
    length: tl.int32,
    pool: tl.int32,
    training: tl.int32,
    momentum: tl.float32,
    epsilon: tl.float32,
) -> None:
    """Batch norm, a max-pool of ``pool`` (1 or 2) and ReLU. The grid is (channel, sample, branch).

    ``norms`` (branch, channel, 4) gets the mean, scale, shift and inverse spread. The convolution's bias is never
    added to the map, only to its mean.
    """
    channel, sample, branch, samples = (
        tl.program_id(0),
        tl.program_id(1),
        tl.program_id(2),
        tl.num_programs(1),
    )
    index, bias = branch * tl.num_programs(0) + channel, tl.load(own(biases, branch) + channel)
    running_mean, running_variance = (
        own(running_means, branch) + channel,
        own(running_variances, branch) + channel,
    )
    if training == 1:
        mean, variance = _batch_moments(
            moments + 2 * index * samples * tl.cdiv(length, TILE), samples, length
        )
        if sample == 0:
            unbiased = variance * (samples * length) / (samples * length - 1)
            tl.store(running_mean, (1 - momentum) * tl.load(running_mean) + momentum * (mean + bias))
            tl.store(running_variance, (1 - momentum) * tl.load(running_variance) + momentum * unbiased)
            tl.store(own(batches, branch), tl.load(own(batches, branch)) + 1, channel == 0)
    else:
        mean, variance = tl.load(running_mean) - bias, tl.load(running_variance)
    inverse = 1 / tl.sqrt_rn(variance + epsilon)
    scale, shift = tl.load(own(gains, branch) + channel) * inverse, tl.load(own(shifts, branch) + channel)
    if sample == 0:
        tl.store(norms + 4 * index, mean)
        tl.store(norms + 4 * index + 1, scale)
        tl.store(norms + 4 * index + 2, shift)
        tl.store(norms + 4 * index + 3, inverse)
    for first in range(0, length // pool, RUN):
        at = first + tl.arange(0, RUN)
        even, odd, odd_won = _pooled(own_row(maps, length), at, length, pool, mean, scale)
        value = tl.where(odd_won, odd, even) * scale + shift
        tl.store(own_row(out, length // pool) + at, tl.where(value < 0, 0.0, value), at < length // pool)


@triton.jit
def _through(
    maps: tl.tuple, grads: tl.tuple, norm: tl.tensor, at: tl.tensor, length: tl.tensor, pool: tl.tensor
) -> tuple:
    """As `_pooled`, and the gradient before the ReLU."""
    scale = tl.load(norm + 1)
    even, odd, odd_won = _pooled(own_row(maps, length), at, length, pool, tl.load(norm), scale)
    grad = tl.load(own_row(grads, length // pool) + at, at < length // pool, 0.0)
    return (
        even,
        odd,
        odd_won,
        tl.where(tl.where(odd_won, odd, even) * scale + tl.load(norm + 2) > 0, grad, 0.0),
    )


@kernel
def sum_gradients(
    maps: tl.tuple, grads: tl.tuple, norms: tl.tensor, out: tl.tensor, length: tl.int32, pool: tl.int32
) -> None:
    """(branch, channel, sample, 2): each row's sum of the norm's gradient, and of that times the centred map."""
    index = tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)
    plain, weighted = tl.zeros((RUN,), tl.float32), tl.zeros((RUN,), tl.float32)
    for first in range(0, length // pool, RUN):
        even, odd, odd_won, grad = _through(
            maps, grads, norms + 4 * index, first + tl.arange(0, RUN), length, pool
        )
        plain += grad
        weighted += grad * tl.where(odd_won, odd, even)
    part = index * tl.num_programs(1) + tl.program_id(1)
    tl.store(out + 2 * part, tl.sum(plain, 0))
    tl.store(out + 2 * part + 1, tl.sum(weighted, 0))


@kernel
def activate_backward(
    maps: tl.tuple,
    grads: tl.tuple,
    norms: tl.tensor,
    sums: tl.tensor,
    grad_maps: tl.tuple,
    grad_parameters: tl.tensor,
    length: tl.int32,
    pool: tl.int32,
    training: tl.int32,
) -> None:
    """The gradients of `activate`'s maps, and of its bias, gain and shift as (3, branch, channel)."""
    channels, samples = tl.num_programs(0), tl.num_programs(1)
    index = tl.program_id(2) * channels + tl.program_id(0)
    plains, weighteds = tl.zeros((TILE,), tl.float32), tl.zeros((TILE,), tl.float32)
    for first in range(0, samples, TILE):
        sample = first + tl.arange(0, TILE)
        plains += tl.load(sums + 2 * (index * samples + sample), sample < samples, 0.0)
        weighteds += tl.load(sums + 2 * (index * samples + sample) + 1, sample < samples, 0.0)
    plain, weighted = tl.sum(plains, 0), tl.sum(weighteds, 0)
    scale, inverse = tl.load(norms + 4 * index + 1), tl.load(norms + 4 * index + 3)
    if tl.program_id(1) == 0:
        tl.store(grad_parameters + index, plain * scale * (1 - training))
        tl.store(grad_parameters + 2 * channels + index, weighted * inverse)
        tl.store(grad_parameters + 4 * channels + index, plain)
    offset, tilt = (
        plain * training / (samples * length),
        weighted * inverse * inverse * training / (samples * length),
    )
    for first in range(0, tl.cdiv(length, pool), RUN):
        at = first + tl.arange(0, RUN)
        even, odd, odd_won, grad = _through(maps, grads, norms + 4 * index, at, length, pool)
        row = own_row(grad_maps, length) + at * pool
        tl.store(row, (tl.where(odd_won, 0.0, grad) - offset - even * tilt) * scale, at * pool < length)
        tl.store(
            row + 1,
            (tl.where(odd_won, grad, 0.0) - offset - odd * tilt) * scale,
            2 * at + 1 < length * (pool - 1),
        )


_SIDE, _SPAN = SIDE.value, SPAN.value


def run_blocks(blocks: Sequence[nn.Sequential], maps: Sequence[torch.Tensor]) -> Pair:
    """Run each branch's `branches.Block` on that branch's ``maps`` (batch, channel, position)."""
    layers: list[Any] = list(zip(*blocks, strict=True))
    if any(one.training != other.training for one, other in (layers[1], layers[5])):
        return tuple(block(given) for block, given in zip(blocks, maps, strict=True))
    with torch.cuda.device_of(maps[0]):
        for convolutions, norms, pool in ((layers[0], layers[1], 2), (layers[4], layers[5], 1)):
            parameters = [
                getattr(one, name)
                for pair in (convolutions, norms)
                for name in ("weight", "bias")
                for one in pair
            ]
            maps = _Stage.apply(norms, pool, *maps, *parameters)
    return tuple(maps)


def _convolved(
    maps: Pair, weights: Pair, moments: torch.Tensor, channels: int, length: int, back: bool
) -> Pair:
    samples, inputs, given_length = maps[0].shape
    out = empty_pair(maps[0], samples, channels, length)
    convolve[tiles(length), samples, 2 * cdiv(channels, _SIDE)](
        maps, weights, out, moments, inputs, channels, weights[0].shape[2], given_length, length, int(back)
    )
    return out


class _Stage(torch.autograd.Function):
    """Convolution, batch norm, a max-pool of ``pool`` and ReLU."""

    @staticmethod
    def forward(context: Any, layers: Sequence[nn.BatchNorm1d], pool: int, *tensors: torch.Tensor) -> Any:
        maps, weights, *affine = (pair_of(tensors[at : at + 2]) for at in range(0, len(tensors), 2))
        (samples, _, given_length), (channels, _, taps) = maps[0].shape, weights[0].shape
        length, first = given_length + 3 - taps, layers[0]
        moments, norms = (
            maps[0].new_empty(2, channels, samples * tiles(length), 2),
            maps[0].new_empty(2, channels, 4),
        )
        wide = _convolved(maps, weights, moments, channels, length, back=False)
        out = empty_pair(maps[0], samples, channels, length // pool)
        running = zip(*(layer.buffers() for layer in layers), strict=True)
        context.settings = length, pool, int(first.training)
        activate[channels, samples, 2](
            wide, moments, *affine, *running, norms, out, *context.settings, first.momentum, first.eps
        )
        context.save_for_backward(*maps, *weights, *wide, norms)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *grads: torch.Tensor) -> Any:
        *saved, norms = context.saved_tensors
        maps, weights, wide = (tuple(saved[at : at + 2]) for at in (0, 2, 4))
        (samples, channels, length), (_, inputs, taps) = wide[0].shape, weights[0].shape
        grads, given_length = pair_of(grads), maps[0].shape[2]
        sums, grad_affine = norms.new_empty(2, channels, samples, 2), norms.new_empty(6, channels)
        grad_wide = empty_pair(norms, samples, channels, length)
        sum_gradients[channels, samples, 2](wide, grads, norms, sums, *context.settings[:2])
        activate_backward[channels, samples, 2](
            wide, grads, norms, sums, grad_wide, grad_affine, *context.settings
        )
        spans = cdiv(length, _SPAN)
        parts = norms.new_empty(samples * spans, 2, channels, inputs, taps)
        correlate[spans, samples, 2 * cdiv(channels, _SIDE) * cdiv(inputs * taps, 2 * _SIDE)](
            maps, grad_wide, parts, inputs, channels, taps, given_length, length
        )
        wanted = any(context.needs_input_grad[2:4])
        grad_maps = (
            _convolved(grad_wide, weights, norms, inputs, given_length, back=True) if wanted else (None, None)
        )
        return None, None, *grad_maps, *parts.sum(dim=0), *grad_affine

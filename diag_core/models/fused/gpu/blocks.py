"""The same block of both branches, as two steps of autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from triton import cdiv

from diag_core.models.fused.gpu import kernels
from diag_core.models.fused.gpu.pairs import Pair, empty_pair, pair_of, tiles

_SIDE, _SPAN = kernels.SIDE.value, kernels.SPAN.value


def run_blocks(blocks: Sequence[nn.Sequential], maps: Sequence[torch.Tensor]) -> Pair:
    """Each of `branches.Block` ``blocks`` on its own of ``maps`` (batch, channel, position)."""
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
    kernels.convolve[tiles(length), samples, 2 * cdiv(channels, _SIDE)](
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
        kernels.activate[channels, samples, 2](
            wide, moments, *affine, *running, norms, out, *context.settings, first.momentum, first.eps
        )
        context.save_for_backward(*maps, *weights, *wide, norms)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *slopes: torch.Tensor) -> Any:
        *saved, norms = context.saved_tensors
        maps, weights, wide = (tuple(saved[at : at + 2]) for at in (0, 2, 4))
        (samples, channels, length), (_, inputs, taps) = wide[0].shape, weights[0].shape
        slopes, given_length = pair_of(slopes), maps[0].shape[2]
        sums, of_affine = norms.new_empty(2, channels, samples, 2), norms.new_empty(6, channels)
        of_wide = empty_pair(norms, samples, channels, length)
        kernels.sum_slopes[channels, samples, 2](wide, slopes, norms, sums, *context.settings[:2])
        kernels.activate_back[channels, samples, 2](
            wide, slopes, norms, sums, of_wide, of_affine, *context.settings
        )
        spans = cdiv(length, _SPAN)
        parts = norms.new_empty(samples * spans, 2, channels, inputs, taps)
        kernels.correlate[spans, samples, 2 * cdiv(channels, _SIDE) * cdiv(inputs * taps, 2 * _SIDE)](
            maps, of_wide, parts, inputs, channels, taps, given_length, length
        )
        wanted = any(context.needs_input_grad[2:4])
        of_maps = (
            _convolved(of_wide, weights, norms, inputs, given_length, back=True) if wanted else (None, None)
        )
        return None, None, *of_maps, *parts.sum(dim=0), *of_affine

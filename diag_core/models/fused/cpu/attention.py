"""CDCFN's attention on the CPU: MCAM's kernels and autograd function, and CMCD's two dense layers.

Arrays are padded as in `convolution`. ``gate`` has one channel, the weight of each position. Where the largest
value occurs twice, the first gets the gradient, as in PyTorch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from diag_core.models.fused.cpu.convolution import MARGIN, PaddedMaps
from diag_core.models.fused.cpu.simd import LANES, first, kernel, load, splat, store, total
from diag_core.models.threads import parallel_map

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
    """Each gated channel's largest value, its mean, and the column of the largest. ``lanes`` is scratch."""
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
def weigh_backward(
    maps: np.ndarray, gate: np.ndarray, grads: np.ndarray, length: int, out: np.ndarray
) -> None:
    """The gradient of `weigh`'s weights."""
    for sample in range(maps.shape[0]):
        for channel in range(maps.shape[1]):
            summed = splat(0)
            for at in range(MARGIN, MARGIN + length, LANES):
                gated = load(maps, sample, channel, at) * load(gate, sample, 0, at)
                summed += gated * load(grads, sample, channel, at)
            out[sample, channel] = total(summed)


@kernel
def gate_backward(
    maps: np.ndarray,
    gate: np.ndarray,
    grads: np.ndarray,
    terms: np.ndarray,
    length: int,
    grad_maps: np.ndarray,
    grad_logits: np.ndarray,
) -> None:
    """The gradients of the maps, through their product with the gate, and of the gate before its sigmoid.

    ``terms`` are the gradients of `pool_positions`'s largest and mean, its column, and `weigh`'s weights.
    """
    for sample in range(maps.shape[0]):
        for at in range(MARGIN, MARGIN + length, LANES):
            weight, summed = load(gate, sample, 0, at), splat(0)
            for channel in range(maps.shape[1]):
                grad = load(grads, sample, channel, at) * terms[3, sample, channel]
                grad = (grad + terms[1, sample, channel] * np.float32(1 / length)) * weight
                store(grad_maps, sample, channel, at, grad)
                summed += grad * load(maps, sample, channel, at)
            store(grad_logits, sample, 0, at, summed * (1 - weight))
        for channel in range(maps.shape[1]):
            column = int(terms[2, sample, channel])
            peak = terms[0, sample, channel] * gate[sample, 0, column]
            grad_maps[sample, channel, column] += peak
            grad_logits[sample, 0, column] += (
                peak * maps[sample, channel, column] * (1 - gate[sample, 0, column])
            )


@kernel
def pool_channels_backward(
    maps: np.ndarray, pooled: np.ndarray, grads: np.ndarray, length: int, grad_maps: np.ndarray
) -> None:
    """Add to ``grad_maps`` the gradient through `pool_channels`."""
    for sample in range(maps.shape[0]):
        for at in range(MARGIN, MARGIN + length, LANES):
            largest, unclaimed = load(pooled, sample, 0, at), load(grads, sample, 0, at)
            shared = load(grads, sample, 1, at) * (1 / maps.shape[1])
            for channel in range(maps.shape[1]):
                claimed = unclaimed * (load(maps, sample, channel, at) == largest)
                store(grad_maps, sample, channel, at, load(grad_maps, sample, channel, at) + shared + claimed)
                unclaimed -= claimed


def run_mcam(weights: Sequence[torch.Tensor], maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """``weights`` are those of each branch's temporal gate, and then the bottleneck's two."""
    return _Mcam.apply(*maps, *weights)


class _Gated:
    """One branch's maps, weighted by its temporal gate."""

    def __init__(self, maps: torch.Tensor, taps: np.ndarray) -> None:
        samples, channels, length = maps.shape
        self.maps, self.taps, self.padding = PaddedMaps.of(maps), taps, taps.shape[2] // 2
        self.pooled = PaddedMaps.empty(samples, 2, length)
        pool_channels(self.maps.padded, length, self.pooled.padded)
        gate = self.pooled.convolved(taps, self.padding)
        torch.from_numpy(gate.values).sigmoid_()
        self.operands = self.maps.padded, gate.padded
        self.summary = np.empty((3, samples, channels), np.float32)
        pool_positions(*self.operands, length, np.empty((1, 2, LANES), np.float32), self.summary)

    def weighed(self, weights: np.ndarray) -> torch.Tensor:
        self.weights, out = weights.copy(), PaddedMaps.empty(*self.maps.values.shape)
        weigh(*self.operands, self.weights, out.length, out.padded)
        return out.tensor()

    def weight_gradient(self, grads: PaddedMaps) -> np.ndarray:
        out = np.empty_like(self.weights)
        weigh_backward(*self.operands, grads.padded, grads.length, out)
        return out

    def backward(self, grads: PaddedMaps, grad_summary: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The gradients of the maps and of the gate's taps."""
        length, terms = grads.length, np.array([*grad_summary, self.summary[2], self.weights])
        grad_maps, grad_logits = (
            PaddedMaps.empty(*grads.values.shape),
            PaddedMaps.empty(len(grads.padded), 1, length),
        )
        gate_backward(*self.operands, grads.padded, terms, length, grad_maps.padded, grad_logits.padded)
        grad_pooled = grad_logits.convolved_backward(self.taps, self.padding)
        pool_channels_backward(
            self.maps.padded, self.pooled.padded, grad_pooled.padded, length, grad_maps.padded
        )
        return grad_maps.tensor(), torch.from_numpy(
            self.pooled.weight_gradient(grad_logits, self.taps, self.padding)
        )


class _Mcam(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *tensors: torch.Tensor) -> Any:
        *taps, down, up = (tensor.detach().numpy() for tensor in tensors[2:])
        branches = parallel_map(_Gated, tensors[:2], taps)
        summary = np.concatenate([branch.summary[:2] for branch in branches], axis=2)
        hidden = np.maximum(summary @ down.T, 0)
        weights = torch.from_numpy(hidden.sum(axis=0) @ up.T).sigmoid().numpy()
        context.kept = branches, down, up, summary, hidden, weights
        return tuple(map(_Gated.weighed, branches, np.split(weights, 2, axis=1)))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *grads: torch.Tensor) -> Any:
        branches, down, up, summary, hidden, weights = context.kept
        rows = [PaddedMaps.of(grad) for grad in grads]
        grad_logits = np.hstack(list(map(_Gated.weight_gradient, branches, rows))) * weights * (1 - weights)
        grad_hidden = (grad_logits @ up) * (hidden > 0)
        grad_maps, grad_taps = zip(
            *parallel_map(_Gated.backward, branches, rows, np.split(grad_hidden @ down, 2, axis=2)),
            strict=True,
        )
        grad_down, grad_up = (grad_hidden.mT @ summary).sum(axis=0), grad_logits.T @ hidden.sum(axis=0)
        return *grad_maps, *grad_taps, torch.from_numpy(grad_down), torch.from_numpy(grad_up)


def run_dense(layers: Sequence[nn.Linear], maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """Run each branch's dense layer on its own thread."""
    return _Dense.apply(*maps, *(layer.weight for layer in layers), *(layer.bias for layer in layers))


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *tensors: torch.Tensor) -> Any:
        maps = [given.contiguous() for given in tensors[:2]]
        context.save_for_backward(*maps, *tensors[2:4])
        return tuple(parallel_map(functional.linear, maps, tensors[2:4], tensors[4:]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *grads: torch.Tensor) -> Any:
        def back(
            given: torch.Tensor, weights: torch.Tensor, grad: torch.Tensor, learns: bool
        ) -> tuple[Any, ...]:
            rows = grad.flatten(0, 1)
            return (
                (rows @ weights).view_as(given),
                rows.T @ given.flatten(0, 1) if learns else None,
                rows.sum(dim=0),
            )

        saved = context.saved_tensors
        results = parallel_map(back, saved[:2], saved[2:], grads, context.needs_input_grad[2:4])
        return tuple(gradient for kind in zip(*results, strict=True) for gradient in kind)

"""A convolutional block of both branches as one autograd function on the CPU, with a thread for each branch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from diag_core.models.fused.cpu.convolution import (
    MARGIN,
    PaddedMaps,
    activate,
    activate_backward,
    channel_moments,
    convolve,
    convolve_and_pool,
    correlate,
    transposed,
    unpool,
)
from diag_core.models.threads import parallel_map


@dataclass
class Stage:
    """One pass through convolution, batch norm, an optional max-pool and ReLU. It keeps what backward needs."""

    convolution: nn.Conv1d
    norm: nn.BatchNorm1d
    pool: int

    @property
    def parameters(self) -> list[Any]:
        return [self.convolution.weight, self.convolution.bias, self.norm.weight, self.norm.bias]

    def forward(self, given: PaddedMaps) -> PaddedMaps:
        self.weights, bias, gain, shift = (tensor.detach().numpy() for tensor in self.parameters)
        self.given, self.training = given, self.norm.training
        self.length = given.length + 3 - self.weights.shape[2]
        self.count = len(given.padded) * self.length
        self._prepare()
        mean, variance = self._statistics(bias)
        self.spread = np.sqrt(variance + self.norm.eps)
        self.affine = np.array([mean, gain / self.spread, shift], np.float32)
        out = PaddedMaps.empty(len(given.padded), len(bias), self.length // self.pool)
        self._activate(out)
        return out

    def _statistics(self, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance to normalise by. The bias is never added to the map, only to its mean."""
        running_mean, running_variance, batches = (buffer.numpy() for buffer in self.norm.buffers())
        if not self.training:
            return running_mean - bias, running_variance
        mean, variance = self._measure()
        running_mean += self.norm.momentum * (mean + bias - running_mean)
        running_variance += self.norm.momentum * (
            variance * (self.count / (self.count - 1)) - running_variance
        )
        batches += 1
        return mean, variance

    def _prepare(self) -> None:
        self.wide = self.given.convolved(self.weights, 1)

    def _measure(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.empty((2, len(self.weights)), np.float32)
        channel_moments(self.wide.padded, self.length, mean, variance)
        return mean, variance

    def _activate(self, out: PaddedMaps) -> None:
        activate(self.wide.padded, self.affine, self.pool, self.length, out.padded)

    def backward(self, grads: PaddedMaps) -> tuple[PaddedMaps, list[np.ndarray]]:
        """The gradients of the convolution's result and of `parameters`."""
        share = self.training / self.count
        feedback = np.array([np.full_like(self.spread, share), share / self.spread**2])
        wide, sums = PaddedMaps.empty(*self.wide.values.shape), np.empty_like(feedback)
        activate_backward(
            self.wide.padded, grads.padded, self.affine, feedback, self.pool, self.length, wide.padded, sums
        )
        return wide, self._gradients(self.given.weight_gradient(wide, self.weights, 1), *sums)

    def backward_from(
        self, later: PaddedMaps, weights: np.ndarray, to_input: bool
    ) -> tuple[PaddedMaps | None, list[np.ndarray]]:
        """The gradients of the input, if wanted, and of `parameters`, given that of the next convolution's result."""
        wide, gradients = self.backward(later.convolved_backward(weights, 1))
        return wide.convolved_backward(self.weights, 1) if to_input else None, gradients

    def _gradients(
        self, grad_weights: np.ndarray, plain: np.ndarray, weighted: np.ndarray
    ) -> list[np.ndarray]:
        """``plain`` is the sum of the norm's gradient, and ``weighted`` that of its product with the centred map."""
        grad_bias = plain * self.affine[1] * (not self.training)
        return [
            array.astype(np.float32) for array in (grad_weights, grad_bias, weighted / self.spread, plain)
        ]


class SignalStage(Stage):
    """The first stage, on a signal that needs no gradient. Its unpooled map, the network's largest, is never stored.

    Each output is linear in a patch of the signal, so its statistics follow from the patches' mean and covariance.
    """

    def _prepare(self) -> None:
        self.filters = self.weights[:, 0].astype(float)

    def _measure(self) -> tuple[np.ndarray, np.ndarray]:
        taps, length = self.filters.shape[1], self.length
        signal = self.given.padded[:, 0, MARGIN - 1 : MARGIN + length + taps - 2].astype(float)
        # One tap further on, a sum over the patches loses a sample at the start and gains one at the end.
        lost, gained = signal[:, : taps - 1], signal[:, length:]
        self.patch_mean = np.cumsum([signal[:, :length].sum(), *(gained - lost).sum(axis=0)]) / self.count
        lagged = np.lib.stride_tricks.sliding_window_view(signal, length, axis=1)
        products = np.empty((taps, taps))
        products[0] = products[:, 0] = np.vecdot(lagged, lagged[:, :1]).sum(axis=0)
        products[1:, 1:] = gained.T @ gained - lost.T @ lost
        for tap in range(1, taps):
            products[tap, 1:] += products[tap - 1, :-1]
        self.with_patch = self.filters @ (products / self.count - np.outer(self.patch_mean, self.patch_mean))
        return self.filters @ self.patch_mean, np.vecdot(self.with_patch, self.filters).clip(0)

    def _activate(self, out: PaddedMaps) -> None:
        mean, scale, shift = self.affine
        self.out, folded = out, self.weights[:, 0] * scale[:, None]
        convolve_and_pool(self.given.padded, folded, shift - mean * scale, out.length, out.padded)

    def backward_from(
        self, later: PaddedMaps, weights: np.ndarray, to_input: bool
    ) -> tuple[None, list[np.ndarray]]:
        """One sample at a time, so that its unpooled gradients stay in the cache."""
        outputs, length, back = len(self.weights), self.out.length, transposed(weights)
        grads, wide = PaddedMaps.empty(1, outputs, length), PaddedMaps.empty(1, outputs, self.length)
        plain, direct = np.zeros(outputs), np.zeros_like(self.weights)
        for signal, pooled, grad_later in zip(
            *(rows.padded[:, None] for rows in (self.given, self.out, later)), strict=True
        ):
            convolve(grad_later, back, 1, length, grads.padded)
            unpool(grads.padded, pooled, length, wide.padded, plain)
            correlate(signal, wide.padded, 1, 2 * length, direct)
        if self.training:
            grad_filters = direct[:, 0] - np.outer(plain, self.patch_mean)
            weighted = np.vecdot(grad_filters, self.filters)
            grad_filters -= (weighted / self.spread**2)[:, None] * self.with_patch
        else:
            grad_filters = direct[:, 0]
            weighted = np.vecdot(grad_filters, self.filters) - plain * self.affine[0]
        return None, self._gradients((grad_filters * self.affine[1, :, None])[:, None], plain, weighted)


Stages = tuple[Stage, Stage]


def run_blocks(blocks: Sequence[nn.Sequential], maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """Run each branch's `branches.Block` on that branch's ``maps`` (batch, channel, position)."""
    branches = [_stages(list(block), given) for block, given in zip(blocks, maps, strict=True)]
    parameters = [tensor for stages in branches for stage in stages for tensor in stage.parameters]
    return _Blocks.apply(branches, *maps, *parameters)


def _stages(layers: list[Any], maps: torch.Tensor) -> Stages:
    last = Stage(layers[4], layers[5], 1)
    if maps.shape[1] == 1 and not maps.requires_grad:
        return SignalStage(layers[0], layers[1], 2), last
    return Stage(layers[0], layers[1], 2), last


class _Blocks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, branches: list[Stages], *tensors: torch.Tensor) -> Any:
        def through(stages: Stages, maps: torch.Tensor) -> torch.Tensor:
            return stages[1].forward(stages[0].forward(PaddedMaps.of(maps))).tensor()

        context.branches = branches
        return tuple(parallel_map(through, branches, tensors[: len(branches)]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *grads: torch.Tensor) -> Any:
        def back(stages: Stages, grad: torch.Tensor, wanted: bool) -> tuple[Any, list[torch.Tensor]]:
            later, grad_last = stages[1].backward(PaddedMaps.of(grad))
            rows, grad_first = stages[0].backward_from(later, stages[1].weights, wanted)
            return rows and rows.tensor(), [torch.from_numpy(array) for array in grad_first + grad_last]

        results = parallel_map(back, context.branches, grads, context.needs_input_grad[1 : 1 + len(grads)])
        return None, *(grad_maps for grad_maps, _ in results), *(one for _, many in results for one in many)

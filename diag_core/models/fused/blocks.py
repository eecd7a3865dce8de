"""The same block of both branches as one step of autograd, a branch a thread."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from diag_core.models.fused import kernels
from diag_core.models.fused.rows import Rows
from diag_core.models.threads import in_threads


@dataclass
class Stage:
    """Convolution, batch norm, a max-pool of ``pool`` and ReLU. It keeps what its way back needs."""

    convolution: nn.Conv1d
    norm: nn.BatchNorm1d
    pool: int

    @property
    def parameters(self) -> list[Any]:
        return [self.convolution.weight, self.convolution.bias, self.norm.weight, self.norm.bias]

    def forward(self, given: Rows) -> Rows:
        self.weights, bias, gain, shift = (tensor.detach().numpy() for tensor in self.parameters)
        self.given, self.training = given, self.norm.training
        self.wide = wide = given.convolved(self.weights, 1)
        mean, variance = self._statistics(bias)
        self.spread = np.sqrt(variance + self.norm.eps)
        self.affine = np.array([mean, gain / self.spread, shift])
        out = Rows.empty(*wide.padded.shape[:2], wide.length // self.pool)
        kernels.activate(wide.padded, self.affine, self.pool, wide.length, out.padded)
        return out

    def _statistics(self, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance to normalise by. The bias is never added to the map, only to its mean."""
        running_mean, running_variance, batches = (buffer.numpy() for buffer in self.norm.buffers())
        if not self.training:
            return running_mean - bias, running_variance
        mean, variance = np.empty_like(bias), np.empty_like(bias)
        kernels.measure(self.wide.padded, self.wide.length, mean, variance)
        count = len(self.wide.padded) * self.wide.length
        running_mean += self.norm.momentum * (mean + bias - running_mean)
        running_variance += self.norm.momentum * (variance * (count / (count - 1)) - running_variance)
        batches += 1
        return mean, variance

    def backward(self, slopes: Rows) -> tuple[Rows, list[np.ndarray]]:
        """The gradients of the convolution's result and of `parameters`."""
        wide = self.wide
        share = self.training / (len(wide.padded) * wide.length)
        feedback = np.array([np.full_like(self.spread, share), share / self.spread**2])
        out, sums = Rows.empty(*wide.values.shape), np.empty_like(feedback)
        kernels.activate_back(
            wide.padded, slopes.padded, self.affine, feedback, self.pool, wide.length, out.padded, sums
        )
        of_bias = sums[0] * self.affine[1] * (not self.training)
        return out, [self.given.weight_slopes(out, self.weights, 1), of_bias, sums[1] / self.spread, sums[0]]


def run_blocks(blocks: Sequence[nn.Sequential], maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """Each of `branches.Block` ``blocks`` on its own of ``maps`` (batch, channel, position)."""
    layers: list[list[Any]] = [list(block) for block in blocks]
    branches = [(Stage(of[0], of[1], pool=2), Stage(of[4], of[5], pool=1)) for of in layers]
    parameters = [tensor for stages in branches for stage in stages for tensor in stage.parameters]
    return _Blocks.apply(branches, *maps, *parameters)


class _Blocks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, branches: list[tuple[Stage, Stage]], *tensors: torch.Tensor) -> Any:
        def through(stages: tuple[Stage, Stage], maps: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(
                stages[1].forward(stages[0].forward(Rows.of(maps.detach().numpy()))).values
            )

        context.branches = branches
        return tuple(in_threads(through, branches, tensors[: len(branches)]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *slopes: torch.Tensor) -> Any:
        def back(
            stages: tuple[Stage, Stage], slope: torch.Tensor, wanted: bool
        ) -> tuple[Any, list[np.ndarray]]:
            rows, of_second = stages[1].backward(Rows.of(slope.detach().numpy()))
            rows, of_first = stages[0].backward(rows.convolved_back(stages[1].weights, 1))
            of_maps = torch.from_numpy(rows.convolved_back(stages[0].weights, 1).values) if wanted else None
            return of_maps, of_first + of_second

        results = in_threads(back, context.branches, slopes, context.needs_input_grad[1 : 1 + len(slopes)])
        of_parameters = [torch.from_numpy(array) for _, arrays in results for array in arrays]
        return None, *(of_maps for of_maps, _ in results), *of_parameters

"""A dense layer for each branch as one step of autograd, a branch a thread."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from diag_core.models.threads import parallel_map


def run_dense(layers: Sequence[nn.Linear], maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    return _Dense.apply(*maps, *(layer.weight for layer in layers), *(layer.bias for layer in layers))


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *tensors: torch.Tensor) -> Any:
        maps = [given.contiguous() for given in tensors[:2]]
        context.save_for_backward(*maps, *tensors[2:4])
        return tuple(parallel_map(functional.linear, maps, tensors[2:4], tensors[4:]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *slopes: torch.Tensor) -> Any:
        def back(
            given: torch.Tensor, weights: torch.Tensor, slope: torch.Tensor, learns: bool
        ) -> tuple[Any, ...]:
            rows = slope.flatten(0, 1)
            return (
                (rows @ weights).view_as(given),
                rows.T @ given.flatten(0, 1) if learns else None,
                rows.sum(dim=0),
            )

        saved = context.saved_tensors
        results = parallel_map(back, saved[:2], saved[2:], slopes, context.needs_input_grad[2:4])
        return tuple(gradient for kind in zip(*results, strict=True) for gradient in kind)

"""A GRU's last states as one step of autograd, where PyTorch takes a dozen for each frame."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from diag_core.models.fused.cpu import gru_kernels
from diag_core.models.fused.cpu.vectors import LANES


def last_states(gru: nn.GRU, frames: torch.Tensor) -> torch.Tensor:
    """(batch, direction × unit), of a GRU with one layer and a multiple of 32 units, on (batch, frame, input)."""
    directions: list[Any] = gru.all_weights
    order = np.arange(frames.shape[1])
    return torch.cat(
        [
            _Recurrence.apply(
                functional.linear(frames, of_input, input_bias), of_state, state_bias, order[::step].copy()
            )
            for step, (of_input, of_state, input_bias, state_bias) in zip((1, -1), directions, strict=False)
        ],
        dim=1,
    )


def _panels(matrix: torch.Tensor) -> torch.Tensor:
    return matrix.unflatten(1, (-1, LANES)).transpose(0, 1)


def _arrays(*tensors: torch.Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, given: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor, order: np.ndarray
    ) -> Any:
        (samples, frames, _), width = given.shape, weights.shape[1]
        state, hidden = given.new_zeros(1, samples, width), given.new_empty(1, samples, 3 * width)
        states, gates = given.new_empty(samples, frames, width), given.new_empty(samples, frames, 4 * width)
        gru_kernels.forward(
            *_arrays(given, _panels(weights.T), bias[None, None]),
            order,
            *_arrays(state, hidden, states, gates),
        )
        context.save_for_backward(states, gates, weights)
        context.order = order
        return state[0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, slope: torch.Tensor) -> Any:
        states, gates, weights = context.saved_tensors
        of_given, of_hidden = (states.new_empty(*states.shape[:2], len(weights)) for _ in range(2))
        gru_kernels.backward(
            *_arrays(states, gates, _panels(weights)),
            context.order,
            *_arrays(slope[None].clone(), of_given, of_hidden),
        )
        if not any(context.needs_input_grad[1:]):
            return of_given, None, None, None
        of_hidden = of_hidden.flatten(0, 1)
        return of_given, of_hidden.T @ states.flatten(0, 1), of_hidden.sum(dim=0), None

"""A GRU's last states as one autograd function on the CPU, where PyTorch runs a dozen operations for each frame.

Arrays are (sample, frame, unit), with a multiple of `LANES` units. The gates lie side by side in PyTorch's order:
reset, update, new.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

from diag_core.models.fused.cpu.simd import LANES, add_products, kernel, load, splat, store
from diag_core.models.fused.dense import dense, weight_gradient


@kernel
def _tanh(value: Any) -> Any:
    """tanh from expm1(2x), which is a Taylor series at a 64th of the argument, doubled six times."""
    y = (0 - max(0 - max(value, -9), -9)) * (1 / 32)
    e = y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720))))))
    for _ in range(6):
        e *= e + 2
    return e / (e + 2)


@kernel
def _add_product(rows: np.ndarray, frame: int, panels: np.ndarray, out: np.ndarray) -> None:
    """``out[0] += rows[:, frame] @ matrix``, where ``panels`` holds the matrix `LANES` columns at a time."""
    last = rows.shape[0] - 1
    for panel in range(panels.shape[0]):
        for a in range(0, last + 1, 8):
            b, c, d, e = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(a + 4, last)
            f, g, h, zero = min(a + 5, last), min(a + 6, last), min(a + 7, last), splat(0)
            sums = (zero, zero, zero, zero, zero, zero, zero, zero)
            for k in range(panels.shape[1]):
                four = rows[a, frame, k], rows[b, frame, k], rows[c, frame, k], rows[d, frame, k]
                more = rows[e, frame, k], rows[f, frame, k], rows[g, frame, k], rows[h, frame, k]
                sums = add_products(sums, four + more, load(panels, panel, k, 0))
            for n in range(min(8, last + 1 - a)):
                store(out, 0, a + n, panel * LANES, load(out, 0, a + n, panel * LANES) + sums[n])


@kernel
def _scan(
    given: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray,
    order: np.ndarray,
    state: np.ndarray,
    hidden: np.ndarray,
    states: np.ndarray,
    gates: np.ndarray,
) -> None:
    """Take ``state`` (1, sample, unit) through the frames in ``order``. ``hidden`` (1, sample, 3 units) is scratch.

    ``states`` gets the state before each frame, and ``gates`` the three gates and the state's part of the new one.
    """
    width = state.shape[2]
    for step in range(len(order)):
        frame = order[step]
        for sample in range(len(given)):
            for at in range(0, width, LANES):
                store(states, sample, frame, at, load(state, 0, sample, at))
            for at in range(0, 3 * width, LANES):
                store(hidden, 0, sample, at, load(bias, 0, 0, at))
        _add_product(states, frame, panels, hidden)
        for sample in range(len(given)):
            for at in range(0, 2 * width, LANES):
                logit = load(given, sample, frame, at) + load(hidden, 0, sample, at)
                store(gates, sample, frame, at, 0.5 + 0.5 * _tanh(0.5 * logit))
            for at in range(0, width, LANES):
                recalled = load(hidden, 0, sample, 2 * width + at)
                new = _tanh(
                    load(given, sample, frame, 2 * width + at) + load(gates, sample, frame, at) * recalled
                )
                store(gates, sample, frame, 2 * width + at, new)
                store(gates, sample, frame, 3 * width + at, recalled)
                store(
                    state,
                    0,
                    sample,
                    at,
                    new + load(gates, sample, frame, width + at) * (load(state, 0, sample, at) - new),
                )


@kernel
def _scan_backward(
    states: np.ndarray,
    gates: np.ndarray,
    panels: np.ndarray,
    order: np.ndarray,
    grad: np.ndarray,
    grad_given: np.ndarray,
    grad_hidden: np.ndarray,
) -> None:
    """The gradients of the input's and the state's part of every gate, from ``grad``, that of the last state."""
    width = grad.shape[2]
    for step in range(len(order)):
        frame = order[len(order) - 1 - step]
        for sample in range(len(states)):
            for at in range(0, width, LANES):
                reset, update = load(gates, sample, frame, at), load(gates, sample, frame, width + at)
                new, recalled = (
                    load(gates, sample, frame, 2 * width + at),
                    load(gates, sample, frame, 3 * width + at),
                )
                grad_state = load(grad, 0, sample, at)
                grad_new = grad_state * (1 - update) * (1 - new * new)
                grad_reset = grad_new * recalled * reset * (1 - reset)
                grad_update = grad_state * (load(states, sample, frame, at) - new) * update * (1 - update)
                store(grad_given, sample, frame, at, grad_reset)
                store(grad_given, sample, frame, width + at, grad_update)
                store(grad_given, sample, frame, 2 * width + at, grad_new)
                store(grad_hidden, sample, frame, at, grad_reset)
                store(grad_hidden, sample, frame, width + at, grad_update)
                store(grad_hidden, sample, frame, 2 * width + at, grad_new * reset)
                store(grad, 0, sample, at, grad_state * update)
        _add_product(grad_hidden, frame, panels, grad)


def last_states(gru: nn.GRU, frames: torch.Tensor) -> torch.Tensor:
    """(batch, direction × unit), of a GRU with one layer and a multiple of 32 units, on (batch, frame, input)."""
    directions: list[Any] = gru.all_weights
    order = np.arange(frames.shape[1])
    return torch.cat(
        [
            _Recurrence.apply(
                dense(frames, grad_input, input_bias),
                grad_state,
                state_bias,
                order[::step].copy(),
            )
            for step, (grad_input, grad_state, input_bias, state_bias) in zip(
                (1, -1), directions, strict=False
            )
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
        _scan(
            *_arrays(given, _panels(weights.T), bias[None, None]),
            order,
            *_arrays(state, hidden, states, gates),
        )
        context.save_for_backward(states, gates, weights)
        context.order = order
        return state[0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, grad: torch.Tensor) -> Any:
        states, gates, weights = context.saved_tensors
        grad_given, grad_hidden = (states.new_empty(*states.shape[:2], len(weights)) for _ in range(2))
        _scan_backward(
            *_arrays(states, gates, _panels(weights)),
            context.order,
            *_arrays(grad[None].clone(), grad_given, grad_hidden),
        )
        if not any(context.needs_input_grad[1:]):
            return grad_given, None, None, None
        return grad_given, weight_gradient(states, grad_hidden), grad_hidden.sum(dim=(0, 1)), None

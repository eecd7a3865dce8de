"""A recipe's optimiser, with its rate and all its state in tensors that never move.

So a step can be replayed as a CUDA graph. It calls PyTorch's fused updates directly, since `torch.optim`'s
classes import the compiler, which takes seconds.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from diag_core.training.recipes import Recipe


class Optimiser:
    def __init__(self, recipe: Recipe, parameters: Iterable[torch.nn.Parameter]) -> None:
        self.recipe = recipe
        self.states = {weights: self._new_state(weights) for weights in parameters}

    def _new_state(self, weights: torch.Tensor) -> list[torch.Tensor]:
        if self.recipe.optimiser == "sgd":
            return [torch.zeros_like(weights)]
        return [torch.zeros_like(weights), torch.zeros_like(weights), weights.new_zeros(())]

    @torch.no_grad()
    def step(self, rate: torch.Tensor) -> None:
        """Update the parameters that have a gradient, and drop it. ``rate`` is float32 of shape (1,)."""
        recipe = self.recipe
        moved: list[Any] = [weights for weights in self.states if weights.grad is not None]
        slopes = [weights.grad for weights in moved]
        state = [list(kind) for kind in zip(*map(self.states.get, moved), strict=True)]
        common: dict[str, Any] = {
            "lr": rate,
            "weight_decay": recipe.weight_decay,
            "maximize": False,
            "fused": True,
        }
        if recipe.optimiser == "sgd":
            sgd(moved, slopes, state[0], momentum=recipe.momentum, dampening=0.0, nesterov=False, **common)
        else:
            adamw(
                moved,
                slopes,
                state[0],
                state[1],
                [],
                state[2],
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                **common,
            )
        for weights in moved:
            weights.grad = None

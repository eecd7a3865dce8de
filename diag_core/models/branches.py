"""The two convolutional branches of the CDCFN paper (its Table 1), on which its models are built."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from diag_core.models.fused import kernels_for
from diag_core.models.network import Network
from diag_core.models.registry import ModelSpec, Shape, register

FIRST_KERNEL = 32

Fusion = Callable[[int], nn.Module]
"""``fusion(channels)`` maps a vibration and a sound map to two of the same shapes."""
Head = Callable[[int, int], nn.Module]
"""``head(classes, length)`` maps the two last maps to log-probabilities."""


class Block(nn.Sequential):
    """Convolution, batch norm, ReLU, max-pool 2, convolution, batch norm, ReLU.

    The pool runs before the first ReLU. That is the same function, on half the values.
    """

    def __init__(self, inputs: int, middle: int, outputs: int, kernel: int = 3) -> None:
        super().__init__(
            nn.Conv1d(inputs, middle, kernel, padding=1),
            nn.BatchNorm1d(middle),
            nn.MaxPool1d(2),
            nn.ReLU(),
            nn.Conv1d(middle, outputs, 3, padding=1),
            nn.BatchNorm1d(outputs),
            nn.ReLU(),
        )
        self._kinds = list(map(type, self))

    @property
    def is_standard(self) -> bool:
        """False once a layer has been swapped for another kind, which the compiled kernels do not implement."""
        return type(self) is Block and list(map(type, self)) == self._kinds

    @property
    def last_convolution(self) -> nn.Module:
        return self[4]


class DenseHead(nn.Linear):
    """One dense layer on every position of both maps."""

    def __init__(self, classes: int, length: int) -> None:
        super().__init__(2 * classes * length, classes)

    def forward(self, *maps: torch.Tensor) -> torch.Tensor:
        return super().forward(torch.cat(maps, dim=1).flatten(1)).log_softmax(dim=1)


class DualBranch(Network):
    """Three blocks for each sensor, a fusion of both branches after each block, and a classifier head.

    With one sensor, both branches take it. ``first_blocks`` holds the arguments of each branch's first `Block`.
    """

    branch_sensors = slice(0, 1), slice(-1, None)
    """The sensors that each branch takes."""
    map_block = 3
    """The block that a saliency map looks at by default."""

    def __init__(
        self,
        shape: Shape,
        classes: int,
        *,
        fusion: Fusion | None,
        head: Head,
        first_blocks: Sequence[tuple[int, int, int, int]] = ((1, 32, 4, FIRST_KERNEL),) * 2,
    ) -> None:
        super().__init__()
        later = [(4, 8, 8, 3), (8, classes, classes, 3)]
        self.vibration, self.sound = (
            nn.ModuleList(Block(*width) for width in (first, *later)) for first in first_blocks
        )
        self.fusions = nn.ModuleList(fusion(channels) for channels in (4, 8, classes) if fusion)
        self.points = shape[1]
        self.head = head(classes, (self.points + 3 - first_blocks[0][3]) // 8)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.after_first_blocks(
            *self.run_blocks(0, *(features[:, own] for own in self.branch_sensors))
        )

    def run_blocks(
        self, depth: int, vibration: torch.Tensor, sound: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        blocks: tuple[Any, Any] = self.vibration[depth], self.sound[depth]
        if all(block.is_standard for block in blocks) and (kernels := kernels_for(vibration, *blocks)):
            return kernels.run_blocks(blocks, (vibration, sound))
        return blocks[0](vibration), blocks[1](sound)

    def after_first_blocks(self, vibration: torch.Tensor, sound: torch.Tensor) -> torch.Tensor:
        for depth in range(len(self.vibration)):
            if depth:
                vibration, sound = self.run_blocks(depth, vibration, sound)
            if self.fusions:
                vibration, sound = self.fusions[depth](vibration, sound)
        return self.head(vibration, sound)

    def by_point(self, values: np.ndarray, points: int) -> np.ndarray:
        """Amounts laid out like the features, moved to the ``points`` of the cycle that those came from."""
        return values

    @property
    def decider(self) -> nn.Module:
        return self.head


def register_dual_branch(
    name: str, title: str, summary: str, fusion: Fusion | None, head: Head, **recipe_changes: Any
) -> None:
    """Register a model on these branches, with the CDCFN paper's recipe."""
    build, space = partial(DualBranch, fusion=fusion, head=head), {"peak_learning_rate": (0.01, 0.2)}
    register(
        ModelSpec(name, title, summary, "cycles", build, "cdcfn", space=space, recipe_changes=recipe_changes)
    )

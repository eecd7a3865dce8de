"""The same block of both branches as one step of autograd, a branch a thread."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from diag_core.models.fused.cpu.rows import Rows
from diag_core.models.fused.cpu.stages import SignalStage, Stage
from diag_core.models.threads import parallel_map

Stages = tuple[Stage, Stage]


def run_blocks(blocks: Sequence[nn.Sequential], maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """Each of `branches.Block` ``blocks`` on its own of ``maps`` (batch, channel, position)."""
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
            return stages[1].forward(stages[0].forward(Rows.of(maps))).tensor()

        context.branches = branches
        return tuple(parallel_map(through, branches, tensors[: len(branches)]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *slopes: torch.Tensor) -> Any:
        def back(stages: Stages, slope: torch.Tensor, wanted: bool) -> tuple[Any, list[torch.Tensor]]:
            later, of_last = stages[1].backward(Rows.of(slope))
            rows, of_first = stages[0].backward_from(later, stages[1].weights, wanted)
            return rows and rows.tensor(), [torch.from_numpy(array) for array in of_first + of_last]

        results = parallel_map(back, context.branches, slopes, context.needs_input_grad[1 : 1 + len(slopes)])
        return None, *(of_maps for of_maps, _ in results), *(one for _, many in results for one in many)

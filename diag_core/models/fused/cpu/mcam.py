"""CDCFN's attention after a block, as one step of autograd."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from diag_core.models.fused.cpu import mcam_kernels as kernels
from diag_core.models.fused.cpu.rows import Rows
from diag_core.models.fused.cpu.vectors import LANES
from diag_core.models.threads import parallel_map


def run_mcam(weights: Sequence[torch.Tensor], maps: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """``weights`` are those of each branch's temporal gate, and then the bottleneck's two."""
    return _Mcam.apply(*maps, *weights)


class _Gated:
    """One branch under its temporal gate."""

    def __init__(self, maps: torch.Tensor, taps: np.ndarray) -> None:
        samples, channels, length = maps.shape
        self.maps, self.taps, self.padding = Rows.of(maps), taps, taps.shape[2] // 2
        self.pooled = Rows.empty(samples, 2, length)
        kernels.pool_channels(self.maps.padded, length, self.pooled.padded)
        gate = self.pooled.convolved(taps, self.padding)
        torch.from_numpy(gate.values).sigmoid_()
        self.operands = self.maps.padded, gate.padded
        self.summary = np.empty((3, samples, channels), np.float32)
        kernels.pool_positions(*self.operands, length, np.empty((1, 2, LANES), np.float32), self.summary)

    def weighed(self, weights: np.ndarray) -> torch.Tensor:
        self.weights, out = weights.copy(), Rows.empty(*self.maps.values.shape)
        kernels.weigh(*self.operands, self.weights, out.length, out.padded)
        return out.tensor()

    def weight_slopes(self, slopes: Rows) -> np.ndarray:
        out = np.empty_like(self.weights)
        kernels.weigh_back(*self.operands, slopes.padded, slopes.length, out)
        return out

    def backward(self, slopes: Rows, of_summary: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The gradients of the maps and of the gate's taps."""
        length, terms = slopes.length, np.array([*of_summary, self.summary[2], self.weights])
        of_maps, of_logits = Rows.empty(*slopes.values.shape), Rows.empty(len(slopes.padded), 1, length)
        kernels.gate_back(*self.operands, slopes.padded, terms, length, of_maps.padded, of_logits.padded)
        of_pooled = of_logits.convolved_back(self.taps, self.padding)
        kernels.pool_channels_back(
            self.maps.padded, self.pooled.padded, of_pooled.padded, length, of_maps.padded
        )
        return of_maps.tensor(), torch.from_numpy(
            self.pooled.weight_slopes(of_logits, self.taps, self.padding)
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
    def backward(context: Any, *slopes: torch.Tensor) -> Any:
        branches, down, up, summary, hidden, weights = context.kept
        rows = [Rows.of(slope) for slope in slopes]
        of_logits = np.hstack(list(map(_Gated.weight_slopes, branches, rows))) * weights * (1 - weights)
        of_hidden = (of_logits @ up) * (hidden > 0)
        of_maps, of_taps = zip(
            *parallel_map(_Gated.backward, branches, rows, np.split(of_hidden @ down, 2, axis=2)), strict=True
        )
        of_down, of_up = (of_hidden.mT @ summary).sum(axis=0), of_logits.T @ hidden.sum(axis=0)
        return *of_maps, *of_taps, torch.from_numpy(of_down), torch.from_numpy(of_up)

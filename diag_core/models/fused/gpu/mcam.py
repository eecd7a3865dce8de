"""CDCFN's attention after a block, as one step of autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from triton import next_power_of_2

from diag_core.models.fused.gpu import mcam_kernels as kernels
from diag_core.models.fused.gpu.pairs import Pair, empty_pair, pair_of, tiles


def run_mcam(weights: Sequence[torch.Tensor], maps: Sequence[torch.Tensor]) -> Pair:
    """``weights`` are those of each branch's temporal gate, and then the bottleneck's two."""
    with torch.cuda.device_of(maps[0]):
        return _Mcam.apply(*maps, *weights)


def _width(channels: int) -> int:
    """The same for up to sixteen classes, so that one compilation serves."""
    return max(16, next_power_of_2(channels))


class _Mcam(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *tensors: torch.Tensor) -> Any:
        maps, taps, (down, up) = (pair_of(tensors[at : at + 2]) for at in (0, 2, 4))
        samples, channels, length = maps[0].shape
        gates, summary = down.new_empty(samples, 2, length), down.new_empty(samples, 5, 2 * channels)
        out = empty_pair(down, samples, channels, length)
        kernels.gate[tiles(length), samples, 2](maps, taps, gates, channels, length)
        kernels.summarise[channels, samples, 2](maps, gates, summary, length)
        kernels.weigh[channels, samples, 2](
            maps, gates, summary, down, up, out, len(down), length, _width(channels)
        )
        context.save_for_backward(*maps, *taps, down, up, gates, summary)
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *slopes: torch.Tensor) -> Any:
        *saved, down, up, gates, summary = context.saved_tensors
        maps, taps, slopes = tuple(saved[:2]), tuple(saved[2:]), pair_of(slopes)
        samples, channels, length = shape = maps[0].shape
        direct, of_maps, of_logits = (
            empty_pair(down, *shape),
            empty_pair(down, *shape),
            torch.empty_like(gates),
        )
        of_bottleneck = down.new_empty(samples, 2, down.numel())
        of_taps = down.new_empty(samples * tiles(length), 2, *taps[0].shape)
        by_tile, width = (tiles(length), samples, 2), _width(channels)
        kernels.weigh_back[channels, samples, 2](maps, gates, slopes, summary, length)
        kernels.summarise_back[by_tile](
            maps,
            gates,
            slopes,
            summary,
            down,
            up,
            direct,
            of_logits,
            of_bottleneck,
            channels,
            len(down),
            length,
            width,
        )
        kernels.gate_back[by_tile](maps, taps, of_logits, direct, of_maps, of_taps, channels, length, width)
        of_down, of_up = of_bottleneck.sum(dim=0)
        return *of_maps, *of_taps.sum(dim=0), of_down.view_as(down), of_up.view_as(up)

"""What the kernels share. A pair is a tuple of two contiguous tensors of one shape, one for each branch."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch
import triton
import triton.language as tl

Pair = tuple[torch.Tensor, ...]

TILE = tl.constexpr(128)
"""Positions that one program takes, with all their channels."""
RUN = tl.constexpr(1024)
"""Positions that a program which has a whole row takes at a time."""


def kernel(function: Callable[..., None]) -> Any:
    """Compiled once for all sizes. Triton would otherwise compile again where one is 1 or a multiple of 16."""
    sizes = [name for name, kind in inspect.get_annotations(function).items() if kind is tl.int32]
    return triton.jit(function, do_not_specialize=sizes)


def pair_of(tensors: Iterable[torch.Tensor]) -> Pair:
    return tuple(tensor.contiguous() for tensor in tensors)


def empty_pair(like: torch.Tensor, *shape: int) -> Pair:
    return like.new_empty(shape), like.new_empty(shape)


def tiles(length: int) -> int:
    return -(-length // TILE.value)


@triton.jit
def own(pair: tl.tuple, branch: tl.tensor) -> tl.tensor:
    return tl.where(branch == 0, pair[0], pair[1])


@triton.jit
def own_row(pair: tl.tuple, length: tl.tensor) -> tl.tensor:
    """Where a row starts, for a grid of (channel, sample, branch)."""
    return own(pair, tl.program_id(2)) + (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)) * length

"""Compiled CPU kernels for the two-branch networks. Only the modules inside import numba."""

import torch
from torch import nn


def can_fuse(maps: torch.Tensor, *layers: nn.Module) -> bool:
    """Whether kernels may stand in for ``layers``: on real CPU values, with no hook or tracer to leave out."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing())
        and type(maps) is torch.Tensor
        and maps.is_cpu
        and maps.dtype == torch.float32
        and not torch._C._are_functorch_transforms_active()
        and not any(
            part._forward_hooks or part._forward_pre_hooks or part._backward_hooks
            for layer in layers
            for part in layer.modules()
        )
    )

"""Compiled kernels that stand in for PyTorch's layers, with the same results and the same parameters.

A layer with a hook on it, or under a tracer, runs as plain PyTorch. Only `cpu` imports numba.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import nn

_PLAIN = ContextVar("plain", default=False)


@contextmanager
def plain_layers() -> Iterator[None]:
    """Inside, every layer runs as plain PyTorch."""
    token = _PLAIN.set(True)
    try:
        yield
    finally:
        _PLAIN.reset(token)


def is_built_in(model: nn.Module) -> bool:
    """Whether every layer is ours or PyTorch's. Of a user's own layer nothing is assumed."""
    return all(type(layer).__module__.startswith(("diag_core.", "torch.")) for layer in model.modules())


def unobserved(maps: torch.Tensor, *layers: nn.Module) -> bool:
    """Whether ``layers`` get real values, and no hook or tracer needs to see how they go through."""
    return (
        not (torch.compiler.is_compiling() or torch.jit.is_tracing() or _PLAIN.get())
        and type(maps) is torch.Tensor
        and maps.dtype == torch.float32
        and maps.numel() > 0
        and not torch._C._are_functorch_transforms_active()
        and not any(
            part._forward_hooks or part._forward_pre_hooks or part._backward_hooks or part._backward_pre_hooks
            for layer in layers
            for part in layer.modules()
        )
    )


def kernels_for(maps: torch.Tensor, *layers: nn.Module) -> ModuleType | None:
    """The package whose ``run_blocks`` and ``run_mcam`` may stand in for ``layers`` on these maps, if any."""
    return _kernels(maps.device) if unobserved(maps, *layers) else None


@cache
def _kernels(device: torch.device) -> ModuleType | None:
    """Models also run where PyTorch alone is installed."""
    if device.type == "cpu" and find_spec("numba"):
        return import_module(f"{__name__}.cpu")
    return None

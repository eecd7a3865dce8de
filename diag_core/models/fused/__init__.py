"""Compiled kernels that stand in for PyTorch's layers, with the same results and the same parameters.

A layer with a hook on it, or under a tracer, runs as plain PyTorch. Only `cpu` imports numba, and `gpu` Triton.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch
from torch import nn

_PLAIN = ContextVar("plain", default=False)
_KERNELS: dict[torch.device, ModuleType | None] = {}
_MAX_VALUES = 1 << 25
"""The largest input of a kernel, so that the 32 times wider map inside a block can be indexed with 32 bits."""


@contextmanager
def plain_layers() -> Iterator[None]:
    """Inside, every layer runs as plain PyTorch."""
    token = _PLAIN.set(True)
    try:
        yield
    finally:
        _PLAIN.reset(token)


def is_built_in(model: nn.Module) -> bool:
    """Whether every layer is ours or PyTorch's. Nothing is assumed about a user's own layer."""
    return all(type(layer).__module__.startswith(("diag_core.", "torch.")) for layer in model.modules())


def unobserved(maps: torch.Tensor, *layers: nn.Module) -> bool:
    """Whether ``maps`` is an ordinary float32 tensor, and no hook or tracer watches it go through ``layers``."""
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
    """The package `cpu` or `gpu`, if its functions may stand in for ``layers`` on these maps."""
    if maps.numel() > _MAX_VALUES or not unobserved(maps, *layers):
        return None
    if maps.device not in _KERNELS:
        _choose_kernels(maps.device)
    return _KERNELS[maps.device]


def _choose_kernels(device: torch.device) -> None:
    """Models also run where PyTorch alone is installed. Triton needs a recent card, and a C compiler as well."""
    if device.type == "cpu" and find_spec("numba"):
        _KERNELS[device] = import_module(f"{__name__}.cpu")
    elif device.type == "cuda" and find_spec("triton") and torch.cuda.get_device_capability(device) >= (8, 0):
        from diag_core.models.fused.checking import check_kernels

        try:
            _KERNELS[device] = import_module(f"{__name__}.gpu")
            check_kernels(device)
        except Exception as error:
            _KERNELS[device] = None
            warnings.warn(f"Triton's kernels do not work here, so plain layers run: {error}", stacklevel=1)
    else:
        _KERNELS[device] = None

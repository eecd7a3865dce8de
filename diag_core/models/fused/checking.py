"""Checking the kernels against the same network in plain PyTorch, in float64 on the CPU."""

import copy

import torch
from torch import nn

from diag_core.models.fused import plain_layers
from diag_core.models.registry import get_model
from diag_core.models.threads import seeded

TOLERANCE = 2e-4
"""What float32's rounding may add up to through the whole network, relative to a tensor's largest value."""


def outcome(model: nn.Module, features: torch.Tensor) -> dict[str, torch.Tensor]:
    """The answers, every gradient and the batch statistics after one pass of a copy of ``model``."""
    model = copy.deepcopy(model).to(features)
    given = features.detach().clone().requires_grad_(features.requires_grad)
    answers = model(given)
    answers[:, 0].mean().backward()
    grads = {name: tensor.grad for name, tensor in (*model.named_parameters(), ("input", given))}
    found = grads | dict(model.named_buffers()) | {"answers": answers}
    return {name: tensor.detach().cpu().double() for name, tensor in found.items() if tensor is not None}


def errors(model: nn.Module, features: torch.Tensor) -> dict[str, float]:
    """How far each tensor of `outcome` is from the plain one, relative to its largest value."""
    found = outcome(model, features)
    with plain_layers():
        expected = outcome(model, features.cpu().double())
    # A gradient that is zero but for rounding, as a bias before batch norm has, needs a floor.
    return {
        name: float(((found[name] - plain).abs().max() / (plain.abs().max() + 1e-3)).nan_to_num(torch.inf))
        for name, plain in expected.items()
    }


def check_kernels(device: torch.device) -> None:
    """Run every kernel of a small CDCFN on ``device``, and raise if one fails or is wrong."""
    with seeded(0), torch.inference_mode(False), torch.enable_grad():
        found = errors(get_model("cdcfn-av").build((2, 300), 3), torch.randn(2, 2, 300).to(device))
    # A user's TF32 in the plain head alone can cost a few thousandths.
    if found[worst := max(found, key=found.__getitem__)] > 0.02:
        raise ArithmeticError(f"'{worst}' is off by {found[worst]:.0%}")

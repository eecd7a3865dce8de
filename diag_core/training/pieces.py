"""The gradient of a log-mel network's batch on the CPU, a few windows at a time on each thread.

Its windows do not meet before the loss, so the sum is the whole batch's gradient, and each piece stays in the cache.
"""

from typing import Any

import torch
from torch.nn import functional

from diag_core.models.network import MelNetwork
from diag_core.models.threads import in_threads

WINDOWS = 16


def backward_in_pieces(model: MelNetwork, features: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Set each parameter's gradient, and return the mean loss."""
    layers: Any = model.classifier
    dropout, dense = layers
    kept, parameters = dropout(torch.ones(len(features), dense.in_features)), list(model.parameters())

    def piece(features: torch.Tensor, kept: torch.Tensor, wanted: torch.Tensor) -> tuple[torch.Tensor, ...]:
        logits = dense(model.encode(model.standardised(features)) * kept)
        loss = functional.cross_entropy(logits, wanted, reduction="sum") / len(targets)
        return loss.detach(), *torch.autograd.grad(loss, parameters)

    losses, *slopes = zip(
        *in_threads(piece, *(tensor.split(WINDOWS) for tensor in (features, kept, targets))), strict=True
    )
    for weights, parts in zip(parameters, slopes, strict=True):
        weights.grad = sum(parts[1:], torch.empty_like(weights).copy_(parts[0]))  # in the weights' own layout
    return torch.stack(losses).sum()

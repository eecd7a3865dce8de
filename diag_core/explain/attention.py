"""What a network's own attention did: MCAM's temporal and channel weights, and CMCD's matrix.

These are the same whichever class is asked about.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from diag_core.explain.case import Case
from diag_core.explain.layers import layers_of, outputs_of, private_copy
from diag_core.models.attention import ChannelGate, TemporalGate
from diag_core.models.families.cdcfn import CMCD

BATCH = 16


@dataclass(frozen=True, eq=False)
class Attention:
    """Means over a record's cycles."""

    channel_weights: dict[str, np.ndarray]
    """By block, (branch, channel), from 0 to 1."""
    matrix: np.ndarray | None
    """(query, key), a token a class. Each row sums to 1, and the rows' mean is the class probabilities."""


def has_attention(model: Any) -> bool:
    return isinstance(model, nn.Module) and bool(_parts(model, ChannelGate) or _parts(model, CMCD))


def attention_of(case: Case) -> Attention:
    model = private_copy(case.checkpoint.model, case.device)
    gates, heads = _parts(model, ChannelGate), _parts(model, CMCD)
    tokens = [part for head in heads for part in (head.query, head.key)]
    features = case.features(case.windows.signals, np.arange(len(case)))
    outputs = _outputs(model, features, case.device, [*gates, *tokens])
    weights = {
        name: output.mean(dim=0).reshape(2, -1).numpy()
        for name, output in zip(reversed(layers_of(model)), outputs[: len(gates)], strict=False)
    }
    if not heads:
        return Attention(weights, None)
    query, key = outputs[-2:]
    return Attention(weights, (query @ key.mT / math.sqrt(key.shape[-1])).softmax(dim=2).mean(dim=0).numpy())


def temporal_weights(model: Any, features: np.ndarray, device: torch.device, layer: str) -> np.ndarray:
    """(window, branch, position): the gates that follow the block ``layer``. Branches may share one."""
    depth = list(reversed(layers_of(model))).index(layer)
    outputs = _outputs(model, features, device, _parts(model.fusions[depth], TemporalGate))
    return torch.cat(outputs, dim=1).expand(-1, 2, -1).numpy()


def _parts(model: nn.Module, kind: type) -> list[Any]:
    return [part for part in model.modules() if isinstance(part, kind)]


def _outputs(
    model: Any, features: np.ndarray, device: torch.device, modules: Sequence[nn.Module]
) -> list[torch.Tensor]:
    batches = []
    with outputs_of(modules) as latest, torch.no_grad():
        for batch in torch.from_numpy(features).split(BATCH):
            model(batch.to(device))
            batches.append([output.cpu() for output in latest])
    return [torch.cat(outputs) for outputs in zip(*batches, strict=True)]

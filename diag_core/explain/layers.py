"""Where a network can be looked into, and where each position of such a layer lies in the input."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from diag_core.models.branches import DualBranch
from diag_core.models.network import MelNetwork, Model


@dataclass(frozen=True)
class Layer:
    """Position j of each module's output is centred on input sample ``first + step × j``, and depends on
    ``field`` samples. There is a module for each branch."""

    modules: Sequence[nn.Module]
    first: float = 0.0
    step: float = 1.0
    field: float = 1.0


def layers_of(model: Model) -> dict[str, Layer]:
    """The layers by name, the deepest first: each block's last convolution, or the log-mel itself."""
    if isinstance(model, MelNetwork):
        return {"log-mel": Layer([model.spectrogram])}
    if not isinstance(model, DualBranch):
        return {}
    layers, first, step, field = {}, 0.0, 1.0, 1.0
    branches: Any = zip(model.vibration, model.sound, strict=True)
    for number, blocks in enumerate(branches, 1):
        for part in blocks[0].modules():
            if isinstance(part, nn.Conv1d | nn.MaxPool1d):
                kernel, stride, padding = np.ravel([part.kernel_size, part.stride, part.padding]).tolist()
                first, field = first + step * ((kernel - 1) / 2 - padding), field + step * (kernel - 1)
                step *= stride
        layers[f"block-{number}"] = Layer([block.last_convolution for block in blocks], first, step, field)
    return dict(reversed(layers.items()))


def onto_input(maps: np.ndarray, layer: Layer, points: int) -> np.ndarray:
    """(..., point): ``maps`` (..., position) with each position at its receptive field's centre. The map
    fades to nothing within a step beyond the first and last centres."""
    padded = np.pad(maps, [(0, 0)] * (maps.ndim - 1) + [(1, 2)])
    place = ((np.arange(points) - layer.first) / layer.step + 1).clip(0, maps.shape[-1] + 1)
    below, part = place.astype(int), (place % 1).astype(np.float32)
    return padded[..., below] * (1 - part) + padded[..., below + 1] * part


def private_copy(model: Any, device: torch.device) -> Any:
    """A frozen copy to put hooks on, so that another thread's use of the model sees none of them."""
    return copy.deepcopy(model).to(device).eval().requires_grad_(False)


@contextmanager
def outputs_of(modules: Sequence[nn.Module]) -> Iterator[list[Any]]:
    """A list that holds each module's latest output."""
    kept: list[Any] = [None] * len(modules)
    with ExitStack() as hooks:
        for index, module in enumerate(modules):
            hooks.enter_context(
                module.register_forward_hook(
                    lambda _, given, out, at=index: kept.__setitem__(at, out.detach())
                )
            )
        yield kept

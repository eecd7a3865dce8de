"""BiGRUT and its deep comparisons, from "Fault Diagnosis in Internal Combustion Engines Using Artificial
Intelligence Predictive Models". Defaults are its Table 1; docs/methods/published-models.md says what is our reading."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from diag_core.models.fused import kernels_for, unobserved
from diag_core.models.fused.dense import dense
from diag_core.models.network import MelNetwork
from diag_core.models.registry import ModelSpec, Shape, register


class FrameEncoder(nn.Module):
    """(batch, band, frame) to (batch, frame, width): a projection, sinusoidal positions and a transformer."""

    positions: torch.Tensor

    def __init__(
        self, shape: Shape, width: int, layers: int = 1, heads: int = 4, feed_forward: int = 128
    ) -> None:
        super().__init__()
        bands, frames = shape
        self.projection = nn.Linear(bands, width)
        phase = torch.arange(frames)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
        self.register_buffer(
            "positions", torch.stack([phase.sin(), phase.cos()], 2).flatten(1), persistent=False
        )
        layer = partial(nn.TransformerEncoderLayer, width, heads, feed_forward, dropout=0.0, batch_first=True)
        self.transformer = nn.Sequential(*(layer() for _ in range(layers)))

    def forward(self, spectrogram: torch.Tensor) -> torch.Tensor:
        frames = spectrogram.mT.contiguous()
        if not (frames.is_cpu and unobserved(frames, self)):
            return self.transformer(self.projection(frames) + self.positions)
        projected = _linear(self.projection, frames) + self.positions
        return self.transformer[1:](self._first_layer(self.transformer[0], frames, projected))

    def _first_layer(self, layer: Any, frames: torch.Tensor, projected: torch.Tensor) -> torch.Tensor:
        """``layer(projected)`` at less cost: queries, keys and values come straight from the narrower mel bands."""
        attention = layer.self_attn
        weights = attention.in_proj_weight @ self.projection.weight
        offsets = functional.linear(
            self.projection.bias + self.positions, attention.in_proj_weight, attention.in_proj_bias
        )
        query, key, value = (
            (dense(frames, part) + offset).unflatten(2, (attention.num_heads, -1)).transpose(1, 2)
            for part, offset in zip(weights.chunk(3), offsets.chunk(3, dim=1), strict=True)
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        maps = layer.norm1(projected + _linear(attention.out_proj, attended))
        return layer.norm2(maps + _linear(layer.linear2, _linear(layer.linear1, maps).relu()))


def _linear(layer: nn.Linear, frames: torch.Tensor) -> torch.Tensor:
    return dense(frames, layer.weight, layer.bias)


def last_states(recurrent: Any, frames: torch.Tensor) -> torch.Tensor:
    """(batch, direction × unit): the last layer's states after all of ``frames`` (batch, frame, input)."""
    fits = type(recurrent) is nn.GRU and recurrent.num_layers == 1 and recurrent.hidden_size % 32 == 0
    if fits and frames.is_cpu and (kernels := kernels_for(frames, recurrent)):
        return kernels.last_states(recurrent, frames.contiguous())
    outputs, states = recurrent(frames)
    return states[-2:].transpose(0, 1).flatten(1) if recurrent.bidirectional else outputs[:, -1]


class BiGRUT(MelNetwork):
    """A transformer encoder over the frames, then a bidirectional GRU."""

    def __init__(
        self, shape: Shape, classes: int, width: int = 128, dropout: float = 0.2, **encoder: int
    ) -> None:
        super().__init__(shape[0], 2 * width, classes, dropout)
        self.encoder = FrameEncoder(shape, width, **encoder)
        self.recurrent = nn.GRU(width, width, batch_first=True, bidirectional=True)

    def encode(self, standardised: torch.Tensor) -> torch.Tensor:
        return last_states(self.recurrent, self.encoder(standardised))


class Transformer(MelNetwork):
    """BiGRUT's encoder, averaged over the frames."""

    def __init__(
        self, shape: Shape, classes: int, width: int = 128, dropout: float = 0.2, **encoder: int
    ) -> None:
        super().__init__(shape[0], width, classes, dropout)
        self.encoder = FrameEncoder(shape, width, **encoder)

    def encode(self, standardised: torch.Tensor) -> torch.Tensor:
        return self.encoder(standardised).mean(dim=1)


class Recurrent(MelNetwork):
    """A GRU or an LSTM over the frames, classified by its last output."""

    def __init__(
        self,
        shape: Shape,
        classes: int,
        *,
        cell: Callable[..., nn.Module],
        dropout: float,
        width: int = 128,
        layers: int = 1,
    ) -> None:
        super().__init__(shape[0], width, classes, dropout)
        self.recurrent = cell(shape[0], width, layers, batch_first=True)

    def encode(self, standardised: torch.Tensor) -> torch.Tensor:
        return last_states(self.recurrent, standardised.mT)


class CNN(MelNetwork):
    """A 2-D CNN whose last pool averages over time only, since a pattern's frequency matters."""

    def __init__(
        self,
        shape: Shape,
        classes: int,
        width: int = 32,
        dropout: float = 0.2,
        layers: int = 3,
        kernel: int = 3,
    ) -> None:
        super().__init__(shape[0], width * -(-shape[0] // 2**layers), classes, dropout)
        self.convolutions = nn.Sequential()
        for inputs in [1] + [width] * (layers - 1):
            convolution = nn.Conv2d(inputs, width, kernel, padding=kernel // 2)
            self.convolutions.extend([convolution, nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def encode(self, standardised: torch.Tensor) -> torch.Tensor:
        return self.convolutions(standardised[:, None]).mean(dim=3).flatten(1)


_SPACE: dict[str, Any] = {
    "layers": [1, 2, 3],
    "width": [32, 64, 128, 256],
    "dropout": [0.0, 0.1, 0.2, 0.3],
    "batch": [64, 128],
    "epochs": [20, 30],
    "learning_rate": (1e-4, 5e-3),
}
_ATTENTION_SPACE = _SPACE | {"heads": [2, 4], "feed_forward": [32, 64, 128, 256]}
_spec = partial(ModelSpec, input="log-mel", recipe="bigrut", space=_SPACE)

register(
    _spec("bigrut", "BiGRUT", "Sound alone; needs no crank signal", build=BiGRUT, space=_ATTENTION_SPACE)
)
register(
    _spec("transformer", "Transformer", "BiGRUT without its GRU", build=Transformer, space=_ATTENTION_SPACE)
)
register(_spec("gru", "GRU", "A GRU on the log-mel", build=partial(Recurrent, cell=nn.GRU, dropout=0.2)))
register(
    _spec(
        "lstm",
        "LSTM",
        "An LSTM on the log-mel",
        build=partial(Recurrent, cell=nn.LSTM, dropout=0.1),
        recipe_changes={"learning_rate": 0.0032},
    )
)
register(
    _spec("cnn", "CNN", "Three convolutions on the log-mel", build=CNN, space=_SPACE | {"kernel": [3, 5]})
)

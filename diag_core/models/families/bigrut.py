"""BiGRUT, from "Fault Diagnosis in Internal Combustion Engines Using Artificial Intelligence Predictive
Models". docs/methods.md says what is published and what is our reading."""

import torch
from torch import nn

from diag_core.models.network import MelNetwork
from diag_core.models.registry import ModelSpec, Shape, register


class FrameEncoder(nn.Module):
    """(batch, band, frame) to (batch, frame, width): a projection, sinusoidal positions and a transformer."""

    positions: torch.Tensor

    def __init__(self, shape: Shape, width: int = 128, heads: int = 4, feed_forward: int = 128) -> None:
        super().__init__()
        bands, frames = shape
        self.projection = nn.Linear(bands, width)
        phase = torch.arange(frames)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
        self.register_buffer(
            "positions", torch.stack([phase.sin(), phase.cos()], 2).flatten(1), persistent=False
        )
        self.transformer = nn.TransformerEncoderLayer(
            width, heads, feed_forward, dropout=0.0, batch_first=True
        )

    def forward(self, spectrogram: torch.Tensor) -> torch.Tensor:
        return self.transformer(self.projection(spectrogram.mT) + self.positions)


class BiGRUT(MelNetwork):
    def __init__(self, shape: Shape, classes: int, width: int = 128, dropout: float = 0.2) -> None:
        super().__init__(shape[0])
        self.encoder = FrameEncoder(shape, width)
        self.recurrent = nn.GRU(width, width, batch_first=True, bidirectional=True)
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(2 * width, classes))

    def logits(self, standardised: torch.Tensor) -> torch.Tensor:
        _, final_states = self.recurrent(self.encoder(standardised))
        return self.classifier(final_states.transpose(0, 1).flatten(1))


register(
    ModelSpec(
        "bigrut", "BiGRUT", "Sound alone, as a log-mel; needs no crank signal", "log-mel", BiGRUT, "bigrut"
    )
)

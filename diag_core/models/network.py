"""What the training loop and the explanations need of a network."""

import torch
from torch import nn

from diag_core.models.classical import Classical


class Network(nn.Module):
    """Takes a batch of features and returns (batch, class) log-probabilities."""

    def adapt(self, features: torch.Tensor) -> None:
        """Learn any scaling from the training features, before the first step."""

    @property
    def decider(self) -> nn.Module:
        """The last stage. What goes into it is the network's picture of a window."""
        return list(self.children())[-1]


Model = Network | Classical


class MelNetwork(Network):
    """A network on (batch, band, frame). It standardises each band by the training part's statistics."""

    classifier: nn.Sequential
    band_mean: torch.Tensor
    band_spread: torch.Tensor

    def __init__(self, bands: int, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.spectrogram = nn.Identity()
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, classes))
        self.register_buffer("band_mean", torch.zeros(bands, 1))
        self.register_buffer("band_spread", torch.ones(bands, 1))

    def adapt(self, features: torch.Tensor) -> None:
        spread, mean = torch.std_mean(features, dim=(0, 2))
        self.band_mean.copy_(mean[:, None])
        # A band that is empty in training must not blow up on a record that has something there.
        self.band_spread.copy_(spread[:, None].clamp(min=0.01))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.encode(self.standardised(features))).log_softmax(dim=1)

    def standardised(self, features: torch.Tensor) -> torch.Tensor:
        return (self.spectrogram(features) - self.band_mean) / self.band_spread

    def encode(self, standardised: torch.Tensor) -> torch.Tensor:
        """(batch, width), for the dense classifier."""
        raise NotImplementedError

    @property
    def decider(self) -> nn.Module:
        return self.classifier

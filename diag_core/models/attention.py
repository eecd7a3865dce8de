"""The attention gates of CBAM (Woo et al., 2018), on (batch, channel, position) feature maps."""

import torch
from torch import nn


class TemporalGate(nn.Module):
    """A weight for each position, from the maximum and the mean over channels there."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(2, 1, 7, padding=3, bias=False)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        pooled = torch.cat([maps.max(dim=1, keepdim=True).values, maps.mean(dim=1, keepdim=True)], dim=1)
        return self.convolution(pooled).sigmoid()


class ChannelGate(nn.Module):
    """A weight for each channel, from its maximum and its mean through one shared bottleneck."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bottleneck = bottleneck(channels)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        pooled = torch.stack([maps.max(dim=2).values, maps.mean(dim=2)])
        return self.bottleneck(pooled).sum(dim=0).sigmoid()[..., None]


def bottleneck(channels: int) -> nn.Module:
    """Down to a quarter of the channels and back, with no biases."""
    narrow = max(1, channels // 4)
    return nn.Sequential(
        nn.Linear(channels, narrow, bias=False), nn.ReLU(), nn.Linear(narrow, channels, bias=False)
    )

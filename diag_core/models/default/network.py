"""The default model once it is fitted."""

import torch
from torch import nn

from diag_core.models.network import Network
from diag_core.models.registry import Shape

SNRS_DB = (None, 30, 20, 11, 3, -3, -9)
"""Each sensor has a discriminant for its clean signal, and one for each of these levels of white noise."""
NEVER = -1e4
"""The score of a class, or of a level of noise, that was not fitted."""


class Discriminants(Network):
    """On (batch, sensor, feature). Each sensor's gate picks the level of noise that it looks most like, or
    finds it lost; that level's discriminant scores the classes; and the sensors' scores add up."""

    def __init__(self, shape: Shape, classes: int) -> None:
        super().__init__()
        sensors, width = shape
        size = sensors, len(SNRS_DB), classes
        self.gate, self.weights = (nn.Parameter(torch.zeros(*size, width), False) for _ in range(2))
        self.gate_bias, self.bias = (nn.Parameter(torch.full(size, NEVER), False) for _ in range(2))
        self.calibrated_on = nn.Buffer(torch.tensor(0))
        """How many held-out acquisitions set the scale of the scores."""
        self.any_engine = nn.Buffer(torch.tensor(False))
        """Whether it leans on features that carry over between engines."""
        self.answer = nn.LogSoftmax(dim=1)

    def levels(self, features: torch.Tensor) -> torch.Tensor:
        """(batch, sensor): an index into `SNRS_DB`, or one past its end for a sensor that hears nothing."""
        nearness = (torch.einsum("bsf,slcf->bslc", features, self.gate) + self.gate_bias).amax(dim=3)
        return torch.cat([nearness, torch.zeros_like(nearness[..., :1])], dim=2).argmax(dim=2)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        scores = torch.einsum("bsf,slcf->bslc", features, self.weights) + self.bias
        chosen = self.levels(features)[..., None] == torch.arange(len(SNRS_DB), device=features.device)
        return self.answer((scores * chosen[..., None]).sum(dim=(1, 2)))

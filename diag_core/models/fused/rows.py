"""Maps with zeros round each row, as the kernels take them."""

from dataclasses import dataclass

import numpy as np
import torch

from diag_core.models.fused import kernels
from diag_core.models.fused.kernels import MARGIN


@dataclass(frozen=True)
class Rows:
    padded: np.ndarray
    """(sample, channel, column)."""
    length: int

    @classmethod
    def empty(cls, samples: int, channels: int, length: int) -> "Rows":
        # torch aligns to a cache line, and NumPy does not.
        padded = torch.empty(
            samples, channels, length + -length % 64 + 4 * MARGIN, dtype=torch.float32
        ).numpy()
        padded[..., :MARGIN] = padded[..., MARGIN + length :] = 0
        return cls(padded, length)

    @classmethod
    def of(cls, maps: np.ndarray) -> "Rows":
        rows = cls.empty(*maps.shape)
        rows.values[...] = maps
        return rows

    @property
    def values(self) -> np.ndarray:
        """(sample, channel, position), a view."""
        return self.padded[..., MARGIN : MARGIN + self.length]

    def convolved(self, weights: np.ndarray, padding: int) -> "Rows":
        """With ``weights`` (output, input, tap) of at most `MARGIN` taps."""
        out = Rows.empty(len(self.padded), len(weights), self.length + 2 * padding - weights.shape[2] + 1)
        kernels.convolve(self.padded, weights, padding, out.length, out.padded)
        return out

    def convolved_back(self, weights: np.ndarray, padding: int) -> "Rows":
        """The gradient of what was convolved, where these rows are the gradient of the result."""
        return self.convolved(weights.swapaxes(0, 1)[..., ::-1].copy(), weights.shape[2] - 1 - padding)

    def weight_slopes(self, slopes: "Rows", weights: np.ndarray, padding: int) -> np.ndarray:
        """The gradient of the ``weights`` that these rows were convolved with, given that of the result."""
        out = np.zeros_like(weights)
        kernels.correlate(self.padded, slopes.padded, padding, slopes.length, out)
        return out

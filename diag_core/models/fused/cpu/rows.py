"""Maps with zeros round each row, as the kernels take them."""

import weakref
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from diag_core.models.fused.cpu import kernels
from diag_core.models.fused.cpu.kernels import MARGIN

REUSED_SAMPLES = 32
_LENT: weakref.WeakValueDictionary[Hashable, np.ndarray] = weakref.WeakValueDictionary()
"""The padded maps behind the tensors that were handed to PyTorch."""


@dataclass(frozen=True)
class Rows:
    padded: np.ndarray
    """(sample, channel, column)."""
    length: int

    @classmethod
    def empty(cls, samples: int, channels: int, length: int) -> "Rows":
        """With any values. Small maps are used again, since fresh memory costs more than the arithmetic."""
        spares = _spares(samples, channels, length) if samples <= REUSED_SAMPLES else []
        try:
            memory = spares.pop()
        except IndexError:
            # torch aligns to a cache line, and NumPy does not.
            memory = torch.empty(samples, channels, length + -length % 64 + 4 * MARGIN, dtype=torch.float32)
            memory[..., :MARGIN] = 0
        weakref.finalize(padded := memory.numpy(), spares.append, memory).atexit = False
        padded[..., MARGIN + length :] = 0
        return cls(padded, length)

    @classmethod
    def of(cls, maps: torch.Tensor) -> "Rows":
        """A copy, unless ``maps`` is what another kernel gave."""
        if (padded := _LENT.get(_place(maps))) is not None:
            return cls(padded, maps.shape[2])
        rows = cls.empty(*maps.shape)
        rows.values[...] = maps.detach().numpy()
        return rows

    @property
    def values(self) -> np.ndarray:
        """(sample, channel, position), a view."""
        return self.padded[..., MARGIN : MARGIN + self.length]

    def tensor(self) -> torch.Tensor:
        maps = torch.from_numpy(self.values)
        _LENT[_place(maps)] = self.padded
        return maps

    def convolved(self, weights: np.ndarray, padding: int) -> "Rows":
        """With ``weights`` (output, input, tap) of at most `MARGIN` taps."""
        out = Rows.empty(len(self.padded), len(weights), self.length + 2 * padding - weights.shape[2] + 1)
        kernels.convolve(self.padded, weights, padding, out.length, out.padded)
        return out

    def convolved_back(self, weights: np.ndarray, padding: int) -> "Rows":
        """The gradient of what was convolved, where these rows are the gradient of the result."""
        return self.convolved(transposed(weights), weights.shape[2] - 1 - padding)

    def weight_slopes(self, slopes: "Rows", weights: np.ndarray, padding: int) -> np.ndarray:
        """The gradient of the ``weights`` that these rows were convolved with, given that of the result."""
        out = np.zeros_like(weights)
        kernels.correlate(self.padded, slopes.padded, padding, slopes.length, out)
        return out


def transposed(weights: np.ndarray) -> np.ndarray:
    """The weights of the convolution that takes a gradient back through one with ``weights``."""
    return weights.swapaxes(0, 1)[..., ::-1].copy()


@lru_cache(maxsize=64)
def _spares(samples: int, channels: int, length: int) -> list[torch.Tensor]:
    return []


def _place(maps: torch.Tensor) -> Hashable:
    return maps.data_ptr(), maps.shape, maps.stride()

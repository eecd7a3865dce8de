"""Convolution, batch norm, an optional max-pool and ReLU, forward and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from diag_core.models.fused.cpu import kernels
from diag_core.models.fused.cpu.kernels import MARGIN
from diag_core.models.fused.cpu.rows import Rows, transposed


@dataclass
class Stage:
    """One pass through the layers. It keeps what its way back needs."""

    convolution: nn.Conv1d
    norm: nn.BatchNorm1d
    pool: int

    @property
    def parameters(self) -> list[Any]:
        return [self.convolution.weight, self.convolution.bias, self.norm.weight, self.norm.bias]

    def forward(self, given: Rows) -> Rows:
        self.weights, bias, gain, shift = (tensor.detach().numpy() for tensor in self.parameters)
        self.given, self.training = given, self.norm.training
        self.length = given.length + 3 - self.weights.shape[2]
        self.count = len(given.padded) * self.length
        self._prepare()
        mean, variance = self._statistics(bias)
        self.spread = np.sqrt(variance + self.norm.eps)
        self.affine = np.array([mean, gain / self.spread, shift], np.float32)
        out = Rows.empty(len(given.padded), len(bias), self.length // self.pool)
        self._activate(out)
        return out

    def _statistics(self, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance to normalise by. The bias is never added to the map, only to its mean."""
        running_mean, running_variance, batches = (buffer.numpy() for buffer in self.norm.buffers())
        if not self.training:
            return running_mean - bias, running_variance
        mean, variance = self._measure()
        running_mean += self.norm.momentum * (mean + bias - running_mean)
        running_variance += self.norm.momentum * (
            variance * (self.count / (self.count - 1)) - running_variance
        )
        batches += 1
        return mean, variance

    def _prepare(self) -> None:
        self.wide = self.given.convolved(self.weights, 1)

    def _measure(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.empty((2, len(self.weights)), np.float32)
        kernels.measure(self.wide.padded, self.length, mean, variance)
        return mean, variance

    def _activate(self, out: Rows) -> None:
        kernels.activate(self.wide.padded, self.affine, self.pool, self.length, out.padded)

    def backward(self, slopes: Rows) -> tuple[Rows, list[np.ndarray]]:
        """The gradients of the convolution's result and of `parameters`."""
        share = self.training / self.count
        feedback = np.array([np.full_like(self.spread, share), share / self.spread**2])
        wide, sums = Rows.empty(*self.wide.values.shape), np.empty_like(feedback)
        kernels.activate_back(
            self.wide.padded, slopes.padded, self.affine, feedback, self.pool, self.length, wide.padded, sums
        )
        return wide, self._gradients(self.given.weight_slopes(wide, self.weights, 1), *sums)

    def backward_from(
        self, later: Rows, weights: np.ndarray, to_input: bool
    ) -> tuple[Rows | None, list[np.ndarray]]:
        """The gradients of the input, if wanted, and of `parameters`, given that of the next convolution's result."""
        wide, gradients = self.backward(later.convolved_back(weights, 1))
        return wide.convolved_back(self.weights, 1) if to_input else None, gradients

    def _gradients(self, of_weights: np.ndarray, plain: np.ndarray, weighted: np.ndarray) -> list[np.ndarray]:
        """``plain`` is the sum of the norm's slope, and ``weighted`` that of its product with the centred map."""
        of_bias = plain * self.affine[1] * (not self.training)
        return [array.astype(np.float32) for array in (of_weights, of_bias, weighted / self.spread, plain)]


class SignalStage(Stage):
    """A pooled stage on one channel that needs no gradient. Its wide map, the network's largest, is never stored.

    Each output is linear in a patch of the signal, so its statistics follow from the patches' mean and covariance.
    """

    def _prepare(self) -> None:
        self.filters = self.weights[:, 0].astype(float)

    def _measure(self) -> tuple[np.ndarray, np.ndarray]:
        taps, length = self.filters.shape[1], self.length
        signal = self.given.padded[:, 0, MARGIN - 1 : MARGIN + length + taps - 2].astype(float)
        # One tap further on, a sum over the patches loses a sample at the start and gains one at the end.
        lost, gained = signal[:, : taps - 1], signal[:, length:]
        self.patch_mean = np.cumsum([signal[:, :length].sum(), *(gained - lost).sum(axis=0)]) / self.count
        lagged = np.lib.stride_tricks.sliding_window_view(signal, length, axis=1)
        products = np.empty((taps, taps))
        products[0] = products[:, 0] = np.vecdot(lagged, lagged[:, :1]).sum(axis=0)
        products[1:, 1:] = gained.T @ gained - lost.T @ lost
        for tap in range(1, taps):
            products[tap, 1:] += products[tap - 1, :-1]
        self.with_patch = self.filters @ (products / self.count - np.outer(self.patch_mean, self.patch_mean))
        return self.filters @ self.patch_mean, np.vecdot(self.with_patch, self.filters).clip(0)

    def _activate(self, out: Rows) -> None:
        mean, scale, shift = self.affine
        self.out, folded = out, self.weights[:, 0] * scale[:, None]
        kernels.convolve_and_pool(self.given.padded, folded, shift - mean * scale, out.length, out.padded)

    def backward_from(
        self, later: Rows, weights: np.ndarray, to_input: bool
    ) -> tuple[None, list[np.ndarray]]:
        """A sample at a time, so that its wide gradients stay in the cache."""
        outputs, length, back = len(self.weights), self.out.length, transposed(weights)
        slopes, wide = Rows.empty(1, outputs, length), Rows.empty(1, outputs, self.length)
        plain, direct = np.zeros(outputs), np.zeros_like(self.weights)
        for signal, pooled, of_later in zip(
            *(rows.padded[:, None] for rows in (self.given, self.out, later)), strict=True
        ):
            kernels.convolve(of_later, back, 1, length, slopes.padded)
            kernels.unpool(slopes.padded, pooled, length, wide.padded, plain)
            kernels.correlate(signal, wide.padded, 1, 2 * length, direct)
        if self.training:
            of_filters = direct[:, 0] - np.outer(plain, self.patch_mean)
            weighted = np.vecdot(of_filters, self.filters)
            of_filters -= (weighted / self.spread**2)[:, None] * self.with_patch
        else:
            of_filters = direct[:, 0]
            weighted = np.vecdot(of_filters, self.filters) - plain * self.affine[0]
        return None, self._gradients((of_filters * self.affine[1, :, None])[:, None], plain, weighted)

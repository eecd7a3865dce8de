"""CDCFN's blocks, MCAM and CMCD on log band envelopes, trained against simulated remounts.

The waveform of a cycle holds the phase of the ringing, which a network learns and the next mounting changes.
Envelopes drop the phase. What a remount still does to them is drawn afresh at every training step.
"""

from contextlib import nullcontext

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from diag_core.features.envelopes import BANDS, CELLS, PATTERN, SPECTRUM
from diag_core.models.branches import DualBranch
from diag_core.models.default.priors import (
    alike_in_cylinders,
    envelope_covariance,
    impute_lost_sensors,
    loudness,
)
from diag_core.models.families.cdcfn import CMCD, MCAM
from diag_core.models.fused import plain_layers
from diag_core.models.registry import Shape

WIDTH = 16
"""Channels of the first convolution. Envelopes need half as many as CDCFN has for waveforms."""
RELEVANT = 5.0
"""A cell gets half weight where its between-class variance is this many times that of the mean cell."""
SPECTRUM_WEIGHT = 0.3
"""The spectrum changes most with the mounting, so it counts for less than a relevant cell."""
SCATTER_DIRECTIONS, SCATTER_GAIN = 32, 3.0
"""How many principal directions of the scatter within classes are added again in training, and how strongly."""
REMOUNT_GAIN = 1.6
"""The prior's changes are drawn this much larger, since the training records have had their own remounts too."""
LOAD, LOAD_CELLS = 0.4, 4.0
"""In natural logs of power: how much another load changes an event; and the width of that change."""
SENSOR_DROPOUT = 0.03
"""The probability that a training window loses one of several sensors."""


class EnvelopeCDCFN(DualBranch):
    """Takes (batch, sensor, feature) of `diag_core.features.envelopes`. Each band of a sensor is a channel.

    Parameters
    ----------
    shape, classes
        As for any network.
    cylinders
        Of the engine. A remount changes all cylinders' events alike.
    in_first_branch
        How many sensors the first branch takes. The second takes the others, or the only one again.
    """

    map_block = 1
    """Its receptive field is 16° of a four-stroke cycle. That of block 3 is 100°, which spans several events."""
    mean: torch.Tensor
    weights: torch.Tensor

    def __init__(self, shape: Shape, classes: int, cylinders: int = 1, in_first_branch: int = 1) -> None:
        sensors = shape[0]
        groups = range(in_first_branch), range(min(in_first_branch, sensors - 1), sensors)
        super().__init__(
            (sensors, CELLS),
            classes,
            fusion=MCAM,
            head=lambda classes, length: CMCD(classes, length, vibration_queries=True),
            first_blocks=[(BANDS * len(group), WIDTH, 4, 3) for group in groups],
        )
        self.branch_sensors = slice(groups[0].start, groups[0].stop), slice(groups[1].start, sensors)
        self.cylinders = cylinders
        self.spectra = nn.ModuleList(nn.Linear(SPECTRUM * len(group), 4, bias=False) for group in groups)
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("weights", torch.ones(shape))
        self.nuisance = Nuisance()

    def adapt_to_classes(self, features: torch.Tensor, labels: torch.Tensor) -> None:
        """Centre on the mean class, and weight each cell by its between-class variance (Fisher score)."""
        known = labels.cpu().numpy()
        values = impute_lost_sensors(features.cpu().numpy(), known)
        taught, place = np.unique(known, return_inverse=True)
        centres = np.array([values[known == label].mean(axis=0) for label in taught])
        contrast = centres.var(axis=0)[:, :PATTERN].reshape(-1, BANDS, CELLS) + 1e-9
        contrast = ndimage.gaussian_filter1d(contrast, 1.5, mode="wrap").reshape(-1, PATTERN)
        contrast /= contrast.mean(axis=1, keepdims=True)
        self.mean.copy_(torch.from_numpy(centres.mean(axis=0)))
        self.weights[:, :PATTERN] = torch.from_numpy(contrast / (contrast + RELEVANT))
        self.weights[:, PATTERN:] = SPECTRUM_WEIGHT
        self.nuisance.fit(centres.mean(axis=0), values - centres[place], self.cylinders, features.device)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        # A lost sensor is a row of zeros. It is taken to be at the mean, which favours no class.
        heard = features.abs().amax(dim=2, keepdim=True) > 0
        departure = self.nuisance(features - self.mean) * heard * self.weights
        envelopes = [departure[:, own, :PATTERN].unflatten(2, (BANDS, CELLS)) for own in self.branch_sensors]
        spectra = [departure[:, own, PATTERN:].flatten(1) for own in self.branch_sensors]
        # The GPU's kernels are checked only at the published widths.
        with nullcontext() if features.is_cpu else plain_layers():
            maps = self.run_blocks(0, *(bands.flatten(1, 2).contiguous() for bands in envelopes))
            # The spectrum has no place in the cycle, so it shifts each of the first block's channels as a whole.
            shifts = [layer(levels)[..., None] for layer, levels in zip(self.spectra, spectra, strict=True)]
            return self.after_first_blocks(maps[0] + shifts[0], maps[1] + shifts[1])

    def by_point(self, values: np.ndarray, points: int) -> np.ndarray:
        """The bands of a cell add up. The spectrum comes from the whole cycle, so it is spread evenly."""
        bands = values[..., :PATTERN].reshape(*values.shape[:-1], BANDS, CELLS)
        by_cell = bands.sum(axis=-2) + values[..., PATTERN:].sum(axis=-1, keepdims=True) / CELLS
        return by_cell[..., np.arange(points) * CELLS // points] * (CELLS / points)

    def lost_sensors(self, features: np.ndarray) -> list[int]:
        return np.flatnonzero(features.any(axis=2).mean(axis=0) <= 0.5).tolist()


class Nuisance(nn.Module):
    """In training, adds to each window what another recording of its class could differ by.

    It draws on the device and in fixed shapes, as dropout does, so a CUDA graph can replay it.
    """

    remount: torch.Tensor | None
    """(sensor, direction, feature): a square root of the prior covariance of remounts and changes of load."""
    scatter: torch.Tensor
    """(direction, sensor × feature): how windows differ within classes, with load and from cycle to cycle."""

    def __init__(self) -> None:
        super().__init__()
        for name in ("remount", "scatter"):
            self.register_buffer(name, None, persistent=False)

    def fit(self, mean: np.ndarray, residuals: np.ndarray, cylinders: int, device: torch.device) -> None:
        """From the ``mean`` class (sensor, feature), and each window's difference from its own class's mean."""
        from sklearn.utils.extmath import randomized_svd

        roots = [
            _square_root(envelope_covariance(own, cylinders) + _load_covariance(own, cylinders))
            for own in mean
        ]
        self.remount = REMOUNT_GAIN * nn.utils.rnn.pad_sequence(roots, batch_first=True).to(device)
        _, sizes, directions = randomized_svd(
            residuals.reshape(len(residuals), -1), SCATTER_DIRECTIONS, n_iter=2, random_state=0
        )
        self.scatter = torch.from_numpy(
            SCATTER_GAIN * sizes[:, None] * directions / len(residuals) ** 0.5
        ).to(device)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if not self.training or self.remount is None:
            return features
        batch, sensors, _ = features.shape
        remounts = features.new_empty(sensors, batch, self.remount.shape[1]).normal_() @ self.remount
        scatter = features.new_empty(batch, len(self.scatter)).normal_() @ self.scatter
        changed = features + remounts.transpose(0, 1) + scatter.view_as(features)
        return changed * (torch.rand_like(features[..., :1]) >= SENSOR_DROPOUT * (sensors > 1))


def _load_covariance(mean: np.ndarray, cylinders: int) -> np.ndarray:
    """(feature, feature). Another load makes an event louder or softer in every band and cylinder alike."""
    height = LOAD * loudness(mean[:PATTERN].reshape(BANDS, CELLS)).ravel()
    alike = np.tile(alike_in_cylinders(cylinders, LOAD_CELLS), (BANDS, BANDS))
    return np.pad(np.outer(height, height) * alike, (0, SPECTRUM))


def _square_root(covariance: np.ndarray) -> torch.Tensor:
    """(direction, feature), whose outer products sum to ``covariance``. Negligible directions are left out."""
    variances, directions = np.linalg.eigh(covariance)
    kept = variances > 1e-3 * variances[-1]
    return torch.from_numpy((directions[:, kept] * np.sqrt(variances[kept])).T.copy())

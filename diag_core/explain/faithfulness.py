"""Whether a map tells the truth: deletion against a random order, and the same map from randomised weights."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from diag_core.explain.layers import private_copy
from diag_core.explain.methods import Map, make_map
from diag_core.explain.swapping import Swap
from diag_core.models.network import Network

DELETED = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1])
RANDOM_ORDERS = 3
CLEARLY_FASTER = 0.1
"""A map beats the random order if the area under its curve is smaller by this much."""
ALIKE = 0.7
"""Two maps that correlate this well tell the same story."""


@dataclass(frozen=True, eq=False)
class Deletion:
    """The part of the evidence that is left with each part of `DELETED` replaced."""

    by_map: np.ndarray
    """Where the map's highest cells go first."""
    at_random: np.ndarray

    @property
    def areas(self) -> tuple[float, float]:
        """Under each curve."""
        return float(np.trapezoid(self.by_map, DELETED)), float(np.trapezoid(self.at_random, DELETED))

    @property
    def beats_random(self) -> bool:
        return self.areas[0] < self.areas[1] - CLEARLY_FASTER


def deletion_curves(swap: Swap, found: Map) -> Deletion | None:
    """None where there is no evidence to delete."""
    if swap.whole <= 0 or found.empty:
        return None
    cell, generator = swap.cell, np.random.default_rng(0)
    profile = found.profile[np.searchsorted(found.index, swap.index)]
    heights = _by_cell(profile, cell)

    def curve(heights: np.ndarray) -> np.ndarray:
        flat = heights.reshape(len(heights), -1)
        rank = np.lexsort([generator.random(flat.shape), -flat]).argsort().reshape(heights.shape)
        masks = rank < np.round(DELETED * flat.shape[1])[:, None, None, None]
        return 1 - swap.falls(masks[..., cell]).mean(axis=1) / swap.whole

    return Deletion(curve(heights), np.mean([curve(0 * heights) for _ in range(RANDOM_ORDERS)], axis=0))


def randomised_likeness(swap: Swap, found: Map) -> float | None:
    """The correlation of the mean map with that of the same model once each of its weight arrays is shuffled.
    A map that survives shows the signal, not what was learnt. None for a model without such arrays."""
    case = swap.case
    if not isinstance(case.checkpoint.model, Network) or found.empty:
        return None
    model, generator = private_copy(case.checkpoint.model, case.device), torch.Generator().manual_seed(0)
    for weights in list(model.parameters()) or [b for b in model.buffers() if b.is_floating_point()]:
        weights.copy_(
            weights.flatten()[torch.randperm(weights.numel(), generator=generator)].view(weights.shape)
        )
    blind = replace(case, checkpoint=replace(case.checkpoint, model=model), asked=case.label)
    other = make_map(replace(swap, case=blind), found.method, found.layer)
    means = [_by_cell(each.profile.mean(axis=0), swap.cell).ravel() for each in (found, other)]
    return float(np.corrcoef(means)[0, 1]) if min(map(np.ptp, means)) > 0 else 0.0


def _by_cell(profile: np.ndarray, cell: np.ndarray) -> np.ndarray:
    _, starts, counts = np.unique(cell, return_index=True, return_counts=True)
    return np.add.reduceat(profile, starts, axis=-1) / counts

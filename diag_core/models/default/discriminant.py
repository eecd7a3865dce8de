"""One sensor's linear discriminant, in closed form."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import linalg, ndimage

from diag_core.features.envelopes import BANDS, CELLS, PATTERN, SPECTRUM
from diag_core.models.default.acquisitions import Acquisitions
from diag_core.models.default.nuisance import around, colour_covariance, envelope_nuisance, order_variance

SCATTER_SHARE, SCATTER_CELLS = 0.25, 7.5
"""How much of the covariance between cycles counts, and over how many cells it is believed."""
RIDGE = 0.25
"""Each cell's own scatter between recordings, as a part of that between cycles."""
CONCENTRATED = 20.0
"""A drowned sensor counts in full if its classes differ this many times more in the faults' cells."""
RELEVANT = 5.0
"""A cell counts half where the classes differ this many times more than in the mean cell."""
WEAKEST = 3.0
"""Directions that part the classes less than this many times the weakest one count for less than half."""


@dataclass(frozen=True, eq=False)
class Discriminant:
    """The log-likelihood of each taught class is ``features @ weights.T + bias``, but for a constant."""

    weights: np.ndarray
    bias: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights.T + self.bias


def fit_envelopes(seen: Acquisitions, cylinders: int) -> Discriminant:
    """A fault shows in few cells and a mounting in all, so the cells where the classes differ most count most."""
    return _focused(seen, cylinders, _contrast(seen), RIDGE, RELEVANT)


def fit_drowned(seen: Acquisitions, cylinders: int, clean: Acquisitions) -> Discriminant:
    """In heavy noise the faults' cells are found in the ``clean`` acquisitions, and more strictly.

    The sensor counts as far as its classes still differ in those cells more than elsewhere. What is left of a
    drowned one tells only mountings apart.
    """
    contrast = _contrast(clean)
    found = _focused(seen, cylinders, contrast, RIDGE / 3, 3 * RELEVANT)
    left = seen.centres.var(axis=0)[:PATTERN] + 1e-12
    trust = min(1.0, np.average(left, weights=contrast[:PATTERN] ** 2) / left.mean() / CONCENTRATED)
    return Discriminant(trust * found.weights, trust * found.bias)


def _contrast(seen: Acquisitions) -> np.ndarray:
    """(feature,): the variance between classes, over that of the mean cell."""
    contrast = seen.centres.var(axis=0) + 1e-9
    smooth = ndimage.gaussian_filter1d(contrast[:PATTERN].reshape(BANDS, CELLS), 1.5, mode="wrap")
    return np.r_[smooth.ravel(), contrast[PATTERN:]] / smooth.mean()


def _focused(
    seen: Acquisitions, cylinders: int, contrast: np.ndarray, ridge: float, relevant: float
) -> Discriminant:
    covariance = envelope_nuisance(seen.centres.mean(axis=0), cylinders) + seen.within * _believed()
    covariance += seen.departures.T @ seen.departures
    scatter = max(seen.within.diagonal().mean(), 0.05)
    covariance[np.diag_indices_from(covariance)] += ridge * scatter * (1 + 1 / contrast)
    return _solve(seen.centres, covariance, contrast / (contrast + relevant), WEAKEST)


def fit_orders(seen: Acquisitions, spreads_db: dict[str, float]) -> Discriminant:
    between = seen.departures.T @ seen.departures
    alone = order_variance(spreads_db) + seen.within.diagonal() + between.diagonal() / 2
    return _solve(seen.centres, between + np.diag(alone) + colour_covariance(spreads_db), 1.0, 0.0)


@cache
def _believed() -> np.ndarray:
    near = np.tile(around(SCATTER_CELLS), (BANDS, BANDS))
    return SCATTER_SHARE * linalg.block_diag(near, np.eye(SPECTRUM, dtype=np.float32))


def _solve(
    centres: np.ndarray, covariance: np.ndarray, relevance: np.ndarray | float, weakest: float
) -> Discriminant:
    """The nearest centre, within the directions that best part the centres' relevant features."""
    mean = centres.mean(axis=0)
    relevant = (centres - mean) * relevance
    factor = linalg.cho_factor(covariance, overwrite_a=True, check_finite=False)
    directions = linalg.cho_solve(factor, relevant.T, check_finite=False).astype(float)
    sizes, turn = np.linalg.eigh(relevant @ directions)
    kept = np.flatnonzero(sizes[1:] > max(1e-6 * sizes[-1], 1e-12)) + 1
    directions = directions @ turn[:, kept] / np.sqrt(sizes[kept])
    places, spans, turn = np.linalg.svd((centres - mean) @ directions, full_matrices=False)
    trust = spans**2 / (spans**2 + weakest * spans.min(initial=np.inf) ** 2) if len(spans) else spans
    weights = (places * spans * trust) @ turn @ directions.T
    return Discriminant(weights, -weights @ mean - (places * spans) ** 2 @ trust / 2)

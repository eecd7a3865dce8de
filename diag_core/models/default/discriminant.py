"""Linear discriminant analysis (LDA) of one sensor's features, in closed form."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import compress

import numpy as np
from scipy import linalg, ndimage

from diag_core.features.envelopes import BANDS, CELLS, PATTERN, SPECTRUM
from diag_core.features.windows import spread
from diag_core.models.default.priors import (
    IGNORED_DB,
    around,
    colour_covariance,
    envelope_covariance,
    order_variance,
)

SCATTER_SHARE, SCATTER_CELLS = 0.25, 7.5
"""The weight of the covariance between cycles, and the width in cells of the taper that regularises it."""
RIDGE = 0.25
"""Ridge regularisation: each cell's variance between recordings, as a fraction of that between cycles."""
CONCENTRATED = 20.0
"""A noisy sensor gets full weight if its between-class variance is this many times larger in the faults' cells."""
RELEVANT = 5.0
"""A cell gets half weight where its between-class variance is this many times that of the mean cell."""
WEAKEST = 3.0
"""A discriminant direction gets half weight if it separates the classes this many times better than the worst."""


@dataclass(frozen=True, eq=False)
class Acquisitions:
    """One sensor's features, averaged by acquisition. One that holds two classes has a row for each.

    The next recording differs as acquisitions do, not as the windows of one do, so they are the unit of training.
    """

    means: np.ndarray
    """(row, feature)"""
    labels: np.ndarray
    groups: np.ndarray
    """(row,): equal for rows that must be held out together."""
    within: np.ndarray
    """(feature, feature): the covariance of windows about their own acquisition's mean."""
    windows: tuple[np.ndarray, ...]
    """For each row, its (window, feature)."""

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> "Acquisitions":
        """From (window, feature), and each window's class and acquisition."""
        keys, row = np.unique(np.c_[groups, labels], axis=0, return_inverse=True)
        windows = tuple(features[row == at] for at in range(len(keys)))
        means = np.array([own.mean(axis=0) for own in windows])
        scatter = features - means[row]
        within = scatter.T @ scatter / max(len(features) - len(keys), 1)
        return cls(means, keys[:, 1], keys[:, 0], within, windows)

    def only(self, rows: np.ndarray) -> "Acquisitions":
        """Those of the mask ``rows``."""
        means, labels, groups = self.means[rows], self.labels[rows], self.groups[rows]
        return replace(
            self, means=means, labels=labels, groups=groups, windows=tuple(compress(self.windows, rows))
        )

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The features and labels of about ``most`` windows at most, shared evenly among the rows."""
        taken = [own[spread(len(own), -(-most // len(self.windows)))] for own in self.windows]
        return np.concatenate(taken), self.labels.repeat([len(own) for own in taken])

    @cached_property
    def taught(self) -> np.ndarray:
        """The classes that have a row."""
        return np.unique(self.labels)

    @cached_property
    def centres(self) -> np.ndarray:
        """(taught class, feature)"""
        return np.array([self.means[self.labels == label].mean(axis=0) for label in self.taught])

    @cached_property
    def residuals(self) -> np.ndarray:
        """(row, feature), scaled so that their outer products sum to the covariance between acquisitions."""
        freedom = max(len(self.means) - len(self.taught), 1)
        return (self.means - self.centres[np.searchsorted(self.taught, self.labels)]) / freedom**0.5

    def folds(self, most: int) -> np.ndarray:
        """(row,): which of at most ``most`` folds holds it out: the first of each class, then the second.

        Campaigns list their conditions in the same order for every class, so a fold tends to hold a whole one out.
        """
        return self._places()[0] % most

    def blocks(self, most: int) -> np.ndarray:
        """Like `folds`, but neighbours in the list stay together, since they are often of one engine or day."""
        place, count = self._places()
        return place * most // count

    def _places(self) -> tuple[np.ndarray, np.ndarray]:
        """Each (row,): its acquisition's place among those of its class, and how many they are."""
        _, first, own = np.unique(self.groups, return_index=True, return_inverse=True)
        labels = self.labels[first]
        place = np.array([np.sum(labels[:at] == label) for at, label in enumerate(labels)])
        return place[own], np.bincount(labels)[labels][own]


@dataclass(frozen=True, eq=False)
class Discriminant:
    """The log-likelihood of each taught class is ``features @ weights.T + bias``, but for a constant."""

    weights: np.ndarray
    bias: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights.T + self.bias

    def distances(self, centres: np.ndarray) -> np.ndarray:
        """The Mahalanobis distance between each two of the class means ``centres`` that it was fitted to."""
        own = centres @ self.weights.T
        squares = own.diagonal() + own.diagonal()[:, None] - own - own.T
        return np.sqrt(np.maximum(squares[np.triu_indices(len(own), 1)], 0))


def fit_envelopes(seen: Acquisitions, cylinders: int) -> Discriminant:
    """LDA on band envelopes, with cells weighted by their between-class variance (Fisher score).

    A fault shows in few cells, while a remounted sensor changes all of them.
    """
    return _weighted_lda(seen, cylinders, _fisher_scores(seen), RIDGE, RELEVANT)


def fit_low_snr(seen: Acquisitions, cylinders: int, clean: Acquisitions) -> Discriminant:
    """LDA on envelopes in heavy noise, with the cells' weights taken from the ``clean`` acquisitions.

    The sensor is weighted by how much of its between-class variance still lies in those cells. Variance that
    lies elsewhere only tells mountings apart.
    """
    contrast = _fisher_scores(clean)
    found = _weighted_lda(seen, cylinders, contrast, RIDGE / 3, 3 * RELEVANT)
    left = seen.centres.var(axis=0)[:PATTERN] + 1e-12
    trust = min(1.0, np.average(left, weights=contrast[:PATTERN] ** 2) / left.mean() / CONCENTRATED)
    return Discriminant(trust * found.weights, trust * found.bias)


def _fisher_scores(seen: Acquisitions) -> np.ndarray:
    """(feature,): the variance between classes, over that of the mean cell."""
    contrast = seen.centres.var(axis=0) + 1e-9
    smooth = ndimage.gaussian_filter1d(contrast[:PATTERN].reshape(BANDS, CELLS), 1.5, mode="wrap")
    return np.r_[smooth.ravel(), contrast[PATTERN:]] / smooth.mean()


def _weighted_lda(
    seen: Acquisitions, cylinders: int, contrast: np.ndarray, ridge: float, relevant: float
) -> Discriminant:
    covariance = envelope_covariance(seen.centres.mean(axis=0), cylinders) + seen.within * _taper()
    covariance += seen.residuals.T @ seen.residuals
    scatter = max(seen.within.diagonal().mean(), 0.05)
    covariance[np.diag_indices_from(covariance)] += ridge * scatter * (1 + 1 / contrast)
    return _solve(seen.centres, covariance, contrast / (contrast + relevant), WEAKEST)


def fit_orders(seen: Acquisitions, spreads_db: dict[str, float]) -> Discriminant:
    """LDA on order levels, with the prior standard deviation ``spreads_db`` for each group of features."""
    prior = order_variance(spreads_db, seen.means.shape[1])
    used = np.flatnonzero(prior < IGNORED_DB**2)
    between = seen.residuals[:, used].T @ seen.residuals[:, used]
    alone = (prior + seen.within.diagonal())[used] + between.diagonal() / 2
    covariance = between + np.diag(alone) + colour_covariance(spreads_db)[np.ix_(used, used)]
    found, weights = _solve(seen.centres[:, used], covariance, 1.0, 0.0), np.zeros(seen.centres.shape)
    weights[:, used] = found.weights
    return Discriminant(weights, found.bias)


@cache
def _taper() -> np.ndarray:
    near = np.tile(around(SCATTER_CELLS), (BANDS, BANDS))
    return SCATTER_SHARE * linalg.block_diag(near, np.eye(SPECTRUM, dtype=np.float32))


def _solve(
    centres: np.ndarray, covariance: np.ndarray, relevance: np.ndarray | float, weakest: float
) -> Discriminant:
    """A nearest-centroid classifier in Fisher's discriminant directions, with features scaled by ``relevance``."""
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

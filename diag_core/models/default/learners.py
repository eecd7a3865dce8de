"""The learners of the default model where TDC is unknown, and the weight that held-out acquisitions give each.

A learner that needs less of the sound is preferred, because it carries over to other engines: first the firing
indicators alone, then all that survives a change of microphone. Only where neither is enough are the spectral
learners trained, and all of them weighed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from diag_core.models.calibration import Calibration, by_acquisition, calibrate
from diag_core.models.default.discriminant import Acquisitions, Discriminant, fit_orders
from diag_core.models.default.estimator import NEVER
from diag_core.models.default.forest import Forest
from diag_core.models.default.priors import FIRING_DB, OWN_ENGINE_DB, SPREAD_DB

PORTABLE_ENOUGH = 0.9
"""A learner that carries over between engines is used alone if it reaches this held-out accuracy."""
FIRING_SEPARATION = 2.5
"""The firing indicators count only if they part every two classes by this many standard deviations, so that luck
on a few acquisitions cannot select them."""
MOST_EVIDENCE = 30
"""A learner's weight is exp(accuracy × acquisitions), with no more acquisitions than this. Learners within a few
points of the best then share the weight, and their errors partly cancel."""
LEAST_WEIGHT = 0.05
TREES, TRIAL_TREES = 200, 50
"""In the model, and in each fit that is only tested."""
MOST_WINDOWS = 2000
"""That a spectral learner is trained on. More windows of the same acquisitions teach little."""
REGULARISATION = 0.05
"""The logistic regression's C, on standardised features."""


class Scorer(Protocol):
    def scores(self, features: np.ndarray) -> np.ndarray:
        """(window, taught class), of one sensor's (window, feature)."""


Learner = Callable[[Acquisitions], Scorer]
Fitter = Callable[[Acquisitions], Discriminant]


@dataclass(frozen=True, eq=False)
class Trial:
    """Training windows, and the folds in which their acquisitions are held out."""

    features: np.ndarray
    """(window, sensor, feature)"""
    labels: np.ndarray
    groups: np.ndarray
    sensors: Sequence[Acquisitions]
    folds: np.ndarray
    """For each row of the `Acquisitions`."""

    def scores(self, learner: Learner) -> np.ndarray:
        """(window, class): by a fit without the window's fold. NaN where the rest did not teach its class."""
        first = self.sensors[0]
        scores = np.full((len(self.labels), self.labels.max() + 1), np.nan)
        for fold in np.unique(self.folds):
            kept = self.folds != fold
            taught = np.unique(first.labels[kept])
            test = np.flatnonzero(np.isin(self.groups, first.groups[~kept]) & np.isin(self.labels, taught))
            if len(test) and len(taught) > 1:
                scores[test] = NEVER
                scores[np.ix_(test, taught)] = self._summed(learner, kept, test)
        return scores

    def accuracy(self, learner: Learner, scores: np.ndarray) -> float:
        """Of the held-out ``scores``; or on the training windows, where nothing could be held out."""
        if (held := np.isfinite(scores[:, 0])).any():
            return float(np.mean(scores[held].argmax(axis=1) == self.labels[held]))
        own = self._summed(learner, np.ones(len(self.folds), bool), np.arange(len(self.labels)))
        return float(np.mean(self.sensors[0].taught[own.argmax(axis=1)] == self.labels))

    def calibration(self, scores: np.ndarray) -> Calibration | None:
        held = np.isfinite(scores[:, 0])
        return calibrate(*by_acquisition(scores[held], self.labels[held], self.groups[held]))

    def _summed(self, learner: Learner, kept: np.ndarray, test: np.ndarray) -> np.ndarray:
        """Over the sensors that each window has."""
        inputs = self.features[test].swapaxes(0, 1)
        each = [
            learner(seen.only(kept)).scores(own) * own.any(axis=1, keepdims=True)
            for seen, own in zip(self.sensors, inputs, strict=True)
        ]
        return np.sum(each, axis=0)


@dataclass(frozen=True, eq=False)
class Blend:
    """The learners that were chosen. Their scores add up, each times its scale."""

    linear: dict[Fitter, float]
    trees: float
    in_noise: tuple[Fitter, float]
    """The best LDA. It alone scores a sensor in heavy noise, which the spectral learners have never heard."""
    any_engine: bool
    calibrated_on: int

    def discriminant(self, seen: Acquisitions) -> Discriminant:
        """The linear learners as one."""
        total = np.zeros((len(seen.taught), seen.means.shape[1] + 1))
        for fitter, scale in self.linear.items():
            found = fitter(seen)
            total += scale * np.c_[found.weights, found.bias]
        return Discriminant(total[:, :-1], total[:, -1])


def weigh_learners(trial: Trial, seed: int) -> Blend:
    """Choose among the learners, and scale their scores, by the held-out acquisitions of ``trial``."""
    firing, portable, own_engine = (
        partial(fit_orders, spreads_db=spreads) for spreads in (FIRING_DB, SPREAD_DB, OWN_ENGINE_DB)
    )
    scores: dict[Fitter, np.ndarray] = {}
    accuracy: dict[Fitter, float] = {}
    parted = np.sum([firing(seen).distances(seen.centres) ** 2 for seen in trial.sensors], axis=0) ** 0.5
    for fitter in (*[firing] * bool(np.all(parted >= FIRING_SEPARATION)), portable, own_engine):
        scores[fitter] = trial.scores(fitter)
        accuracy[fitter] = trial.accuracy(fitter, scores[fitter])
        if fitter is not own_engine and accuracy[fitter] >= PORTABLE_ENOUGH:
            break
    best = max(accuracy, key=accuracy.__getitem__)
    calibration = trial.calibration(scores[best])
    in_noise = best, 1 / calibration.temperature if calibration else 1.0
    if own_engine not in scores or calibration is None:
        several = len(trial.sensors[0].taught) > 1
        held_out = calibration.acquisitions if calibration else 0
        return Blend(dict([in_noise]), 0.0, in_noise, several and best is not own_engine, held_out)

    scores[fit_logistic] = trial.scores(fit_logistic)
    each = [*scores.values(), trial.scores(partial(fit_trees, seed=seed, trees=TRIAL_TREES))]
    accuracies = np.array([trial.accuracy(best, one) for one in each])
    weights = np.exp((accuracies - accuracies.max()) * min(calibration.acquisitions, MOST_EVIDENCE))
    weights *= weights >= LEAST_WEIGHT * weights.sum()
    scales = weights / [(trial.calibration(one) or calibration).temperature for one in each]
    scales /= (trial.calibration(np.tensordot(scales, each, 1)) or calibration).temperature
    linear = {fitter: scale for fitter, scale in zip(scores, scales.tolist(), strict=False) if scale}
    any_engine = weights[: list(scores).index(own_engine)].sum() > weights.sum() / 2
    return Blend(linear, float(scales[-1]), in_noise, bool(any_engine), calibration.acquisitions)


def fit_logistic(seen: Acquisitions) -> Discriminant:
    """Logistic regression on all the features, with no prior but their own scatter."""
    from sklearn.linear_model import LogisticRegression

    features, labels = seen.sample(MOST_WINDOWS)
    mean, spread = features.mean(axis=0), features.std(axis=0) + 1e-2
    fitted = LogisticRegression(C=REGULARISATION, max_iter=1000).fit((features - mean) / spread, labels)
    weights, bias = fitted.coef_ / spread, fitted.intercept_ - fitted.coef_ / spread @ mean
    if len(seen.taught) == 2:  # scikit-learn then gives the second class's log-odds
        weights, bias = np.r_[-weights, weights] / 2, np.r_[-bias, bias] / 2
    return Discriminant(weights, bias)


def fit_trees(seen: Acquisitions, seed: int, trees: int = TREES) -> Forest:
    return Forest.fit(*seen.sample(MOST_WINDOWS), trees, seed)

"""Temperature scaling: making a model's probabilities mean what they say (Guo et al., 2017)."""

from dataclasses import dataclass

import numpy as np

FEWEST = 4
"""Held-out acquisitions that a calibration needs."""
ASSUMED_ERRORS = 0.2
"""A clean record on few acquisitions proves little, so at least this many errors are assumed among them."""
UNCALIBRATED = (
    f"Confidence is not calibrated: that needs {FEWEST} acquisitions to hold out, and so two of a class."
)


@dataclass(frozen=True)
class Calibration:
    temperature: float
    """What a record's mean log-probabilities are divided by."""
    acquisitions: int
    """How many held-out ones it was fitted to."""

    def __post_init__(self) -> None:
        if not (0 < self.temperature < np.inf and self.acquisitions > 0):
            raise ValueError("a calibration needs a positive temperature and some acquisitions")


def by_acquisition(
    scores: np.ndarray, labels: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of ``scores`` (window, class) over each acquisition's windows of one class, and that class."""
    keys, row = np.unique(np.c_[groups, labels], axis=0, return_inverse=True)
    sums = np.zeros((len(keys), scores.shape[1]))
    np.add.at(sums, row, scores)
    return sums / np.bincount(row)[:, None], keys[:, 1]


def calibrate(scores: np.ndarray, labels: np.ndarray) -> Calibration | None:
    """The temperature under which held-out ``scores`` (acquisition, class) make ``labels`` likeliest.

    With all of them right that would be zero, so it stops where the mean confidence implies `ASSUMED_ERRORS`.
    """
    from scipy.special import log_softmax

    if len(labels) < FEWEST or scores.shape[1] < 2:
        return None
    temperatures = np.geomspace(1e-3, 1e4, 281)
    logs = log_softmax(scores / temperatures[:, None, None], axis=2)
    likelihood = logs[:, np.arange(len(labels)), labels].sum(axis=1)
    modest = (1 - np.exp(logs.max(axis=2))).sum(axis=1) >= ASSUMED_ERRORS
    return Calibration(float(temperatures[np.where(modest, likelihood, -np.inf).argmax()]), len(labels))


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, in bins of equal width."""
    place = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(place, confidence - right)).sum() / len(right))


def percent(confidence: float) -> str:
    """A confidence as every verdict shows it. Nothing is certain, so it is never 100%."""
    return "over 99%" if confidence > 0.99 else f"{confidence:.0%}"

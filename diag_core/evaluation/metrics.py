"""Scores from a confusion matrix. They equal scikit-learn's, and need none of its import time."""

import numpy as np

METRICS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "kappa": "Kappa",
    "mcc": "MCC",
}


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """(true class, predicted class) counts."""
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def class_scores(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Precision, recall and F1 of each class; 0 where there is nothing to divide by."""
    right, actual, called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    return {
        "precision": right / np.maximum(called, 1),
        "recall": right / np.maximum(actual, 1),
        "f1": 2 * right / np.maximum(actual + called, 1),
    }


def scores(confusion: np.ndarray) -> dict[str, float]:
    """All of `METRICS`, with precision, recall and F1 weighted by class frequency.

    Kappa and MCC are 0 where they are undefined, as with one class on both axes.
    """
    actual, called = confusion.sum(axis=1) / confusion.sum(), confusion.sum(axis=0) / confusion.sum()
    accuracy, chance = np.trace(confusion) / confusion.sum(), actual @ called
    spread = np.sqrt((1 - actual @ actual) * (1 - called @ called))
    return {
        "accuracy": float(accuracy),
        **{name: float(values @ actual) for name, values in class_scores(confusion).items()},
        "kappa": float((accuracy - chance) / (1 - chance)) if chance < 1 else 0.0,
        "mcc": float((accuracy - chance) / spread) if spread > 0 else 0.0,
    }

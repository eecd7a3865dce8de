"""How well one or two numbers separate labels: a cross-validated k-nearest-neighbour vote, against chance."""

from dataclasses import dataclass

import numpy as np

from diag_core.quality.settings import SETTINGS


@dataclass(frozen=True)
class Separation:
    accuracy: float
    """Balanced: every label weighs the same, so that ``chance`` is one over their number."""
    chance: float
    f1: dict[str, float]
    """Where only some labels are told from the rest, the F1 of each. Empty where ``accuracy`` is high."""


def label_separation(values: np.ndarray, labels: np.ndarray, units: np.ndarray) -> Separation | None:
    """What ``values`` (record, number) tell of ``labels``; None where that is little, or chance explains it.

    Records with the same number in ``units`` are held out together, and keep one label in a permutation.
    """
    names, label = np.unique(labels, return_inverse=True)
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    unit_label = label[first]
    if len(names) < 2 or len(first) <= len(names):
        return None
    neighbours = _neighbours(values, unit, unit_label)
    accuracy, f1 = _scores(label, neighbours, len(names))
    chance = 1 / len(names)
    accuracy_high, f1_high = accuracy - chance >= SETTINGS.min_gain * (1 - chance), f1 >= SETTINGS.min_f1
    if not accuracy_high and not f1_high.any():
        return None

    means = np.column_stack([np.bincount(unit, column) / np.bincount(unit) for column in values.T])
    if accuracy_high and _anova_p(means, unit_label) <= SETTINGS.max_anova_p:
        return Separation(accuracy, chance, {})
    # A permutation test of each label's F1 and then the accuracy. It ends once chance has matched all twice.
    rng = np.random.default_rng(0)
    scores, matched = np.append(f1, accuracy), np.where(np.append(f1_high, accuracy_high), 0, 2)
    for _ in range(SETTINGS.permutations):
        chance_accuracy, chance_f1 = _scores(rng.permutation(unit_label)[unit], neighbours, len(names))
        matched += np.append(np.full(len(names), chance_f1.max()), chance_accuracy) >= scores
        if matched.min() > 1:
            break
    if matched[-1] <= 1:
        return Separation(accuracy, chance, {})
    separated = {
        str(names[n]): float(f1[n])
        for n in np.flatnonzero(f1_high)
        if matched[n] <= 1 or _anova_p(means, unit_label == n) * len(names) <= SETTINGS.max_anova_p
    }
    return Separation(accuracy, chance, separated) if separated else None


def _anova_p(means: np.ndarray, label: np.ndarray) -> float:
    """The one-way ANOVA's p for the best column of ``means`` (unit, number), with Bonferroni's correction."""
    from sklearn.feature_selection import f_classif

    return float(f_classif(means - means.mean(axis=0), label)[1].min()) * means.shape[1]


def _neighbours(values: np.ndarray, unit: np.ndarray, unit_label: np.ndarray) -> np.ndarray:
    """Each record's nearest records in the other folds, nearest first: (record, neighbour)."""
    from scipy.spatial import KDTree

    points = values if values.shape[1] == 1 else values.argsort(axis=0).argsort(axis=0)
    folds = len(unit_label) if len(unit_label) <= 10 * SETTINGS.folds else SETTINGS.folds
    fold = (np.argsort(unit_label, kind="stable").argsort() % folds)[unit]
    fewest = min(np.bincount(unit_label[unit]).min() // 2, len(fold) - np.bincount(fold).max())
    nearest = np.arange(np.clip(fewest, 1, SETTINGS.max_neighbours)) + 1
    neighbours = np.empty((len(values), len(nearest)), int)
    for held_out in np.unique(fold):
        others = np.flatnonzero(fold != held_out)
        found = KDTree(points[others]).query(points[fold == held_out], k=nearest)[1]
        neighbours[fold == held_out] = others[found]
    return neighbours


def _scores(label: np.ndarray, neighbours: np.ndarray, classes: int) -> tuple[float, np.ndarray]:
    """The balanced accuracy of the neighbours' vote, and each label's F1.

    Votes for rare labels weigh more, and the nearer neighbour breaks a tie. This runs on every import and for
    every permutation, so it counts by NumPy: loading scikit-learn's metrics would add 0.7 s to each import.
    """
    sizes = np.bincount(label, minlength=classes)
    voted = label[neighbours]
    weights = 0.99 ** np.arange(neighbours.shape[1]) / sizes[voted]
    cells = voted + classes * np.arange(len(label))[:, None]
    guess = (
        np.bincount(cells.ravel(), weights.ravel(), len(label) * classes).reshape(-1, classes).argmax(axis=1)
    )
    hits = np.bincount(label[guess == label], minlength=classes)
    return float((hits / sizes).mean()), 2 * hits / (sizes + np.bincount(guess, minlength=classes))

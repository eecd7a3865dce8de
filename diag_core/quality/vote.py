"""How well a number or two tell labels apart: a cross-validated nearest-neighbour vote, against chance."""

from dataclasses import dataclass

import numpy as np

FOLDS = 10
MAX_NEIGHBOURS = 15
MIN_GAIN = 0.3
"""A score counts from this part of the way between chance and perfect."""
MIN_F1 = 0.85
"""One label is told from the rest where its own F1 reaches this."""
SHUFFLES = 399
"""A score must beat all but one of so many shuffled labellings: p of at most 0.005."""
MAX_ANOVA_P = 0.001
"""Shuffling a handful of records cannot show that much, but a gap far wider than their scatter can."""


@dataclass(frozen=True)
class Verdict:
    accuracy: float
    """With every label weighted equally, so that ``chance`` is one over their number."""
    chance: float
    tells_all: bool
    told: dict[str, float]
    """The F1 of each label that is told from the rest."""


def judge(values: np.ndarray, labels: np.ndarray, units: np.ndarray) -> Verdict | None:
    """What ``values`` (record, number) tell of ``labels``; None where chance explains it.

    Records with one number in ``units`` are held out and shuffled together.
    """
    names, label = np.unique(labels, return_inverse=True)
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    unit_label = label[first]
    if len(names) < 2 or len(first) <= len(names):
        return None
    neighbours = _neighbours(values, unit, unit_label)
    accuracy, f1 = _scores(label, neighbours, len(names))
    chance = 1 / len(names)
    is_high = accuracy - chance >= MIN_GAIN * (1 - chance)
    if not is_high and f1.max() < MIN_F1:
        return None

    means = np.array([np.bincount(unit, column) / np.bincount(unit) for column in values.T])
    if is_high and _anova_p(means, unit_label) <= MAX_ANOVA_P:
        return Verdict(accuracy, chance, True, {})
    rng = np.random.default_rng(0)
    # How often shuffled labels did as well, for each label and then for all. A low score starts out beaten.
    scores = np.append(f1, accuracy)
    matched = np.where(np.append(f1 >= MIN_F1, is_high), 0, 2)
    for _ in range(SHUFFLES):
        chance_accuracy, chance_f1 = _scores(rng.permutation(unit_label)[unit], neighbours, len(names))
        matched += np.append(np.full(len(names), chance_f1.max()), chance_accuracy) >= scores
        if matched.min() > 1:
            break
    if matched[-1] <= 1:
        return Verdict(accuracy, chance, True, {})
    told = {
        str(names[n]): float(f1[n])
        for n in np.flatnonzero(f1 >= MIN_F1)
        if matched[n] <= 1 or _anova_p(means, unit_label == n) * len(names) <= MAX_ANOVA_P
    }
    return Verdict(accuracy, chance, False, told) if told else None


def _anova_p(means: np.ndarray, label: np.ndarray) -> float:
    """Of the best of ``means`` (number, unit), allowing for having tried each."""
    from scipy.special import fdtrc

    label = label.astype(int)
    sizes = np.bincount(label)
    fitted = np.array([(np.bincount(label, row) / sizes)[label] for row in means])
    between, within = len(sizes) - 1, len(label) - len(sizes)
    ratio = fitted.var(axis=1) / np.maximum((means - fitted).var(axis=1), 1e-300 + 1e-12 * means.var(axis=1))
    return float(fdtrc(between, within, ratio.max() * within / between)) * len(means)


def _neighbours(values: np.ndarray, unit: np.ndarray, unit_label: np.ndarray) -> np.ndarray:
    """Each record's nearest records in the other folds, nearest first: (record, neighbour)."""
    from scipy.spatial import KDTree

    points = values if values.shape[1] == 1 else values.argsort(axis=0).argsort(axis=0)
    folds = len(unit_label) if len(unit_label) <= 10 * FOLDS else FOLDS
    fold = (np.argsort(unit_label, kind="stable").argsort() % folds)[unit]
    fewest = min(np.bincount(unit_label[unit]).min() // 2, len(fold) - np.bincount(fold).max())
    nearest = np.arange(np.clip(fewest, 1, MAX_NEIGHBOURS)) + 1
    neighbours = np.empty((len(values), len(nearest)), int)
    for held_out in np.unique(fold):
        others = np.flatnonzero(fold != held_out)
        found = KDTree(points[others]).query(points[fold == held_out], k=nearest)[1]
        neighbours[fold == held_out] = others[found]
    return neighbours


def _scores(label: np.ndarray, neighbours: np.ndarray, classes: int) -> tuple[float, np.ndarray]:
    """The balanced accuracy of the neighbours' vote, and each label's F1. Rare labels' votes weigh more."""
    sizes = np.bincount(label, minlength=classes)
    voted = label[neighbours]
    weights = 0.99 ** np.arange(neighbours.shape[1]) / sizes[voted]
    cells = voted + classes * np.arange(len(label))[:, None]
    votes = np.bincount(cells.ravel(), weights.ravel(), len(label) * classes)
    guess = votes.reshape(-1, classes).argmax(axis=1)
    hits = np.bincount(label[guess == label], minlength=classes)
    return float((hits / sizes).mean()), 2 * hits / (sizes + np.bincount(guess, minlength=classes))

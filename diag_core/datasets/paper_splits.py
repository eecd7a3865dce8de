"""The two papers' own splits. Both put windows of one recording on both sides."""

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.datasets.splits import Fold, Split, checked_fold, condition_values
from diag_core.errors import CrankscopeError

CDCFN_TRAIN, CDCFN_TEST = 50, 100
BIGRUT_VALIDATION_SHARE, BIGRUT_TEST_SHARE = 0.14, 0.30
BIGRUT_SEEDS = (42, 345, 678)


def cdcfn_split(data: Dataset, seed: int) -> Split:
    """50 training and 100 test windows a class, at random from its first acquisition; each load apart.

    An acquisition of fewer than 150 windows is split in the same proportion.
    """
    generator = np.random.default_rng(seed)
    acquisitions = data.by_window([origin.acquisition for origin in data.origins])
    folds, sizes = [], []
    for name, chosen in _each_load(data).items():
        train, test = [], []
        for label in np.unique(data.labels[chosen]):
            own = chosen & (data.labels == label)
            windows = np.flatnonzero(own & (acquisitions == acquisitions[own][0]))
            drawn = _shuffled(data, windows, generator)[: CDCFN_TRAIN + CDCFN_TEST]
            count = round(len(drawn) * CDCFN_TRAIN / (CDCFN_TRAIN + CDCFN_TEST))
            train.append(drawn[:count])
            test.append(drawn[count:])
            sizes.append((count, len(drawn) - count))
        folds.append(checked_fold(data, name, np.concatenate(train), np.concatenate(test)))
    description = (
        f"The CDCFN paper's protocol: {min(sizes)[0]} training and {min(sizes)[1]} test windows a class, drawn "
        f"at random from one recording{', each load apart' if len(folds) > 1 else ''}."
    )
    if min(sizes)[0] < CDCFN_TRAIN:
        description += f" The paper takes {CDCFN_TRAIN} and {CDCFN_TEST}, which needs longer recordings."
    refit = np.concatenate([fold.train for fold in folds]) if len(folds) > 1 else None
    return Split("within-recording:cdcfn", tuple(folds), description, True, refit)


def bigrut_split(data: Dataset, seed: int) -> Split:
    """Windows at random within each class: 56% training, 14% validation and 30% test."""
    generator = np.random.default_rng(seed)
    parts = []
    for label in range(len(data.classes)):
        drawn = _shuffled(data, np.flatnonzero(data.labels == label), generator)
        tested, validated = (
            round(share * len(drawn)) for share in (BIGRUT_TEST_SHARE, BIGRUT_VALIDATION_SHARE)
        )
        parts.append(np.split(drawn, [tested, tested + validated]))
    test, validation, train = map(np.concatenate, zip(*parts, strict=True))
    fold: Fold = checked_fold(data, "random windows", train, test, validation)
    description = (
        "The BiGRUT paper's protocol: windows drawn at random, 56% to train, 14% to validate, 30% to test."
    )
    return Split("within-recording:bigrut", (fold,), description, True)


def _each_load(data: Dataset) -> dict[str, np.ndarray]:
    if not any(name.casefold() == "load" for origin in data.origins for name in origin.conditions):
        return {"one recording": np.ones(len(data), bool)}
    column, loads = condition_values(data.origins, "load")
    return {f"{column} = {load}": data.by_window(loads) == load for load in dict.fromkeys(loads)}


def _shuffled(data: Dataset, windows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    if len(windows) < 2:
        origin = data.origins[data.origin[windows[0]]]
        raise CrankscopeError(
            f"class '{origin.label}' has one window only", "Use longer records", origin.name
        )
    return generator.permutation(windows)

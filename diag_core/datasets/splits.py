"""Which windows train and which test. By default no acquisition is on both sides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from diag_core.datasets.dataset import Dataset, Origin, linked
from diag_core.errors import CrankscopeError, suggest
from diag_core.words import some_names

TEST_SHARE = 0.3
"""Of each class's acquisitions, or of a lone recording's windows. The BiGRUT paper holds out as much."""
GAP_SHARE = 0.05
"""The part of a lone recording that is skipped between its training and test windows. At least one window."""
CDCFN_TRAIN, CDCFN_TEST = 50, 100
BIGRUT_VALIDATION_SHARE, BIGRUT_TEST_SHARE = 0.14, 0.30
BIGRUT_SEEDS = (42, 345, 678)
"""The two papers' own protocols. Both put windows of one recording on both sides of the split."""


@dataclass(frozen=True, eq=False)
class Fold:
    """The windows that one model is trained, validated and tested on, as indices into a `Dataset`."""

    name: str
    train: np.ndarray
    test: np.ndarray
    validation: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Split:
    """The folds of one way of testing."""

    kind: str
    folds: tuple[Fold, ...]
    description: str
    """What was held out, in plain words."""
    within_recording: bool
    """Whether some recording has windows on both sides, which flatters the score."""
    refit: np.ndarray | None = None
    """The windows that the saved model is fitted on. None if it is the only fold's model."""


def hold_out_acquisitions(data: Dataset, seed: int, among: np.ndarray | None = None) -> Split:
    """Hold out about 30% of each class's acquisitions. A class with only one is split in time, with a gap.

    ``among`` confines the split to some windows.
    """
    among = np.arange(len(data)) if among is None else np.sort(among)
    groups, labels = acquisition_groups(data)[among], data.labels[among]
    holds = np.zeros((groups.max() + 1, len(data.classes)), bool)
    holds[groups, labels] = True
    total = holds.sum(axis=0)
    wanted, held = np.maximum(1, np.round(TEST_SHARE * total)), np.zeros_like(total)
    test = np.zeros(len(among), bool)
    for group in np.random.default_rng(seed).permutation(np.unique(groups)):
        has = holds[group]
        if (held[has] < wanted[has]).any() and (held[has] + 1 < total[has]).all():
            held += has
            test |= groups == group
    train = ~test
    description = ""
    if test.any():
        description = (
            f"{len(np.unique(groups[test]))} of {len(np.unique(groups))} acquisitions were held out whole: "
            "the model saw no part of them. "
        )
    lone = np.flatnonzero((held == 0) & (total > 0))
    for label in lone:
        gap, end = _split_in_time(np.flatnonzero(labels == label), data.classes[label])
        train[gap] = train[end] = False
        test[end] = True
    if lone.size:
        description += (
            f"There is no second recording to hold out for {some_names([data.classes[at] for at in lone], 12)}, "
            "so its end tested what its start taught, with a gap between."
        )
    fold = checked_fold(data, "held out", among[train], among[test])
    return Split(
        "within-recording" if lone.size else "acquisition", (fold,), description.strip(), lone.size > 0
    )


def _split_in_time(windows: np.ndarray, label: str) -> tuple[np.ndarray, np.ndarray]:
    """The gap and the test part."""
    if len(windows) < 3:
        raise CrankscopeError(
            f"class '{label}' has one recording, with too few windows to split ({len(windows)})",
            "Add a second recording of it, or a longer one",
        )
    tested, gap = (max(1, round(share * len(windows))) for share in (TEST_SHARE, GAP_SHARE))
    return windows[-tested - gap : -tested], windows[-tested:]


def hold_out_condition(data: Dataset, column: str) -> Split:
    """Leave out each value of a condition in turn, with every acquisition that it appears in."""
    column, values = condition_values(data.origins, column)
    if len(set(values)) < 2:
        raise CrankscopeError(
            f"'{column}' is '{values[0]}' in every record", "Hold out a column that has several values"
        )
    by_window, groups = data.by_window(values), acquisition_groups(data)
    folds = []
    for value in dict.fromkeys(values):
        test = by_window == value
        train = ~np.isin(groups, groups[test])
        folds.append(checked_fold(data, f"{column} = {value}", np.flatnonzero(train), np.flatnonzero(test)))
    description = (
        f"Each {column} ({some_names(list(dict.fromkeys(values)), 12)}) was held out in turn, and scored by a model "
        "that saw none of its records."
    )
    return Split(f"hold-out:{column}", tuple(folds), description, False, np.arange(len(data)))


def fixed_split(data: Dataset) -> Split:
    """The split that the manifest's ``split`` column gives."""
    _, sides = condition_values(data.origins, "split")
    test = data.by_window(sides) == "test"
    fold = checked_fold(data, "fixed", np.flatnonzero(~test), np.flatnonzero(test))
    acquisitions = data.by_window([origin.acquisition for origin in data.origins])
    shared = np.intersect1d(acquisitions[fold.train], acquisitions[fold.test]).tolist()
    description = f"The {sides.count('test')} records marked 'test' were held out."
    if shared:
        description += f" Acquisition {some_names(shared, 12)} is on both sides."
    return Split("fixed", (fold,), description, bool(shared))


def acquisition_groups(data: Dataset) -> np.ndarray:
    """(window,): a number that windows share if they are from one acquisition or from overlapping ones."""
    links = [origin.acquisition for origin in data.origins], [origin.overlap for origin in data.origins]
    return data.by_window(linked(range(len(data.origins)), *links))


def condition_values(origins: Sequence[Origin], column: str) -> tuple[str, list[str]]:
    """The name of ``column`` as the manifest spells it, and its value for each origin. A blank is an error."""
    rows = [
        {**o.conditions, "acquisition": o.acquisition, "file": o.name, "split": o.split or ""}
        for o in origins
    ]
    columns = {name.casefold(): name for row in rows for name, value in row.items() if value}
    if column.casefold() not in columns:
        raise CrankscopeError(f"the records have no condition '{column}'", suggest(column, columns.values()))
    column = columns[column.casefold()]
    for origin, row in zip(origins, rows, strict=True):
        if not row.get(column):
            raise CrankscopeError(
                f"its '{column}' is blank", "Fill it in, or leave the record out", origin.name
            )
    return column, [row[column] for row in rows]


def checked_fold(
    data: Dataset, name: str, train: np.ndarray, test: np.ndarray, validation: np.ndarray | None = None
) -> Fold:
    """A fold without the training records that overlap a test record. Too little left to learn is an error."""
    tested = np.unique(data.origin[test])
    overlap = np.array([origin.overlap for origin in data.origins])
    others = np.bincount(overlap[tested], minlength=overlap.max() + 1)[overlap]
    others[tested] -= 1
    clean = train[data.by_window(others)[train] == 0]
    if lost := np.setdiff1d(data.labels[train], data.labels[clean]).tolist():
        raise CrankscopeError(
            f"the records of class '{data.classes[lost[0]]}' overlap each other, so none is left to train on",
            "Add a separate recording of it, or give the recording whole instead of as overlapping slices",
        )
    if len(np.unique(data.labels[clean])) < min(2, len(data.classes)) or not len(test):
        raise CrankscopeError(
            f"the split '{name}' leaves fewer than two classes to train on, or nothing to test",
            "Record each class on both sides of it, or split another way",
        )
    return Fold(name, clean, test, validation)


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


def random_windows_split(data: Dataset, seed: int) -> Split:
    """BiGRUT's split alone, without the augmentation and the seeds that come with its protocol."""
    return replace(
        bigrut_split(data, seed),
        kind="within-recording:random-windows",
        description="Windows drawn at random: 56% to train, 14% to validate, 30% to test.",
    )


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

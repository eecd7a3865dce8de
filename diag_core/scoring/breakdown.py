"""A scorecard as tables: by window, recording, class, condition and part of a combined fault."""

import re

import numpy as np
import pandas as pd

from diag_core.datasets.entry import is_healthy
from diag_core.scoring.scorecard import METRICS, Scorecard, class_scores


def by_window(scorecard: Scorecard) -> pd.DataFrame:
    """A row for each test window of each run. ``window`` counts from 1 within its record."""
    classes = np.array(scorecard.classes)
    names = np.array([origin.name for origin in scorecard.origins])
    acquisitions = np.array([origin.acquisition for origin in scorecard.origins])
    runs = [
        pd.DataFrame(
            {
                "fold": run.fold,
                "seed": run.seed,
                "record": names[run.origin],
                "acquisition": acquisitions[run.origin],
                "window": np.array(run.place) + 1,
                "label": classes[scorecard.truth(run)],
                "predicted": classes[run.predicted],
                "origin": run.origin,
            }
        )
        for run in scorecard.runs
    ]
    return pd.concat(runs, ignore_index=True).assign(right=lambda rows: rows["label"] == rows["predicted"])


def by_recording(scorecard: Scorecard) -> pd.DataFrame:
    """Each tested acquisition and label: its windows' accuracy, and their commonest answer."""
    rows = by_window(scorecard).groupby(["fold", "seed", "acquisition", "label"], sort=False)
    table = rows.agg(windows=("right", "size"), accuracy=("right", "mean"), verdict=("predicted", _commonest))
    return table.reset_index().assign(right=lambda rows: rows["label"] == rows["verdict"])


def _commonest(answers: pd.Series) -> str:
    modes = answers.mode()
    return modes[0] if len(modes) == 1 else "(tie)"


def by_class(scorecard: Scorecard) -> pd.DataFrame:
    confusion = scorecard.confusion()
    return pd.DataFrame(
        {"class": scorecard.classes, "windows": confusion.sum(axis=1), **class_scores(confusion)}
    )


def by_seed(scorecard: Scorecard) -> pd.DataFrame:
    """Each metric averaged over folds, with a row a seed."""
    return pd.DataFrame(scorecard.run_rows).groupby("seed")[list(METRICS)].mean()


def conditions(scorecard: Scorecard) -> list[str]:
    """The conditions that take several values."""
    table = pd.DataFrame([origin.conditions for origin in scorecard.origins])
    return [name for name in table if table[name].nunique() > 1]


def by_condition(scorecard: Scorecard, column: str) -> pd.DataFrame:
    """Accuracy for each value of a condition, such as load: its mean and spread over seeds."""
    windows = by_window(scorecard)
    values = np.array([origin.conditions.get(column, "") for origin in scorecard.origins])[windows["origin"]]
    by_seed = windows.groupby([pd.Series(values, name="value"), "seed"], sort=False)["right"].mean()
    return by_seed.groupby("value", sort=False).agg(accuracy="mean", spread="std").reset_index()


def fault_parts(label: str) -> list[str]:
    """``slip+misfire-1`` has the parts ``slip`` and ``misfire-1``. A healthy label has none."""
    return [] if is_healthy(label) else [part.strip() for part in label.split("+")]


def by_part(scorecard: Scorecard) -> pd.DataFrame:
    """How well each part of a fault was found, whatever it was combined with."""
    confusion, parts = scorecard.confusion(), [fault_parts(label) for label in scorecard.classes]
    rows = []
    for part in dict.fromkeys(part for own in parts for part in own):
        sides = np.eye(2, dtype=int)[[int(part in own) for own in parts]]
        counts = sides.T @ confusion @ sides
        found = {name: values[1] for name, values in class_scores(counts).items()}
        rows.append(
            {"part": part, "windows": counts[1].sum(), "accuracy": counts.trace() / counts.sum(), **found}
        )
    return pd.DataFrame(rows)


def fault_group(label: str) -> str:
    """A label without its degrees and cylinders: ``B20`` is in ``B``, and ``slip+misfire-1`` in ``slip+misfire``."""
    return "+".join(re.sub(r"[\d\s_.-]+$", "", part) or part for part in label.split("+"))


def by_group(scorecard: Scorecard) -> pd.DataFrame:
    """Errors by fault group, and how many of them left the group."""
    windows = by_window(scorecard)
    group = windows["label"].map(fault_group).rename("group")
    windows = windows.assign(wrong=~windows["right"], left=windows["predicted"].map(fault_group) != group)
    table = windows.groupby(group, sort=False).agg(
        windows=("wrong", "size"),
        errors=("wrong", "sum"),
        error_rate=("wrong", "mean"),
        into_other_groups=("left", "sum"),
    )
    return table.reset_index()


def misses(scorecard: Scorecard) -> pd.DataFrame:
    """Each kind of mistake, the commonest first, with the running share of all mistakes: a Pareto table."""
    windows = by_window(scorecard)
    table = windows[~windows["right"]].value_counts(["label", "predicted"]).rename("windows").reset_index()
    return table.assign(running_share=table["windows"].cumsum() / table["windows"].sum())

"""Scoring a model that knows only the healthy class. Its two answers are that class and unknown."""

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.evaluation.scorecard import Run
from diag_core.models.reference import Reference

NOTE = (
    "This baseline knows only healthy records, so it answers healthy or unknown, and judges each record whole. "
    "Its score on healthy records shows false alarms, and not how many faults it would catch."
)


def judged(run: Run, reference: Reference, data: Dataset, windows: np.ndarray) -> Run:
    """``run`` with the answer 1, for unknown, in each record whose ``windows`` depart from the healthy ones."""
    origins = np.unique(run.origin)
    means = np.array(
        [data.features[windows[data.origin[windows] == origin]].mean(axis=0) for origin in origins]
    )
    departs = np.zeros(len(origins), bool)
    alive = means.any(axis=2)
    for heard in np.unique(alive, axis=0):
        alike = (alive == heard).all(axis=1)
        departs[alike] = reference.departure(means[alike], 0, heard).by_part > 1
    return run.model_copy(
        update={"predicted": departs[np.searchsorted(origins, run.origin)].astype(int).tolist()}
    )

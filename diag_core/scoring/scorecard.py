"""What a model answered on held-out windows, from which every score follows."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from diag_core.datasets.dataset import Dataset, Origin
from diag_core.datasets.splits import Split

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

UNKNOWN = "unknown"
"""The verdict on a record that is like no class."""
WITHIN_RECORDING = (
    "This score is within-recording: the model was tested on recordings that it learnt from, "
    "so expect less on the next recording."
)
SIMULATED = "This score comes from simulated data, and says nothing about a real engine."
METRICS = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "kappa": "Kappa",
    "mcc": "MCC",
}
COEFFICIENTS = ("kappa", "mcc")
"""The metrics that run from -1 to 1, and are never given in percent."""


class Run(BaseModel):
    """One fit's answers. The three lists have an item for each test window."""

    model_config = ConfigDict(frozen=True)
    fold: str
    seed: int
    origin: list[int]
    place: list[int]
    predicted: list[int]
    losses: list[float] = []
    train_windows: int = 0
    train_seconds: float = 0.0
    stacked: bool = False
    """Whether it trained on a GPU beside others, so that `train_seconds` is an equal share of their time."""
    test_seconds: float = 0.0
    parameters: int = 0
    embedding: list[tuple[int, float, float]] = []
    """For a sample of the test windows: its index in the lists above, and its place in a plane."""

    @classmethod
    def of(cls, data: Dataset, windows: np.ndarray, log_probabilities: np.ndarray, **about: Any) -> Self:
        """From a row for each of ``windows``. Those of one pool get one answer, under the first one's place."""
        _, first, pool = np.unique(data.pool[windows], return_index=True, return_inverse=True)
        pooled = np.zeros((len(first), log_probabilities.shape[1]))
        np.add.at(pooled, pool, log_probabilities)
        origin, place = data.origin[windows[first]].tolist(), data.place[windows[first]].tolist()
        return cls(origin=origin, place=place, predicted=pooled.argmax(axis=1).tolist(), **about)


class Scorecard(BaseModel):
    """A model's answers on test windows, and the scores that follow from them.

    Attributes
    ----------
    scores : dict
        Accuracy, precision, recall, F1, kappa and MCC over windows, averaged over folds and seeds.
    headline, held_out : str
        The result, and what was held out, in plain words.
    within_recording : bool
        Whether the model was tested on recordings that it learnt from. Expect less on the next recording.
    simulated : bool
        Whether any record was simulated.
    classes, origins, runs
        The classes, the records, and each fit's answers.
    split, window_kind, window_s, device
        The kind of split, the kind and length of a window, and where the model ran.
    notes, shortcuts
        Warnings in words, and those about a trivial number that predicts the labels, by its name.

    Examples
    --------
    >>> import crankscope as cs
    >>> list(cs.load_model("demo.ckpt").scorecard.scores)
    ['accuracy', 'precision', 'recall', 'f1', 'kappa', 'mcc']
    """

    model_config = ConfigDict(frozen=True)
    classes: tuple[str, ...]
    origins: tuple[Origin, ...]
    runs: tuple[Run, ...]
    split: str
    held_out: str
    """In plain words."""
    within_recording: bool
    simulated: bool
    window_kind: str
    window_s: float | None
    device: str
    notes: tuple[str, ...] = ()
    shortcuts: dict[str, str] = {}
    """Each trivial number that gives the labels away, such as ``speed``, with the note that says so."""

    def __repr__(self) -> str:
        accuracy = f"accuracy {self.scores['accuracy']:.1%}" if self.runs else "untested"
        return f"<Scorecard: {accuracy}, split {self.split}{', simulated' * self.simulated}>"

    __str__ = __repr__

    @classmethod
    def of(
        cls, data: Dataset, splits: Collection[Split] = (), runs: Sequence[Run] = (), **given: Any
    ) -> Self:
        """The scorecard of ``runs`` on ``data``, which was split in these ways, one a seed."""
        first = max(splits, key=lambda split: split.within_recording, default=Split("none", (), "", False))
        known: dict[str, Any] = {
            "classes": data.classes if len(data.classes) > 1 else (*data.classes, UNKNOWN),
            "origins": data.origins,
            "split": first.kind,
            "held_out": first.description,
            "within_recording": first.within_recording,
            "simulated": any(origin.simulated for origin in data.origins),
            "window_kind": data.spec.kind,
            "window_s": data.window_s if np.isfinite(data.window_s) else None,
            "device": "CPU",
            "shortcuts": data.shortcuts,
        }
        untaught = [
            f"In the fold '{fold.name}', nothing taught '{data.classes[label]}': its windows count as wrong."
            for split in splits
            for fold in split.folds
            for label in np.setdiff1d(data.labels[fold.test], data.labels[fold.train])
        ]
        notes = tuple(dict.fromkeys([*given.get("notes", ()), *untaught]))
        fields: dict[str, Any] = {**known, **given, "notes": notes}
        return cls(runs=tuple(runs), **fields)

    @property
    def train_seconds(self) -> float:
        """The wall time of the fits behind the scores."""
        return sum(run.train_seconds for run in self.runs)

    def truth(self, run: Run) -> np.ndarray:
        """(window,): the true class of each of a run's test windows."""
        return np.array([self.classes.index(origin.label) for origin in self.origins])[run.origin]

    def confusion(self, run: Run | None = None) -> np.ndarray:
        """(true, predicted) counts of one run, or summed over all."""
        runs = [run] if run else self.runs
        return np.sum(
            [confusion_matrix(self.truth(r), np.array(r.predicted), len(self.classes)) for r in runs], 0
        )

    @property
    def scores(self) -> dict[str, float]:
        """Each metric over windows, averaged over folds and seeds."""
        each = [scores(self.confusion(run)) for run in self.runs]
        return {name: float(np.mean([run[name] for run in each])) for name in METRICS}

    @property
    def majority_accuracy(self) -> float:
        """What always answering the commonest class would score."""
        counts = self.confusion().sum(axis=1)
        return float(counts.max() / counts.sum())

    @property
    def run_rows(self) -> list[dict[str, Any]]:
        """A row of scores for each fold and seed."""
        return [
            {"fold": run.fold, "seed": run.seed, "windows": len(run.origin), **scores(self.confusion(run))}
            for run in self.runs
        ]

    @property
    def headline(self) -> str:
        where = "within-recording" if self.within_recording else "on recordings that it never saw"
        return (
            f"The model named {self.scores['accuracy']:.1%} of {'simulated ' if self.simulated else ''}windows "
            f"correctly, {where}. Always naming the commonest class gives {self.majority_accuracy:.1%}."
        )

    @property
    def cautions(self) -> list[str]:
        """What to bear in mind when reading the scores."""
        return [*[WITHIN_RECORDING] * self.within_recording, *[SIMULATED] * self.simulated, *self.notes]

    def to_frame(self) -> "pd.DataFrame":
        """A row of scores for each fold and seed."""
        import pandas as pd

        return pd.DataFrame(self.run_rows)

    def plot(self) -> "go.Figure":
        """The confusion matrix."""
        from diag_core.plots.scores import confusion_figure

        return confusion_figure(self)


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

    Kappa and MCC are 0 where they are undefined. All equal scikit-learn's, without its import time.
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

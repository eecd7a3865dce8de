"""What a model answered on held-out windows, from which every score follows."""

from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from diag_core.datasets.dataset import Dataset, Origin
from diag_core.datasets.splits import Split
from diag_core.evaluation.metrics import METRICS, confusion_matrix, scores

WITHIN_RECORDING = (
    "This score is within-recording: the model was tested on recordings that it learnt from, "
    "so expect less on the next recording."
)
SIMULATED = "This score comes from simulated data, and says nothing about a real engine."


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

    @classmethod
    def of(cls, data: Dataset, splits: Collection[Split], runs: Sequence[Run], **given: Any) -> Self:
        """The scorecard of ``runs`` on ``data``, which was split in these ways, one a seed."""
        first = max(splits, key=lambda split: split.within_recording)
        known: dict[str, Any] = {
            "classes": data.classes,
            "origins": data.origins,
            "split": first.kind,
            "held_out": first.description,
            "within_recording": first.within_recording,
            "simulated": any(origin.simulated for origin in data.origins),
            "window_kind": data.spec.kind,
            "window_s": data.window_s if np.isfinite(data.window_s) else None,
        }
        return cls(runs=tuple(runs), **known | given)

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

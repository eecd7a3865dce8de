"""What a fit is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from diag_core.models import ModelSpec
from diag_core.models.estimator import Estimator
from diag_core.training.recipes import Recipe

if TYPE_CHECKING:
    from diag_core.datasets.dataset import Dataset
    from diag_core.features.row_store import Rows

OnStep = Callable[[float, list[float]], None]
"""Called every step or few with the fraction done and the mean loss of each finished epoch."""
OnJobStep = Callable[[int, float, list[float]], None]
"""An `OnStep` that first gets the job's index."""


@dataclass(frozen=True, eq=False)
class FitJob:
    """The training part alone, so that nothing of the test can reach the model."""

    spec: ModelSpec
    features: "Rows"
    labels: np.ndarray
    classes: int
    recipe: Recipe | None
    """None for an estimator that fits itself."""
    seed: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    resume_dir: Path | None = None
    """Where a network keeps its last epoch, and where the same job looks for one to go on from."""
    data: "Dataset | None" = None
    """The training part's signals, for a model with `ModelSpec.from_signals`."""

    def build(self) -> Any:
        return self.spec.build(self.features.shape[1:], self.classes, **self.settings)


@dataclass(frozen=True, eq=False)
class Fit:
    model: Estimator
    losses: list[float]
    seconds: float
    """Wall time, with set-up. Fits that ran as one share theirs equally."""
    stacked: bool = False
    """Whether it was one of those."""

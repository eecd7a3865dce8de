"""From the fit that is kept to its checkpoint."""

from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.evaluation.options import TrainOptions
from diag_core.evaluation.runs import Plan
from diag_core.evaluation.scorecard import Scorecard
from diag_core.features.windows import middles
from diag_core.models.calibration import Calibration
from diag_core.models.checkpoint import Checkpoint, ModelCard
from diag_core.models.reference import make_reference

if TYPE_CHECKING:
    from diag_core.training import Fit, FitJob

HEALTHY_EXAMPLES, OTHER_EXAMPLES = 12, 3


def pack(
    plan: Plan,
    job: "FitJob",
    fit: "Fit",
    options: TrainOptions,
    healthy: str | None,
    scorecard: Scorecard,
    calibration: Calibration | None,
) -> Checkpoint:
    data = plan.data
    card = ModelCard(
        model=plan.model.name,
        classes=data.classes,
        healthy=healthy,
        input=data.spec,
        shape=job.features.shape[1:],
        options=asdict(replace(options, model=plan.model.name)),
        settings=dict(job.settings),
        recipe=asdict(job.recipe) if job.recipe else None,
        parameters=fit.parameters,
        simulated=scorecard.simulated,
        trained_on=tuple(data.origins[index].digest for index in np.unique(data.origin[plan.train])),
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions(),
        scores=scorecard.model_dump(mode="json"),
        calibration=calibration,
    )
    reference = make_reference(data, plan.train, bool(getattr(fit.model, "any_engine", False)))
    return Checkpoint(card, fit.model, _examples(data, plan.train, healthy), reference)


def _examples(data: Dataset, train: np.ndarray, healthy: str | None) -> dict[str, np.ndarray]:
    """Windows of each class, evenly spread over its records in the training part."""
    examples = {}
    for index in np.unique(data.labels[train]):
        label, own = data.classes[index], np.sort(train[data.labels[train] == index])
        count = min(len(own), HEALTHY_EXAMPLES if label == healthy else OTHER_EXAMPLES)
        examples[label] = data.signals[own[middles(len(own), count)]]
    return examples


def versions() -> dict[str, str]:
    """Of what a result depends on."""
    return {name: version(name) for name in ("crankscope", "torch", "numpy", "scipy", "scikit-learn")}

"""A picture of how a model sees the test windows."""

from typing import TYPE_CHECKING

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.evaluation.scorecard import Run
from diag_core.features.windows import spread

if TYPE_CHECKING:
    import torch

    from diag_core.models.network import Model

MAX_POINTS = 400


def with_embedding(run: Run, model: "Model", data: Dataset, device: "torch.device") -> Run:
    """``run`` with the first two principal components of what the model's last stage is given.

    An even sample of the run's windows of ``data`` is taken.
    """
    from diag_core.training import embed

    windows = np.searchsorted(data.origin, run.origin) + run.place
    sample = spread(len(windows), MAX_POINTS)
    seen = embed(model, data.features[windows[sample]], device)
    seen -= seen.mean(axis=0)
    variances, directions = np.linalg.eigh(seen @ seen.T)
    points = np.zeros((len(sample), 2))
    points[:, : len(sample)] = (directions * np.sqrt(np.maximum(variances, 0)))[:, :-3:-1]
    embedding = [
        (int(at), float(f"{x:.4g}"), float(f"{y:.4g}")) for at, (x, y) in zip(sample, points, strict=True)
    ]
    return run.model_copy(update={"embedding": embedding})

"""A fit's state after an epoch, on disk, so that a stopped training goes on to the same model."""

import hashlib
import zipfile
from pathlib import Path

import numpy as np
import torch

from diag_core.files import replacing
from diag_core.training.learner import Learner


def state_path(learner: Learner, folder: Path) -> Path:
    """Named by the data, the network, the recipe and the seed, so that no other fit can take it for its own."""
    job = learner.job
    described = (
        job.spec.name,
        learner.model,
        learner.recipe,
        job.seed,
        sorted(job.settings.items()),
        job.features.shape,
    )
    digest = hashlib.sha256(repr(described).encode())
    for array in (job.features, job.labels):
        digest.update(np.ascontiguousarray(array).data)
    return folder / f"{digest.hexdigest()[:32]}.npz"


def save_state(learner: Learner, path: Path, seconds: float) -> None:
    arrays = [tensor.detach().cpu().numpy() for tensor in learner.tensors]
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, seconds, learner.losses, *arrays)


def load_state(learner: Learner, path: Path) -> float:
    """Take up a saved state, and return the seconds that it took to reach. With none, or a damaged one, do nothing."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            seconds, losses, *arrays = stored.values()
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        return 0.0
    with torch.no_grad():
        for tensor, array in zip(learner.tensors, arrays, strict=True):
            tensor.copy_(torch.from_numpy(array))
    learner.losses = losses.tolist()
    return float(seconds)

"""What a trained model costs in memory and in CPU time."""

import copy
import statistics
import timeit
from typing import Any

from diag_core.models.estimator import Estimator
from diag_core.training import FitJob

REPEATS = 15


def footprint(estimator: Estimator, job: FitJob) -> dict[str, float]:
    """Its size on disk, the median CPU time for one window alone, and what a training step keeps in memory."""
    times = timeit.repeat(lambda: estimator.predict_proba(job.features[:1]), repeat=REPEATS, number=1)
    costs = {"model_mb": len(estimator.dump_state()) / 1e6, "cpu_latency_ms": 1000 * statistics.median(times)}
    if job.recipe:
        costs["training_step_mb"] = _kept_bytes(estimator, job, job.recipe.batch) / 1e6
    return costs


def _kept_bytes(model: Any, job: FitJob, batch: int) -> int:
    """Of the tensors that one batch's forward pass in plain PyTorch keeps for the backward pass."""
    import torch

    from diag_core.models.fused import plain_layers
    from diag_core.models.threads import seeded

    kept = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with (
        plain_layers(),
        seeded(job.seed),
        torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor),
    ):
        copy.deepcopy(model).train()(torch.tensor(job.features[:batch]))
    return sum(kept.values())

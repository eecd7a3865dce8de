"""What a trained model costs in memory and in CPU time."""

import copy
import statistics
import timeit
from typing import TYPE_CHECKING

from diag_core.models.checkpoint import model_bytes
from diag_core.models.classical import Classical

if TYPE_CHECKING:
    from diag_core.models.network import Model, Network
    from diag_core.training import FitJob

REPEATS = 15


def footprint(model: "Model", job: "FitJob") -> dict[str, float]:
    """Its size on disk, the median CPU time for one window alone, and what a training step keeps in memory."""
    import torch

    from diag_core.training import predict

    times = timeit.repeat(
        lambda: predict(model, job.features[:1], torch.device("cpu")), repeat=REPEATS, number=1
    )
    costs = {"model_mb": len(model_bytes(model)[1]) / 1e6, "cpu_latency_ms": 1000 * statistics.median(times)}
    if job.recipe and not isinstance(model, Classical):
        costs["training_step_mb"] = _kept_bytes(model, job, job.recipe.batch) / 1e6
    return costs


def _kept_bytes(model: "Network", job: "FitJob", batch: int) -> int:
    """Of the tensors that one batch's forward pass in plain PyTorch keeps for the backward pass."""
    import torch

    from diag_core.models.fused import plain_layers

    kept = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with plain_layers(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        copy.deepcopy(model).train()(torch.tensor(job.features[:batch]))
    return sum(kept.values())

"""Running a trained model."""

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch

from diag_core.models.classical import Classical, band_statistics
from diag_core.models.fused import is_built_in, unobserved
from diag_core.models.network import Model, Network
from diag_core.models.threads import parallel_map, task_parallelism
from diag_core.training.devices import memory_errors

BATCH_VALUES = {"cpu": 16 * 10_240, "cuda": 512 * 10_240, "mps": 128 * 10_240}
"""Feature values in a batch (a cycle of two sensors has 10,240). A CPU's batch is small, to stay in its cache."""


def predict(model: Model, features: np.ndarray, device: torch.device) -> np.ndarray:
    """(window, class): the probability of each class."""
    if isinstance(model, Classical):
        return model.probabilities(features)
    return np.exp(log_probabilities(model, features, device))


def log_probabilities(model: Model, features: np.ndarray, device: torch.device) -> np.ndarray:
    """(window, class). A network's are exact where its probabilities round to 0; a tree's 0 becomes 1e-6."""
    if isinstance(model, Classical):
        return np.log(model.probabilities(features).clip(1e-6))
    model.to(device).eval()
    size = max(1, BATCH_VALUES[device.type] // math.prod(features.shape[1:]))
    with torch.no_grad(), memory_errors(device):
        return torch.cat(_answers(model, torch.from_numpy(features).split(size), device)).cpu().numpy()


def _answers(model: Network, batches: Sequence[torch.Tensor], device: torch.device) -> list[torch.Tensor]:
    if device.type == "cuda":  # from pinned memory, a batch is sent while the card works on the one before
        return [model(batch.pin_memory().to(device, non_blocking=True)) for batch in batches]
    if device.type != "cpu" or not is_built_in(model):
        return [model(batch.to(device)) for batch in batches]
    with task_parallelism():
        return parallel_map(model, batches) if unobserved(batches[0], model) else list(map(model, batches))


def embed(model: Model, features: np.ndarray, device: torch.device) -> np.ndarray:
    """(window, feature): what the model's last stage is given."""
    if isinstance(model, Classical):
        return band_statistics(features)
    given: list[torch.Tensor] = []

    def keep(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        given.append(torch.cat([tensor.flatten(1) for tensor in inputs], dim=1).cpu())

    model = copy.deepcopy(model)  # a hook on the model itself would also catch other threads' calls
    model.decider.register_forward_pre_hook(keep)
    predict(model, features, device)
    return torch.cat(given).numpy()

"""Running a trained model."""

import numpy as np
import torch

from diag_core.models.classical import Classical, band_statistics
from diag_core.models.network import Model

BATCH = {"cpu": 16}
"""Small on a CPU, so that the maps stay in its cache."""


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
    with torch.no_grad():
        batches = torch.from_numpy(features).split(BATCH.get(device.type, 512))
        return torch.cat([model(batch.to(device)) for batch in batches]).cpu().numpy()


def embed(model: Model, features: np.ndarray, device: torch.device) -> np.ndarray:
    """(window, feature): what the model's last stage is given."""
    if isinstance(model, Classical):
        return band_statistics(features)
    given: list[torch.Tensor] = []

    def keep(module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
        given.append(torch.cat([tensor.flatten(1) for tensor in inputs], dim=1).cpu())

    with model.decider.register_forward_pre_hook(keep):
        predict(model, features, device)
    return torch.cat(given).numpy()

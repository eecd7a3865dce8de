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
    model.to(device).eval()
    with torch.no_grad():
        batches = torch.from_numpy(features).split(BATCH.get(device.type, 512))
        return torch.cat([model(batch.to(device)) for batch in batches]).exp().cpu().numpy()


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

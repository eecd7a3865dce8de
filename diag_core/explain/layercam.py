"""LayerCAM (Jiang and others, 2021), from Captum's layer activations and gradients."""

import numpy as np
import torch
from captum.attr import LayerActivation, LayerGradientXActivation

from diag_core.models.network import CamLayer, MelNetwork, Network

BATCH = {"cpu": 16}


def log_odds(log_probabilities: torch.Tensor, target: int) -> torch.Tensor:
    """(batch,): the score that is explained. Its gradient points the same way as the probability's, and
    does not vanish when the model is sure."""
    others = torch.cat([log_probabilities[:, :target], log_probabilities[:, target + 1 :]], dim=1)
    return log_probabilities[:, target] - others.logsumexp(dim=1)


def layer_cam(model: Network, features: np.ndarray, target: int, device: torch.device) -> list[np.ndarray]:
    """For each of the model's CAM layers, ReLU of the sum over channels of ReLU(gradient) × activation.

    Each is (window, position), or (window, band, frame) for a log-mel, which is one channel.
    """
    model.to(device).eval()
    layers = [layer.module for layer in model.cam_layers()]
    activations = LayerActivation(model, layers)
    gradients = LayerGradientXActivation(
        lambda x: log_odds(model(x), target), layers, multiply_by_inputs=False
    )
    maps: list[list[torch.Tensor]] = [[] for _ in layers]
    # cuDNN refuses a recurrent layer's backward pass in eval mode.
    with torch.backends.cudnn.flags(enabled=not isinstance(model, MelNetwork)):
        for batch in torch.from_numpy(features).split(BATCH.get(device.type, 256)):
            batch = batch.to(device).requires_grad_()
            for kept, gradient, activation in zip(
                maps, gradients.attribute(batch), activations.attribute(batch), strict=True
            ):
                weighted = (gradient.relu() * activation).detach()
                kept.append((weighted if isinstance(model, MelNetwork) else weighted.sum(dim=1)).relu().cpu())
    return [torch.cat(kept).numpy() for kept in maps]


def onto_input(maps: np.ndarray, layer: CamLayer, points: int) -> np.ndarray:
    """(window, point): ``maps`` (window, position) with each position at its receptive field's centre."""
    centres = layer.first + layer.step * np.arange(maps.shape[1])
    return np.array([np.interp(np.arange(points), centres, row) for row in maps], np.float32)

"""Maps from a network's gradients, through Captum: LayerCAM, Grad-CAM and integrated gradients.

Each takes a `private_copy`. cuDNN is off around a log-mel network, since it refuses a recurrent layer's
backward pass in eval mode.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from captum.attr import IntegratedGradients, LayerGradCam, LayerGradientXActivation

from diag_core.explain.layers import Layer, outputs_of
from diag_core.models.network import MelNetwork, Network
from diag_core.models.threads import task_parallelism

BATCH = {"cpu": 32}
PATH_STEPS = 16

Score = Callable[[torch.Tensor], torch.Tensor]


def log_odds(model: Network, target: int, rivals: list[int] | None = None) -> Score:
    """The score that is explained: of ``target`` against ``rivals``, by default all others. Its gradient points
    the same way as the probability's, and does not vanish when the model is sure."""

    def score(features: torch.Tensor) -> torch.Tensor:
        answers = model(features)
        others = rivals or [n for n in range(answers.shape[1]) if n != target]
        return answers[:, target] - answers[:, others].logsumexp(dim=1)

    return score


def layer_cam(model: Network, score: Score, features: np.ndarray, layer: Layer) -> np.ndarray:
    """ReLU of the sum over channels of ReLU(gradient) × activation (Jiang and others, 2021).

    It is (window, branch, position); a log-mel is one channel, and gives (window, 1, band, frame).
    """
    gradients = LayerGradientXActivation(score, list(layer.modules), multiply_by_inputs=False)
    maps = []
    with _backward_allowed(model), outputs_of(layer.modules) as activations:
        for batch in _batches(model, features):
            weighted = torch.stack(gradients.attribute(batch), 1).relu() * torch.stack(activations, 1)
            maps.append((weighted if isinstance(model, MelNetwork) else weighted.sum(dim=2)).relu().cpu())
    return torch.cat(maps).numpy()


def grad_cam(model: Network, score: Score, features: np.ndarray, layer: Layer) -> np.ndarray:
    """Each channel weighted by its mean gradient (Selvaraju and others, 2017), in the shape of `layer_cam`.
    A log-mel's bands are its channels, and are kept apart."""
    settings = {"relu_attributions": True, "attr_dim_summation": not isinstance(model, MelNetwork)}
    with _backward_allowed(model):
        maps = [
            torch.stack([LayerGradCam(score, m).attribute(batch, **settings) for m in layer.modules], 1)
            for batch in _batches(model, features)
        ]
    joined = torch.cat(maps).detach().cpu().numpy()
    return joined if isinstance(model, MelNetwork) else joined[:, :, 0]


def integrated_gradients(
    model: Network, score: Score, features: np.ndarray, baselines: np.ndarray
) -> np.ndarray:
    """Signed, in the shape of ``features``: each window's sum is its score less that of its baseline."""
    with _backward_allowed(model):
        maps = [
            IntegratedGradients(score).attribute(
                batch, baseline, n_steps=PATH_STEPS, internal_batch_size=BATCH.get(batch.device.type, 512)
            )
            for batch, baseline in zip(_batches(model, features), _batches(model, baselines), strict=True)
        ]
    return torch.cat(maps).detach().float().cpu().numpy()


def _batches(model: Network, features: np.ndarray) -> Iterator[torch.Tensor]:
    device = next(model.parameters()).device
    for batch in torch.from_numpy(features).split(BATCH.get(device.type, 256)):
        yield batch.to(device)


@contextmanager
def _backward_allowed(model: Network) -> Iterator[None]:
    with torch.backends.cudnn.flags(enabled=not isinstance(model, MelNetwork)), task_parallelism():
        yield

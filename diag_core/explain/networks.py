"""Looking inside a PyTorch network: its layers, gradient maps through Captum, and its own attention.

All work is done on a private copy, so other threads see no hook, mode or flag change.
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from diag_core.explain.probe import Attention, Probe
from diag_core.explain.settings import SETTINGS
from diag_core.models.attention import ChannelGate, TemporalGate
from diag_core.models.branches import DualBranch
from diag_core.models.families.cdcfn import CMCD
from diag_core.models.network import MelNetwork
from diag_core.models.threads import task_parallelism

CPU_BATCH, GPU_BATCH = 32, 256

Score = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Layer:
    """A place to map, with one module for each branch.

    Position j of a module's output is centred on input sample ``first + step × j``, and its receptive field
    is ``field`` samples wide.
    """

    modules: Sequence[nn.Module]
    first: float = 0.0
    step: float = 1.0
    field: float = 1.0
    is_spectrogram: bool = False
    """Whether its channels are mel bands, which a map keeps apart. Other channels are summed."""

    def stretched(self, samples: float) -> "Layer":
        """The same place in a signal that has so many ``samples`` for each value of the network's input."""
        first = (self.first + 0.5) * samples - 0.5
        return replace(self, first=first, step=self.step * samples, field=self.field * samples)


def layers_of(network: nn.Module) -> dict[str, Layer]:
    """The layers by name, the default first: each block's last convolution, or the log-mel itself."""
    if isinstance(network, MelNetwork):
        return {"log-mel": Layer([network.spectrogram], is_spectrogram=True)}
    if not isinstance(network, DualBranch):
        return {}
    layers, first, step, field = {}, 0.0, 1.0, 1.0
    branches: Any = zip(network.vibration, network.sound, strict=True)
    for number, blocks in enumerate(branches, 1):
        for part in _parts(blocks[0], nn.Conv1d, nn.MaxPool1d):
            kernel, stride, padding = np.ravel([part.kernel_size, part.stride, part.padding]).tolist()
            first, field = first + step * ((kernel - 1) / 2 - padding), field + step * (kernel - 1)
            step *= stride
        layers[f"block-{number}"] = Layer([block.last_convolution for block in blocks], first, step, field)
    default = f"block-{network.map_block}"
    return {default: layers[default]} | dict(reversed(layers.items()))


def onto_input(maps: np.ndarray, layer: Layer, points: int) -> np.ndarray:
    """Interpolate ``maps`` (..., position) to (..., point), with each position at its receptive field's centre.

    The map fades to zero within one step beyond the first and last centres.
    """
    padded = np.pad(maps, [(0, 0)] * (maps.ndim - 1) + [(1, 2)])
    place = ((np.arange(points) - layer.first) / layer.step + 1).clip(0, maps.shape[-1] + 1)
    below, part = place.astype(int), (place % 1).astype(np.float32)
    return padded[..., below] * (1 - part) + padded[..., below + 1] * part


def log_odds(network: nn.Module, target: int, against: list[int] | None = None) -> Score:
    """The score that is explained: the log-odds of class ``target`` against some classes, by default all others.

    Its gradient points the same way as the probability's, but does not vanish when the model is sure.
    """

    def score(features: torch.Tensor) -> torch.Tensor:
        answers = network(features)
        others = against or [n for n in range(answers.shape[1]) if n != target]
        return answers[:, target] - answers[:, others].logsumexp(dim=1)

    return score


class NetworkProbe(Probe):
    """The view of a network. Maps at a layer are (window, branch, position), or (window, 1, band, frame)."""

    def __init__(self, network: nn.Module, device: str) -> None:
        super().__init__(network)
        self.device = torch.device(device)
        self.batch = CPU_BATCH if self.device.type == "cpu" else GPU_BATCH
        self.layers = tuple(layers_of(network))
        self.has_attention = bool(_parts(network, ChannelGate, CMCD))
        if self.layers:
            gated = ["attention"] if _parts(network, TemporalGate) else []
            self.methods = ("layercam", "gradcam", "integrated-gradients", *gated, "occlusion")

    def private_copy(self) -> Any:
        """A frozen copy that gives the network's own answers and allows a backward pass on any device.

        cuDNN differentiates a recurrent layer only in training mode. Without dropout, that mode computes
        the same function.
        """
        network = copy.deepcopy(self.estimator).to(self.device).eval().requires_grad_(False)
        for recurrent in _parts(network, nn.RNNBase):
            recurrent.train().dropout = 0.0
        return network

    def randomised(self) -> Any:
        network, generator = self.private_copy().eval(), torch.Generator().manual_seed(0)
        for weights in list(network.parameters()) or [b for b in network.buffers() if b.is_floating_point()]:
            order = torch.randperm(weights.numel(), generator=generator)
            weights.copy_(weights.flatten()[order].view(weights.shape))
        return network

    def layer_map(
        self,
        method: str,
        layer: str,
        features: np.ndarray,
        points: int,
        target: int,
        against: list[int] | None,
    ) -> tuple[np.ndarray, float]:
        if method == "attention":
            values = self.temporal_weights(layer, features)
        else:
            cam = self.layer_cam if method == "layercam" else self.grad_cam
            values = cam(layer, features, target, against)
        place = layers_of(self.estimator)[layer]
        if place.is_spectrogram:
            return values, 0.0
        network = self.estimator
        by_sensor = np.zeros((*features.shape[:2], points), np.float32)
        # Only with more than two sensors does a branch take several. They share its map as they move the score there.
        pull = (
            self._pull(features, points, place, target, against) if features.shape[1] > 2 else by_sensor + 1
        )
        place = place.stretched(points / network.points)
        for own, branch in zip(
            network.branch_sensors, onto_input(values, place, points).swapaxes(0, 1), strict=True
        ):
            by_sensor[:, own] += branch[:, None] * pull[:, own] / pull[:, own].sum(axis=1, keepdims=True)
        return by_sensor, place.field / 2

    def _pull(
        self, features: np.ndarray, points: int, place: Layer, target: int, against: list[int] | None
    ) -> np.ndarray:
        """(window, sensor, point): the size of the score's gradient by the input, over the layer's receptive field."""
        from captum.attr import Saliency

        method = Saliency(log_odds(self.private_copy(), target, against))
        with task_parallelism():
            sizes = torch.cat(
                [method.attribute(batch.requires_grad_()).cpu() for batch in self._batches(features)]
            )
        width = round(place.field * points / self.estimator.points)
        by_point = self.by_point(sizes.numpy(), points)
        return ndimage.uniform_filter1d(by_point, width, mode="wrap").clip(1e-20)

    def by_point(self, values: np.ndarray, points: int) -> np.ndarray:
        return self.estimator.by_point(values, points)

    def layer_cam(
        self, layer: str, features: np.ndarray, target: int, against: list[int] | None = None
    ) -> np.ndarray:
        """ReLU of the sum over channels of ReLU(gradient) × activation (Jiang and others, 2021)."""
        from captum.attr import LayerGradientXActivation

        network = self.private_copy()
        score, place, maps = log_odds(network, target, against), layers_of(network)[layer], []
        gradients = LayerGradientXActivation(score, list(place.modules), multiply_by_inputs=False)
        with task_parallelism(), _latest_outputs(place.modules) as activations:
            for batch in self._batches(features):
                weighted = torch.stack(gradients.attribute(batch), 1).relu() * torch.stack(activations, 1)
                maps.append((weighted if place.is_spectrogram else weighted.sum(dim=2)).relu().cpu())
        return torch.cat(maps).numpy()

    def grad_cam(
        self, layer: str, features: np.ndarray, target: int, against: list[int] | None = None
    ) -> np.ndarray:
        """Each channel's activation weighted by its mean gradient (Selvaraju and others, 2017)."""
        from captum.attr import LayerGradCam

        network = self.private_copy()
        score, place = log_odds(network, target, against), layers_of(network)[layer]
        options = {"relu_attributions": True, "attr_dim_summation": not place.is_spectrogram}
        with task_parallelism():
            maps = [
                torch.stack([LayerGradCam(score, m).attribute(batch, **options) for m in place.modules], 1)
                for batch in self._batches(features)
            ]
        joined = torch.cat(maps).detach().cpu().numpy()
        return joined if place.is_spectrogram else joined[:, :, 0]

    def integrated_gradients(
        self, features: np.ndarray, baselines: np.ndarray, target: int, against: list[int] | None = None
    ) -> np.ndarray:
        from captum.attr import IntegratedGradients

        method = IntegratedGradients(log_odds(self.private_copy(), target, against))
        with task_parallelism():
            maps = [
                method.attribute(batch, baseline, n_steps=SETTINGS.path_steps, internal_batch_size=self.batch)
                for batch, baseline in zip(self._batches(features), self._batches(baselines), strict=True)
            ]
        return torch.cat(maps).detach().float().cpu().numpy()

    def temporal_weights(self, layer: str, features: np.ndarray) -> np.ndarray:
        """The temporal gates that follow a block. Both branches may share one gate."""
        network = self.private_copy()
        gates = _parts(network.fusions[sorted(self.layers).index(layer)], TemporalGate)
        return torch.cat(self._outputs(network, features, gates), dim=1).expand(-1, 2, -1).numpy()

    def attention(self, features: np.ndarray) -> Attention:
        network = self.private_copy()
        gates = _parts(network, ChannelGate)
        tokens = [part for head in _parts(network, CMCD) for part in (head.query, head.key)]
        outputs = self._outputs(network, features, [*gates, *tokens])
        weights = {
            name: output.mean(dim=0).reshape(2, -1).numpy()
            for name, output in zip(sorted(self.layers), outputs[: len(gates)], strict=False)
        }
        sensors = network.branch_sensors if isinstance(network, DualBranch) else ()
        if not tokens:
            return Attention(weights, None, sensors)
        query, key = outputs[-2:]
        matrix = (query @ key.mT / math.sqrt(key.shape[-1])).softmax(dim=2)
        return Attention(weights, matrix.mean(dim=0).numpy(), sensors)

    def _batches(self, features: np.ndarray) -> Iterator[torch.Tensor]:
        return (batch.to(self.device) for batch in torch.from_numpy(features).split(self.batch))

    def _outputs(
        self, network: Any, features: np.ndarray, modules: Sequence[nn.Module]
    ) -> list[torch.Tensor]:
        """Each module's output for all of ``features``."""
        batches = []
        with _latest_outputs(modules) as latest, torch.no_grad():
            for batch in self._batches(features):
                network(batch)
                batches.append([output.cpu() for output in latest])
        return [torch.cat(outputs) for outputs in zip(*batches, strict=True)]


def _parts(network: nn.Module, *kinds: type) -> list[Any]:
    return [part for part in network.modules() if isinstance(part, kinds)]


@contextmanager
def _latest_outputs(modules: Sequence[nn.Module]) -> Iterator[list[Any]]:
    """A list that always holds each module's latest output."""
    kept: list[Any] = [None] * len(modules)
    with ExitStack() as hooks:
        for index, module in enumerate(modules):
            hook = module.register_forward_hook(
                lambda _, x, out, at=index: kept.__setitem__(at, out.detach())
            )
            hooks.enter_context(hook)
        yield kept

"""Every kind of map behind one function, `make_map`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from diag_core.errors import CrankscopeError, suggest
from diag_core.explain.attention import temporal_weights
from diag_core.explain.case import Case
from diag_core.explain.layers import Layer, layers_of, onto_input, private_copy
from diag_core.explain.regions import Region
from diag_core.explain.shares import Share, share_out
from diag_core.explain.swapping import Swap
from diag_core.models.attention import TemporalGate
from diag_core.models.network import Model, Network

METHODS = {
    "layercam": "LayerCAM",
    "gradcam": "Grad-CAM",
    "integrated-gradients": "Integrated gradients",
    "attention": "Temporal attention",
    "occlusion": "Occlusion",
}
LAYERED = ("layercam", "gradcam", "attention")
"""The methods that look at one layer."""
SMOOTHING_CYCLES = 5 / 720
"""Integrated gradients swing with the signal, so they are averaged over this part of a cycle."""


@dataclass(frozen=True, eq=False)
class Map:
    case: Case
    method: str
    layer: str | None
    index: np.ndarray
    """(window,), rising: which of the case's windows were mapped."""
    values: np.ndarray
    """(window, sensor, point), or (window, sensor, mel band, frame) for a model of time windows, with one
    frame for occlusion. Each window sums to 1, or is empty."""
    reach: float
    """How many points to either side each position sees."""

    @property
    def title(self) -> str:
        return METHODS[self.method]

    @property
    def empty(self) -> bool:
        return not self.values.any()

    @cached_property
    def profile(self) -> np.ndarray:
        """(window, sensor, position): by point of the cycle, or by mel band."""
        return self.values if self.values.ndim == 3 else self.values.sum(axis=3)

    @cached_property
    def shares(self) -> list[Share]:
        """Of every region, the largest first."""
        regions = self.case.regions(self.reach)
        sums = [self.profile[:, region.sensor, region.positions].sum(axis=1) for region in regions]
        return share_out(regions, np.column_stack(sums), self.case.evidence_for)

    def share_of(self, region: Region) -> float:
        """The part of the map in any region."""
        return float(self.profile[:, region.sensor, region.positions].sum() / (self.profile.sum() or 1))


def methods_for(model: Model) -> list[str]:
    """The methods that suit a model, its usual one first."""
    if not (isinstance(model, Network) and layers_of(model)):
        return ["occlusion"]
    gated = any(isinstance(part, TemporalGate) for part in model.modules())
    return [name for name in METHODS if name != "attention" or gated]


def settle_choice(model: Model, method: str | None, layer: str | None) -> tuple[str, str | None]:
    """The method and its layer, with the usual ones for None. A method that has no layers gets None."""
    methods = methods_for(model)
    method = (method or methods[0]).lower()
    if method not in methods:
        cause = (
            f"{METHODS[method]} does not suit this model"
            if method in METHODS
            else f"there is no method '{method}'"
        )
        raise CrankscopeError(cause, suggest(method, methods))
    if method not in LAYERED:
        return method, None
    layers = list(layers_of(model))
    if layer and layer not in layers:
        raise CrankscopeError(f"the model has no layer '{layer}'", f"Use one of: {', '.join(layers)}")
    return method, layer or layers[0]


def make_map(swap: Swap, method: str, layer: str | None) -> Map:
    """The map of every window, or of the swap's own where the method needs stand-ins."""
    case = swap.case
    if method in LAYERED:
        index = np.arange(len(case))
        values, reach = _at_layer(case, method, str(layer))
    else:
        values, reach = _occlusion(swap) if method == "occlusion" else (_integrated(swap), 0.0)
        index = np.unique(swap.index)
        values = np.maximum([values[swap.index == at].mean(axis=0) for at in index], 0)
    total = values.sum(axis=tuple(range(1, values.ndim)), keepdims=True)
    return Map(case, method, layer, index, values / np.where(total > 0, total, 1), reach)


def _at_layer(case: Case, method: str, name: str) -> tuple[np.ndarray, float]:
    from diag_core.explain import gradients

    model = private_copy(case.checkpoint.model, case.device)
    layer: Layer = layers_of(model)[name]
    features = case.features(case.windows.signals, np.arange(len(case)))
    if method == "attention":
        values = temporal_weights(model, features, case.device, name)
    else:
        label, rivals = case.contrast
        score = gradients.log_odds(model, label, rivals if case.against else None)
        compute = gradients.layer_cam if method == "layercam" else gradients.grad_cam
        values = compute(model, score, features, layer)
    if not case.spec.in_angle:
        return values, 0.0
    values = onto_input(values, layer, case.spec.points)
    return (values.sum(axis=1, keepdims=True) if len(case.channels) == 1 else values), layer.field / 2


def _integrated(swap: Swap) -> np.ndarray:
    from diag_core.explain import gradients

    case = swap.case
    model = private_copy(case.checkpoint.model, case.device)
    score = gradients.log_odds(model, *case.contrast)
    own, baselines = (case.features(signals, swap.index) for signals in (swap.own, swap.stand_ins))
    values = gradients.integrated_gradients(model, score, own, baselines)
    if not case.spec.in_angle:
        return values[:, None]
    return ndimage.uniform_filter1d(values, round(SMOOTHING_CYCLES * case.spec.points) | 1, mode="wrap")


def _occlusion(swap: Swap) -> tuple[np.ndarray, float]:
    """Captum slides a window of two cells over a mask of what is kept, so that any model can be scored."""
    from captum.attr import Occlusion

    cell = swap.cell
    shape = (len(swap.own), swap.grid[0], int(cell[-1]) + 1)

    def score(kept: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(-swap.falls(1 - kept.numpy().reshape(-1, *shape)[..., cell])).flatten()

    falls = (
        Occlusion(score).attribute(torch.ones(shape), (1, 2), perturbations_per_eval=16).numpy()[..., cell]
    )
    return (falls, len(cell) / shape[2] / 2) if swap.case.spec.in_angle else (falls[..., None], 0.0)

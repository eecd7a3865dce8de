"""What can be seen inside a model. `probe_of` is the one place that tells a network from any other estimator."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Attention:
    """A network's own attention, averaged over a record's cycles. It is the same for every class."""

    channel_weights: dict[str, np.ndarray]
    """MCAM's weights by block, (branch, channel), from 0 to 1."""
    matrix: np.ndarray | None
    """CMCD's (query, key) matrix, with a token for each class. The mean of its rows is the class probabilities."""
    branch_sensors: tuple[slice, ...] = ()
    """The sensors that each branch takes."""


class Probe:
    """A view of an estimator that can only be scored. `NetworkProbe` adds layers, gradients and attention."""

    methods: tuple[str, ...] = ("occlusion",)
    """The map methods that suit the estimator, the default first."""
    layers: tuple[str, ...] = ()
    """The layers that can be mapped, the default first."""
    has_attention = False

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def randomised(self) -> Any | None:
        """A copy of the estimator with each weight array shuffled, or None if it has no such arrays."""
        generator, shuffled = np.random.default_rng(0), copy.copy(self.estimator)
        weights = {
            name: generator.permuted(values)
            for name, values in vars(shuffled).items()
            if isinstance(values, np.ndarray) and values.ndim > 1
        }
        vars(shuffled).update(weights)
        return shuffled if weights else None

    def layer_map(
        self,
        method: str,
        layer: str,
        features: np.ndarray,
        points: int,
        target: int,
        against: list[int] | None,
    ) -> tuple[np.ndarray, float]:
        """A map at one of `layers`, laid out like `Map.values`, and half its receptive field in points."""
        raise NotImplementedError

    def integrated_gradients(
        self, features: np.ndarray, baselines: np.ndarray, target: int, against: list[int] | None = None
    ) -> np.ndarray:
        """Signed, in the shape of ``features``. A window's sum is its log-odds less those of its baseline."""
        raise NotImplementedError

    def by_point(self, values: np.ndarray, points: int) -> np.ndarray:
        """(window, sensor, point), from amounts that are laid out like the features of cycles."""
        raise NotImplementedError

    def attention(self, features: np.ndarray) -> Attention:
        return Attention({}, None)


def probe_of(estimator: Any, device: str) -> Probe:
    """PyTorch is imported only for an estimator that is one of its modules."""
    if not hasattr(estimator, "register_forward_hook"):
        return Probe(estimator)
    from diag_core.explain.networks import NetworkProbe

    return NetworkProbe(estimator, device)

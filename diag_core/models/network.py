"""The base of every PyTorch model: how it is run, stored and exported."""

import copy
import logging
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from diag_core.models.devices import Device, memory_errors, pick_device
from diag_core.models.estimator import Estimator, require
from diag_core.models.fused import is_built_in, plain_layers, unobserved
from diag_core.models.threads import parallel_map, task_parallelism

if TYPE_CHECKING:
    import onnx

BATCH_VALUES = {"cpu": 16 * 10_240, "cuda": 512 * 10_240, "mps": 128 * 10_240}
"""Feature values in a batch (a cycle of two sensors has 10,240). A CPU's batch is small, to stay in its cache."""


class Network(nn.Module, Estimator):
    """Takes a batch of features and returns (batch, class) log-probabilities.

    A subclass defines its layers and ``forward``, and needs nothing else.
    """

    def adapt(self, features: torch.Tensor) -> None:
        """Learn any scaling from the training features, before the first step."""

    def adapt_to_classes(self, features: torch.Tensor, labels: torch.Tensor) -> None:
        """`adapt`, for a network whose scaling needs the training labels too."""
        self.adapt(features)

    @property
    def decider(self) -> nn.Module:
        """The last stage. What goes into it is the network's representation of a window."""
        return list(self.children())[-1]

    def predict_log_proba(self, features: np.ndarray, device: Device = "cpu") -> np.ndarray:
        device = pick_device(device)
        self.to(device).eval()
        size = max(1, BATCH_VALUES[device.type] // math.prod(features.shape[1:]))
        with torch.no_grad(), memory_errors(device):
            return torch.cat(_run_batches(self, torch.from_numpy(features).split(size), device)).cpu().numpy()

    def last_stage_input(self, features: np.ndarray, device: Device = "cpu") -> np.ndarray:
        given: list[torch.Tensor] = []

        def keep(module: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
            given.append(torch.cat([tensor.flatten(1) for tensor in inputs], dim=1).cpu())

        private = copy.deepcopy(self)  # a hook on the model itself would also catch other threads' calls
        private.decider.register_forward_pre_hook(keep)
        private.predict_log_proba(features, device)
        return torch.cat(given).numpy()

    def count_parameters(self) -> int:
        return sum(weights.numel() for weights in self.parameters())

    def dump_state(self) -> bytes:
        from safetensors.torch import save

        return save({name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()})

    def restore_state(self, state: bytes) -> None:
        from safetensors.torch import load

        tensors = load(state)
        require(not any(tensor.isnan().any() for tensor in tensors.values()), "weights")
        self.eval().load_state_dict(tensors)

    def onnx_graph(self, example: np.ndarray) -> "onnx.ModelProto":
        whole = nn.Sequential(self, nn.Softmax(dim=1)).cpu().eval()
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with plain_layers(), warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                whole,
                (torch.from_numpy(example[:2]),),
                input_names=["features"],
                output_names=["probabilities"],
                dynamic_shapes=({0: "window"},),
                verbose=False,
            )
        assert program
        return program.model_proto


def _run_batches(model: Network, batches: Sequence[torch.Tensor], device: torch.device) -> list[torch.Tensor]:
    if device.type == "cuda":  # from pinned memory, a batch is sent while the card works on the one before
        return [model(batch.pin_memory().to(device, non_blocking=True)) for batch in batches]
    if device.type != "cpu" or not is_built_in(model):
        return [model(batch.to(device)) for batch in batches]
    with task_parallelism():
        return parallel_map(model, batches) if unobserved(batches[0], model) else list(map(model, batches))


class MelNetwork(Network):
    """A network on (batch, band, frame). It standardises each band by the training part's statistics."""

    classifier: nn.Sequential
    band_mean: torch.Tensor
    band_spread: torch.Tensor

    def __init__(self, bands: int, width: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.spectrogram = nn.Identity()
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, classes))
        self.register_buffer("band_mean", torch.zeros(bands, 1))
        self.register_buffer("band_spread", torch.ones(bands, 1))

    def adapt(self, features: torch.Tensor) -> None:
        spread, mean = torch.std_mean(features, dim=(0, 2))
        self.band_mean.copy_(mean[:, None])
        # A band that is empty in training must not blow up on a record that has something there.
        self.band_spread.copy_(spread[:, None].clamp(min=0.01))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.encode(self.standardised(features))).log_softmax(dim=1)

    def standardised(self, features: torch.Tensor) -> torch.Tensor:
        return (self.spectrogram(features) - self.band_mean) / self.band_spread

    def encode(self, standardised: torch.Tensor) -> torch.Tensor:
        """(batch, width), for the dense classifier."""
        raise NotImplementedError

    @property
    def decider(self) -> nn.Module:
        return self.classifier

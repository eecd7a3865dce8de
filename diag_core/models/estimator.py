"""What a `Model` needs of the classifier inside it, whether that is NumPy, scikit-learn or PyTorch."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

if TYPE_CHECKING:
    import onnx

    from diag_core.datasets.dataset import Dataset
    from diag_core.features.row_store import Rows
    from diag_core.models.devices import Device


class Estimator:
    """Turns each window's features into class probabilities.

    A new model usually subclasses `diag_core.models.network.Network`, which provides all of this.
    """

    state_file: ClassVar[str] = "weights.safetensors"
    """The name under which a checkpoint stores `dump_state`."""
    input_step: ClassVar[str] = ""
    """What `graph_input` does, for the metadata of an exported graph."""
    calibrated_on: int = 0
    """How many held-out acquisitions set the scale of its scores, if it calibrates itself."""
    any_engine: bool = False
    """Whether it rests on features that carry over from one engine to another."""

    def fit_windows(self, features: "Rows", labels: np.ndarray, seed: int, data: "Dataset | None") -> None:
        """Learn in one call. A network has a recipe instead, and `diag_core.training` runs its epochs.

        ``data`` holds the windows' signals and acquisitions, if `ModelSpec.from_signals` asks for them.
        """
        raise NotImplementedError

    def predict_log_proba(self, features: np.ndarray, device: "Device" = "cpu") -> np.ndarray:
        """(window, class): the natural logarithm of each class's probability, before calibration."""
        raise NotImplementedError

    def predict_proba(self, features: np.ndarray, device: "Device" = "cpu") -> np.ndarray:
        """(window, class): each class's probability, before calibration."""
        return np.exp(self.predict_log_proba(features, device))

    def last_stage_input(self, features: np.ndarray, device: "Device" = "cpu") -> np.ndarray:
        """(window, value): the representation from which it decides, for plotting an embedding."""
        raise NotImplementedError

    def lost_sensors(self, features: np.ndarray) -> list[int]:
        """The sensors that hold only noise or silence in one record's windows, and that it leaves out."""
        return []

    def count_parameters(self) -> int:
        raise NotImplementedError

    def dump_state(self) -> bytes:
        """All that it has learnt. Never a pickle."""
        raise NotImplementedError

    def restore_state(self, state: bytes) -> None:
        """Take up what `dump_state` gave. A state that does not fit is a `ValueError` or a `RuntimeError`."""
        raise NotImplementedError

    def graph_input(self, features: np.ndarray) -> np.ndarray:
        """What `onnx_graph` takes for these features."""
        return features

    def onnx_graph(self, example: np.ndarray) -> "onnx.ModelProto":
        """A graph from ``features``, shaped as the `graph_input` ``example``, to ``probabilities``."""
        raise NotImplementedError


def require(condition: object, what: str) -> None:
    """Refuse a stored array that is not as it must be. Loading a checkpoint reports this as damage."""
    if not condition:
        raise ValueError(f"damaged {what}")

"""The default model once it is fitted: plain linear algebra, which needs no PyTorch."""

from typing import TYPE_CHECKING

import numpy as np

from diag_core.models.devices import Device
from diag_core.models.estimator import Estimator, require
from diag_core.models.registry import DEFAULT_MODEL, ModelSpec, Shape, register

if TYPE_CHECKING:
    import onnx

    from diag_core.datasets.dataset import Dataset

SNRS_DB = (None, 30, 20, 11, 3, -3, -9)
"""Each sensor has a discriminant for its clean signal, and one for each of these levels of white noise."""
NEVER = -1e4
"""The score of a class, or of a level of noise, that was not fitted."""
_ARRAYS = ("gate", "weights", "gate_bias", "bias")
_GRAPH = """
<ir_version: 10, opset_import: ["": 18]>
default (float[window, {sensors}, {width}] features) => (float[window, {classes}] probabilities)
<int64[1] class_axis = {{3}}, int64[6] one_more_level = {{0, 0, 0, 0, 0, 1}}>
{{
    gated = Einsum<equation = "bsf,slcf->bslc">(features, gate)
    gate_scores = Add(gated, gate_bias)
    nearness = ReduceMax<keepdims = 0>(gate_scores, class_axis)
    or_lost = Pad(nearness, one_more_level)
    level = ArgMax<axis = 2>(or_lost)
    is_level = Equal(level, levels)
    chosen = Cast<to = 1>(is_level)
    weighted = Einsum<equation = "bsf,slcf->bslc">(features, weights)
    each = Add(weighted, bias)
    scores = Einsum<equation = "bslc,bsl->bc">(each, chosen)
    probabilities = Softmax<axis = 1>(scores)
}}
"""


class GatedDiscriminants(Estimator):
    """Linear discriminants on (window, sensor, feature), one for each sensor and level of noise.

    A sensor's gate picks the level that the window looks most like, or finds the sensor lost. That level's
    discriminant scores the classes, and the sensors' scores add up.
    """

    def __init__(self, shape: Shape, classes: int) -> None:
        sensors, width = shape
        size = sensors, len(SNRS_DB), classes
        self.gate, self.weights = (np.zeros((*size, width), np.float32) for _ in range(2))
        self.gate_bias, self.bias = (np.full(size, NEVER, np.float32) for _ in range(2))

    def fit_windows(
        self, features: np.ndarray, labels: np.ndarray, seed: int, data: "Dataset | None"
    ) -> None:
        from diag_core.models.default.fitting import fit_default

        assert data is not None
        fit_default(self, data, seed)

    def noise_levels(self, features: np.ndarray) -> np.ndarray:
        """(window, sensor): an index into `SNRS_DB`, or one past its end for a sensor that hears nothing."""
        nearness = _affine(features, self.gate, self.gate_bias).max(axis=3)
        return np.pad(nearness, ((0, 0), (0, 0), (0, 1))).argmax(axis=2)

    def last_stage_input(self, features: np.ndarray, device: Device = "cpu") -> np.ndarray:
        chosen = self.noise_levels(features)[..., None] == np.arange(len(SNRS_DB))
        return (_affine(features, self.weights, self.bias) * chosen[..., None]).sum(axis=(1, 2))

    def predict_log_proba(self, features: np.ndarray, device: Device = "cpu") -> np.ndarray:
        from scipy.special import log_softmax

        return log_softmax(self.last_stage_input(features), axis=1)

    def lost_sensors(self, features: np.ndarray) -> list[int]:
        return np.flatnonzero(np.mean(self.noise_levels(features) == len(SNRS_DB), axis=0) >= 0.5).tolist()

    def count_parameters(self) -> int:
        return sum(getattr(self, name).size for name in _ARRAYS)

    def dump_state(self) -> bytes:
        from safetensors.numpy import save

        return save(
            {name: np.asarray(getattr(self, name)) for name in (*_ARRAYS, "calibrated_on", "any_engine")}
        )

    def restore_state(self, state: bytes) -> None:
        from safetensors.numpy import load

        stored = load(state)
        for name in _ARRAYS:
            require(stored[name].shape == getattr(self, name).shape and np.isfinite(stored[name]).all(), name)
            setattr(self, name, stored[name])
        self.calibrated_on, self.any_engine = int(stored["calibrated_on"]), bool(stored["any_engine"])

    def onnx_graph(self, example: np.ndarray) -> "onnx.ModelProto":
        from onnx import numpy_helper, parser

        sensors, levels, classes, width = self.weights.shape
        model = parser.parse_model(_GRAPH.format(sensors=sensors, width=width, classes=classes))
        arrays = {name: getattr(self, name) for name in _ARRAYS} | {
            "levels": np.arange(levels, dtype=np.int64)
        }
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
        return model


def _affine(features: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """(window, sensor, level, class), from ``weights`` (sensor, level, class, feature)."""
    products = features.swapaxes(0, 1) @ weights.reshape(len(weights), -1, weights.shape[-1]).mT
    return products.swapaxes(0, 1).reshape(len(features), *bias.shape) + bias


register(
    ModelSpec(
        DEFAULT_MODEL,
        "Default",
        "Made to hold on the next recording; any sensors, with or without a crank signal",
        "any",
        GatedDiscriminants,
        None,
        from_signals=True,
        one_class=True,
    )
)

"""The default model once it is fitted: plain NumPy, which needs neither PyTorch nor scikit-learn."""

from typing import TYPE_CHECKING

import numpy as np

from diag_core.models.default.forest import Forest, forest_graph
from diag_core.models.devices import Device
from diag_core.models.estimator import Estimator, require
from diag_core.models.registry import DEFAULT_MODEL, ModelSpec, Shape, register

if TYPE_CHECKING:
    import onnx

    from diag_core.datasets.dataset import Dataset
    from diag_core.features.row_store import Rows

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
    scores0 = Einsum<equation = "bslc,bsl->bc">(each, chosen){forests}
    probabilities = Softmax<axis = 1>(scores{count})
}}
"""
_WITH_FOREST = """
    {name}sensor = Constant<value_int = {sensor}>()
    {name}input = Gather<axis = 1>(features, {name}sensor){forest}
    {name}chosen = Gather<axis = 1>(chosen, {name}sensor)
    {name}added = Einsum<equation = "bc,bl,l->bc">({name}scores, {name}chosen, tree_scales)
    scores{next} = Add(scores{sensor}, {name}added)"""


class GatedDiscriminants(Estimator):
    """Linear discriminants on (window, sensor, feature), one for each sensor and level of noise.

    A sensor's gate picks the level that the window looks most like, or finds the sensor lost. That level's
    discriminant scores the classes, and the sensors' scores add up. Where `forests` has one for each sensor, its
    scores are added on clean windows, times `tree_scale`.
    """

    def __init__(self, shape: Shape, classes: int) -> None:
        sensors, width = shape
        size = sensors, len(SNRS_DB), classes
        self.gate, self.weights = (np.zeros((*size, width), np.float32) for _ in range(2))
        self.gate_bias, self.bias = (np.full(size, NEVER, np.float32) for _ in range(2))
        self.forests: list[Forest] = []
        self.tree_scale = 0.0

    def fit_windows(self, features: "Rows", labels: np.ndarray, seed: int, data: "Dataset | None") -> None:
        from diag_core.models.default.fitting import fit_default

        assert data is not None
        fit_default(self, features, data, seed)

    def noise_levels(self, features: np.ndarray) -> np.ndarray:
        """(window, sensor): an index into `SNRS_DB`, or one past its end for a sensor that hears nothing."""
        nearness = _affine(features, self.gate, self.gate_bias).max(axis=3)
        return np.pad(nearness, ((0, 0), (0, 0), (0, 1))).argmax(axis=2)

    def last_stage_input(self, features: np.ndarray, device: Device = "cpu") -> np.ndarray:
        chosen = self.noise_levels(features)[..., None] == np.arange(len(SNRS_DB))
        scores = (_affine(features, self.weights, self.bias) * chosen[..., None]).sum(axis=(1, 2))
        for sensor, forest in enumerate(self.forests):
            scores += self.tree_scale * forest.scores(features[:, sensor]) * chosen[:, sensor, :1]
        return scores

    def predict_log_proba(self, features: np.ndarray, device: Device = "cpu") -> np.ndarray:
        from scipy.special import log_softmax

        return log_softmax(self.last_stage_input(features), axis=1)

    def lost_sensors(self, features: np.ndarray) -> list[int]:
        return np.flatnonzero(np.mean(self.noise_levels(features) == len(SNRS_DB), axis=0) >= 0.5).tolist()

    def count_parameters(self) -> int:
        return sum(getattr(self, name).size for name in _ARRAYS) + sum(len(f.threshold) for f in self.forests)

    def dump_state(self) -> bytes:
        from safetensors.numpy import save

        names = (*_ARRAYS, "calibrated_on", "any_engine", "tree_scale")
        return save({name: np.asarray(getattr(self, name)) for name in names} | self._forest_arrays())

    def restore_state(self, state: bytes) -> None:
        from safetensors.numpy import load

        stored = load(state)
        for name in _ARRAYS:
            require(stored[name].shape == getattr(self, name).shape and np.isfinite(stored[name]).all(), name)
            setattr(self, name, stored[name])
        self.calibrated_on, self.any_engine = int(stored["calibrated_on"]), bool(stored["any_engine"])
        self.tree_scale = float(stored.get("tree_scale", 0.0))
        require(0 <= self.tree_scale < np.inf, "trees")
        sensors, _, classes, width = self.weights.shape
        self.forests = [
            Forest.from_arrays(stored, _prefix(sensor), width, classes)
            for sensor in range(sensors if self.tree_scale else 0)
        ]

    def onnx_graph(self, example: np.ndarray) -> "onnx.ModelProto":
        from onnx import numpy_helper, parser

        sensors, levels, classes, width = self.weights.shape
        forests = "".join(
            _WITH_FOREST.format(name=_prefix(at), sensor=at, next=at + 1, forest=forest_graph(_prefix(at)))
            for at in range(len(self.forests))
        )
        model = parser.parse_model(
            _GRAPH.format(
                sensors=sensors, width=width, classes=classes, forests=forests, count=len(self.forests)
            )
        )
        arrays = {name: getattr(self, name) for name in _ARRAYS} | self._forest_arrays()
        arrays["levels"] = np.arange(levels, dtype=np.int64)
        if self.forests:
            arrays["tree_scales"] = np.float32(self.tree_scale) * (arrays["levels"] == 0)
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
        return model

    def _forest_arrays(self) -> dict[str, np.ndarray]:
        each = (forest.to_arrays(_prefix(sensor)) for sensor, forest in enumerate(self.forests))
        return {name: array for arrays in each for name, array in arrays.items()}


def _prefix(sensor: int) -> str:
    return f"forest{sensor}_"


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

"""The BiGRUT paper's six classical comparisons, with the settings of its Table 1. It does not give their
features or its search ranges: those are our reading."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.models.devices import Device
from diag_core.models.estimator import Estimator, require
from diag_core.models.registry import ModelSpec, Shape, register

if TYPE_CHECKING:
    import onnx
    from sklearn.pipeline import Pipeline

    from diag_core.datasets.dataset import Dataset
    from diag_core.features.row_store import Rows

_TREE_TYPE = "sklearn.tree._tree.Tree"
"""The one type that these classifiers hold beyond those that skops trusts by itself."""


def band_statistics(features: np.ndarray) -> np.ndarray:
    """(window, 2 × band): the mean and the standard deviation over time of each band of a log-mel."""
    return np.concatenate([features.mean(axis=2), features.std(axis=2)], axis=1, dtype=float)


@dataclass(eq=False)
class PipelineEstimator(Estimator):
    """A scikit-learn pipeline on the `band_statistics` of each window."""

    pipeline: "Pipeline"
    shape: Shape
    classes: int

    state_file = "pipeline.skops"
    input_step = "Then take each band's mean over frames, followed by each band's standard deviation."

    def fit_windows(self, features: "Rows", labels: np.ndarray, seed: int, data: "Dataset | None") -> None:
        from sklearn.exceptions import ConvergenceWarning

        from diag_core.features.row_store import chunks_of

        settings = self.pipeline[-1].get_params()
        if "random_state" in settings:
            self.pipeline[-1].set_params(random_state=seed)
        if "n_neighbors" in settings:
            self.pipeline[-1].set_params(n_neighbors=min(settings["n_neighbors"], len(labels)))
        # The number of iterations is part of the published recipe.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.pipeline.fit(np.concatenate(list(map(band_statistics, chunks_of(features)))), labels)

    def predict_proba(self, features: np.ndarray, device: Device = "cpu") -> np.ndarray:
        """An SVC has no probabilities of its own, and gives the softmax of its margins."""
        from scipy.special import softmax

        statistics = band_statistics(features)
        if hasattr(self.pipeline, "predict_proba"):
            taught = self.pipeline.predict_proba(statistics)
        else:
            margins = self.pipeline.decision_function(statistics)
            taught = softmax(margins if margins.ndim == 2 else np.outer(margins, [0, 1]), axis=1)
        probabilities = np.zeros((len(features), self.classes), np.float32)
        probabilities[:, self.pipeline.classes_] = taught
        return probabilities

    def predict_log_proba(self, features: np.ndarray, device: Device = "cpu") -> np.ndarray:
        """A tree's probability of 0 counts as 1e-6, so that one window cannot outvote all the others."""
        return np.log(self.predict_proba(features).clip(1e-6))

    def last_stage_input(self, features: np.ndarray, device: Device = "cpu") -> np.ndarray:
        return band_statistics(features)

    def count_parameters(self) -> int:
        """Weights, tree nodes or stored values, whichever the classifier keeps."""
        fitted = self.pipeline[-1]
        if trees := list(_trees(fitted)):
            return sum(tree.node_count for tree in trees)
        if hasattr(fitted, "coefs_"):
            return sum(weights.size for weights in (*fitted.coefs_, *fitted.intercepts_))
        return fitted.n_features_in_ * getattr(
            fitted, "n_samples_fit_", len(getattr(fitted, "support_", [0]))
        )

    def dump_state(self) -> bytes:
        from skops.io import dumps

        return dumps(self.pipeline)

    def restore_state(self, state: bytes) -> None:
        from skops.io import loads

        stored = loads(state, trusted=[_TREE_TYPE])
        require([type(step) for step in stored] == [type(step) for step in self.pipeline], "pipeline")
        _check_indices(stored[-1], 2 * self.shape[0])
        self.pipeline = stored
        require(np.isfinite(self.predict_proba(np.zeros((1, *self.shape)))).all(), "classifier")

    def graph_input(self, features: np.ndarray) -> np.ndarray:
        return band_statistics(features).astype(np.float32)

    def onnx_graph(self, example: np.ndarray) -> "onnx.ModelProto":
        from skl2onnx import to_onnx
        from skl2onnx.common.data_types import FloatTensorType

        if not hasattr(self.pipeline, "predict_proba"):
            raise CrankscopeError(
                "this classifier gives no probabilities, so it cannot be exported", "Export another model"
            )
        return to_onnx(
            self.pipeline,
            initial_types=[("features", FloatTensorType([None, example.shape[1]]))],
            options={"zipmap": False},
        )


def _trees(fitted: Any) -> Iterator[Any]:
    """Every decision tree in a classifier or an ensemble."""
    if hasattr(fitted, "tree_"):
        yield fitted.tree_
    for member in np.array(getattr(fitted, "estimators_", []), dtype=object).ravel():
        yield from _trees(member)


def _check_indices(fitted: Any, features: int) -> None:
    """Compiled trees and libsvm follow stored indices unchecked, so a damaged one would end the process."""
    classes = len(fitted.classes_)
    for tree in _trees(fitted):
        require(0 < tree.node_count <= tree.capacity and tree.value.size, "tree")
        splits = np.flatnonzero(tree.children_left != -1)
        children = np.array([tree.children_left[splits], tree.children_right[splits]])
        require(np.all((splits < children) & (children < tree.node_count)), "tree")
        require(np.isin(tree.feature[splits], range(features)).all(), "tree")
    if hasattr(fitted, "init_"):  # gradient boosting: each stage has a tree a class, or one for two classes
        require(not hasattr(fitted.init_, "tree_") and len(fitted.init_.classes_) == classes, "ensemble")
        require(fitted.estimators_.shape[1:] == (classes if classes > 2 else 1,), "ensemble")
    if hasattr(fitted, "support_"):
        vectors = len(fitted.support_)
        require(fitted.support_vectors_.shape == (vectors, features), "support vectors")
        require(len(fitted.n_support_) == classes and fitted.n_support_.min() >= 0, "support vectors")
        require(fitted._dual_coef_.shape == (classes - 1, vectors), "support vectors")
        require(len(fitted._intercept_) == classes * (classes - 1) // 2, "support vectors")


def _build(classifier: str, scaler: str | None, shape: Shape, classes: int, **settings: Any) -> Estimator:
    """Classes are given by name, so that listing the models does not import scikit-learn."""
    from sklearn.pipeline import make_pipeline

    scaling = [resolve_name(f"sklearn.preprocessing.{scaler}")()] if scaler else []
    pipeline = make_pipeline(*scaling, resolve_name(f"sklearn.{classifier}")(**settings))
    return PipelineEstimator(pipeline, shape, classes)


def _register(
    name: str, title: str, classifier: str, scaler: str | None, space: dict[str, Any], **settings: Any
) -> None:
    build = partial(_build, classifier, scaler, **settings)
    register(
        ModelSpec(name, title, f"{title} on the log-mel's statistics", "log-mel", build, None, space=space)
    )


_TREE = {"max_depth": [4, 8, 10, None], "min_samples_split": [2, 5, 10], "min_samples_leaf": [1, 2, 5]}
_TREES = _TREE | {"n_estimators": [32, 64, 128]}

_register(
    "svc", "SVC", "svm.SVC", "RobustScaler", {"C": (0.01, 100.0), "kernel": ["linear", "rbf"]},
    C=2.4, kernel="linear",
)  # fmt: skip
_register(
    "random-forest", "Random forest", "ensemble.RandomForestClassifier", "StandardScaler", _TREES,
    n_estimators=64, max_features="log2", max_depth=10, min_samples_split=5, min_samples_leaf=5, bootstrap=False,
)  # fmt: skip
_register(
    "gradient-boosting", "Gradient boosting", "ensemble.GradientBoostingClassifier", "RobustScaler",
    _TREES | {"learning_rate": (0.001, 0.3)},
    n_estimators=64, learning_rate=0.001, max_depth=8, min_samples_split=5, min_samples_leaf=5, subsample=0.9,
)  # fmt: skip
_register(
    "decision-tree", "Decision tree", "tree.DecisionTreeClassifier", None, _TREE | {"criterion": ["gini", "entropy"]},
    criterion="entropy", min_samples_split=5, min_samples_leaf=2,
)  # fmt: skip
_register(
    "knn", "k-NN", "neighbors.KNeighborsClassifier", None, {"n_neighbors": [1, 3, 5, 9], "p": [1, 2]},
    n_neighbors=5, p=1, weights="distance", algorithm="brute",
)  # fmt: skip
_register(
    "mlp", "MLP", "neural_network.MLPClassifier", "RobustScaler",
    {"alpha": (1e-5, 0.1), "activation": ["logistic", "relu", "tanh"]},
    hidden_layer_sizes=(64, 32), activation="logistic", solver="lbfgs", alpha=0.001, max_iter=1000,
)  # fmt: skip

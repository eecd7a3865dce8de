"""The BiGRUT paper's six classical comparisons, with the settings of its Table 1. It does not give their
features or its search ranges: those are our reading."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

from diag_core.models.classical import Classical
from diag_core.models.registry import ModelSpec, Shape, register


def _build(classifier: str, scaler: str | None, shape: Shape, classes: int, **settings: Any) -> Classical:
    """Classes are given by name, so that listing the models does not import scikit-learn."""
    from sklearn.pipeline import make_pipeline

    scaling = [resolve_name(f"sklearn.preprocessing.{scaler}")()] if scaler else []
    return Classical(make_pipeline(*scaling, resolve_name(f"sklearn.{classifier}")(**settings)), classes)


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

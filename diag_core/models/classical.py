"""A scikit-learn classifier behind the same features and answers as a log-mel network."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline


def band_statistics(features: np.ndarray) -> np.ndarray:
    """(window, 2 × band): the mean and the standard deviation over time of each band of a log-mel."""
    return np.concatenate([features.mean(axis=2), features.std(axis=2)], axis=1, dtype=float)


@dataclass(eq=False)
class Classical:
    pipeline: "Pipeline"
    classes: int

    def fit(self, features: np.ndarray, labels: np.ndarray, seed: int) -> None:
        from sklearn.exceptions import ConvergenceWarning

        settings = self.pipeline[-1].get_params()
        if "random_state" in settings:
            self.pipeline[-1].set_params(random_state=seed)
        if "n_neighbors" in settings:
            self.pipeline[-1].set_params(n_neighbors=min(settings["n_neighbors"], len(labels)))
        # The number of iterations is part of the published recipe.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.pipeline.fit(band_statistics(features), labels)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """(window, class). An SVC has none of its own, and gives the softmax of its margins."""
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

    @property
    def parameters(self) -> int:
        """Weights, tree nodes or stored values, whichever the classifier keeps."""
        fitted = self.pipeline[-1]
        trees = np.array(getattr(fitted, "estimators_", [fitted]), dtype=object).ravel()
        if hasattr(trees[0], "tree_"):
            return sum(tree.tree_.node_count for tree in trees)
        if hasattr(fitted, "coefs_"):
            return sum(weights.size for weights in (*fitted.coefs_, *fitted.intercepts_))
        return fitted.n_features_in_ * getattr(
            fitted, "n_samples_fit_", len(getattr(fitted, "support_", [0]))
        )

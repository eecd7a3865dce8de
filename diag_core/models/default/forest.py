"""Extra trees (Geurts et al., 2006) as plain arrays, so that only their training needs scikit-learn."""

from dataclasses import dataclass, fields

import numpy as np

from diag_core.models.estimator import require

MOST_DEPTH = 24
"""Of a tree. An exported graph has this many steps."""
SMOOTHING = 0.02
"""Added to each class's share of the votes, so that no class is ruled out by a few hundred trees."""


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all its trees, end to end. A leaf is its own child on both sides."""

    roots: np.ndarray
    """(tree,)"""
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    """Each (node,). A window goes left if its feature is at most the threshold."""
    shares: np.ndarray
    """(node, class): of the training windows that reached it."""

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray, trees: int, seed: int) -> "Forest":
        """From (window, feature). Its classes are the distinct ``labels``, in order."""
        from sklearn.ensemble import ExtraTreesClassifier

        fitted = ExtraTreesClassifier(trees, max_depth=MOST_DEPTH, random_state=seed).fit(features, labels)
        grown = [one.tree_ for one in fitted.estimators_]
        counts = [tree.node_count for tree in grown]
        roots = np.cumsum([0, *counts[:-1]])
        feature, threshold, left, right, shares = (
            np.concatenate([getattr(tree, name) for tree in grown])
            for name in ("feature", "threshold", "children_left", "children_right", "value")
        )
        left, right = (
            np.where(side < 0, np.arange(len(side)), side + roots.repeat(counts)) for side in (left, right)
        )
        roots, feature, left, right = (one.astype(np.int32) for one in (roots, feature.clip(0), left, right))
        return cls(roots, feature, threshold.astype(np.float32), left, right, shares[:, 0].astype(np.float32))

    @classmethod
    def from_arrays(cls, stored: dict[str, np.ndarray], prefix: str, width: int, classes: int) -> "Forest":
        """From `to_arrays`, for ``width`` features. Arrays that could lead outside the forest are refused."""
        found = cls(*(stored[prefix + one.name] for one in fields(cls)))
        nodes = len(found.shares)
        require(found.shares.shape == (nodes, classes) and found.roots.ndim == 1, "trees")
        require(
            all(one.shape == (nodes,) for one in (found.feature, found.threshold, found.left, found.right)),
            "trees",
        )
        for indices, stop in (
            (found.roots, nodes),
            (found.left, nodes),
            (found.right, nodes),
            (found.feature, width),
        ):
            require(indices.dtype == np.int32 and 0 <= indices.min() <= indices.max() < stop, "trees")
        require(
            np.isfinite(found.threshold).all() and 0 <= found.shares.min() <= found.shares.max() <= 1, "trees"
        )
        return found

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        return {prefix + one.name: np.ascontiguousarray(getattr(self, one.name)) for one in fields(self)}

    def scores(self, features: np.ndarray) -> np.ndarray:
        """(window, class): the logarithm of each class's mean share in the leaves that ``features`` reach."""
        node = np.tile(self.roots, (len(features), 1))
        for _ in range(MOST_DEPTH):
            below = np.take_along_axis(features, self.feature[node], axis=1) <= self.threshold[node]
            node = np.where(below, self.left[node], self.right[node])
        return np.log(self.shares[node].mean(axis=1) + SMOOTHING)


def forest_graph(name: str) -> str:
    """`Forest.scores` in ONNX's text format, from ``{name}input`` to ``{name}scores``.

    It expects the arrays of ``to_arrays(name)``.
    """
    steps = "".join(
        f"""
    @f{step} = Gather(@feature, @node{step})
    @x{step} = GatherElements<axis = 1>(@input, @f{step})
    @t{step} = Gather(@threshold, @node{step})
    @below{step} = LessOrEqual(@x{step}, @t{step})
    @l{step} = Gather(@left, @node{step})
    @r{step} = Gather(@right, @node{step})
    @node{step + 1} = Where(@below{step}, @l{step}, @r{step})"""
        for step in range(MOST_DEPTH)
    )
    return f"""
    @one = Constant<value_ints = [1]>()
    @windows = Shape<end = 1>(@input)
    @size = Concat<axis = 0>(@windows, @one)
    @node0 = Expand(@roots, @size){steps}
    @leaves = Gather(@shares, @node{MOST_DEPTH})
    @mean = ReduceMean<keepdims = 0>(@leaves, @one)
    @smoothing = Constant<value_float = {SMOOTHING}>()
    @smoothed = Add(@mean, @smoothing)
    @scores = Log(@smoothed)""".replace("@", name)

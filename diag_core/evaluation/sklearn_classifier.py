"""Any registered model as a scikit-learn classifier of whole records."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from diag_core.datasets import Entry
from diag_core.datasets.sources import Source
from diag_core.engine import Rig
from diag_core.evaluation.experiment import fit_without_test
from diag_core.evaluation.options import TrainOptions
from diag_core.records import Record, read_record

Records = Sequence[Record | str | Path]


class CrankscopeClassifier(ClassifierMixin, BaseEstimator):
    """A model with its feature extractor, for scikit-learn's cross-validation and parameter searches.

    A sample is a whole record, so the windows of one file never fall on both sides of a split. Where several
    files come from one acquisition, split by group. `predict` gives the closest class, and never ``unknown``.

    Parameters
    ----------
    model : str, optional
        A name that ``crankscope models`` lists. By default, the default model.
    rig : Rig or path, optional
        For the samples that are given as files.
    sensor, window_s, rate_hz, epochs, device
        As in `train`.
    random_state : int
        The seed of the fit.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels, in the order of the columns of `predict_proba`.
    model_ : Model
        The fitted model. It was trained on every sample, so it has no held-out scores of its own.

    Examples
    --------
    >>> import crankscope as cs
    >>> import pandas as pd
    >>> from sklearn.model_selection import GroupKFold, cross_val_score
    >>> table = pd.read_csv("demo/manifest.csv")
    >>> files = ["demo/" + name for name in table["file"]]
    >>> classifier = cs.CrankscopeClassifier("knn", rig="rig.toml")
    >>> cross_val_score(classifier, files, table["label"], groups=table["load"], cv=GroupKFold(3)).shape
    (3,)
    """

    def __init__(
        self,
        model: str | None = None,
        *,
        rig: Rig | str | Path | None = None,
        sensor: str | None = None,
        window_s: float | None = None,
        rate_hz: int | None = None,
        epochs: int | None = None,
        device: str = "auto",
        random_state: int = 0,
    ) -> None:
        self.model = model
        self.rig = rig
        self.sensor = sensor
        self.window_s = window_s
        self.rate_hz = rate_hz
        self.epochs = epochs
        self.device = device
        self.random_state = random_state

    def fit(self, X: Records, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on all the records.

        Parameters
        ----------
        X : sequence of Record or path
        y : array-like
            Each record's label.
        groups : array-like, optional
            Each record's acquisition, which the default model calibrates itself on. By default each is its own.
        """
        check_consistent_length(X, y, groups)
        check_classification_targets(labels := column_or_1d(y))
        acquisitions = range(len(labels)) if groups is None else column_or_1d(groups)
        sources = [
            Source((Entry(Path(record.name), record.name, str(label), str(acquisition)),), (record,))
            for record, label, acquisition in zip(self._read(X), labels, acquisitions, strict=True)
        ]
        options = {
            key: value
            for key, value in self.get_params(deep=False).items()
            if key not in ("rig", "random_state")
        }
        self.model_ = fit_without_test(sources, TrainOptions(**options), self.random_state)
        self.classes_ = np.unique(labels)
        return self

    def predict_proba(self, X: Records) -> np.ndarray:
        """(record, class): `Model.predict`'s probabilities. A record that it refuses is an error.

        Parameters
        ----------
        X : sequence of Record or path
        """
        check_is_fitted(self)
        answers = [self.model_.predict(record, device=self.device).probabilities for record in self._read(X)]
        return np.array([[answer.get(str(label), 0.0) for label in self.classes_] for answer in answers])

    def predict(self, X: Records) -> np.ndarray:
        """(record,): the most probable class.

        Parameters
        ----------
        X : sequence of Record or path
        """
        closest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[closest]

    def _read(self, records: Records) -> list[Record]:
        return [one if isinstance(one, Record) else read_record(one, self.rig) for one in records]

"""Windows summed up by acquisition, which is the unit that a next recording differs by."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Acquisitions:
    """One sensor's features. An acquisition that holds two classes has a row for each."""

    means: np.ndarray
    """(row, feature)"""
    labels: np.ndarray
    groups: np.ndarray
    """(row,): equal for rows that must be held out together."""
    within: np.ndarray
    """(feature, feature): the covariance of windows about their own acquisition's mean."""

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> "Acquisitions":
        """From (window, feature), and each window's class and acquisition."""
        keys, row = np.unique(np.c_[groups, labels], axis=0, return_inverse=True)
        means = np.array([features[row == at].mean(axis=0) for at in range(len(keys))])
        scatter = features - means[row]
        return cls(means, keys[:, 1], keys[:, 0], scatter.T @ scatter / max(len(features) - len(keys), 1))

    def only(self, rows: np.ndarray) -> "Acquisitions":
        return replace(self, means=self.means[rows], labels=self.labels[rows], groups=self.groups[rows])

    @cached_property
    def taught(self) -> np.ndarray:
        """The classes that have a row."""
        return np.unique(self.labels)

    @cached_property
    def centres(self) -> np.ndarray:
        """(taught class, feature)"""
        return np.array([self.means[self.labels == label].mean(axis=0) for label in self.taught])

    @cached_property
    def departures(self) -> np.ndarray:
        """(row, feature), scaled so that their outer products sum to the covariance between acquisitions."""
        freedom = max(len(self.means) - len(self.taught), 1)
        return (self.means - self.centres[np.searchsorted(self.taught, self.labels)]) / freedom**0.5

    def folds(self, most: int) -> np.ndarray:
        """(row,): which of at most ``most`` folds holds it out: the first of each class, then the second.

        Campaigns list their conditions in the same order for every class, so a fold tends to hold a whole one out.
        """
        _, first, place = np.unique(self.groups, return_index=True, return_inverse=True)
        labels = self.labels[first]
        return np.array([np.sum(labels[:at] == label) for at, label in enumerate(labels)])[place] % most


def without_gaps(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(row, sensor, feature), in which a lost sensor takes its class's mean, so that it teaches nothing."""
    alive = np.asarray(features.any(axis=2))
    if alive.all():
        return features
    filled = features.copy()
    for sensor in np.flatnonzero(alive.any(axis=0)):
        for label in np.unique(labels[~alive[:, sensor]]):
            own = alive[:, sensor] & (labels == label)
            known = features[own if own.any() else alive[:, sensor], sensor]
            filled[~alive[:, sensor] & (labels == label), sensor] = known.mean(axis=0)
    return filled

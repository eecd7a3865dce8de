"""What a checkpoint remembers of its training records, so that it can tell when a record is like none of them."""

from dataclasses import dataclass, replace

import numpy as np

from diag_core.datasets.dataset import Dataset
from diag_core.datasets.splits import acquisition_groups
from diag_core.features import InputSpec, features
from diag_core.features.envelopes import PATTERN, SPECTRUM
from diag_core.features.extractors import LOWEST_RATE_HZ
from diag_core.features.windows import spread
from diag_core.models.default.acquisitions import without_gaps
from diag_core.models.departures import MEASURES, Sizes, envelope_sizes, order_sizes

UNKNOWN = "unknown"
"""The verdict on a record that is like no class."""
MOST_TRIED = 12
"""Acquisitions that are held out in turn, to see how far a record of a taught class may lie."""
SIGMAS = 3.5
OTHER_LOAD = 1.6
"""How much further a record at an untaught load or speed may lie, in what those change."""
MOST_WINDOWS = {"envelopes": 50, "orders": 8}
"""Of one acquisition, where the model's own features are of another kind."""


@dataclass(frozen=True, eq=False)
class Departure:
    """How far the parts of a record lie from a class, as multiples of the limit beyond which they are unknown."""

    ratios: dict[tuple[int, str], np.ndarray]
    """`Sizes` over their limits, by sensor and measure."""

    @property
    def by_part(self) -> np.ndarray:
        return np.max([ratio.max(axis=1) for ratio in self.ratios.values()], axis=0)

    @property
    def worst(self) -> tuple[int, str]:
        """The sensor and the measure in which the first part lies furthest."""
        return max(self.ratios, key=lambda key: self.ratios[key][0].max())

    @property
    def along(self) -> dict[int, np.ndarray]:
        """(cell,) for each sensor: the first part's largest ratio at each angle. Empty without a known TDC."""
        found: dict[int, np.ndarray] = {}
        for (sensor, _), ratio in self.ratios.items():
            if ratio.shape[1] > 1:
                found[sensor] = np.maximum(found.get(sensor, 0), ratio[0])
        return found


@dataclass(frozen=True, eq=False)
class Reference:
    """The default model's features of each training acquisition, whatever the checkpoint's own model is."""

    means: np.ndarray
    """(row, sensor, feature)"""
    labels: np.ndarray
    origins: np.ndarray
    """(row,): the acquisition's first record, as an index into the scorecard's origins."""
    reach: np.ndarray
    """(sensor, measure): how far held-out acquisitions suggest that a taught record can lie."""
    cylinders: np.ndarray
    any_engine: np.ndarray
    """Whether the model is meant for other engines than it learnt from. Like `cylinders`, a single value."""

    @property
    def in_angle(self) -> bool:
        return self.means.shape[2] == PATTERN + SPECTRUM

    def centre(self, label: int) -> np.ndarray:
        """(sensor, feature)"""
        return self.means[self.labels == label].mean(axis=0)

    def departure(
        self, parts: np.ndarray, label: int, heard: np.ndarray, other_load: bool = False
    ) -> Departure:
        """Of ``parts`` (part, sensor, feature) from the class ``label``, on the sensors that are ``heard``."""
        few = 1 + 0.25 / np.sum(self.labels == label) + 0.25 / (1 + self._freedom)
        ratios = {}
        for sensor in np.flatnonzero(heard).tolist():
            reach = dict(zip(MEASURES, self.reach[sensor], strict=True))
            for name, size in self._sizes(parts[:, sensor], sensor, label).items():
                widened = OTHER_LOAD if other_load and MEASURES[name].with_load else 1
                ratios[sensor, name] = size / max(few * MEASURES[name].least_limit, reach[name]) / widened
            if self.in_angle:  # a changed event also upsets the broad measure beside it, which must not lead
                sharp = np.maximum(ratios[sensor, "event"], ratios[sensor, "burst"]).max(
                    axis=1, keepdims=True
                )
                ratios[sensor, "stroke"] = np.minimum(
                    ratios[sensor, "stroke"], np.where(sharp > 1, 0.9 * sharp, np.inf)
                )
        return Departure(ratios)

    def nearest(self, mean: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """The rows in order of their distance from ``mean`` (sensor, feature).

        A feature weighs as much as it tells the classes apart, so that a like mounting does not make a neighbour.
        """
        within = (self.means - np.array([self.centre(label) for label in self.labels])).var(axis=0)
        total = self.means.var(axis=0) + 1e-6
        weights = (1.01 - within / total) ** 4 / (within + 0.1 * total.mean())
        return np.argsort((weights * (self.means - mean) ** 2)[:, heard].sum(axis=(1, 2)), kind="stable")

    @property
    def _freedom(self) -> int:
        return len(self.labels) - len(np.unique(self.labels))

    def _sizes(self, parts: np.ndarray, sensor: int, label: int) -> Sizes:
        centres = {one: self.centre(one)[sensor] for one in np.unique(self.labels)}
        others = self.means[:, sensor] - np.array([centres[one] for one in self.labels])
        changes = (parts - centres[label]).astype(np.float32)
        if self.in_angle:
            return envelope_sizes(
                changes, centres[label], others, self._freedom, max(self.cylinders.item(), 1)
            )
        return order_sizes(changes, others, self._freedom, self.any_engine.item())

    def with_reach(self) -> "Reference":
        rows = np.flatnonzero(np.bincount(self.labels)[self.labels] > 1)
        if len(rows) < 3:
            return self
        rows = rows[spread(len(rows), MOST_TRIED)]
        sizes = np.zeros((len(rows), *self.reach.shape))
        for at, row in enumerate(rows):
            rest = np.arange(len(self.labels)) != row
            without = replace(self, means=self.means[rest], labels=self.labels[rest])
            for sensor, mean in enumerate(self.means[row]):
                found = without._sizes(mean[None], sensor, self.labels[row])
                sizes[at, sensor] = [np.max(found.get(name, 0)) for name in MEASURES]
        return replace(self, reach=sizes.mean(axis=0) + SIGMAS * sizes.std(axis=0))


def reference_spec(spec: InputSpec) -> InputSpec | None:
    """The default model's input from the same windows as ``spec``. Cycles in relative angle have none."""
    if spec.in_angle:
        return spec.model_copy(update={"kind": "envelopes"}) if spec.absolute else None
    return spec.model_copy(update={"kind": "orders"}) if spec.mel.rate_hz >= LOWEST_RATE_HZ else None


def make_reference(data: Dataset, train: np.ndarray, any_engine: bool) -> Reference | None:
    """From the windows ``train``."""
    spec, train = reference_spec(data.spec), np.sort(train)
    if spec is None:
        return None
    keys, row = np.unique(np.c_[acquisition_groups(data), data.labels][train], axis=0, return_inverse=True)
    means, origins = [], []
    for own in (train[row == at] for at in range(len(keys))):
        some = own[:: -(-len(own) // MOST_WINDOWS[spec.kind])]
        seen = (
            data.features[own]
            if data.spec.tolerant
            else features(data.signals[some], spec, data.timing_of(some))
        )
        means.append(seen.mean(axis=0))
        origins.append(data.origin[own[0]])
    reach, cylinders = np.zeros((len(spec.sensors), len(MEASURES))), round(spec.usual_timing[2])
    given = without_gaps(np.array(means), keys[:, 1]), keys[:, 1].copy(), np.array(origins), reach
    return Reference(*given, np.array([cylinders]), np.array([any_engine])).with_reach()

"""Novelty detection: telling when a record is like none of the classes that a model learnt."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from diag_core.datasets.dataset import Dataset, Origin
from diag_core.datasets.splits import acquisition_groups
from diag_core.features import InputSpec, OperatingPoint, features
from diag_core.features.envelopes import PATTERN, SPECTRUM
from diag_core.features.orders import BASIC, GROUPS
from diag_core.features.row_store import mean_row, subset
from diag_core.features.windows import spread
from diag_core.models.anomaly_statistics import CHANGED_BY_LOAD, STATISTICS, ClassDistribution, Distances
from diag_core.models.default.priors import impute_lost_sensors
from diag_core.models.engines import (
    chained,
    named_engines,
    nearest_running,
    speed_distances,
    timbre_distances_db,
)
from diag_core.models.estimator import require
from diag_core.models.settings import VerdictSettings

FEWEST_HELD_OUT, MOST_HELD_OUT = 3, 12
"""Acquisitions that are held out in turn, to see how far a record of a taught class may lie."""
MOST_CYCLES, MOST_WINDOWS = 50, 8
"""Averaged for one acquisition, where the model's own features are of another kind."""


@dataclass(frozen=True, eq=False)
class AnomalyScore:
    """How far a record lies from a class, in multiples of the anomaly threshold. Over 1 it is unlike the class."""

    ratios: dict[tuple[int, str], np.ndarray]
    """By sensor and statistic: (part, cell), or (part, 1). The first part is the whole record."""
    notable: float
    """The ratio from which an anomaly is worth mentioning."""

    @property
    def by_part(self) -> np.ndarray:
        return np.max([ratio.max(axis=1) for ratio in self.ratios.values()], axis=0)

    @property
    def overall(self) -> float:
        return float(self.by_part[0])

    @property
    def worst(self) -> tuple[int, str]:
        """The sensor and the statistic in which the whole record lies furthest."""
        return max(self.ratios, key=lambda key: self.ratios[key][0].max())

    @property
    def along(self) -> dict[int, np.ndarray]:
        """(cell,) for each sensor: the whole record's largest ratio at each angle. Empty without a known TDC."""
        found: dict[int, np.ndarray] = {}
        for (sensor, _), ratio in self.ratios.items():
            if ratio.shape[1] > 1:
                found[sensor] = np.maximum(found.get(sensor, 0), ratio[0])
        return found


@dataclass(frozen=True, eq=False)
class NoveltyDetector:
    """The mean features of each training acquisition. They are the default model's, whatever the estimator is."""

    means: np.ndarray
    """(acquisition, sensor, feature)"""
    labels: np.ndarray
    origins: np.ndarray
    """(acquisition,): its first record, as an index into the scorecard's origins."""
    records: tuple[Origin, ...]
    """Those records."""
    learnt_thresholds: np.ndarray
    """(sensor, statistic): how far a record of a taught class can lie, going by held-out acquisitions."""
    cylinders: int
    any_engine: bool
    """Whether the model is meant for other engines than it learnt from."""
    settings: VerdictSettings
    _distributions: dict[tuple[int, int], ClassDistribution] = field(default_factory=dict, init=False)

    @classmethod
    def fit(
        cls, data: Dataset, train: np.ndarray, any_engine: bool, settings: VerdictSettings
    ) -> "NoveltyDetector | None":
        """From the windows ``train``. None where the input has no `novelty_spec`."""
        spec, train = data.spec.novelty_spec, np.sort(train)
        if spec is None:
            return None
        keys, row = np.unique(
            np.c_[acquisition_groups(data), data.labels][train], axis=0, return_inverse=True
        )
        means, origins, most = [], [], MOST_CYCLES if spec.in_angle else MOST_WINDOWS
        for own in (train[row == at] for at in range(len(keys))):
            some = own[:: -(-len(own) // most)]
            seen = (
                subset(data.features, own)
                if spec == data.spec
                else features(data.signals[some], spec, data.timing_of(some))
            )
            means.append(mean_row(seen))
            origins.append(data.origin[own[0]])
        labels, unlearnt = keys[:, 1].copy(), np.zeros((len(spec.sensors), len(STATISTICS)))
        filled, cylinders = impute_lost_sensors(np.array(means), labels), round(spec.usual_timing[2])
        records = tuple(data.origins[at] for at in origins)
        made = cls(filled, labels, np.array(origins), records, unlearnt, cylinders, any_engine, settings)
        return made._cross_validated()

    @classmethod
    def from_arrays(
        cls,
        stored: dict[str, np.ndarray],
        spec: InputSpec,
        origins: Sequence[Origin],
        classes: Sequence[str],
        settings: VerdictSettings,
    ) -> "NoveltyDetector":
        """From `to_arrays`, for a model of this input whose scorecard's ``origins`` are of these ``classes``."""
        means, labels, firsts, reach = (stored[name] for name in ("means", "labels", "origins", "reach"))
        sensors = len(spec.sensors)
        width = PATTERN + SPECTRUM if spec.in_angle else len(GROUPS) if spec.extended else BASIC
        reach = np.pad(reach, ((0, 0), (0, len(STATISTICS) - reach.shape[1])))
        require(len(labels) and labels.shape == firsts.shape == (len(means),), "novelty detector")
        require(means.shape[1:] == (sensors, width) and np.isfinite(means).all(), "class means")
        require(reach.shape == (sensors, len(STATISTICS)) and np.isfinite(reach).all(), "thresholds")
        records = tuple(origins[at] for at in firsts)
        require(
            firsts.min() >= 0 and [classes.index(one.label) for one in records] == labels.tolist(), "labels"
        )
        cylinders, any_engine = stored["cylinders"].item(), stored["any_engine"].item()
        return cls(means, labels, firsts, records, reach, cylinders, any_engine, settings)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "means": self.means,
            "labels": self.labels,
            "origins": self.origins,
            "reach": self.learnt_thresholds,
            "cylinders": np.array([self.cylinders]),
            "any_engine": np.array([self.any_engine]),
        }

    @property
    def in_angle(self) -> bool:
        return self.means.shape[2] == PATTERN + SPECTRUM

    def centre(self, label: int) -> np.ndarray:
        """(sensor, feature): the mean of a class."""
        return self.means[self.labels == label].mean(axis=0)

    @cached_property
    def engines(self) -> np.ndarray:
        """(acquisition,): a number for each engine. Unless the records name them, they are told apart by timbre."""
        if (named := named_engines(self.records)) is not None:
            return named
        if self.in_angle:  # a model of cycles holds for one type of engine only
            return np.zeros(len(self.means), int)
        spectra = self._spectra(self.means, np.ones(self.means.shape[1], bool))
        return chained(timbre_distances_db(spectra, spectra) <= self.settings.same_engine_db)

    def timbre_distances_db(self, mean: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """(acquisition,): how far each one's spectrum is from that of ``mean`` (sensor, feature)."""
        return timbre_distances_db(self._spectra(mean[None], heard), self._spectra(self.means, heard))[0]

    def like(self, mean: np.ndarray, heard: np.ndarray, running: OperatingPoint) -> "NoveltyDetector":
        """This, with only the acquisitions of the engine that sounds most alike, at the nearest speed and load."""
        return self._only(self._like(mean, heard, running, np.ones(len(self.means), bool)))

    def covers(self, running: OperatingPoint) -> bool:
        """Whether some acquisition was taken at a like speed."""
        return bool(speed_distances(self.records, running).min() <= self.settings.like_speed)

    def score(
        self, parts: np.ndarray, label: int, heard: np.ndarray, other_load: bool = False
    ) -> AnomalyScore:
        """How far ``parts`` (part, sensor, feature) lie from the class ``label``, on the sensors ``heard``."""
        settings, ratios = self.settings, {}
        few = 1 + settings.few_acquisitions * (1 / np.sum(self.labels == label) + 1 / (1 + self._freedom))
        for sensor in np.flatnonzero(heard).tolist():
            learnt = dict(zip(STATISTICS, self.learnt_thresholds[sensor], strict=True))
            for name, distance in self._distances(parts[:, sensor], sensor, label).items():
                widened = settings.other_load if other_load and name in CHANGED_BY_LOAD else 1
                ratios[sensor, name] = distance / max(few * settings.thresholds[name], learnt[name]) / widened
            if self.in_angle:
                # A changed event also upsets the broad statistic beside it, which must not lead.
                sharp = np.maximum(ratios[sensor, "event"], ratios[sensor, "burst"]).max(
                    axis=1, keepdims=True
                )
                ratios[sensor, "stroke"] = np.minimum(
                    ratios[sensor, "stroke"], np.where(sharp > 1, 0.9 * sharp, np.inf)
                )
        return AnomalyScore(ratios, settings.notable)

    def nearest(self, mean: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """The acquisitions' `origins`, in order of their distance from ``mean`` (sensor, feature).

        Features are weighted by how well they separate the classes, so that a like mounting makes no neighbour.
        """
        within = self._residuals.var(axis=0)
        total = self.means.var(axis=0) + 1e-6
        weights = (1.01 - within / total) ** 4 / (within + 0.1 * total.mean())
        distances = (weights * (self.means - mean) ** 2)[:, heard].sum(axis=(1, 2))
        return self.origins[np.argsort(distances, kind="stable")]

    def _spectra(self, means: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """(recording, value): the spectra of the sensors ``heard`` in dB, end to end."""
        if self.in_angle:
            return 10 / np.log(10) * means[:, heard, PATTERN:].reshape(len(means), -1).astype(float)
        return means[:, heard][..., np.flatnonzero(GROUPS == "timbre")].reshape(len(means), -1).astype(float)

    def _like(
        self, mean: np.ndarray, heard: np.ndarray, running: OperatingPoint, among: np.ndarray
    ) -> np.ndarray:
        """A mask of the acquisitions, within the mask ``among``."""
        nearest = np.where(among, self.timbre_distances_db(mean, heard), np.inf).argmin()
        own = among & (self.engines == self.engines[nearest])
        return nearest_running(self.records, running, own, self.settings)

    def _only(self, rows: np.ndarray) -> "NoveltyDetector":
        if rows.all():
            return self
        means, labels, origins = self.means[rows], self.labels[rows], self.origins[rows]
        return replace(
            self, means=means, labels=labels, origins=origins, records=tuple(compress(self.records, rows))
        )

    @property
    def _freedom(self) -> int:
        return len(self.labels) - len(np.unique(self.labels))

    @property
    def _residuals(self) -> np.ndarray:
        classes, own = np.unique(self.labels, return_inverse=True)
        return self.means - np.array([self.centre(label) for label in classes])[own]

    def _distances(self, parts: np.ndarray, sensor: int, label: int) -> Distances:
        if (sensor, label) not in self._distributions:
            self._distributions[sensor, label] = ClassDistribution(
                self.centre(label)[sensor],
                self._residuals[:, sensor],
                self._freedom,
                max(self.cylinders, 1),
                self.settings,
            )
        known = self._distributions[sensor, label]
        return (
            known.envelope_distances(parts)
            if self.in_angle
            else known.order_distances(parts, self.any_engine)
        )

    def _cross_validated(self) -> "NoveltyDetector":
        """With thresholds learnt by leaving one acquisition out at a time, where there are enough.

        In a baseline each is compared with its like, as a new record will be. One that has no like is passed over.
        """
        rows = np.flatnonzero(np.bincount(self.labels)[self.labels] > 1)
        baseline, every, seen = not np.ptp(self.labels), np.ones(self.means.shape[1], bool), []
        for row in rows[spread(len(rows), MOST_HELD_OUT)] if len(rows) >= FEWEST_HELD_OUT else ():
            rest, running = np.arange(len(self.labels)) != row, self.records[row].running
            without = self._only(self._like(self.means[row], every, running, rest) if baseline else rest)
            if not baseline or (self.engines[row] in self.engines[rest] and without.covers(running)):
                each = [
                    without._distances(mean[None], sensor, self.labels[row])
                    for sensor, mean in enumerate(self.means[row])
                ]
                seen.append([[np.max(found.get(name, 0)) for name in STATISTICS] for found in each])
        if len(seen) < FEWEST_HELD_OUT:
            return self
        return replace(
            self,
            learnt_thresholds=np.mean(seen, axis=0) + self.settings.threshold_sigmas * np.std(seen, axis=0),
        )

"""How far one sensor's features lie from a class: Mahalanobis distances, each aimed at one kind of change.

A single distance over all features would lose one valve among a thousand cells.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diag_core.features.envelopes import BANDS, CELLS, PATTERN
from diag_core.features.orders import BASIC, GROUPS, ORDER_SPANS
from diag_core.features.texture import WIDE_BANDS
from diag_core.models.default.priors import (
    alike_in_cylinders,
    around,
    loudness,
    order_variance,
    shift_direction,
)
from diag_core.models.settings import VerdictSettings

STATISTICS = {
    "event": "the timing or shape of one event",
    "burst": "the level at one place in the cycle",
    "stroke": "one cylinder's level against the others",
    "floor": "the noise between events",
    "cylinders": "the pattern that all cylinders share",
    "spectrum": "the shape of the spectrum",
    "evenness": "how evenly the cylinders work",
    "rhythm": "how the loudness swings through the cycle",
    "timbre": "the timbre or a tone",
    "misfire": "the lines between the firing orders",
    "impacts": "how sharply the loudness peaks",
}
"""What each statistic measures. Checkpoints store thresholds in this order, and format 1 lacks the last two."""
UNEVEN = np.r_[
    np.flatnonzero(GROUPS == "evenness")[: len(ORDER_SPANS)], np.flatnonzero(GROUPS == "half orders")
]
"""The order levels that all rise when a cylinder misfires."""
SKEWNESS = np.flatnonzero(GROUPS == "texture")[-WIDE_BANDS:]
CHANGED_BY_LOAD = ("floor", "cylinders", "spectrum", "timbre")
MEDIAN_SQUARE = 0.455
"""Of a standard normal variable."""

Distances = dict[str, np.ndarray]
"""By statistic: (part, cell) for those along the cycle, and (part, 1) for the rest."""


@dataclass(frozen=True, eq=False)
class ClassDistribution:
    """One sensor's features in one class. Each method takes the mean features (part, feature) of a record's parts."""

    centre: np.ndarray
    """(feature,): the class mean."""
    residuals: np.ndarray
    """(acquisition, feature): the training acquisitions of all classes, each less its own class mean."""
    freedom: int
    """The degrees of freedom in `residuals`."""
    cylinders: int
    settings: VerdictSettings

    def envelope_distances(self, parts: np.ndarray) -> Distances:
        changes = (parts - self.centre).astype(np.float32)
        rows = np.r_[changes, self.residuals]
        cells, loud = rows[:, :PATTERN].reshape(-1, BANDS, CELLS), loudness(self._pattern)
        loud -= loud.mean(axis=1, keepdims=True)
        floors = (cells * loud).sum(axis=2) / ((loud**2).sum(axis=1) + 1)
        phases = np.arange(CELLS) * self.cylinders % CELLS * max(120 // self.cylinders, 1) // CELLS
        shared = np.hstack([cells[..., phases == phase].mean(axis=2) for phase in np.unique(phases)])

        def z_scores(values: np.ndarray, name: str) -> np.ndarray:
            own, training = np.split(values, [len(changes)])
            return own / self._spread(training, self.settings.envelopes.spread[name])

        return self._along_cycle(changes[:, :PATTERN]) | {
            "floor": _largest(z_scores(floors, "floor")),
            "cylinders": _rms(z_scores(shared, "cylinders")),
            "spectrum": _rms(z_scores(rows[:, PATTERN:], "spectrum")),
        }

    def order_distances(self, parts: np.ndarray, any_engine: bool) -> Distances:
        """With ``any_engine``, what differs from one engine and microphone to the next is allowed."""
        changes, settings = (parts - self.centre).astype(np.float32), self.settings
        groups = GROUPS[: len(self.centre)]
        if any_engine:
            seen = (self.residuals**2).sum(axis=0) / max(self.freedom, 1)
            variance = order_variance(settings.any_engine_db, len(groups)) + seen
            z = changes / np.sqrt(variance) / settings.other_engine
        else:
            prior = np.sqrt(order_variance(settings.own_engine_db, len(groups)))
            z = changes / self._spread(self.residuals, prior)
        distances = {
            "evenness": _largest(z[:, np.isin(groups, ["evenness", "firing"])]),
            "rhythm": _largest(z[:, groups == "rhythm"]),
        }
        if any_engine:
            return distances
        tones = settings.tone_weight * _largest(z[:, groups == "tones"])
        distances["timbre"] = np.maximum(_rms(z[:, groups == "timbre"]), tones)
        if len(groups) > BASIC:
            distances["misfire"] = self._rise(changes, UNEVEN[None], settings.misfire_db)
            distances["impacts"] = self._rise(changes, np.c_[SKEWNESS[:-1], SKEWNESS[1:]], settings.skewness)
        return distances

    def _rise(self, changes: np.ndarray, sets: np.ndarray, prior: float) -> np.ndarray:
        """(part, 1): the largest rise in the mean of any of ``sets`` (set, feature), in standard deviations."""
        z = changes[:, sets].mean(axis=2) / self._spread(self.residuals[:, sets].mean(axis=2), prior)
        return np.maximum(z.max(axis=1, keepdims=True), 0)

    def _spread(self, residuals: np.ndarray, prior: float | np.ndarray) -> np.ndarray:
        """The standard deviation of each column, shrunk towards ``prior``."""
        weight = self.settings.prior_acquisitions
        return np.sqrt((weight * prior**2 + (residuals**2).sum(axis=0)) / (weight + self.freedom))

    @property
    def _pattern(self) -> np.ndarray:
        return self.centre[:PATTERN].reshape(BANDS, CELLS)

    @cached_property
    def _in_events(self) -> np.ndarray:
        """(band, cell): from 0 between events to 1 in and around them."""
        from scipy import ndimage

        return ndimage.maximum_filter1d(loudness(self._pattern), 5, mode="wrap")

    def _along_cycle(self, changes: np.ndarray) -> Distances:
        """At each cell, the change that the rest of the cycle cannot account for, over that in a typical cell.

        That ratio does not grow with noise, load or a short record, which touch every cell.
        """
        from scipy import ndimage

        precision = self._precision
        whitened = changes @ precision
        cells = (whitened**2 / precision.diagonal()).reshape(-1, BANDS, CELLS).mean(axis=1)
        cells = ndimage.gaussian_filter1d(cells, 1, mode="wrap")
        distances = {"event": np.sqrt(cells / (cells.mean(axis=1, keepdims=True) + 1e-3))}
        for name, width, step, heights in (
            ("burst", 2, 2, 1),
            ("stroke", 8, 4, self._in_events.ravel() + 0.1),
        ):
            shapes = np.tile(around(width)[::step], BANDS) * heights
            squares = (whitened @ shapes.T) ** 2 / np.sum(shapes @ precision * shapes, axis=1)
            usual = np.median(squares, axis=1, keepdims=True) / MEDIAN_SQUARE + 1e-3
            distances[name] = np.roll(np.sqrt(squares / usual).repeat(step, axis=1), -(step // 2), axis=1)
        return distances

    @cached_property
    def _precision(self) -> np.ndarray:
        """The inverse covariance of the pattern between recordings: the priors, and what training showed."""
        from scipy import linalg, ndimage

        priors, between = self.settings.envelopes, self.residuals[:, :PATTERN] / max(self.freedom, 1) ** 0.5
        seen = ndimage.uniform_filter1d((between**2).sum(axis=0), 3).reshape(BANDS, CELLS)
        ringing, load = (
            alike_in_cylinders(self.cylinders, n) for n in (priors.ringing_cells, priors.load_cells)
        )
        blocks = []
        for height, variance in zip(self._in_events, seen, strict=True):
            both = np.outer(height, height)
            shared = both * ringing + (both + priors.load_between_events) * load
            own = priors.event_variance * both * around(priors.event_cells)
            own += np.diag(priors.cell_variance + priors.event_variance * height**2 + variance)
            blocks.append(linalg.inv(priors.shared_variance * shared + own, check_finite=False))
        # The Woodbury identity adds the few directions in which the training records and TDC vary.
        precision = linalg.block_diag(*blocks)
        directions = np.r_[between, shift_direction(self._pattern, priors.shift_cells)[None]]
        weighted = directions @ precision
        capacitance = np.eye(len(directions), dtype=directions.dtype) + weighted @ directions.T
        return precision - weighted.T @ np.linalg.solve(capacitance, weighted)


def _largest(values: np.ndarray) -> np.ndarray:
    return np.abs(values).max(axis=1, keepdims=True)


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=1, keepdims=True))

"""How far one sensor of a record lies from a class, measured in a few ways that each catch one kind of change.

One distance over all features would lose a single valve among a thousand cells. In every function
``changes`` (part, feature) are the mean features of parts of a record less the class's centre, and ``others``
(row, feature) are training acquisitions less their own class's centre, with ``freedom`` degrees of it left.
"""

from dataclasses import dataclass

import numpy as np

from diag_core.features.envelopes import BANDS, CELLS, PATTERN
from diag_core.features.orders import GROUPS
from diag_core.models.default.nuisance import (
    OWN_ENGINE_DB,
    SPREAD_DB,
    alike_in_cylinders,
    around,
    loudness,
    order_variance,
    shift_direction,
)

PRIOR_WEIGHT = 2
"""What is known of a spread beforehand counts as this many acquisitions."""
OTHER_ENGINE = 1.4
"""A few engines understate how much the next one can differ, so its limits are this much wider."""
MEDIAN_SQUARE = 0.455
"""Of a standard normal variable."""

Sizes = dict[str, np.ndarray]
"""By the names of `MEASURES`: (part, cell) for those along the cycle, and (part, 1) for the rest."""


@dataclass(frozen=True)
class Measure:
    meaning: str
    least_limit: float
    """No record is called unknown below this, however alike the training records were."""
    with_load: bool = False
    """Whether load and speed change it too."""


MEASURES = {
    "event": Measure("the timing or shape of one event", 3.2),
    "burst": Measure("the level at one place in the cycle", 5.4),
    "stroke": Measure("one cylinder's level against the others", 5.2),
    "floor": Measure("the noise between events", 3.1, True),
    "cylinders": Measure("the pattern that all cylinders share", 2.0, True),
    "spectrum": Measure("the shape of the spectrum", 2.0, True),
    "evenness": Measure("how evenly the cylinders work", 3.0),
    "rhythm": Measure("how the loudness swings through the cycle", 3.0),
    "timbre": Measure("the timbre or a tone", 2.0, True),
}


def envelope_sizes(
    changes: np.ndarray, centre: np.ndarray, others: np.ndarray, freedom: int, cylinders: int
) -> Sizes:
    pattern, rows = centre[:PATTERN].reshape(BANDS, CELLS), np.r_[changes, others]
    cells, loud = rows[:, :PATTERN].reshape(-1, BANDS, CELLS), loudness(pattern)
    loud -= loud.mean(axis=1, keepdims=True)
    floors = (cells * loud).sum(axis=2) / ((loud**2).sum(axis=1) + 1)
    phases = np.arange(CELLS) * cylinders % CELLS * max(120 // cylinders, 1) // CELLS
    shared = np.concatenate([cells[..., phases == phase].mean(axis=2) for phase in np.unique(phases)], axis=1)

    def standard(values: np.ndarray, prior: float) -> np.ndarray:
        return values[: len(changes)] / _spread(values[len(changes) :], freedom, prior)

    between = others[:, :PATTERN] / max(freedom, 1) ** 0.5
    return _along_cycle(changes[:, :PATTERN], pattern, between, cylinders) | {
        "floor": _largest(standard(floors, 0.25)),
        "cylinders": _rms(standard(shared, 0.25)),
        "spectrum": _rms(standard(rows[:, PATTERN:], 0.55)),
    }


def order_sizes(changes: np.ndarray, others: np.ndarray, freedom: int, any_engine: bool) -> Sizes:
    """With ``any_engine``, what differs from one engine and microphone to the next is allowed."""
    if any_engine:
        variance = order_variance(SPREAD_DB) + (others**2).sum(axis=0) / max(freedom, 1)
        found = changes / np.sqrt(variance) / OTHER_ENGINE
    else:
        prior = np.sqrt(
            order_variance(OWN_ENGINE_DB | {"firing": 4, "rhythm": 2.5, "timbre": 1.5, "tones": 2})
        )
        found = changes / _spread(others, freedom, prior)
    sizes = {
        "evenness": _largest(found[:, np.isin(GROUPS, ["evenness", "firing"])]),
        "rhythm": _largest(found[:, GROUPS == "rhythm"]),
    }
    timbre = np.maximum(_rms(found[:, GROUPS == "timbre"]), 0.6 * _largest(found[:, GROUPS == "tones"]))
    return sizes if any_engine else sizes | {"timbre": timbre}


def _spread(others: np.ndarray, freedom: int, prior: float | np.ndarray) -> np.ndarray:
    return np.sqrt((PRIOR_WEIGHT * prior**2 + (others**2).sum(axis=0)) / (PRIOR_WEIGHT + freedom))


def _largest(values: np.ndarray) -> np.ndarray:
    return np.abs(values).max(axis=1, keepdims=True)


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=1, keepdims=True))


def _along_cycle(changes: np.ndarray, pattern: np.ndarray, between: np.ndarray, cylinders: int) -> Sizes:
    """At each cell, the change that the rest of the cycle cannot account for, against that in the usual cell.

    That ratio does not grow with noise, load or a short record, which touch every cell.
    """
    from scipy import ndimage

    loud = ndimage.maximum_filter1d(loudness(pattern), 5, mode="wrap")
    precision = _precision(pattern, loud, between, cylinders)
    surprise = changes @ precision
    cells = (surprise**2 / precision.diagonal()).reshape(-1, BANDS, CELLS).mean(axis=1)
    cells = ndimage.gaussian_filter1d(cells, 1, mode="wrap")
    sizes = {"event": np.sqrt(cells / (cells.mean(axis=1, keepdims=True) + 1e-3))}
    for name, width, step, heights in (("burst", 2, 2, 1), ("stroke", 8, 4, loud.ravel() + 0.1)):
        shapes = np.tile(around(width)[::step], BANDS) * heights
        squares = (surprise @ shapes.T) ** 2 / np.sum(shapes @ precision * shapes, axis=1)
        usual = np.median(squares, axis=1, keepdims=True) / MEDIAN_SQUARE + 1e-3
        sizes[name] = np.roll(np.sqrt(squares / usual).repeat(step, axis=1), -(step // 2), axis=1)
    return sizes


def _precision(pattern: np.ndarray, loud: np.ndarray, between: np.ndarray, cylinders: int) -> np.ndarray:
    """The inverse covariance of a pattern from one recording to the next: its ringing and its load, which all
    cylinders share; each event's own level; each cell's own scatter; and what the training records showed."""
    from scipy import linalg, ndimage

    seen = ndimage.uniform_filter1d((between**2).sum(axis=0), 3).reshape(BANDS, CELLS)
    blocks = []
    for height, variance in zip(loud, seen, strict=True):
        both = np.outer(height, height)
        shared = both * alike_in_cylinders(cylinders, 0.75) + (both + 0.2) * alike_in_cylinders(cylinders, 4)
        own = 0.04 * both * around(3) + np.diag(0.015 + 0.04 * height**2 + variance)
        blocks.append(linalg.inv(0.25 * shared + own, check_finite=False))
    precision, known = linalg.block_diag(*blocks), np.r_[between, shift_direction(pattern)[None]]
    weighed = known @ precision
    return precision - weighed.T @ np.linalg.solve(
        np.eye(len(known), dtype=known.dtype) + weighed @ known.T, weighed
    )

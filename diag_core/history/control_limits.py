"""Limits that are learnt from healthy records: a regression control chart for individual values.

Each quantity is fitted against the load, and its limits are that fit's prediction interval.

References
----------
B. J. Mandel, "The regression control chart", Journal of Quality Technology 1 (1969).
D. C. Montgomery, Introduction to Statistical Quality Control, chapter 6.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from diag_core.campaign.differences import PRIOR_RECORDS
from diag_core.history.operating_points import SAME_LOAD

FALSE_ALARM_RATE = 0.005
"""The chance that a healthy record crosses any of its limits, if its readings scatter normally."""
FEWEST_RECORDS = 3
EXTRA_FREEDOM = 12
"""Added to Student's degrees of freedom, since the stated variance also bounds the limits from below."""
DRIFT_RATIO = 2.0
"""Readings drift if their variance is this many times that between neighbours (von Neumann's ratio)."""
TERMS = 3
"""Of the polynomial in load."""
LOADS_TO_INTERPOLATE = TERMS + 1
"""With fewer loads the fit passes through all of them, and nothing shows how wrong it is in between."""


@dataclass(frozen=True, eq=False)
class Baseline:
    """What healthy records at one speed say about every quantity. Arrays have the quantity first."""

    loads: np.ndarray
    """Of the healthy records. All 0 where the load is not known."""
    any_load: np.ndarray
    """Whether the quantity is the same at every load."""
    known: np.ndarray
    """(quantity, record): whether it has a reading. An event may be heard only at some loads."""
    load_counts: np.ndarray
    """At how many different loads it was read."""
    terms: np.ndarray
    """(quantity, term): whether the fit has it."""
    solver: np.ndarray
    """(quantity, term, record): from the readings to the coefficients."""
    coefficients: np.ndarray
    variance: np.ndarray
    """Of the readings about the fit."""
    stated: np.ndarray
    """The variance that the indicator's repeatability and the scatter of the cycles lead one to expect."""

    @classmethod
    def learn(cls, values: np.ndarray, stated: np.ndarray, loads: np.ndarray, any_load: np.ndarray) -> Self:
        """Fit ``values`` (record, quantity), which are in order of time and NaN where a record has no reading."""
        loads, known = np.nan_to_num(loads), np.isfinite(values.T)
        counts = known.sum(axis=1)
        load_counts = (known @ _load_classes(loads)).sum(axis=1)
        most = np.where(any_load, 1, np.minimum(counts - 2, load_counts).clip(1, TERMS))
        terms = np.arange(TERMS) < most[:, None]
        design = _powers(loads, loads) * known[:, :, None] * terms[:, None, :]
        solver, readings = np.linalg.pinv(design), np.nan_to_num(values.T)
        coefficients = np.einsum("qtr,qr->qt", solver, readings)
        residuals = readings - np.einsum("qrt,qt->qr", design, coefficients)
        variance = np.sum(residuals**2, axis=1) / np.maximum(counts - most, 1)
        # A fault that grows while the limits are being learnt must neither widen them nor take them along.
        successive = _successive_variance(residuals, known)
        drifts = any_load & (counts > FEWEST_RECORDS) & (variance > DRIFT_RATIO * successive)
        solver[drifts, 0] = (known & (known.cumsum(axis=1) <= FEWEST_RECORDS))[drifts] / FEWEST_RECORDS
        coefficients = np.einsum("qtr,qr->qt", solver, readings)
        variance = np.where(drifts, successive, variance)
        mean_stated = np.nansum(stated, axis=0) / np.maximum(counts, 1)
        return cls(loads, any_load, known, load_counts, terms, solver, coefficients, variance, mean_stated)

    def covers(self, load: float) -> np.ndarray:
        """Whether the healthy records show how each quantity reads at ``load``."""
        above = self.loads - np.nan_to_num(load)
        near = self.known @ (np.abs(above) <= SAME_LOAD * np.abs(self.loads).max())
        between = (self.known @ (above > 0)) & (self.known @ (above < 0))
        return near | (between & (self.load_counts >= LOADS_TO_INTERPOLATE))

    def predict(self, load: float, stated: np.ndarray, watched: int) -> tuple[np.ndarray, np.ndarray]:
        """Each quantity's expected value, and the distance from it to a limit. Both are NaN where it has none.

        ``stated`` is the new record's own variance, and ``watched`` how many of its readings have limits.
        """
        from scipy.special import stdtrit

        powers = _powers(np.nan_to_num([load]), self.loads) * self.terms
        leverage = np.sum(np.einsum("qt,qtr->qr", powers, self.solver) ** 2, axis=1)
        counts = self.known.sum(axis=1)
        freedom = np.maximum(counts - self.terms.sum(axis=1), 0)
        blended = (PRIOR_RECORDS * self.stated + freedom * self.variance) / (PRIOR_RECORDS + freedom)
        variance = np.maximum(blended, self.variance)
        noisier = np.fmax(stated - self.stated, 0)
        tail = 1 - FALSE_ALARM_RATE / 2 / max(watched, 1)
        # The stated variance is known beforehand. One that is estimated from a few records needs Student's t.
        margin = np.maximum(
            stdtrit(np.inf, tail) * np.sqrt(variance * (1 + leverage) + noisier),
            stdtrit(freedom + EXTRA_FREEDOM, tail) * np.sqrt(self.variance * (1 + leverage)),
        )
        usable = (counts >= FEWEST_RECORDS) & (self.any_load | self.covers(load)) & (margin > 0)
        expected = np.sum(powers * self.coefficients, axis=1)
        return np.where(usable, expected, np.nan), np.where(usable, margin, np.nan)


def _load_classes(loads: np.ndarray) -> np.ndarray:
    """(record, class): whether the record's load is of that class."""
    lowest = [loads.min()]
    for load in np.sort(loads):
        if load - lowest[-1] > SAME_LOAD * np.abs(loads).max():
            lowest.append(load)
    return np.searchsorted(lowest, loads, "right")[:, None] - 1 == np.arange(len(lowest))


def _successive_variance(residuals: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The variance from the differences between neighbours, which a steady drift does not change."""
    steps = np.ma.masked_array(np.diff(residuals), ~(known[:, 1:] & known[:, :-1]))
    return np.ma.filled(steps.var(axis=1, ddof=1) / 2, np.inf) if steps.size else np.full(len(steps), np.inf)


def _powers(loads: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    """(load, term), on a scale that suits the ``learnt`` loads."""
    return np.vander((loads - learnt.mean()) / (np.ptp(learnt) or 1), TERMS, increasing=True)

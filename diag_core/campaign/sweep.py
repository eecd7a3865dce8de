"""Fitting a sweep of one setting, and finding its optimum.

A response is a parabola only near its optimum: work falls off more steeply on one side of MBT than on the other. So a
cubic is fitted to the widest range about the best point that it describes within the points' errors. Where that range
has too few points, a parabola is, and the optimum's interval allows for the skew that it cannot follow.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from diag_core.campaign.settings import groups_of, other_settings_varied, require_numbers
from diag_core.campaign.table import ERROR_SUFFIX, record_keys
from diag_core.errors import CrankscopeError, suggest
from diag_core.indicators import all_indicators
from diag_core.words import count

if TYPE_CHECKING:
    import plotly.graph_objects as go

Goal = Literal["max", "min"]
LEAST_ERROR = 0.01
"""Of the response's range: no point is taken to repeat better, whatever its standard error."""
LACK_OF_FIT = 0.05
"""A range is too wide if the curve would miss its points by as much this seldom."""
NOISE_POINTS = 8
"""From this many points on, their scatter about their neighbours is a usable estimate of their error."""
FEWEST_LEVELS = {2: 4, 3: 6}
"""By degree: the settings needed to test a fit. A cubic through fewer would follow their noise."""
MAX_RANGES = 50
Z_95 = 1.96


@dataclass(frozen=True)
class Optimum:
    x: float
    y: float
    margin: float
    """Half the width of the 95% interval of ``x``."""


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """A response against one setting, from `fit_sweep`.

    Attributes
    ----------
    x, y : str
        The columns of the setting and the response.
    goal : {"max", "min"}
        Which extreme was sought.
    rows : pandas.DataFrame
        The table's rows that have both.
    curve : pandas.DataFrame
        The curve over the range that it was fitted to: ``x``, ``y``, and the ``margin`` of its 95% band.
    optimum : Optimum or None
        Its ``x``, ``y`` and the 95% ``margin`` of x. None if the sweep does not enclose a clear one.
    best_x : float
        The setting of the best measured point.
    also_varied : tuple of str
        Other settings that differ between the rows.
    """

    x: str
    y: str
    goal: Goal
    rows: pd.DataFrame
    curve: pd.DataFrame
    optimum: Optimum | None
    best_x: float
    also_varied: tuple[str, ...]

    def __repr__(self) -> str:
        found = (
            f"{self.goal} at {self.optimum.x:.4g} ± {self.optimum.margin:.2g}"
            if self.optimum
            else "no optimum"
        )
        return f"<Sweep of {self.y} against {self.x}: {found}>"

    def to_dict(self) -> dict[str, Any]:
        """The result as ``crankscope measure --sweep`` prints it."""
        found = self.optimum
        optimum = found and {
            "x": found.x,
            "y": found.y,
            "interval": (found.x - found.margin, found.x + found.margin),
        }
        return {
            "x": self.x,
            "y": self.y,
            "goal": self.goal,
            "optimum": optimum,
            "also_varied": self.also_varied,
        }

    def plot(self) -> "go.Figure":
        """The records with their intervals, the fitted curve and the optimum."""
        from diag_core.plots.campaign import sweep_figure

        return sweep_figure({"": self})


def fit_sweep(table: pd.DataFrame, x: str, y: str = "imep_net_bar", goal: Goal | None = None) -> Sweep:
    """Fit a response against a setting, and find its optimum, such as the spark timing for best torque (MBT).

    Parameters
    ----------
    table : pandas.DataFrame
        The rows of `measure`'s table that belong to the sweep. A record's cylinders are averaged.
    x, y : str
        The columns of the setting and of the response.
    goal : {"max", "min"}, optional
        By default the better direction of an indicator that has one, and else the extreme that the sweep encloses.

    Returns
    -------
    Sweep

    Raises
    ------
    CrankscopeError
        If fewer than three settings have a value.

    Examples
    --------
    >>> import crankscope as cs
    >>> import pandas as pd
    >>> table = pd.DataFrame({"spark_deg": [-30, -20, -10, 0], "imep_net_bar": [6.4, 7.8, 8.0, 7.0]})
    >>> round(cs.fit_sweep(table, "spark_deg").optimum.x, 1)
    -13.3
    """
    require_numbers(table, x, y)
    if goal not in (None, "max", "min"):
        raise CrankscopeError(f"there is no goal '{goal}'", suggest(str(goal), ("max", "min")))
    rows = table[table[x].notna() & table[y].notna()]
    if (settings := rows[x].groupby(record_keys(rows)).mean().nunique()) < 3:
        cause = f"the records have {y} at {count(settings, 'value')} of {x}"
        raise CrankscopeError(cause, "A sweep needs at least three")
    at, values, errors = _points(rows, x, y)
    means = pd.Series(values).groupby(at).mean()
    goal = goal or _goal(y, means)
    sign, levels = 1 if goal == "max" else -1, means.index.to_numpy()
    best = int(np.argmax(sign * means.to_numpy()))
    for degree in (3, 2):
        if span := _fitted_range(at, values, errors, levels, best, degree):
            break
    middle = int(np.clip(best, 1, len(levels) - 2))
    low, high = span or (middle - 1, middle + 1)
    fit = _Fit.of(at, values, errors, levels[low], levels[high], degree)
    grid = np.linspace(levels[low], levels[high], 101)
    curve = pd.DataFrame({"x": grid, "y": fit(grid), "margin": Z_95 * fit.error(grid)})

    optimum = None
    if extreme := fit.extreme(sign):
        place, margin = extreme[0], Z_95 * extreme[1]
        if degree == 2 and len(levels) > 3:
            wider = levels[max(low - 1, 0)], levels[min(high + 1, len(levels) - 1)]
            margin += abs(grid[np.argmax(sign * _Fit.of(at, values, errors, *wider, 3)(grid))] - place)
        optimum = Optimum(place, float(fit(np.array([place]))[0]), float(margin))
    return Sweep(x, y, goal, rows, curve, optimum, float(levels[best]), other_settings_varied(rows, x))


def fit_groups(table: pd.DataFrame, x: str, y: str, group: str | None, goal: Goal | None) -> dict[str, Sweep]:
    """A sweep for each value of ``group`` that has enough records."""
    sweeps, errors = {}, []
    for name, rows in groups_of(table, group).items():
        try:
            sweeps[name] = fit_sweep(rows, x, y, goal)
        except CrankscopeError as error:
            errors.append(error)
    if not sweeps:
        raise errors[0]
    return sweeps


def _points(rows: pd.DataFrame, x: str, y: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each record's setting, response and error, in order of the setting."""
    points = pd.DataFrame({"x": rows[x], "y": rows[y], "error": rows.get(y + ERROR_SUFFIX, 0.0)}, dtype=float)
    points = points.groupby(record_keys(rows)).mean()
    at, values, errors = points.fillna(0).sort_values("x").to_numpy().T
    least = LEAST_ERROR * np.ptp(values) or 1.0
    if len(at) >= NOISE_POINTS:
        least = max(least, _scatter(at, values))
    return at, values, np.maximum(errors, least)


def _scatter(at: np.ndarray, values: np.ndarray) -> float:
    """A robust standard deviation, from how far each point lies off the line through its two neighbours."""
    span = at[2:] - at[:-2]
    weight = np.divide(at[2:] - at[1:-1], span, out=np.full(len(span), 0.5), where=span > 0)
    off = values[1:-1] - weight * values[:-2] - (1 - weight) * values[2:]
    off /= np.sqrt(1 + weight**2 + (1 - weight) ** 2)
    return float(1.48 * np.median(np.abs(off - np.median(off))))


def _goal(y: str, means: pd.Series) -> Goal:
    worse = indicator.worse if (indicator := all_indicators().get(y)) else "either"
    if worse != "either":
        return "max" if worse == "lower" else "min"
    ends = means.iloc[[0, -1]]
    return "min" if ends.min() - means.min() > means.max() - ends.max() else "max"


def _fitted_range(
    at: np.ndarray, values: np.ndarray, errors: np.ndarray, levels: np.ndarray, best: int, degree: int
) -> tuple[int, int] | None:
    """The first and last of the most ``levels`` about the best one that a polynomial fits, or None."""
    from scipy.special import chdtrc

    distances = np.abs(levels - levels[best])
    for reach in np.unique(np.quantile(distances, np.linspace(0, 1, MAX_RANGES), method="nearest"))[::-1]:
        near = np.flatnonzero(distances <= reach)
        low, high = max(min(int(near[0]), best - 1), 0), min(max(int(near[-1]), best + 1), len(levels) - 1)
        if high - low + 1 >= FEWEST_LEVELS[degree]:
            fit = _Fit.of(at, values, errors, levels[low], levels[high], degree)
            if chdtrc(fit.freedom, fit.chi_square) > LACK_OF_FIT:
                return low, high
    return None


@dataclass(frozen=True, eq=False)
class _Fit:
    """A weighted least-squares polynomial in the setting, scaled to run from -1 to 1 over the fitted range."""

    centre: float
    half: float
    coefficients: np.ndarray
    covariance: np.ndarray
    chi_square: float
    freedom: int

    @classmethod
    def of(
        cls, at: np.ndarray, values: np.ndarray, errors: np.ndarray, low: float, high: float, degree: int
    ) -> "_Fit":
        inside, centre, half = (at >= low) & (at <= high), (low + high) / 2, (high - low) / 2
        design = np.vander((at[inside] - centre) / half, degree + 1, increasing=True) / errors[inside, None]
        solve, target = np.linalg.pinv(design), values[inside] / errors[inside]
        chi_square, freedom = float(np.sum((design @ solve @ target - target) ** 2)), len(target) - degree - 1
        covariance = solve @ solve.T * max(chi_square / max(freedom, 1), 1)
        return cls(centre, half, solve @ target, covariance, chi_square, freedom)

    def __call__(self, at: np.ndarray) -> np.ndarray:
        return self._powers(at) @ self.coefficients

    def error(self, at: np.ndarray) -> np.ndarray:
        powers = self._powers(at)
        return np.sqrt(np.sum(powers @ self.covariance * powers, axis=1))

    def extreme(self, sign: int) -> tuple[float, float] | None:
        """Where it has a clear maximum (``sign`` 1) or minimum (-1) within its range, and its standard error."""
        powers = np.arange(len(self.coefficients))
        for root in np.roots(np.polyder(self.coefficients[::-1])):
            if root.imag or abs(place := root.real) >= 1:
                continue
            slope = powers * place ** np.maximum(powers - 1, 0)
            bend = powers * (powers - 1) * place ** np.maximum(powers - 2, 0)
            if (curvature := -sign * bend @ self.coefficients) > Z_95 * np.sqrt(
                bend @ self.covariance @ bend
            ):
                error = np.sqrt(slope @ self.covariance @ slope) / curvature
                return float(self.centre + self.half * place), float(self.half * error)
        return None

    def _powers(self, at: np.ndarray) -> np.ndarray:
        return np.vander((at - self.centre) / self.half, len(self.coefficients), increasing=True)

"""Rising edges in an envelope: where they are, and how far one has shifted from another.

An edge is timed by constant-fraction discrimination, where it crosses fixed fractions of its own height, so
its strength does not move it. The lowest fraction that clears the background counts most: it is the first
arrival, and comes before the ringing that changes when a sensor is remounted. Cycles are aligned before they
are averaged, so that their scatter does not blunt the edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from diag_core.engine import wrap_deg
from diag_core.signals.events.settings import DETECTION

FRACTIONS = np.array([0.05, 0.1, 0.2, 0.35, 0.5])
"""The fractions of its height at which an edge is timed."""
LEADS = np.array([-NormalDist().inv_cdf(fraction) for fraction in FRACTIONS])
"""How much earlier than a step its blurred copy crosses each fraction, in standard deviations of the blur."""
SHOCK_FRACTIONS = np.linspace(0.25, 0.75, 11)
UPSAMPLING = 8
"""Coarse envelopes are interpolated to this many points a cell before they are timed."""


@dataclass(frozen=True, eq=False)
class Edge:
    """One impact's rise in one band."""

    angles_deg: np.ndarray
    """(fraction,): when the edge starts, by each of `FRACTIONS`."""
    errors_deg: np.ndarray
    """(fraction,): how far the ringing, the background and the scatter may have moved each."""
    scatter_deg: float
    """The standard deviation between cycles."""
    rise_db: float
    power: float
    """The mean square that it adds to what came before, in the channel's unit squared."""

    @property
    def angle_deg(self) -> float:
        return float(self.angles_deg[self.errors_deg.argmin()])


def clear_rise_db(cycles: float) -> float:
    """The detection threshold: a rise that noise does not reach in the mean envelope of so many cycles."""
    return max(3.5, 2 + 12 / np.sqrt(cycles))


def power_over(power: np.ndarray, start_deg: float, width_deg: float, cycle_deg: float) -> float:
    """The mean of ``power`` (point,) over a span of angles, round the cycle."""
    first, count = np.rint(np.array([start_deg, width_deg]) * len(power) / cycle_deg).astype(int)
    return float(power.take(first + np.arange(count + 1), mode="wrap").mean())


def find_edges(
    envelopes: np.ndarray, cycle_deg: float, rpm: float, *, blur_s: float, beat_s: float, least_db: float
) -> list[Edge]:
    """The edges of ``envelopes`` (cycle, point) that rise by ``least_db`` over the ``beat_s`` before them.

    ``blur_s`` is the standard deviation in time of the filter that made the envelopes.
    """
    count, points = envelopes.shape
    step_deg = cycle_deg / points
    points_a_second = 6 * rpm / step_deg
    blur = blur_s * points_a_second
    reach = int(np.ceil(2.5 * np.hypot(blur, DETECTION.smoothing_deg / step_deg)))
    beat = int(np.ceil(beat_s * points_a_second))
    power = np.square(envelopes, dtype=float).mean(axis=0)
    ringing = (DETECTION.build_up_s * points_a_second + 0.7 * blur) * np.sqrt(FRACTIONS)
    edges = []
    for place, rise_db in _rises(envelopes.mean(axis=0), reach, beat, least_db):
        lags, shape = _align_cycles(envelopes, place, reach, round(DETECTION.max_lag_deg / step_deg))
        crossings, errors = _crossings(shape, reach)
        inliers = _inliers(lags)
        lobe = DETECTION.lobe_s * points_a_second * 10 ** (-rise_db / 20)
        angles_deg = (place + inliers.mean() + crossings + blur * LEADS) * step_deg
        errors_deg = np.sqrt(ringing**2 + errors**2 + lobe**2 + lags.var() / count) * step_deg
        after = power_over(power, angles_deg[-1], 6 * rpm * DETECTION.level_s, cycle_deg)
        before = power.take(np.arange(place - 2 * reach, place - reach), mode="wrap").mean()
        added = max(after - before, after / 10)
        edges.append(Edge(angles_deg, errors_deg, float(inliers.std() * step_deg), rise_db, added))
    return edges


def edge_shift_deg(pairs: Sequence[tuple[Edge, Edge]], cycle_deg: float) -> tuple[float, float]:
    """How much later an impact starts, and the error of that, from its (before, after) edges in each band.

    Every fraction of every band gives a shift. Those that agree with their weighted median are averaged.
    The error is that of the best of them, or their disagreement if that is more.
    """
    shifts_deg = wrap_deg(np.concatenate([new.angles_deg - old.angles_deg for old, new in pairs]), cycle_deg)
    errors_deg = np.concatenate([np.hypot(old.errors_deg, new.errors_deg) for old, new in pairs])
    weights = errors_deg**-4.0
    median_deg = np.quantile(shifts_deg, 0.5, weights=weights, method="inverted_cdf")
    apart_deg = np.abs(shifts_deg - median_deg)
    agreed_deg = np.average(shifts_deg, weights=weights * (apart_deg <= errors_deg))
    return float(agreed_deg), float(max(errors_deg.min(), np.average(apart_deg, weights=weights)))


def mean_envelope_shift_deg(
    before: np.ndarray, after: np.ndarray, angle_deg: float, within_deg: float, cycle_deg: float, rpm: float
) -> float | None:
    """`edge_shift_deg` of the strongest impact near an angle, where only coarse mean envelopes are at hand.

    ``before`` and ``after`` are (band, cell), in natural logs of power, as a model stores them. The shift
    that the other impacts share is an error of TDC, and is removed. None where no impact starts there.
    """
    own, others = [], []
    for bands in zip(before, after, strict=True):
        old, new = (
            sorted(_coarse_edges(band, cycle_deg, rpm), key=lambda edge: -edge.power) for band in bands
        )
        first, second = (_first_near(edges, angle_deg, within_deg, cycle_deg) for edges in (old, new))
        if first and second:
            own.append((first, second))
        for edge in old:
            if edge is not first and (later := _first_near(new, edge.angle_deg, within_deg, cycle_deg)):
                others.append((edge, later))
    if not own:
        return None
    return edge_shift_deg(own, cycle_deg)[0] - (edge_shift_deg(others, cycle_deg)[0] if others else 0)


def _first_near(edges: Sequence[Edge], angle_deg: float, within_deg: float, cycle_deg: float) -> Edge | None:
    return next((e for e in edges if abs(wrap_deg(e.angle_deg - angle_deg, cycle_deg)) <= within_deg), None)


def _coarse_edges(log_power: np.ndarray, cycle_deg: float, rpm: float) -> list[Edge]:
    """The edges of one mean envelope (cell,). Its cells blur each edge, and add to its error, by half a cell."""
    from scipy.ndimage import map_coordinates

    half_cell_deg = cycle_deg / len(log_power) / 2
    fine = map_coordinates(log_power, [np.arange(0, len(log_power), 1 / UPSAMPLING)], mode="grid-wrap")
    edges = find_edges(
        np.exp(fine / 2)[None],
        cycle_deg,
        rpm,
        blur_s=half_cell_deg / (6 * rpm),
        beat_s=DETECTION.beat_s,
        least_db=clear_rise_db(np.inf) - DETECTION.faint_db,
    )
    return [replace(edge, errors_deg=np.hypot(edge.errors_deg, half_cell_deg)) for edge in edges]


def find_shock(envelopes: np.ndarray, tdc_deg: float, cycle_deg: float, rpm: float) -> Edge | None:
    """The middle of the climb of ``envelopes`` (cycle, point) to combustion's peak, if there is one.

    Combustion builds up over many degrees, behind the injector and the piston, so it has no first arrival.
    """
    count, points = envelopes.shape
    step_deg = cycle_deg / points
    first, quiet, last = np.rint((tdc_deg + np.array(DETECTION.shock_window_deg)) / step_deg).astype(int)
    near = envelopes.take(np.arange(first, last), axis=1, mode="wrap")
    before, during = np.split(np.vstack([near.mean(axis=0), near]), [quiet - first], axis=1)
    rise_db = float(20 * np.log10(during[0].max() / before[0].max()))
    if rise_db < clear_rise_db(count):
        return None
    background = before.mean(axis=1, keepdims=True)
    heights = background + SHOCK_FRACTIONS * (during.max(axis=1, keepdims=True) - background)
    crossings = quiet + (during[:, None] >= heights[..., None]).argmax(axis=2)
    of_mean, of_each = crossings[0], np.median(crossings[1:], axis=1)
    lobe = DETECTION.shock_lobe_s * 6 * rpm / step_deg * 10 ** (-rise_db / 20)
    error = np.linalg.norm([of_each.std() / np.sqrt(count), 0.5 * of_mean.std(), lobe])
    angles_deg, errors_deg = step_deg * np.array([[np.median(of_mean)], [error]])
    return Edge(
        angles_deg, errors_deg, float(step_deg * _inliers(of_each).std()), rise_db, during[0].max() ** 2
    )


def _inliers(places: np.ndarray) -> np.ndarray:
    """``places`` without the far outliers, which are cycles in which something else was timed."""
    apart = np.abs(places - np.median(places))
    return places[apart <= 6 * max(np.median(apart), 1)]


def _rises(mean: np.ndarray, reach: int, beat: int, least_db: float) -> list[tuple[int, float]]:
    """The steepest points of the mean envelope that rise by at least ``least_db``, each with its rise."""
    from scipy.ndimage import gaussian_filter1d, maximum_filter1d

    mean = gaussian_filter1d(mean, reach / 12, mode="wrap")
    slope = gaussian_filter1d(mean, reach / 5, order=1, mode="wrap")
    peaks = np.where((slope > np.roll(slope, 1)) & (slope >= np.roll(slope, -1)), slope, 0)
    places = np.flatnonzero((peaks > 0) & (peaks == maximum_filter1d(peaks, 2 * reach - 1, mode="wrap")))
    top, before = (
        mean.take(places[:, None] + offsets, mode="wrap").max(axis=1)
        for offsets in (np.arange(reach + 1), -reach - np.arange(beat + 1))
    )
    rises_db = 20 * np.log10(top / np.maximum(before, 1e-4 * mean.max()))
    apart = (places[:, None] - places + len(mean) // 2) % len(mean) - len(mean) // 2
    strongest = np.where(np.abs(apart) < 2 * reach, rises_db, -np.inf).max(axis=1, initial=least_db)
    return [(int(places[n]), float(rises_db[n])) for n in np.flatnonzero(rises_db >= strongest)]


def _align_cycles(envelopes: np.ndarray, place: int, reach: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cycle's lag in points behind the edge at ``place``, and the mean envelope with the lags removed,
    from three reaches before that place to one after."""
    rows = np.arange(len(envelopes))
    near = envelopes.take(np.arange(place - 3 * reach - most, place + reach + most + 1), axis=1, mode="wrap")
    roots = sliding_window_view(np.sqrt(np.abs(near)), 4 * reach + 1, axis=1)
    energy = np.einsum("clp,clp->cl", roots, roots)
    best = np.full(len(rows), most)
    for _ in range(2):
        misfit = energy - 2 * np.einsum("clp,p->cl", roots, roots[rows, best].mean(axis=0))
        best = misfit.argmin(axis=1)
    return best - most, np.square(roots[rows, best], dtype=float).mean(axis=0)


def _crossings(shape: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """(fraction,) each: where an aligned edge crosses `FRACTIONS`, in points from its place, and how far the
    background may have moved that. The error is infinite for a fraction below the background."""
    peak = 2 * reach + int(shape[2 * reach :].argmax())
    background = np.sqrt(np.square(shape[reach // 2 : 3 * reach // 2 + 1]).mean())
    own = np.sqrt(np.maximum(shape[: peak + 1] ** 2 - background**2, 0))
    if own[peak] == 0:
        return np.zeros(len(FRACTIONS)), np.full(len(FRACTIONS), 2.0 * reach)

    def crossing(height: float) -> float:
        below = int(np.flatnonzero(own < height).max(initial=0))
        return float(np.interp(height, own[below : below + 2], np.arange(peak + 1)[below : below + 2]))

    heights = FRACTIONS * own[peak]
    errors = (
        np.array([crossing(1.4 * h) - crossing(h / 1.4) + 1 for h in heights]) * 0.4 * background / heights
    )
    errors[:-1][heights[:-1] < background] = np.inf
    return np.array([crossing(height) for height in heights]) - 3 * reach, errors

"""Where one band's envelope rises at the same angle in every cycle.

An edge is timed where it passes fixed parts of its own height, so its strength does not move it. The lowest
part that stands clear of the background counts most: that is the first arrival, which comes before the
ringing that a remount changes. Cycles are lined up first, so that their scatter does not blunt the edge.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from diag_core.signals.events.bands import WHITENED, Band

RUNGS = np.array([0.05, 0.1, 0.2, 0.35, 0.5])
"""The parts of its height at which an edge is timed."""
RUNG_LEADS = np.array([-NormalDist().inv_cdf(rung) for rung in RUNGS])
"""How much earlier than a step its blurred copy passes each rung, in blurs."""
BUILD_UP_S = 25e-6
"""How far a change of ringing moves the top of an edge, in the sharpest band. Lower rungs move less."""
LOBE_S, SHOCK_LOBE_S = 200e-6, 1.2e-3
"""How far the next lobe of the ringing lies. The less an edge rises, the likelier it is that one."""
BLUR_DEG = 0.4
"""The least smoothing with which edges are sought."""
MAX_LAG_DEG = 2.5
"""How far one cycle's edge may lie from the mean's."""
BEAT_S, WHITENED_BEAT_S = 1e-3, 0.4e-3
"""An edge must top all that came this long before it, which the beats of a ring-down do not."""
LEVEL_S = 1e-3
"""The time after an edge over which its level is taken."""
SHOCK_DEG = (-16.0, -8.0, 28.0)
"""From firing TDC: the start and end of the quiet before combustion, and the latest that it peaks."""
SHOCK_RUNGS = np.linspace(0.25, 0.75, 11)
FAINT_DB = 1.5
"""How far below `clear_rise_db` an edge is still noted, so that another record's can be paired with it."""


@dataclass(frozen=True, eq=False)
class Edge:
    angles_deg: np.ndarray
    """(rung,): when the edge starts, by each of `RUNGS`."""
    errors_deg: np.ndarray
    """(rung,): how far the ringing, the background and the scatter may have moved each."""
    scatter_deg: float
    """The standard deviation between cycles."""
    rise_db: float
    power: float
    """The mean square that it adds to what came before, in the channel's unit squared."""

    @property
    def angle_deg(self) -> float:
        return float(self.angles_deg[self.errors_deg.argmin()])


def clear_rise_db(cycles: int) -> float:
    """The rise that noise does not reach in the mean envelope of so many cycles."""
    return max(3.5, 2 + 12 / np.sqrt(cycles))


def power_over(power: np.ndarray, start_deg: float, width_deg: float, cycle_deg: float) -> float:
    """The mean of ``power`` (point,) over a span of angles, round the cycle."""
    first, count = np.rint(np.array([start_deg, width_deg]) * len(power) / cycle_deg).astype(int)
    return float(power.take(first + np.arange(count + 1), mode="wrap").mean())


def find_edges(envelopes: np.ndarray, band: Band, cycle_deg: float, rpm: float) -> list[Edge]:
    """The edges of ``envelopes`` (cycle, point), each of which spans one whole cycle."""
    count, points = envelopes.shape
    step_deg = cycle_deg / points
    points_a_second = 6 * rpm / step_deg
    blur = band.blur_s * points_a_second
    reach = int(np.ceil(2.5 * np.hypot(blur, BLUR_DEG / step_deg)))
    beat = int(np.ceil((WHITENED_BEAT_S if band.centre_hz == WHITENED else BEAT_S) * points_a_second))
    power = np.square(envelopes, dtype=float).mean(axis=0)
    ringing = (BUILD_UP_S * points_a_second + 0.7 * blur) * np.sqrt(RUNGS)
    edges = []
    for place, rise_db in _rises(envelopes.mean(axis=0), reach, beat, clear_rise_db(count) - FAINT_DB):
        lags, shape = _line_up(envelopes, place, reach, round(MAX_LAG_DEG / step_deg))
        passings, doubts = _passings(shape, reach)
        usual = _usual(lags)
        lobe = LOBE_S * points_a_second * 10 ** (-rise_db / 20)
        angles_deg = (place + usual.mean() + passings + blur * RUNG_LEADS) * step_deg
        errors_deg = np.sqrt(ringing**2 + doubts**2 + lobe**2 + lags.var() / count) * step_deg
        after = power_over(power, angles_deg[-1], 6 * rpm * LEVEL_S, cycle_deg)
        before = power.take(np.arange(place - 2 * reach, place - reach), mode="wrap").mean()
        added = max(after - before, after / 10)
        edges.append(Edge(angles_deg, errors_deg, float(usual.std() * step_deg), rise_db, added))
    return edges


def find_shock(envelopes: np.ndarray, tdc_deg: float, cycle_deg: float, rpm: float) -> Edge | None:
    """The middle of the climb of ``envelopes`` (cycle, point) to combustion's peak, if there is one.

    Combustion builds up over many degrees, behind the injector and the piston, so it has no first arrival.
    """
    count, points = envelopes.shape
    step_deg = cycle_deg / points
    first, quiet, last = np.rint((tdc_deg + np.array(SHOCK_DEG)) / step_deg).astype(int)
    near = envelopes.take(np.arange(first, last), axis=1, mode="wrap")
    before, during = np.split(np.vstack([near.mean(axis=0), near]), [quiet - first], axis=1)
    rise_db = float(20 * np.log10(during[0].max() / before[0].max()))
    if rise_db < clear_rise_db(count):
        return None
    background = before.mean(axis=1, keepdims=True)
    heights = background + SHOCK_RUNGS * (during.max(axis=1, keepdims=True) - background)
    passings = quiet + (during[:, None] >= heights[..., None]).argmax(axis=2)
    of_mean, of_each = passings[0], np.median(passings[1:], axis=1)
    lobe = SHOCK_LOBE_S * 6 * rpm / step_deg * 10 ** (-rise_db / 20)
    error = np.linalg.norm([of_each.std() / np.sqrt(count), 0.5 * of_mean.std(), lobe])
    angles_deg, errors_deg = step_deg * np.array([[np.median(of_mean)], [error]])
    return Edge(
        angles_deg, errors_deg, float(step_deg * _usual(of_each).std()), rise_db, during[0].max() ** 2
    )


def _usual(places: np.ndarray) -> np.ndarray:
    """``places`` less the far outliers: cycles in which something else was timed."""
    apart = np.abs(places - np.median(places))
    return places[apart <= 6 * max(np.median(apart), 1)]


def _rises(mean: np.ndarray, reach: int, beat: int, least_db: float) -> list[tuple[int, float]]:
    """The points at which the mean envelope is steepest, with how far it rises there, if ``least_db``."""
    from scipy.ndimage import gaussian_filter1d
    from scipy.signal import find_peaks

    mean = gaussian_filter1d(mean, reach / 12, mode="wrap")
    slope = gaussian_filter1d(mean, reach / 5, order=1, mode="wrap")
    places = find_peaks(np.tile(slope, 3), height=0, distance=reach)[0] - len(mean)
    places = places[(places >= 0) & (places < len(mean))]
    top, before = (
        mean.take(places[:, None] + offsets, mode="wrap").max(axis=1)
        for offsets in (np.arange(reach + 1), -reach - np.arange(beat + 1))
    )
    rises_db = 20 * np.log10(top / np.maximum(before, 1e-4 * mean.max()))
    apart = (places[:, None] - places + len(mean) // 2) % len(mean) - len(mean) // 2
    strongest = np.where(np.abs(apart) < 2 * reach, rises_db, -np.inf).max(axis=1, initial=least_db)
    return [(int(places[n]), float(rises_db[n])) for n in np.flatnonzero(rises_db >= strongest)]


def _line_up(envelopes: np.ndarray, place: int, reach: int, most: int) -> tuple[np.ndarray, np.ndarray]:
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


def _passings(shape: np.ndarray, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """(rung,) each: where a lined-up edge passes `RUNGS`, in points from its place, and how far the
    background may have moved that. A rung that drowns in the background is infinitely doubtful."""
    peak = 2 * reach + int(shape[2 * reach :].argmax())
    background = np.sqrt(np.square(shape[reach // 2 : 3 * reach // 2 + 1]).mean())
    own = np.sqrt(np.maximum(shape[: peak + 1] ** 2 - background**2, 0))
    if own[peak] == 0:
        return np.zeros(len(RUNGS)), np.full(len(RUNGS), 2.0 * reach)

    def passing(height: float) -> float:
        below = int(np.flatnonzero(own < height).max(initial=0))
        return float(np.interp(height, own[below : below + 2], np.arange(peak + 1)[below : below + 2]))

    heights = RUNGS * own[peak]
    doubts = np.array([passing(1.4 * h) - passing(h / 1.4) + 1 for h in heights]) * 0.4 * background / heights
    doubts[:-1][heights[:-1] < background] = np.inf
    return np.array([passing(height) for height in heights]) - 3 * reach, doubts

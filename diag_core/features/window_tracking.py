"""Order tracking within one short window, which follows an idle that hunts.

A misfire can make the speed swing by several percent, a few times a second. That smears every line of a plain
spectrum, so the window is resampled at even steps of crank angle before its orders are measured. The tacholess
tracker does this for a whole record, but it needs more cycles than a window has, and may refuse.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from diag_core.signals.speed_estimation import SpeedEstimate
from diag_core.signals.streams import Streams, moving_mean

POINTS = 64
"""Of one cycle while the angle is fitted."""
FOLLOWED_ORDERS = (6, 9, 12, 18, 24, 24)
"""The highest order in each step of the fit. Low orders cannot lock on to the wrong wave, and high ones are exact."""
MATCHED_ORDERS, MOST_SLIP = 12, 0.11
"""Neighbouring cycles are matched on these orders, within this part of a cycle: under half a firing of four."""
KNOT_CYCLES = 0.8
"""Between the knots of the angle's correction: close enough for a hunt, too far apart to mimic a misfire."""
MOST_KNOTS = 40
"""In a long window, or at a high speed, they are further apart."""
STIFFNESS = 0.01
"""Of the correction, against the information in the signal. It carries the angle over a disturbed cycle."""
USUAL_STEP = 0.01
"""Of the correction, in cycles. It damps the steps where the lines are too weak to steer them."""
FLOOR_ORDERS = 5
"""The noise floor is averaged over this many orders."""
DEEPEST = 0.02
"""The floor is at least this part of the mean amplitude, so that whitening does not lift rounding errors."""


@dataclass(frozen=True, eq=False)
class WindowTrack:
    """The crank angle along a window."""

    time_s: np.ndarray
    """(cycle × `POINTS`,): when each even step of angle is reached."""

    @property
    def cycles(self) -> int:
        return len(self.time_s) // POINTS

    @property
    def cycle_hz(self) -> float:
        return (len(self.time_s) - 1) / POINTS / float(np.ptp(self.time_s))

    @property
    def speed_scatter(self) -> float:
        """The standard deviation of the speed, as a part of its mean."""
        steps_s = np.diff(self.time_s)
        return float(steps_s.std() / steps_s.mean())

    def resample(self, streams: Streams, points: int = POINTS) -> np.ndarray:
        """(stream, cycle, point). The streams must hold no order above half of ``points``."""
        steps = np.arange(self.cycles * points) * POINTS / points
        time_s, clock_s = np.interp(steps, np.arange(len(self.time_s)), self.time_s), streams.time_s
        return np.array([np.interp(time_s, clock_s, row) for row in streams.values]).reshape(
            -1, self.cycles, points
        )


def gliding_track(streams: Streams, speed: SpeedEstimate) -> WindowTrack:
    """The angle under ``speed`` and its glide alone, over the whole cycles in the middle of the window."""
    turns = speed.cycle_hz * streams.values.shape[1] / streams.rate_hz
    cycles = max(int(turns), 2)
    along = (np.arange(cycles * POINTS) / POINTS + (turns - cycles) / 2) / turns
    return WindowTrack(turns / speed.cycle_hz * (along + speed.glide * along * (along - 1) / 2))


def track_window(streams: Streams, speed: SpeedEstimate) -> WindowTrack:
    """The angle under which the cycles of ``streams`` are most alike, starting from their mean ``speed``."""
    whitened, gliding = _whitened(streams, speed.cycle_hz), gliding_track(streams, speed)
    starts = gliding, _matched_to_neighbours(whitened, _matched_to_neighbours(whitened, gliding))
    return _matched_to_mean(
        whitened, max(starts, key=lambda one: np.sum(one.resample(whitened).mean(axis=1) ** 2))
    )


def _whitened(streams: Streams, cycle_hz: float) -> Streams:
    """The orders that are followed, with the noise equally strong at all of them."""
    count = streams.values.shape[1]
    order_bins = cycle_hz * count / streams.rate_hz
    spectra = np.fft.rfft(streams.values)[:, : int((max(FOLLOWED_ORDERS) + 2) * order_bins)]
    sizes = np.abs(spectra)
    sizes += DEEPEST * sizes.mean(axis=1, keepdims=True) + 1e-9
    spectra /= np.exp(moving_mean(np.log(sizes), int(FLOOR_ORDERS * order_bins)))
    spectra[:, : int(0.6 * order_bins) + 1] = 0
    size = 1 << int(np.ceil(np.log2(8 * spectra.shape[1])))
    return Streams(np.fft.irfft(spectra, size), size * streams.rate_hz / count)


def _matched_to_neighbours(whitened: Streams, track: WindowTrack) -> WindowTrack:
    """Each cycle shifted to match the one before it. A slow swing adds up to more than the mean cycle can show."""
    lines = np.fft.rfft(track.resample(whitened))[..., : MATCHED_ORDERS + 1]
    slips = np.linspace(-MOST_SLIP, MOST_SLIP, 45)
    turned = np.exp(2j * np.pi * np.outer(np.arange(MATCHED_ORDERS + 1), slips))
    likeness = ((lines[:, 1:] * lines[:, :-1].conj()).sum(axis=0) @ turned).real
    shifts = np.r_[0, np.cumsum(slips[likeness.argmax(axis=1)])]
    along = np.interp(np.arange(len(track.time_s)) / POINTS - 0.5, np.arange(track.cycles), shifts)
    return WindowTrack(track.time_s + (along - along.mean()) / track.cycle_hz)


def _matched_to_mean(whitened: Streams, track: WindowTrack) -> WindowTrack:
    """A smooth correction of the angle that brings every cycle nearest to their mean, by Gauss-Newton steps."""
    splines = _splines(track.cycles)
    knots = splines.shape[1]
    bends = np.diff(np.eye(knots), 2, axis=0)
    stiff = bends.T @ bends + 1e-3 * np.eye(knots)
    shifts, fitted = np.zeros(knots), track
    for top in FOLLOWED_ORDERS:
        values = fitted.resample(whitened)
        mean, slope = _mean_cycle(values, top)
        pull = np.einsum("scp,sp->cp", mean[:, None] - values, slope).ravel()
        information = (splines.T * np.tile((slope**2).sum(axis=0), track.cycles)) @ splines
        penalty = stiff * (STIFFNESS * information.diagonal().mean() + 1e-9)
        damping = np.eye(knots) * np.var(values - mean[:, None]) / USUAL_STEP**2
        shifts += np.linalg.solve(information + penalty + damping, splines.T @ pull - penalty @ shifts)
        fitted = WindowTrack(track.time_s + splines @ shifts / track.cycle_hz)
    return fitted


@lru_cache(maxsize=32)
def _splines(cycles: int) -> np.ndarray:
    """(point, knot): cubic B-splines along so many cycles."""
    knots = np.linspace(-1, cycles + 1, min(int(cycles / KNOT_CYCLES), MOST_KNOTS) + 3)
    distance = np.abs(np.arange(cycles * POINTS)[:, None] / POINTS - knots) / (knots[1] - knots[0])
    return (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6


def _mean_cycle(values: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Each (stream, point): the mean of ``values`` (stream, cycle, point) up to order ``top``, and its slope.

    Lines that do not stand above the noise are left out, or the fit would follow that noise.
    """
    each = np.fft.rfft(values)[..., : top + 1]
    lines = each.mean(axis=1)
    noise = np.median(each.var(axis=1), axis=1, keepdims=True) / each.shape[1]
    lines *= np.maximum(1 - 2 * noise / (np.abs(lines) ** 2 + 1e-20), 0)
    return np.fft.irfft(lines, POINTS), np.fft.irfft(lines * 2j * np.pi * np.arange(top + 1), POINTS)

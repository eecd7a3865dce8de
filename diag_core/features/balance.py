"""The health check's misfire indicator on one window, and the speed and cylinder count under which it is taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diag_core.features.window_tracking import POINTS, WindowTrack, gliding_track, track_window
from diag_core.signals.firing import crank_order_level, half_order_level, line_powers, remove_clicks
from diag_core.signals.speed_estimation import WINDOW, SpeedEstimate, estimate_speed
from diag_core.signals.streams import Streams

IDLE_HZ = (4.3, 11.7)
"""The cycle rates of an idling four-stroke: 520 to 1400 rpm."""
IDLE_SCORE = 0.6
"""An idle is considered if its comb scores this part of the best one's."""
IDLE_EVENER_DB = 3.0
"""The faster reading is kept only if it makes the firing this much more even."""
EVEN_DB, UNEVEN_DB, DEAD_DB = -18.0, -9.0, -2.0
"""Below the first all engines are alike. Few sound ones reach the second, and one dead cylinder not the third."""


@dataclass(frozen=True, eq=False)
class WindowBalance:
    """How a window's engine runs."""

    track: WindowTrack
    cylinders: int
    levels_db: np.ndarray
    """The `half_order_level` and the `crank_order_level`, between `EVEN_DB` and `DEAD_DB`."""
    uneven_db: float
    """Both together. Infinite if no firing is heard."""


@dataclass(frozen=True, eq=False)
class Window:
    """One sensor's samples in one window."""

    samples: np.ndarray
    rate_hz: float
    streams: Streams
    """Of the samples with their clicks turned down."""
    timing: np.ndarray
    """Its row of `Windows.timing`: the range to search, and the cylinders or 0."""
    is_sound: bool

    def speed(self) -> SpeedEstimate:
        """The likeliest speed.

        The sound of an even engine has no half orders, so its lines fit twice its speed too, at which it would seem
        to misfire. Where the range allows an idle, that reading is preferred if it makes the firing even, or if it
        explains half orders that the faster one cannot. A structure's vibration is never that even.
        """
        low_hz, high_hz = self.timing[:2]
        best = estimate_speed(self.streams, low_hz, high_hz, self._counts)
        if not self.is_sound or low_hz > IDLE_HZ[1] / 2 or best.cycle_hz < 2 * max(low_hz, IDLE_HZ[0]):
            return best
        idle_hz = max(low_hz, IDLE_HZ[0]), min(IDLE_HZ[1], best.cycle_hz / 1.3)
        idle = estimate_speed(self.streams, *idle_hz, self._counts)
        if idle.score < IDLE_SCORE * best.score:
            return best
        fast, slow = (self._balance(gliding_track(self.streams, one)) for one in (best, idle))
        explains = slow.uneven_db < UNEVEN_DB or slow.levels_db[0] > EVEN_DB
        return idle if explains and slow.uneven_db <= fast.uneven_db + IDLE_EVENER_DB else best

    def balance(self) -> WindowBalance:
        """Track the angle, and measure the firing along it."""
        return self._balance(track_window(self.streams, self.speed()))

    @property
    def _counts(self) -> tuple[int, ...]:
        """The numbers of cylinders that it may have."""
        return (int(self.timing[2]),) if self.timing[2] else WINDOW.usual_cylinders

    @cached_property
    def _spectrum(self) -> np.ndarray:
        return np.fft.rfft(remove_clicks(self.samples, self.rate_hz))

    def _balance(self, track: WindowTrack) -> WindowBalance:
        """With the number of cylinders that makes the firing most even."""
        points, duration_s = max(POINTS, 16 * max(self._counts)), len(self.samples) / self.rate_hz
        top = int(0.4 * points * track.cycle_hz * duration_s)
        size = 1 << int(np.ceil(np.log2(8 * top)))
        low = Streams(np.fft.irfft(self._spectrum[None, :top], size, norm="forward"), size / duration_s)
        powers = line_powers(np.fft.rfft(track.resample(low, points)[0]))
        return min((_levels(track, powers, count) for count in self._counts), key=lambda one: one.uneven_db)


def _levels(track: WindowTrack, powers: np.ndarray, cylinders: int) -> WindowBalance:
    """Each level less half its standard error, so that noise does not pass for a misfire."""
    firing = max(cylinders, 2)  # a single cylinder's whole orders stand in for firing orders
    levels = half_order_level(powers, firing), crank_order_level(powers, firing)
    ratios = np.clip(
        np.nan_to_num([level.ratio - level.error / 2 for level in levels]), 10 ** (EVEN_DB / 10), None
    )
    most = np.nansum([max(level.ratio, 0) + level.error for level in levels])
    uneven_db = np.inf if np.isnan(levels[0].ratio) else max(10 * np.log10(most / 2 + 1e-9), EVEN_DB)
    return WindowBalance(track, cylinders, np.minimum(10 * np.log10(ratios), DEAD_DB), uneven_db)

"""Misfires, stroke by stroke, from the speed that each power stroke adds to the crank.

A stroke's work changes the flywheel's energy, which goes with the square of the speed. So strokes are compared in
rpm gained times rpm, which is in proportion to work at any speed.
"""

from dataclasses import dataclass

import numpy as np

from diag_core.signals.arrays import robust_sd
from diag_core.signals.steady_stretches import CRANKING_RPM


@dataclass(frozen=True)
class MisfireSettings:
    """How much work a stroke must lack to be a misfire."""

    swing_share: float = 0.4
    """Of the speed's swing from one firing to the next, which grows with the load as the work of a stroke does."""
    least_rpm2: float = 50_000.0
    most_rpm2: float = 100_000.0
    """Bounds on that, times the number of cylinders. A stroke at idle, of 2 bar IMEP against 0.1 kg m² for each
    litre, is 180,000. The upper bound serves at high speed, where the pistons' inertia swells the swing."""
    whole_rpm2: float = 200_000.0
    """Times the number of cylinders: more than a whole stroke at idle."""
    spill: float = 0.6
    """Power strokes overlap, so a misfire shows in its neighbours too, by less than this part."""
    starting_cycles: int = 5
    """After cranking, a sound engine takes a few cycles to fire on all cylinders."""
    scatters: float = 5.0
    """Standard deviations of the strokes, by which one stroke must fall short."""
    errors: float = 4.0
    """Standard errors by which a cylinder's usual stroke must fall short."""
    weak_share: float = 0.5
    """Of a misfire's limit. A cylinder that usually lacks this much is weak."""
    persistent_rate: float = 0.9
    fewest: int = 3
    least_rate: float = 0.01
    """A cylinder misfires if that many of its strokes fail, and that share. Fewer may be jolts or the throttle."""


MISFIRE = MisfireSettings()


@dataclass(frozen=True, eq=False)
class Misfires:
    shortfall: np.ndarray
    """(cycle, cylinder): the work that each stroke lacks against the sound ones near it, as a multiple of the
    limit for a misfire. NaN while the engine cranks or starts."""
    weak: np.ndarray
    """(cylinder,): which usually fall short, by more than healthy cylinders differ."""

    @property
    def misfired(self) -> np.ndarray:
        """(cycle, cylinder)"""
        return self.shortfall > 1

    @property
    def counts(self) -> np.ndarray:
        """(cylinder,)"""
        return self.misfired.sum(axis=0)

    @property
    def checked(self) -> np.ndarray:
        """(cycle,): those in which the engine runs."""
        return np.isfinite(self.shortfall[:, 0])

    @property
    def cycles(self) -> int:
        """How many cycles were checked."""
        return int(self.checked.sum())

    @property
    def persistent(self) -> np.ndarray:
        """(cylinder,): which lack work in nearly every cycle."""
        return np.mean(self.shortfall[self.checked] > MISFIRE.weak_share, axis=0) >= MISFIRE.persistent_rate

    @property
    def misfiring(self) -> np.ndarray:
        """(cylinder,): which misfire too often for chance."""
        return self.counts >= max(MISFIRE.fewest, MISFIRE.least_rate * self.cycles)


def find_misfires(rpm: np.ndarray, *, swing: float, wheel_error: float, strokes: int) -> Misfires:
    """The strokes that add far less speed than those before and after them.

    Parameters
    ----------
    rpm : ndarray, (cycle, cylinder + 1)
        The speed at each firing TDC of successive cycles, and at the next cycle's first.
    swing : float
        The speed's swing from one firing to the next, in rpm. 0 if the wheel does not show it.
    wheel_error : float
        The gain that the wheel's spacing errors can mimic, as a part of the speed.
    strokes : int
        2 or 4.
    """
    cylinders, running = rpm.shape[1] - 1, is_running(rpm.mean(axis=1))
    shortfall = np.full((len(rpm), cylinders), np.nan)
    if cylinders == 1 or not running.any():
        return Misfires(shortfall, np.zeros(cylinders, bool))
    speed = (rpm[running, 1:] + rpm[running, :-1]) / 2
    gain = np.diff(rpm[running]) / speed
    bias = wheel_bias(np.median(gain - gain.mean(axis=1, keepdims=True), axis=0), wheel_error, strokes)
    work = (gain - bias) * speed**2
    # The throttle moves all later strokes alike, while a misfire has better strokes on both sides.
    lack = np.minimum(*_greatest_beside(work, cylinders - 1)) - work
    # The sound cylinders are the stronger half, so that up to half of them may be dead.
    usual = np.median(lack, axis=0)
    lack -= np.median(usual[usual <= np.median(usual)])
    usual = np.median(lack, axis=0)
    scatter = robust_sd(lack - usual)
    bounds = np.array([MISFIRE.least_rpm2, MISFIRE.most_rpm2]) / cylinders
    least = np.clip(MISFIRE.swing_share * swing * speed.mean(), *bounds)
    limit = max(least, MISFIRE.scatters * scatter)
    clear = (usual > MISFIRE.errors * scatter / np.sqrt(len(work))) & (len(work) >= MISFIRE.fewest)
    # In a cylinder that usually lacks a whole stroke's work, a stroke need not stand out from the scatter.
    dead = clear & (usual > min(limit, MISFIRE.whole_rpm2 / cylinders))
    limits = np.where(dead, np.minimum(limit, usual / 2), limit)
    shortfall[running] = lack / np.maximum(limits, MISFIRE.spill * np.maximum(*_greatest_beside(lack, 1)))
    weak = clear & (usual > max(MISFIRE.weak_share * least, 2 * scatter, MISFIRE.spill * usual.max()))
    return Misfires(shortfall, weak | dead & (usual > MISFIRE.spill * usual.max()))


def is_running(rpm: np.ndarray) -> np.ndarray:
    """Which of successive cycles at these speeds are neither cranking nor the first few after it."""
    return np.convolve(rpm < CRANKING_RPM, np.ones(MISFIRE.starting_cycles + 1))[: len(rpm)] == 0


def _greatest_beside(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(cycle, cylinder) twice: the greatest of the ``count`` strokes before each, and of those after it."""
    wrapped = np.r_[values[0], values.ravel(), values[-1]]
    greatest = np.lib.stride_tricks.sliding_window_view(wrapped, count).max(axis=1)
    place = values.shape[1] + np.arange(values.size).reshape(values.shape)
    return greatest[place - count], greatest[place + 1]


def wheel_bias(values: np.ndarray, most: float, strokes: int) -> np.ndarray:
    """The part of each cylinder's value that a wheel's spacing errors may have caused, up to ``most``.

    Those errors repeat every revolution. Two cylinders that fire a revolution apart are timed by the same teeth,
    so the difference between them is real, and only what the stronger of them shows is in doubt.
    """
    paired = strokes == 4 and len(values) % 2 == 0
    stronger = np.maximum(values, np.roll(values, len(values) // 2)) if paired else values
    return np.clip(stronger - np.median(stronger), -most, most)

"""What the speed ripple on a learned wheel tells: the number of cylinders, and whether a repeat is a revolution."""

from dataclasses import dataclass

import numpy as np

from diag_core.quality.settings import SETTINGS
from diag_core.signals.crank import Pattern

POINTS_A_TURN = 48
SINGLE_TURNS = 8
"""Over fewer revolutions, a starter that gathers speed looks like a single cylinder."""
SECTOR_POSITIONS = (12, 18, 20, 30)
"""The halves and thirds of the usual 36 and 60."""
HIGHEST_ORDER = 4.5
"""Just above a V8's firing order. Beyond it, a wheel's errors outweigh the ripple."""


@dataclass(frozen=True, eq=False)
class Ripple:
    """The spectrum of a wheel's speed."""

    order: np.ndarray
    """(line,): swings a revolution."""
    size: np.ndarray
    """(line,): each one's amplitude, as a part of the speed."""
    turns: float
    """How many revolutions it was measured over."""

    @property
    def strongest_order(self) -> float | None:
        """The order of the largest swing, if that is as strong and as distinct as compression makes it."""
        at = int(self.size.argmax())
        clear = self.size[at] > max(SETTINGS.firing_ripple, 2 * self.size[:at].max(initial=0))
        return float(self.order[at]) if clear else None

    @property
    def firing_order(self) -> float | None:
        """The lowest order whose torque is among the largest and stands above the orders around it.

        Torque goes with the size times the order. A dead cylinder's is spread evenly over the low orders, so the
        firing order still stands out in it, although the speed swings most at order ½. A single's is spread too.
        """
        swing_deg, whole = np.degrees(self.size / self.order), self.order % 1 == 0
        error_deg = np.where(self.order == 1, SETTINGS.runout_deg, SETTINGS.tooth_error_deg * whole)
        torque = self.size * self.order * (swing_deg > error_deg)
        for at in np.flatnonzero(
            (swing_deg > SETTINGS.jitter_deg) & (torque > SETTINGS.firing_torque * torque.max())
        ):
            if 0 < at < len(torque) - 1 and torque[at] > 2 * np.delete(torque[: at + 2], at).max():
                return float(self.order[at])
        return 0.5 if self.strongest_order == 0.5 and self.turns >= SINGLE_TURNS else None


def measure_ripple(pattern: Pattern, turn: float, block_turns: int = 2) -> Ripple | None:
    """The median spectrum of blocks of so many revolutions, each of ``turn`` repeats of the pattern.

    None if the record is short, or the wheel is too coarse or its spacing is not known.
    """
    time_s, place = max(pattern.stretches, key=lambda stretch: len(stretch[0]))
    teeth, turns = len(pattern.pitches) * turn, (place - place[0]) / turn
    known = pattern.width_coded or pattern.named or pattern.wheel(360).positions
    if not known or teeth < SETTINGS.max_cam_teeth or turns[-1] < max(4, block_turns):
        return None
    if pattern.wheel(360).positions:  # most sensors displace the teeth beside a gap
        gap = np.diff(place) > 1.5 * np.median(np.diff(place))
        sound = ~(np.r_[False, gap] | np.r_[gap, False])
        if sound.mean() > 0.75:
            time_s, turns = time_s[sound], turns[sound] - turns[sound][0]
    points = POINTS_A_TURN * block_turns
    grid = np.arange(int(turns[-1] // block_turns) * points + 1) / POINTS_A_TURN
    slowness = np.log(np.diff(np.interp(grid, turns, time_s)))
    # A whole block's mean holds no ripple, so it follows the changing speed alone.
    means = slowness.reshape(-1, points).mean(axis=1)
    slopes = np.gradient(means) if len(means) > 1 else np.polyfit(np.arange(points) / points, slowness, 1)[:1]
    blocks = slowness.reshape(-1, points) - np.outer(slopes, np.arange(points) / points)
    size = np.median(np.abs(np.fft.rfft(blocks)), axis=0) * 2 / points
    order = np.arange(len(size)) / block_turns
    kept = (order > 0) & (order <= HIGHEST_ORDER) & (order < teeth / 2)
    return Ripple(order[kept], size[kept], float(turns[-1]))


def may_be_sector(pattern: Pattern) -> bool:
    """Whether the ripple says that a repeat may be a half or a third of a wheel.

    A four-stroke's ripple lies at multiples of order ½, so any other order shows that. An unknown wheel with one
    compression in each repeat may have a sector for each firing, and what looks like a single may be a part
    of a usual wheel.
    """
    by_cycle = measure_ripple(pattern, 1)
    order = by_cycle.firing_order if by_cycle and not pattern.named else None
    if order == 1 or (order == 0.5 and pattern.wheel(360).positions in SECTOR_POSITIONS):
        return True
    if len(pattern.pitches) > SETTINGS.max_sector_teeth:
        return False
    finer = measure_ripple(pattern, 1, block_turns=12)
    order = finer.strongest_order if finer else None
    return bool(order and order >= 0.25 and order % 0.5)  # a slower swing is a start or a stall

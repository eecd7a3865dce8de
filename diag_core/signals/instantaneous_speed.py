"""Instantaneous angular speed: the crankshaft's speed within the cycle, and what each cylinder adds to it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.signals.cycles import Cycles

if TYPE_CHECKING:
    import pandas as pd

WINDOW_DEG = 12.0
"""The least angle over which a speed is taken: over less, the error in timing an edge dominates."""
TEETH_A_FIRING = 4
"""The fewest teeth from one firing to the next that show the speed between them."""
STEP_DEG = 1.0
CLEAR_ERRORS = 4
"""Standard errors by which a cylinder must lie below the average to count as weak."""


@dataclass(frozen=True, eq=False)
class SpeedRipple:
    angle_deg: np.ndarray
    rpm: np.ndarray
    """(cycle, point): the speed less the cycle's mean, and less its trend where the engine accelerates."""
    window_deg: float


@dataclass(frozen=True, eq=False)
class Contributions:
    cylinders: tuple[int, ...]
    """In firing order."""
    gain_rpm: np.ndarray
    """(cycle, cylinder): the speed gained from its firing TDC to the next, less the cycle's mean gain."""
    even: bool
    """Whether the engine fires evenly. If not, equal cylinders show unequal gains."""

    def __repr__(self) -> str:
        gains = ", ".join(f"{n}: {rpm:+.1f}" for n, rpm in zip(self.cylinders, self.mean_rpm, strict=True))
        return f"<Contributions in rpm, by cylinder: {gains}>"

    def to_frame(self) -> "pd.DataFrame":
        """A table of `mean_rpm`, `error_rpm` and `weak`, indexed by ``cylinder`` in firing order."""
        import pandas as pd

        columns = {"mean_rpm": self.mean_rpm, "error_rpm": self.error_rpm, "weak": self.weak}
        return pd.DataFrame(columns, pd.Index(self.cylinders, name="cylinder"))

    @property
    def mean_rpm(self) -> np.ndarray:
        return self.gain_rpm.mean(axis=0)

    @property
    def error_rpm(self) -> np.ndarray:
        """(cylinder,): the standard error of `mean_rpm`, or NaN from one cycle."""
        if len(self.gain_rpm) < 2:
            return np.full(len(self.cylinders), np.nan)
        return self.gain_rpm.std(axis=0, ddof=1) / np.sqrt(len(self.gain_rpm))

    @property
    def weak(self) -> np.ndarray:
        """(cylinder,): which lie clearly below the average, and at least half as far as the weakest."""
        return self.even & (
            self.mean_rpm < np.minimum(-CLEAR_ERRORS * self.error_rpm, self.mean_rpm.min() / 2)
        )


def speed_ripple(cycles: Cycles) -> SpeedRipple:
    """The speed at each degree of every cycle, from the time that the crank takes to pass it."""
    window_deg = max(WINDOW_DEG, _tooth_pitch_deg(cycles))
    angle_deg = np.arange(0, cycles.engine.cycle_deg + STEP_DEG, STEP_DEG)
    rpm = _speed_rpm(cycles, angle_deg, window_deg)
    ripple = (rpm - np.outer(rpm[:, -1] - rpm[:, 0], angle_deg / angle_deg[-1]))[:, :-1]
    return SpeedRipple(angle_deg[:-1], ripple - ripple.mean(axis=1, keepdims=True), window_deg)


def cylinder_contributions(cycles: Cycles) -> Contributions:
    """Cylinder balance: how much more speed each power stroke adds than the average cylinder's.

    With even firing the moving parts have the same inertia at every firing TDC, so the change of speed from one
    to the next measures the net work between them. The crankshaft is taken as rigid.

    Parameters
    ----------
    cycles : Cycles
        With absolute angles from an encoder or a toothed wheel.

    Returns
    -------
    Contributions
        Each cylinder's gain in rpm, its standard error, and whether it is weak.

    Examples
    --------
    >>> import crankscope as cs
    >>> cycles = cs.align(cs.read("healthy.flac", rig="rig.toml"))
    >>> cs.cylinder_contributions(cycles).cylinders  # in firing order
    (6, 2, 4, 1, 5, 3)
    """
    engine = cycles.engine
    pitch_deg = _tooth_pitch_deg(cycles)
    if not cycles.absolute:
        raise MissingSettingError(
            "the cylinders cannot be told apart while angles are relative",
            "Give tdc_after_mark_deg with a cam or pressure channel, or anchor the record",
        )
    order = sorted(engine.cylinder_numbers, key=engine.offset_deg)
    tdc_deg = engine.tdc_deg + np.array([*map(engine.offset_deg, order), engine.cycle_deg])
    interval_deg = np.diff(tdc_deg)
    window_deg = max(min(engine.cycle_deg / engine.cylinders / 2, 60), pitch_deg)
    gain = np.diff(_speed_rpm(cycles, tdc_deg, window_deg))
    gain -= gain.sum(axis=1, keepdims=True) * interval_deg / engine.cycle_deg
    return Contributions(tuple(order), gain, even=bool(np.ptp(interval_deg) < 0.5))


def _tooth_pitch_deg(cycles: Cycles) -> float:
    """The finest crank signal's pitch. Any other reference gives a speed that is only interpolated."""
    engine = cycles.engine
    teeth = max((c.spec.positions for c in cycles.record.with_role("crank") if c.spec), default=0)
    needed = int(np.ceil(TEETH_A_FIRING * max(engine.cylinders * 360 / engine.cycle_deg, 2)))
    if teeth < needed or not cycles.track.clocked:
        raise MissingSettingError(
            f"the angle comes from the {cycles.reference}, which does not measure speed within a cycle",
            f"Record an encoder or a wheel of at least {needed} teeth, and give it the role 'crank'",
        )
    return 360 / teeth


def _speed_rpm(cycles: Cycles, angle_deg: np.ndarray, window_deg: float) -> np.ndarray:
    """(cycle, angle): the mean speed over a window about each of the rising ``angle_deg``, which may lie
    past the cycle's end. Cycles for which a window leaves the measured track are left out."""
    track, half_deg = cycles.track, window_deg / 2
    start_deg = cycles.numbers * cycles.engine.cycle_deg
    first_deg, last_deg = start_deg + angle_deg[0] - half_deg, start_deg + angle_deg[-1] + half_deg
    measured = (first_deg >= track.angle_deg[0]) & (last_deg <= track.angle_deg[-1])
    first_s, last_s = track.time_at(first_deg), track.time_at(last_deg)
    for gap in track.gaps:
        measured &= (last_s <= gap.start_s) | (first_s >= gap.stop_s)
    if not measured.any():
        raise CrankscopeError("too few cycles follow each other to show the speed", "Record more cycles")
    centre_deg = start_deg[measured, None] + angle_deg
    return window_deg / 6 / (track.time_at(centre_deg + half_deg) - track.time_at(centre_deg - half_deg))

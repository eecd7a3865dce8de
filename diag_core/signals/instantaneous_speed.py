"""Instantaneous angular speed: the crankshaft's speed within the cycle, and what each cylinder adds to it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.signals.cycles import Cycles
from diag_core.signals.misfires import Misfires, find_misfires
from diag_core.signals.synchronous import sample_cycles

if TYPE_CHECKING:
    import pandas as pd

WINDOW_DEG = 12.0
"""The least angle over which a speed is taken: over less, the error in timing an edge dominates."""
TEETH_A_FIRING = 4
"""The fewest teeth from one firing to the next that show the speed between them."""
STEP_DEG = 1.0
TOOTH_ERROR_DEG = 0.2
"""How far the angle between two teeth of a production wheel may be from its drawing."""

Cylinder = int | str
"""A cylinder's number where TDC is known, or else its letter in firing order."""


@dataclass(frozen=True, eq=False)
class SpeedRipple:
    angle_deg: np.ndarray
    rpm: np.ndarray
    """(cycle, point): the speed less the cycle's mean, and less its trend where the engine accelerates."""
    window_deg: float


@dataclass(frozen=True, eq=False)
class Contributions:
    cylinders: tuple[Cylinder, ...]
    """In firing order."""
    gain_rpm: np.ndarray
    """(cycle, cylinder): the speed gained from its firing TDC to the next, less the cycle's mean gain."""
    even: bool
    """Whether the engine fires evenly. If not, equal cylinders show unequal gains."""
    start_s: np.ndarray
    """(cycle,)"""
    misfires: Misfires
    """The power strokes that failed. No cycle is checked where the engine fires unevenly."""

    def __repr__(self) -> str:
        gains = ", ".join(f"{n}: {rpm:+.1f}" for n, rpm in zip(self.cylinders, self.mean_rpm, strict=True))
        return f"<Contributions in rpm, by cylinder: {gains}>"

    def to_frame(self) -> "pd.DataFrame":
        """A table of `mean_rpm`, `error_rpm`, `weak` and the count of misfires, indexed by ``cylinder``."""
        import pandas as pd

        columns = {"mean_rpm": self.mean_rpm, "error_rpm": self.error_rpm, "weak": self.weak}
        columns["misfires"] = self.misfires.counts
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
        """(cylinder,): which fall short of the others by more than healthy cylinders and cycles scatter."""
        return self.misfires.weak


def speed_ripple(cycles: Cycles) -> SpeedRipple:
    """The speed at each degree of every cycle, from the time that the crank takes to pass it."""
    window_deg = max(WINDOW_DEG, tooth_pitch_deg(cycles))
    angle_deg = np.arange(0, cycles.engine.cycle_deg + STEP_DEG, STEP_DEG)
    rpm, _ = _speed_rpm(cycles, angle_deg, window_deg)
    ripple = (rpm - np.outer(rpm[:, -1] - rpm[:, 0], angle_deg / angle_deg[-1]))[:, :-1]
    return SpeedRipple(angle_deg[:-1], ripple - ripple.mean(axis=1, keepdims=True), window_deg)


def cylinder_contributions(cycles: Cycles) -> Contributions:
    """Cylinder balance: how much speed each power stroke adds, and which strokes misfire.

    With even firing the moving parts have the same inertia at every firing TDC, so the change of speed from one
    to the next measures the net work between them. The crankshaft is taken as rigid.

    Parameters
    ----------
    cycles : Cycles
        From an encoder or a toothed wheel, with at least one tooth for each firing. Where angles are relative,
        the dips in speed stand for the TDCs, and the cylinders are called A, B, C… in firing order.

    Returns
    -------
    Contributions
        Each cylinder's gain in rpm, its standard error, whether it is weak, and its ``misfires``. Cranking
        and starting are left out if the engine also runs.

    Examples
    --------
    >>> import crankscope as cs
    >>> cycles = cs.align(cs.read("healthy.flac", rig="rig.toml"))
    >>> cs.cylinder_contributions(cycles).cylinders  # in firing order
    (6, 2, 4, 1, 5, 3)
    """
    engine, even = cycles.engine, fires_evenly(cycles.engine)
    pitch_deg, interval_deg = tooth_pitch_deg(cycles, in_step=1), engine.cycle_deg / engine.cylinders
    coarse = pitch_deg > interval_deg / TEETH_A_FIRING
    window_deg = interval_deg if coarse else max(min(interval_deg / 2, 60), pitch_deg)
    firing_deg, firing_rpm = _mean_firing(cycles, max(WINDOW_DEG, pitch_deg))
    cylinders: tuple[Cylinder, ...]
    if cycles.absolute and engine.firing_known:
        cylinders = order = firing_sequence(engine)
        tdc_deg = engine.tdc_deg + np.array([*map(engine.offset_deg, order), engine.cycle_deg])
    elif even:
        cylinders = letters(engine.cylinders)
        first_deg = engine.tdc_deg if cycles.absolute else dip_deg(firing_deg, firing_rpm, interval_deg)
        tdc_deg = first_deg + interval_deg * np.arange(engine.cylinders + 1)
    else:
        raise MissingSettingError(
            "the cylinders of an engine that fires unevenly cannot be told apart while angles are relative",
            "Give tdc_after_mark_deg with a cam or pressure channel, or anchor the record",
        )
    rpm, measured = _speed_rpm(cycles, tdc_deg, window_deg)
    gain = np.diff(rpm)
    gain -= gain.sum(axis=1, keepdims=True) * np.diff(tdc_deg) / engine.cycle_deg
    misfires = find_misfires(
        rpm if even else np.zeros_like(rpm),
        swing=float(np.ptp(firing_rpm)) * (not coarse),
        wheel_error=2 * TOOTH_ERROR_DEG / window_deg,
        strokes=engine.strokes,
    )
    kept = misfires.checked if misfires.cycles else slice(None)
    misfires = replace(misfires, shortfall=misfires.shortfall[kept])
    return Contributions(cylinders, gain[kept], even, cycles.start_s[measured][kept], misfires)


def letters(count: int) -> tuple[str, ...]:
    """What cylinders are called, in firing order, where nothing says which is which."""
    return tuple(chr(ord("A") + n % 26) * (1 + n // 26) for n in range(count))


def firing_sequence(engine: Engine) -> tuple[int, ...]:
    """The cylinders in firing order, from the reference cylinder."""
    return tuple(sorted(engine.cylinder_numbers, key=engine.offset_deg))


def fires_evenly(engine: Engine) -> bool:
    interval_deg = engine.cycle_deg / engine.cylinders
    return bool(np.allclose(np.diff(engine.firing_angles_deg or [0]), interval_deg, atol=0.5))


def dip_deg(angle_deg: np.ndarray, values: np.ndarray, period_deg: float) -> float:
    """Where the part of ``values`` that repeats every ``period_deg`` is lowest, from 0 up to that period."""
    phasor = (values - values.mean()) @ np.exp(2j * np.pi * angle_deg / period_deg)
    return float(np.angle(-phasor) / (2 * np.pi) % 1 * period_deg)


def tooth_pitch_deg(cycles: Cycles, in_step: int = TEETH_A_FIRING) -> float:
    """The finest crank signal's pitch. Any other reference gives a speed that is only interpolated.

    ``in_step`` teeth a firing are enough if every firing has the same number of them.
    """
    engine = cycles.engine
    teeth = max((c.spec.positions for c in cycles.record.with_role("crank") if c.spec), default=0)
    firings = engine.cylinders * 360 / engine.cycle_deg
    needed = int(np.ceil(TEETH_A_FIRING * max(firings, 2)))
    enough = teeth >= needed or (teeth % firings == 0 and teeth >= in_step * max(firings, 2))
    if not (enough and cycles.track.clocked):
        raise MissingSettingError(
            f"the angle comes from the {cycles.reference}, which does not measure speed within a cycle",
            f"Record an encoder or a wheel of at least {needed} teeth, and give it the role 'crank'",
        )
    return 360 / teeth


def _mean_firing(cycles: Cycles, window_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """Angles over one firing interval, and the speed at each, averaged over cylinders and cycles."""
    engine, points = cycles.engine, 36
    angle_deg = np.linspace(0, engine.cycle_deg, points * engine.cylinders + 1)
    rpm = _speed_rpm(sample_cycles(cycles), angle_deg, window_deg)[0].mean(axis=0)
    rpm -= (rpm[-1] - rpm[0]) * angle_deg / engine.cycle_deg
    return angle_deg[:points], rpm[:-1].reshape(-1, points).mean(axis=0)


def _speed_rpm(cycles: Cycles, angle_deg: np.ndarray, window_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """(cycle, angle): the mean speed over a window about each of the rising ``angle_deg``, which may lie
    past the cycle's end. Also a mask of the cycles that it covers: those whose windows were all measured."""
    track, half_deg = cycles.track, window_deg / 2
    start_deg = cycles.numbers * cycles.engine.cycle_deg
    measured = is_measured(cycles, start_deg + angle_deg[0] - half_deg, start_deg + angle_deg[-1] + half_deg)
    if not measured.any():
        raise CrankscopeError("too few cycles follow each other to show the speed", "Record more cycles")
    centre_deg = start_deg[measured, None] + angle_deg
    taken_s = track.time_at(centre_deg + half_deg) - track.time_at(centre_deg - half_deg)
    return window_deg / 6 / taken_s, measured


def is_measured(cycles: Cycles, first_deg: np.ndarray, last_deg: np.ndarray) -> np.ndarray:
    """Which spans of the unwrapped angle lie on the track, and touch none of its gaps."""
    track = cycles.track
    measured = (first_deg >= track.angle_deg[0]) & (last_deg <= track.angle_deg[-1])
    first_s, last_s = track.time_at(first_deg), track.time_at(last_deg)
    for gap in track.gaps:
        measured &= (last_s <= gap.start_s) | (first_s >= gap.stop_s)
    return measured

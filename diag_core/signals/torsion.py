"""Torsional vibration: how far the crank's wheel swings about an even rotation, by order and against speed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.signals.cycles import Cycles
from diag_core.signals.instantaneous_speed import tooth_pitch_deg
from diag_core.signals.misfires import is_running
from diag_core.signals.synchronous import spread_evenly

if TYPE_CHECKING:
    import pandas as pd

MAX_ORDER = 12.0
TEETH_A_WAVE = 3
"""The fewest teeth in one period of an order that is reported."""
BLOCK_CYCLES = 2
"""In a Hann window of two cycles, no order leaks into the next."""
MOST_BLOCKS = 2000
SPEED_STEP = 0.02
"""Blocks are pooled in bands of speed that are this part of it wide."""
FEWEST_BANDS = 8
PROMINENCE = 2.0
LEAST_RESONANCE_DEG = 0.03
"""A resonance is a peak this many times higher than the lowest level on each side, and above a wheel's errors."""


@dataclass(frozen=True)
class Resonance:
    order: float
    rpm: float
    amplitude_deg: float

    @property
    def frequency_hz(self) -> float:
        return self.order * self.rpm / 60


@dataclass(frozen=True, eq=False)
class TorsionalVibration:
    """The amplitude of each order at each speed, from `torsional_vibration`."""

    order: np.ndarray
    rpm: np.ndarray
    """(speed,), rising."""
    amplitude_deg: np.ndarray
    """(speed, order), zero to peak."""

    def __repr__(self) -> str:
        speeds = f"{self.rpm[0]:.0f} to {self.rpm[-1]:.0f} rpm"
        return f"<TorsionalVibration: orders up to {self.order[-1]:g}, at {speeds}>"

    @property
    def peak_deg(self) -> np.ndarray:
        """(order,): the greatest amplitude at any speed."""
        return self.amplitude_deg.max(axis=0)

    @property
    def peak_rpm(self) -> np.ndarray:
        """(order,): the speed of `peak_deg`."""
        return self.rpm[self.amplitude_deg.argmax(axis=0)]

    @property
    def sweeps(self) -> bool:
        """Whether the record passes through enough speeds to show a resonance."""
        return len(self.rpm) >= FEWEST_BANDS

    def main_orders(self, count: int = 4) -> list[float]:
        """The orders that resonate and then the largest, up to ``count`` of them, in rising order."""
        ranked = [*(one.order for one in self.resonances), *self.order[np.argsort(-self.peak_deg)].tolist()]
        return sorted(list(dict.fromkeys(ranked))[:count])

    @property
    def resonances(self) -> list[Resonance]:
        """The orders that rise to a clear peak and fall again within the record's speeds, the largest first."""
        found = []
        for order, curve in zip(self.order, self.amplitude_deg.T, strict=True):
            # The median of three passes over a single band that a jolt has raised.
            smooth = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(curve, 1, "edge"), 3), axis=1)
            beside = np.maximum(np.minimum.accumulate(smooth), np.minimum.accumulate(smooth[::-1])[::-1])
            clear = (smooth > PROMINENCE * beside) & (smooth > LEAST_RESONANCE_DEG)
            if self.sweeps and clear.any():
                place = (curve * clear).argmax()
                found.append(Resonance(float(order), float(self.rpm[place]), float(curve[place])))
        return sorted(found, key=lambda one: -one.amplitude_deg)

    def to_frame(self) -> "pd.DataFrame":
        """`amplitude_deg`, with a row for each ``rpm`` and a column for each ``order``."""
        import pandas as pd

        return pd.DataFrame(
            self.amplitude_deg, pd.Index(self.rpm, name="rpm"), pd.Index(self.order, name="order")
        )


def torsional_vibration(cycles: Cycles) -> TorsionalVibration:
    """The crank's angular vibration by order, at each speed of a run-up or of steady running.

    One wheel shows the twist of the shaft together with the whole shaft's uneven turning. The second is largest
    at low orders and speeds, and the first shows as a resonance.

    Parameters
    ----------
    cycles : Cycles
        From an encoder or a toothed wheel. TDC need not be known.

    Returns
    -------
    TorsionalVibration
        Orders up to 12, or to a third of the wheel's teeth. Cranking is left out if the engine also runs.

    Examples
    --------
    >>> import crankscope as cs
    >>> found = cs.torsional_vibration(cs.align(cs.read("healthy.flac", rig="rig.toml")))
    >>> float(found.order[found.peak_deg.argmax()])  # a six fires three times a revolution
    3.0
    """
    track, cycle_deg, pitch_deg = cycles.track, cycles.engine.cycle_deg, tooth_pitch_deg(cycles)
    numbers = cycles.numbers[is_running(cycles.rpm)]
    numbers = numbers if len(numbers) >= BLOCK_CYCLES else cycles.numbers
    first = numbers[np.isin(numbers + BLOCK_CYCLES - 1, numbers)]
    if not len(first):
        raise CrankscopeError("no two cycles follow each other", "Record more cycles")
    first = first[spread_evenly(len(first), MOST_BLOCKS)]
    angle_deg = np.arange(0, BLOCK_CYCLES * cycle_deg + 1, 2.0)
    taken_s = np.diff(track.time_at(first[:, None] * cycle_deg + angle_deg))
    rpm = angle_deg[-1] / 6 / taken_s.sum(axis=1)
    # Whole cycles hold no ripple on average, so their times give the acceleration, and the speed's square is linear.
    place = np.linspace(-1, 1, taken_s.shape[1])
    squared = taken_s.reshape(len(first), 2, -1).mean(axis=2) ** -2
    slowness = (
        taken_s * np.sqrt(np.maximum(squared.mean(axis=1, keepdims=True) + np.diff(squared) * place, 0)) - 1
    )
    harmonic = np.arange(1, int(min(MAX_ORDER, 360 / pitch_deg / TEETH_A_WAVE) * cycle_deg / 360) + 1)
    order, window = harmonic * 360 / cycle_deg, np.hanning(len(place) + 1)[:-1]
    lines = np.abs(np.fft.rfft(slowness * window))[:, BLOCK_CYCLES * harmonic] * 2 / window.sum()
    knot_deg = np.median(np.diff(track.angle_deg[:1000]))
    smoothing = np.sinc(order * knot_deg / 360) ** 2 * np.sinc(order * angle_deg[1] / 360)
    amplitude_deg = np.degrees(lines / order / smoothing)
    band = np.rint(np.log(rpm / np.median(rpm)) / SPEED_STEP)
    bands = [band == one for one in np.unique(band)]
    return TorsionalVibration(
        order,
        np.array([rpm[one].mean() for one in bands]),
        np.array([np.median(amplitude_deg[one], axis=0) for one in bands]),
    )

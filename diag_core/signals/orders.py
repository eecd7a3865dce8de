"""Spectra in orders: multiples of the crankshaft's speed, which stay sharp as that speed changes."""

from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import Engine
from diag_core.signals.cycles import Cycles
from diag_core.signals.spectra import complete, hann, line_power
from diag_core.signals.synchronous import spread_evenly

BLOCK_CYCLES = 4
"""Cycles in each spectrum. It puts three lines between the cycle's harmonics, where noise shows."""
MAX_BLOCKS = 120
MAX_ORDER = 24
POINTS_A_PERIOD = 3
"""Of the highest order, which keeps it in the flat part of the resampler's filter."""


@dataclass(frozen=True, eq=False)
class OrderMap:
    """A spectrum for each block of consecutive cycles."""

    order: np.ndarray
    rms: np.ndarray
    """(block, line), in the channel's unit."""
    cycle: np.ndarray
    """(block,): the middle of each block among the kept cycles, counted from 1."""
    time_s: np.ndarray
    """(block,): the middle of each block. Like `rpm`, NaN for a record with no clock."""
    rpm: np.ndarray
    block_cycles: int
    sampled: bool
    """Whether the blocks are a sample of those that the record holds."""

    @property
    def spectrum(self) -> np.ndarray:
        """(line,): the RMS of each order over all blocks."""
        return np.sqrt(np.mean(self.rms**2, axis=0))

    @property
    def harmonics(self) -> slice:
        """The lines that repeat every cycle: the half orders of a four-stroke."""
        return slice(self.block_cycles, None, self.block_cycles)

    def follow(self, order: float) -> np.ndarray:
        """(block,): the RMS on the line nearest to ``order``."""
        return self.rms[:, np.abs(self.order - order).argmin()]


def firing_rate_order(engine: Engine) -> float:
    """Firings a revolution."""
    return engine.cylinders * 360 / engine.cycle_deg


def order_map(cycles: Cycles, key: str, max_order: float = MAX_ORDER) -> OrderMap:
    """Computed order tracking: resample to angle, then take Hann spectra of whole cycles.

    No block spans a dropped cycle. Blocks are shorter where the record has no longer run of cycles.
    """
    turns = cycles.engine.cycle_deg / 360
    length = next(n for n in range(BLOCK_CYCLES, 0, -1) if _run_starts(cycles, n).size)
    starts = _run_starts(cycles, length)
    places = starts[spread_evenly(len(starts), MAX_BLOCKS)][:, None] + np.arange(length)
    needed, rows = np.unique(places, return_inverse=True)
    coarse = replace(cycles, points=max(int(np.ceil(POINTS_A_PERIOD * max_order * turns)), 256))
    frames = coarse.values(key, needed)[rows].reshape(len(places), -1)
    whole = complete(frames, cycles.record.channel(key))
    places, size = places[whole], frames.shape[1]
    power = line_power(frames[whole], hann(size) if length > 1 else np.ones(size))
    order = np.arange(int(max_order * turns * length) + 1) / (turns * length)
    duration_s = (60 * turns / cycles.rpm[places]).sum(axis=1)
    return OrderMap(
        order=order,
        rms=np.sqrt(power[:, : len(order)]),
        cycle=places.mean(axis=1) + 1,
        time_s=cycles.start_s[places[:, 0]] + duration_s / 2,
        rpm=60 * turns * length / duration_s,
        block_cycles=length,
        sampled=len(starts) > MAX_BLOCKS,
    )


def _run_starts(cycles: Cycles, length: int) -> np.ndarray:
    """The places from which ``length`` kept cycles follow each other."""
    last = cycles.numbers[length - 1 :]
    return np.flatnonzero(last - cycles.numbers[: len(last)] == length - 1)

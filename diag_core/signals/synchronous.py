"""Choosing cycles, and what their synchronous mean shows."""

from dataclasses import replace

import numpy as np

from diag_core.engine import Role
from diag_core.signals.cycles import Cycles, Index
from diag_core.signals.envelope import envelope

MAX_CYCLES = 200
"""The most cycles that a view reads, so that its cost does not grow with the record."""
IMAGE_POINTS = 1440
RINGING: tuple[Role, ...] = ("vibration", "sound")


def spread_evenly(count: int, limit: int) -> np.ndarray:
    """All places below ``count``, or ``limit`` of them, one from each equal stretch.

    The place within a stretch follows the golden ratio: a fixed stride could fall in step with a fault
    that recurs every few cycles, and then show it always or never.
    """
    if count <= limit:
        return np.arange(count)
    bounds = np.arange(limit + 1) * count // limit
    return bounds[:-1] + (np.arange(limit) * (5**0.5 - 1) / 2 % 1 * np.diff(bounds)).astype(int)


def take_cycles(cycles: Cycles, index: Index) -> Cycles:
    return replace(cycles, numbers=cycles.numbers[index])


def sample_cycles(cycles: Cycles, limit: int = MAX_CYCLES) -> Cycles:
    """At most ``limit`` cycles, spread over the record."""
    return take_cycles(cycles, spread_evenly(len(cycles), limit))


def with_envelopes(cycles: Cycles, band_hz: tuple[float, float] | None = None) -> Cycles:
    """The same cycles with vibration and sound replaced by their envelopes.

    An impact rings in another phase each cycle, so it cancels in the signal's mean but not in the
    envelope's.
    """
    ringing = cycles.record.with_role(*RINGING)
    channels = tuple(envelope(c, band_hz) if c in ringing else c for c in cycles.record.channels)
    return replace(cycles, record=replace(cycles.record, channels=channels))


def peak_angle_deg(angle_deg: np.ndarray, values: np.ndarray) -> float | None:
    """Where one cycle's ``values`` (point,) are greatest, or None if they are missing or all equal."""
    known = values[np.isfinite(values)]
    return float(angle_deg[np.nanargmax(values)]) if known.size and np.ptp(known) > 0 else None


def cycle_image(cycles: Cycles, key: str) -> tuple[np.ndarray, np.ndarray]:
    """Angles (point,) and values (cycle, point) at a screen's resolution: for vibration and sound the
    envelope, since their ringing is finer than that."""
    channel = cycles.record.channel(key)
    coarse = replace(cycles, points=IMAGE_POINTS)
    return coarse.angle_deg, coarse.resample(envelope(channel) if channel.role in RINGING else channel)


def departures(values: np.ndarray) -> np.ndarray:
    """``values`` (cycle, point) less their mean cycle, and 0 where they are missing."""
    known = np.ma.masked_invalid(values)
    return (known - known.mean(axis=0)).filled(0).astype(np.float32)


def oddest_cycle(values: np.ndarray) -> tuple[int, int]:
    """The cycle of ``values`` (cycle, point) furthest from the mean cycle, and the point where it is most."""
    squares = departures(values) ** 2
    cycle = int(squares.sum(axis=1).argmax())
    return cycle, int(squares[cycle].argmax())

"""Resolving the harmonic ambiguity: whether a speed path follows the cycle rate, a multiple of it or a fraction."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from diag_core.engine import Engine
from diag_core.signals.streams import Streams
from diag_core.signals.tacholess.phase_lock import cycle_points, resample_by_cycle

PADDING = 4
PRIMES = (2, 3, 5, 7, 11, 13)


@dataclass(frozen=True)
class HarmonicSettings:
    """How the spacing of the lines is judged."""

    window_cycles: int = 24
    """In each spectrum. Enough to resolve lines at a sixth of the path's rate."""
    top_order: int = 64
    """Higher orders are smeared by the variation from cycle to cycle."""
    line_sigmas: float = 4.0
    """Above the floor, for a peak to count as a line. Noise rarely reaches it."""
    firing_sigmas: float = 1.3
    """How far the firing lines must stand above the others to count as such."""
    partial_penalty: float = 2.0
    """In standard deviations, against a cycle of which only every second or third order shows."""
    off_grid: float = 0.382
    """A spacing in step with no simple fraction (the golden section), to count the lines that chance gives."""


HARMONICS = HarmonicSettings()


@dataclass(frozen=True, eq=False)
class OrderSpectrum:
    """The order spectrum of the streams along a path, over its floor."""

    order: np.ndarray
    level: np.ndarray
    """(stream, order): the natural log of power over the floor."""
    scatter: float
    """The standard deviation of ``level`` for noise."""

    def at(self, spacing: float, count: int = 10_000) -> np.ndarray:
        """(stream, line): the level at up to ``count`` multiples of ``spacing``."""
        wanted = np.arange(spacing, self.order[-1], spacing)[:count]
        return np.array([np.interp(wanted, self.order, level) for level in self.level])

    def present(self, spacing: float, count: int = 10_000) -> np.ndarray:
        """(line,): whether any stream, or all together, show a line at each multiple of ``spacing``."""
        sigmas = np.expm1(self.at(spacing, count) / 3) * 3 / self.scatter
        return (
            np.maximum(sigmas.max(axis=0), sigmas.sum(axis=0) / np.sqrt(len(sigmas))) > HARMONICS.line_sigmas
        )

    def share_on(self, spacing: float) -> float:
        """How much of the waveform's lines lie on multiples of ``spacing``, from 0 to 1."""
        excess = np.maximum(self.level[0] - max(HARMONICS.line_sigmas * self.scatter, 1), 0)
        width = max(0.1 * min(spacing, 1), 2 * PADDING * self.order[1])
        off = np.abs((self.order + spacing / 2) % spacing - spacing / 2) > width
        return float(1 - excess[off].sum() / (excess.sum() + 1e-9))


def order_spectrum(streams: Streams, turns: np.ndarray, trusted: np.ndarray) -> OrderSpectrum:
    """The lines along ``turns``, where ``trusted`` (sample,) says that the engine is heard."""
    points = cycle_points(turns)
    values, middles = resample_by_cycle(streams, turns, points)
    values = values[np.interp(middles, turns, trusted) > 0.5]
    cycles = min(HARMONICS.window_cycles, len(values))
    starts = np.linspace(0, len(values) - cycles, 1 + 2 * (len(values) - cycles) // cycles).astype(int)
    taper = np.sin(np.pi * np.arange(cycles * points) / (cycles * points)).astype(np.float32)
    bins = min(HARMONICS.top_order, points // 3) * cycles * PADDING
    power = np.zeros((values.shape[1], bins))
    for start in starts:
        frame = values[start : start + cycles].swapaxes(0, 1).reshape(len(power), -1)
        power += np.abs(fft.rfft(frame * taper, PADDING * len(taper))[:, :bins]) ** 2
    level = np.log(power + 1e-4 * power.max(axis=1, keepdims=True) + 1e-30)
    level -= [ndimage.median_filter(row, PADDING * max(cycles, 16) + 1, mode="mirror") for row in level]
    return OrderSpectrum(np.arange(bins) / (cycles * PADDING), level, max(np.sqrt(1.1 / len(starts)), 0.07))


def line_spacing(lines: OrderSpectrum, engine: Engine) -> float:
    """The widest spacing of which the lines are all multiples, in orders of the path.

    It is taken as 1 until the lines clearly say otherwise.
    """
    factors = (2, 2, 3, *(n for n in PRIMES if n <= 5 or engine.cylinders % n == 0))
    spacing = 1.0
    for factor in factors:
        if spacing / factor >= 3 * PADDING * lines.order[1] and _lines_between(lines, spacing, factor)[0]:
            spacing /= factor
    for factor in factors:
        some, share = _lines_between(lines, spacing * factor, factor)
        if not some and share < 0.15 and lines.present(spacing * factor).sum() >= 3:
            spacing *= factor
    return spacing


def _lines_between(lines: OrderSpectrum, spacing: float, factor: int) -> tuple[bool, float]:
    """Whether a grid ``factor`` times finer than ``spacing`` holds more lines than belts and fans put there
    by chance, and their mean level against that of the lines at ``spacing``."""
    count = max(48, 8 * factor)
    present = lines.present(spacing / factor, count)
    new = np.arange(1, len(present) + 1) % factor != 0
    if new.all():
        return True, 1.0
    chance = lines.present(spacing / factor * HARMONICS.off_grid, 3 * count)
    beside = np.abs(np.arange(1, len(chance) + 1) * HARMONICS.off_grid % 1 - 0.5) < 0.25
    expected = (chance[beside].mean() + 0.03) * new.sum()
    level = lines.at(spacing / factor, count).mean(axis=0)
    share = level[new].mean() / max(level[~new].mean(), 1e-9)
    return bool(present[new].sum() > expected + 3 * np.sqrt(expected) and share > 0.08), float(share)


def cycle_options(lines: OrderSpectrum, engine: Engine) -> dict[float, float]:
    """The evidence that each multiple of the path is the cycle, in standard deviations.

    The lines' spacing is the cycle if every so many of them, the firing lines, stand above the rest. If
    none do, the cylinders sound alike and the spacing is the firing rate itself.
    """
    spacing = line_spacing(lines, engine)
    intervals_deg = np.diff(engine.firing_angles_deg or [0, engine.cycle_deg / engine.cylinders])
    if engine.cylinders == 1 or not np.allclose(intervals_deg, engine.cycle_deg / engine.cylinders):
        return {spacing: 0.0}
    level = np.maximum(lines.at(spacing, max(32, 4 * engine.cylinders)), 0)
    level = level[0] + level[1:].sum(axis=0) / np.sqrt(max(len(level) - 1, 1))
    order = np.arange(1, len(level) + 1)
    trend = np.vander(np.sqrt(order), 3)
    rest = level - trend @ np.linalg.lstsq(trend, level)[0]
    alike = spacing / engine.cylinders
    options: dict[float, float] = {alike: HARMONICS.firing_sigmas + np.isclose(alike, 1)}
    for firing in range(2, engine.cylinders + 1):
        if engine.cylinders % firing == 0:
            pattern = ((order % firing == 0) - 1 / firing) / np.sqrt(np.maximum(order / firing, 1))
            contrast = pattern @ rest / (np.linalg.norm(pattern) * rest.std() + 1e-9)
            options[alike * firing] = contrast - HARMONICS.partial_penalty * (firing < engine.cylinders)
    return options

"""Phase locking: from a rough speed to crank angle, by matching each cycle to its neighbours and to the mean cycle.

The phase is carried as ``turns``: the cycles completed at each sample of the streams.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, linalg, ndimage

from diag_core.engine import Engine
from diag_core.signals.streams import Streams, moving_mean

SHIFTS = 512
"""The shifts tried in one cycle."""
MAX_POINTS = 1024
ONE_FURTHER = np.array([9, -3, -5, 3]) / 4
"""The weights that carry a parabola fitted to four even steps one step beyond the first."""


@dataclass(frozen=True)
class LockSettings:
    """How cycles are matched to each other."""

    neighbours: int = 33
    """Cycles over which each order's coherence is judged. Resonances change little within them."""
    seed_cycles: int = 7
    """The clearest cycles in a row, from which the mean cycle is grown."""
    parts: int = 8
    """Corrections within one cycle: two for each firing of a four-cylinder engine."""
    min_log_likelihood: float = 2.0
    """Per cycle. Below it the mean cycle is only noise."""
    settled_turns: float = 0.002
    """Once no cycle moves further than this, another round would change nothing."""
    clear_log_likelihood: float = 20.0
    """From this, a cycle's own best shift needs no support from its neighbours."""
    blur_deg: float = 3.0
    """Events move this much with load, speed and wear, so finer detail is not compared."""
    min_correlation: float = 0.5
    """Below it two mean cycles are not taken for the same engine and sensor."""
    rival_margin: float = 1.5
    """How many times worse the shift to any other cylinder must fit."""


LOCK = LockSettings()


def cycle_points(turns: np.ndarray) -> int:
    """Points a cycle that lose little of the streams, a multiple of 32."""
    return int(np.clip(32 * np.ceil(1.1 * len(turns) / (turns[-1] - turns[0]) / 32), 64, MAX_POINTS))


def resample_by_cycle(streams: Streams, turns: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
    """The streams in angle, (cycle, stream, point), and each cycle's middle in turns.

    Part cycles at the ends are filled with zeros. Each cycle is scaled so that noise has the same power in
    an order at any speed.
    """
    first, last = int(np.floor(turns[0])), int(np.ceil(turns[-1]))
    grid = np.arange(first * points, last * points) / points
    place = np.interp(grid, turns, np.arange(len(turns)))
    before = np.minimum(place.astype(np.intp), len(turns) - 2)
    late = (place - before).astype(np.float32)
    scale = np.sqrt(np.minimum(np.gradient(place), 1), dtype=np.float32)
    values = streams.values.take(before, axis=1) * ((1 - late) * scale)
    values += streams.values.take(before + 1, axis=1) * (late * scale)
    return values.reshape(len(values), -1, points).swapaxes(0, 1), np.arange(first, last) + 0.5


def cycle_orders(streams: Streams, turns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cycle's complex orders, (cycle, stream, order), and its middle in turns."""
    values, middles = resample_by_cycle(streams, turns, cycle_points(turns))
    lines = fft.rfft(values, norm="ortho")[..., : SHIFTS // 2]
    lines[..., 0] = 0
    return lines, middles


def mean_envelopes(streams: Streams, turns: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """(band, `SHIFTS`): each envelope's mean over the cycles where ``trusted`` (sample,) holds."""
    values, middles = resample_by_cycle(streams, turns, SHIFTS)
    return values[np.interp(middles, turns, trusted) > 0.5, 1:].mean(axis=0)


def refine_speed(streams: Streams, turns: np.ndarray) -> np.ndarray:
    """``turns`` with the error in speed removed, so that each cycle lines up with the next.

    Only neighbours are compared, so this holds while resonances turn the phase of a line during a run-up.
    """
    for lag in (1, 1, 3):
        lines, middles = cycle_orders(streams, turns)
        products = lines[lag:] * lines[:-lag].conj()
        power = moving_mean(np.abs(lines) ** 2, LOCK.neighbours, axis=0)[lag:] + 1e-6
        alike = moving_mean(products.real, LOCK.neighbours, axis=0) / power
        alike = np.clip(alike - 1 / np.sqrt(min(LOCK.neighbours, len(lines))), 0, 0.85)
        match = _by_shift((products * (alike / (1 - alike**2) / power)).sum(axis=1))
        away = np.abs(fft.fftfreq(SHIFTS))
        slips = _best_shifts(match - np.where(away < 0.1, 30 * away, np.inf), 0.008)
        slips = np.pad((slips - np.round(slips)) / lag, lag // 2, mode="edge")
        turns = shifted(turns, middles, np.r_[0, np.cumsum(slips)])
    return turns


def lock_phase(streams: Streams, turns: np.ndarray, trusted: np.ndarray) -> np.ndarray | None:
    """``turns`` with every cycle in step with one mean cycle grown from the clearest few, if there is one.

    ``trusted`` (sample,) marks where the engine is heard; elsewhere the angle is free to jump.
    """
    for step in range(4):
        lines, middles = cycle_orders(streams, turns)
        heard = np.interp(middles, turns, trusted) > 0.5
        lines[:, 0] *= _holds_speed(turns, middles, heard)
        used = heard
        if step == 0:
            clearest = np.argmax(
                moving_mean(cycle_similarity(lines, LOCK.seed_cycles) * heard, LOCK.seed_cycles)
            )
            used = np.abs(np.arange(len(lines)) - clearest) <= LOCK.seed_cycles // 2
        match = _by_shift((lines * _matched_filter(lines, used).conj()).sum(axis=1))
        if step and np.median(match[heard].max(axis=1)) < LOCK.min_log_likelihood:
            return None
        shifts = _best_shifts(match * heard[:, None], 0.004, ~heard)
        turns = shifted(turns, middles, shifts)
        if step and np.percentile(np.abs(shifts[heard]), 98) < LOCK.settled_turns:
            break
    return turns


def _holds_speed(turns: np.ndarray, middles: np.ndarray, heard: np.ndarray) -> bool:
    """Whether the waveform keeps its shape. Resonances and echoes reshape it as the speed changes."""
    slow, fast = np.percentile(np.interp(middles[heard], turns, np.gradient(turns)), [10, 90])
    return bool(fast < 1.1 * slow)


def _matched_filter(lines: np.ndarray, used: np.ndarray) -> np.ndarray:
    """For each cycle, the mean of the other ``used`` cycles over its scatter, (cycle, stream, order).

    A cycle is left out of its own filter, or it would only agree with its own noise.
    """
    chosen = lines[used]
    total = chosen.sum(axis=0)
    mean_power = np.abs(total / len(chosen)) ** 2
    scatter = np.mean(np.abs(chosen) ** 2, axis=0) - mean_power
    scatter = np.maximum(scatter, moving_mean(scatter, 9)) + 0.02 * mean_power + 1e-6
    others = (total - lines * used[:, None, None]) / np.float32(max(len(chosen) - 1, 1))
    return others * (np.maximum(1 - 1.5 * scatter / len(chosen) / (np.abs(others) ** 2 + 1e-12), 0) / scatter)


def smooth_phase(turns: np.ndarray) -> np.ndarray:
    """``turns`` through a smooth curve of each cycle's time, less the noise of timing cycles one by one."""
    middles = np.arange(np.ceil(turns[0] - 0.25), turns[-1] - 0.75) + 0.5
    places = np.interp(middles, turns, np.arange(len(turns)))
    trend = np.linspace(places[0], places[-1], len(places))
    places = trend + _smoothest_fit(places - trend, np.ones(len(places)))
    places = np.r_[np.dot(ONE_FURTHER, places[:4]), places, np.dot(ONE_FURTHER, places[:-5:-1])]
    if (np.diff(places) <= 0).any():
        return turns
    return middles[0] - 1 + _rising_cubic(places, np.arange(len(turns)))


def _rising_cubic(places: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A monotone cubic through 0, 1, 2... at the rising ``places``. SciPy's takes 0.3 s to import."""
    slopes, piece = 1 / np.gradient(places), np.clip(np.searchsorted(places, at) - 1, 0, len(places) - 2)
    width = np.diff(places)[piece]
    along = (at - places[piece]) / width
    first, last = slopes[piece] * width - 1, slopes[piece + 1] * width - 1
    return piece + along + along * (1 - along) * (first * (1 - along) - last * along)


def refine_within_cycles(streams: Streams, turns: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """``turns`` corrected within each cycle, by least squares against the mean cycle."""
    for _ in range(2):
        points = cycle_points(turns)
        values, middles = resample_by_cycle(streams, turns, points)
        lines = fft.rfft(values, norm="ortho")
        lines[..., 0] = 0
        heard = np.interp(middles, turns, trusted) > 0.5
        lines[:, 0] *= _holds_speed(turns, middles, heard)
        mean, matched = lines[heard].mean(axis=0), _matched_filter(lines, heard) * heard[:, None, None]
        turns = shifted(turns, *phase_errors(values, middles, mean, matched, 0.01))
    return turns


def phase_errors(
    values: np.ndarray, middles: np.ndarray, mean: np.ndarray, matched: np.ndarray, largest: float
) -> tuple[np.ndarray, np.ndarray]:
    """One Gauss-Newton step towards the phase at which the cycles ``values`` best fit the orders ``mean``.

    ``matched`` is ``mean`` weighted by how well each order can be trusted. The result is the middle of each
    part of each cycle, and a smooth correction there of at most ``largest``, both in turns.
    """
    turning = (2j * np.pi * np.arange(mean.shape[-1])).astype(np.complex64)
    probe = fft.irfft(matched * turning, norm="ortho")
    misfit, slope = values - fft.irfft(mean, norm="ortho"), fft.irfft(mean * turning, norm="ortho")
    weighted, weight = (
        (probe * other).sum(axis=1).reshape(len(values) * LOCK.parts, -1).sum(axis=1)
        for other in (misfit, slope)
    )
    weight = np.maximum(weight, 0)
    weight += 0.05 * weight.mean() + 1.0
    places = middles[0] - 0.5 + (np.arange(len(weighted)) + 0.5) / LOCK.parts
    return places, np.clip(_smoothest_fit(weighted, weight), -largest, largest)


def _smoothest_fit(weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A smoothing spline through the measurements ``weighted / weight``, with its stiffness by maximum likelihood.

    ``weight`` only ranks the measurements. Their noise level is estimated from the residuals.
    """
    bending = np.array([[1.0], [-4.0], [6.0]]) * np.ones(len(weighted))
    bending[1, [1, -1]] = -2
    bending[2, [0, 1, -2, -1]] = 1, 5, 5, 1
    fits = []
    for stiffness in weight.mean() * np.logspace(-2, 4, 7):
        bands = stiffness * bending
        bands[2] += weight
        factor = linalg.cholesky_banded(bands)
        curve = linalg.cho_solve_banded((factor, False), weighted)
        misfit = weighted @ (weighted / weight - curve) + 1e-12
        fits.append(((len(weighted) - 2) * np.log(stiffness / misfit) - 2 * np.log(factor[2]).sum(), curve))
    return max(fits, key=lambda fit: fit[0])[1]


def cycle_similarity(lines: np.ndarray, width: int) -> np.ndarray:
    """(cycle,): each cycle's match to the mean of its ``width`` neighbours, as a z-score against noise."""
    width |= 1
    sums = ndimage.uniform_filter1d(lines, width, axis=0, mode="constant") * width
    others = (sums - lines) / (width - 1)
    shared = np.abs(others) ** 2
    power = moving_mean(np.abs(lines) ** 2, width, axis=0)
    floor = moving_mean(np.maximum(power - shared, 0.1 * power), 5) + 1e-3
    weight = others * np.maximum(1 - 2 * floor / width / (shared + 1e-12), 0) / floor
    spread = np.sqrt((np.abs(weight) ** 2 * floor).sum(axis=(1, 2)) / 2) + 1e-6
    return (lines * weight.conj()).real.sum(axis=(1, 2)) / spread


def _by_shift(products: np.ndarray) -> np.ndarray:
    """(cycle, shift): the log likelihood of the true phase being ahead by each shift."""
    return fft.irfft(products.conj(), SHIFTS) * (SHIFTS / 2)


def _best_shifts(match: np.ndarray, spread: float, free: np.ndarray | None = None) -> np.ndarray:
    """From ``match`` (cycle, shift), each cycle's shift in turns, unwrapped.

    The shift moves by about ``spread`` a cycle. It jumps where the evidence pays for it or it is ``free``.
    """
    path = match.argmax(axis=1)
    steps = np.abs(np.diff(np.unwrap(path[1:-1] / SHIFTS, period=1)))
    if steps.max(initial=0) > 2 * spread or np.percentile(match.max(axis=1), 10) < LOCK.clear_log_likelihood:
        path = _smoothest_path(match, spread, free)
    else:
        path[[0, -1]] = path[[1, -2]]  # the part cycles at the ends say little
    left, middle, right = (
        np.maximum(match[np.arange(len(path)), (path + n) % SHIFTS], -1e9) for n in (-1, 0, 1)
    )
    between = np.clip((right - left) / 2 / np.maximum(2 * middle - left - right, 0.5), -0.5, 0.5)
    return np.unwrap((path + between) / SHIFTS, period=1)


def _smoothest_path(match: np.ndarray, spread: float, free: np.ndarray | None) -> np.ndarray:
    """The Viterbi algorithm for `_best_shifts`: each cycle's column of ``match``."""
    jump_cost = max(40.0, float(np.median(match.max(axis=1))))
    reach = SHIFTS // 32
    steps = np.arange(-reach, reach + 1)
    costs = np.minimum(np.hypot(steps / SHIFTS / spread, 1) * 2 - 2, jump_cost).astype(np.float32)
    sources = (np.arange(SHIFTS) + steps[:, None]) % SHIFTS
    jumps = np.full(len(match), jump_cost) if free is None else np.where(free, 5.0, jump_cost)
    totals = match.astype(np.float32)
    wrapped = np.empty(SHIFTS + 2 * reach, dtype=np.float32)
    around, moved = np.arange(-reach, SHIFTS + reach) % SHIFTS, sliding_window_view(wrapped, SHIFTS)
    for cycle in range(1, len(totals)):
        last = totals[cycle - 1]
        last -= last.max()
        wrapped[:] = last[around]
        totals[cycle] += (moved - costs[:, None]).max(axis=0, initial=-jumps[cycle])
    path = np.full(len(totals), totals[-1].argmax())
    for cycle in range(len(totals) - 2, -1, -1):
        near = sources[:, path[cycle + 1]]
        options = totals[cycle, near] - costs
        path[cycle] = near[options.argmax()] if options.max() >= -jumps[cycle + 1] else totals[cycle].argmax()
    return path


def shifted(turns: np.ndarray, places: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    return turns + np.interp(turns, places, shifts)


@dataclass(frozen=True)
class Match:
    """The shift that best lays one mean cycle on another, and how well they then agree."""

    turns: float
    """What to add to the first one's phase, in cycles."""
    correlation: float
    rival: float
    """The correlation at the best shift that is at least half a firing interval away."""

    @property
    def similar(self) -> bool:
        return self.correlation >= LOCK.min_correlation

    @property
    def certain(self) -> bool:
        return self.similar and 1 - self.rival > LOCK.rival_margin * (1 - self.correlation) + 0.03


def match_cycles(moving: np.ndarray, fixed: np.ndarray, engine: Engine) -> Match:
    """Match two sets of mean envelopes, each (band, point) over one cycle."""
    points = moving.shape[1]
    spectra = fft.rfft([moving, fixed])
    spectra *= np.exp(
        -0.5 * (2 * np.pi * np.arange(spectra.shape[-1]) * LOCK.blur_deg / engine.cycle_deg) ** 2
    )
    spectra[..., 0] = 0
    scale = np.sqrt(np.prod(np.sum(np.abs(spectra) ** 2, axis=(1, 2)))) + 1e-30
    correlation = fft.irfft((spectra[0].conj() * spectra[1]).sum(axis=0), 8 * points) * 4 * points / scale
    best = int(correlation.argmax())
    far = np.abs(fft.fftfreq(len(correlation))) >= 0.5 / max(engine.cylinders, 4)
    return Match(
        best / len(correlation), float(correlation[best]), float(np.roll(correlation, -best)[far].max())
    )

"""Mains hum, told apart from an engine that happens to turn or fire at 50 or 60 Hz.

Hum is a steady spectral line at a mains frequency. An engine's line belongs to a comb of evenly spaced
orders: even a generator at exactly 1500 or 3000 rpm has lines between the mains' harmonics, or noise that
swells with each firing. Hum has neither.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import product

import numpy as np

from diag_core.engine import Engine
from diag_core.records.record import Channel
from diag_core.records.samples import excerpts

MAINS_HZ = (50, 60)


@dataclass(frozen=True)
class HumSettings:
    tolerance_hz: float = 0.15
    """Public grids seldom stray further from their nominal frequency."""
    min_prominence: float = 30
    """A line has this many times the median power around it. Noise does so once in a billion bins."""
    min_share: float = 0.01
    """Hum is reported from this fraction of a channel's power."""
    min_seconds: float = 0.4
    """A shorter stretch cannot place a line to within the tolerance."""
    stretch_s: float = 4.0
    """Long enough to resolve an idling engine's half orders, and short enough for its speed to hold."""
    top_hz: float = 320.0
    """The spectrum ends just above the fifth harmonic of 60 Hz."""
    faint_top_hz: float = 1000.0
    """An evenly firing engine's half orders are so faint that they are added up to this frequency."""
    faint_sigmas: float = 4.0
    """By which they must then stand out. Generators give 5 to 10, and hum under 2."""
    least_residue: float = 0.003
    """Of the power, left without the harmonics. Less may be hiss that clipped hum modulates."""
    leakage: float = 3e-5
    """Of the strongest line's power, that the window spreads beside it."""
    harmonics: int = 3
    """Of the mains, at least one of which any hum shows."""
    lowest_rate_hz: float = 200.0
    """A slower channel has too little spectrum above 60 Hz to judge a line against."""
    max_multiple: int = 16
    """Of the cycle frequency, at which a mains line can lie: 60 Hz at 450 rpm."""
    min_comb_score: float = 3.5
    """Standard deviations by which an engine's comb must stand out. The best of noise's gives about 3."""
    max_prominence: float = 100
    """No line counts for more in a comb, so that one strong line is never taken for a comb."""


SETTINGS = HumSettings()
_MAX_STRETCH = 2**22
_PADDING = 4
_FLOOR_BINS = 24


@dataclass(frozen=True)
class Hum:
    """Hum in samples ``start`` to ``stop``, where its fundamental holds ``share`` of the power."""

    mains_hz: int
    share: float
    start: int
    stop: int


class _Source(Enum):
    """What makes a steady line at a mains frequency."""

    ENGINE = auto()
    HUM = auto()
    EITHER = auto()
    """Only the line's own multiples are there, as strong as those of perfectly even firing."""


@dataclass(frozen=True)
class _LowSpectrum:
    """``power`` (bin,) is the mean square of a line there; ``prominence`` is that over the median nearby."""

    power: np.ndarray
    prominence: np.ndarray
    step_hz: float
    resolution_hz: float

    @property
    def top_hz(self) -> float:
        return (len(self.power) - 1) * self.step_hz

    def peak(self, frequency_hz: float) -> tuple[float, int]:
        """The exact frequency and the bin of the greatest power within a line's width of ``frequency_hz``."""
        reach = max(self.resolution_hz, 0.3)
        first, last = (
            int(np.clip(round(edge / self.step_hz), 1, len(self.power) - 2))
            for edge in (frequency_hz - reach, frequency_hz + reach)
        )
        at = first + int(self.power[first : last + 1].argmax())
        before, top, after = np.log(self.power[at - 1 : at + 2])
        is_peak = top > max(before, after)
        between = 0.5 * (before - after) / (before - 2 * top + after) if is_peak else 0.0
        return (at + between) * self.step_hz, at


def detect_hum(channel: Channel, engine: Engine | None = None) -> Hum | None:
    """A steady line at a mains frequency that is not the engine's, sought in up to three stretches."""
    found, tried = [], 0
    for start, values, rate_hz in _stretches(channel, 3):
        tried += 1
        spectrum = _low_spectrum(values, rate_hz)
        for mains_hz in MAINS_HZ:
            if line := _line_at(spectrum, mains_hz):
                line_hz, power = line
                share = power / (float(values.var()) + 1e-50)
                if (
                    share >= SETTINGS.min_share
                    and _source(line_hz, values, rate_hz, spectrum, engine) is _Source.HUM
                ):
                    found.append(Hum(mains_hz, min(share, 1.0), start, start + len(values)))
    if not found:
        return None
    start, stop = (0, len(channel)) if len(found) >= tried else (found[0].start, found[-1].stop)
    return replace(max(found, key=lambda hum: hum.share), start=start, stop=stop)


def mains_frequency_hz(channel: Channel, engine: Engine | None = None) -> float | None:
    """The exact frequency of the mains, if a channel holds its harmonics and nothing shows them to be an engine's.

    `detect_hum` reports only what is surely hum. This is for a tracker, which must not follow what may be. It also
    finds a transformer's hum or a phone's recording of one, which lack the fundamental.
    """
    for _, values, rate_hz in _stretches(channel, 1):
        spectrum = _low_spectrum(values, rate_hz)
        harmonics = product(MAINS_HZ, range(1, SETTINGS.harmonics + 1))
        lines = [(line[1], line[0] / n) for hz, n in harmonics if (line := _line_at(spectrum, n * hz, n))]
        if lines and _source(max(lines)[1], values, rate_hz, spectrum, engine) is not _Source.ENGINE:
            return max(lines)[1]
    return None


def near_harmonics(hz: np.ndarray, mains_hz: float, resolution_hz: float) -> np.ndarray:
    """Which of the frequencies ``hz`` hold the harmonics of the mains, which wanders by a thousandth."""
    return np.abs((hz + mains_hz / 2) % mains_hz - mains_hz / 2) < 0.3 + 0.001 * hz + 3 * resolution_hz


def steady_line_hz(channel: Channel, nominal_hz: float) -> float | None:
    """The exact frequency of a steady line at ``nominal_hz``, whether it is hum or the engine's."""
    for _, values, rate_hz in _stretches(channel, 1):
        if line := _line_at(_low_spectrum(values, rate_hz), nominal_hz):
            return line[0]
    return None


def _line_at(spectrum: _LowSpectrum, nominal_hz: float, harmonic: int = 1) -> tuple[float, float] | None:
    """The frequency and power of a line within the tolerance of ``nominal_hz``."""
    line_hz, at = spectrum.peak(nominal_hz)
    is_line = spectrum.prominence[at] >= SETTINGS.min_prominence
    near = abs(line_hz - nominal_hz) <= harmonic * SETTINGS.tolerance_hz
    return (line_hz, float(spectrum.power[at])) if is_line and near else None


def _source(
    line_hz: float, values: np.ndarray, rate_hz: float, spectrum: _LowSpectrum, engine: Engine | None
) -> _Source:
    """Whether the engine runs at a speed that puts one of its own strong lines at ``line_hz``."""

    def power(multiple: float) -> float:
        """Of the line at a multiple of this one; 0 where there is none."""
        at = spectrum.peak(multiple * line_hz)[1]
        return spectrum.power[at] * (spectrum.prominence[at] > SETTINGS.min_prominence)

    # Hum has multiples too, so in the signal only the lines between them are evidence of an engine.
    hz = np.arange(len(spectrum.power)) * spectrum.step_hz
    is_multiple = near_harmonics(hz, line_hz, spectrum.resolution_hz)
    is_multiple |= spectrum.power < SETTINGS.leakage * spectrum.power.max()
    between = replace(spectrum, prominence=np.where(is_multiple, 1, spectrum.prominence))
    envelope = _envelope_spectrum(values, rate_hz, line_hz)
    multiples = np.r_[SETTINGS.max_multiple : 0 : -1, 1 / 2, 1 / 3]  # the last two fire above the line
    for spectra in ([between, envelope], [envelope]):
        # The best comb with a tooth on this line must be nearly as good as the best comb of any spacing.
        tied = _comb_scores(spectra, line_hz / multiples)
        free = _comb_scores(spectra, _all_spacings_hz(spectrum)).max()
        if tied.max() >= max(SETTINGS.min_comb_score, (0.75 if len(spectra) > 1 else 0.9) * free):
            break
    else:
        # A drifting speed smears the higher lines. Hum has none below itself, let alone a whole stronger series.
        in_series = any(all(power(k / n) > power(1) for k in range(1, n)) for n in (3, 4))
        is_clip = len(values) < SETTINGS.stretch_s / 2 * rate_hz
        fires_there = is_clip and _fires_at(values, rate_hz, line_hz)
        if in_series or fires_there or _lines_between(values, rate_hz, line_hz):
            return _Source.ENGINE
        # Evenly firing cylinders leave only the firing frequency and its multiples. Hum's are mostly odd.
        even = free < 1.5 * SETTINGS.min_comb_score and power(2) > max(power(3), 0.01 * power(1))
        return _Source.EITHER if even else _Source.HUM
    multiple = multiples[tied.argmax()]
    if multiple <= 4 or multiple % (max(engine.cylinders, 2) if engine else 2) == 0:
        return _Source.ENGINE
    # An order that is not a firing order stands little above its neighbours, where hum would.
    beside = sorted(power(1 + step / multiple) for step in (-2, -1, 1, 2))
    modest = power(1) < 30 * beside[-2] or (engine is None and power(2) > 0.1 * power(1))
    return _Source.ENGINE if modest else _Source.HUM


def _lines_between(values: np.ndarray, rate_hz: float, line_hz: float) -> bool:
    """Whether faint lines lie halfway between the multiples of a line, or at each quarter, as a generator's do."""
    spectrum = _low_spectrum(values, rate_hz, SETTINGS.faint_top_hz)
    evidence = np.log1p(np.minimum(spectrum.prominence, SETTINGS.min_prominence))
    multiples, offsets = np.arange(int(spectrum.top_hz / line_hz)), np.arange(8, 93)
    places = (multiples[:, None] + offsets / 100) * line_hz / spectrum.step_hz
    folded = evidence[np.rint(places).astype(int)].mean(axis=0)
    quarters = np.isin(offsets, (25, 50, 75))
    chance = folded[np.abs(offsets % 25 - 12.5) < 9]
    sigmas = (folded[quarters] - chance.mean()) / (chance.std() + 1e-6)
    return bool(max(sigmas[1], sigmas.sum() / np.sqrt(3)) > SETTINGS.faint_sigmas)


def _fires_at(values: np.ndarray, rate_hz: float, line_hz: float) -> bool:
    """Whether the high frequencies swell in a cycle of two to four firings at ``line_hz``. Buzz repeats after one.

    A clip of a second shows this where too little is left once the line's harmonics are taken out.
    """
    envelope = _low_spectrum(np.abs(np.diff(values, 2)), rate_hz)
    *cycles, single = _comb_scores([envelope], line_hz / np.arange(4, 0, -1))
    return bool(max(cycles) > max(single, SETTINGS.min_comb_score))


def _stretches(channel: Channel, most: int) -> Iterator[tuple[int, np.ndarray, float]]:
    """Start, samples and rate of up to ``most`` stretches; none of a channel too short or slow for a spectrum."""
    rate_hz = channel.rate_hz or 0.0
    length = min(int(SETTINGS.stretch_s * rate_hz), _MAX_STRETCH, len(channel))
    if rate_hz >= SETTINGS.lowest_rate_hz and length >= SETTINGS.min_seconds * rate_hz:
        for start, values in excerpts(channel, length, most):
            yield start, values, rate_hz


def _low_spectrum(values: np.ndarray, rate_hz: float, top_hz: float = SETTINGS.top_hz) -> _LowSpectrum:
    """The spectrum up to ``top_hz``, by block means and one Hann-windowed FFT."""
    factor = max(int(rate_hz / (5 * top_hz)), 1)
    slow = values[: len(values) // factor * factor].reshape(-1, factor) @ np.full(
        factor, 1 / factor, values.dtype
    )
    window = np.hanning(len(slow))
    bins = _PADDING << (len(slow) - 1).bit_length()
    step_hz, resolution_hz = rate_hz / factor / bins, rate_hz / factor / len(slow)
    spectrum = np.fft.rfft((slow - slow.mean()) * window, bins)[: int(top_hz / step_hz)]
    power = 2 * np.abs(spectrum / window.sum()) ** 2 + 1e-100

    width = min(int(_FLOOR_BINS * resolution_hz / step_hz), len(power))
    floors = np.sort(power[: len(power) // width * width].reshape(-1, width))[:, width // 2]
    floor = np.interp(np.arange(len(power)), (np.arange(len(floors)) + 0.5) * width, floors)
    return _LowSpectrum(power, power / floor, step_hz, resolution_hz)


def _envelope_spectrum(values: np.ndarray, rate_hz: float, line_hz: float) -> _LowSpectrum:
    """The spectrum of the rectified high frequencies, less the harmonics of ``line_hz``.

    An engine's events modulate what is left; hum and buzz do not. Rectifying is enough here, and unlike
    `signals.envelope` does not make every check load SciPy.
    """
    spectrum = np.fft.rfft((values - values.mean()) * np.hanning(len(values)))
    hz, total = np.fft.rfftfreq(len(values), 1 / rate_hz), np.vdot(spectrum, spectrum).real
    spectrum[near_harmonics(hz, line_hz, rate_hz / len(values))] = 0
    spectrum *= (hz / rate_hz) ** 2 * (np.vdot(spectrum, spectrum).real > SETTINGS.least_residue * total)
    return _low_spectrum(np.abs(np.fft.irfft(spectrum, len(values))), rate_hz)


def _comb_scores(spectra: list[_LowSpectrum], spacings_hz: np.ndarray) -> np.ndarray:
    """By how many standard deviations the multiples of each spacing stand out, in spectra on one grid.

    ``spacings_hz`` rises. Half the true spacing, or twice it, scores about 0.7 of the true one.
    """
    evidence = sum(np.log1p(np.minimum(spectrum.prominence, SETTINGS.max_prominence)) for spectrum in spectra)
    evidence = (evidence - np.mean(evidence)) / (np.std(evidence) + 1e-12)
    spacings = spacings_hz / spectra[0].step_hz
    totals, teeth = np.zeros(len(spacings)), np.zeros(len(spacings))
    for multiple in range(1, int(len(evidence) / spacings[0]) + 1):
        inside = np.searchsorted(spacings, (len(evidence) - 1) / multiple)
        totals[:inside] += evidence[(multiple * spacings[:inside] + 0.5).astype(int)]
        teeth[:inside] += 1
    return totals / np.sqrt(np.maximum(teeth, 1))


def _all_spacings_hz(spectrum: _LowSpectrum) -> np.ndarray:
    """Every spacing that the spectrum resolves, in steps that move the last tooth by part of a line."""
    lowest_hz = max(3 * spectrum.resolution_hz, 1.0)
    step = spectrum.resolution_hz / 2 / spectrum.top_hz
    return np.exp(np.arange(np.log(lowest_hz), np.log(max(spectrum.top_hz / 2, 2 * lowest_hz)), step))

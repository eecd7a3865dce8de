"""The low end of a signal's spectrum, and the evenly spaced lines (a comb) that a steady engine puts there."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from diag_core.records import Channel
from diag_core.records.samples import excerpts

TOP_HZ = 320.0
LOWEST_RATE_HZ = 200.0
STRETCH_S, MAX_STRETCH = 4.0, 2**22
_PADDING = 4
_FLOOR_BINS = 24
_CEILING = 100
"""No line counts for more than this prominence, so that one strong line is never taken for a comb."""


@dataclass(frozen=True)
class LowSpectrum:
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


def stretches(channel: Channel, least_s: float, most: int) -> Iterator[tuple[int, np.ndarray, float]]:
    """Start, samples and rate of up to ``most`` stretches; none of a channel too short or slow for a spectrum."""
    rate_hz = channel.rate_hz or 0.0
    length = min(int(STRETCH_S * rate_hz), MAX_STRETCH, len(channel))
    if rate_hz >= LOWEST_RATE_HZ and length >= least_s * rate_hz:
        for start, values in excerpts(channel, length, most):
            yield start, values, rate_hz


def low_spectrum(values: np.ndarray, rate_hz: float) -> LowSpectrum:
    """The spectrum up to `TOP_HZ`, by block means and one Hann-windowed FFT."""
    factor = max(int(rate_hz / (5 * TOP_HZ)), 1)
    slow = values[: len(values) // factor * factor].reshape(-1, factor) @ np.full(
        factor, 1 / factor, values.dtype
    )
    window = np.hanning(len(slow))
    bins = _PADDING << (len(slow) - 1).bit_length()
    step_hz, resolution_hz = rate_hz / factor / bins, rate_hz / factor / len(slow)
    spectrum = np.fft.rfft((slow - slow.mean()) * window, bins)[: int(TOP_HZ / step_hz)]
    power = 2 * np.abs(spectrum / window.sum()) ** 2 + 1e-100

    width = min(int(_FLOOR_BINS * resolution_hz / step_hz), len(power))
    floors = np.sort(power[: len(power) // width * width].reshape(-1, width))[:, width // 2]
    floor = np.interp(np.arange(len(power)), (np.arange(len(floors)) + 0.5) * width, floors)
    return LowSpectrum(power, power / floor, step_hz, resolution_hz)


def envelope_spectrum(values: np.ndarray, rate_hz: float) -> LowSpectrum:
    """How the high frequencies swell and fade. An engine's events make them do that; hum does not."""
    return low_spectrum(np.abs(np.diff(values, 2, prepend=values[:2])), rate_hz)


def comb_scores(spectra: list[LowSpectrum], spacings_hz: np.ndarray) -> np.ndarray:
    """By how many standard deviations the multiples of each spacing stand out, in spectra on one grid.

    ``spacings_hz`` rises. Half the true spacing, or twice it, scores about 0.7 of the true one.
    """
    evidence = sum(np.log1p(np.minimum(spectrum.prominence, _CEILING)) for spectrum in spectra)
    evidence = (evidence - np.mean(evidence)) / (np.std(evidence) + 1e-12)
    spacings = spacings_hz / spectra[0].step_hz
    totals, teeth = np.zeros(len(spacings)), np.zeros(len(spacings))
    for multiple in range(1, int(len(evidence) / spacings[0]) + 1):
        inside = np.searchsorted(spacings, (len(evidence) - 1) / multiple)
        totals[:inside] += evidence[(multiple * spacings[:inside] + 0.5).astype(int)]
        teeth[:inside] += 1
    return totals / np.sqrt(np.maximum(teeth, 1))


def all_spacings_hz(spectrum: LowSpectrum) -> np.ndarray:
    """Every spacing that the spectrum resolves, in steps that move the last tooth by part of a line."""
    lowest_hz = max(3 * spectrum.resolution_hz, 1.0)
    step = spectrum.resolution_hz / 2 / spectrum.top_hz
    return np.exp(np.arange(np.log(lowest_hz), np.log(max(spectrum.top_hz / 2, 2 * lowest_hz)), step))

"""Tones in an engine's sound that are not its own orders: a squealing belt, or a whining pump or bearing."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from diag_core.records.record import Channel
from diag_core.signals.cycles import Cycles

RANGE_HZ = (400.0, 12_000.0)
LOW_HZ = 130.0
"""From here to `RANGE_HZ` a band holds too few of the engine's lines to be judged, so single lines are."""
LOW_BAND_HZ = 100.0
"""The ear's critical band at those frequencies."""
LINE_HZ = 6.0
FRAME_S = 0.023
BAND = 1.09
"""A band reaches this factor either side of its middle. That is about the ear's critical band."""
FLANKS = (1.2, 1.5)
"""The factors between which each neighbouring band lies."""
PRESENT = 0.1
"""The part of the time for which a tone must sound. A belt chirps once in each of its turns."""


@dataclass(frozen=True, eq=False)
class Tone:
    """The band that stands out most."""

    prominence_db: float
    hz: float
    """The strongest frequency in it."""
    crank_ratio: float
    """That frequency over the crankshaft's."""
    band_hz: np.ndarray
    """(band,): the middle of every band."""
    band_db: np.ndarray
    """(band,): the prominence of every band."""


def stray_tone(cycles: Cycles, channel: Channel) -> Tone:
    """The most prominent tone that is left when the mean cycle, and so every engine order, is taken out.

    Prominence is a band's power density over that of the louder of its two neighbours, after the prominence ratio
    of ECMA-418-1. The sound is read in crank angle, so an accessory's tone stays sharp while the speed wanders.
    """
    cycle_hz = cycles.mean_rpm * 6 / cycles.engine.cycle_deg
    top_hz = min(RANGE_HZ[1], 0.44 * channel.require_rate_hz())
    points = 320 * int(np.ceil(min(2 * FLANKS[1] * top_hz, channel.require_rate_hz()) / cycle_hz / 320))
    values = replace(cycles, points=points).resample(channel)
    rest, rate_hz = (values - values.mean(axis=0)).ravel(), points * cycle_hz

    size = scipy.fft.next_fast_len(int(FRAME_S * rate_hz), real=True)
    frames = np.lib.stride_tricks.sliding_window_view(rest, size)[:: size // 2]
    power = np.abs(scipy.fft.rfft(frames * np.hanning(size).astype(np.float32))) ** 2
    below = scipy.ndimage.uniform_filter1d(power, 3, axis=0).cumsum(axis=1, dtype=float)
    band_hz = RANGE_HZ[0] * 2 ** np.arange(0, np.log2(top_hz / RANGE_HZ[0]), 1 / 12)

    def density(low: float, high: float) -> np.ndarray:
        first, last = (np.ceil(band_hz * factor * size / rate_hz).astype(int) for factor in (low, high))
        last = np.minimum(np.maximum(last, first + 1), below.shape[1] - 1)
        first = np.minimum(first, last - 1)
        return (below[:, last] - below[:, first]) / (last - first) + 1e-9 * below[:, -1:] / size + 1e-30

    flanks = np.maximum(density(1 / FLANKS[1], 1 / FLANKS[0]), density(*FLANKS))
    band_db = 10 * np.log10(np.quantile(density(1 / BAND, BAND) / flanks, 1 - PRESENT, axis=0))
    band_db -= 10 * np.log10(np.maximum(1000 / band_hz, 1))  # as the standard asks more of a low tone

    fine_size = scipy.fft.next_fast_len(len(rest), real=True)
    fine, whole = np.abs(scipy.fft.rfft([rest, values.ravel()] * np.hanning(len(rest)), fine_size)) ** 2
    low_hz, low_db = _low_lines(fine, whole, fine_size / rate_hz)
    band_hz, band_db = np.r_[low_hz, band_hz], np.r_[low_db, band_db]
    best = int(band_db.argmax())
    fine = scipy.ndimage.uniform_filter1d(fine, 9)
    first, last = (int(band_hz[best] * factor * fine_size / rate_hz) for factor in (1 / FLANKS[0], FLANKS[0]))
    hz = float((first + fine[first:last].argmax()) * rate_hz / fine_size)
    return Tone(float(band_db[best]), hz, hz * 60 / cycles.mean_rpm, band_hz, band_db)


def _low_lines(stray: np.ndarray, whole: np.ndarray, bins_per_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies below `RANGE_HZ`, and the tone-to-noise ratio of the ``stray`` line at each, in dB.

    The noise is all else that the ``whole`` spectrum has in the critical band, the engine's orders included.
    """
    hz = np.arange(LOW_HZ, RANGE_HZ[0], LINE_HZ / 2)

    def within(power: np.ndarray, width_hz: float) -> np.ndarray:
        first, last = np.rint((hz + np.array([[-width_hz], [width_hz]]) / 2) * bins_per_hz).astype(int)
        below = power[: last[-1] + 1].cumsum()
        return below[last] - below[first]

    noise = within(whole, LOW_BAND_HZ) - within(whole, LINE_HZ)
    return hz, 10 * np.log10(within(stray, LINE_HZ) / (noise + 1e-30) + 0.1)

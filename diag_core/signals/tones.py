"""Tones in an engine's sound that are not its own orders: a squealing belt, or a whining pump or bearing.

Both measures follow ECMA-418-1 in setting a tone against the ear's critical band. A whine keeps its ratio to the
crank, so it is one sharp line, and is measured by its tone-to-noise ratio. A squeal wanders and chirps, so it is
measured by the prominence of its whole band. That would mistake the ringing of an engine's casing for a tone, so
it is used only above `SQUEAL_HZ`.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from diag_core.records.record import Channel
from diag_core.signals.cycles import Cycles

LOWEST_HZ = 130.0
"""Above the hum of the mains."""
SQUEAL_HZ = 2000.0
HIGHEST_HZ = 12_000.0
BAND = 1.09
"""A critical band reaches this factor either side of its middle, and at least 50 Hz."""
LINE = 1.008
"""The same for a line, and at least 3 Hz."""
FLANKS = (1.3, 1.7)
"""The factors between which each neighbouring band lies."""
FRAME_S = 0.008
SUSTAINED = 9
"""Half-overlapping frames whose levels are averaged in dB. A squeal fills them, and an impact's ringing does not."""
PRESENT = 0.1
"""The part of the time for which a squeal must sound. A belt chirps once in each of its turns."""


@dataclass(frozen=True, eq=False)
class Tone:
    """The tone that stands out most."""

    prominence_db: float
    hz: float
    crank_ratio: float
    """Its frequency over the crankshaft's."""
    band_hz: np.ndarray
    """(band,): every frequency that was tried."""
    band_db: np.ndarray
    """(band,): the prominence at each."""


def stray_tone(cycles: Cycles, channel: Channel) -> Tone:
    """The most prominent tone that is left when the mean cycle, and so every engine order, is taken out.

    The sound is read in crank angle, so an accessory's tone stays sharp while the speed wanders.
    """
    cycle_hz = cycles.mean_rpm * 6 / cycles.engine.cycle_deg
    top_hz = min(HIGHEST_HZ, 0.44 * channel.require_rate_hz())
    points = 320 * int(np.ceil(min(2 * FLANKS[1] * top_hz, channel.require_rate_hz()) / cycle_hz / 320))
    values = replace(cycles, points=points).resample(channel)
    stray, rate_hz = (values - values.mean(axis=0)).ravel(), points * cycle_hz

    size = scipy.fft.next_fast_len(len(stray), real=True)
    taper = np.hanning(len(stray)).astype(np.float32)
    power, whole = (np.abs(scipy.fft.rfft(one * taper, size)) ** 2 for one in (stray, values.ravel()))
    line_hz = np.exp(np.arange(np.log(LOWEST_HZ), np.log(min(SQUEAL_HZ, top_hz)), np.log(LINE)))
    squeal_hz = SQUEAL_HZ * 2 ** np.arange(0, np.log2(top_hz / SQUEAL_HZ), 1 / 12)
    band_hz = np.r_[line_hz, squeal_hz]
    ratios = np.r_[
        _tone_to_noise(power, whole, line_hz, size / rate_hz), _prominence(stray, squeal_hz, rate_hz)
    ]
    band_db = 10 * np.log10(np.maximum(ratios, 0.1))

    best = int(band_db.argmax())
    reach = LINE**2 if best < len(line_hz) else BAND
    first, last = (int(band_hz[best] * factor * size / rate_hz) for factor in (1 / reach, reach))
    hz = float((first + power[first : last + 2].argmax()) * rate_hz / size)
    return Tone(float(band_db[best]), hz, hz * 60 / cycles.mean_rpm, band_hz, band_db)


def _tone_to_noise(stray: np.ndarray, whole: np.ndarray, hz: np.ndarray, bins_per_hz: float) -> np.ndarray:
    """The ``stray`` spectrum's line at each of ``hz``, over all else that the ``whole`` has in its critical band."""
    line_hz, band_hz = np.maximum(hz * (LINE - 1), 3), np.maximum(hz * (BAND - 1), 50)

    def within(power: np.ndarray, reach_hz: np.ndarray) -> np.ndarray:
        first, last = np.rint(np.array([hz - reach_hz, hz + reach_hz]) * bins_per_hz).astype(int)
        below = power[: last[-1] + 1].cumsum(dtype=float)
        return below[last] - below[first]

    return within(stray, line_hz) / (within(whole, band_hz) - within(whole, line_hz) + 1e-30)


def _prominence(samples: np.ndarray, hz: np.ndarray, rate_hz: float) -> np.ndarray:
    """The power density of the band at each of ``hz`` over its louder neighbour's, where that is greatest."""
    size = scipy.fft.next_fast_len(int(FRAME_S * rate_hz), real=True)
    frames = np.lib.stride_tricks.sliding_window_view(samples, size)[:: size // 2]
    power = np.abs(scipy.fft.rfft(frames * np.hanning(size).astype(np.float32))) ** 2
    below = power.cumsum(axis=1, dtype=float)

    def density(low: float, high: float) -> np.ndarray:
        first, last = (np.ceil(hz * factor * size / rate_hz).astype(int) for factor in (low, high))
        last = np.minimum(last, below.shape[1] - 1)
        first = np.minimum(first, last - 1)
        mean = (below[:, last] - below[:, first]) / (last - first) + 1e-9 * below[:, -1:] / size + 1e-30
        return np.exp(scipy.ndimage.uniform_filter1d(np.log(mean), SUSTAINED, axis=0))

    flanks = np.maximum(density(1 / FLANKS[1], 1 / FLANKS[0]), density(*FLANKS))
    return np.quantile(density(1 / BAND, BAND) / flanks, 1 - PRESENT, axis=0)

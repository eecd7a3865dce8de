"""Comparing the cylinders' parts of the mean cycle with each other, in the envelopes of octave bands.

Every cylinder makes the same clicks at the same angles of its own cycle. So an impact that the others lack is a tick
or a knock, and clicks that come early and late by turns show that the crank slows once a cycle.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from diag_core.signals.cycles import Cycles
from diag_core.signals.envelope import squared_envelope

POINTS = 1440
OCTAVES_HZ = (500.0, 1000.0, 2000.0, 4000.0, 8000.0)
"""The lower edge of each band."""
ENVELOPE_RATE_HZ = 6000.0

IMPACT_S = 0.002
"""The envelope is averaged over about the time for which an impact rings."""
RING_DOWN_S = (0.008, 0.03)
"""The least and the most time in which an impact's echoes die away."""
SAME_PLACE = 1 / 36
"""Of a cycle: how far apart two impacts may be and still be the same event, a revolution later."""
COMBUSTION_HZ, COMBUSTION_DB = 2000.0, 3.0
"""Below this the nearest cylinder's combustion is itself an impact once a cycle, so a tick must be so much louder."""
MASKED = 0.2
"""An impact with less than this part of the background's power is not heard."""

WOBBLES = np.linspace(-1, 1, 41) / 72
"""The sine and cosine parts of the crank's wobble that are tried, as parts of a cycle: up to 10° of 720."""
AS_GOOD = 0.025
"""A difference in likeness that unequal cylinders make by chance."""
SHARP_ORDERS = (40, 240)
"""The orders of the envelope that time a click. Lower ones follow loudness, and higher ones are noise."""


def band_powers(cycles: Cycles, samples: np.ndarray, start_s: float, rate_hz: float) -> np.ndarray:
    """(band, `POINTS`): the power in each of `OCTAVES_HZ` that ``rate_hz`` carries, as the median over the cycles.

    ``start_s`` is when the engine made the first of ``samples``, which cover the cycles.
    """
    size = scipy.fft.next_fast_len(len(samples), real=True)
    spectrum, length_s = scipy.fft.rfft(samples - samples.mean(), size, norm="forward"), size / rate_hz
    count = scipy.fft.next_fast_len(int(ENVELOPE_RATE_HZ * length_s))
    places = (replace(cycles, points=POINTS).times() - start_s) * count / length_s
    powers = []
    for low_hz in (hz for hz in OCTAVES_HZ if 2.8 * hz < rate_hz):
        power = squared_envelope(spectrum[int(low_hz * length_s) : int(2 * low_hz * length_s)], count)
        power = np.interp(places, np.arange(count), scipy.ndimage.uniform_filter1d(power, 3))
        powers.append(np.median(power, axis=0))
    return np.reshape(powers, (-1, POINTS)) + 1e-30


@dataclass(frozen=True, eq=False)
class Impact:
    """The impact that stands out most, once or twice in the cycle."""

    excess_db: float
    """Its power above the background, over that of the loudest other impact in the cycle."""
    turns: float
    """Its place, as a part of the cycle."""
    band_hz: tuple[float, float]
    level_db: np.ndarray
    """(`POINTS`,): the band's power through the cycle, over its median."""
    allowance_db: float
    """Added to the limit in this band."""

    @property
    def score_db(self) -> float:
        return self.excess_db - self.allowance_db


def lone_impact(powers: np.ndarray, cycle_hz: float, repeats: int) -> Impact:
    """The impact in ``powers`` (band, point) that comes ``repeats`` times a cycle, evenly, and most outdoes all others.

    A sensor hears the nearest cylinder loudest, but then it hears both of its valves. So an impact is set against
    the loudest other one anywhere in the cycle. Bands are two octaves wide, which evens out single resonances.
    """
    found = []
    for band in range(max(len(powers) - 1, 1)):
        width = max(int(IMPACT_S * cycle_hz * POINTS), 1)
        power = scipy.ndimage.uniform_filter1d(powers[band : band + 2].sum(axis=0), width, mode="wrap")
        power /= np.median(power)
        near = scipy.ndimage.maximum_filter1d(power, int(SAME_PLACE * POINTS) | 1, mode="wrap")
        shifts = np.arange(repeats) * POINTS // repeats
        weakest = np.min([power, *(np.roll(near, -shift) for shift in shifts[1:])], axis=0)
        peak = int(weakest.argmax())
        own = (peak + shifts[:, None] + _extent(np.roll(power, -peak), cycle_hz)) % POINTS
        excess = max(weakest[peak] - 1, MASKED) / (max(np.delete(power, own.ravel()).max() - 1, 0) + MASKED)
        band_hz = OCTAVES_HZ[band], OCTAVES_HZ[band] * 2 * len(powers[band : band + 2])
        allowance_db = COMBUSTION_DB * (repeats == 1 and band_hz[0] < COMBUSTION_HZ)
        found.append(
            Impact(float(10 * np.log10(excess)), peak / POINTS, band_hz, 10 * np.log10(power), allowance_db)
        )
    return max(found, key=lambda impact: impact.score_db)


def _extent(power: np.ndarray, cycle_hz: float) -> np.ndarray:
    """The points, counted from the impact at point 0, of its rise and ring-down. They are not its rivals."""
    least, most = (min(int(s * cycle_hz * POINTS), POINTS // 8) for s in RING_DOWN_S)
    faded = power - 1 < (power[0] - 1) / 10
    before, after = (np.r_[side[:most], True].argmax() for side in (faded[::-1], faded))
    return np.arange(-max(before, least // 2), max(after, least) + 1)


@dataclass(frozen=True)
class Wobble:
    """How far the crank runs ahead of an even speed and falls behind it, once a cycle."""

    turns: complex
    """At the part ``p`` of the cycle it is ahead by ``Re(turns * exp(2j * pi * p))`` of a cycle."""
    error_turns: float
    """The RMS distance to the other wobbles that fit about as well."""
    likeness: float
    """The correlation between the cylinders' clicks once the wobble is taken out."""


def crank_wobble(cycles: Cycles, powers: np.ndarray) -> Wobble:
    """The wobble whose removal makes the cylinders' parts of ``powers`` (band, point) most alike.

    Whatever wobble the cycles' own angle already follows, as from a toothed wheel, is added to it.
    """
    count = cycles.engine.cylinders
    order = np.arange(POINTS // 2 + 1)
    gain = np.minimum(order / SHARP_ORDERS[0], 1) * (order > 3 * count) * (order < SHARP_ORDERS[1])
    clicks = np.fft.irfft(np.fft.rfft(np.log(powers)) * gain, 4 * POINTS)
    clicks = np.tanh(clicks / (2 * clicks.std() + 1e-30)).astype(np.float32)  # one loud click must not decide
    tried = (WOBBLES[:, None] + 1j * WOBBLES).ravel()
    part = np.arange(count * (POINTS // 2 // count)) / (count * (POINTS // 2 // count))
    heard_at = part - (tried[:, None] * np.exp(2j * np.pi * part)).real
    places = np.rint(heard_at * clicks.shape[1]).astype(np.intp)
    shared, total = np.zeros((2, len(tried)))
    for values in clicks:
        own = values.take(places, mode="wrap").reshape(len(tried), count, -1)
        shared += np.mean(own.mean(axis=1) ** 2, axis=1)
        total += np.mean(own**2, axis=(1, 2))
    likeness = (count * shared / (total + 1e-30) - 1) / (count - 1)
    best = tried[likeness.argmax()]
    rivals = tried[likeness >= likeness.max() - AS_GOOD]
    error = np.hypot(np.sqrt(np.mean(np.abs(rivals - best) ** 2)), (WOBBLES[1] - WOBBLES[0]) / 2)
    return Wobble(complex(best + _tracked_wobble(cycles)), float(error), float(likeness.max()))


def _tracked_wobble(cycles: Cycles) -> complex:
    part = np.linspace(0, 1, 33)
    time_s = cycles.track.time_at((cycles.numbers[:, None] + part) * cycles.engine.cycle_deg)
    ahead = part - (time_s - time_s[:, :1]) / np.ptp(time_s, axis=1, keepdims=True)
    return complex(2 * np.fft.rfft(ahead.mean(axis=0)[:-1], norm="forward")[1])

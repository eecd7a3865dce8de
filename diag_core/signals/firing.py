"""How evenly an engine fires, from the lowest orders of its sound or vibration.

Here an *order* is a multiple of the cycle rate. If ``n`` cylinders send out equal pulses, the pulses cancel at every
order but the multiples of ``n``, the firing orders. A missing pulse leaves a line at every order between them, with
``1 / (n - 1)`` of their amplitude, whatever the path to the sensor. Even orders turn with the crankshaft, so
unbalance and belts put lines there too. The odd ones, the *half orders*, come only from the cylinders.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from diag_core.signals.arrays import block_means

FIRING_HARMONICS = 3
"""Higher orders come from the mechanism, in which the cylinder nearest to the sensor is always the loudest."""
FLOOR_DB = -40.0
HEARD_ERRORS = 3.0
"""Standard errors by which the firing orders must stand above the noise to be measured against."""
BURST_CYCLES = (4, 6, 9, 14, 20, 30, 50)
"""How many of the most uneven cycles are tried as the misfired ones."""
BURST_ERRORS = 3.0
ONE_LINE = 0.7
"""A pattern with this much of its power in one order is no missing pulse."""
CLICK_S = 0.003
"""Ignition pickup is shorter than this. An exhaust pulse is longer."""
CLICK_SIGMAS = 4.5
CLICK_SKEW = 0.15
"""One-sided spikes that matter skew a signal by more than this, which is quick to measure."""
INFRASOUND_HZ = (3.0, 18.0)
"""An engine radiates little here, and a microphone hears less."""


@dataclass(frozen=True)
class Level:
    """A ratio of powers, from which the noise has been taken out. NaN if the firing orders are not heard."""

    ratio: float
    error: float
    """The standard error of `ratio`."""

    @property
    def db(self) -> float:
        return float(10 * np.log10(np.maximum(self.ratio, 10 ** (FLOOR_DB / 10))))

    @property
    def error_db(self) -> float:
        return float(10 * np.log10(1 + self.error / 10 ** (self.db / 10)))

    def exceeds(self, limit_db: float, errors: float = 2.0) -> bool:
        """Whether it is above the limit by more than ``errors`` standard errors."""
        return self.ratio - errors * self.error > 10 ** (limit_db / 10)


def line_powers(orders: np.ndarray) -> np.ndarray:
    """(2, order): the power that repeats in every cycle of ``orders`` (cycle, order), and its variance.

    The scatter between cycles measures the noise. What is left of it in their mean is subtracted, so that a
    short or noisy record does not look uneven.
    """
    noise = orders.var(axis=0, ddof=1) / len(orders)
    power = np.abs(orders.mean(axis=0)) ** 2 - noise
    return np.array([power, noise * (noise + 2 * np.maximum(power, 0))])


def half_order_level(powers: np.ndarray, cylinders: int) -> Level:
    """The power between the firing orders over that at them, judged by the half orders.

    One dead cylinder of ``n`` gives ``1 / (n - 1)``, which is -4.8 dB for four.

    Parameters
    ----------
    powers : ndarray, (2, order)
        From `line_powers`, for orders from 0 to at least three times ``cylinders``.
    cylinders : int
        Two or more, firing evenly.

    Returns
    -------
    Level

    Examples
    --------
    >>> pulses = np.zeros((10, 64))
    >>> pulses[:, [0, 16, 32]] = 1  # the fourth, at 48, is missing
    >>> round(half_order_level(line_powers(np.fft.rfft(pulses)), 4).db, 1)
    -4.8
    """
    return _between_level(powers, cylinders, odd=True)


def crank_order_level(powers: np.ndarray, cylinders: int) -> Level:
    """Like `half_order_level` for the even orders, where alone two dead cylinders a revolution apart show."""
    return _between_level(powers, cylinders, odd=False)


def _between_level(powers: np.ndarray, cylinders: int, *, odd: bool) -> Level:
    order = np.arange(1, FIRING_HARMONICS * cylinders + 1)
    firing = order % cylinders == 0
    firing_power, firing_variance = powers[:, order[firing]].sum(axis=1)
    chosen = order[~firing & (order % 2 == odd)]
    if not len(chosen) or firing_power <= HEARD_ERRORS * np.sqrt(firing_variance):
        return Level(np.nan, np.nan)
    power, variance = powers[:, chosen].sum(axis=1)
    scale = np.count_nonzero(~firing) / len(chosen) / firing_power
    error = np.sqrt(variance + (power / firing_power) ** 2 * firing_variance)
    return Level(float(scale * power), float(scale * error))


def misfired_cycles(orders: np.ndarray, cylinders: int, limit_db: float) -> np.ndarray:
    """(cycle,): the cycles of ``orders`` (cycle, order) that lack a pulse which the others have.

    Wind and handling also put half orders into single cycles, but in a new phase each time. A misfire puts the
    same pattern there. So the cycles with the strongest half orders count only if what they share, beyond what the
    quietest cycles hold, is above ``limit_db``. A pulse may straddle the start of the cycle, so the cycles are
    also cut half a cycle later.
    """
    wave = np.fft.irfft(orders)
    recut = np.fft.rfft(np.roll(wave.ravel(), -(wave.shape[1] // 2)).reshape(wave.shape))
    found = [_shared_burst(cut, cylinders, limit_db) for cut in (orders, recut)]
    return max(found, key=lambda burst: burst[0])[1]


def _shared_burst(orders: np.ndarray, cylinders: int, limit_db: float) -> tuple[float, np.ndarray]:
    """The level that the most uneven cycles share, and every cycle that has over half of their pattern."""
    order = np.arange(1, FIRING_HARMONICS * cylinders + 1)
    between = order[order % cylinders != 0]
    lines = orders[:, between]
    weights = 1 / (np.quantile(np.abs(lines) ** 2, 0.25, axis=0) + 1e-30)
    ranked = np.argsort(np.abs(lines) ** 2 @ weights)[::-1]
    quietest = ranked[-max(len(ranked) // 4, 2) :]
    lines = lines - lines[quietest].mean(axis=0)
    best, misfired = 0.0, np.zeros(len(orders), bool)
    powers = line_powers(orders)
    for count in (count for count in BURST_CYCLES if count <= len(orders) // 2):
        powers[:, between] = line_powers(lines[ranked[:count]])
        level = half_order_level(powers, cylinders)
        sure, pattern = level.ratio - BURST_ERRORS * level.error, lines[ranked[:count]].mean(axis=0)
        # A belt's line beats with an order's, and so swells it now and then. A missing pulse raises them all.
        spread = np.abs(pattern).max() ** 2 < ONE_LINE * np.sum(np.abs(pattern) ** 2)
        # Clipping and pickup leave a spike with a mean. Sound has none.
        offset = orders[ranked[:count], 0].mean() - orders[quietest, 0].mean()
        acoustic = abs(offset) < np.abs(pattern).mean() / 2
        if spread and acoustic and sure > max(best, 10 ** (limit_db / 10)):
            best = sure
            misfired = (lines @ (weights * pattern.conj())).real > np.abs(pattern) ** 2 @ weights / 2
    return best, misfired


def remove_clicks(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """``samples`` (sample,) less the short, one-sided spikes of ignition pickup.

    Pickup from the nearest coil comes once a cycle and has a line at every order, just as a misfire has. Unlike
    a diesel's clatter it reaches down into infrasound. So the spikes are cut out only as far as that lessens the
    infrasound, by least squares.
    """
    centred = samples - samples.mean()
    squares = centred * centred
    if abs(np.mean(squares * centred)) <= CLICK_SKEW * squares.mean() ** 1.5:
        return samples
    width = int(2 * CLICK_S * rate_hz) | 1
    rest = samples - scipy.ndimage.median_filter(samples, width)
    size = np.abs(rest)
    spiky = size > CLICK_SIGMAS * np.quantile(size[::7], 0.68)
    clicks = rest * scipy.ndimage.maximum_filter1d(spiky, width // 8 | 1)
    low, low_clicks = (_infrasound(values, rate_hz) for values in (samples, clicks))
    share = np.vdot(low_clicks, low).real / (np.vdot(low_clicks, low_clicks).real + 1e-30)
    return samples - clicks * np.float32(np.clip(share, 0, 1))


def _infrasound(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """The spectrum over `INFRASOUND_HZ`, from the means of short blocks."""
    block = max(int(rate_hz / 500), 1)
    means = block_means(samples, block)
    hz = np.fft.rfftfreq(len(means), block / rate_hz)
    spectrum = np.fft.rfft((means - means.mean()) * np.hanning(len(means)))
    return spectrum[(hz > INFRASOUND_HZ[0]) & (hz < INFRASOUND_HZ[1])]

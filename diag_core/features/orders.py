"""Order levels, the default model's features where TDC is unknown. None depends on where a window starts.

An order here is a multiple of the cycle rate. Cylinders that work alike sound only at multiples of the firing
order, so the lines between those show uneven work on any engine. All features are in dB.

The *extended* features follow the speed through each window, and add the health check's misfire indicator and
`texture`. Models of checkpoint format 1 were trained without that, and take the first `BASIC` features.
"""

from collections.abc import Container

import numpy as np

from diag_core.features import texture
from diag_core.features.balance import Window
from diag_core.features.envelopes import unit_variance
from diag_core.signals.speed_estimation import estimate_speed
from diag_core.signals.streams import WINDOW_RATE_HZ, window_streams

ORDER_SPANS = ((0.49, 2.0), (2.0, 4.0), (4.0, 6.5))
"""The spans over which the waveform's order lines are averaged, in multiples of the firing order."""
SINGLE_ORDERS, TIMBRE_BANDS = 16, 75
"""How many orders are features one by one, and how many bands the smoothed spectrum (the timbre) has."""
TONE_BANDS = TIMBRE_BANDS // 3
LOW_TONE_BANDS = 10
"""Up to about 550 Hz at 16 kHz the tones are the engine's own orders, which move with its speed."""
FRAME = 64
"""The samples in a frame whose power shows bursts: 4 ms at 16 kHz, well under one firing."""
PADDING = 4
"""The FFT is zero-padded this many times, so that each half order holds several bins."""
CLICK_SIGMAS, CLICK_S = 4.0, 0.002
"""A click stands this many standard deviations above the usual level, and lasts about this long."""
NOISE_PEAK_DB = 2.5
"""By how much the mean power of noise exceeds its mean level in dB."""
LOWEST, HIGHEST = 0.0125, 0.9375
"""The timbre's range, as fractions of half the sample rate: twelfths of an octave from 100 to 7500 Hz at 16 kHz."""

_SPANS = [f"{low:.2g} to {high:g} times the firing rate" for low, high in ORDER_SPANS]
_TONES = [f"the tones over the noise in quarter-octave {band}" for band in range(1, TONE_BANDS + 1)]
_NAMES = {
    "evenness": [
        *(f"the lines between firing orders over the noise, at {span}" for span in _SPANS),
        *(f"the lines between firing orders against the firing lines, at {span}" for span in _SPANS),
        "whole orders against half orders",
    ],
    "firing": ["the firing lines over the noise"],
    "rhythm": [
        f"the {what} of the {band} band's loudness"
        for what in ("swing below the firing rate", "swing once a cycle", "swing at each firing", "scatter")
        for band in ("lowest", "second", "third", "highest")
    ],
    "orders": [f"the line at {order} times the cycle rate" for order in range(1, SINGLE_ORDERS + 1)],
    "timbre": [f"the level of timbre band {band}" for band in range(1, TIMBRE_BANDS + 1)],
    "low tones": _TONES[:LOW_TONE_BANDS],
    "tones": _TONES[LOW_TONE_BANDS:],
    "presence": ["how far it is from steady white noise"],
    "half orders": ["the half orders against the firing orders"],
    "crank orders": ["the crankshaft's other orders against the firing orders"],
    "texture": ["the scatter of the speed", *texture.NAMES],
}
NAMES = tuple(name for names in _NAMES.values() for name in names)
GROUPS = np.array([group for group, names in _NAMES.items() for _ in names])
"""(feature,): the kind of each of `NAMES`."""
BASIC = int(np.flatnonzero(GROUPS == "presence")[0]) + 1


def order_features(
    signals: np.ndarray,
    timing: np.ndarray,
    rate_hz: float,
    with_impacts: Container[int] = (),
    *,
    extended: bool = True,
) -> np.ndarray:
    """(window, sensor, feature) of ``signals`` (window, sensor, sample). A flat row gives zeros.

    The speed is always found with clicks turned down. The levels are too, except on the sensors ``with_impacts``.
    """
    found = np.zeros((*signals.shape[:2], len(NAMES) if extended else BASIC), np.float32)
    for window, sensor in np.ndindex(signals.shape[:2]):
        whole = unit_variance(signals[window, sensor])
        if whole.any():
            found[window, sensor] = _features(
                whole, timing[window], rate_hz, sensor in with_impacts, extended
            )
    return found


def _features(
    whole: np.ndarray, timing: np.ndarray, rate_hz: float, with_impacts: bool, extended: bool
) -> np.ndarray:
    quiet = without_clicks(whole, rate_hz)
    followed = window_streams(quiet, rate_hz)
    samples, streams = (whole, window_streams(whole, rate_hz)) if with_impacts else (quiet, followed)
    timbre = _timbre(samples)
    timbre[-1] += _unsteadiness_db(samples)
    if not extended:
        speed = estimate_speed(followed, timing[0], timing[1], [int(timing[2])] if timing[2] else ())
        even = _at_even_speed(streams.values, speed.glide)
        return np.r_[_lines(even, speed.cycle_hz, speed.cylinders), timbre]
    balance = Window(whole, rate_hz, followed, timing, is_sound=not with_impacts).balance()
    points = round(WINDOW_RATE_HZ / balance.track.cycle_hz)
    even = balance.track.resample(streams, points).reshape(len(streams.values), -1)
    return np.r_[
        _lines(even, WINDOW_RATE_HZ / points, balance.cylinders),
        timbre,
        balance.levels_db,
        20 * np.log10(balance.track.speed_scatter + 1e-3),
        texture.texture_features(whole, rate_hz),
    ]


def without_clicks(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """``samples`` turned down wherever they leap far above their usual level.

    Ignition interference and loose parts click once a cycle, and would put a line on every half order.
    """
    from scipy import ndimage

    width, size = int(CLICK_S * rate_hz), np.abs(samples)
    limit = CLICK_SIGMAS * 1.48 * np.median(size) + 1e-6
    gain = (limit / np.maximum(ndimage.maximum_filter1d(size, width | 1), limit)) ** 2
    return samples * ndimage.uniform_filter1d(gain, width // 2 | 1)


def timbre_hz(rate_hz: float) -> np.ndarray:
    """(band + 1,): the edges of the timbre's bands."""
    return np.geomspace(LOWEST, HIGHEST, TIMBRE_BANDS + 1) * rate_hz / 2


def _lines(streams: np.ndarray, cycle_hz: float, cylinders: int) -> np.ndarray:
    """The evenness, firing, rhythm and orders of ``streams`` (stream, sample) at even steps of angle."""
    firing = max(cylinders, 2)  # a single cylinder's whole orders stand in for firing orders
    order = np.arange(1, max(SINGLE_ORDERS, 7 * firing) + 1)
    line, floor = _line_and_floor_db(streams, cycle_hz, len(order))
    heard, fires = order * cycle_hz < WINDOW_RATE_HZ / 2, order % firing == 0
    over = (line - floor)[0]

    def mean(values: np.ndarray, where: np.ndarray) -> float:
        return float(values[where & heard].mean()) if (where & heard).any() else 0.0

    spans = [(order > low * firing) & (order <= high * firing) for low, high in ORDER_SPANS]
    between = ~fires & (order <= 4 * firing)
    return np.r_[
        [mean(over, span & ~fires) for span in spans],
        [mean(line[0], span & ~fires) - mean(line[0], span & fires) for span in spans],
        mean(over, between & (order % 2 == 0)) - mean(over, between & (order % 2 == 1)),
        mean(over, fires & (order <= 4 * firing)),
        10 * np.log10(np.mean(10 ** (line[1:, : firing - 1] / 10), axis=1)),
        line[1:, 0],
        line[1:, firing - 1],
        floor[1:, : 2 * firing].mean(axis=1),
        over[:SINGLE_ORDERS],
    ]


def _at_even_speed(streams: np.ndarray, glide: float) -> np.ndarray:
    """The streams at even steps of angle, if the speed fell by the part ``glide`` along them."""
    count = streams.shape[1]
    along = np.arange(count) / count
    place = count * (along + glide * along * (along - 1) / 2)
    before = np.clip(place.astype(int), 0, count - 2)
    late = (place - before).astype(np.float32)
    return streams[:, before] * (1 - late) + streams[:, before + 1] * late


def _line_and_floor_db(streams: np.ndarray, cycle_hz: float, orders: int) -> tuple[np.ndarray, np.ndarray]:
    """Each (stream, order): the power within a quarter of an order of it, and in the gaps to either side."""
    from scipy import fft

    count = streams.shape[1]
    power = np.abs(fft.rfft(streams * np.hanning(count), PADDING * count) / count) ** 2
    halves = np.rint(2 * fft.rfftfreq(PADDING * count, 1 / WINDOW_RATE_HZ) / cycle_hz).astype(int)
    sums = np.array([np.bincount(halves, row, 2 * orders + 2)[: 2 * orders + 2] for row in power])
    level = 10 * np.log10(sums + 1e-12)
    return level[:, 2::2], (level[:, 1:-2:2] + level[:, 3::2]) / 2


def _timbre(samples: np.ndarray) -> np.ndarray:
    """Each band's mean level, which tones hardly move; then the power that tones add to wider bands and to all."""
    from scipy import fft

    power = np.abs(fft.rfft(samples * np.sqrt(np.hanning(len(samples))))) ** 2 + 1e-6
    level, edges = 10 * np.log10(power), np.rint(timbre_hz(len(samples))).astype(int)

    def means(values: np.ndarray, between: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, between)[:-1] / np.maximum(np.diff(between), 1)

    def peaks(between: np.ndarray) -> np.ndarray:
        return 10 * np.log10(means(power, between)) - means(level, between) - NOISE_PEAK_DB

    bands = means(level, edges)
    return np.r_[
        bands - bands.mean(), peaks(edges[:: TIMBRE_BANDS // TONE_BANDS]), peaks(np.r_[1, edges[-1]])
    ]


def _unsteadiness_db(samples: np.ndarray) -> float:
    """By how much the mean power of short frames exceeds their mean level, beyond what noise gives."""
    power = np.mean(samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME) ** 2, axis=1) + 1e-9
    return float(10 * np.log10(power.mean()) - np.mean(10 * np.log10(power)) - 10 / np.log(10) / FRAME)

"""An engine's speed in one short window of sound or vibration, from that window's samples alone.

It always gives an answer, since every window must be scored. `align` is what judges whether an engine is heard.
"""

from dataclasses import dataclass

import numpy as np

STREAM_HZ = 2000
BANDS = ((0.02, 0.0625), (0.0625, 0.1875), (0.1875, 0.4375), (0.4375, 0.9375))
"""Of the envelopes, as parts of half the sample rate: 160, 500, 1500, 3500 and 7500 Hz at 16 kHz."""
USUAL_CYLINDERS = (3, 4, 5, 6)
PADDING = 4
ORDERS = np.arange(1, 25)
GLIDES = 0.08 * np.sinh(np.linspace(-2.2, 2.2, 11))
"""The accelerations tried, as the relative change of speed in a window times its length in seconds."""
CLICK_SIGMAS, CLICK_S = 4.0, 0.002


@dataclass(frozen=True, eq=False)
class Pace:
    cycle_hz: float
    cylinders: int
    streams: np.ndarray
    """(stream, sample) at `STREAM_HZ`, with the speed made steady: the waveform, then each band's envelope."""


def without_clicks(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    """``samples`` turned down wherever they leap far above their usual level.

    Ignition interference and loose parts click once a cycle, and would put a line on every half order.
    """
    from scipy import ndimage

    width, size = int(CLICK_S * rate_hz), np.abs(samples)
    limit = CLICK_SIGMAS * 1.48 * np.median(size) + 1e-6
    gain = (limit / np.maximum(ndimage.maximum_filter1d(size, width | 1), limit)) ** 2
    return samples * ndimage.uniform_filter1d(gain, width // 2 | 1)


def find_pace(samples: np.ndarray, rate_hz: float, timing: np.ndarray) -> Pace:
    """The speed and acceleration whose orders best fit the lines. ``timing`` is a row of `Windows.timing`."""
    from scipy import fft, ndimage

    streams = _streams(samples, rate_hz)
    count = streams.shape[1]
    seconds, taper = count / STREAM_HZ, np.sqrt(np.hanning(count), dtype=np.float32)
    size = fft.next_fast_len(PADDING * count, real=True)
    bins_a_hz = size / STREAM_HZ

    def power(values: np.ndarray) -> np.ndarray:
        return np.abs(fft.rfft(values * taper, size)) ** 2 + 1e-12

    def smooth(values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter1d(values, int(16 * bins_a_hz))

    speeds_hz = np.exp(np.arange(np.log(timing[0] / 1.05), np.log(timing[1] * 1.05), 0.002))
    teeth = np.minimum(np.rint(np.outer(speeds_hz, ORDERS) * bins_a_hz).astype(int), size // 2 + 1)
    cylinders = np.array([int(timing[2])] if timing[2] else USUAL_CYLINDERS)
    firings = ORDERS[:, None] / cylinders
    weights = np.where(firings % 1 == 0, 1, 0.35) / np.sqrt(np.maximum(firings, 1))
    weights /= np.linalg.norm(weights, axis=0)
    floor = 2 * np.exp(smooth(np.log(power(streams))))
    shares = np.array([3, *[1] * len(BANDS)], np.float32)
    steadied = [_steadied(streams, glide / max(seconds, 1)) for glide in GLIDES]
    lines = np.array([shares @ np.log1p(power(values) / floor) for values in steadied])
    scores = np.pad(lines - smooth(lines), ((0, 0), (0, 1)))[:, teeth] @ weights
    glide, speed, count_at = np.unravel_index(scores.argmax(), scores.shape)
    return Pace(float(speeds_hz[speed]), int(cylinders[count_at]), steadied[glide])


def _streams(samples: np.ndarray, rate_hz: float) -> np.ndarray:
    from scipy import fft

    spectrum, count = fft.rfft(samples), round(len(samples) * STREAM_HZ / rate_hz)
    streams = [fft.irfft(spectrum[: count // 2], count)]
    for low, high in BANDS:
        band = spectrum[int(low * len(spectrum)) : int(high * len(spectrum))]
        folds = 1 + len(band) // count
        envelope = np.sqrt(np.abs(fft.ifft(band, folds * count)).reshape(count, folds) ** 2 @ np.ones(folds))
        streams.append(envelope / (envelope.mean() + 1e-12) - 1)
    return np.array(streams, np.float32)


def _steadied(streams: np.ndarray, change: float) -> np.ndarray:
    """The streams at even steps of angle, if the speed fell by the part ``change`` along them."""
    count = streams.shape[1]
    along = np.arange(count) / count
    place = count * (along + change * along * (along - 1) / 2)
    before = np.clip(place.astype(int), 0, count - 2)
    late = (place - before).astype(np.float32)
    return streams[:, before] * (1 - late) + streams[:, before + 1] * late

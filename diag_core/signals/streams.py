"""What speed is estimated from: the low band of a waveform, and the envelopes of the bands above it."""

from dataclasses import dataclass

import numpy as np
import scipy

from diag_core.records.record import Channel
from diag_core.signals.envelope import squared_envelope
from diag_core.signals.hum import near_harmonics
from diag_core.signals.resample import sample_at
from diag_core.signals.spans import sample_range

MAX_RATE_HZ = 102_400.0
STREAM_RATE_HZ = 4000.0
OCTAVES_HZ = (500.0, 1000.0, 2000.0, 4000.0, 8000.0, 16000.0)
"""The lower edge of each envelope's band."""
WINDOW_RATE_HZ = 2000
WINDOW_BANDS = ((0.02, 0.0625), (0.0625, 0.1875), (0.1875, 0.4375), (0.4375, 0.9375))
"""As parts of half the sample rate: 160, 500, 1500, 3500 and 7500 Hz at 16 kHz."""
DYNAMIC_RANGE = 1e-7
"""Power this far below the mean is left by rounding or a codec, and whitening must not lift it."""
FADE_S = 0.01


@dataclass(frozen=True, eq=False)
class Streams:
    """Signals on one clock. The first is the waveform, and the rest are envelopes of rising bands."""

    values: np.ndarray
    """(stream, sample)"""
    rate_hz: float

    @property
    def time_s(self) -> np.ndarray:
        return np.arange(self.values.shape[1]) / self.rate_hz


def window_streams(samples: np.ndarray, rate_hz: float) -> Streams:
    """The streams of one short window, at `WINDOW_RATE_HZ`: its waveform, and the envelope of `WINDOW_BANDS`.

    They are not whitened, so their lines can be measured. Each envelope is relative to its own mean.
    """
    spectrum, count = np.fft.rfft(samples), round(len(samples) * WINDOW_RATE_HZ / rate_hz)
    streams = [np.fft.irfft(spectrum[: count // 2], count)]
    for low, high in WINDOW_BANDS:
        band = spectrum[int(low * len(spectrum)) : int(high * len(spectrum))]
        envelope = np.sqrt(squared_envelope(band, count, centred=False))  # as stored models were trained
        streams.append(envelope / (envelope.mean() + 1e-12) - 1)
    return Streams(np.array(streams, np.float32), WINDOW_RATE_HZ)


def whitened_streams(samples: np.ndarray, rate_hz: float, hum_hz: float | None = None) -> Streams:
    """The streams that tacholess tracking follows: whitened, of about unit variance, with log envelopes by octave.

    ``samples`` must be finite and not all equal. The harmonics of ``hum_hz`` are replaced by noise, since holes
    in the spectrum would be as periodic as the hum was.
    """
    size = scipy.fft.next_fast_len(len(samples) + int(0.1 * rate_hz), real=True)
    centred = samples - samples.mean()
    fade = taper(len(samples), min(int(rate_hz), len(samples) // 3) if hum_hz else int(FADE_S * rate_hz))
    spectrum = scipy.fft.rfft((centred / np.abs(centred).max()).astype(np.float32) * fade, size)
    spectrum /= np.sqrt(smooth_power(spectrum))
    if hum_hz:
        near = near_harmonics(scipy.fft.rfftfreq(size, 1 / rate_hz), hum_hz, rate_hz / size)
        skirts = moving_mean(np.abs(spectrum) ** 2, int(size / rate_hz)) > 3  # that the fade gives strong hum
        near = scipy.ndimage.binary_propagation(near, mask=near | skirts)
        noise = scipy.fft.rfft(
            np.random.default_rng(0).standard_normal(len(samples), np.float32) * fade, size
        )
        spectrum[~near] /= np.sqrt(smooth_power(spectrum[~near]))  # the hum had raised the floor
        spectrum[near] = (noise / np.sqrt(smooth_power(noise)))[near]
    count = scipy.fft.next_fast_len(round(size * min(STREAM_RATE_HZ / rate_hz, 1)), real=True)
    stream_rate_hz = count * rate_hz / size
    kept = int(len(samples) * count / size)

    streams = [scipy.fft.irfft(spectrum[: count // 2], count)[:kept]]
    for low_hz in OCTAVES_HZ:
        low = int(low_hz * size / rate_hz)
        band = spectrum[low : 2 * low]
        if len(band) <= low // 4:
            break
        streams.append(_envelope(band, count, kept, stream_rate_hz))

    values = np.array(streams, dtype=np.float32)
    power = moving_mean(values**2, int(0.25 * stream_rate_hz))
    return Streams(values / np.sqrt(power + 1e-3 * power.mean(axis=1, keepdims=True) + 1e-30), stream_rate_hz)


def _envelope(band: np.ndarray, count: int, kept: int, rate_hz: float) -> np.ndarray:
    """The first ``kept`` of ``count`` samples of the whitened log envelope of a whitened spectrum's ``band``.

    The log keeps one loud impact from outweighing the rest, and whitening favours sharp onsets, which
    keep their angle at any speed, over ring-downs, which do not. An empty band gives zeros.
    """
    if np.mean(np.abs(band) ** 2) < 0.05:
        return np.zeros(kept)
    power = squared_envelope(band * taper(len(band), len(band) // 8), count)[:kept]
    level = np.log(power + 0.5 * moving_mean(power, int(0.25 * rate_hz)) + 1e-4 * power.mean())
    spectrum = scipy.fft.rfft(level - moving_mean(level, int(0.6 * rate_hz)), count)
    floor = smooth_power(spectrum)
    return scipy.fft.irfft(spectrum / np.sqrt(floor + 0.02 * floor[: count // 16].mean()), count)[:kept]


def summed_bands(streams: Streams) -> np.ndarray:
    """(stream, sample): the waveform, the sum of the two lowest envelopes, and the sum of the rest."""
    groups = np.split(streams.values, [1, 3 if len(streams.values) > 3 else 2])
    return np.array([group.sum(axis=0) for group in groups if len(group)])


def smooth_power(spectrum: np.ndarray) -> np.ndarray:
    """The power under the lines of ``spectrum`` (bin,): geometric means over about a third of an octave."""
    power = np.abs(spectrum) ** 2
    level = np.log(power + DYNAMIC_RANGE * power.mean())
    parts = (np.geomspace(1, 40, 24) - 1) / 39
    edges = np.unique((parts**1.5 * len(level)).astype(int) // 32 * 32)
    edges[-1] = len(level)
    means = np.add.reduceat(level, edges[:-1]) / np.diff(edges)
    return np.exp(np.interp(np.arange(len(level)), (edges[:-1] + edges[1:]) / 2, means).astype(np.float32))


def taper(count: int, edge: int) -> np.ndarray:
    """(count,) ones that rise from and fall to zero over ``edge`` values, so that a cut does not ring."""
    window = np.ones(count, dtype=np.float32)
    window[:edge] = np.sin(np.linspace(0, np.pi / 2, edge)) ** 2
    return window * window[::-1]


def moving_mean(values: np.ndarray, width: int, axis: int = -1) -> np.ndarray:
    """The centred mean over ``width`` values, made odd, mirrored at the ends."""
    return scipy.ndimage.uniform_filter1d(values, width | 1, axis=axis)


def read_evenly(channel: Channel, start_s: float, stop_s: float) -> tuple[np.ndarray, float, float]:
    """A span of a channel at even steps, with the time of its first sample and its rate.

    Missing values take the median of the rest, and no rate is above `MAX_RATE_HZ`.
    """
    rate_hz = channel.require_rate_hz()
    if channel.time_s is None and rate_hz <= MAX_RATE_HZ:
        start, stop = sample_range(channel, (start_s, stop_s))
        samples, start_s = channel.read(start, stop), channel.start_s + start / rate_hz
    else:
        rate_hz = min(rate_hz, MAX_RATE_HZ / 2)
        rows = np.array_split(np.arange(start_s, stop_s, 1 / rate_hz), int(stop_s - start_s) + 1)
        samples = np.concatenate([sample_at(channel, time_s[None])[0] for time_s in rows])
    finite = np.isfinite(samples)
    if not finite.all():
        samples = np.where(finite, samples, np.median(samples[finite]) if finite.any() else 0)
    return samples, start_s, rate_hz

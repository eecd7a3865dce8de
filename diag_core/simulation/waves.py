"""Building blocks of sampled signals. NumPy alone, since scipy.signal takes longer to load than a record."""

from collections.abc import Iterable

import numpy as np

from diag_core.simulation.running import Running

PASSBAND = 0.43
"""Where the recorder's anti-alias filter cuts off, as a part of the sample rate."""
_TAPS = np.arange(-5, 7)
_PHASES = 256


def impulses(running: Running, time_s: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Band-limited impulses at times between samples, each summing to its strength.

    The first sample also collects all that came before it.
    """
    count = len(running.time_s)
    position = time_s.ravel() * running.scenario.rate_hz + running.lead_in
    whole, phase = np.divmod(np.rint(position * _PHASES).astype(int), _PHASES)
    distance = _TAPS - np.arange(_PHASES)[:, None] / _PHASES
    kernels = np.sinc(2 * PASSBAND * distance) * np.cos(np.pi * distance / len(_TAPS)) ** 2
    kernels /= kernels.sum(axis=1, keepdims=True)
    index = np.clip(whole[:, None] + _TAPS, 0, count + len(_TAPS))
    weights = kernels[phase] * strength.reshape(-1, 1)
    return np.bincount(index.ravel(), weights.ravel(), count)[:count].astype(np.float32)


def white(running: Running, topic: str) -> np.ndarray:
    """Noise whose density does not depend on the rate: its RMS is 1 at 51.2 kHz."""
    noise = running.scenario.chance(topic).standard_normal(len(running.time_s), dtype=np.float32)
    return noise * (running.scenario.rate_hz / 51_200) ** 0.5


def sine(turns: np.ndarray) -> np.ndarray:
    return np.sin((2 * np.pi * (turns - np.floor(turns))).astype(np.float32))


def mix(paths: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The sum of signals (sample,), each convolved with its responses (output, tap), as (output, sample).

    All signals have one length and all responses one shape. They are added in blocks, as spectra.
    """
    total: np.ndarray = np.zeros((), np.complex64)
    for signal, responses in paths:
        taps = responses.shape[1]
        size = 1 << int(np.ceil(np.log2(4 * taps)))
        hop = size - taps
        padded = np.pad(signal.astype(np.float32, copy=False), (taps, size))
        blocks = np.lib.stride_tricks.sliding_window_view(padded, size)[::hop]
        total = total + np.fft.rfft(blocks) * np.fft.rfft(responses.astype(np.float32), size)[:, None]
    return np.fft.irfft(total)[..., taps:].reshape(len(responses), -1)[:, : len(signal)]


def band(rate_hz: float, low_hz: float, high_hz: float, taps: int) -> np.ndarray:
    """The response of a causal band-pass with two poles on either side."""
    s = 1j * np.fft.rfftfreq(taps, 1 / rate_hz)
    return np.fft.irfft((s / (s + low_hz) * high_hz / (s + high_hz)) ** 2, taps)

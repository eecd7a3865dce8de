"""The envelope of a band of a signal.

Resonances are fixed in hertz, so the envelope is taken in time and only then put in crank angle.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel
from diag_core.signals.resample import read_padded

LOW_HZ = 500.0
"""Where the default band starts: above the firing orders, and below the ringing that impacts cause."""
TOP_FRACTION = 0.47
"""Where the default band ends, as a part of the sample rate."""
MAX_TAPS = 1 << 18
KAISER_BETA = 5.65
"""With `TAPS_BY_WIDTH`, 60 dB of rejection."""
TAPS_BY_WIDTH = 3.7
"""The filter's length, times the width of its edges as a part of the sample rate."""


def envelope(channel: Channel, band_hz: tuple[float, float] | None = None) -> Channel:
    """The magnitude of the analytic signal within ``band_hz``, in the channel's unit and on its clock.

    Nothing is computed until samples are read, and any slice equals that part of the whole. The filter
    adds no delay, and passes half the amplitude at the band's edges.
    """
    rate_hz = channel.require_rate_hz()
    low_hz, high_hz = band_hz or default_band_hz(rate_hz)
    if not 0 < low_hz < high_hz <= rate_hz / 2:
        raise CrankscopeError(
            f"channel '{channel.key}' has no band from {low_hz:g} to {high_hz:g} Hz",
            f"Give a rising pair above 0 and up to {rate_hz / 2:g} Hz",
        )
    return kernel_envelope(channel, _analytic_kernel(low_hz / rate_hz, high_hz / rate_hz))


def kernel_envelope(channel: Channel, kernel: np.ndarray) -> Channel:
    """Like `envelope`, through any complex taps, odd in number, whose middle one has no delay."""
    return replace(channel, samples=_Envelope(channel, kernel), scale=1.0, offset=0.0)


def squared_envelope(
    band: np.ndarray, points: int, *, centred: bool = True, ifft: Callable[..., np.ndarray] = np.fft.ifft
) -> np.ndarray:
    """The squared envelope of a signal that is already in the frequency domain.

    This is `envelope` for a short window held in memory, where one FFT serves several bands.

    Parameters
    ----------
    band : ndarray, (..., bin)
        Consecutive bins of the window's one-sided spectrum, with any filter gain applied.
    points : int
        How many even steps to divide the window into.
    centred : bool
        Where the band is wider than the steps can carry, average around each step. If false, up to the next.
    ifft : callable
        SciPy's is over twice as fast on many rows at once, but is slow to import.

    Returns
    -------
    ndarray, (..., point)
        The squared magnitude of the analytic signal at each step, on the scale of an unnormalised inverse FFT.

    Examples
    --------
    >>> tone = 3 * np.cos(2 * np.pi * 100 * np.arange(1000) / 1000)
    >>> band = np.fft.rfft(tone)[50:150] * 2 / len(tone)
    >>> np.sqrt(squared_envelope(band, 4)).round(3)
    array([3., 3., 3., 3.])
    """
    factor = 1 + band.shape[-1] // points
    analytic = ifft(band, factor * points, norm="forward")
    power = analytic.real**2 + analytic.imag**2
    if factor == 1:
        return power
    steps = np.roll(power, factor // 2 * centred, axis=-1).reshape(*power.shape[:-1], points, factor)
    return steps @ np.full(factor, 1 / factor, power.dtype)


def default_band_hz(rate_hz: float) -> tuple[float, float]:
    """The band in which impacts ring, as far as ``rate_hz`` carries it."""
    return min(max(LOW_HZ, rate_hz / 10_000), rate_hz / 8), TOP_FRACTION * rate_hz


def _analytic_kernel(low: float, high: float) -> np.ndarray:
    """Complex taps, odd in number, that pass positive frequencies between two parts of the sample rate."""
    edge = min(low, (high - low) / 2)
    reach = int(TAPS_BY_WIDTH / edge / 2)
    if 2 * reach >= MAX_TAPS:
        raise CrankscopeError(
            "the band is too low or too narrow for this sample rate", "Give a higher or wider band"
        )
    high = min(high, 0.5 - edge / 2)
    tap = np.arange(-reach, reach + 1)
    window = np.kaiser(len(tap), KAISER_BETA)
    kernel = 2 * (high - low) * np.sinc((high - low) * tap) * np.exp(1j * np.pi * (high + low) * tap) * window
    return kernel - window * kernel.sum() / window.sum()  # no offset, however large, leaks through


@dataclass(frozen=True, eq=False)
class _Envelope:
    """`Samples` that are filtered as they are read, by overlap-save."""

    channel: Channel
    kernel: np.ndarray

    def __len__(self) -> int:
        return len(self.channel)

    def __getitem__(self, index: slice, /) -> np.ndarray:
        from scipy import fft

        start, stop, step = index.indices(len(self))
        if stop <= start:
            return np.empty(0, np.float32)
        overlap = len(self.kernel) - 1
        size = fft.next_fast_len(overlap + min(stop - start, max(8 * overlap, 4096)), real=True)
        hop = size - overlap
        frames = -(-(stop - start) // hop)
        samples = read_padded(self.channel, start - overlap // 2, start + frames * hop + overlap // 2)
        missing = ~np.isfinite(samples)
        if missing.all():
            return np.full(stop - start, np.nan, np.float32)[::step]
        if missing.any():
            samples = np.interp(np.arange(len(samples)), np.flatnonzero(~missing), samples[~missing])
        spectra = fft.rfft(sliding_window_view(samples.astype(np.float32), size)[::hop])
        real, imaginary = (
            fft.irfft(spectra * fft.rfft(taps.astype(np.float32), size), size)[:, overlap:]
            for taps in (self.kernel.real, self.kernel.imag)
        )
        magnitude = np.sqrt(real**2 + imaginary**2).ravel()[: stop - start]
        magnitude[missing[overlap // 2 :][: stop - start]] = np.nan
        return magnitude[::step]

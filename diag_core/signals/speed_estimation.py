"""An engine's speed in one short window of its sound, vibration or pressure, by the harmonic comb of `comb`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from diag_core.records.record import Channel
from diag_core.signals.comb import OVERSAMPLING, ChirpWindows, order_weights
from diag_core.signals.streams import Streams, moving_mean, read_evenly, window_streams

DEFAULT_RPM = (250.0, 12_000.0)
"""The speeds that are searched where the rig gives no ``rpm_range``."""
USUAL_RPM = (500.0, 6000.0)
"""Most engines run within these. Outside them the default search asks for stronger evidence."""
LOWEST_RATE_HZ = 200.0
"""A slower channel holds too few orders."""
STEADY_S = (1.1, 4.0)
"""The shortest and the longest stretch that `steady_speed` reads."""
STEADY_SCORE = 8.0
"""Noise and run-ups score under 5, and steady engines from 10 to 35."""
GLIDES = 0.08 * np.sinh(np.linspace(-2.2, 2.2, 11))
"""The accelerations of a single window: the relative fall of speed across it, times its length in seconds."""


@dataclass(frozen=True)
class WindowSettings:
    """For `estimate_speed`. The default model's stored features depend on these."""

    speed_step: float = 0.002
    """Between the speeds tried, in natural log. It moves the last order by about the width of a line."""
    range_margin: float = 1.05
    """How far beyond the given range the search goes, since a rig's range is nominal."""
    orders: int = 24
    """Higher orders are smeared by the variation from cycle to cycle."""
    between_weight: float = 0.35
    """Of an order between the firing orders. Such lines come only from differences between the cylinders."""
    usual_cylinders: tuple[int, ...] = (3, 4, 5, 6)
    """Tried where no rig gives the number: those of most road vehicles."""
    rare_speed_weight: float = 0.5
    """With no range given, a speed outside `USUAL_RPM` must fit twice as well, as it may be a subharmonic."""
    padding: int = 4
    """Of the FFT, so that the bin nearest to an order is on its line."""
    floor_hz: float = 16.0
    """The noise floor is averaged over this width, which is several lines at idle."""
    waveform_weight: float = 3.0
    """Against 1 for each envelope. The four envelopes largely repeat each other."""


WINDOW = WindowSettings()


@dataclass(frozen=True)
class SpeedEstimate:
    """The speed in one window."""

    cycle_hz: float
    """Cycles per second in the middle of the window."""
    cylinders: int
    glide: float
    """The relative fall of speed across the window."""
    score: float
    """How far the comb stands out, in standard deviations of the spectrum."""


def cycle_range_hz(rpm_range: tuple[float, float] | None = None, cycle_deg: float = 720) -> np.ndarray:
    """The lowest and the highest cycle rate of a range of speeds, by default `DEFAULT_RPM`."""
    return np.array(rpm_range or DEFAULT_RPM) * 6 / cycle_deg


def estimate_speed(
    streams: Streams, low_hz: float, high_hz: float, cylinders: Sequence[int] = (), *, steady: bool = False
) -> SpeedEstimate:
    """The speed and acceleration whose orders best fit the lines of one short window.

    There is always an answer, even for noise: `SpeedEstimate.score` says how good it is.

    Parameters
    ----------
    streams : Streams
        The window, from `window_streams`. One to four seconds work best.
    low_hz, high_hz : float
        The range of cycle rates to search.
    cylinders : sequence of int, optional
        The numbers of evenly firing cylinders to try. By default 3 to 6.
    steady : bool
        Try no acceleration, so that a changing speed gives a low score.

    Returns
    -------
    SpeedEstimate

    Examples
    --------
    >>> firing = np.sin(2 * np.pi * 28 * np.arange(16_000) / 8000) ** 63
    >>> noisy = firing + 0.05 * np.random.default_rng(0).normal(size=16_000)
    >>> round(estimate_speed(window_streams(noisy, 8000), 5, 10, [4]).cycle_hz, 1)
    7.0
    """
    points = streams.values.shape[1]
    window_s = points / streams.rate_hz
    size = WINDOW.padding * points
    bins_per_hz = size / streams.rate_hz
    floor_bins = int(WINDOW.floor_hz * bins_per_hz)
    glides = np.zeros(1) if steady else GLIDES / max(window_s, 1)
    signals = (
        streams.values if steady else scipy.fft.irfft(scipy.fft.rfft(streams.values), OVERSAMPLING * points)
    )
    # SciPy's are faster, but loading them would take longer than all the quality checks that ask for ``steady``.
    rfft, smooth = (np.fft.rfft, _local_mean) if steady else (scipy.fft.rfft, moving_mean)
    windows = ChirpWindows(
        signals, np.array([window_s / 2]), signals.shape[1] / window_s, window_s, points, size, rfft
    )
    floor = np.log(2) + smooth(np.log(windows.steady_power + 1e-12), floor_bins)
    shares = np.r_[WINDOW.waveform_weight, np.ones(len(signals) - 1)]
    lines = np.concatenate(windows.line_strength(-glides / window_s, floor, shares))
    lines -= smooth(lines, floor_bins)

    speeds_hz, prior = _speeds_to_try(low_hz, high_hz)
    counts = cylinders or WINDOW.usual_cylinders
    weights = np.array(
        [order_weights(np.arange(n) / n, WINDOW.orders, WINDOW.between_weight) for n in counts]
    )
    weights = (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)
    teeth = np.rint(np.outer(speeds_hz * bins_per_hz, np.arange(1, WINDOW.orders + 1))).astype(int)
    scores = np.pad(lines, ((0, 0), (0, 1))).take(teeth, axis=1, mode="clip") @ weights.T
    best = glide, speed, count = np.unravel_index((scores * prior[:, None]).argmax(), scores.shape)
    score = scores[best] / (lines[glide].std() + 1e-12)
    return SpeedEstimate(float(speeds_hz[speed]), counts[count], float(glides[glide]), float(score))


def steady_speed(
    channel: Channel, range_hz: Sequence[float], cylinders: Sequence[int]
) -> SpeedEstimate | None:
    """`estimate_speed` for the middle of a channel, or None unless it clearly holds one steady speed."""
    duration_s = channel.duration_s or 0
    if channel.rate_hz is None or channel.rate_hz < LOWEST_RATE_HZ or duration_s < STEADY_S[0]:
        return None
    start_s = channel.start_s + max(duration_s - STEADY_S[1], 0) / 2
    samples, _, rate_hz = read_evenly(channel, start_s, start_s + min(duration_s, STEADY_S[1]))
    samples = samples[: int(STEADY_S[1] * rate_hz)] - samples.mean()
    if samples.min() == samples.max():
        return None
    streams = window_streams((samples / np.abs(samples).max()).astype(np.float32), rate_hz)
    found = estimate_speed(streams, range_hz[0], range_hz[1], cylinders, steady=True)
    return found if found.score >= STEADY_SCORE else None


def _local_mean(values: np.ndarray, width: int) -> np.ndarray:
    """`moving_mean` along the last axis in plain NumPy."""
    half = width // 2
    sums = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(half + 1, half)], "symmetric").cumsum(-1, float)
    return ((sums[..., 2 * half + 1 :] - sums[..., : -2 * half - 1]) / (2 * half + 1)).astype(values.dtype)


def _speeds_to_try(low_hz: float, high_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Cycle rates that cover a range, and the weight of each one's score.

    A range as wide as the default one says nothing about the engine, so its ends count for less.
    """
    ends = np.array([low_hz / WINDOW.range_margin, high_hz * WINDOW.range_margin])
    unguided = high_hz / low_hz > 0.99 * DEFAULT_RPM[1] / DEFAULT_RPM[0]
    usual = ends * np.divide(USUAL_RPM, DEFAULT_RPM) if unguided else ends
    first, stop = np.ceil(np.log(ends / usual[0]) / WINDOW.speed_step)
    speeds_hz = usual[0] * np.exp(np.arange(first, stop) * WINDOW.speed_step)
    rare = (speeds_hz < usual[0]) | (speeds_hz > usual[1])
    return speeds_hz, np.where(rare, WINDOW.rare_speed_weight, 1).astype(np.float32)

"""Band-limited values of a channel at any times.

The kernel is a Kaiser-windowed sinc. Between two samples its output is a short polynomial in time (a
Farrow filter), so one matrix product gives every polynomial and each point costs a few look-ups.
"""

from bisect import bisect_left
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from diag_core.records.record import Channel, Samples

LOBES = 16
"""Zero crossings on each side of the kernel's centre."""
KAISER_BETA = 7.5
"""About 75 dB of rejection."""
TERMS = 5
"""Coefficients of each polynomial."""
CUTOFF = 0.94
"""The anti-alias filter's half-amplitude frequency, as a part of the output's Nyquist frequency."""
UNFILTERED_STEP = 1.05
"""Up to this many samples a point, nothing folds back further than the filter itself would let it."""
WIDTHS_AN_OCTAVE = 16
"""Anti-alias filters to choose from, for each doubling of the speed."""
CACHED_POINTS = 1 << 15
"""Points resampled at a time, so that the work stays in the processor's cache."""
SPANS_A_ROW = 16
"""Polynomials that one row of the matrix product yields."""


def subdivide(knots: np.ndarray, parts: int) -> np.ndarray:
    """(row, (knot - 1) * parts): even steps along the straight lines between ``knots`` (row, knot)."""
    lines = np.stack([knots[:, :-1].ravel(), (knots[:, 1:] - knots[:, :-1]).ravel()], axis=1)
    ramp = np.array([np.ones(parts), np.arange(parts) / parts])
    return (lines @ ramp).reshape(len(knots), (knots.shape[1] - 1) * parts)


def sample_at(channel: Channel, time_s: np.ndarray) -> np.ndarray:
    """The channel at ``time_s`` (row, point), each row rising, as float32 of the same shape."""
    return sample_between(channel, np.c_[time_s, time_s[:, -1]], 1)


def sample_between(channel: Channel, knot_s: np.ndarray, parts: int) -> np.ndarray:
    """The channel at the times ``subdivide(knot_s, parts)``, each row rising, as float32.

    Where a row's points lie further apart than the samples, what they cannot carry is filtered out
    first, row by row, so the filter follows the engine's speed.
    """
    if channel.time_s is not None:
        knot_s, parts = np.c_[subdivide(knot_s, parts), knot_s[:, -1]], 1
        knots = np.array([sample_positions(channel, row) for row in knot_s])
    else:
        knots = sample_positions(channel, knot_s)
    stride = max(1, knots.shape[1] // 32)
    step = np.diff(knots[:, ::stride]).max(axis=1) / (stride * parts)
    stretch = np.where(step > UNFILTERED_STEP, step / CUTOFF, 1)
    widths = np.rint(WIDTHS_AN_OCTAVE * np.log2(stretch)).astype(int)
    values = np.empty((len(knots), (knots.shape[1] - 1) * parts), np.float32)
    together = max(int(CACHED_POINTS / values.shape[1] / stretch.max()), 1)
    apart = (knots[1:, 0] != knots[:-1, -1]) | (np.diff(widths) != 0)
    for start, stop in pairwise([0, *(np.flatnonzero(apart) + 1), len(knots)]):
        for first in range(start, stop, together):
            rows = slice(first, min(first + together, stop))
            _interpolate(channel, knots[rows], parts, int(widths[first]), values[rows])
    return values


def sample_positions(channel: Channel, time_s: np.ndarray) -> np.ndarray:
    """The fractional sample numbers at times on the record's clock."""
    if channel.time_s is None:
        position = time_s - channel.start_s
        position *= channel.require_rate_hz()
        return position
    first = max(search_time(channel.time_s, time_s.min()) - 1, 0)
    known_s = channel.time_s[first : search_time(channel.time_s, time_s.max()) + 1]
    return np.interp(time_s, known_s, first + np.arange(len(known_s)))


def search_time(times: Samples, time_s: float) -> int:
    """The first of the rising ``times`` that is not before ``time_s``, found without reading them all."""
    return bisect_left(range(len(times)), time_s, key=lambda index: times[index : index + 1][0])


def _interpolate(channel: Channel, knots: np.ndarray, parts: int, width: int, out: np.ndarray) -> None:
    """Fill ``out`` with the channel between rows of ``knots``, which are sample numbers that follow on."""
    bank, hop, reach = _filter_bank(width)
    first = int(knots[0, 0] // hop) * hop
    rows = int((knots[-1, -1] - first) // (hop * SPANS_A_ROW)) + 1
    samples = read_padded(channel, first - reach, first + rows * hop * SPANS_A_ROW + reach + 1)
    position = subdivide((knots - first) / hop, parts)
    known = np.isfinite(samples)
    unknown = None if known.all() else ~known[np.rint(position * hop).astype(np.intp) + reach]
    if unknown is not None:
        samples = (
            np.interp(np.arange(len(known)), np.flatnonzero(known), samples[known]) if known.any() else known
        )
    frames = sliding_window_view(samples, len(bank))[:: hop * SPANS_A_ROW]
    polynomials = (np.ascontiguousarray(frames, np.float32) @ bank).ravel()
    whole = np.floor(position)
    fraction = np.subtract(position, whole, out=position).astype(np.float32)
    start = np.multiply(whole, TERMS, out=whole).astype(np.intp)
    # Every index is in range; of the modes that need no check, "wrap" is the fastest.
    polynomials.take(start, mode="wrap", out=out)
    for term in range(1, TERMS):
        out *= fraction
        out += polynomials[term:].take(start, mode="wrap")
    if unknown is not None:
        out[unknown] = np.nan


def read_padded(channel: Channel, start: int, stop: int) -> np.ndarray:
    """Samples ``start`` to ``stop``, with the first and last held beyond the channel's ends."""
    if start >= 0 and stop <= len(channel):
        return channel.read(start, stop)
    index = np.arange(start, stop).clip(0, len(channel) - 1)
    return channel.read(int(index[0]), int(index[-1]) + 1)[index - index[0]]


@lru_cache(maxsize=64)
def _filter_bank(width: int) -> tuple[np.ndarray, int, int]:
    """The matrix (sample, span × term) from a frame of samples to polynomials, highest power first; the
    samples in a span; and the samples that the kernel reaches to either side."""
    stretch = 2 ** (width / WIDTHS_AN_OCTAVE)
    hop, reach = int(stretch), int(np.ceil(LOBES * stretch))
    nodes = (1 - np.cos(np.linspace(0, np.pi, TERMS))) / 2
    lobe = (np.arange(-reach, reach + hop + 1) - hop * nodes[:, None]) / stretch
    window = np.i0(KAISER_BETA * np.sqrt(np.clip(1 - (lobe / LOBES) ** 2, 0, None))) - 1
    kernels = np.sinc(lobe) * window
    coefficients = np.linalg.solve(np.vander(nodes), kernels / kernels.sum(axis=1, keepdims=True))
    taps = coefficients.shape[1]
    bank = np.zeros((taps + hop * (SPANS_A_ROW - 1), SPANS_A_ROW, TERMS), np.float32)
    for span in range(SPANS_A_ROW):
        bank[span * hop : span * hop + taps, span] = coefficients.T
    return bank.reshape(len(bank), -1), hop, reach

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
TERMS = 6
"""Coefficients of each polynomial."""
CUTOFF = 0.92
"""The anti-alias filter's half-amplitude frequency, as a part of the output's Nyquist frequency."""
WIDTHS_AN_OCTAVE = 16
SPANS_A_ROW = 16
"""Polynomials that one row of the matrix product yields."""


def sample_at(channel: Channel, time_s: np.ndarray) -> np.ndarray:
    """The channel at ``time_s`` (row, point), each row rising, as float32 of the same shape.

    Where a row's points lie further apart than the samples, what they cannot carry is filtered out
    first, row by row, so the filter follows the engine's speed.
    """
    position = sample_positions(channel, time_s)
    points = position.shape[1]
    stride = max(1, points // 32)
    step = np.diff(position[:, ::stride]).max(axis=1, initial=0) / stride
    widths = np.ceil(WIDTHS_AN_OCTAVE * np.log2(np.maximum(step / CUTOFF, 1))).astype(int)
    apart = np.abs(position[1:, 0] - position[:-1, -1]) > points * step[1:]
    cuts = [0, *(np.flatnonzero(apart | (np.diff(widths) != 0)) + 1), len(position)]
    values = np.empty(position.shape, np.float32)
    for first, last in pairwise(cuts):
        _interpolate(channel, position[first:last], int(widths[first]), values[first:last])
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


def _interpolate(channel: Channel, position: np.ndarray, width: int, out: np.ndarray) -> None:
    """Fill ``out`` with the channel at ``position``, which is overwritten."""
    bank, hop, reach = _filter_bank(width)
    first = int(position[:, 0].min() // hop) * hop
    rows = int((position[:, -1].max() - first) // (hop * SPANS_A_ROW)) + 1
    samples = read_padded(channel, first - reach, first + rows * hop * SPANS_A_ROW + reach + 1)
    position -= first
    missing = ~np.isfinite(samples)
    unknown = missing[np.rint(position).astype(np.intp) + reach] if missing.any() else None
    if unknown is not None and not missing.all():
        samples = np.interp(np.arange(len(samples)), np.flatnonzero(~missing), samples[~missing])
    frames = sliding_window_view(samples, bank.shape[1])[:: hop * SPANS_A_ROW]
    polynomials = (np.ascontiguousarray(frames, np.float32) @ bank).reshape(TERMS, -1)
    if hop > 1:
        position /= hop
    whole = np.floor(position)
    span = whole.astype(np.intp)
    position -= whole
    fraction = position.astype(np.float32)
    polynomials[0].take(span, mode="clip", out=out)
    for coefficient in polynomials[1:]:
        out *= fraction
        out += coefficient.take(span, mode="clip")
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
    """The matrix (term, sample, span) from a frame of samples to polynomials, highest power first; the
    samples in a span; and the samples that the kernel reaches to either side."""
    stretch = 2 ** (width / WIDTHS_AN_OCTAVE)
    hop, reach = int(stretch), int(np.ceil(LOBES * stretch))
    nodes = (1 - np.cos(np.linspace(0, np.pi, TERMS))) / 2
    lobe = (np.arange(-reach, reach + hop + 1) - hop * nodes[:, None]) / stretch
    window = np.i0(KAISER_BETA * np.sqrt(np.clip(1 - (lobe / LOBES) ** 2, 0, None))) - 1
    kernels = np.sinc(lobe) * window
    coefficients = np.linalg.solve(np.vander(nodes), kernels / kernels.sum(axis=1, keepdims=True))
    taps = coefficients.shape[1]
    bank = np.zeros((TERMS, taps + hop * (SPANS_A_ROW - 1), SPANS_A_ROW), np.float32)
    for span in range(SPANS_A_ROW):
        bank[:, span * hop : span * hop + taps, span] = coefficients
    return bank, hop, reach

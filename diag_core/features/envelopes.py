"""Band envelopes, the default model's features where TDC is known: each band's power over crank angle.

Envelopes ignore the phase of the ringing, which changes whenever a sensor is remounted. Bands are fixed in
hertz, as resonances are, and levels are relative to the cycle's own.
"""

from itertools import pairwise

import numpy as np

from diag_core.signals.envelope import squared_envelope

TOP_HZ = 20_000.0
"""The highest frequency used, where the sample rate allows. Microphones and most accelerometers end here."""
EDGES = (0.06, 0.15, 0.35, 1.0)
"""The band edges, as fractions of the highest frequency. A narrower band holds so few modes that they beat."""
BANDS, CELLS, SPECTRUM = len(EDGES) - 1, 360, 24
"""A cell is 2° of a four-stroke cycle. The spectrum's bands are about a third of an octave wide."""
PATTERN = BANDS * CELLS
"""The features are `PATTERN` values of (band, cell), then `SPECTRUM` levels, all in natural logs of power."""
LOWEST = 1 / 400
"""Where the spectrum starts, as a fraction of the highest frequency."""
FLOOR = 0.3
"""This fraction of a band's median power is added before the log, so that a chance dip cannot dominate."""
SPEED_STEP = 0.02
"""Cycles whose speeds agree to about this fraction are filtered together."""
_AT_ONCE = 32


def envelope_features(signals: np.ndarray, cycle_hz: np.ndarray, top_hz: float) -> np.ndarray:
    """(cycle, sensor, feature) of ``signals`` (cycle, sensor, point). A flat row gives zeros."""
    from scipy import fft

    found = np.empty((*signals.shape[:2], PATTERN + SPECTRUM), np.float32)
    steps = np.rint(np.log(cycle_hz) / SPEED_STEP)
    for step in np.unique(steps):
        alike, top_order = np.flatnonzero(steps == step), top_hz / np.exp(step * SPEED_STEP)
        for rows in np.split(alike, range(_AT_ONCE, len(alike), _AT_ONCE)):
            spectra = fft.rfft(unit_variance(signals[rows]), norm="ortho")
            bands = [
                _log_envelope(spectra, low * top_order, high * top_order) for low, high in pairwise(EDGES)
            ]
            found[rows] = np.concatenate([*bands, _log_spectrum(spectra, top_order)], axis=-1)
    return found


def unit_variance(signals: np.ndarray) -> np.ndarray:
    """Each row with no offset and a variance of 1, as float32. A flat one becomes zeros."""
    centred = signals - signals.mean(axis=-1, keepdims=True)
    spread = centred.std(axis=-1, keepdims=True)
    alive = np.ptp(signals, axis=-1, keepdims=True) > 0
    return (centred * alive / np.where(spread > 0, spread, 1)).astype(np.float32, copy=False)


def _log_envelope(spectra: np.ndarray, low: float, high: float) -> np.ndarray:
    """(..., cell) of the band between two orders of the cycle. Its edges are soft, so that onsets stay sharp."""
    from scipy import fft, ndimage

    away = np.abs(np.log(np.maximum(np.arange(spectra.shape[-1]), 0.01) / np.sqrt(low * high)))
    gain = np.sin(np.pi / 2 * np.clip(2 - away / np.log(high / low) / 0.35, 0, 1), dtype=np.float32)
    orders = np.flatnonzero(gain)
    a_cell = max(2, -(-2 * len(orders) // CELLS))
    points = a_cell * CELLS
    power = squared_envelope(spectra[..., orders] * (gain[orders] / points), points, ifft=fft.ifft)
    power = ndimage.uniform_filter1d(power, a_cell, mode="wrap")
    power = np.maximum(power, 0).reshape(*power.shape[:-1], CELLS, a_cell) @ np.ones(a_cell, np.float32)
    return _relative_log(power + FLOOR * np.median(power, axis=-1, keepdims=True))


def _log_spectrum(spectra: np.ndarray, top_order: float) -> np.ndarray:
    """(..., band): the mean power between frequencies that rise in equal ratios."""
    edges = (
        np.geomspace(LOWEST * top_order, top_order, SPECTRUM + 1).astype(int).clip(1, spectra.shape[-1] - 1)
    )
    power = np.add.reduceat(spectra.real**2 + spectra.imag**2, edges, axis=-1)[..., :-1]
    return _relative_log(power / np.maximum(np.diff(edges), 1))


def _relative_log(power: np.ndarray) -> np.ndarray:
    level = np.log(power + 1e-12)
    return level - level.mean(axis=-1, keepdims=True)

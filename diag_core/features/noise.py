"""White noise at a stated signal-to-noise ratio."""

from collections.abc import Mapping

import numpy as np

from diag_core.features.row_store import Rows, chunk_slices, chunks_of, collect
from diag_core.features.spec import InputSpec

Snr = float | Mapping[str, float] | None
"""In dB: one for all sensors, one for each role that is named, or None for no noise."""

AUGMENT_SNR_DB = (10.0, 30.0)
"""The range of a noisy copy's SNR. The BiGRUT paper gives none, so this is our choice."""


def add_noise(signals: np.ndarray, snr_db: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """``signals`` (window, sensor, sample) with independent noise for each window and sensor.

    ``snr_db`` broadcasts to (window, sensor, 1). The signal's power is the window's own, without its offset.
    """
    spread = signals.std(axis=-1, keepdims=True) * 10 ** (-snr_db / 20)
    return signals + spread.astype(np.float32) * generator.standard_normal(signals.shape, np.float32)


def with_noise(signals: Rows, snr: Snr, spec: InputSpec, generator: np.random.Generator) -> Rows:
    """`add_noise`, with each of the sensors of ``spec`` at the level that ``snr`` gives its role."""
    if snr is None:
        return signals
    levels = [snr.get(sensor.role, np.inf) if isinstance(snr, Mapping) else snr for sensor in spec.sensors]
    return collect(
        add_noise(chunk, np.array(levels, float)[:, None], generator) for chunk in chunks_of(signals)
    )


def noisy_copies(signals: Rows, generator: np.random.Generator) -> Rows:
    """A copy of each window, at its own random SNR."""
    levels = generator.uniform(*AUGMENT_SNR_DB, (len(signals), 1, 1))
    return collect(add_noise(signals[part], levels[part], generator) for part in chunk_slices(signals))

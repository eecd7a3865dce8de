"""The shift that lays one mean cycle on another."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from diag_core.engine import Engine

BLUR_DEG = 3.0
"""Events move this much with load, speed and wear, so finer detail is not compared."""
LEAST_LIKENESS = 0.5
MARGIN = 1.5
"""How many times worse any other cylinder must fit."""


@dataclass(frozen=True)
class Match:
    """How one mean cycle fits another. Likeness is a correlation coefficient."""

    turns: float
    """What to add to the first one's phase, in cycles."""
    likeness: float
    rival: float
    """The likeness at the best shift that is at least half a firing interval away."""

    @property
    def similar(self) -> bool:
        return self.likeness >= LEAST_LIKENESS

    @property
    def certain(self) -> bool:
        return self.similar and 1 - self.rival > MARGIN * (1 - self.likeness) + 0.03


def match_cycles(moving: np.ndarray, fixed: np.ndarray, engine: Engine) -> Match:
    """Match two sets of mean envelopes, each (band, point) over one cycle."""
    points = moving.shape[1]
    spectra = fft.rfft([moving, fixed])
    spectra *= np.exp(-0.5 * (2 * np.pi * np.arange(spectra.shape[-1]) * BLUR_DEG / engine.cycle_deg) ** 2)
    spectra[..., 0] = 0
    scale = np.sqrt(np.prod(np.sum(np.abs(spectra) ** 2, axis=(1, 2)))) + 1e-30
    likeness = fft.irfft((spectra[0].conj() * spectra[1]).sum(axis=0), 8 * points) * 4 * points / scale
    best = int(likeness.argmax())
    far = np.abs(fft.fftfreq(len(likeness))) >= 0.5 / max(engine.cylinders, 4)
    return Match(best / len(likeness), float(likeness[best]), float(np.roll(likeness, -best)[far].max()))

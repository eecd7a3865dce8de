"""A quick reading of how often a steady engine's signal repeats."""

from dataclasses import dataclass

import numpy as np

from diag_core.quality.lines import all_spacings_hz, comb_scores, envelope_spectrum, low_spectrum, stretches
from diag_core.records import Channel

MIN_SECONDS = 1.1
MIN_COMB_SCORE = 8
"""Noise and run-ups score under 4, and steady engines from 8 to 20."""


@dataclass(frozen=True)
class Repetition:
    """A signal repeats at ``rate_hz``, and its envelope is strongest at a ``multiple`` of that."""

    rate_hz: float
    multiple: int


def repetition(channel: Channel) -> Repetition | None:
    """How often the middle of a channel repeats, if it clearly does. That is once a cycle, unless the
    cylinders are so alike that it is once a revolution or once a firing."""
    for _, values, rate_hz in stretches(channel, MIN_SECONDS, 1):
        envelope = envelope_spectrum(values, rate_hz)
        spacings_hz = all_spacings_hz(envelope)
        scores = comb_scores([low_spectrum(values, rate_hz), envelope], spacings_hz)
        if scores.max() >= MIN_COMB_SCORE:
            best_hz = float(spacings_hz[scores.argmax()])
            teeth_hz = np.arange(best_hz, envelope.top_hz, best_hz)
            strongest = np.argmax([envelope.power[envelope.peak(hz)[1]] for hz in teeth_hz])
            return Repetition(best_hz, int(strongest) + 1)
    return None

"""Mains hum, told apart from an engine that happens to turn or fire at 50 or 60 Hz."""

from dataclasses import replace

import numpy as np

from diag_core.engine import Engine
from diag_core.quality.findings import Finding, Place, finding_at
from diag_core.quality.lines import (
    LowSpectrum,
    all_spacings_hz,
    comb_scores,
    envelope_spectrum,
    low_spectrum,
    stretches,
)
from diag_core.records import Channel

MAINS_HZ = (50, 60)
MAINS_TOLERANCE_HZ = 0.15
MIN_PROMINENCE = 30
MIN_SHARE = 0.01
"""Hum is reported from this part of a channel's power."""
MIN_SECONDS = 0.4
MULTIPLES = np.arange(16, 0, -1)
"""What multiple of the cycle frequency a mains frequency can be: 16 is 60 Hz at 450 rpm."""
MIN_COMB_SCORE = 2.5


def mains_hum(channel: Channel, engine: Engine | None) -> list[Finding]:
    """A finding where a steady line at a mains frequency is not the engine's, in up to three stretches."""
    heard, tried = [], 0
    for start, values, rate_hz in stretches(channel, MIN_SECONDS, 3):
        tried += 1
        spectrum = low_spectrum(values, rate_hz)
        for mains_hz in MAINS_HZ:
            line_hz, at = spectrum.peak(mains_hz)
            if abs(line_hz - mains_hz) > MAINS_TOLERANCE_HZ or spectrum.prominence[at] < MIN_PROMINENCE:
                continue
            share = spectrum.power[at] / (float(values.var()) + 1e-50)
            if share < MIN_SHARE:
                continue
            if not _is_engine(line_hz, spectrum, envelope_spectrum(values, rate_hz), engine):
                heard.append((start, start + len(values), mains_hz, min(share, 1)))
    if not heard:
        return []
    start, stop = (0, len(channel)) if len(heard) >= tried else (heard[0][0], heard[-1][1])
    *_, mains_hz, share = max(heard, key=lambda found: found[-1])
    place = Place(start, stop, stop - start)
    return [finding_at("mains_hum", channel, place, mains_hz=mains_hz, share=float(share))]


def _is_engine(line_hz: float, spectrum: LowSpectrum, envelope: LowSpectrum, engine: Engine | None) -> bool:
    """Whether the engine runs at a speed that puts one of its own strong lines at ``line_hz``."""

    def power(multiple: float) -> float:
        """Of the line at a multiple of this one; 0 where there is none."""
        at = spectrum.peak(multiple * line_hz)[1]
        return spectrum.power[at] * (spectrum.prominence[at] > MIN_PROMINENCE)

    # Hum has multiples too, so in the signal only the lines between them are evidence of an engine.
    order = np.arange(len(spectrum.power)) * spectrum.step_hz / line_hz
    is_multiple = np.abs(order - np.round(order)) * line_hz < 2 * spectrum.resolution_hz
    between = replace(spectrum, prominence=np.where(is_multiple, 1, spectrum.prominence))
    for spectra in ([between, envelope], [envelope]):
        tied = comb_scores(spectra, line_hz / MULTIPLES)
        free = comb_scores(spectra, all_spacings_hz(spectrum)).max()
        if tied.max() >= max(MIN_COMB_SCORE, (0.75 if len(spectra) > 1 else 0.9) * free):
            break
    else:
        # Evenly firing cylinders leave only the firing frequency and its multiples. Hum's are mostly odd.
        return free < 2 * MIN_COMB_SCORE and power(2) > max(power(3), 0.01 * power(1))
    multiple = int(MULTIPLES[tied.argmax()])
    if multiple <= 4 or multiple % (max(engine.cylinders, 2) if engine else 2) == 0:
        return True
    # Any other order stands little above the ones around it.
    beside = sorted(power(1 + step / multiple) for step in (-2, -1, 1, 2))
    return power(1) < 30 * beside[-2] or (engine is None and power(2) > 0.1 * power(1))

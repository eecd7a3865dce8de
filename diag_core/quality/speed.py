"""A quick reading of a steady engine's speed, to catch a sample rate that cannot be right."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine
from diag_core.quality.finding import Finding
from diag_core.quality.lines import all_spacings_hz, comb_scores, envelope_spectrum, low_spectrum
from diag_core.quality.reading import excerpts
from diag_core.records import Channel, Record

MARGIN = 1.15
"""How far outside ``rpm_range`` a speed must be."""
MIN_SECONDS, EXCERPT_S, MAX_EXCERPT = 1.5, 4.0, 2**22
TOP_HZ = 320.0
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
    rate_hz = channel.rate_hz
    if not rate_hz or rate_hz < TOP_HZ or len(channel) < MIN_SECONDS * rate_hz:
        return None
    for _, values in excerpts(channel, min(int(EXCERPT_S * rate_hz), MAX_EXCERPT), 1):
        envelope = envelope_spectrum(values, rate_hz, TOP_HZ)
        spacings_hz = all_spacings_hz(envelope)
        scores = comb_scores([low_spectrum(values, rate_hz, TOP_HZ), envelope], spacings_hz)
        if scores.max() >= MIN_COMB_SCORE:
            best_hz = float(spacings_hz[scores.argmax()])
            teeth_hz = np.arange(best_hz, envelope.top_hz, best_hz)
            strongest = np.argmax([envelope.power[envelope.peak(hz)[1]] for hz in teeth_hz])
            return Repetition(best_hz, int(strongest) + 1)
    return None


def contradicted_rate(record: Record) -> list[Finding]:
    """A finding where, at the record's sample rate, the engine would run outside its ``rpm_range``."""
    if record.rig is None or record.engine.rpm_range is None:
        return []
    low, high = record.engine.rpm_range
    for channel in record.with_role("pressure", "vibration", "sound")[:2]:
        rpm = _repeating_rpm(channel, record.engine, high)
        if rpm is None or channel.rate_hz is None:
            continue
        if low / MARGIN <= rpm <= high * MARGIN:
            return []
        message = (
            f"At a sample rate of {channel.rate_hz:,.10g} Hz, channel '{channel.key}' shows the engine at "
            f"about {rpm:,.0f} rpm, outside its rpm_range of {low:,.0f} to {high:,.0f}. If the rate is wrong, "
            f"give rate_hz at the top of the rig file; else correct rpm_range."
        )
        return [Finding("rate", channel.key, message)]
    return []


def _repeating_rpm(channel: Channel, engine: Engine, highest_rpm: float) -> float | None:
    """The speed that a channel repeats at, or None where an evenly firing engine in range would do the same."""
    found = repetition(channel)
    if found is None:
        return None
    rpm = found.rate_hz * engine.cycle_deg / 6
    is_cycle = channel.role == "pressure" or found.multiple == engine.cylinders != 2
    return rpm if is_cycle or not 1 < rpm / highest_rpm / MARGIN <= max(engine.cylinders, 2) else None

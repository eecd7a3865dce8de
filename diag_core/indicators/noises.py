"""Noises that ordinary engines do not make: a tick once a cycle, a knock once a revolution, and a stray tone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.indicators.steady_running import acoustic_channels, clean_samples, excerpts, microphones
from diag_core.signals import Cycles
from diag_core.signals.cylinder_patterns import Impact, band_powers, lone_impact
from diag_core.signals.tones import Tone, stray_tone

T = TypeVar("T")
LOWEST_RATE_HZ = 4000.0
LASTING = 0.25
"""The part of a record's excerpts that a noise must be heard in, so that a dropped spanner does not count."""

TICK = Indicator("tick_db", "Impact once a cycle, over all others", "dB", "health", "higher", 1.5, (1, 5))
KNOCK = Indicator(
    "knock_db", "Impact once a revolution, over all others", "dB", "health", "higher", 1.5, (-0.5, 2.5)
)
TONE = Indicator(
    "tone_db", "Prominence of a tone that is no engine order", "dB", "health", "higher", 1.0, (2, 7.5)
)


@dataclass(frozen=True, eq=False)
class Heard(Generic[T]):
    """What one channel holds in one excerpt."""

    channel: str
    cycles: Cycles
    what: T


def mean_envelopes(subject: Subject) -> list[Heard[np.ndarray]]:
    """`band_powers` for each excerpt of each sound or vibration channel."""
    channels = [c for c in acoustic_channels(subject) if c.require_rate_hz() >= LOWEST_RATE_HZ]
    if not channels:
        raise _too_slow()
    return [
        Heard(channel.key, cycles, band_powers(cycles, *clean_samples(cycles, channel)))
        for channel in channels
        for cycles in subject.analysis(excerpts)
    ]


def tick(subject: Subject) -> Heard[Impact]:
    return _impact(subject, 1)


def knock(subject: Subject) -> Heard[Impact]:
    return _impact(subject, 2)


def _impact(subject: Subject, repeats: int) -> Heard[Impact]:
    channels = acoustic_channels(subject)
    engine = subject.cycles.engine
    if engine.strokes == 2 and repeats == 2:
        raise MissingSettingError("a two-stroke's cycle is one revolution", "See the check for a tick")
    if engine.cylinders <= repeats:
        raise MissingSettingError(
            "with so few cylinders, ordinary combustion is such an impact", "Compare with an earlier record"
        )
    # An accelerometer hears the cylinder that it sits on far above the rest, so a microphone is the better judge.
    keys = [channel.key for channel in channels if channel.role == channels[0].role]
    found = [
        Heard(
            one.channel,
            one.cycles,
            lone_impact(one.what, one.cycles.mean_rpm * 6 / engine.cycle_deg, repeats),
        )
        for one in subject.analysis(mean_envelopes)
        if one.channel in keys
    ]
    if not found:
        raise _too_slow()
    return _lasting(found, lambda impact: impact.score_db)


def tone(subject: Subject) -> Heard[Tone]:
    channels = [c for c in microphones(subject) if c.require_rate_hz() >= LOWEST_RATE_HZ]
    if not channels:
        raise _too_slow()
    found = [
        Heard(channels[0].key, cycles, stray_tone(cycles, channels[0]))
        for cycles in subject.analysis(excerpts)
    ]
    return _lasting(found, lambda tone: tone.prominence_db)


def _lasting(found: Sequence[Heard[T]], size: Callable[[T], float]) -> Heard[T]:
    """The one that `LASTING` of them are greater than."""
    return sorted(found, key=lambda one: -size(one.what))[int(LASTING * len(found))]


def _too_slow() -> CrankscopeError:
    return MissingSettingError("the sample rate is too low for impacts and tones", "Record at 16 kHz or more")


@measures(TICK)
def measure_tick(subject: Subject) -> Iterator[Reading]:
    yield Reading(TICK.key, subject.analysis(tick).what.excess_db)


@measures(KNOCK)
def measure_knock(subject: Subject) -> Iterator[Reading]:
    yield Reading(KNOCK.key, subject.analysis(knock).what.excess_db)


@measures(TONE)
def measure_tone(subject: Subject) -> Iterator[Reading]:
    yield Reading(TONE.key, subject.analysis(tone).what.prominence_db)

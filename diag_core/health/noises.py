"""A tick once a cycle, a knock once a revolution, and a tone that is no engine order."""

from contextlib import suppress
from typing import Literal

import numpy as np

from diag_core.engine.timing import EVENT_NAMES, event_schedule
from diag_core.errors import CrankscopeError
from diag_core.health.registry import Finding, Outcome, Picture, Series, checks
from diag_core.indicators import Subject
from diag_core.indicators.noises import KNOCK, TICK, TONE, Heard, knock, tick, tone
from diag_core.signals import Cycles
from diag_core.signals.cylinder_patterns import POINTS, Impact
from diag_core.signals.tones import SQUEAL_HZ

IMPACT_LIMIT_DB = 6.0
"""Four times the power of any other impact in the cycle."""
CONTACT_DB = 6.0
"""Added for an accelerometer, which hears the cylinder that it sits on that much above the next."""
TONE_LIMIT_DB = 10.0
"""ECMA-418-1 calls a tone prominent from 8 or 9 dB, and from somewhat more below 1 kHz."""
AT_EVENT_DEG = 25.0
"""A wide clearance seats a valve early, and sound arrives late."""


@checks("Tick once a cycle", "tick")
def check_tick(subject: Subject) -> Outcome:
    heard = subject.analysis(tick)
    advice = (
        "That is the rate of the valve train: look for a wide valve clearance, a soft lifter or a leaking exhaust "
        "manifold. An injector next to the microphone ticks so too."
    )
    return _impact_outcome(subject, heard, "tick", advice)


@checks("Knock once a revolution", "knock")
def check_knock(subject: Subject) -> Outcome:
    advice = "That is the rate of the crank: look for a worn big-end bearing, piston slap or a loose pulley."
    return _impact_outcome(subject, subject.analysis(knock), "knock", advice)


def _impact_outcome(
    subject: Subject, heard: Heard[Impact], kind: Literal["tick", "knock"], advice: str
) -> Outcome:
    impact, cycles = heard.what, heard.cycles
    cycle_deg = cycles.engine.cycle_deg
    indicator, period, period_deg = (
        (TICK, "cycle", cycle_deg) if kind == "tick" else (KNOCK, "revolution", 360)
    )
    limit_db = (
        IMPACT_LIMIT_DB
        + impact.allowance_db
        + CONTACT_DB * (cycles.record.channel(heard.channel).role == "vibration")
    )
    summary = (
        f"The loudest impact that comes once a {period} is {impact.excess_db:+.1f} dB against all others. "
        f"The limit is {limit_db:+g} dB."
    )
    findings = []
    if impact.excess_db > limit_db and _is_chirp(subject, impact):
        summary += " It is the chirp that the check for tones found."
    elif impact.excess_db > limit_db:
        angle_deg = impact.turns * cycle_deg % period_deg
        place, cylinder = _place(cycles, angle_deg, kind)
        message = (
            f"Something {kind}s once a {period}, {cycles.mean_rpm * 6 / period_deg:.1f} times a second, {place}, "
            f"and {impact.excess_db:.0f} dB louder than any other impact. {advice}"
        )
        values = {indicator.key: impact.excess_db, "angle_deg": angle_deg, "absolute": cycles.absolute}
        findings.append(Finding(kind, "notice", message, values | {"channel": heard.channel}, cylinder))
    name = f"{impact.band_hz[0] / 1000:g} to {impact.band_hz[1] / 1000:g} kHz"
    series = Series(name, np.arange(POINTS) * cycle_deg / POINTS, impact.level_db, stands_out=bool(findings))
    return Outcome(
        summary, tuple(findings), (Picture("", "Level over the background (dB)", (series,), in_angle=True),)
    )


def _is_chirp(subject: Subject, impact: Impact) -> bool:
    """A belt that chirps once in each of its turns can drown the engine, and be taken for its cycle."""
    with suppress(CrankscopeError):
        found = subject.analysis(tone).what
        return found.prominence_db > TONE_LIMIT_DB and impact.band_hz[0] < found.hz < impact.band_hz[1]
    return False


def _place(cycles: Cycles, angle_deg: float, kind: str) -> tuple[str, int | None]:
    """Where an impact comes, in words, and its cylinder if only one valve seats there."""
    if not cycles.absolute:
        return f"at {angle_deg:.0f}° of the cycle (TDC is not known)", None
    cycle_deg = cycles.engine.cycle_deg
    seatings = [
        event
        for event in event_schedule(cycles.engine)
        if kind == "tick"
        and event.name in ("IVS", "EVS")
        and (angle_deg - event.angle_deg + AT_EVENT_DEG) % cycle_deg < 2 * AT_EVENT_DEG
    ]
    near = " or ".join(f"cylinder {event.cylinder}'s {EVENT_NAMES[event.name]}" for event in seatings)
    cylinder = seatings[0].cylinder if len(seatings) == 1 else None
    return f"at {angle_deg:.0f}°" + f", near {near}" * bool(near), cylinder


@checks("Tones that are no engine order", "tone")
def check_tones(subject: Subject) -> Outcome:
    heard = subject.analysis(tone)
    found, findings = heard.what, []
    if found.prominence_db > TONE_LIMIT_DB:
        what, advice = (
            ("squeal", "Look for a slipping, worn or misaligned belt, a dry pulley bearing, or an air leak.")
            if found.hz > SQUEAL_HZ
            else (
                "whine",
                "Look at what the belt drives: the alternator, the steering pump and the water pump.",
            )
        )
        message = (
            f"A {what} at {found.hz:.0f} Hz, {found.crank_ratio:.1f} times the crank's speed, stands "
            f"{found.prominence_db:.0f} dB above the sound around it. {advice}"
        )
        values = {TONE.key: found.prominence_db, "frequency_hz": found.hz, "crank_ratio": found.crank_ratio}
        findings.append(Finding("tone", "notice", message, values | {"channel": heard.channel}))
    series = Series("Without the engine's orders", found.band_hz, found.band_db, stands_out=bool(findings))
    return Outcome(
        f"The most prominent is {found.prominence_db:.1f} dB, at {found.hz:.0f} Hz. The limit is {TONE_LIMIT_DB:g} dB.",
        tuple(findings),
        (Picture("Frequency (Hz)", "Prominence (dB)", (series,), TONE.ordinary, TONE_LIMIT_DB),),
    )

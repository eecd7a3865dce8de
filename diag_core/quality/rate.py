"""A sample rate at which the engine would run outside its speed range."""

from diag_core.engine import Engine
from diag_core.quality.findings import Finding
from diag_core.quality.repetition import repetition
from diag_core.quality.wheels import pattern_of
from diag_core.records import Channel, Record

MARGIN = 1.15
"""How far outside ``rpm_range`` a speed must be."""


def contradicted_rate(record: Record) -> list[Finding]:
    """A finding where, at the record's sample rate, the engine would run outside its ``rpm_range``."""
    if record.rig is None or record.engine.rpm_range is None:
        return []
    low, high = record.engine.rpm_range
    cranks = sorted(record.with_role("crank"), key=lambda channel: (channel.spec and channel.spec.teeth) or 0)
    for channel in cranks or record.with_role("pressure", "vibration", "sound")[:2]:
        if channel.rate_hz is None:
            continue
        rpm = _crank_rpm(channel) if cranks else _repeating_rpm(channel, record.engine, high)
        if rpm is None:
            continue
        if low / MARGIN <= rpm <= high * MARGIN:
            return []
        message = (
            f"At a sample rate of {channel.rate_hz:,.10g} Hz, channel '{channel.key}' shows the engine at "
            f"about {rpm:,.0f} rpm, outside its rpm_range of {low:,.0f} to {high:,.0f}. If the rate is wrong, "
            f"give rate_hz at the top of the rig file; else correct rpm_range{' or teeth' if cranks else ''}."
        )
        return [Finding("rate", channel.key, message)]
    return []


def _crank_rpm(channel: Channel) -> float | None:
    guess = pattern_of(channel)
    teeth = channel.spec and channel.spec.teeth
    return 60 * guess.pulse_rate_hz / teeth if guess and teeth else None


def _repeating_rpm(channel: Channel, engine: Engine, highest_rpm: float) -> float | None:
    """The speed that a channel repeats at, or None where an evenly firing engine in range would do the same."""
    found = repetition(channel)
    if found is None:
        return None
    rpm = found.rate_hz * engine.cycle_deg / 6
    is_cycle = channel.role == "pressure" or found.multiple == engine.cylinders != 2
    return rpm if is_cycle or not 1 < rpm / highest_rpm / MARGIN <= max(engine.cylinders, 2) else None

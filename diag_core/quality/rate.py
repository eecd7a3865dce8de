"""A sample rate at which the engine would run outside its speed range."""

from diag_core.engine import Engine
from diag_core.quality.findings import Finding
from diag_core.quality.wheels import pattern_of
from diag_core.records import Channel, Record
from diag_core.signals.speed_estimation import cycle_range_hz, steady_speed

MARGIN = 1.15
"""How far outside ``rpm_range`` a speed must be."""
WRONG_BY = 3.0
"""The largest error of the sample rate that is looked for in sound, vibration or pressure."""
CLEARLY_BETTER = 1.1
"""Half or twice the true speed can score a few percent above it, which must not count as a wrong rate."""


def contradicted_rate(record: Record) -> list[Finding]:
    """A finding where, at the record's sample rate, the engine would run outside its ``rpm_range``."""
    if record.rig is None or record.engine.rpm_range is None:
        return []
    low, high = record.engine.rpm_range
    cranks = sorted(record.with_role("crank"), key=lambda channel: (channel.spec and channel.spec.teeth) or 0)
    for channel in cranks or record.with_role("pressure", "vibration", "sound")[:2]:
        if channel.rate_hz is None:
            continue
        rpm = _crank_rpm(channel) if cranks else _sensed_rpm(channel, record.engine, low, high)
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


def _sensed_rpm(channel: Channel, engine: Engine, low_rpm: float, high_rpm: float) -> float | None:
    """A channel's steady speed, or None where a speed within the range would explain its lines nearly as well."""
    range_hz = cycle_range_hz((low_rpm / MARGIN, high_rpm * MARGIN), engine.cycle_deg)
    cylinders = [1 if channel.role == "pressure" else engine.cylinders]
    found = steady_speed(channel, range_hz * [1 / WRONG_BY, WRONG_BY], cylinders)
    if found is None:
        return None
    if not range_hz[0] <= found.cycle_hz <= range_hz[1]:
        rival = steady_speed(channel, range_hz, cylinders)
        if rival and found.score < CLEARLY_BETTER * rival.score:
            return None
    return found.cycle_hz * engine.cycle_deg / 6

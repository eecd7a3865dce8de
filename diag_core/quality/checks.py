"""All the checks on one record, and those of its clock and sample rate."""

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError, WheelMismatchError
from diag_core.progress import Progress, part, silent
from diag_core.quality.findings import MAX_PLACES, Finding, Place, finding_at, gather, merge
from diag_core.quality.roles import likely_role
from diag_core.quality.sample_faults import sample_faults
from diag_core.quality.scanning import channels_in_use, slices
from diag_core.quality.settings import SETTINGS
from diag_core.quality.wheels import pattern_of
from diag_core.records import Channel, Record
from diag_core.records.record import Samples
from diag_core.signals.arrays import true_runs
from diag_core.signals.crank import Wheel, decode_crank, resolve_phase
from diag_core.signals.crank.decoding import spec_of
from diag_core.signals.hum import detect_hum


def check_record(record: Record, progress: Progress = silent) -> list[Finding]:
    """Check a record's signals and clock for clipping, dropouts, dead channels, hum and a wrong rate.

    Parameters
    ----------
    record
        The channels that its rig lists are read once, a slice at a time. With no rig, all are read and
        their roles are guessed.
    progress
        Called with the fraction done and a message.

    Returns
    -------
    list of Finding
        Empty for a clean record. No samples are changed.

    Examples
    --------
    >>> import crankscope as cs
    >>> import numpy as np
    >>> noise = np.random.default_rng(0).standard_normal(16_000)
    >>> np.savez("clipped.npz", vibration=noise.clip(-2, 2), fs=16_000)
    >>> {finding.kind for finding in cs.check_record(cs.read("clipped.npz"))}
    {'clipping'}
    """
    channels = channels_in_use(record)
    engine = record.rig.engine if record.rig else None
    findings = [Finding(note.kind, note.channel, values=note.values) for note in record.reader_notes]
    if not record.in_angle:
        findings += _missing_rate(channels) + _uneven_steps(channels) + _wrong_rate(record)
    for n, channel in enumerate(channels):
        if channel.spec is None and channel.unit.casefold() in ("flag", "bool"):
            continue  # A state may well stay as it is.
        role = likely_role(channel)
        findings += sample_faults(channel, role, part(progress, n / len(channels), (n + 1) / len(channels)))
        if role not in ("crank", "cam", "speed") and (hum := detect_hum(channel, engine)):
            place = Place(hum.start, hum.stop, hum.stop - hum.start)
            findings.append(finding_at("mains_hum", channel, place, mains_hz=hum.mains_hz, share=hum.share))
    return findings


def _missing_rate(channels: list[Channel]) -> list[Finding]:
    """One finding that asks for the rate, where channels have neither that nor times."""
    keys = [channel.key for channel in channels if channel.rate_hz is None and channel.time_s is None]
    if not keys:
        return []
    named = None if len(keys) == len(channels) else keys[:MAX_PLACES]
    return [Finding("no_rate", values={"channels": named})]


def _uneven_steps(channels: list[Channel]) -> list[Finding]:
    """Where time steps depart from the usual one, once for each clock. Lists of edges have no usual step."""
    clocks = {(len(c), c.rate_hz): c for c in reversed(channels) if c.rate_hz and c.time_s is not None}
    return [found for c in clocks.values() if c.time_s is not None for found in _uneven(c, c.time_s)]


def _uneven(channel: Channel, time_s: Samples) -> list[Finding]:
    usual_s = float(np.median(np.diff(time_s[: 2**16])))
    places: list[Place] = []
    shortest_s, longest_s = np.inf, -np.inf
    for start, stop in slices(len(channel) - 1):
        steps_s = np.diff(time_s[start : stop + 1])
        shortest_s, longest_s = min(shortest_s, steps_s.min()), max(longest_s, steps_s.max())
        starts, stops = true_runs(np.abs(steps_s - usual_s) > SETTINGS.step_tolerance * usual_s).T
        places += gather(starts + start, stops + start)
    steps = {"shortest_s": float(shortest_s), "longest_s": float(longest_s), "usual_s": usual_s}
    return [
        finding_at("uneven_time", channel, place._replace(stop=place.stop + 1), **steps)
        for place in merge(places, near=len(channel) / 100) or [Place(0, len(channel) - 1, len(channel) - 1)]
    ]


def check_wheel(record: Record, progress: Progress = silent) -> list[Finding]:
    """Check a rig's crank wheel against the record's own signals.

    It decodes the whole crank signal, so `check_record` leaves it out.

    Parameters
    ----------
    record
        With the rig to check.
    progress
        Called with the fraction done and a message.

    Returns
    -------
    list of Finding
        One of kind ``wheel`` if the crank signal, an index, a cam or pressure contradicts the rig's teeth.
        `align` refuses such a record. A dead or noisy channel contradicts nothing.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.check_wheel(cs.read("healthy.flac", rig="rig.toml"))
    []
    """
    cranks = record.with_role("crank")
    if not cranks or record.in_angle:
        return []
    try:
        resolve_phase(record, decode_crank(cranks, record.engine, progress))
    except WheelMismatchError as error:
        key = max(cranks, key=lambda channel: spec_of(channel).positions).key
        return [Finding("wheel", key, values={"cause": error.cause, "remedy": error.remedy})]
    except CrankscopeError:
        pass
    return []


def _wrong_rate(record: Record) -> list[Finding]:
    """A finding where, at the record's sample rate, the engine would run outside its ``rpm_range``."""
    if record.rig is None or record.engine.rpm_range is None:
        return []
    low, high = record.engine.rpm_range
    cranks = sorted(record.with_role("crank"), key=lambda channel: spec_of(channel).positions)
    for channel in cranks or record.with_role("pressure", "vibration", "sound")[:2]:
        if channel.rate_hz is None:
            continue
        rpm = _crank_rpm(channel) if cranks else _sensed_rpm(channel, record.engine, low, high)
        if rpm is None:
            continue
        if low / SETTINGS.rpm_margin <= rpm <= high * SETTINGS.rpm_margin:
            return []
        values = {"rate_hz": channel.rate_hz, "rpm": float(rpm), "low_rpm": low, "high_rpm": high}
        return [Finding("rate", channel.key, values=values | {"from_crank": bool(cranks)})]
    return []


def _crank_rpm(channel: Channel) -> float | None:
    pattern, wheel = pattern_of(channel), Wheel.of(spec_of(channel))
    return pattern.repeat_hz * len(pattern.pitches) / len(wheel) * wheel.repeat_deg / 6 if pattern else None


def _sensed_rpm(channel: Channel, engine: Engine, low_rpm: float, high_rpm: float) -> float | None:
    """A channel's steady speed, or None where a speed within the range would explain its lines nearly as well."""
    from diag_core.signals.speed_estimation import WINDOW, cycle_range_hz, steady_speed

    range_hz = cycle_range_hz(
        (low_rpm / SETTINGS.rpm_margin, high_rpm * SETTINGS.rpm_margin), engine.cycle_deg
    )
    cylinders = [1 if channel.role == "pressure" else engine.cylinders]
    found = steady_speed(
        channel, range_hz * [1 / SETTINGS.max_rate_error, SETTINGS.max_rate_error], cylinders
    )
    if found is None:
        return None
    if not range_hz[0] <= found.cycle_hz <= range_hz[1]:
        # The estimator widens its range, and would then find the same speed again just outside ours.
        inside_hz = range_hz[0] * WINDOW.range_margin, range_hz[1] / WINDOW.range_margin
        rival = steady_speed(channel, inside_hz, cylinders)
        if rival and found.score < SETTINGS.min_score_ratio * rival.score:
            return None
    return found.cycle_hz * engine.cycle_deg / 6

"""Applying a rig to a record: its channels' roles, names, rates, scaling and units."""

from collections.abc import Mapping
from dataclasses import replace

from diag_core.engine import ChannelSpec, Rig, Role
from diag_core.errors import CrankscopeError, about
from diag_core.records.notes import ABOUT_THE_CLOCK, Note
from diag_core.records.record import Channel, Record
from diag_core.records.sample_rate import measure_clock
from diag_core.records.samples import Joined
from diag_core.records.stretches import masked, unmasked
from diag_core.records.time_axis import elapsed_s, on_clock, seconds_per_unit
from diag_core.records.units import factor, split_unit, unit_in_name

_STANDARD_UNITS = {"pressure": "bar", "valve_lift": "mm", "speed": "rpm", "angle": "deg"}
_SENSOR_UNITS = {"pressure": "bar", "valve_lift": "mm", "vibration": "m/s^2", "sound": "bar"}
"""A unit of what each kind of sensor measures. A channel in any unit of that quantity is calibrated already."""


def with_rig(record: Record, rig: Rig) -> Record:
    """``record`` as ``rig`` describes it, in place of any rig that it had. No samples are copied."""
    source = unmasked(record.without_rig or record)
    with about(record.name):
        notes = [n for n in source.reader_notes if not (n.kind in ABOUT_THE_CLOCK and _states_clock(rig))]
        channels = _timed(_assigned(source, rig, notes), source, rig)
        if rig.rate_hz:
            channels = _at_rate(channels, rig.rate_hz, notes)
    wired = replace(record, channels=tuple(channels), rig=rig, reader_notes=tuple(notes), without_rig=source)
    if rig.step_deg and (rpm := wired.engine.rpm):
        wired = replace(wired, channels=tuple(replace(c, rate_hz=6 * rpm / rig.step_deg) for c in channels))
    return masked(wired)


def with_conditions(record: Record, conditions: Mapping[str, str]) -> Record:
    """``record`` with the conditions that it was taken under, in place of any that it had.

    Parameters
    ----------
    record : Record
    conditions : mapping of str to str
        One that is named like a key of ``[engine]`` sets that key in ``record.engine``; ``record.rig`` stays as
        it is. The combustion analysis also reads ``intake_bar``, ``spark_deg``, ``injection_deg``, ``torque_nm``
        and ``fuel_g_s``. ``left_out_s``, such as "1.5 to 2; 7 to 9", leaves those seconds out of all analysis.

    Returns
    -------
    Record

    Examples
    --------
    >>> import crankscope as cs
    >>> from diag_core.records import with_conditions
    >>> record = cs.simulate(cs.Scenario(seconds=0.5, channels=("pressure",))).record
    >>> with_conditions(record, {"compression_ratio": "15"}).engine.compression_ratio
    15.0
    """
    if conditions == record.conditions:
        return record
    record = replace(record, conditions={key: str(cell) for key, cell in conditions.items()})
    with about(record.name):
        return with_rig(record, record.rig) if record.rig and record.rig.step_deg else masked(record)


def _states_clock(rig: Rig) -> bool:
    return bool(rig.rate_hz or rig.in_angle or any(s.role == "time" and s.unit for s in rig.channel))


def _assigned(record: Record, rig: Rig, notes: list[Note]) -> list[Channel]:
    """The channels in the file's order, with the rig's roles, keys and units."""
    columns = sorted([*record.channels, *filter(None, [record.counter])], key=lambda c: c.column)
    listed, taken = [], dict[Channel, str]()
    for spec in rig.channel:
        found = _find(spec, columns)
        for channel in found:
            if taken.setdefault(channel, spec.key) != spec.key:
                raise CrankscopeError(
                    f"channels '{taken[channel]}' and '{spec.key}' are both column {channel.column}",
                    "List each column once",
                )
        samples = Joined(tuple(c.samples for c in found)) if spec.cycle_columns else found[0].samples
        listed.append(_scaled(replace(found[0], samples=samples), spec, notes))
    keys = {channel.key.casefold() for channel in listed}
    axes = {len(channel) for channel in listed if channel.role == "time"}
    for channel in record.channels:
        if channel not in taken:
            key = f"{channel.key}_{channel.column}" if channel.key.casefold() in keys else channel.key
            keeps_role = channel.role == "time" and not rig.in_angle and len(channel) not in axes
            listed.append(replace(channel, key=key, spec=channel.spec if keeps_role else None))
    return sorted(listed, key=lambda channel: channel.column)


def _find(spec: ChannelSpec, columns: list[Channel]) -> list[Channel]:
    if spec.cycle_columns or spec.column:
        first, last = spec.cycle_columns or (spec.column or 0, spec.column or 0)
        found = [channel for channel in columns if first <= channel.column <= last]
        if len(found) == last - first + 1 and len({len(channel) for channel in found}) == 1:
            return found
        wanted = f"column {first}" if first == last else f"columns {first} to {last}"
    else:
        name = spec.key.strip().casefold()
        for found in (
            [c for c in columns if c.key.casefold() == name],
            [c for c in columns if c.key.casefold() == split_unit(spec.key)[0].casefold()],
            [c for c in columns if c.key.casefold().endswith((f"/{name}", f".{name}"))],
            [c for c in columns if name.endswith(f"/{c.key.casefold()}")],
            [c for c in columns if name == f"{c.key.casefold().partition(':')[0]}_{c.column}"],  # a UFF point
        ):
            if len(found) == 1:
                return found
        wanted = f"channel '{spec.key}'"
    names = [f"'{channel.key}' (column {channel.column})" for channel in columns]
    shown = names if len(names) <= 12 else [*names[:10], "…", names[-1]]
    raise CrankscopeError(
        f"the rig lists {wanted}, but the file has {', '.join(shown)}",
        "Correct the name or column in the rig file, or use the rig that this file was recorded with",
    )


def _scaled(channel: Channel, spec: ChannelSpec, notes: list[Note]) -> Channel:
    """``channel`` with the rig's scaling, in the standard unit of its role where its own is known."""
    standard = "s" if spec.role == "time" else _STANDARD_UNITS.get(spec.role)
    own = (
        channel.unit
        or unit_in_name(channel.key, "V")
        or (unit_in_name(channel.key, standard) if standard else "")
    )
    gain, offset = spec.scale, spec.offset
    # A scale of -1 only inverts a signal, and a name such as lift_in is too weak a sign of inches.
    if abs(gain) != 1 and _is_calibrated(own if spec.role == "pressure" else channel.unit, spec.role):
        notes.append(Note("already_scaled", {"unit": own}, spec.key))
        unit, gain, offset = own, 1.0, 0.0
    elif (volts := factor(own, "V")) and (abs(gain) != 1 or spec.unit):
        in_volts = factor(spec.unit or "", "V") if abs(gain) == 1 else None
        unit, gain = spec.unit or "", gain * volts / (in_volts or 1)
    elif abs(gain) == 1 and spec.unit and (rig_to_own := _ratio(spec.unit, channel.unit, spec.role)) != 1:
        notes.append(Note("unit_replaced", {"unit": own, "rig_unit": spec.unit}, spec.key))
        unit, offset = own, offset * rig_to_own
    else:
        unit = spec.unit or own
        if abs(gain) == 1 and _is_other_unit(channel.unit, unit, spec.role):
            notes.append(Note("unit_not_converted", {"unit": own, "rig_unit": unit}, spec.key))
    scale, offset = channel.scale * gain, channel.offset * gain + offset
    if standard and spec.role != "time" and (to_standard := factor(unit, standard)):
        unit, scale, offset = standard, scale * to_standard, offset * to_standard
    return replace(channel, key=spec.key, spec=spec, unit=unit, scale=scale, offset=offset)


def _is_calibrated(unit: str, role: Role) -> bool:
    if role == "speed":  # A frequency may be that of the teeth, which still needs a scale.
        return factor(unit, "rpm") == 1
    return role in _SENSOR_UNITS and factor(unit, _SENSOR_UNITS[role]) is not None


def _is_other_unit(file_unit: str, rig_unit: str, role: Role) -> bool:
    """Whether a sensor's unit in the file is neither the rig's, nor one that can be converted to it."""
    differs = file_unit.strip("-").casefold() not in ("", rig_unit.casefold())
    return role in _SENSOR_UNITS and differs and not _is_calibrated(file_unit, role)


def _ratio(rig_unit: str, file_unit: str, role: Role) -> float:
    """What turns the rig's unit into the file's; 1 where the file's is no unit of the role's quantity."""
    base = {"time": "s", **_STANDARD_UNITS, **_SENSOR_UNITS}.get(role)
    in_file = factor(file_unit, base) if base else None
    return (factor(rig_unit, base) or 0.0) / in_file if base and in_file else 1.0


def _timed(channels: list[Channel], source: Record, rig: Rig) -> list[Channel]:
    """The channels on the clock of the rig's time column, or on none where the table is in angle."""
    if rig.in_angle:
        return [replace(channel, rate_hz=None, time_s=None) for channel in channels]
    guesses = {id(channel.samples): channel for channel in source.with_role("time")}
    time_key = next((spec.key for spec in rig.channel if spec.role == "time"), None)
    times = [channel for channel in channels if channel.role == "time"]
    for wrong in (c for c in list(channels) if id(c.samples) in guesses and c.role != "time"):
        channels = [replace(c, rate_hz=None, time_s=None) if len(c) == len(wrong) else c for c in channels]
    time = next((channel for channel in times if channel.key == time_key), times[0] if times else None)
    if time is not None and not _timed_already(time, guesses.get(id(time.samples)), rig):
        try:
            clock = measure_clock(time.samples, seconds_per_unit(time))
        except CrankscopeError:
            if not rig.rate_hz or any(spec.edges for spec in rig.channel):
                raise
        else:
            channels = [on_clock(c, time, clock) if len(c) == len(time) else c for c in channels]
    return [_as_edges(channel, time) for channel in channels]


def _timed_already(time: Channel, guess: Channel | None, rig: Rig) -> bool:
    """Whether the clock measured on reading still holds, which saves a pass over the time column."""
    if guess is None or seconds_per_unit(guess) != seconds_per_unit(time):
        return False
    only_edges = all(spec.edges or spec.role == "time" for spec in rig.channel)
    return time.rate_hz is not None or (time.time_s is not None and only_edges)


def _as_edges(channel: Channel, time: Channel | None) -> Channel:
    if not (channel.spec and channel.spec.edges):
        return channel
    time_s = elapsed_s(time) if time is not None and len(time) == len(channel) else channel.time_s
    if time_s is None:
        raise CrankscopeError(
            f"channel '{channel.key}' lists edges, but the file gives no time for them",
            "Give the column of times the role 'time' in the rig file",
        )
    return replace(channel, rate_hz=None, time_s=time_s)


def _at_rate(channels: list[Channel], rate_hz: float, notes: list[Note]) -> list[Channel]:
    """The fastest channel in use at ``rate_hz``, and any slower ones in proportion."""
    if any(channel.role == "angle" for channel in channels):
        return channels
    used = [channel for channel in channels if channel.spec] or channels
    file_hz = max((channel.rate_hz for channel in used if channel.rate_hz), default=rate_hz)
    agrees = abs(file_hz / rate_hz - 1) < 0.01
    if not agrees:
        notes.append(Note("rate_replaced", {"rate_hz": rate_hz, "stated_hz": file_hz}))
    return [
        channel
        if channel.rate_hz is None and channel.time_s is not None
        else replace(
            channel,
            rate_hz=rate_hz * ((channel.rate_hz or file_hz) / file_hz),
            time_s=channel.time_s if agrees else None,
        )
        for channel in channels
    ]

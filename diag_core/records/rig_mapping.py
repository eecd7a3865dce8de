"""Applying a rig to a record: its channels' roles, names, rates, scaling and units."""

from collections.abc import Mapping
from dataclasses import replace

from diag_core.engine import ChannelSpec, Rig
from diag_core.errors import CrankscopeError, about
from diag_core.records.record import Channel, Record
from diag_core.records.sample_rate import measure_clock
from diag_core.records.samples import Joined
from diag_core.records.time_axis import elapsed_s, on_clock, seconds_per_unit
from diag_core.records.units import factor, split_unit, unit_in_name

_STANDARD_UNITS = {"pressure": "bar", "valve_lift": "mm", "speed": "rpm", "angle": "deg"}


def with_rig(record: Record, rig: Rig) -> Record:
    """``record`` as ``rig`` describes it, in place of any rig that it had. No samples are copied."""
    source = record.without_rig or record
    with about(record.name):
        notes = list(source.notes)
        channels = _timed(_assigned(source, rig, notes), source, rig)
        if rig.rate_hz:
            channels = _at_rate(channels, rig.rate_hz, notes)
    wired = replace(record, channels=tuple(channels), rig=rig, notes=tuple(notes), without_rig=source)
    if rig.step_deg and (rpm := wired.engine.rpm):
        return replace(wired, channels=tuple(replace(c, rate_hz=6 * rpm / rig.step_deg) for c in channels))
    return wired


def with_conditions(record: Record, conditions: Mapping[str, str]) -> Record:
    """``record`` with the conditions that it was taken under, in place of any that it had.

    Parameters
    ----------
    record : Record
    conditions : mapping of str to str
        One that is named like a key of ``[engine]`` sets that key in ``record.engine``; ``record.rig`` stays as
        it is. The combustion analysis also reads ``intake_bar``, ``spark_deg``, ``injection_deg``, ``torque_nm``
        and ``fuel_g_s``.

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
    return with_rig(record, record.rig) if record.rig and record.rig.step_deg else record


def _assigned(record: Record, rig: Rig, notes: list[str]) -> list[Channel]:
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
            [c for c in columns if c.key.casefold() == split_unit(name)[0]],
            [c for c in columns if c.key.casefold().endswith((f"/{name}", f".{name}"))],
            [c for c in columns if name.endswith(f"/{c.key.casefold()}")],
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


def _scaled(channel: Channel, spec: ChannelSpec, notes: list[str]) -> Channel:
    """``channel`` with the rig's scaling, in the standard unit of its role where its own is known."""
    standard = "s" if spec.role == "time" else _STANDARD_UNITS.get(spec.role)
    unit = spec.unit or channel.unit or (unit_in_name(channel.key, standard) if standard else "")
    scale = channel.scale * spec.scale
    if spec.scale != 1:
        scale *= factor(channel.unit, "V") or 1
        unit = spec.unit or ("" if factor(unit, "V") else unit)
    elif standard and factor(channel.unit, standard) not in (None, factor(unit, standard)):
        notes.append(f"The file gives '{spec.key}' in {channel.unit}, so the rig's {unit} is not used.")
        unit = channel.unit
    offset = channel.offset * scale / channel.scale + spec.offset
    if standard and spec.role != "time" and (to_standard := factor(unit, standard)):
        unit, scale, offset = standard, scale * to_standard, offset * to_standard
    return replace(channel, key=spec.key, spec=spec, unit=unit, scale=scale, offset=offset)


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


def _at_rate(channels: list[Channel], rate_hz: float, notes: list[str]) -> list[Channel]:
    """The fastest channel in use at ``rate_hz``, and any slower ones in proportion."""
    if any(channel.role == "angle" for channel in channels):
        return channels
    used = [channel for channel in channels if channel.spec] or channels
    file_hz = max((channel.rate_hz for channel in used if channel.rate_hz), default=rate_hz)
    agrees = abs(file_hz / rate_hz - 1) < 0.01
    if not agrees:
        notes.append(f"The rig's rate of {rate_hz:,.10g} Hz replaces the file's {file_hz:,.10g} Hz.")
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

"""Which column of a table is its axis, and what that says of the others."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diag_core.engine import ChannelSpec
from diag_core.errors import CrankscopeError
from diag_core.records.builder import not_a_time_record
from diag_core.records.clock import Clock, measure_clock
from diag_core.records.record import Channel, Record
from diag_core.records.samples import Elapsed
from diag_core.records.units import factor, unit_in_name

_TIME = re.compile(r"t|(.*[\W_])?(time(stamps?)?|datetime|zeit|temps|tiempo|tempo|seconds?|tijd)([\W_].*)?")
_ANGLE = re.compile(r"(.*[\W_])?((crank)?angle|theta|cad?|(kurbel)?winkel)([\W_].*)?")
_FREQUENCY = re.compile(r"(.*[\W_])?(freq|frequenc(y|ies)|frequenz|fréquence)([\W_].*)?")


def seconds_per_unit(channel: Channel) -> float:
    """How long one unit of a time column is: a second, unless its unit or name says otherwise."""
    unit = channel.unit or unit_in_name(channel.key, "s") or "s"
    seconds = factor(unit, "s")
    if seconds is None:
        raise CrankscopeError(
            f"the time column '{channel.key}' is in '{unit}'",
            "Give its unit in the rig file as s, ms, us or ns",
        )
    return seconds * channel.scale


def elapsed_s(time: Channel) -> Elapsed:
    return Elapsed(time.samples, time.samples[:1].item(), seconds_per_unit(time))


def on_clock(channel: Channel, time: Channel, clock: Clock) -> Channel:
    """``channel`` with the rate of a time column, and with the times themselves if they are uneven."""
    return replace(channel, rate_hz=clock.rate_hz, time_s=None if clock.even else elapsed_s(time))


def find_axis(record: Record) -> Record:
    """Give a table's time or angle column its role and the others their rate; set a counter aside."""
    untimed = [channel for channel in record.channels if channel.rate_hz is None and len(channel) > 2]
    if len(untimed) < 2:
        return record
    first = untimed[0]
    if _is_axis(first, _FREQUENCY, "Hz") and _rises(first):
        raise not_a_time_record()
    if _is_axis(first, _ANGLE, "deg") and _rises(first):
        angle = replace(first, spec=ChannelSpec(column=first.column, role="angle"))
        return replace(record, channels=tuple(angle if c is first else c for c in record.channels))
    if is_counter(first):
        record = replace(record, channels=tuple(c for c in record.channels if c is not first), counter=first)
        untimed = untimed[1:]
    for time in [channel for channel in untimed if _is_axis(channel, _TIME, "s")] or untimed[:1]:
        if len(untimed) > 1 and _rises(time):
            return _timed_by(record, time)
    return record


def is_counter(channel: Channel) -> bool:
    """Whether a column counts in ones, and is not said to be a time or an angle."""
    head = channel.samples[:1024]
    return (
        not _is_axis(channel, _TIME, "s")
        and float(head[0]).is_integer()
        and bool((np.diff(head) == 1).all())
        and channel.samples[-1:].item() - head[0].item() == len(channel) - 1
    )


def _is_axis(channel: Channel, names: re.Pattern[str], unit: str) -> bool:
    return bool(factor(channel.unit, unit) if channel.unit else names.fullmatch(channel.key.casefold()))


def _rises(channel: Channel) -> bool:
    head = channel.samples[:4096]
    return bool((head[1:] >= head[:-1]).all() and channel.samples[-1:][0] > head[0])


def _timed_by(record: Record, time: Channel) -> Record:
    named = _is_axis(time, _TIME, "s")
    try:
        clock = measure_clock(time.samples, seconds_per_unit(time))
    except CrankscopeError as error:
        note = f"Column '{time.key}' gives no rate: {error.cause}."
        return replace(record, notes=(*record.notes, note)) if named else record
    if not (clock.even or named or _mostly_even(time, clock)):
        return record
    table = [c for c in record.channels if c.rate_hz is None and len(c) == len(time)]
    edges = not clock.even and _list_edges([channel for channel in table if channel is not time])
    timed = {channel: on_clock(channel, time, clock) for channel in table}
    timed[time] = replace(timed[time], spec=ChannelSpec(column=time.column, role="time"))
    if edges:
        timed = {old: replace(new, rate_hz=None) for old, new in timed.items()}
    return replace(record, channels=tuple(timed.get(channel, channel) for channel in record.channels))


def _mostly_even(time: Channel, clock: Clock) -> bool:
    steps = np.diff(elapsed_s(time)[: 2**16]) * clock.rate_hz
    return bool((np.abs(steps - 1) < 0.5).mean() > 0.9)


def _list_edges(channels: Sequence[Channel]) -> bool:
    """Whether these are logic levels with a row for each change, as a logic analyser writes them."""
    heads = np.array([channel.samples[:1024] for channel in channels[:64]], ndmin=2)
    return all(len(np.unique(head)) <= 2 for head in heads) and np.diff(heads).any(axis=0).mean() > 0.5

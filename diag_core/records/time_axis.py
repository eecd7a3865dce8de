"""Finding a table's time, angle or counter column, and the other columns' sample rate from it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from diag_core.engine import ChannelSpec, Role
from diag_core.errors import CrankscopeError
from diag_core.records.builder import spectrum_error
from diag_core.records.record import Channel, Record
from diag_core.records.sample_rate import Clock, is_standard_rate, measure_clock
from diag_core.records.samples import Elapsed
from diag_core.records.units import factor, is_unit, unit_in_name

_TIME = re.compile(
    r"(.*[./])?t(out|_(s|ms|us|ns))?"
    r"|(.*[\W_])?(time(stamps?|s|ms|us)?|datetime|zeit|temps|tiempo|tempo|tijd|seconds?|millis|micros)([\W_].*)?"
)
_ANGLE = re.compile(r"(.*[\W_])?((crank)?angle|theta|cad?|deg|(kurbel)?winkel)([\W_].*)?")
_FREQUENCY = re.compile(r"(.*[./])?f(_hz)?|(.*[\W_])?(freqs?|frequenc(y|ies)|frequenz|fréquence)([\W_].*)?")
_COUNTER = re.compile(r"#|index|idx|sequence|count(er)?|row|no\.?|samples?([\W_]*(no\.?|number|index|#))?")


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


def find_axes(record: Record, table: bool) -> Record:
    """Give time and angle columns their role and the others their rate, and set a counter aside.

    Channels of one length are taken as the columns of one table. Those with a rate are left alone, unless
    ``table`` says that the rate was only stated beside them.
    """
    tables = defaultdict(list)
    for channel in record.channels:
        if len(channel) > 2 and (table or channel.rate_hz is None):
            tables[len(channel)].append(channel)
    changed: dict[Channel, Channel] = {}
    counter, notes = None, list(record.notes)
    for length, columns in tables.items():
        if len(columns) < 2:
            continue
        if any(_is_frequency(channel) for channel in columns):
            if length == max(map(len, record.channels)) and len(tables) == 1:
                raise spectrum_error()
            changed |= {channel: replace(channel, rate_hz=None) for channel in columns}
        elif _is_angle(columns):
            changed |= {channel: replace(channel, rate_hz=None) for channel in columns}
            changed[columns[0]] = _with_role(changed[columns[0]], "angle")
        else:
            if counter is None and _is_counter(columns[0]):
                counter = columns.pop(0)
                notes += _lost_counts(counter)
            for time, timed in _time_columns(columns):
                changed |= _timed_by(time, timed, notes)
    channels = tuple(changed.get(channel, channel) for channel in record.channels if channel is not counter)
    return replace(record, channels=channels, counter=counter, notes=tuple(notes))


def _with_role(channel: Channel, role: Role) -> Channel:
    return replace(channel, spec=ChannelSpec(column=channel.column, role=role))


def _is_axis(channel: Channel, names: re.Pattern[str], unit: str) -> bool:
    return _is_called(channel, names, unit) and _rises(channel)


def _is_called(channel: Channel, names: re.Pattern[str], unit: str) -> bool:
    """Whether its unit, or else its name, says that it is such a quantity."""
    return bool(factor(channel.unit, unit) if channel.unit else names.fullmatch(channel.key.casefold()))


def _rises(channel: Channel) -> bool:
    head = channel.samples[:4096]
    return not (head[1:] < head[:-1]).any() and bool(head[-1] > head[0] or channel.samples[-1:][0] > head[0])


def _is_frequency(channel: Channel) -> bool:
    """Whether a column is a spectrum's axis: it rises in even steps, or always and is named a frequency."""
    if not _is_axis(channel, _FREQUENCY, "Hz"):
        return False
    steps = np.diff(channel.samples[:4096])
    return bool(
        np.ptp(steps) < 0.1 * steps[0] or (_FREQUENCY.fullmatch(channel.key.casefold()) and steps.min() > 0)
    )


def is_called_angle(channel: Channel) -> bool:
    return _is_called(channel, _ANGLE, "deg")


def _is_angle(columns: list[Channel]) -> bool:
    """Whether the first column is the crank angle, and no other is the time."""
    first = columns[0]
    steps = np.diff(first.samples[:64])
    return bool(is_called_angle(first) and (steps > 0).mean() > 0.9) and not any(
        _is_axis(c, _TIME, "s") for c in columns
    )


def _is_counter(channel: Channel) -> bool:
    """Whether a column counts, in ones or under a counter's name, and is not said to be a time."""
    head = channel.samples[:4096]
    if not _rises(channel) or (head % 1).any() or _is_axis(channel, _TIME, "s"):
        return False
    return bool((np.diff(head) == 1).mean() > 0.9 or _COUNTER.fullmatch(channel.key.casefold()))


def _lost_counts(counter: Channel) -> list[str]:
    head = counter.samples[:64].astype(np.float64)
    lost = (counter.samples[-1:].item() - head[0]) / max(np.median(np.diff(head)), 1) + 1 - len(counter)
    return [f"The sample counter skips {lost:,.0f} samples, so the steps are uneven."] if lost >= 1 else []


def _time_columns(columns: list[Channel]) -> list[tuple[Channel, list[Channel]]]:
    """Each time column with its signals: all other columns, or those up to the next time column."""
    times = [at for at, channel in enumerate(columns) if _is_axis(channel, _TIME, "s")]
    if len(times) > 1 and times[0] == 0 and all(b - a > 1 for a, b in pairwise([*times, len(columns)])):
        return [(columns[a], columns[a + 1 : b]) for a, b in pairwise([*times, len(columns)])]
    if times:
        time = max((columns[at] for at in times), key=lambda c: len(np.unique(c.samples[:256])))
    else:
        time = columns[0]
        if not _rises(time) or (is_unit(time.unit) and time.unit != "-"):
            return []
    return [(time, [channel for channel in columns if channel is not time])] if len(columns) > 1 else []


def _timed_by(time: Channel, others: list[Channel], notes: list[str]) -> dict[Channel, Channel]:
    """Each channel with the rate from ``time``; empty if that turns out not to be a time column."""
    named = bool(_is_axis(time, _TIME, "s") or _TIME.fullmatch(time.key.casefold()))
    try:
        axis = _in_evident_unit(time)
        clock = measure_clock(axis.samples, seconds_per_unit(axis))
    except CrankscopeError as error:
        notes += [f"Column '{time.key}' gives no rate: {error.cause}."] if named else []
        return {}
    edges = not clock.even and _list_edges(others)
    if not (clock.even or named or edges or _mostly_even(axis, clock)):
        return {}
    if time.rate_hz and abs(clock.rate_hz / time.rate_hz - 1) > 0.01:
        if not named:
            return {}
        notes.append(
            f"The file states {time.rate_hz:,.6g} Hz, but its times, which are used, give another rate."
        )
    elif time.rate_hz and is_standard_rate(time.rate_hz):
        clock = replace(clock, rate_hz=time.rate_hz)
    timed = {channel: on_clock(channel, axis, clock) for channel in others}
    timed[time] = _with_role(on_clock(axis, axis, clock), "time")
    return {old: replace(new, rate_hz=None) if edges else new for old, new in timed.items()}


def _in_evident_unit(time: Channel) -> Channel:
    """Infer a missing time unit: the one that agrees with the header's rate, or gives a recent Unix date."""
    if time.unit:
        return time
    first = time.samples[:1].item()
    step = (time.samples[-1:].item() - first) / (len(time) - 1)
    for unit, per_second in (("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        agrees = time.rate_hz and abs(step * time.rate_hz / per_second - 1) < 0.1
        if agrees or (1e9 < first / per_second < 3e9 and not unit_in_name(time.key, "s")):
            return replace(time, unit=unit)
    return time


def _mostly_even(time: Channel, clock: Clock) -> bool:
    steps = np.diff(elapsed_s(time)[: 2**16]) * clock.rate_hz
    return bool((np.abs(steps - 1) < 0.5).mean() > 0.9)


def _list_edges(channels: Sequence[Channel]) -> bool:
    """Whether these are logic levels with a row for each change, as a logic analyser writes them."""
    heads = np.array([channel.samples[:1024] for channel in channels[:64]], ndmin=2)
    return all(len(np.unique(head)) <= 2 for head in heads) and np.diff(heads).any(axis=0).mean() > 0.5

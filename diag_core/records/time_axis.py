"""Finding a table's time, angle or counter column, and the other columns' sample rate from it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from diag_core.engine import ChannelSpec, Role
from diag_core.errors import CrankscopeError
from diag_core.records.axis import ANGLE_NAMES, FREQUENCY_NAMES, TIME_NAMES, spectrum_error
from diag_core.records.notes import Note
from diag_core.records.record import Channel, Record, Samples
from diag_core.records.sample_rate import Clock, is_standard_rate, measure_clock
from diag_core.records.samples import Elapsed, slices
from diag_core.records.units import bracketed, factor, is_unit, unit_in_name

_COUNTER = re.compile(r"#|index|idx|sequence|count(er)?|row|no\.?|samples?([\W_]*(no\.?|number|index|#))?")
_NO_NAME = re.compile(r"column_\d+|\d+|x([\W_]*(axis|values?))?|.*_1")
_DOUBTFUL_HZ = 200
"""Milliseconds that are taken for seconds give no higher rate than this, up to a true rate of 200 kHz."""
_DATENUMS = (693_962, 766_645)
_SPREADSHEET_DAYS = (36_526, 73_051)
"""The years 1900 to 2099 as MATLAB counts days, and 2000 to 2099 as spreadsheets do."""
_REACH = 4096
Keep = Callable[[Iterable[np.ndarray]], Samples]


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


def find_axes(record: Record, undecided: list[Channel], keep: Keep) -> Record:
    """Give time and angle columns their role and the others their rate, and set a counter aside.

    Only the ``undecided`` channels are looked at, and those of one length are taken as the columns of one
    table. ``keep`` stores a time column whose gaps were filled.
    """
    tables = defaultdict(list)
    for channel in undecided:
        if len(channel) > 2:
            tables[len(channel)].append(channel)
    changed: dict[Channel, Channel] = {}
    counter, notes = None, list(record.reader_notes)
    for length, columns in tables.items():
        if len(columns) < 2:
            continue
        if any(_is_frequency(channel) for channel in columns):
            if length == max(map(len, record.channels)) and len(tables) == 1:
                raise spectrum_error()
            changed |= {channel: replace(channel, rate_hz=None) for channel in columns}
            continue
        if counter is None and not _is_angle(columns) and _is_counter(columns[0]):
            counter = columns.pop(0)
            notes += _lost_counts(counter)
        if len(columns) > 1 and _is_angle(columns):
            changed |= {channel: replace(channel, rate_hz=None) for channel in columns}
            changed[columns[0]] = with_role(changed[columns[0]], "angle")
        else:
            for time, timed in _time_columns(columns):
                changed |= _timed_by(time, timed, notes, keep)
    channels = tuple(changed.get(channel, channel) for channel in record.channels if channel is not counter)
    return replace(record, channels=channels, counter=counter, reader_notes=tuple(notes))


def with_role(channel: Channel, role: Role) -> Channel:
    return replace(channel, spec=ChannelSpec(column=channel.column, role=role))


def _is_axis(channel: Channel, names: re.Pattern[str], unit: str) -> bool:
    return _is_called(channel, names, unit) and _rises(channel)


def _is_called(channel: Channel, names: re.Pattern[str], unit: str) -> bool:
    """Whether its unit, or else its name, says that it is such a quantity."""
    return bool(factor(channel.unit, unit) if channel.unit else names.fullmatch(channel.key.casefold()))


def _rises(channel: Channel) -> bool:
    head = channel.samples[:4096]
    head = head[np.isfinite(head)]
    if len(head) < 2 or (head[1:] < head[:-1]).any():
        return False
    return bool(head[-1] > head[0] or channel.samples[-1:][0] > head[0])


def _is_frequency(channel: Channel) -> bool:
    """Whether a column is a spectrum's axis: it rises in even steps, or always and is named a frequency."""
    if not _is_axis(channel, FREQUENCY_NAMES, "Hz"):
        return False
    steps = np.diff(channel.samples[:4096])
    return bool(
        np.ptp(steps) < 0.1 * steps[0]
        or (FREQUENCY_NAMES.fullmatch(channel.key.casefold()) and steps.min() > 0)
    )


def is_called_angle(channel: Channel) -> bool:
    return _is_called(channel, ANGLE_NAMES, "deg")


def _is_angle(columns: list[Channel]) -> bool:
    """Whether the first column is the crank angle, and no other is the time."""
    first = columns[0]
    steps = np.diff(first.samples[:64])
    return bool(is_called_angle(first) and (steps > 0).mean() > 0.9) and not any(
        _is_axis(c, TIME_NAMES, "s") for c in columns
    )


def _is_counter(channel: Channel) -> bool:
    """Whether a column counts, in ones or under a counter's name, and is not said to be a time."""
    head = channel.samples[:4096]
    if not _rises(channel) or (head % 1).any() or _is_axis(channel, TIME_NAMES, "s"):
        return False
    return bool((np.diff(head) == 1).mean() > 0.9 or _COUNTER.fullmatch(channel.key.casefold()))


def _lost_counts(counter: Channel) -> list[Note]:
    head = counter.samples[:64].astype(np.float64)
    lost = (counter.samples[-1:].item() - head[0]) / max(np.median(np.diff(head)), 1) + 1 - len(counter)
    return [Note("lost_samples", {"count": round(lost)})] if lost >= 1 else []


def _time_columns(columns: list[Channel]) -> list[tuple[Channel, list[Channel]]]:
    """Each time column with its signals: all other columns, or those up to the next time column."""
    times = [at for at, channel in enumerate(columns) if _is_axis(channel, TIME_NAMES, "s")]
    if len(times) > 1 and times[0] == 0 and all(b - a > 1 for a, b in pairwise([*times, len(columns)])):
        return [(columns[a], columns[a + 1 : b]) for a, b in pairwise([*times, len(columns)])]
    if times:
        time = max((columns[at] for at in times), key=lambda c: len(np.unique(c.samples[:256])))
    else:
        time = columns[0]
        if not _rises(time) or (is_unit(time.unit) and time.unit != "-"):
            return []
    return [(time, [channel for channel in columns if channel is not time])] if len(columns) > 1 else []


def _timed_by(time: Channel, others: list[Channel], notes: list[Note], keep: Keep) -> dict[Channel, Channel]:
    """Each channel with the rate from ``time``; empty if that turns out not to be a time column."""
    named = bool(_is_axis(time, TIME_NAMES, "s") or TIME_NAMES.fullmatch(time.key.casefold()))
    unit = time.unit.strip("-") or bracketed(time.key)
    if unit and not factor(unit, "s"):
        notes += [Note("unknown_axis", {"unit": unit}, others[0].key)] if named or not time.rate_hz else []
        return {}
    try:
        axis, clock = _measured(replace(time, unit=unit))
    except CrankscopeError as error:
        notes += [Note("unusable_times", {"cause": error.cause}, time.key)] if named else []
        return {}
    edges = not clock.even and _list_edges(others)
    if not (clock.even or named or edges or _mostly_even(axis, clock)):
        return {}
    if time.rate_hz and abs(clock.rate_hz / time.rate_hz - 1) > 0.01:
        if not named:
            return {}
        notes.append(Note("rate_conflict", {"stated_hz": time.rate_hz, "rate_hz": clock.rate_hz}))
    elif time.rate_hz and is_standard_rate(time.rate_hz):
        clock = replace(clock, rate_hz=time.rate_hz)
    elif not (time.rate_hz or unit or edges) and _is_doubtful(axis, clock, named):
        assumed = {"unit": axis.unit or "seconds", "rate_hz": clock.rate_hz}
        notes.append(Note("assumed_time_unit", assumed, time.key))
    if axis.samples is not time.samples:
        missing = sum(int(np.isnan(time.samples[part]).sum()) for part in slices(len(time)))
        notes.append(Note("missing_times", {"count": missing}, time.key))
        axis = replace(axis, samples=keep(axis.samples[part] for part in slices(len(time))))
    timed = {channel: on_clock(channel, axis, clock) for channel in others}
    timed[time] = with_role(on_clock(axis, axis, clock), "time")
    return {old: replace(new, rate_hz=None) if edges else new for old, new in timed.items()}


def _measured(time: Channel) -> tuple[Channel, Clock]:
    """A time column with its unit and with any empty cells filled, and its clock."""
    axis = _in_evident_unit(time)
    try:
        return axis, measure_clock(axis.samples, seconds_per_unit(axis))
    except CrankscopeError:
        axis = _in_evident_unit(replace(time, samples=_Interpolated(time.samples)))
        return axis, measure_clock(axis.samples, seconds_per_unit(axis))


@dataclass(frozen=True, eq=False)
class _Interpolated:
    """Times whose gaps are filled linearly from their neighbours, and by the mean step at either end."""

    times: Samples

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: slice) -> np.ndarray:
        start, stop, step = index.indices(len(self))
        first = max(start - _REACH, 0)
        near = self.times[first : stop + _REACH]
        known = np.flatnonzero(~np.isnan(near))
        if 2 <= len(known) < len(near):
            rows = np.arange(len(near))
            line = rows * (near[known[-1]] - near[known[0]]) / (known[-1] - known[0])
            near = np.where(~np.isnan(near), near, line + np.interp(rows, known, (near - line)[known]))
        return near[start - first : stop - first : step]


def _in_evident_unit(time: Channel) -> Channel:
    """Infer a missing time unit: the one that agrees with the header's rate, or gives a recent date."""
    if time.unit:
        return time
    first = time.samples[:1].item()
    step = (time.samples[-1:].item() - first) / (len(time) - 1)
    unnamed = not unit_in_name(time.key, "s")
    for unit, per_second in (("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        agrees = time.rate_hz and abs(step * time.rate_hz / per_second - 1) < 0.1
        if agrees or (1e9 < first / per_second < 3e9 and unnamed):
            return replace(time, unit=unit)
    if unnamed and 0 < step < 1 / 1000 and not is_standard_rate(1 / step, 1e-3):
        is_date = _SPREADSHEET_DAYS[0] < first < _SPREADSHEET_DAYS[1]
        if _DATENUMS[0] < first < _DATENUMS[1] or (is_date and is_standard_rate(1 / (86_400 * step), 1e-3)):
            return replace(time, unit="days")
    return time


def _is_doubtful(time: Channel, clock: Clock, named: bool) -> bool:
    """Whether a column with no stated unit could well be something else than what it was taken for."""
    if time.unit or unit_in_name(time.key, "s"):
        return time.unit == "days"
    return clock.rate_hz <= _DOUBTFUL_HZ or not (named or _NO_NAME.fullmatch(time.key.casefold()))


def _mostly_even(time: Channel, clock: Clock) -> bool:
    steps = np.diff(elapsed_s(time)[: 2**16]) * clock.rate_hz
    return bool((np.abs(steps - 1) < 0.5).mean() > 0.9)


def _list_edges(channels: Sequence[Channel]) -> bool:
    """Whether these are logic levels with a row for each change, as a logic analyser writes them, or an
    engine controller's log with a row for each tooth."""
    if any(channel.key.casefold() in ("toothtime", "triggertime") for channel in channels):
        return True
    heads = np.array([channel.samples[:1024] for channel in channels[:64]], ndmin=2)
    return all(len(np.unique(head)) <= 2 for head in heads) and np.diff(heads).any(axis=0).mean() > 0.5

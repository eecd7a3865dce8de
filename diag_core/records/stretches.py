"""Stretches of a record that a user has annotated, or left out of all analysis.

They are conditions of the record, so they go wherever those go: the bin, backups and manifests. The sensors' samples
in a left-out stretch read as missing, so no analysis can use them. The stored samples do not change.
"""

import csv
import io
import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel, Record, Samples

LEFT_OUT, ANNOTATED = "left_out_s", "annotated_s"
"""Conditions such as ``1.5 to 2: a door slams; 7 to 9``."""
_STRETCH = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:to|-|–)\s*(\d+\.?\d*|\.\d+)\s*s?\s*(?::(.*))?", re.DOTALL)
_REFERENCES = ("time", "angle", "crank", "cam", "speed")
"""These roles keep their samples, so that the count of the crank's turns carries across a stretch."""


@dataclass(frozen=True, order=True)
class Stretch:
    """A part of a record, in seconds from its first sample. In a record with no clock it counts samples."""

    start_s: float
    stop_s: float
    note: str = ""
    left_out: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < self.stop_s < math.inf:
            raise CrankscopeError(
                f"a stretch cannot run from {self.start_s:g} to {self.stop_s:g}",
                "Give its start, from 0 upwards, and then a later end",
            )

    def __str__(self) -> str:
        start, stop = (np.format_float_positional(time, 6, trim="-") for time in (self.start_s, self.stop_s))
        return f"{start} to {stop}{f': {self.note}' if self.note else ''}"


def stretches_in(conditions: Mapping[str, str]) -> list[Stretch]:
    """The stretches that a record's conditions list, in order of time."""
    found = []
    for key in (LEFT_OUT, ANNOTATED):
        rows = csv.reader(io.StringIO(conditions.get(key, "")), delimiter=";", skipinitialspace=True)
        for part in (part for row in rows for part in row if part.strip()):
            if not (match := _STRETCH.fullmatch(part)):
                raise CrankscopeError(f"{key} holds '{part}'", "Write stretches as 1.5 to 2: a note; 7 to 9")
            found.append(Stretch(float(match[1]), float(match[2]), (match[3] or "").strip(), key == LEFT_OUT))
    return sorted(found)


def as_conditions(stretches: Iterable[Stretch]) -> dict[str, str]:
    """The inverse of `stretches_in`."""
    stretches, cells = sorted(set(stretches)), {}
    for key in (LEFT_OUT, ANNOTATED):
        own = [one for one in stretches if one.left_out == (key == LEFT_OUT)]
        csv.writer(text := io.StringIO(), delimiter=";").writerow(own)
        cells[key] = text.getvalue().strip()
    return cells


@dataclass(frozen=True, eq=False)
class Masked:
    """Samples that read as NaN within some ranges."""

    samples: Samples
    ranges: tuple[tuple[int, int], ...]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: slice) -> np.ndarray:
        start, stop, step = index.indices(len(self))
        values = self.samples[start:stop]
        values = values.astype(np.result_type(values.dtype, np.float32))
        for first, last in self.ranges:
            values[max(first - start, 0) : max(last - start, 0)] = np.nan
        return values[::step]


def masked_ranges(channel: Channel) -> tuple[tuple[int, int], ...]:
    """The start and stop of each run of samples that read as missing because they are left out."""
    return channel.samples.ranges if isinstance(channel.samples, Masked) else ()


def left_out_ranges(record: Record, channel: Channel) -> tuple[tuple[int, int], ...]:
    """The start and stop of the channel's samples in each of the record's left-out stretches."""

    def place(time_s: float) -> int:
        if (times := channel.time_s) is not None:
            return bisect_left(range(len(times)), time_s, key=lambda at: times[at : at + 1][0])
        return min(max(math.ceil((time_s - channel.start_s) * (channel.rate_hz or 1)), 0), len(channel))

    ranges = [
        (place(one.start_s), place(one.stop_s)) for one in stretches_in(record.conditions) if one.left_out
    ]
    return tuple((start, stop) for start, stop in ranges if start < stop)


def unmasked(record: Record) -> Record:
    """``record`` with all its samples, to look at or listen to."""
    channels = [
        replace(c, samples=c.samples.samples) if isinstance(c.samples, Masked) else c for c in record.channels
    ]
    return record if tuple(channels) == record.channels else replace(record, channels=tuple(channels))


def masked(record: Record) -> Record:
    """``record`` with its sensors' samples missing in the stretches that its conditions leave out."""
    record = unmasked(record)
    if not record.conditions.get(LEFT_OUT):
        return record

    def mask(channel: Channel) -> Channel:
        ranges = () if channel.role in _REFERENCES else left_out_ranges(record, channel)
        return replace(channel, samples=Masked(channel.samples, ranges)) if ranges else channel

    return replace(record, channels=tuple(map(mask, record.channels)))

"""LabVIEW measurement files: a file header, then segments of a header and rows, joined into one record.

The usual library for these unpickles any cache that lies beside the file, and holds every row as a list,
so the rows go through the text reader instead.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.builder import Builder, Track, spectrum_error
from diag_core.records.sample_rate import header_rate_hz
from diag_core.records.samples import slices
from diag_core.records.text.layout import Dialect, Layout
from diag_core.records.text.rows import RowReader, TextSource, time_of_day_s

_HEADER_LINES = re.compile(rb"\n(?:(?!NaN|Inf)[A-Za-z*][^\n]*\n)+")
_STAMP_JITTER_S = 0.02
"""A segment stamped this soon after the end of the one before goes on from it."""
Header = dict[str, list[str]]


def read(path: Path, out: Builder) -> None:
    source = TextSource(path)
    dialect = _dialect(source.head())
    header: Header = {}
    series: _Series | None = None
    out.table = True
    for part in _parts(source):
        if isinstance(part, list):
            for row in map(dialect.split, part):
                header[row[0]] = row
                if row[0] == "X_Value":
                    series = series or _Series(source, dialect, header, out)
                    series.start_segment(header)
        elif series is not None:
            series.add(part)
            out.report(source.position, source.size)
    if series is None:
        raise CrankscopeError("there is no X_Value row above the samples", "Save it again with its headers")
    series.finish()


def _dialect(head: list[str]) -> Dialect:
    delimiter = "," if any(line.startswith("Separator,") for line in head[:20]) else "\t"
    numbers = [line for line in head if line.startswith(("X0", "Delta_X"))][:2]
    stated = [line[18:19] for line in head[:20] if line.startswith("Decimal_Separator")]
    commas = delimiter == "\t" and any(re.search(r"\d,\d", line) for line in numbers)
    return Dialect(delimiter, "," if stated == [","] or (commas and not stated) else ".")


def _parts(source: TextSource) -> Iterator[list[str] | bytes]:
    """The file in order: header lines as text, and runs of rows as bytes."""
    for chunk in source.chunks():
        text, done = b"\n" + chunk, 1
        for match in _HEADER_LINES.finditer(text):
            yield text[done : match.start() + 1]
            yield source.lines(match[0][1:])
            done = match.end()
        yield text[done:]


@dataclass
class _Column:
    track: Track
    is_time: bool
    samples: int = 0
    """How many rows of a packet it fills."""
    shift_s: float | None = None
    latest_s: float = 0.0


@dataclass
class _Timing:
    """Where each segment starts by its stamp, which tells a pause from a continuous recording."""

    step_s: float
    first_row: int = 0
    stamp_s: float | None = None
    pause_s: float = 0.0
    pauses: dict[int, float] = field(default_factory=dict)

    def start(self, row: int, stamp_s: float) -> None:
        if self.stamp_s is not None:
            lasted_s = (row - self.first_row) * self.step_s
            late_s = stamp_s - self.stamp_s - lasted_s
            self.pause_s = late_s if late_s > max(_STAMP_JITTER_S, 2 * self.step_s, 0.03 * lasted_s) else 0.0
            if self.pause_s:
                self.pauses[row] = self.pause_s
        self.first_row, self.stamp_s = row, stamp_s


class _Series:
    """The columns of the first segment, which every later one must repeat."""

    def __init__(self, source: TextSource, dialect: Dialect, header: Header, out: Builder) -> None:
        self._out, self._dialect, self._names = out, dialect, header["X_Value"]
        if _cell(header, "X_Dimension", 1).lower().startswith("freq"):
            raise spectrum_error()
        self._columns: dict[int, _Column] = {}
        timed = _cell(header, "X_Columns", 1) != "No"
        for at, name in enumerate(self._names[:-1] if self._names[-1] == "Comment" else self._names):
            is_time = name == "X_Value"
            if timed or not is_time:
                step = _cell(header, "Delta_X", at + is_time).replace(",", ".")
                unit = "s" if is_time else _cell(header, "Y_Unit_Label", at)
                rate_hz = None if is_time else header_rate_hz([("dt", step)])
                self._columns[at] = _Column(out.add(Track(name, unit, rate_hz, column=at + 1)), is_time)
        self._rows = RowReader(source, Layout(dialect, len(self._names) + 1, tuple(self._columns)))
        rates = [column.track.rate_hz for column in self._columns.values() if column.track.rate_hz]
        self._timing = _Timing(1 / rates[0] if rates else 0.0)
        self._count = self._packet = 0

    def start_segment(self, header: Header) -> None:
        if header["X_Value"] != self._names:
            raise CrankscopeError("its segments have different channels", "Save one set of channels a file")
        for at, column in self._columns.items():
            samples = _cell(header, "Samples", at + column.is_time)
            column.samples, column.shift_s = int(samples) if samples.isdecimal() else 1, None
        self._packet = max(column.samples for column in self._columns.values())
        if _cell(header, "X_Columns", 1) == "One":
            self._columns[0].samples = self._packet
        offset_s = self._dialect.number(_cell(header, "X0", 1)) or 0.0
        self._timing.start(self._count, offset_s or time_of_day_s(_cell(header, "Time", 1)) or 0.0)

    def add(self, chunk: bytes) -> None:
        for block in self._rows.read(chunk) if chunk.strip() else []:
            rows = np.arange(len(block[0])) + self._count - self._timing.first_row
            self._count += len(rows)
            for column, values in zip(self._columns.values(), block, strict=True):
                if column.samples < self._packet:
                    values = values[(rows % self._packet < column.samples) | ~np.isnan(values)]
                if column.is_time and len(values):
                    values = self._going_on(column, values)
                self._out.append(column.track, values)

    def _going_on(self, column: _Column, times_s: np.ndarray) -> np.ndarray:
        """Times that start again in each segment, moved to follow those before."""
        if column.shift_s is None:
            restarts = column.track.length and times_s[0] <= column.latest_s
            due_s = column.latest_s + self._timing.step_s + self._timing.pause_s
            column.shift_s = float(due_s - times_s[0]) if restarts else 0.0
        column.latest_s = times_s[-1] + column.shift_s
        return times_s + column.shift_s

    def finish(self) -> None:
        lacking = self._packet - (self._count - self._timing.first_row)
        if lacking > 0 or self._rows.cut_short:
            self._out.cut_short(self._count, self._count + lacking if lacking > 0 else None)
        if self._timing.pauses and 0 not in self._columns:
            times = self._out.add_times()
            paused_s = np.cumsum([0, *self._timing.pauses.values()])
            for part in slices(self._count):
                rows = np.arange(part.start, part.stop)
                pauses = np.searchsorted(list(self._timing.pauses), rows, side="right")
                self._out.append(times, rows * self._timing.step_s + paused_s[pauses])
            for column in self._columns.values():
                column.track.times = times


def _cell(header: Header, key: str, at: int) -> str:
    row = header.get(key, [])
    return row[at] if at < len(row) else ""

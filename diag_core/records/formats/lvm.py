"""LabVIEW measurement files: a file header, then segments of a header and rows, joined into one record.

The usual library for these unpickles any cache that lies beside the file, and holds every row as a list,
so the rows go through the text reader instead.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.axis import Axis, pause_s, spectrum_error
from diag_core.records.builder import Builder, Track
from diag_core.records.sample_rate import header_rate_hz, is_standard_rate
from diag_core.records.text.layout import Dialect, Layout
from diag_core.records.text.rows import RowReader, TextSource, time_of_day_s

_HEADER_LINES = re.compile(rb"\n(?:(?!NaN|Inf)[A-Za-z*][^\n]*\n)+")
_STAMP_JITTER_S = 0.02
"""A segment stamped this soon after the end of the one before goes on from it."""
_DAY_S = 86_400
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
    """Where each segment starts, which tells a pause from a continuous recording."""

    step_s: float
    first_row: int = 0
    offset_s: float | None = None
    stamp_s: float | None = None
    pause_s: float = 0.0

    def start(self, row: int, offset_s: float, stamp_s: float | None) -> None:
        """Begin a segment. Its X0 is exact where it counts on from the last; else the time of day tells."""
        lasted_s, self.pause_s = (row - self.first_row) * self.step_s, 0.0
        if self.offset_s is not None and offset_s > self.offset_s:
            drift = 1e-3 if self.step_s and is_standard_rate(1 / self.step_s, 1e-9) else 0.03
            self.pause_s = pause_s(offset_s - self.offset_s - lasted_s, lasted_s, self.step_s, 0.0, drift)
        elif stamp_s is not None and self.stamp_s is not None:
            elapsed_s = (stamp_s - self.stamp_s + _DAY_S / 2) % _DAY_S - _DAY_S / 2
            self.pause_s = pause_s(elapsed_s - lasted_s, lasted_s, self.step_s, _STAMP_JITTER_S, 0.03)
        self.first_row, self.offset_s, self.stamp_s = row, offset_s, stamp_s


class _Series:
    """The columns of the first segment, which every later one must repeat."""

    def __init__(self, source: TextSource, dialect: Dialect, header: Header, out: Builder) -> None:
        self._out, self._dialect, self._names = out, dialect, header["X_Value"]
        self._axis = Axis(_cell(header, "X_Unit_Label", 1), _cell(header, "X_Dimension", 1))
        if self._axis.quantity == "frequency":
            raise spectrum_error()
        self._columns: dict[int, _Column] = {}
        timed = _cell(header, "X_Columns", 1) != "No"
        x_unit = self._axis.unit or ("s" if self._axis.quantity == "time" else self._axis.name)
        for at, name in enumerate(self._names[:-1] if self._names[-1] == "Comment" else self._names):
            is_time = name == "X_Value"
            if timed or not is_time:
                step = _cell(header, "Delta_X", at + is_time).replace(",", ".")
                track = Track(name, x_unit if is_time else _cell(header, "Y_Unit_Label", at), column=at + 1)
                track.rate_hz = None if is_time else header_rate_hz([(f"dt [{x_unit}]", step)])
                if not timed and self._axis.quantity != "time":
                    start = dialect.number(_cell(header, "X0", at)) or 0.0
                    track.axis = Axis(x_unit, step=dialect.number(_cell(header, "Delta_X", at)), start=start)
                self._columns[at] = _Column(out.add(track), is_time)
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
        offset_s = (self._dialect.number(_cell(header, "X0", 1)) or 0.0) * self._axis.unit_s
        self._timing.start(self._count, offset_s, time_of_day_s(_cell(header, "Time", 1)))
        if self._timing.pause_s and 0 not in self._columns:
            for column in self._columns.values():
                column.track.pauses[column.track.length] = self._timing.pause_s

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
            due_s = column.latest_s + (self._timing.step_s + self._timing.pause_s) / self._axis.unit_s
            column.shift_s = float(due_s - times_s[0]) if restarts else 0.0
        column.latest_s = times_s[-1] + column.shift_s
        return times_s + column.shift_s

    def finish(self) -> None:
        lacking = self._packet - (self._count - self._timing.first_row)
        if lacking > 0 or self._rows.cut_short:
            self._out.cut_short(self._count, self._count + lacking if lacking > 0 else None)


def _cell(header: Header, key: str, at: int) -> str:
    row = header.get(key, [])
    return row[at] if at < len(row) else ""

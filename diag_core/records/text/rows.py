"""The rows of a text table as numbers: compiled or by Arrow where they are regular, else line by line."""

import csv
import math
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pyarrow
import pyarrow.csv

from diag_core.errors import CrankscopeError
from diag_core.records.text.cells import MISSING, SPACES, is_comment
from diag_core.records.text.layout import STAMP, Layout
from diag_core.records.text.source import TextSource

COMPILED_BYTES = 2**23
_WORKERS = min(os.cpu_count() or 1, 6)
_LINE_BY_LINE_BYTES = 2**14


class RowReader:
    """Reads the columns of ``layout``. Text below the last row is a footer; text between rows is an error."""

    def __init__(self, source: TextSource, layout: Layout) -> None:
        self.cut_short = False
        """Whether the file stops inside a row."""
        self._source = source
        self._layout = layout
        self._footer: tuple[str, int] | None = None

    def read_all(self) -> Iterator[list[np.ndarray]]:
        """Every row below the header. A large file is parsed ahead, on several cores."""
        chunks = self._source.chunks(skip_lines=len(self._layout.header))
        if self._source.size < COMPILED_BYTES:
            for chunk in chunks:
                yield from self.read(chunk)
            return
        from diag_core.records.text.compiled import parse

        with ThreadPoolExecutor(_WORKERS) as pool:
            jobs = ((chunk, pool.submit(parse, chunk, self._layout)) for chunk in chunks)
            ahead = deque(islice(jobs, 2 * _WORKERS))
            while ahead:
                chunk, job = ahead.popleft()
                ahead.extend(islice(jobs, 1))
                block = job.result()
                yield from self.read(chunk) if block is None or self._footer else [block]

    def read(self, chunk: bytes) -> Iterator[list[np.ndarray]]:
        """The rows of the next chunk, in blocks of a float64 array a column."""
        table = self._regular(chunk) if chunk.endswith(b"\n") and not self._footer else None
        middle = chunk.find(b"\n", len(chunk) // 2) + 1
        if table is not None:
            for batch in table.to_batches():
                yield [self._numbers(batch[str(at)], at) for at in self._layout.columns]
        elif len(chunk) > _LINE_BY_LINE_BYTES and 0 < middle < len(chunk):
            yield from self.read(chunk[:middle])
            yield from self.read(chunk[middle:])
        else:
            rows = [self._row(line, chunk.endswith(b"\n")) for line in self._source.lines(chunk)]
            yield list(np.array([row for row in rows if row]).reshape(-1, len(self._layout.columns)).T)

    def _regular(self, chunk: bytes) -> pyarrow.Table | None:
        """The chunk as a table, if every line of it is a row like the first."""
        layout, dialect = self._layout, self._layout.dialect
        if dialect.delimiter == SPACES:
            chunk = _single_spaced(chunk)
        first = chunk[: chunk.find(b"\n")].decode(errors="replace").replace("\r", "")
        types = {
            str(at): pyarrow.string() if at in layout.stamps else pyarrow.float64() for at in layout.columns
        }
        names = [
            str(at) for at in range(len(next(csv.reader([first], delimiter=dialect.delimiter), [])) or 1)
        ]
        # Arrow's threads let go of their input late, which aborts an exiting process if Python owns it.
        owned = pyarrow.BufferOutputStream()
        owned.write(chunk)
        try:
            table = pyarrow.csv.read_csv(
                owned.getvalue(),
                pyarrow.csv.ReadOptions(column_names=names, block_size=max(2**19, 4 * len(first))),
                pyarrow.csv.ParseOptions(delimiter=dialect.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    include_missing_columns=True,
                    null_values=MISSING,
                    decimal_point=dialect.decimal,
                    check_utf8=False,
                ),
            )
        except pyarrow.ArrowInvalid:
            return None
        if b'"' in chunk and table.num_rows < sum(map(bool, chunk.splitlines())):
            return None  # a stray quote in a remark has swallowed rows
        may_have_blank_rows = all(column.null_count for column in table.columns)
        return None if may_have_blank_rows else table

    def _numbers(self, column: pyarrow.Array, at: int) -> np.ndarray:
        if at in self._layout.stamps:
            return np.array([time_of_day_s(cell.strip()) for cell in column.to_pylist()], np.float64)
        return _floats(column)

    def _row(self, line: str, ended: bool) -> list[float] | None:
        layout = self._layout
        row = layout.dialect.split(line)
        if not row or is_comment(row):
            return None
        values = [self._value(row[at] if at < len(row) else "", at) for at in layout.columns]
        last = max(set(layout.columns) - set(layout.spare), default=0)
        if not ended and (
            None in values or (len(row) <= last and line.count(layout.dialect.delimiter) < last)
        ):
            self.cut_short = values[0] is not None
            return None
        if values[0] is None:
            self._footer = self._footer or (line, layout.columns[0])
            return None
        if self._footer:
            raise self._error(*self._footer)
        if None in values:
            raise self._error(line, layout.columns[values.index(None)])
        if len(row) > layout.width and layout.dialect.number(row[-1]) is not None:
            raise CrankscopeError(
                f"line {self._source.find(line):,} has {len(row)} cells where the others have {layout.width}",
                "Correct or delete that line",
            )
        return [value for value in values if value is not None]

    def _value(self, cell: str, at: int) -> float | None:
        value = time_of_day_s(cell) if at in self._layout.stamps else self._layout.dialect.number(cell)
        return math.nan if value is None and at in self._layout.spare else value

    def _error(self, line: str, at: int) -> CrankscopeError:
        cell = self._layout.dialect.split(line)[at:][:1] or [""]
        number = self._source.find(line, after=len(self._layout.header))
        return CrankscopeError(
            f"line {number:,} has '{cell[0][:40]}' in column {at + 1}, where a number belongs",
            "Correct or delete that line; a file holds one table, with one kind of decimal mark",
        )


def time_of_day_s(cell: str) -> float | None:
    match = STAMP.fullmatch(cell)
    if match is None:
        return None
    hours = int(match[1]) % 12 + 12 * (match[4].upper() == "P") if match[4] else int(match[1])
    return 3600 * hours + 60 * int(match[2]) + float(match[3].replace(",", "."))


def _floats(column: pyarrow.Array) -> np.ndarray:
    """A column with NaN for its gaps, without the import of pandas that `to_numpy` makes."""
    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    valid, data = column.buffers()
    values = np.frombuffer(data, np.float64, len(column))
    if not column.null_count:
        return values
    bits = np.unpackbits(np.frombuffer(valid, np.uint8), count=len(column), bitorder="little")
    return np.where(bits, values, np.nan)


def _single_spaced(chunk: bytes) -> bytes:
    """Lines with one space between their cells and none around them."""
    text = np.frombuffer(chunk.translate(bytes.maketrans(b"\t\r()", b"    ")), np.uint8)
    text = text[np.append((text[:-1] != 32) | (text[1:] > 32), True)]
    return text.tobytes().replace(b"\n ", b"\n").lstrip(b" ")

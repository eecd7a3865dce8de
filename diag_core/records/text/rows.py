"""The rows of a text table as numbers: by Arrow where they are regular, else line by line."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow
import pyarrow.csv

from diag_core.errors import CrankscopeError
from diag_core.records.text.cells import MISSING, SPACES
from diag_core.records.text.layout import Layout
from diag_core.records.text.source import TextSource

_LINE_BY_LINE_BYTES = 2**14


class RowReader:
    """Reads the columns of ``layout``. Text below the last row is a footer; text between rows is an error."""

    def __init__(self, source: TextSource, layout: Layout) -> None:
        self.cut_short = False
        """Whether the file stops inside a row."""
        self._source = source
        self._layout = layout
        self._line = len(layout.header)
        self._footer: CrankscopeError | None = None

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        """Blocks of rows, as a float64 array a column."""
        for chunk in self._source.chunks(skip_lines=self._line):
            yield from self._read(chunk)

    def _read(self, chunk: bytes) -> Iterator[list[np.ndarray]]:
        table = self._regular(chunk) if chunk.endswith(b"\n") and not self._footer else None
        middle = chunk.find(b"\n", len(chunk) // 2) + 1
        if table is not None:
            self._line += table.num_rows
            yield [_floats(column) for column in table.columns]
        elif len(chunk) > _LINE_BY_LINE_BYTES and 0 < middle < len(chunk):
            yield from self._read(chunk[:middle])
            yield from self._read(chunk[middle:])
        else:
            rows = [self._row(line, chunk.endswith(b"\n")) for line in self._source.lines(chunk)]
            yield list(np.array([row for row in rows if row]).reshape(-1, len(self._layout.columns)).T)

    def _regular(self, chunk: bytes) -> pyarrow.Table | None:
        """The chunk as a table, if every line of it is a row like the first."""
        dialect = self._layout.dialect
        if dialect.delimiter == SPACES:
            chunk = _single_spaced(chunk)
        width = chunk[: chunk.find(b"\n")].count(dialect.delimiter.encode()) + 1
        names = [str(at) for at in self._layout.columns]
        try:
            table = pyarrow.csv.read_csv(
                pyarrow.BufferReader(chunk),
                pyarrow.csv.ReadOptions(column_names=[str(at) for at in range(width)], block_size=2**21),
                pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pyarrow.float64()),
                    include_columns=names,
                    null_values=MISSING,
                    decimal_point=dialect.decimal,
                    check_utf8=False,
                ),
            )
        except (pyarrow.ArrowInvalid, pyarrow.ArrowKeyError):
            return None
        return None if all(column.null_count for column in table.columns) else table

    def _row(self, line: str, ended: bool) -> list[float] | None:
        self._line += 1
        dialect, columns = self._layout.dialect, self._layout.columns
        row = dialect.split(line)
        if not row or (row[0].startswith("#") and row[0] not in MISSING):
            return None
        cells = [row[at] if at < len(row) else "" for at in columns]
        values = [dialect.number(cell) for cell in cells]
        if not ended and (None in values or len(row) <= columns[-1]):
            self.cut_short = values[0] is not None
            return None
        if None in values:
            at = values.index(None)
            error = CrankscopeError(
                f"line {self._line:,} has '{cells[at][:40]}' in column {columns[at] + 1}, which is no number",
                "Correct or delete that line; a file holds one table",
            )
            if at:
                raise error
            self._footer = self._footer or error
            return None
        if self._footer:
            raise self._footer
        return [math.nan if value is None else value for value in values]


def _floats(column: pyarrow.ChunkedArray) -> np.ndarray:
    """A column as an array with NaN for its gaps, without the import of pandas that `to_numpy` makes."""
    parts = []
    for chunk in column.chunks:
        valid, data = chunk.buffers()
        values = np.frombuffer(data, np.float64, len(chunk))
        if chunk.null_count:
            bits = np.unpackbits(np.frombuffer(valid, np.uint8), count=len(chunk), bitorder="little")
            values = np.where(bits, values, np.nan)
        parts.append(values)
    return np.concatenate(parts)


def _single_spaced(chunk: bytes) -> bytes:
    """Lines with one space between their cells and none around them."""
    text = np.frombuffer(chunk.translate(bytes.maketrans(b"\t\r()", b"    ")), np.uint8)
    text = text[np.append((text[:-1] != 32) | (text[1:] > 32), True)]
    return text.tobytes().replace(b"\n ", b"\n").lstrip(b" ")

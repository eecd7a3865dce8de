"""A text file of any size as chunks of whole lines, and its rows as numbers.

Regular rows go to the compiled parser or to Arrow. The rest are read line by line, which names any error.
"""

import codecs
import csv
import math
import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow
import pyarrow.csv

from diag_core.errors import CrankscopeError
from diag_core.files import decode
from diag_core.records.limits import CHUNK_BYTES
from diag_core.records.text.layout import MARK, MISSING, SPACES, STAMP, Layout, is_comment

HEAD_BYTES = 2**18
MAX_LINE_BYTES = 2**21


class TextSource:
    """Chunks hold lines that end in LF or CRLF, in `encoding`, which is one that extends ASCII."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self.position = 0
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES // 4)
        whole = head if len(head) == self.size or b"\0" in head[:64] else head[: head.rfind(b"\n") + 1]
        self._stored = "utf_8" if head.isascii() and b"\0" not in head else decode(whole or head)[1]
        self.encoding = "utf_8" if self._stored == "utf_16" else self._stored
        self._bare_returns = b"\n" not in head and b"\r" in head

    def head(self) -> list[str]:
        """The lines at the start."""
        chunks = self.chunks(size=HEAD_BYTES)
        lines: list[str] = []
        for chunk in chunks:
            lines += self.lines(chunk)
            if len(lines) > 8:
                break
        return lines

    def lines(self, chunk: bytes) -> list[str]:
        text = str(chunk, self.encoding, "replace").replace("\r\n", "\n").removesuffix("\n")
        return [line.rstrip("\r") for line in text.split("\n")] if "\r" in text else text.split("\n")

    def find(self, line: str, after: int = 0) -> int:
        """The number of the first such line past line ``after``. Only an error is worth this second pass."""
        number = after
        for chunk in self.chunks(skip_lines=after):
            lines = self.lines(chunk)
            if line in lines:
                return number + lines.index(line) + 1
            number += len(lines)
        return number

    def chunks(self, skip_lines: int = 0, size: int = CHUNK_BYTES // 2) -> Iterator[bytes]:
        """What follows the first ``skip_lines`` lines. Only the last chunk may end inside a line."""
        rest = b""
        for block in self._blocks(size):
            end = block.rfind(b"\n") + 1
            if not end:
                rest += block
                if len(rest) > MAX_LINE_BYTES:
                    raise CrankscopeError(
                        f"a line is longer than {MAX_LINE_BYTES // 2**20} MiB",
                        "Save a column a channel and a row a sample",
                    )
                continue
            chunk, rest = rest + block[:end], block[end:]
            if skip_lines:
                *skipped, chunk = chunk.split(b"\n", skip_lines)
                skip_lines -= len(skipped)
            if chunk:
                yield chunk
        if rest and not skip_lines:
            yield rest

    def _blocks(self, size: int) -> Iterator[bytes]:
        wide = codecs.getincrementaldecoder("utf_16")("replace") if self._stored == "utf_16" else None
        with self.path.open("rb") as file:
            if file.read(3) != codecs.BOM_UTF8:
                file.seek(0)
            while block := file.read(_to_line_end(file, size)):
                self.position = file.tell()
                block = wide.decode(block).encode() if wide else block
                yield block.replace(b"\r", b"\n") if self._bare_returns else block


def _to_line_end(file: BinaryIO, size: int) -> int:
    """``size`` and the rest of that line, so that most blocks are whole lines without being copied."""
    start = file.tell()
    file.seek(size, 1)
    rest = file.readline(2**16)
    file.seek(start)
    return size + len(rest)


COMPILED_BYTES = 200 * 10**6
"""Loading the compiled parser takes as long as it saves on this much text, in one file or in several."""
_LARGE_BYTES = 2**23
_WORKERS = min(os.cpu_count() or 1, 6)
_LINE_BY_LINE_BYTES = 2**14


class RowReader:
    """Reads the columns of ``layout``. Text below the last row is a footer; text between rows is an error."""

    _large_bytes = 0
    """How much this process has read in large files."""

    def __init__(self, source: TextSource, layout: Layout) -> None:
        self.cut_short = False
        """Whether the file stops inside a row."""
        self.marks: list[str] = []
        """The lines such as ``MARK 003`` that an instrument wrote between the rows."""
        self._source = source
        self._layout = layout
        self._footer: tuple[str, int] | None = None

    def read_all(self) -> Iterator[list[np.ndarray]]:
        """Every row below the header. A large file is parsed ahead, on several cores."""
        chunks = self._source.chunks(skip_lines=len(self._layout.header))
        is_large = self._source.size >= min(_LARGE_BYTES, COMPILED_BYTES)
        RowReader._large_bytes += self._source.size * is_large
        if not is_large or RowReader._large_bytes < COMPILED_BYTES:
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
        if dialect.delimiter == SPACES and any(blank in chunk for blank in b" \t()"):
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
        if MARK.match(line) and (layout.columns[0] == 0 or len(row) <= layout.columns[0]):
            self.marks.append(row[0] if len(row) == 1 else line.strip())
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
        is_stamp = at in self._layout.stamps and cell not in MISSING
        value = time_of_day_s(cell) if is_stamp else self._layout.dialect.number(cell)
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

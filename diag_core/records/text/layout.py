"""Where the numbers are in a text file: its dialect, its first row of data and its numeric columns."""

import re
from collections import Counter
from dataclasses import dataclass

from diag_core.errors import CrankscopeError
from diag_core.records import limits
from diag_core.records.text.cells import MISSING, SPACES, Dialect

_DIALECTS = [
    *(Dialect(delimiter, decimal) for delimiter in "\t;|" for decimal in ".,"),
    *(Dialect(delimiter, decimal) for delimiter in ("," + SPACES) for decimal in ".,"),
]
_SAMPLE_CHARACTERS = 6000
STAMP = re.compile(
    r"(?:(\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[ T])?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)(?:Z|[+-][\d:]+)?"
)
"""A time of day, perhaps after a date."""


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    columns: tuple[int, ...]
    """The columns that hold numbers or times of day, from 0."""
    stamps: tuple[int, ...]
    """Those that hold times of day."""
    header: tuple[str, ...]
    """The lines above the first row of data."""


def find_layout(lines: list[str]) -> Layout:
    """The layout of a table, from the lines at its start."""
    sample = _sample(lines)
    dialect = _find_dialect(sample)
    rows = [row for line in sample if _has_numbers(row := dialect.split(line), dialect)]
    if not rows:
        raise CrankscopeError("no table of numbers was found", "Save a column a channel and a row a sample")
    limits.check_channels(max(map(len, rows)))
    layout = _layout(lines, rows, dialect)
    return _settle_commas(lines, rows, layout) if dialect == Dialect(",", ".") else layout


def _sample(lines: list[str]) -> list[str]:
    """Lines from all over the later part, which is data if any part is."""
    filled = [line for line in lines if line.strip(" \t,;|\r")]
    later = filled[len(filled) // 2 :] if len(filled) > 60 else filled
    count = max(_SAMPLE_CHARACTERS // (len(later[len(later) // 2]) + 40), 3) if later else 1
    return later[:: max(len(later) // count, 1)]


def _is_value(cell: str, dialect: Dialect) -> bool:
    return cell not in MISSING and (dialect.number(cell) is not None or bool(STAMP.fullmatch(cell)))


def _has_numbers(row: list[str], dialect: Dialect) -> bool:
    return any(_is_value(cell, dialect) for cell in row)


def _find_dialect(sample: list[str]) -> Dialect:
    """The dialect in which most of the text reads as numbers; the earlier of two that do as well."""

    def score(dialect: Dialect) -> int:
        cells = [cell for line in sample for cell in dialect.split(line)[:40] if _is_value(cell, dialect)]
        if dialect.delimiter != SPACES and not any(dialect.delimiter in line for line in sample):
            return 0
        return sum(sum(map(str.isdigit, cell)) for cell in cells)

    sample = [line[:2000] for line in sample]
    for delimiter in "\t;|":
        if sum(delimiter in line.strip() for line in sample) > len(sample) / 2:
            best = max(Dialect(delimiter, "."), Dialect(delimiter, ","), key=score)
            if score(best):
                return best
    return max(_DIALECTS, key=score)


def _layout(lines: list[str], rows: list[list[str]], dialect: Dialect) -> Layout:
    values = Counter(at for row in rows for at, cell in enumerate(row) if _is_value(cell, dialect))
    filled = Counter(at for row in rows for at, cell in enumerate(row) if cell not in MISSING)
    columns = tuple(at for at in sorted(values) if values[at] > filled[at] / 3)
    stamps = {at for row in rows for at, cell in enumerate(row) if at in columns and STAMP.fullmatch(cell)}
    usual = [at for at in columns if values[at] > len(rows) / 2] or list(columns)

    def is_data(line: str) -> bool:
        row = dialect.split(line)
        cells = [row[at] for at in columns if at < len(row)]
        return (
            len(row) > usual[0]
            and (len(row) > usual[-1] or line.count(dialect.delimiter) >= usual[-1])
            and not line.lstrip().startswith("#")
            and all(cell in MISSING or _is_value(cell, dialect) for cell in cells)
            and _has_numbers(cells, dialect)
        )

    start = next((at for at, line in enumerate(lines) if columns and is_data(line)), None)
    if start is None:
        raise CrankscopeError("no table of numbers was found", "Save a column a channel and a row a sample")
    if _numbers_the_columns(dialect.split(lines[start]), rows):
        start += 1
    return Layout(dialect, columns, tuple(sorted(stamps)), tuple(lines[:start]))


def _numbers_the_columns(first: list[str], rows: list[list[str]]) -> bool:
    """Whether a first row is the 0, 1, 2 that pandas writes above columns without names."""
    names = first[1:] if first[:1] == [""] else first
    return (
        len(first) > 1
        and names == [str(at) for at in range(len(names))]
        and not any(row[-1].lstrip("-").isdigit() for row in rows[1:])
    )


def _settle_commas(lines: list[str], rows: list[list[str]], layout: Layout) -> Layout:
    """Tell two columns of whole numbers from one column with decimal commas."""
    pairs = [row for row in rows if len(row) == 2]
    if layout.columns != (0, 1) or not all(
        re.fullmatch(r"[+-]?\d+,\d+([eE][+-]?\d+)?", ",".join(row)) and '"' not in lines[-1] for row in pairs
    ):
        return layout
    names = next((row for line in reversed(layout.header) if (row := layout.dialect.split(line))), [])
    if len(names) == 2 or any(", " in line for line in lines[len(layout.header) :][:5]):
        return layout
    if len(names) == 1 or any(whole == "-0" or re.match(r"0\d", part) for whole, part in pairs):
        single = Dialect(";", ",")
        return _layout(lines, [[",".join(row)] for row in rows], single)
    firsts = [int(whole) for whole, _ in pairs]
    if firsts == sorted(set(firsts)) or len({len(part) for _, part in pairs}) > 1:
        return layout
    raise CrankscopeError(
        f"'{lines[len(layout.header)].strip()}' may be two whole numbers or one with a decimal comma",
        "Add a first line that names each column",
    )

"""Where the numbers are in a text file: its dialect, its first row of data and its numeric columns."""

import csv
import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from unicodedata import normalize

from diag_core.errors import CrankscopeError
from diag_core.records import limits

SPACES = " "
"""The delimiter that stands for any run of blanks."""
MISSING = (
    *("", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "null", "NULL", "None", "-", "--", "---"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NV", "#WERT!"),
    *(
        "Undefined",
        "undefined",
        "UNDEFINED",
        "Invalid",
        "invalid",
        "Overload",
        "OVER",
        "+OVER",
        "-OVER",
        "BURNOUT",
    ),
    *("1.#QNAN", "-1.#IND", "-nan(ind)"),
)
_BLANKS = re.compile(r'"([^"]*)"|([^\s()]+|(?<=\s)\([^\s\d()][^\s()]*\))')
_UNUSUAL = re.compile(r'["()\x00\x1a]')
_NUMBER = (
    r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}' ’]\d{{3}})+)(?:{point}\d*)?|{point}\d+)(?:[ed][+-]?\d+)?"
)
_NUMBERS = {
    ".": re.compile(_NUMBER.format(group=",", point=r"\."), re.IGNORECASE | re.ASCII),
    ",": re.compile(_NUMBER.format(group=".", point=","), re.IGNORECASE | re.ASCII),
}
_PLAIN = re.compile(r"[+-]?\d+\.?\d*(?:[eE][+-]?\d+)?", re.ASCII)
_TYPOGRAPHY = str.maketrans("−–", "--", "\u200b\ufeff")
_TO_PYTHON = {".": str.maketrans("dD", "ee", ",' ’"), ",": str.maketrans(",dD", ".ee", ".' ’")}
_INFINITE = {"inf": math.inf, "+inf": math.inf, "-inf": -math.inf, "∞": math.inf, "-∞": -math.inf}


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str

    def split(self, line: str) -> list[str]:
        """The cells of a line, without their padding or the empty ones at its end."""
        if self.delimiter == SPACES and not _UNUSUAL.search(line):
            return line.split()
        if self.delimiter == SPACES:
            cells = [quoted or bare for quoted, bare in _BLANKS.findall(line)]
        elif '"' in line:
            cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        else:
            cells = line.split(self.delimiter)
        cells = [cell.strip().strip("\x00\x1a") for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def number(self, cell: str) -> float | None:
        """The number in a cell, NaN if it says that there is none, or None if it holds something else."""
        if self.decimal == "." and _PLAIN.fullmatch(cell):
            return float(cell)
        cell = cell.strip() if cell.isascii() else normalize("NFKC", cell).translate(_TYPOGRAPHY).strip()
        if _NUMBERS[self.decimal].fullmatch(cell):
            return float(cell.translate(_TO_PYTHON[self.decimal]))
        return math.nan if cell in MISSING else _INFINITE.get(cell.lower())


def is_comment(row: list[str]) -> bool:
    return bool(row) and row[0].startswith("#") and row[0] not in MISSING


_DIALECTS = [
    *(Dialect(delimiter, decimal) for delimiter in "\t;|" for decimal in ".,"),
    *(Dialect(delimiter, decimal) for delimiter in ("," + SPACES) for decimal in ".,"),
]
_SAMPLE_CHARACTERS = 6000
STAMP = re.compile(
    r"(?:\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}[ T]+)?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)(?: ?([AaPp])[Mm]|Z|[+-][\d:]+)?"
)
"""A time of day, perhaps after a date."""
MARK = re.compile(r'[\s"]*(MARK(ER)?|EVENT)\b(?![\s"]*[,;\t|][\s"]*[-+.\d])', re.IGNORECASE)
"""The start of a line that an instrument writes between the rows, such as ``MARK 003``."""


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    width: int
    columns: tuple[int, ...]
    """The columns that hold numbers or times of day, from 0."""
    stamps: tuple[int, ...] = ()
    """Those that hold times of day."""
    header: tuple[str, ...] = ()
    """The lines above the first row of data."""
    spare: tuple[int, ...] = ()
    """The columns that are empty at first. Text in them is read as NaN."""


def find_layout(lines: list[str]) -> Layout:
    """The layout of a table, from the lines at its start."""
    sample = _sample(lines)
    dialect = _find_dialect(sample)
    rows = [row for line in sample if _has_numbers(row := dialect.split(line), dialect)]
    if not rows:
        raise _no_table()
    limits.check_channels(max(map(len, rows)))
    layout = _layout(lines, rows, dialect)
    return _settle_commas(lines, rows, layout) if dialect == Dialect(",", ".") else layout


def _sample(lines: list[str]) -> list[str]:
    """Lines spread over the second half, which is past any header."""
    for stride in (len(lines) // 1000 | 1, 1):  # A thousand lines are enough, unless most are empty.
        if len(filled := [line for line in lines[::stride] if line.strip(" \t,;|\r")]) > 300:
            break
    later = filled[len(filled) // 2 :] if len(filled) > 60 else filled
    count = max(_SAMPLE_CHARACTERS // (len(later[len(later) // 2]) + 40), 3) if later else 1
    sample = later[:: max(len(later) // count, 1)]
    return [line for line in sample if not MARK.match(line)] or sample


def _is_value(cell: str, dialect: Dialect) -> bool:
    return cell not in MISSING and (dialect.number(cell) is not None or bool(STAMP.fullmatch(cell)))


def _has_numbers(row: list[str], dialect: Dialect) -> bool:
    return any(_is_value(cell, dialect) for cell in row)


def _find_dialect(sample: list[str]) -> Dialect:
    """The dialect in which most of the text reads as numbers; the earlier of two that do as well."""

    @cache
    def score(dialect: Dialect) -> int:
        if dialect.delimiter != SPACES and not any(dialect.delimiter in line for line in sample):
            return 0
        cells = [cell for line in sample for cell in dialect.split(line)[:40] if _is_value(cell, dialect)]
        return sum(sum(map(str.isdigit, cell)) for cell in cells)

    sample = [line[:2000] for line in sample]
    if not re.search(r"[\t;|,]", "".join(sample)):
        return Dialect(SPACES, ".")
    for delimiter in "\t;|":
        if sum(delimiter in line.strip() for line in sample) > len(sample) / 2:
            best = max(Dialect(delimiter, "."), Dialect(delimiter, ","), key=score)
            if score(best):
                break
    else:
        best = max(_DIALECTS, key=score)
    other = Dialect(best.delimiter, ",")
    cells = [cell for line in sample for cell in best.split(line) if _is_value(cell, best)]
    grouped = next((cell for cell in cells if "," in cell), None)
    if best == other or grouped is None or score(other) < score(best):
        return best
    if best.delimiter == ";":
        return other
    raise CrankscopeError(
        f"the comma in '{grouped}' may mark decimals or thousands",
        "Save the numbers with decimal points and no thousands separators",
    )


def _layout(lines: list[str], rows: list[list[str]], dialect: Dialect) -> Layout:
    values = Counter(at for row in rows for at, cell in enumerate(row) if _is_value(cell, dialect))
    filled = Counter(at for row in rows for at, cell in enumerate(row) if cell not in MISSING)
    columns = tuple(at for at in sorted(values) if values[at] > filled[at] / 3)
    stamps = [at for at in columns if any(STAMP.fullmatch(row[at]) for row in rows[-3:] if at < len(row))]
    usual = [at for at in columns if values[at] > len(rows) / 2] or list(columns)

    if not columns:
        raise _no_table()
    start = _first_row(lines, dialect, columns, usual, labelled=columns[0] == 1 and 0 not in filled)
    start += _numbers_the_columns(lines[start : start + 20], dialect)
    first = [at + 1 for at, cell in enumerate(dialect.split(lines[start])) if _is_value(cell, dialect)]
    widths = [usual[-1] + 1, *first[-1:], *(at + 1 for at in filled if filled[at] > len(rows) / 10)]
    separated = 0
    if dialect.delimiter != SPACES:
        widths += [len(dialect.split(line)) for line in lines[max(start - 3, 0) : start]]
        separated = "".join(lines[start : start + 1]).count(dialect.delimiter) + 1
    width = max(widths)
    limits.check_channels(width)
    spare = [at for at in range(columns[0], min(separated, width)) if at not in filled]
    found = sorted(spare + [at for at in columns if at < max(width, separated)])
    return Layout(
        dialect, max(width, found[-1] + 1), tuple(found), tuple(stamps), tuple(lines[:start]), tuple(spare)
    )


def _first_row(
    lines: list[str], dialect: Dialect, columns: tuple[int, ...], usual: list[int], labelled: bool
) -> int:
    """Where the data start. ``labelled`` says that the first column is only for the header's labels."""

    def cells(line: str) -> list[str]:
        """Its cells in ``columns``, if it is as wide as a row of data."""
        row = dialect.split(line)
        wide = len(row) > usual[-1] or (len(row) > usual[0] and line.count(dialect.delimiter) >= usual[-1])
        if not wide or is_comment(row) or (labelled and row[0]):
            return []
        return [row[at] for at in columns if at < len(row)]

    for start, line in enumerate(lines):
        row = cells(line)
        if _has_numbers(row, dialect) and all(cell in MISSING or _is_value(cell, dialect) for cell in row):
            if any(_are_settings(cells(later)) for later in lines[start + 1 : start + 4]):
                continue  # This row numbers the channels.
            # A damaged first row is an error to report, not a heading.
            while start and _is_damaged_row(cells(lines[start - 1]), dialect):
                start -= 1
            return start
    raise _no_table()


def _are_settings(cells: list[str]) -> bool:
    return len(cells) > 1 and all("=" in cell for cell in cells)


def _is_damaged_row(cells: list[str], dialect: Dialect) -> bool:
    """Whether a line is a row of data with a bad cell, and not a heading."""
    if not cells or _is_value(cells[0], dialect):
        return bool(cells)
    return bool(re.search(r"\d[.,]\d|^\(\d+\)$|^\d+-$", cells[0])) and _has_numbers(cells[1:], dialect)


def _no_table() -> CrankscopeError:
    return CrankscopeError("no table of numbers was found", "Save a column a channel and a row a sample")


def _numbers_the_columns(lines: list[str], dialect: Dialect) -> bool:
    """Whether the first of some rows is the 0, 1, 2 or 1, 2, 3 that stands above columns without names."""
    first, *rows = (dialect.split(line) for line in lines)
    names = first[1:] if first[0] == "" else first
    if len(first) < 2 or not any(names == [str(at + one) for at in range(len(names))] for one in (0, 1)):
        return False
    axis = [dialect.number(row[0]) or 0.0 for row in [first, *rows[:2]] if row]
    in_step = len(axis) == 3 and math.isclose(axis[1] - axis[0], axis[2] - axis[1], rel_tol=0.1)
    return first[0] == "" or not (in_step or all(row[-1].lstrip("-").isdigit() for row in rows if row))


def _has_fractions(rows: list[list[str]]) -> bool:
    """Whether a cell such as -0 or 05 shows that a decimal comma has split a number in two."""
    return any(re.fullmatch(r"-0|0\d+([eE].*)?", cell) for row in rows for cell in row)


def _settle_commas(lines: list[str], rows: list[list[str]], layout: Layout) -> Layout:
    """Tell columns of whole numbers from half as many with decimal commas."""
    first = lines[len(layout.header)].strip()
    names = next((row for line in reversed(layout.header) if (row := layout.dialect.split(line))), [])
    widest = max(map(len, rows))
    if widest <= max(len(names), 1) or " " in first or '"' in first:
        return layout
    if not all(re.fullmatch(r"[+-]?\d+([eE][+-]?\d+)?", cell) for row in rows for cell in row):
        return layout
    if widest > 2:
        if widest > 2 * len(names) > 0 or not (len(names) > 1 or _has_fractions(rows)):
            return layout
        raise CrankscopeError(
            f"the commas in '{first[:60]}' seem to mark both columns and decimals",
            "Save it with semicolons between the columns, or with decimal points",
        )
    pairs = [row for row in rows if len(row) == 2]
    if len(names) == 1 or _has_fractions(pairs):
        single = Dialect(";", ",")
        return _layout(lines, [[",".join(row)] for row in rows], single)
    firsts = [int(whole) for whole, _ in pairs]
    if firsts == sorted(set(firsts)) or len({len(part) for _, part in pairs}) > 1:
        return layout
    raise CrankscopeError(
        f"'{first}' may be two whole numbers or one with a decimal comma",
        "Add a first line that names each column",
    )

"""Cells of a text table: splitting a line, and reading a number as people write it."""

import csv
import math
import re
from dataclasses import dataclass
from unicodedata import normalize

SPACES = " "
"""The delimiter that stands for any run of blanks."""
MISSING = (
    *("", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "null", "NULL", "None", "-", "--", "---"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NV", "#WERT!"),
)
_BLANKS = re.compile(r'"([^"]*)"|([^\s()]+|(?<=\s)\([^\s\d()][^\s()]*\))')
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

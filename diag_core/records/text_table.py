"""Small tables of words, such as manifests, however they were saved."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from unicodedata import normalize

from diag_core.errors import CrankscopeError, about
from diag_core.files import read_text
from diag_core.records.units import is_unit

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 2**27
_NUMBER = r"[+\-−]?\d+(,\d+)?|\D*"
"""A number with no point, or a cell such as n/a that stands for none."""
_DECIMAL_COMMA = r"[+\-−]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)"
"""A number whose comma cannot mark thousands."""
_SPREADSHEET_ERROR = r"^#(DIV/0!|[A-Z]+[!?])$"
_Rows = list[tuple[int, list[str]]]


def read_text_table(path: str | Path, required: Sequence[str] = ()) -> "pd.DataFrame":
    """A table of stripped strings, indexed by line number, with "" for an empty cell or a spreadsheet's error.

    Its heading is the first row that has every ``required`` name, and a row of units below that is passed
    over. Column names are in lower case. Columns of numbers get decimal points, unless all their commas may
    mark thousands.
    """
    import pandas as pd

    path = Path(path)
    with about(path):
        if path.stat().st_size > MAX_BYTES:
            raise CrankscopeError("this is too large for a list of files", "Give the manifest, not a record")
        text = normalize("NFC", read_text(path))
        (_, heading), *rows = _from_heading(text, [name.casefold() for name in required])
        if rows and text.count('"') % 2 and "\n" in rows[-1][1][-1]:
            raise CrankscopeError(
                "a quote is never closed, so it swallows the rows below", "Close or delete it"
            )
        names = [name.casefold() for name in heading]
        for name in filter(None, names):
            if names.count(name) > 1:
                raise CrankscopeError(f"the column '{name}' is there twice", "Rename or delete one")
        rows = [(line, row) for line, row in rows if [cell.casefold() for cell in row] != names]
        if rows and required and _is_units(dict(zip(names, rows[0][1], strict=False)), required):
            del rows[0]
        for line, row in rows:
            if len(row) > len(names):
                raise CrankscopeError(
                    f"line {line} has {len(row)} cells under {len(names)} headings",
                    "Put quotes around a cell that holds the separator, or add a heading",
                )
    cells = [row + [""] * (len(names) - len(row)) for _, row in rows]
    table = pd.DataFrame(cells, index=[line for line, _ in rows], columns=names, dtype=str)
    table = table.loc[:, [bool(name) for name in names]]
    table = table.replace(_SPREADSHEET_ERROR, "", regex=True)
    numeric = [name for name in set(table) - set(required) if table[name].str.fullmatch(_NUMBER).all()]
    if any(table[name].str.fullmatch(_DECIMAL_COMMA).any() for name in numeric):
        for name in numeric:
            table[name] = table[name].str.replace(r"(\d),(\d)", r"\1.\2", regex=True)
    return table


def read_grid(path: Path) -> list[list[str]]:
    """Every row that is not empty, all equally long, with the separator that most rows have."""
    text = normalize("NFC", read_text(path))
    tables = ([row for _, row in _rows(text, delimiter)] for delimiter in ";\t|,")
    rows = max(tables, key=lambda rows: sum(len(row) > 1 for row in rows))
    width = max(map(len, rows), default=0)
    return [row + [""] * (width - len(row)) for row in rows]


def _is_units(row: dict[str, str], required: Sequence[str]) -> bool:
    """Whether a row has nothing in its ``required`` cells, and only units in the rest."""
    cells = {name: cell.strip("[]()-") for name, cell in row.items()}
    return all(not cell or (name not in required and is_unit(cell)) for name, cell in cells.items())


def _from_heading(text: str, required: list[str]) -> _Rows:
    """The rows from the heading on, with the separator that gives the heading most columns."""
    tables = [_rows(text, delimiter) for delimiter in ",;\t|"]
    found = []
    for rows in tables:
        widest = max((len(row) for _, row in rows[:20]), default=0)
        for at, (_, row) in enumerate(rows):
            if set(required) <= {cell.casefold() for cell in row} if required else len(row) == widest:
                found.append(rows[at:])
                break
    if found:
        return max(found, key=lambda rows: len(rows[0][1]))
    firsts = [[cell.casefold() for cell in row] for rows in tables for _, row in rows[:20]]
    nearest = max(firsts, key=lambda row: (len(set(required) & set(row)), len(row)), default=None)
    if nearest is None:
        raise CrankscopeError("the file is empty", f"Give it the columns {', '.join(required)}")
    lacking = " or ".join(f"'{name}'" for name in required if name not in nearest)
    raise CrankscopeError(
        f"there is no column {lacking} among {', '.join(nearest)[:200]}",
        f"Name the columns in the first row, with {' and '.join(required)} among them",
    )


def _rows(text: str, delimiter: str) -> _Rows:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for raw in reader:
            row = [cell.strip().strip("\u200b\x1a\0") for cell in raw]
            while row and not row[-1]:
                row.pop()
            if row:
                rows.append((reader.line_num, row))
    except csv.Error as error:
        raise CrankscopeError(f"line {reader.line_num} is no row of a table", "Check its quotes") from error
    return rows

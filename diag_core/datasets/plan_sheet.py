"""A test plan in a workbook: finding its table among titles and notes, and the file that each row names."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from unicodedata import normalize

from diag_core.datasets.files import files_under
from diag_core.datasets.listing import may_hold_record
from diag_core.errors import CrankscopeError
from diag_core.files import ZIP_DAMAGE, open_zip
from diag_core.records.text_table import read_grid
from diag_core.records.units import is_unit

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_BYTES = 5_000_000
"""A larger workbook is taken for a record without being opened twice."""
MAX_UNPACKED_BYTES = 50_000_000
MAX_ROWS = 20_000
MAX_TRIED = 10
"""Of a folder's workbooks, only the smallest are tried as plans."""
HEADING_ROWS = 50
"""How far down a sheet its table's headings may lie."""
NO_VALUE = 1e29
"""Loggers write 1e30 or more for a reading that they do not have."""
_FILE_HEADING = re.compile(r"file|record|datei|fichier|archivo", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)

Grid = list[list[str]]


class FileIndex:
    """The records below a folder, by each way in which a plan may name them."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        self._named: defaultdict[str, list[str]] = defaultdict(list)
        self._numbered: defaultdict[int, list[str]] = defaultdict(list)
        for path in filter(may_hold_record, files):
            if path.is_relative_to(folder):
                name = path.relative_to(folder).as_posix()
                for key in {name, name.removesuffix(path.suffix), path.name, path.stem}:
                    self._named[_folded(key)].append(name)
                if numbers := re.findall(r"\d{1,9}", path.stem):
                    self._numbered[int(numbers[-1])].append(name)

    def named(self, cell: str) -> list[str]:
        """The files with this name, with or without its folder and ending."""
        key = _folded(cell.replace("\\", "/"))
        return self._named.get(key) or self._named.get(key.rpartition("/")[2], [])

    def find(self, cell: str) -> list[str]:
        """`named`, or else the files whose name ends in this number."""
        return self.named(cell) or (
            self._numbered.get(int(cell), []) if re.fullmatch(r"\d{1,9}", cell) else []
        )


@dataclass(frozen=True, eq=False)
class Plan:
    """The table of a test plan. All cells are text, as in a manifest."""

    path: Path
    sheet: str
    rows: dict[int, dict[str, str]]
    """By the row's number in the sheet, then by heading. A value that stands above the table is in every row."""
    file_heading: str
    """The column that seems to name the files."""
    files: FileIndex

    @property
    def headings(self) -> list[str]:
        return list(next(iter(self.rows.values())))

    def cells(self, heading: str) -> list[str]:
        """A column's cells that are not empty."""
        return [row[heading] for row in self.rows.values() if row[heading]]


def find_plans(files: Sequence[Path]) -> list[Plan]:
    """The test plans among the files of a folder."""
    workbooks = sorted((p for p in files if p.suffix.lower() in SUFFIXES and p.is_file()), key=_size)
    return [plan for path in workbooks[:MAX_TRIED] if (plan := read_plan(path, files))]


def read_plan(path: Path, files: Sequence[Path] | None = None) -> Plan | None:
    """The workbook's test plan, or None if it holds none: a table in which each row names a file.

    ``files`` are those that it may name; by default, all that lie below its folder.
    """
    if path.suffix.lower() not in SUFFIXES or not path.is_file() or _size(path) > MAX_BYTES:
        return None
    return _plan_in(dict(_grids(path)), path, files)


def read_text_plan(path: Path) -> Plan | None:
    """`read_plan` for a plan that was saved as CSV."""
    return _plan_in({"": read_grid(path)}, path, None) if _size(path) <= MAX_BYTES else None


def _plan_in(grids: dict[str, Grid], path: Path, files: Sequence[Path] | None) -> Plan | None:
    if not grids:
        return None
    files = _files_near(path) if files is None else files
    index = FileIndex(path.parent, [file for file in files if file != path])
    found = [(*place, sheet) for sheet, grid in grids.items() for place in _file_columns(grid, index)]
    if not found:
        return None
    _, top, first, column, sheet = max(found, key=lambda place: place[0])
    grid = grids[sheet]
    headings = _headings(grid[top], grid[top + 1] if first > top + 1 else None)
    above = {name: cell for name, cell in _values_above(grid[:top]) if name not in headings}
    rows = {
        at + 1: {name: cell for name, cell in zip(headings, row, strict=True) if name} | above
        for at, row in enumerate(grid)
        if at >= first and any(row) and row != grid[top]
    }
    return Plan(path, sheet, rows, headings[column], index)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _size(path: Path) -> int:
    return path.stat().st_size


def _folded(text: str) -> str:
    return normalize("NFC", text).casefold()


def _files_near(path: Path) -> list[Path]:
    with suppress(CrankscopeError):  # a folder of too many files, in which a plan has to give their paths
        return files_under(path.parent, [])
    return []


def _grids(path: Path) -> Iterator[tuple[str, Grid]]:
    """Each sheet that is short enough for a plan. A cell that is merged downwards fills its rows."""
    from python_calamine import CalamineError, CalamineWorkbook

    with suppress(CalamineError, *ZIP_DAMAGE):  # reading it as a record says what is wrong
        if zipfile.is_zipfile(path):
            with open_zip(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    return
        with CalamineWorkbook.from_path(path) as workbook:
            for name in workbook.sheet_names:
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods")
                if sheet.end and sheet.end[0] < MAX_ROWS:
                    grid = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
                    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
                        for row in grid[top + 1 : bottom + 1] if column < len(grid[0]) else ():
                            row[column] = grid[top][column]
                    yield name, grid


def _text(cell: Any) -> str:
    if isinstance(cell, bool | int | float):
        return f"{cell:.12g}" if abs(cell) < NO_VALUE else ""
    return cell.isoformat() if isinstance(cell, date) else " ".join(str(cell).split())


def _file_columns(grid: Grid, files: FileIndex) -> Iterator[tuple[tuple[int, ...], int, int, int]]:
    """Each column that may name files: how well it does, the rows of its heading and first cell, and its place."""
    tops = [at for at, row in enumerate(grid[:HEADING_ROWS]) if _is_heading_row(row)]
    for top in tops:
        first = top + 1 + (top + 1 in tops and _is_unit_row(grid[top + 1], grid[top]))
        for column, heading in enumerate(grid[top]):
            cells = [row[column] for row in grid[first:] if row[column]]
            if (
                not heading
                or not cells
                or files.named(heading)
                or _is_unit_row(grid[top], grid[max(top - 1, 0)])
            ):
                continue
            distinct, says_file = set(cells), bool(_FILE_HEADING.search(heading))
            named = sum(bool(files.named(cell)) for cell in distinct)
            numbered = sum(bool(files.find(cell)) for cell in distinct)
            words = sum(not is_number(cell) for cell in distinct)
            if (numbered > 1 and 2 * numbered > len(cells)) or (
                says_file and 2 * words > len(cells) > 1 - named
            ):
                yield (
                    (named, says_file, numbered, sum(map(bool, grid[top])), len(distinct), -top),
                    top,
                    first,
                    column,
                )


def _is_heading_row(row: Sequence[str]) -> bool:
    return any(row) and not any(map(is_number, row))


def _is_unit_row(row: Sequence[str], above: Sequence[str]) -> bool:
    """Whether a row gives the units of the headings above it. A heading that is merged downwards is in both."""
    own = [cell for cell, heading in zip(row, above, strict=True) if cell and cell != heading]
    return bool(own) and 2 * sum(cell[0] in "[(-°%" or is_unit(cell) for cell in own) > len(own)


def _headings(names: Sequence[str], units: Sequence[str] | None) -> list[str]:
    """Each with the unit from the row below, and numbered where it occurs again."""
    headings: list[str] = []
    for name, unit in zip(names, units or names, strict=True):
        heading = f"{name} [{unit.strip('[]()')}]" if name and unit not in ("", name) else name
        headings.append(f"{heading} #{len(headings) + 1}" if heading and heading in headings else heading)
    return headings


def _values_above(grid: Grid) -> Iterator[tuple[str, str]]:
    """Named values that hold for every test: a row of names over a row of values, or a name beside its value."""
    rows = iter(enumerate(grid))
    for at, row in rows:
        filled = [cell for cell in row if cell]
        if len(filled) > 2 and _is_heading_row(row) and at + 1 < len(grid):
            yield from ((name, cell) for name, cell in zip(row, next(rows)[1], strict=True) if name and cell)
        elif len(filled) in (2, 3) and not is_number(filled[0]):
            name, cell, *unit = filled
            yield name.rstrip(": ") + "".join(f" [{text.strip('[]()')}]" for text in unit), cell

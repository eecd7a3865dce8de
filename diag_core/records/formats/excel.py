"""Workbooks, through calamine. Each sheet is read as a text table, so the same headers are understood."""

import csv
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook

from diag_core.errors import CrankscopeError
from diag_core.files import temporary_folder
from diag_core.records import limits
from diag_core.records.builder import Builder
from diag_core.records.formats import delimited
from diag_core.records.text.header import find_settings
from diag_core.records.text.layout import Dialect

_FEW_ROWS = 32
"""A sheet shorter than this, beside a longer one, holds settings and no samples."""
_HEAD_ROWS = 50


@dataclass(frozen=True)
class _Sheet:
    name: str
    height: int
    """0 if it holds only words."""
    text: Path
    more: np.ndarray | None
    """The rows after those in `text`, where they are all numbers and need no parsing."""
    ends_in_numbers: bool
    """Whether its last row holds nothing else, unlike a row of settings."""


def read(path: Path, out: Builder) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_size(unpacked, limits.MAX_WHOLE_BYTES, "the unpacked workbook")
    with (
        path.open("rb") as file,
        CalamineWorkbook.from_filelike(file) as workbook,
        temporary_folder() as folder,
    ):
        sheets = []
        for at, name in enumerate(workbook.sheet_names):
            out.report(0, 1)
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            sheets.append(_sheet(name, rows, Path(folder) / f"{at}.tsv"))
        least = min(max(sheet.height for sheet in sheets), _FEW_ROWS)
        others = "\n".join(sheet.text.read_text("utf-8") for sheet in sheets if sheet.height < least)
        settings = find_settings(others.splitlines(), Dialect("\t", "."))
        short = [sheet for sheet in sheets if 1 < sheet.height < least and sheet.ends_in_numbers]
        out.left_out([f"sheet '{sheet.name}'" for sheet in short], "short")
        for sheet in (sheet for sheet in sheets if sheet.height >= least):
            try:
                delimited.read(sheet.text, out, sheet.name, settings, sheet.more)
            except CrankscopeError as error:
                raise CrankscopeError(f"in sheet '{sheet.name}', {error.cause}", error.remedy) from error


def _sheet(name: str, rows: list[list[Any]], text: Path) -> _Sheet:
    more = None
    if len(rows) > 2 * _HEAD_ROWS and all(type(cell) in (int, float) for cell in rows[_HEAD_ROWS]):
        with suppress(ValueError, TypeError):
            more = np.array(rows[_HEAD_ROWS:], np.float64)[_HEAD_ROWS:]
    with text.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(rows if more is None else rows[: 2 * _HEAD_ROWS])
    has_numbers = any(re.match(r"[-+]?\d", str(cell)) for row in rows[-_FEW_ROWS:] for cell in row)
    ends_in_numbers = bool(rows) and all(type(cell) in (int, float) or cell == "" for cell in rows[-1])
    return _Sheet(name, len(rows) if has_numbers else 0, text, more, ends_in_numbers)

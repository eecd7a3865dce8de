"""Workbooks, through calamine. Each sheet is read as a text table, so the same headers are understood."""

import csv
import re
import tempfile
import zipfile
from pathlib import Path

from python_calamine import CalamineWorkbook

from diag_core.errors import CrankscopeError
from diag_core.records import limits
from diag_core.records.builder import Builder
from diag_core.records.formats import delimited
from diag_core.records.text.cells import Dialect
from diag_core.records.text.header import find_settings

_FEW_ROWS = 32
"""A sheet this short, beside a longer one, holds settings and no samples."""


def read(path: Path, out: Builder) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_size(unpacked, limits.MAX_WHOLE_BYTES, "the unpacked workbook")
    with (
        CalamineWorkbook.from_path(path) as workbook,
        tempfile.TemporaryDirectory() as folder,
    ):
        heights, texts = {}, {}
        for at, name in enumerate(workbook.sheet_names):
            out.report(0, 1)
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            has_numbers = any(re.match(r"[-+]?\d", str(cell)) for row in rows[-_FEW_ROWS:] for cell in row)
            heights[name], texts[name] = len(rows) * has_numbers, Path(folder) / f"{at}.tsv"
            with texts[name].open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter="\t").writerows(rows)
        tables = [
            name for name, height in heights.items() if height > _FEW_ROWS or height == max(heights.values())
        ]
        others = [texts[name].read_text("utf-8") for name in texts if name not in tables]
        settings = find_settings("\n".join(others).splitlines(), Dialect("\t", "."))
        for name in tables:
            try:
                delimited.read(texts[name], out, name, settings)
            except CrankscopeError as error:
                raise CrankscopeError(f"in sheet '{name}', {error.cause}", error.remedy) from error

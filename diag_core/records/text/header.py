"""What the rows above a table say: the columns' names and units, and the sample rate."""

from collections.abc import Sequence
from dataclasses import dataclass

from diag_core.records.text.cells import Dialect
from diag_core.records.units import is_unit, split_unit


@dataclass(frozen=True)
class Heading:
    name: str = ""
    unit: str = ""


def find_headings(rows: Sequence[list[str]], columns: Sequence[int], dialect: Dialect) -> list[Heading]:
    """A heading for each of ``columns``, from the rows above the data."""
    table = [[row[at] if at < len(row) else "" for at in columns] for row in rows if any(row)]
    units = [""] * len(columns)
    if len(table) > 1 and _are_units(table[-1]):
        units = [cell.strip("[]() ") for cell in table.pop()]
    names = (
        table[-1] if table and sum(map(bool, table[-1])) >= max(len(columns) - 1, 1) else [""] * len(columns)
    )
    split = [split_unit(name) for name in names]
    return [Heading(name, unit or own) for (name, own), unit in zip(split, units, strict=True)]


def _are_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return sum(is_unit(cell) or cell[0] in "[(" for cell in filled) >= max(len(filled) / 2, 1)

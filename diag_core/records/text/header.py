"""What the lines above a table say: the columns' names and units, and the instrument's settings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from diag_core.records.axis import TIME_NAMES
from diag_core.records.limits import MAX_NAME
from diag_core.records.sample_rate import header_rate_hz, normalise_name
from diag_core.records.text.layout import SPACES, Dialect, Layout
from diag_core.records.units import factor, is_unit, split_unit

_NAME_ROWS = re.compile(r"channel(name|data)?s?|source|tracename|signal(name)?|name|label")
_UNIT_ROWS = re.compile(r"(vertical|channel|signal|amplitude|[yv]|yaxis)?units?")
_SIGNAL_SETTING = re.compile(r"(signal ?(?:name|unit)?|amplitude ?unit)\s*[:=]\s*(.+)", re.IGNORECASE)
_WORDS = re.compile(r'"([^"]*)"|([^\s\[(]*\s?(?:\[[^\]]{0,60}\]|\([^)]{0,60}\))|\S+)')


@dataclass(frozen=True)
class Heading:
    name: str = ""
    unit: str = ""


def find_settings(lines: Sequence[str], dialect: Dialect) -> list[tuple[str, str]]:
    """Every (name, value) that the lines may hold: in one cell, side by side, or one above the other."""
    splitter = Dialect("\t", dialect.decimal) if dialect.delimiter == SPACES else dialect
    rows = [row for line in lines if (row := splitter.split(_uncommented(line)))]
    settings = []
    for row in rows:
        settings += [(name, f"{value} {unit}") for name, value, unit in _triples(row)]
        settings += list(pairwise(row))
        parts = (part[:MAX_NAME] for cell in row for part in re.split(r"[;,] ", cell))
        settings += [
            (m[1], m[2]) for part in parts if (m := re.fullmatch(r"(.+?)\s*(?:[:=]\s*|\s(?=\d))(.+)", part))
        ]
    for upper, lower in pairwise(rows):
        settings += zip(upper, lower, strict=False) if len(upper) > 2 else []
    with_unit = {name for row in rows for name, _, _ in _triples(row)}
    marks = str.maketrans(",", ".", ".") if dialect.decimal == "," else str.maketrans("", "", ",")
    return [
        (name, value.translate(marks) if "," in value else value)
        for name, value in settings
        if name not in with_unit or " " in value
    ]


def _triples(row: list[str]) -> list[tuple[str, str, str]]:
    """Settings with their unit in a third cell."""
    return [
        (name, value, unit) for name, value, unit in zip(row, row[1:], row[2:], strict=False) if is_unit(unit)
    ]


def find_headings(layout: Layout, beside: Sequence[str] = (), axes: int = 1) -> list[Heading]:
    """A heading for each column, from the lines above the data and any settings ``beside`` it.

    The first ``axes`` columns are counters or times, which a setting such as ``Unit: Pa`` does not describe.
    """
    rows = [row for line in layout.header if any(row := _cells(_uncommented(line), layout))]
    table = _last_headings([_under(row, layout) for row in rows if _is_heading(row, layout)])
    blank = [""] * len(layout.columns)
    units = blank
    if len(table) == 2 and _are_units_of(*table):
        units = [cell.strip("[]() ") for cell in table.pop()]
    elif table and _are_units(table[-1]):  # Such as Second,Volt, which are the names as well.
        units = [cell if is_unit(cell) else "" for cell in table[-1]]
    split = [split_unit(cell) for cell in (table[-1] if table else blank)]
    names = [name for name, _ in split]
    units = [own if own and unit in ("", "-") else unit for unit, (_, own) in zip(units, split, strict=True)]
    for row in rows + [layout.dialect.split(line)[:2] for line in beside]:
        if len(row) == 1 and (setting := _SIGNAL_SETTING.fullmatch(row[0])):
            row = list(setting.groups())
        label, cells = normalise_name(row[0]) if row else "", _labelled(row, layout, axes)
        if _UNIT_ROWS.fullmatch(label):
            units = [unit if is_unit(unit) else cell or unit for unit, cell in zip(units, cells, strict=True)]
        elif _NAME_ROWS.fullmatch(label) and len(set(cells[axes or 1 :])) == len(cells[axes or 1 :]):
            vague = [not name or names.count(name) > 1 or normalise_name(name) == "value" for name in names]
            names = [
                cell or name if odd else name for name, cell, odd in zip(names, cells, vague, strict=True)
            ]
    return [
        Heading(name, "" if normalise_name(unit) == "value" else unit)
        for name, unit in zip(names, units, strict=True)
    ]


def _last_headings(rows: list[list[str]]) -> list[list[str]]:
    """The last two rows, or else the names and units above rows of each channel's settings, as catman has."""
    for at in reversed(range(1, len(rows) - 1)):
        labelled = _UNIT_ROWS.fullmatch(normalise_name(rows[at][0]))
        later_names = any(TIME_NAMES.fullmatch(split_unit(cell)[0].casefold()) for cell in rows[-1])
        if not (labelled or later_names or _are_units(rows[-1])) and _are_units_of(rows[at - 1], rows[at]):
            return rows[at - 1 : at + 1]
    return rows[-2:]


def _are_units_of(names: list[str], cells: list[str]) -> bool:
    """Whether a row holds units, known ones or not: it does if it has a unit of time under a time."""
    pairs = zip(names, cells, strict=True)
    return _are_units(cells) or any(TIME_NAMES.fullmatch(n.casefold()) and factor(c, "s") for n, c in pairs)


def _uncommented(line: str) -> str:
    return re.sub(r"^\s*(?:[#%]+(?![,;\t])|//) ?", "", line)


def _cells(line: str, layout: Layout) -> list[str]:
    """The cells of a line above the data. Names may hold spaces, even where spaces part the numbers."""
    if layout.dialect.delimiter != SPACES:
        return layout.dialect.split(line)
    for cells in (
        re.split(r"\s*\t\s*|\s{2,}", line.strip()),
        [(quoted or word).strip() for quoted, word in _WORDS.findall(line)],
        line.split(),
        re.split(r"\s*[,;]\s*", line.strip()),
    ):
        if len(cells) == layout.width:
            return cells
    return [line.strip()]


def _under(row: list[str], layout: Layout) -> list[str]:
    return [row[at] if at < len(row) else "" for at in layout.columns]


def _labelled(row: list[str], layout: Layout, axes: int) -> list[str]:
    """What a row such as ``Source,CH1,CH2`` says of each column: nothing of the first, or of the ``axes``."""
    count = len(layout.columns)
    skipped = axes if len(row) - 1 == count - axes else 1
    cells = [""] * skipped + row[1:] + [""] * count
    return [re.sub(r"^CH\d+:", "", cell) for cell in cells[:count]]


def _is_heading(row: list[str], layout: Layout) -> bool:
    """Whether a row spans the columns, and is neither a title, a setting nor a rule."""
    cells = [
        cell for at, cell in zip(layout.columns, _under(row, layout), strict=True) if at not in layout.spare
    ]
    if row[0].endswith((":", "=")) or not re.search(r"\w", "".join(cells)):
        return False
    if all("=" in cell for cell in cells if cell):
        return False
    if header_rate_hz(find_settings([layout.dialect.delimiter.join(row[:2])], layout.dialect)):
        return False
    return (
        all(cells[1:] or cells)
        or (sum(map(bool, cells)) > len(cells) / 2)
        or (len(cells) > 1 and _are_units(cells))
    )


def _is_unit_cell(cell: str) -> bool:
    return is_unit(cell) or cell.startswith(("[", "("))


def _are_units(cells: list[str]) -> bool:
    """Whether a row holds units. Single letters such as a, h and n are likelier to be names."""
    if re.match(r"time|zeit|angle|crank|[tx]$", cells[0].casefold()):
        return False
    filled = [cell for cell in cells if cell]
    units = [cell for cell in filled if _is_unit_cell(cell) and cell.lower() not in ("a", "h", "m", "n")]
    return len(units) >= max(len(filled) / 2, 1) or (bool(filled) and filled[0] in ("s", "ms", "Second"))

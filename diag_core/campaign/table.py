"""The campaign table: a row for each record and cylinder, or for each cycle."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, get_args

import numpy as np

from diag_core.campaign.readings import MeasuredRecord
from diag_core.indicators import Reading, all_indicators
from diag_core.indicators.registry import Group

if TYPE_CHECKING:
    import pandas as pd

ERROR_SUFFIX = "_se"
"""After an indicator's key, it names the column of its standard errors."""
GIVEN_SUFFIX = "_given"
"""After a condition that is named like another column."""
NOTE_SEPARATOR = " | "
OWN_COLUMNS = ("file", "cylinder", "label", "cycle", "cycles", "simulated", "tdc", "notes", "reason")

Cylinder = int | str | None


def record_table(measured: Sequence[MeasuredRecord], ids: Sequence[str] | None = None) -> "pd.DataFrame":
    """A row for each record and measured cylinder, as `measure` describes it.

    ``attrs["conditions"]`` names the columns of conditions. The records' ``ids`` in a workspace become the index.
    """
    import pandas as pd

    keys = {key: column for column, key in enumerate(ordered_keys())}
    rows = [(at, *row) for at, one in enumerate(measured) for row in _by_cylinder(one.readings).items()]
    values, errors = np.full((2, len(rows), len(keys)), np.nan)
    for row, (_, _, readings) in enumerate(rows):
        columns = [keys[reading.key] for reading in readings]
        values[row, columns] = [reading.value for reading in readings]
        errors[row, columns] = [reading.standard_error or np.nan for reading in readings]
    places = np.array([row[0] for row in rows], int)
    indicators = pd.DataFrame(values, columns=list(keys))
    known_errors = pd.DataFrame(errors, columns=list(keys)).dropna(axis="columns", how="all")
    cycles = pd.array([one.cycles for one in measured], dtype="Int64")[places]
    indicators.insert(0, "cycles", cycles)
    results = pd.concat([indicators, known_errors.add_suffix(ERROR_SUFFIX)], axis=1)
    table = _described(measured, places, [row[1] for row in rows], results)
    table["tdc"] = pd.array([one.tdc for one in measured], dtype="str")[places]
    table["notes"] = pd.array([NOTE_SEPARATOR.join(one.notes) or None for one in measured], dtype="str")[
        places
    ]
    return table if ids is None else table.set_axis(pd.Index(ids, name="id", dtype=object)[places])


def cycle_table(measured: Sequence[MeasuredRecord], only: "pd.DataFrame | None" = None) -> "pd.DataFrame":
    """A row for each record, cylinder and cycle, with the indicators that single cycles have.

    The whole engine's values stand beside a cylinder's if they cover as many cycles, and else in rows of their own.
    ``only`` holds some rows of `record_table`, to whose records and cylinders the result is limited.
    """
    import pandas as pd

    blocks: list[tuple[int, Cylinder, dict[str, np.ndarray]]] = []
    for at, one in enumerate(measured):
        series: defaultdict[tuple[Cylinder, int], dict[str, np.ndarray]] = defaultdict(dict)
        for reading in one.readings:
            if reading.by_cycle is not None:
                series[reading.cylinder, len(reading.by_cycle)][reading.key] = reading.by_cycle
        beside = {count for cylinder, count in series if cylinder is not None}
        blocks += [
            (at, cylinder, {"cycle": np.arange(1, count + 1), **series.get((None, count), {}), **own})
            for (cylinder, count), own in series.items()
            if cylinder is not None or count not in beside
        ] or [(at, None, {"cycle": np.array([np.nan])})]
    counts = [len(columns["cycle"]) for _, _, columns in blocks]
    present = {key for _, _, columns in blocks for key in columns}
    results = pd.DataFrame(
        {
            key: np.concatenate(
                [own.get(key, np.full(n, np.nan)) for (_, _, own), n in zip(blocks, counts, strict=True)]
            )
            for key in ("cycle", *ordered_keys())
            if key in present
        }
    ).astype({"cycle": "Int64"})
    cylinders = np.repeat(np.array([block[1] for block in blocks], object), counts)
    table = _described(measured, np.repeat([block[0] for block in blocks], counts), list(cylinders), results)
    if only is None:
        return table
    of_cylinder = table["cylinder"].isna() | table["cylinder"].isin(only["cylinder"])
    return table[table["file"].isin(only["file"]) & of_cylinder]


def record_keys(table: "pd.DataFrame") -> np.ndarray:
    """For each row, what tells its record from the others: its id in a workspace, else its file, else its place."""
    if table.index.name == "id":
        return table.index.to_numpy()
    return table["file"].to_numpy() if "file" in table else np.arange(len(table))


def condition_columns(table: "pd.DataFrame") -> list[str]:
    return [name for name in table.attrs.get("conditions", ()) if name in table]


def indicator_columns(table: "pd.DataFrame") -> list[str]:
    """The indicators that at least one row has."""
    conditions = condition_columns(table)
    return [
        key for key in ordered_keys() if key in table and key not in conditions and table[key].notna().any()
    ]


def drawn_columns(table: "pd.DataFrame", x: str, y: str, group: str | None, *more: str) -> "pd.DataFrame":
    """What a figure of ``y`` against ``x`` shows: those columns with their errors, for the rows that have both.

    A record has one row unless something drawn differs between its cylinders.
    """
    drawn = [x, y, *more, *([group] if group else [])]
    names = ["file", "cylinder", *drawn, *(name + ERROR_SUFFIX for name in drawn), "simulated"]
    rows = table.filter(list(dict.fromkeys(names))).dropna(subset=[x, y])
    repeated = rows[list(dict.fromkeys(drawn))].assign(_record=record_keys(rows)).duplicated().to_numpy()
    rows = rows[~repeated]
    return (
        rows.drop(columns="cylinder")
        if repeated.any() and "cylinder" not in drawn and rows["file"].is_unique
        else rows
    )


def ordered_keys() -> list[str]:
    """The indicators' keys, in the order of their groups."""
    indicators, groups = all_indicators(), get_args(Group)
    return sorted(indicators, key=lambda key: groups.index(indicators[key].group))


def _by_cylinder(readings: Iterable[Reading]) -> dict[Cylinder, list[Reading]]:
    """Each cylinder's readings, after those of the whole engine. With no cylinder, only the latter."""
    own: defaultdict[Cylinder, list[Reading]] = defaultdict(list)
    for reading in readings:
        own[reading.cylinder].append(reading)
    shared = own.pop(None, [])
    return {cylinder: shared + own[cylinder] for cylinder in sorted(own, key=cylinder_order)} or {
        None: shared
    }


def cylinder_order(cylinder: Cylinder) -> tuple[str, int]:
    """Sorts the whole engine first, then numbers, then letters."""
    return (cylinder, 0) if isinstance(cylinder, str) else ("", cylinder or 0)


def _described(
    measured: Sequence[MeasuredRecord], places: np.ndarray, cylinders: list[Cylinder], results: "pd.DataFrame"
) -> "pd.DataFrame":
    """``results`` between the columns that say whose they are, and those that say what became of the record."""
    import pandas as pd

    entries = [one.entry for one in measured]
    given = pd.DataFrame([dict(entry.conditions) for entry in entries], dtype="str").apply(_as_numbers)
    unmeasured = [name for name in given if name in results and results[name].isna().all()]
    results = results.drop(columns=unmeasured)
    given = given.rename(columns={n: n + GIVEN_SUFFIX for n in given if n in results or n in OWN_COLUMNS})
    names = {"file": [entry.name for entry in entries], "label": [entry.label or None for entry in entries]}
    before = pd.concat([pd.DataFrame(names, dtype="str"), given], axis=1)
    after = pd.DataFrame({"simulated": [one.simulated for one in measured]})
    after["reason"] = pd.array([one.reason for one in measured], dtype="str")
    before, after = (part.iloc[places].reset_index(drop=True) for part in (before, after))
    lettered = any(isinstance(cylinder, str) for cylinder in cylinders)
    before.insert(1, "cylinder", pd.array(cylinders, dtype="str" if lettered else "Int64"))
    table = pd.concat([before, results, after], axis=1)
    table.attrs["conditions"] = list(given)
    return table


def _as_numbers(column: "pd.Series") -> "pd.Series":
    """A condition as numbers, if all its cells are. They may end in % or °, or in the unit that ends its name.

    Codes such as 007 stay text, and a dash is an empty cell.
    """
    import pandas as pd

    cells = column.mask(column.str.fullmatch(r"(?i)[-–—]*|n/?a|nan|#n/a"))
    unit = re.escape(str(column.name).rpartition("_")[2])
    bare = cells.str.replace(rf"(?i)\s*(%|°|{unit})$", "", regex=True).str.replace("−", "-")
    numbers = pd.to_numeric(bare, errors="coerce")
    is_numeric = np.isfinite(numbers).sum() == cells.notna().sum() and not cells.str.match(r"0\d").any()
    return numbers if is_numeric else column

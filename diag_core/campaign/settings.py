"""Which conditions an engineer sets, which records form a sweep, and choosing rows by their conditions."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from diag_core.campaign.table import condition_columns, indicator_columns
from diag_core.errors import CrankscopeError, suggest

if TYPE_CHECKING:
    import pandas as pd

SETTINGS = ("spark_deg", "injection_deg", "lambda", "compression_ratio", "intake_bar", "load", "rpm")
"""The conditions that are set on a test bench. Most others, such as temperatures, follow from them."""
LOADS = ("load", "torque_nm", "bmep_bar", "imep_net_bar", "intake_bar")
RESULTS = (
    "imep_net_bar",
    "torque_nm",
    "ivs_angle_deg",
    "half_order_db",
    "vibration_level_db",
    "sound_level_db",
)
"""What a figure shows until the user chooses: the first of these that the table has."""
MAPPED = ("bsfc_g_kwh", "peak_pressure_bar", *RESULTS)
HELD_WITHIN = 0.1
"""A setting counts as held if it varies by less than this fraction, as a manifold's pressure drifts in a sweep."""
MAX_GROUPS = 12
_SETTING_NAME = re.compile(r"load|speed|rpm|throttle|point")
_TICKS = ("1", "1.0", "x", "y", "yes", "true")


def is_setting(name: str) -> bool:
    return name in SETTINGS or _SETTING_NAME.search(name) is not None


def numeric_columns(table: pd.DataFrame) -> list[str]:
    """The conditions and indicators that hold numbers."""
    import pandas as pd

    conditions = [name for name in condition_columns(table) if pd.api.types.is_numeric_dtype(table[name])]
    return [name for name in conditions if table[name].notna().any()] + indicator_columns(table)


def require_column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        raise CrankscopeError(f"the table has no column '{name}'", suggest(name, table.columns))
    return table[name]


def require_numbers(table: pd.DataFrame, *names: str) -> None:
    import pandas as pd

    for name in names:
        if not pd.api.types.is_numeric_dtype(require_column(table, name)):
            raise CrankscopeError(f"the column '{name}' holds text", "Choose one of numbers")


def first_of(names: Sequence[str], available: Sequence[str]) -> str:
    """The first of ``names`` that is available, or else the last that is."""
    return next((name for name in names if name in available), available[-1])


def where(table: pd.DataFrame, wanted: Mapping[str, Sequence[object]]) -> pd.DataFrame:
    """The rows that have one of the wanted values in each column. Numbers may be given as text."""
    import pandas as pd

    keep = np.ones(len(table), bool)
    for name, values in wanted.items():
        column = require_column(table, name)
        if values and pd.api.types.is_numeric_dtype(column):
            keep &= column.isin(pd.to_numeric(pd.Series(values), errors="coerce").dropna())
        elif values:
            keep &= column.isin(values)
    return table[keep]


def groups_of(table: pd.DataFrame, column: str | None) -> dict[str, pd.DataFrame]:
    """The rows by their value of ``column`` in words, or all under "" for None. Many numbers are put in ranges."""
    import pandas as pd

    if column is None or table.empty:
        return {"": table}
    values = table[column]
    if values.nunique() > MAX_GROUPS:
        if not pd.api.types.is_numeric_dtype(values):
            raise CrankscopeError(
                f"{column} has more than {MAX_GROUPS} values", "Filter it, or group by another"
            )
        values = pd.qcut(values, MAX_GROUPS // 2, duplicates="drop")
    codes, found = pd.factorize(values, sort=True, use_na_sentinel=False)
    return {value_text(value): table[codes == code] for code, value in enumerate(found)}


def value_text(value: object) -> str:
    import pandas as pd

    if isinstance(value, pd.Interval):
        return f"{value.left:.4g} to {value.right:.4g}"
    return "(none)" if pd.isna(value) else f"{value:.12g}" if isinstance(value, float) else str(value)


def marked_sweeps(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The sweeps that the conditions mark, each as a mask of the rows.

    A column with "sweep" in its name either ticks the rows of one sweep, or names each row's.
    """
    sweeps = {}
    for name in condition_columns(table):
        if "sweep" in name:
            cells = table[name].astype("str").str.casefold()
            if cells.dropna().isin([*_TICKS, "0", "0.0", "n", "no", "false"]).all():
                sweeps[name] = cells.isin(_TICKS)
            else:
                sweeps |= {f"{name} {value}": table[name] == value for value in table[name].dropna().unique()}
    return {name: rows for name, rows in sweeps.items() if rows.any()}


def swept_column(rows: pd.DataFrame, table: pd.DataFrame) -> str:
    """The setting that ``rows`` vary most, as a fraction of its range in the whole ``table``."""
    varied = [name for name in numeric_columns(rows) if rows[name].nunique() > 2]
    settings = sorted(filter(is_setting, varied), key=lambda name: name not in SETTINGS)
    settings = [name for name in settings if name in condition_columns(rows)] or varied[:1]
    return max(
        settings, key=lambda name: _range(rows[name]) / _range(table[name]), default=numeric_columns(table)[0]
    )


def other_settings_varied(rows: pd.DataFrame, swept: str) -> tuple[str, ...]:
    """The settings besides ``swept`` that are not held, so that a change may be theirs."""
    names = [name for name in numeric_columns(rows) if name in SETTINGS and name != swept]
    return tuple(name for name in names if _range(rows[name]) > HELD_WITHIN * rows[name].abs().max())


def _range(column: pd.Series) -> float:
    return float(column.max() - column.min())

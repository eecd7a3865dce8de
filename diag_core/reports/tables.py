"""Tables for spreadsheets."""

from typing import Any

import pandas as pd


def table_to_csv(table: pd.DataFrame) -> bytes:
    """CSV that Excel opens as UTF-8, and in which no text can run as a formula. A named index is kept."""
    table = table.reset_index() if any(table.index.names) else table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_inert)
    return table.rename(columns=_inert).to_csv(index=False).encode("utf-8-sig")


def _inert(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

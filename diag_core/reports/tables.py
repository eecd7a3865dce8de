"""Tables for spreadsheets and papers."""

import re
from typing import Any

import pandas as pd


def table_to_csv(table: pd.DataFrame) -> bytes:
    """CSV that Excel opens as UTF-8, and in which no text can run as a formula. A named index is kept."""
    table = table.reset_index() if any(table.index.names) else table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_inert)
    return table.rename(columns=_inert).to_csv(index=False).encode("utf-8-sig")


def table_to_latex(table: pd.DataFrame) -> str:
    """A booktabs ``tabular``, in which no text is a command."""
    table = table.reset_index() if any(table.index.names) else table
    styled = (
        table.style.hide()
        .format(precision=3, na_rep="--", escape="latex")
        .format_index(escape="latex", axis=1)
    )
    # A row that began with a bracket or a star would be read as an option of the line break above it.
    return re.sub(r"^(?=[\[*])", "{}", styled.to_latex(hrules=True), flags=re.MULTILINE).replace(
        "±", r"$\pm$"
    )


def _inert(cell: Any) -> Any:
    """A plain number, such as a noise level of -8, is no formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", cell) else cell

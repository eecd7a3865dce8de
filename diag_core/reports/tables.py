"""Tables for spreadsheets and papers."""

import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from diag_core.errors import CrankscopeError

EXCEL_ROWS = 1 << 20
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_MATH = {
    **dict(zip("αβγδεζηθικλμνξπρστφχψω", _GREEK.split(), strict=True)),
    **dict(zip("ΓΔΘΛΞΠΣΦΨΩ", _GREEK_CAPITALS.split(), strict=True)),
    **{"±": "pm", "×": "times", "≤": "le", "≥": "ge", "≈": "approx", "→": "to", "µ": "mu", "·": "cdot"},
}
_LATEX_SYMBOLS = str.maketrans(
    {sign: f"$\\{name}$" for sign, name in _MATH.items()}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "−": "$-$", "°": r"$^\circ$", "²": "$^2$", "³": "$^3$"}
)
"""What pdfLaTeX refuses as text, or prints as another sign."""


def table_to_csv(table: pd.DataFrame) -> bytes:
    """CSV that Excel opens as UTF-8, and in which no text can run as a formula. A named index is kept."""
    table = table.reset_index() if any(table.index.names) else table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_inert)
    return table.rename(columns=_inert).to_csv(index=False).encode("utf-8-sig")


def table_to_latex(table: pd.DataFrame) -> str:
    """A booktabs ``tabular`` for pdfLaTeX, in which no text is a command."""
    table = table.reset_index() if any(table.index.names) else table
    styled = (
        table.style.hide()
        .format(precision=3, na_rep="--", escape="latex")
        .format_index(escape="latex", axis=1)
    )
    # A row that began with a bracket or a star would be read as an option of the line break above it.
    latex = re.sub(r"^(?=[\[*])", "{}", styled.to_latex(hrules=True), flags=re.MULTILINE)
    return latex.translate(_LATEX_SYMBOLS)


def _inert(cell: Any) -> Any:
    """A plain number, such as a noise level of -8, is no formula."""
    risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if risky and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", cell) else cell


def table_to_excel(table: pd.DataFrame) -> bytes:
    """A workbook of one sheet with its headings frozen, in which no text is a formula or a link."""
    if len(table) >= EXCEL_ROWS:
        raise CrankscopeError(
            f"{len(table):,} rows do not fit in an Excel sheet", "Export Parquet or CSV, or fewer records"
        )
    content = io.BytesIO()
    options = {"strings_to_formulas": False, "strings_to_urls": False}
    with pd.ExcelWriter(content, engine="xlsxwriter", engine_kwargs={"options": options}) as writer:
        # XlsxWriter takes text in braces for an array formula whatever the options, unless a handler writes it.
        sheet = writer.book.add_worksheet("Sheet1")
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell) if cell[2] else None)
        table.to_excel(writer, index=False, freeze_panes=(1, 1))
    return content.getvalue()


def table_to_parquet(table: pd.DataFrame) -> bytes:
    return table.to_parquet(index=False)


TABLE_FORMATS = {".csv": table_to_csv, ".xlsx": table_to_excel, ".parquet": table_to_parquet}


def table_format(path: Path) -> Callable[[pd.DataFrame], bytes]:
    """The function that makes the contents of a file with this ending."""
    if path.suffix.lower() not in TABLE_FORMATS:
        raise CrankscopeError(
            f"a table cannot be written as '{path.suffix}'",
            f"End its name in {', '.join(TABLE_FORMATS)}",
            path,
        )
    return TABLE_FORMATS[path.suffix.lower()]

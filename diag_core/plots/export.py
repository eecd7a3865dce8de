"""The numbers in a figure, as a table."""

import html
import re

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from diag_core.plots import theme


def figure_table(figure: go.Figure) -> pd.DataFrame:
    """A row for each x, and a column for each named line, its spread, and each row of an image.

    Cells are empty where a trace has no point at that x. A figure marked as simulated says so in a column.
    """
    parts = []
    for trace in figure.data:
        if not trace.name:
            continue
        name, axis = _text(trace.name), _text(figure.layout[f"yaxis{(trace.yaxis or 'y')[1:]}"].title.text)
        if trace.type == "heatmap":
            unit = _text(trace.colorbar.title.text)
            columns = {f"{name} [{unit}] at {axis} {y:.7g}": z for y, z in zip(trace.y, trace.z, strict=True)}
        else:
            title = axis if axis.startswith(name) else f"{name}: {axis}"
            columns = {title: trace.y}
            if trace.customdata is not None:
                columns[f"{title}, standard deviation"] = trace.customdata
        part = pd.DataFrame(columns, index=np.asarray(trace.x))
        parts.append(part[~part.index.duplicated()])
    table = pd.concat(parts, axis=1).sort_index().rename_axis(_text(figure.layout.xaxis.title.text))
    if any(note.name == theme.SIMULATED for note in figure.layout.annotations):
        table = pd.concat([table, pd.Series(True, table.index, name="simulated")], axis=1)
    return table


def _text(title: str | None) -> str:
    """What a Plotly title shows."""
    return html.unescape(re.sub("<[^>]*>", " ", title or ""))

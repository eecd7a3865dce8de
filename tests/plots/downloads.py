"""The check that a figure's download holds what is drawn. conftest.py runs it on every kind of figure."""

import io

import numpy as np
import pandas as pd

from diag_core.plots.export import figure_table
from diag_core.reports import table_to_csv


def numbers(values):
    """``values`` as floats, or None for text and dates."""
    values = np.asarray(values)
    if values.dtype == object and values.ndim == 1:
        values = np.array([np.nan if value is None else value for value in values])
    return values.astype(float) if values.dtype.kind in "fiub" and values.ndim == 1 else None


def drawn(figure):
    """The name, the x values and the y values of each line, error bar and row of an image."""
    for trace in figure.data:
        if trace.type == "heatmap":
            yield from ((trace.name, trace.x, row) for row in list(trace.z)[:: 1 + len(trace.z) // 4])
        elif trace.y is not None and (trace.name or getattr(trace, "fill", None) != "toself"):
            yield trace.name, trace.x, trace.y
            for bar in (trace[key] for key in ("error_x", "error_y") if key in trace):
                yield from ((trace.name, None, v) for v in (bar.array, bar.arrayminus) if v is not None)


def check_download(figure):
    """Each trace's numbers stand in one column of the saved file, and their x values in the same rows of another."""
    table = figure_table(figure)
    if table.size < 20_000 and len(table):
        table = pd.read_csv(io.BytesIO(table_to_csv(table)))
    columns = list(table.reset_index().select_dtypes(["number", "bool"]).to_numpy(float).T)

    def same(saved, shown):
        return len(saved) == len(shown) and np.allclose(saved, shown, rtol=1e-5, atol=1e-30, equal_nan=True)

    for name, *axes in drawn(figure):
        axes = [values for axis in axes if axis is not None and (values := numbers(axis)) is not None]
        if not axes or not (known := ~np.isnan(axes[-1])).any():
            continue
        x, y = axes[0][known], axes[-1][known]
        holders = [rows for c in columns if same(np.sort(c[rows := ~np.isnan(c)]), np.sort(y))]
        assert holders, f"the download lacks the values of '{name}'"
        assert any(same(np.sort(c[rows]), np.sort(x)) for rows in holders for c in columns), (
            f"the download lacks the places of '{name}'"
        )

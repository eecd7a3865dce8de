"""Figures of a campaign table: one column against another, fitted sweeps, and maps over speed and load.

Each record's point carries the table's index as its custom data, so that a click can open it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from diag_core.campaign import wording
from diag_core.campaign.operating_map import OperatingMap
from diag_core.campaign.settings import groups_of
from diag_core.campaign.sweep import Z_95, Sweep
from diag_core.campaign.table import ERROR_SUFFIX
from diag_core.plots import theme
from diag_core.plots.stack import Trace, band, line

HEIGHT_PX = 460
MANY_POINTS = 1000
"""From here on points are drawn by WebGL, smaller, and without their intervals, which would only hide them."""


def scatter_figure(table: pd.DataFrame, x: str, y: str, group: str | None = None) -> go.Figure:
    """``y`` against ``x`` with 95% intervals, in a colour for each value of ``group``."""
    rows = table.dropna(subset=[x, y])
    groups = groups_of(rows, group)
    colours = theme.class_colours(groups) if group == "label" else _colours(groups)
    traces = [_points(own, x, y, name, colours[name], len(rows)) for name, own in groups.items()]
    return _figure(
        traces,
        rows,
        x,
        y,
        showlegend=bool(group),
        legend_title_text=theme.plain(wording.heading(group or "")),
    )


def sweep_figure(sweeps: Mapping[str, Sweep]) -> go.Figure:
    """Each group's records, its fitted curve with a 95% band, and its optimum."""
    traces: list[Trace] = []
    rows = pd.concat([sweep.rows for sweep in sweeps.values()])
    for (name, sweep), colour in zip(sweeps.items(), _colours(sweeps).values(), strict=True):
        at, fitted, margin = sweep.curve.to_numpy().T
        means = sweep.rows.groupby(sweep.x)[sweep.y].mean()
        own = [
            line(means.index.to_numpy(), means.to_numpy(), "", colour, dash="dot", width=1)
            | {"hoverinfo": "skip"},
            band(at, fitted, margin, colour),
            line(at, fitted, f"{name} fit".strip(), colour, width=2) | {"hoverinfo": "skip"},
            _points(sweep.rows, sweep.x, sweep.y, name, colour, len(rows)),
            *([_optimum(sweep, colour if name else theme.RED)] if sweep.optimum else []),
        ]
        traces += [trace | {"legendgroup": name} for trace in own]
    return _figure(traces, rows, sweep.x, sweep.y, showlegend="" not in sweeps)


def map_figure(found: OperatingMap) -> go.Figure:
    """Filled contours, with the records on them."""
    rows, grid = found.rows, found.grid
    values = rows[found.z].to_numpy(float)
    low, high = values.min(), values.max()
    title = {"text": theme.plain(wording.heading(found.z)), "side": "right"}
    points = _points(rows, found.x, found.y, "records", theme.INK, len(rows), intervals=False)
    points["marker"] |= {
        "color": values, "cmin": low, "cmax": high, "colorscale": theme.IMAGE_SCALE,
        "colorbar": {"title": title, "thickness": 12}, "line": {"color": "white", "width": 1},
    }  # fmt: skip
    points["hovertemplate"] = "%{text}<br>%{x:.5~g}, %{y:.5~g}: %{marker.color:.4~g}<extra></extra>"
    traces = [points]
    if grid is not None and high > low:
        surface = {
            "type": "contour", "name": "map", "x": grid.columns.to_numpy(), "y": grid.index.to_numpy(),
            "z": grid.to_numpy(), "zmin": low, "zmax": high, "colorscale": theme.IMAGE_SCALE, "showscale": False,
            "contours": {"coloring": "heatmap"}, "line": {"color": "white", "width": 0.5}, "hoverinfo": "skip",
        }  # fmt: skip
        traces.insert(0, surface)
    made = _figure(traces, rows, found.x, found.y, showlegend=False)
    if grid is not None:  # a contour would end the axes at the outermost records, and cut their markers
        made.update_layout(xaxis_range=_padded(grid.columns), yaxis_range=_padded(grid.index))
    return made


def _padded(values: pd.Index) -> list[float]:
    margin = 0.03 * (values[-1] - values[0])
    return [values[0] - margin, values[-1] + margin]


def _colours(groups: Mapping[str, object]) -> dict[str, str]:
    return {name: theme.series_colour(n) for n, name in enumerate(groups)}


def _points(
    rows: pd.DataFrame, x: str, y: str, name: str, colour: str, total: int, *, intervals: bool = True
) -> Trace:
    many = total >= MANY_POINTS
    trace: Trace = {
        "type": "scattergl" if many else "scatter",
        "mode": "markers",
        "name": theme.plain(name or "records"),
        "x": _values(rows[x]),
        "y": _values(rows[y]),
        "customdata": rows.index.to_numpy(),
        "text": _names(rows),
        "hovertemplate": "%{text}<br>%{x}, %{y}<extra></extra>",
        "marker": {"color": colour, "size": 5 if many else 9},
    }
    for axis, column in (("error_x", x), ("error_y", y)) if intervals and not many else ():
        if column + ERROR_SUFFIX in rows:
            margins = Z_95 * rows[column + ERROR_SUFFIX].to_numpy(float)
            trace[axis] = {"array": margins, "color": colour, "thickness": 1.2, "width": 3}
    return trace


def _values(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    return column.astype("category").map(theme.plain).to_numpy(object)


def _names(rows: pd.DataFrame) -> np.ndarray:
    if "file" not in rows:
        return np.full(len(rows), "")
    names = _values(rows["file"])
    if "cylinder" in rows and rows["cylinder"].nunique() > 1:
        return names + (", cylinder " + rows["cylinder"].astype("str")).fillna("").to_numpy(object)
    return names


def _optimum(sweep: Sweep, colour: str) -> Trace:
    assert sweep.optimum
    found, name = sweep.optimum, wording.optimum_name(sweep)
    return {
        "type": "scatter", "mode": "markers+text", "name": name, "showlegend": False, "hoverinfo": "skip",
        "x": [found.x], "y": [found.y], "text": [f"{name} {found.x:.3g}"], "cliponaxis": False,
        "textposition": "top center" if sweep.goal == "max" else "bottom center",
        "error_x": {"array": [found.margin], "color": colour, "thickness": 1.5, "width": 5},
        "marker": {"symbol": "diamond-open", "size": 18, "color": colour, "line": {"width": 2}},
    }  # fmt: skip


def _figure(traces: list[Trace], rows: pd.DataFrame, x: str, y: str, **layout: Any) -> go.Figure:
    def axis(column: str) -> dict[str, Any]:
        kind = "linear" if pd.api.types.is_numeric_dtype(rows[column]) else "category"
        title = {"text": theme.plain(wording.heading(column))}
        return {"title": title, "type": kind, "showgrid": True, "zeroline": False, "hoverformat": ".5~g"}

    simulated = "simulated" in rows and bool(rows["simulated"].any())
    return theme.figure(
        traces,
        height=HEIGHT_PX,
        simulated=simulated,
        xaxis=axis(x),
        yaxis=axis(y),
        hovermode="closest",
        **layout,
    )

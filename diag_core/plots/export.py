"""The numbers in a figure, as a table."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from diag_core.plots import theme


@dataclass(frozen=True, eq=False)
class _Series:
    """One trace: its places along the figure's main axis, and the columns of values at them."""

    name: str
    axis: str
    places: pd.Index
    columns: dict[str, Any]

    @property
    def is_function(self) -> bool:
        """Whether it has one value at each place, in order. A loop, such as a p-V diagram, has not."""
        numeric = pd.api.types.is_numeric_dtype(self.places)
        ordered = self.places.is_monotonic_increasing or self.places.is_monotonic_decreasing
        return self.places.is_unique and (ordered or not numeric)


def figure_table(figure: go.Figure) -> pd.DataFrame:
    """Every point that a figure draws, with its spread, its error bars and its label.

    Parameters
    ----------
    figure : plotly.graph_objects.Figure

    Returns
    -------
    pandas.DataFrame
        A row for each x, and a column for each line and each row of an image. Cells are empty where a trace has no
        point at that x. If any trace returns to an x, as a loop does, each has its own x column instead, and a row
        for each point in the order drawn. A figure that is marked as simulated says so in a column.
    """
    series = [_series(figure, trace) for trace in figure.data if _is_data(trace)]
    if not series:
        return pd.DataFrame()
    if all(one.is_function and one.axis == series[0].axis for one in series):
        table = pd.concat([pd.DataFrame(one.columns, one.places) for one in series], axis=1, sort=False)
        table = table.sort_index() if pd.api.types.is_numeric_dtype(table.index) else table
        table = table.rename_axis(series[0].axis or "x")
    else:
        parts = [{_title(one.name, one.axis or "x"): one.places, **one.columns} for one in series]
        table = pd.concat([pd.DataFrame(part) for part in parts], axis=1)
    table.columns = _distinct(table.columns)
    if any(note.name == theme.SIMULATED for note in figure.layout.annotations):
        table = pd.concat([table, pd.Series(True, table.index, name="simulated")], axis=1)
    return table.copy()  # in one block, or pandas warns of an image's many columns


def _is_data(trace: Any) -> bool:
    """An unnamed area is the shading of a spread, whose numbers its line carries."""
    is_shading = not trace.name and "fill" in trace and trace.fill == "toself"
    values = trace.z if trace.type == "heatmap" else trace.y
    return not is_shading and values is not None and len(values) > 0


def _series(figure: go.Figure, trace: Any) -> _Series:
    name = _text(trace.name)
    x_axis, y_axis = (
        _text(figure.layout[f"{letter}axis{(trace[f'{letter}axis'] or letter)[1:]}"].title.text)
        for letter in "xy"
    )
    if trace.type == "heatmap":
        cells, unit = np.asarray(trace.z), _text(trace.colorbar.title.text)
        rows = (f"{y:.7g}" if isinstance(y, float) else y for y in _values(trace.y, len(cells)).tolist())
        lead = f"{name or 'value'}{f' [{unit}]' if unit else ''} at {y_axis}"
        columns = {f"{lead} {row}": values for row, values in zip(rows, cells, strict=True)}
        return _Series(name, x_axis, _values(trace.x, cells.shape[1]), columns)
    x, y = _values(trace.x, len(trace.y)), _values(trace.y, len(trace.y))
    sideways = figure.data[0].type == "bar" and figure.data[0].orientation == "h"
    axis, places, value_axis, values = (y_axis, y, x_axis, x) if sideways else (x_axis, x, y_axis, y)
    title = _title(name, value_axis or "y")
    return _Series(name, axis, places, {title: values, **dict(_beside(trace, title, len(places)))})


def _beside(trace: Any, title: str, count: int) -> Iterator[tuple[str, Any]]:
    """The columns that go with a trace's values: error bars or a spread, and the points' labels."""
    bars = {key[-1]: trace[key] for key in ("error_x", "error_y") if key in trace}
    bars = {letter: bar for letter, bar in bars.items() if bar.array is not None}
    for letter, bar in bars.items():
        lead = f"{title}, {letter} error bar"
        if bar.arrayminus is None:
            yield f"{lead} ±", np.asarray(bar.array)
        else:
            yield from ((f"{lead} +", np.asarray(bar.array)), (f"{lead} -", np.asarray(bar.arrayminus)))
    if not bars and "± %{customdata" in str(trace.hovertemplate):
        yield f"{title}, standard deviation", np.asarray(trace.customdata)
    for labels in (trace.text, trace.hovertext):
        if labels is not None and not isinstance(labels, str) and len(labels) == count:
            yield f"{title}, label", _values(labels, count)
            return


def _values(given: Any, count: int) -> pd.Index:
    """An axis's values as they are shown. Plotly counts from 0 where there are none."""
    if given is None:
        return pd.RangeIndex(count)
    if np.ndim(given) == 2:  # categories in two levels
        given = [" ".join(map(str, levels)) for levels in zip(*given, strict=True)]
    values = pd.Index(given)
    if pd.api.types.is_numeric_dtype(values):
        return values
    return pd.Index([_text(value) if isinstance(value, str) else value for value in values])


def _title(name: str, axis: str) -> str:
    return axis if axis.startswith(name) else f"{name}: {axis}"


def _distinct(names: pd.Index) -> pd.Index:
    repeats = names.to_series().groupby(level=0, sort=False).cumcount()
    return pd.Index([f"{name} ({n + 1})" if n else name for name, n in repeats.items()])


def _text(title: str | None) -> str:
    """What a Plotly title shows."""
    return html.unescape(re.sub("<[^>]*>", " ", title or ""))

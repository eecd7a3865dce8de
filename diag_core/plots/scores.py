"""Figures of a training and its scores."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from diag_core.evaluation import Scorecard
from diag_core.plots import theme
from diag_core.plots.stack import line


def loss_figure(curves: Mapping[str, Sequence[float]], *, simulated: bool = False) -> go.Figure:
    """Each fit's training loss by epoch."""
    traces = [
        line(
            np.arange(1, len(losses) + 1),
            np.array(losses),
            name,
            theme.series_colour(index),
            legend=True,
            width=2,
        )
        | {"mode": "lines+markers" if len(losses) < 20 else "lines"}
        for index, (name, losses) in enumerate(curves.items())
    ]
    return theme.figure(
        traces,
        height=300,
        simulated=simulated,
        xaxis={"title": {"text": "Epoch"}, "rangemode": "tozero"},
        yaxis={"title": {"text": "Training loss (cross-entropy)"}, "rangemode": "tozero"},
    )


def confusion_figure(scorecard: Scorecard) -> go.Figure:
    """Counts of windows, shaded by their share of the true class."""
    counts = scorecard.confusion()
    names = [theme.plain(name) for name in scorecard.classes]
    axis = {"type": "category", "showgrid": False, "automargin": True}
    heatmap = go.Heatmap(
        x=names,
        y=names,
        z=counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        text=counts.astype(str),
        texttemplate="%{text}",
        textfont={"size": 14, "color": theme.INK},
        hovertemplate="%{text} windows of %{y} were called %{x} (%{z:.0%})<extra></extra>",
        colorscale=[[0, "#EEF3F8"], [1, theme.SKY]],
        zmin=0,
        zmax=1,
        xgap=2,
        ygap=2,
        showscale=False,
    )
    return theme.figure(
        [heatmap],
        height=min(220 + 40 * len(names), 800),
        simulated=scorecard.simulated,
        xaxis={**axis, "title": {"text": "Called by the model"}},
        yaxis={**axis, "title": {"text": "True class"}, "autorange": "reversed"},
    )

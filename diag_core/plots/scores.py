"""Figures of a training and its scores."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from diag_core.plots import theme
from diag_core.plots.stack import line
from diag_core.scoring import Scorecard, breakdown
from diag_core.scoring.scorecard import Run


def loss_figure(curves: Mapping[str, Sequence[float]], *, simulated: bool = False) -> go.Figure:
    """Each fit's training loss by epoch."""
    traces = [
        line(
            np.arange(1, len(losses) + 1),
            np.array(losses),
            f"Training for the test: {name}",
            theme.series_colour(index),
            legend=len(curves) > 1,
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
    """Counts of windows, shaded by their share of the true class. Its points are the cells, row by row."""
    counts = scorecard.confusion()
    names = [theme.plain(name) for name in scorecard.classes]
    axis = {"type": "category", "showgrid": False, "automargin": True, "fixedrange": True}
    heatmap = go.Heatmap(
        x=names,
        y=names,
        z=counts / np.maximum(counts.sum(axis=1, keepdims=True), 1),
        text=counts.astype(str),
        texttemplate="%{text}",
        textfont={"size": 14, "color": theme.INK},
        hoverinfo="skip",
        colorscale=[[0, "#EEF3F8"], [1, theme.SKY]],
        zmin=0,
        zmax=1,
        xgap=2,
        ygap=2,
        showscale=False,
    )
    # A heatmap cannot be selected, so the nearest of these unseen markers takes the click.
    truth, called = np.indices(counts.shape).reshape(2, -1)
    cells = go.Scatter(
        x=np.array(names)[called],
        y=np.array(names)[truth],
        text=counts.ravel().astype(str),
        mode="markers",
        marker={"symbol": "square", "size": 30, "color": "rgba(0,0,0,0)"},
        hovertemplate="%{text} windows of %{y} were called %{x}<extra></extra>",
        showlegend=False,
    )
    return theme.figure(
        [heatmap, cells],
        hovermode="closest",
        hoverdistance=-1,
        height=min(220 + 40 * len(names), 800),
        simulated=scorecard.simulated,
        xaxis={**axis, "title": {"text": "Called by the model"}, "range": [-0.5, len(names) - 0.5]},
        yaxis={**axis, "title": {"text": "True class"}, "range": [len(names) - 0.5, -0.5]},
    )


def accuracy_figure(points: pd.DataFrame, title: str, *, joined: bool, simulated: bool) -> go.Figure:
    """``points`` has the columns series, x, accuracy and spread. Lines join them only if x has an order."""
    traces = [
        go.Scatter(
            x=rows["x"].map(theme.plain),
            y=rows["accuracy"],
            error_y={"array": rows["spread"].fillna(0), "thickness": 1},
            name=theme.plain(series),
            mode="lines+markers" if joined else "markers",
            marker={"color": theme.series_colour(index), "size": 9, "symbol": index % 5},
        )
        for index, (series, rows) in enumerate(points.groupby("series", sort=False))
    ]
    return theme.figure(
        traces,
        simulated=simulated,
        showlegend=bool(points["series"].ne("").any()),
        legend={"orientation": "v"},
        scattermode="overlay" if joined else "group",
        scattergap=0.6,
        xaxis={"title": {"text": theme.plain(title)}, "type": "category", "automargin": True},
        yaxis={"title": {"text": "Accuracy, ± spread over seeds"}, "tickformat": ".0%", "range": [0, 1.04]},
    )


def pareto_figure(scorecard: Scorecard, count: int = 15) -> go.Figure:
    """The commonest mistakes, with their running share of all."""
    misses = breakdown.misses(scorecard).head(count)
    names = [theme.plain(f"{row.label} → {row.predicted}") for row in misses.itertuples()]
    bars = go.Bar(x=names, y=misses["windows"], name="windows", marker_color=theme.BLUE)
    share = go.Scatter(
        x=names, y=misses["running_share"], name="running share", yaxis="y2", marker_color=theme.ORANGE
    )
    return theme.figure(
        [bars, share],
        simulated=scorecard.simulated,
        xaxis={"title": {"text": "True class → what it was called"}, "type": "category", "automargin": True},
        yaxis={"title": {"text": "Windows"}},
        yaxis2={
            "overlaying": "y",
            "side": "right",
            "range": [0, 1.04],
            "tickformat": ".0%",
            "tickmode": "auto",
            "showgrid": False,
        },
    )


def embedding_figure(scorecard: Scorecard, run: Run, by: str) -> go.Figure:
    """A run's test windows as the model sees them, coloured ``by`` their ``label`` or ``acquisition``."""
    points = pd.DataFrame(run.embedding, columns=["at", "x", "y"])
    origins = [scorecard.origins[run.origin[at]] for at in points["at"]]
    points["group"] = [getattr(origin, by) for origin in origins]
    points["text"] = [theme.plain(f"{origin.name} ({origin.label})") for origin in origins]
    colours = theme.class_colours(scorecard.classes if by == "label" else points["group"])
    traces = [
        go.Scatter(
            x=rows["x"], y=rows["y"], text=rows["text"], name=theme.plain(group), mode="markers", hoverinfo="text",
            marker={"color": colours[str(group)], "size": 7, "symbol": index % 5},
        )
        for index, (group, rows) in enumerate(points.groupby("group", sort=False))
    ]  # fmt: skip
    return theme.figure(
        traces,
        height=460,
        simulated=scorecard.simulated,
        legend={"orientation": "v"},
        xaxis={"title": {"text": "First principal component"}},
        yaxis={"title": {"text": "Second principal component"}},
    )

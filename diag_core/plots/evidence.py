"""How much evidence each event carries, the deletion curves, and a network's own attention."""

import numpy as np
import plotly.graph_objects as go

from diag_core.explain import Explanation, Map, Share
from diag_core.explain.attention import Attention
from diag_core.explain.faithfulness import DELETED, Deletion
from diag_core.plots import theme

BARS = 6
SHARE_AXIS = {"tickformat": ".0%", "rangemode": "tozero"}


def shares_figure(found: Explanation, shares: list[Share], by: str) -> go.Figure:
    """The largest shares with their intervals, each beside what an even map would give it."""
    rows = shares[:BARS][::-1]
    names = [theme.plain(f"{row.name}, {row.channel}") for row in rows]
    share, low, high, chance = np.array([(row.share, row.low, row.high, row.chance) for row in rows]).T
    bars = go.Bar(
        y=names,
        x=share,
        error_x={"array": high - share, "arrayminus": share - low, "color": theme.GREY, "thickness": 1.5},
        orientation="h",
        marker_color=[theme.EVENT_COLOURS.get(row.event or "", theme.BLUE) for row in rows],
        showlegend=False,
        name="share",
    )
    mark = {"symbol": "diamond", "size": 9, "color": theme.GREY, "line": {"width": 1, "color": theme.INK}}
    return theme.figure(
        [bars, go.Scatter(y=names, x=chance, mode="markers", marker=mark, name="chance", showlegend=True)],
        height=120 + 28 * len(rows),
        simulated=found.simulated,
        xaxis={"title": {"text": f"Share of the evidence, by {by}"}, **SHARE_AXIS},
        yaxis={"automargin": True},
    )


def deletion_figure(found: Explanation, shown: Map, curves: Deletion) -> go.Figure:
    orders = [
        (f"in the order of {shown.title}", curves.by_map, theme.RED),
        ("at random", curves.at_random, theme.GREY),
    ]
    return theme.figure(
        [go.Scatter(x=DELETED, y=left, name=name, line_color=colour) for name, left, colour in orders],
        height=320,
        simulated=found.simulated,
        xaxis={
            "title": {"text": theme.plain(f"Part replaced by {found.case.rivals_in_words}")},
            **SHARE_AXIS,
        },
        yaxis={"title": {"text": "Evidence left"}, **SHARE_AXIS},
    )


def channel_weights_figure(found: Explanation, attention: Attention) -> go.Figure:
    """A bar for each channel of each block, in the colour of its branch's sensor."""
    blocks, channels = attention.channel_weights, found.case.channels
    places = [(name, channel + 1) for name, weights in blocks.items() for channel in range(weights.shape[1])]
    bars = [
        go.Bar(
            x=list(zip(*places, strict=True)),
            y=np.concatenate([weights[branch] for weights in blocks.values()]),
            name=theme.plain(f"{channel.key} branch"),
            marker_color=colour,
        )
        for branch, (channel, colour) in enumerate([(channels[0], theme.BLUE), (channels[-1], theme.GREEN)])
    ]
    yaxis = {"title": {"text": "Channel weight"}, "range": [0, 1]}
    return theme.figure(bars, simulated=found.simulated, yaxis=yaxis)


def matrix_figure(found: Explanation, matrix: np.ndarray) -> go.Figure:
    heat = go.Heatmap(
        x=[theme.plain(name) for name in found.case.classes],
        y=np.arange(len(matrix)) + 1,
        z=matrix,
        zmin=0,
        zmax=1,
        colorscale=theme.IMAGE_SCALE,
        texttemplate="%{z:.2f}",
        name="attention",
    )
    return theme.figure(
        [heat],
        simulated=found.simulated,
        xaxis={"title": {"text": "Key, which stands for a class"}, "type": "category"},
        yaxis={"title": {"text": "Query"}, "dtick": 1, "autorange": "reversed"},
    )

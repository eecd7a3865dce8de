"""Figures of a comparison: its differences, and the two sides' mean cycles."""

import plotly.graph_objects as go

from diag_core.campaign import wording
from diag_core.campaign.comparison import Comparison
from diag_core.plots import theme
from diag_core.plots.cycle import comparison_figure

SHOWN = 15


def differences_figure(comparison: Comparison) -> go.Figure:
    """The clearest differences as multiples of their intervals, so that all units share an axis."""
    shown = sorted(comparison.differences, key=lambda one: one.severity)[-SHOWN:]
    bars = {
        "type": "bar",
        "orientation": "h",
        "name": "difference",
        "x": [one.difference / one.margin if one.margin else 0 for one in shown],
        "y": [wording.quantity_title(one.indicator, one.cylinder) for one in shown],
        "text": [wording.amount(one.indicator, one.difference, one.margin, "+") for one in shown],
        "textposition": "outside",
        "hoverinfo": "y+text",
        "marker": {"color": [theme.RED if one.significant else theme.GREY for one in shown]},
    }
    reach = 1.4 * max(shown[-1].severity, 1)
    made = theme.figure(
        [bars],
        height=110 + 24 * len(shown),
        simulated=comparison.simulated,
        xaxis={
            "title": {"text": "After less before, in intervals; a remount stays in the shade"},
            "range": [-reach, reach],
        },
        yaxis={"automargin": True, "dtick": 1},
    )
    return made.add_vrect(-1, 1, fillcolor=theme.translucent(theme.GREY, 0.15), line_width=0, layer="below")


def traces_figure(comparison: Comparison) -> go.Figure | None:
    """One record of each side, overlaid in crank angle, with the events of the cylinder that differs most."""
    if (traces := comparison.traces) is None:
        return None
    cylinder = next((one.cylinder for one in comparison.significant if one.cylinder), None)
    timed = all(cycles.track.clocked for cycles in traces.records.values())
    return comparison_figure(traces, cylinder, apart=False, suffix="envelope" * timed)

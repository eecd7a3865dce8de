"""A verdict along its record, along the cycle, and over an engine's records."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import plotly.graph_objects as go

from diag_core.diagnosis import UNKNOWN, Diagnosis
from diag_core.diagnosis.wording import verdict_in_brief
from diag_core.plots import theme

DEPARTURE = "Departure from healthy<br>(times the limit)"
SHOWN_FROM = 0.05
"""A class that is never this probable has no line."""


def timeline_figure(found: Diagnosis) -> go.Figure:
    """Each class's probability in each step of the record; where no class fits, the departure from healthy."""
    timeline = found.timeline
    assert timeline
    time_s, colours = np.r_[timeline.start_s, timeline.stop_s[-1]], theme.class_colours(found.probabilities)
    made = theme.figure(
        height=260, simulated=found.simulated, xaxis={"title": {"text": "Time (s)"}}, showlegend=True
    )

    def add(name: str, values: np.ndarray, colour: str) -> None:
        line = {"color": colour, "shape": "hv", "width": 3}
        made.add_scatter(
            x=time_s, y=np.r_[values, values[-1]], name=theme.plain(name), mode="lines", line=line
        )

    if (found.margin is not None or found.verdict == UNKNOWN) and timeline.departure is not None:
        add("departure", timeline.departure, theme.BLUE)
        return _with_limit(made.update_layout(yaxis={"title": {"text": DEPARTURE}}, showlegend=False))
    for label, values in zip(found.probabilities, timeline.probabilities.T, strict=True):
        if values.max() > SHOWN_FROM or label == found.healthy:
            add(label, values, colours[label])
    return made.update_layout(
        yaxis={"title": {"text": "Probability"}, "range": [-0.05, 1.05], "tickformat": ".0%"}
    )


def profile_figure(found: Diagnosis) -> go.Figure:
    """Each sensor's mean envelope over the healthy one, and below them how far it departs at each angle."""
    assert found.engine
    rows = len(found.profiles) + 1
    made = theme.figure(height=110 + 130 * rows, simulated=found.simulated, hovermode="x unified")
    for row, profile in enumerate(found.profiles):
        angle_deg = np.linspace(0, found.engine.cycle_deg, len(profile.ratio), endpoint=False)
        name, colour = theme.plain(profile.channel), theme.role_colour(profile.role)
        axis = rows - row
        for label, values, line, on in (
            (f"{name}, healthy", profile.healthy_db, {"color": theme.GREY, "width": 1.2}, f"y{axis}"),
            (name, profile.level_db, {"color": colour, "width": 1.6}, f"y{axis}"),
            (f"{name}, departure", profile.ratio, {"color": colour, "width": 1.6}, "y"),
        ):
            made.add_scatter(
                x=angle_deg, y=values.round(2), name=label, line=line, yaxis=on, showlegend=on != "y"
            )
        made.layout[f"yaxis{axis}"] = {
            "title": {"text": f"{name}<br>(dB)"},
            "domain": [(axis - 0.92) / rows, axis / rows],
        }
    made.update_layout(
        xaxis=theme.angle_axis(found.engine, True),
        yaxis={"title": {"text": "Departure<br>(× limit)"}, "domain": [0, 1 / rows]},
    )
    if change := found.change:
        text = f"{change.event} {change.cylinder}" if change.event else f"{change.angle_deg:.0f}°"
        colour = theme.translucent(theme.EVENT_COLOURS.get(change.event or "", theme.GREY), 0.2)
        made.add_shape(
            type="rect", x0=change.angle_deg - 14, x1=change.angle_deg + 20, y0=0, y1=1, yref="paper", fillcolor=colour,
            line_width=0, layer="below",
        )  # fmt: skip
        made.add_annotation(
            text=text, x=change.angle_deg, y=1, yref="paper", yanchor="bottom", showarrow=False
        )
        made.layout.margin.t = 56
    return _with_limit(made)


def trend_figure(diagnoses: Sequence[Diagnosis]) -> go.Figure:
    """Each record's departure from healthy, coloured by its verdict: by date if they differ in it, else in order."""
    known = [(at + 1, one, one.from_healthy.ratio) for at, one in enumerate(diagnoses) if one.from_healthy]
    days = {one.day for _, one, _ in known}
    dated = None not in days and len(days) > 1
    colours = theme.class_colours(label for one in diagnoses for label in one.probabilities) | {
        UNKNOWN: theme.RED
    }
    made = theme.figure(
        height=300,
        simulated=any(one.simulated for one in diagnoses),
        xaxis={"title": {"text": "Date"}}
        if dated
        else {"title": {"text": "Record, in the table's order"}, "dtick": 1 + len(diagnoses) // 20},
        yaxis={"title": {"text": DEPARTURE}},
        showlegend=True,
    )
    symbols = dict.fromkeys(colours, "circle") | {UNKNOWN: "x"}  # a healthy with a warning is in neither
    for verdict in dict.fromkeys(verdict_in_brief(one) for _, one, _ in known):
        own = [row for row in known if verdict_in_brief(row[1]) == verdict]
        made.add_scatter(
            x=[one.day if dated else at for at, one, _ in own],
            y=[ratio for *_, ratio in own],
            hovertext=[theme.plain(PurePath(one.file).name) for _, one, _ in own],
            name=theme.plain(verdict),
            mode="markers",
            marker={
                "color": colours.get(verdict, theme.ORANGE),
                "size": 11,
                "symbol": symbols.get(verdict, "diamond"),
            },
        )
    return _with_limit(made)


def _with_limit(made: go.Figure) -> go.Figure:
    line = {"color": theme.GREY, "dash": "dash", "width": 1}
    made.add_shape(type="line", x0=0, x1=1, xref="paper", y0=1, y1=1, line=line)
    return made.update_layout(yaxis={"rangemode": "tozero"})

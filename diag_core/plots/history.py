"""An indicator over an engine's life, with its limits, its alarms and the notes."""

from collections.abc import Sequence

import pandas as pd
import plotly.graph_objects as go

from diag_core.campaign.wording import quantity_title, title_and_unit
from diag_core.history import LogNote
from diag_core.plots import theme


def trend_figure(trend: pd.DataFrame, notes: Sequence[LogNote] = (), *, departure: bool = False) -> go.Figure:
    """Draw a `History.trend`. With ``departure``, each value is less the healthy one at its speed and load."""
    departure = departure and trend["expected"].notna().any()
    indicator, cylinder = trend.iloc[0][["indicator", "cylinder"]]
    title = quantity_title(indicator, cylinder) + ("<br>from healthy" if departure else "")
    unit = title_and_unit(indicator)[1]
    if departure:
        shifted = trend[["value", "expected", "low", "high"]].sub(trend["expected"], axis="index")
        trend = trend.assign(**shifted).dropna(subset="value")
    made = theme.figure(
        height=380,
        simulated=bool(trend["simulated"].any()),
        xaxis={"title": {"text": "Date"}},
        yaxis={"title": {"text": f"{title} ({unit})" if unit else title}, "zeroline": False},
        showlegend=True,
    )
    lines = {
        "expected": ("healthy", theme.GREY, "dot"),
        "low": ("lower limit", theme.RED, "dash"),
        "high": ("upper limit", theme.RED, "dash"),
    }
    for column, (name, colour, dash) in lines.items():
        if trend[column].notna().any():
            line = {"color": colour, "dash": dash, "width": 1, "shape": "hvh"}
            made.add_scatter(x=trend["date"], y=trend[column], name=name, mode="lines", line=line)
    within = ~(trend["alarm"] | trend["warning"])
    groups = {
        "learnt from": (trend["learnt_from"] & within, theme.BLUE, "circle-open"),
        "record": (~trend["learnt_from"] & within, theme.BLUE, "circle"),
        "warning": (trend["warning"], theme.ORANGE, "triangle-up"),
        "alarm": (trend["alarm"], theme.RED, "diamond"),
    }
    for name, (chosen, colour, symbol) in groups.items():
        if len(rows := trend[chosen]):
            made.add_scatter(
                x=rows["date"], y=rows["value"], name=name, mode="markers",
                marker={"color": colour, "symbol": symbol, "size": 9},
                hovertext=list(map(_hover, rows["file"], rows["rpm"], rows["load"])),
            )  # fmt: skip
    for place, note in enumerate(notes):
        day, line = note.day.isoformat(), {"color": theme.GREEN, "width": 1}
        made.add_shape(type="line", x0=day, x1=day, y0=0, y1=1, yref="paper", line=line)
        made.add_annotation(
            x=day, y=1, yref="paper", yshift=-16 * (place % 3), xanchor="right", yanchor="top", showarrow=False,
            text=theme.plain(note.text[:40]), hovertext=theme.plain(note.text), font={"color": theme.GREEN},
        )  # fmt: skip
    return made


def _hover(file: str, rpm: float, load: float) -> str:
    known = [
        words for words, value in ((f"{rpm:.0f} rpm", rpm), (f"load {load:.3g}", load)) if pd.notna(value)
    ]
    return f"{theme.plain(file)}<br>{', '.join(known)}"

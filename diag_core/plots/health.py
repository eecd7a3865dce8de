"""The pictures of the health check."""

import plotly.graph_objects as go

from diag_core.health import Health, Picture, Series
from diag_core.plots.theme import GREY, RED, angle_axis, figure, plain, series_colour, translucent


def health_figure(picture: Picture, health: Health) -> go.Figure:
    """One picture of a check, with the range of ordinary engines and the limit where it has them."""
    x_axis = {"title": {"text": picture.x_title}}
    if picture.in_angle and health.cycles:
        x_axis = angle_axis(health.cycles.engine, health.cycles.absolute)
    drawn = figure(
        [_trace(series, place) for place, series in enumerate(picture.series)],
        height=300,
        simulated=health.record.simulated,
        xaxis=x_axis,
        yaxis={"title": {"text": picture.y_title}},
        showlegend=True,
        barmode="relative",
    )
    if picture.ordinary:
        band = {"fillcolor": translucent(GREY, 0.18), "line_width": 0, "layer": "below"}
        drawn.add_hrect(*picture.ordinary, name="Ordinary engines", showlegend=True, **band)
    if picture.limit is not None:
        drawn.add_hline(picture.limit, line={"color": GREY, "dash": "dash"}, name="Limit", showlegend=True)
    return drawn


def _trace(series: Series, place: int) -> go.Bar | go.Scatter:
    colour = RED if series.stands_out else series_colour(place)
    shared = {"x": series.x, "y": series.y, "name": plain(series.name), "marker_color": colour}
    if series.style == "bars":
        return go.Bar(**shared)
    return go.Scatter(**shared, mode="lines" if series.style == "line" else "markers", line_color=colour)

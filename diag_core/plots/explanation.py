"""An explanation laid over what it explains."""

import numpy as np
import plotly.graph_objects as go

from diag_core.explain import Explanation
from diag_core.plots import theme
from diag_core.plots.stack import Row, Trace, angle_stack, lift_rows, line, pressure_rows, stack
from diag_core.signals.mel import RANGE_DB

ACTIVATION_SCALE = [[0, "rgba(240,180,0,0)"], [0.35, "rgba(240,180,0,0.55)"], [1, "rgba(215,48,31,0.95)"]]


def overlay_figure(found: Explanation, window: int, *, mean: bool, cylinder: int | None = None) -> go.Figure:
    """One window's signals under its own map, or under the mean map of all windows."""
    maps = found.maps.mean(axis=0) if mean else found.maps[window]
    maps = maps / (maps.max() or 1)
    cycles = found.windows.cycles
    if cycles is None:
        return _mel_overlay(found, found.features.mean(axis=0) if mean else found.features[window], maps)
    rows = []
    for index, channel in enumerate(found.channels):
        signal = found.windows.signals[window, index]
        heat = _heat(
            maps[index][None], index == 0, x0=0, dx=cycles.angle_deg[1], y=[signal.min(), signal.max()]
        )
        trace = line(cycles.angle_deg, signal, channel.key, theme.role_colour(channel.role), width=1)
        rows.append(Row(theme.with_unit(channel.key, channel.unit), [heat, trace]))
    rows += pressure_rows(cycles, window, cylinder) + lift_rows(cycles, cylinder)
    return angle_stack(rows, cycles, cylinder)


def _mel_overlay(found: Explanation, features: np.ndarray, maps: np.ndarray) -> go.Figure:
    mel = found.card.input.mel
    place = {"x0": 0, "dx": mel.hop / mel.rate_hz}
    level = {"type": "heatmap", "z": (features - 1) * RANGE_DB, "name": "log-mel", **place}
    coloured = level | {
        "colorscale": theme.IMAGE_SCALE,
        "colorbar": {"title": "dB", "len": 0.45, "y": 0.77, "thickness": 12},
    }
    faint = level | {"colorscale": [[0, "#FFFFFF"], [1, "#555B63"]], "showscale": False, "hoverinfo": "skip"}
    heat = _heat(maps, True, **place)
    heat["colorbar"] |= {"len": 0.45, "y": 0.23, "yanchor": "middle"}
    rows = [Row("Log-mel (Hz)", [coloured], 220), Row("LayerCAM over it (Hz)", [faint, heat], 220)]
    figure = stack(rows, {"title": {"text": "Time in the window (s)"}}, simulated=found.simulated)
    bands = np.linspace(0, mel.bands - 1, 7).round().astype(int)
    return figure.update_yaxes(tickvals=bands, ticktext=[f"{hz:.0f}" for hz in mel.band_hz[bands]])


def _heat(values: np.ndarray, with_scale: bool, **place: object) -> Trace:
    return {
        "type": "heatmap",
        "name": "LayerCAM",
        "z": values,
        "zmin": 0,
        "zmax": 1,
        "zsmooth": False,
        "colorscale": ACTIVATION_SCALE,
        "showscale": with_scale,
        "colorbar": {"title": "LayerCAM", "len": 0.55, "y": 1, "yanchor": "top", "thickness": 12},
        "hovertemplate": "%{z:.2f}",
        **place,
    }


def shares_figure(found: Explanation, count: int = 8) -> go.Figure:
    """The largest event shares, each beside what an even map would give it."""
    rows = found.shares[:count][::-1]
    names = [theme.plain(f"{row.event} {row.cylinder}, {row.channel}") for row in rows]
    colours = [theme.EVENT_COLOURS[row.event] for row in rows]
    bars = go.Bar(
        y=names,
        x=[row.share for row in rows],
        orientation="h",
        marker_color=colours,
        showlegend=False,
        name="share",
    )
    mark = {"symbol": "line-ns-open", "size": 18, "color": theme.GREY, "line": {"width": 3}}
    chance = go.Scatter(y=names, x=[row.chance for row in rows], mode="markers", marker=mark, name="chance")
    return theme.figure(
        [bars, chance],
        height=120 + 28 * len(rows),
        simulated=found.simulated,
        xaxis={"title": {"text": "Share of the evidence"}, "tickformat": ".0%"},
        yaxis={"automargin": True},
    )

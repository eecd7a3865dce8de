"""Figures of an explanation: maps over the signals, shares of the evidence, deletion curves and attention."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from diag_core.explain import Explanation, Map, Share, wording
from diag_core.explain.maps import DELETED, Deletion, FoldedMap
from diag_core.explain.probe import Attention
from diag_core.plots import theme
from diag_core.plots.stack import (
    Row,
    Trace,
    angle_stack,
    image,
    lift_rows,
    line,
    pressure_rows,
    spread_traces,
    stack,
)
from diag_core.signals.mel import MelSettings, log_mel

SHADES = ("#9AA1AB", "#F2C14E", "#F28E2B", "#E4572E", "#C2185B")
"""From no activation to the most."""
SHADE_STARTS = (0.12, 0.3, 0.5, 0.75)
OVERLAY_SCALE = [[0, "rgba(242,193,78,0)"], [0.35, "rgba(242,142,43,0.6)"], [1, "rgba(194,24,91,0.95)"]]
MAP_STRIDE = 4
"""A map is smooth, so every fourth point draws it."""
BARS = 6
SHARE_AXIS = {"tickformat": ".0%", "rangemode": "tozero"}
LEVEL_AXIS = {"rangemode": "nonnegative", "tickvals": [0, 1], "autorangeoptions": {"include": [0, 1]}}


def overlay_figure(
    found: Explanation, shown: Map, window: int = 0, *, mean: bool = True, cylinder: int | None = None
) -> go.Figure:
    """The signals of the map's ``window``, coloured by the mean map of all windows or by their own."""
    question, at = shown.question, int(shown.index[window])
    values = shown.values.mean(axis=0) if mean else shown.values[window]
    top, cycles, rows = values.max() or 1, question.windows.cycles, []
    if not (cycles and question.spec.in_angle):
        for sensor, channel in enumerate(question.channels):
            rows.append(_mel_row(theme.plain(channel.key), shown, at, sensor, values[sensor] / top, 260))
        return _mel_stack(rows, found)
    angle_deg = cycles.angle_deg[::MAP_STRIDE]
    for sensor, channel in enumerate(question.channels):
        traces = _coloured(
            cycles.angle_deg, question.windows.signals[at, sensor], values[sensor] / top, channel.key
        )
        rows.append(Row(theme.channel_title(channel), traces, 130))
        level, name = values[sensor, ::MAP_STRIDE] / top, f"{shown.title}, {channel.key}"
        spread = shown.values[:, sensor, ::MAP_STRIDE].std(axis=0) / top
        traces = spread_traces(angle_deg, level, spread, name, SHADES[3], width=1.6)
        rows.append(Row("Map", traces if mean else [line(angle_deg, level, name, SHADES[3])], 55, LEVEL_AXIS))
    rows += pressure_rows(cycles, at, cylinder) + lift_rows(cycles, cylinder)
    return _marked(angle_stack(rows, cycles, cylinder), found)


def gallery_figure(
    found: Explanation, maps: Sequence[Map], sensor: int, cylinder: int | None = None
) -> go.Figure:
    """One sensor, with a row for each class under that class's own map."""
    cycles, rows = found.question.windows.cycles if found.question.spec.in_angle else None, []
    for shown in maps:
        label, values = shown.question.label, shown.values[0, sensor] / (shown.values.max() or 1)
        title = (
            theme.plain(label if len(label) < 14 else f"{label[:6]}…{label[-6:]}")
            + "<br>(empty)" * shown.empty
        )
        if cycles:
            signal = shown.question.windows.signals[0, sensor]
            rows.append(Row(title, _coloured(cycles.angle_deg, signal, values, label), 95))
        else:
            rows.append(_mel_row(title, shown, 0, sensor, values, 130))
    if not cycles:
        return _mel_stack(rows, found)
    return _marked(angle_stack([*rows, *lift_rows(cycles, cylinder)], cycles, cylinder), found)


def folded_figure(
    found: Explanation, shown: Map, folded: FoldedMap, cylinder: int | None = None
) -> go.Figure:
    """The log-mel's departure from each band's mean, and the map, against crank angle."""
    mel, angle_deg, cycles = found.question.spec.mel, folded.angle_deg, folded.cycles
    bands, axis = np.arange(mel.bands), _band_axis(mel)
    swing_db = folded.level_db - folded.level_db.mean(axis=1, keepdims=True)
    values, by_angle = folded.values / folded.values.max(), folded.values.sum(axis=0)
    heat = image(angle_deg, bands, values, shown.title, shown.title, zmin=0, zmax=1, colorscale=OVERLAY_SCALE)
    rows = [
        Row("Log-mel (Hz)", [image(angle_deg, bands, swing_db, "log-mel about its mean", "dB")], 150, axis),
        Row("Map (Hz)", [heat], 150, axis),
        Row("Map / mean", [line(angle_deg, by_angle / by_angle.mean(), "all bands", SHADES[3])], 70),
        *pressure_rows(cycles, None, cylinder),
        *lift_rows(cycles, cylinder),
    ]
    return _marked(angle_stack(rows, cycles, cylinder), found)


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
            "title": {"text": theme.plain(f"Part replaced by {wording.alternatives(found.question)}")},
            **SHARE_AXIS,
        },
        yaxis={"title": {"text": "Evidence left"}, **SHARE_AXIS},
    )


def channel_weights_figure(found: Explanation, attention: Attention) -> go.Figure:
    """A bar for each channel of each block, in the colour of its branch's sensor."""
    blocks, keys = attention.channel_weights, np.array([channel.key for channel in found.question.channels])
    places = [(name, channel + 1) for name, weights in blocks.items() for channel in range(weights.shape[1])]
    bars = [
        go.Bar(
            x=list(zip(*places, strict=True)),
            y=np.concatenate([weights[branch] for weights in blocks.values()]),
            name=theme.plain(f"{', '.join(keys[sensors])} branch"),
            marker_color=colour,
        )
        for branch, (sensors, colour) in enumerate(
            zip(attention.branch_sensors, (theme.BLUE, theme.GREEN), strict=True)
        )
    ]
    yaxis = {"title": {"text": "Channel weight"}, "range": [0, 1]}
    return theme.figure(bars, simulated=found.simulated, yaxis=yaxis)


def matrix_figure(found: Explanation, matrix: np.ndarray) -> go.Figure:
    heat = go.Heatmap(
        x=[theme.plain(name) for name in found.question.classes],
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


def _coloured(angle_deg: np.ndarray, signal: np.ndarray, level: np.ndarray, name: str) -> list[Trace]:
    """The whole signal in grey, and over it the stretches of each higher ``level`` in that one's shade."""
    traces, shade = [line(angle_deg, signal, name, SHADES[0], width=1)], np.digitize(level, SHADE_STARTS)
    for number, colour in enumerate(SHADES[1:], 1):
        drawn = (shade == number) | np.roll(shade == number, 1)
        kept = drawn | np.roll(drawn, 1)  # one point more, which breaks the line
        stretches = line(angle_deg[kept], np.where(drawn, signal, np.nan)[kept], "", colour, width=1.4)
        traces.append(stretches | {"hoverinfo": "skip"})
    return traces


def _mel_row(title: str, shown: Map, window: int, sensor: int, level: np.ndarray, height_px: int) -> Row:
    mel = shown.question.spec.mel
    level_db = log_mel(shown.question.windows.signals[window, sensor], mel)
    time_s, bands = np.arange(level_db.shape[1]) * mel.hop / mel.rate_hz, np.arange(mel.bands)
    grey = {"colorscale": [[0, "#FFFFFF"], [1, "#555B63"]], "showscale": False, "hoverinfo": "skip"}
    level = np.broadcast_to(level, level_db.shape)
    heat = image(time_s, bands, level, shown.title, shown.title, zmin=0, zmax=1, colorscale=OVERLAY_SCALE)
    heat["hovertemplate"] = "%{z:.2f}"
    return Row(
        f"{title} (Hz)",
        [image(time_s, bands, level_db, "log-mel", "dB", **grey), heat],
        height_px,
        _band_axis(mel),
    )


def _mel_stack(rows: Sequence[Row], found: Explanation) -> go.Figure:
    for row in rows[1:]:
        row.traces[1]["showscale"] = False
    return stack(rows, {"title": {"text": "Time in the window (s)"}}, simulated=found.simulated)


def _band_axis(mel: MelSettings) -> dict[str, Any]:
    bands = np.linspace(0, mel.bands - 1, 5).round().astype(int)
    return {"tickvals": bands, "ticktext": [f"{hz:.0f}" for hz in mel.band_hz[bands]]}


def _marked(figure: go.Figure, found: Explanation) -> go.Figure:
    """A real record under a model of simulated ones is marked as simulated too."""
    if found.simulated and not found.question.record.simulated:
        figure.add_annotation(theme.figure(simulated=True).layout.annotations[0])
    return figure

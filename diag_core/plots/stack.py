"""Rows of traces on one crank-angle axis, over pressure and valve lift, with the events marked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import plotly.graph_objects as go

from diag_core.engine import EVENT_NAMES, VALVES, Event, event_schedule, valve_lift
from diag_core.errors import MissingSettingError
from diag_core.plots import theme

if TYPE_CHECKING:
    from diag_core.signals.cycles import Cycles

Trace = dict[str, Any]
ROW_GAP_PX = 22
LABEL_LINE_PX = 14
NARROW_PX = 780
"""The width of a figure's axes in a window of 960 px."""
BAND_POINTS = 1280


@dataclass(frozen=True)
class Row:
    """One y axis of a stack. ``title`` is already safe for Plotly (`theme.with_unit`)."""

    title: str
    traces: Sequence[Trace]
    height_px: int = 160
    axis: dict[str, Any] = field(default_factory=dict)
    """Further settings of the y axis."""


def line(
    x: np.ndarray, y: np.ndarray, name: str, colour: str, *, legend: bool = False, **style: Any
) -> Trace:
    return {
        "type": "scatter",
        "mode": "lines",
        "x": np.asarray(x, np.float32),
        "y": np.asarray(y, np.float32),
        "name": theme.plain(name),
        "showlegend": legend,
        "line": {"color": colour, "width": 1.2, **style},
    }


def band(x: np.ndarray, mean: np.ndarray, spread: np.ndarray, colour: str) -> Trace:
    """The area within one ``spread`` of ``mean``. Its outline is decimated, which draws faster."""
    starts = np.arange(0, len(x), -(-len(x) // BAND_POINTS))
    upper, lower = np.fmax.reduceat(mean + spread, starts), np.fmin.reduceat(mean - spread, starts)
    known = np.isfinite(upper)
    middle = (np.add.reduceat(x, starts) / np.diff(starts, append=len(x)))[known]
    outline = line(np.r_[middle, middle[::-1]], np.r_[upper[known], lower[known][::-1]], "", colour, width=0)
    return {**outline, "fill": "toself", "fillcolor": theme.translucent(colour, 0.25), "hoverinfo": "skip"}


def spread_traces(
    x: np.ndarray, mean: np.ndarray, spread: np.ndarray, name: str, colour: str, **options: Any
) -> list[Trace]:
    """A mean over the `band` of its standard deviation, which the line also carries for hover and export."""
    trace = line(x, mean, name, colour, **options)
    trace |= {"customdata": np.asarray(spread, np.float32), "hovertemplate": "%{y:.4~g} ± %{customdata:.2~g}"}
    return [band(x, mean, spread, colour), trace]


def channel_traces(
    cycles: "Cycles", key: str, cycle: int | None, name: str, colour: str, **options: Any
) -> list[Trace]:
    """A channel in one cycle, or for None its mean with its spread. The line comes last."""
    if cycle is None:
        return spread_traces(cycles.angle_deg, *cycles.mean(key), name, colour, **options)
    return [line(cycles.angle_deg, cycles.values(key, [cycle])[0], name, colour, **options)]


def image(x: np.ndarray, y: np.ndarray, z: np.ndarray, name: str, unit: str, **style: Any) -> Trace:
    """``z`` (y, x) in colour. The colours leave out the extreme values, which would flatten the rest."""
    known = z[np.isfinite(z)]
    low, high = np.percentile(known, [1, 99.9]) if known.size else (0, 1)
    return {
        "type": "heatmap", "x": x, "y": y, "z": np.asarray(z, np.float32), "name": theme.plain(name),
        "zmin": low, "zmax": high, "colorscale": theme.IMAGE_SCALE,
        "colorbar": {"title": {"text": theme.plain(unit), "side": "right"}, "thickness": 12},
        "hovertemplate": "%{x:.5~g}, %{y:.5~g}: %{z:.3~g}", **style,
    }  # fmt: skip


def pressure_rows(cycles: "Cycles", cycle: int | None, cylinder: int | None = None) -> list[Row]:
    """Measured pressure in one cycle, or its mean for None.

    Where the sensor sits in another cylinder than the one looked at, a dotted copy is moved there.
    """
    engine, angle = cycles.engine, cycles.angle_deg
    cylinder = cylinder or engine.reference_cylinder
    channels = cycles.record.with_role("pressure")
    sensors = [channel.spec.cylinder if channel.spec and cycles.absolute else None for channel in channels]
    traces = []
    for index, (channel, sensor) in enumerate(zip(channels, sensors, strict=True)):
        colour = theme.role_colour("pressure") if len(channels) == 1 else theme.series_colour(index)
        name = f"pressure, cylinder {sensor}" if sensor else channel.key
        traces += channel_traces(cycles, channel.key, cycle, name, colour, legend=True, width=1.8)
        if index == 0 and sensor and cylinder not in sensors and engine.firing_known:
            shift = engine.offset_deg(cylinder) - engine.offset_deg(sensor)
            moved = np.interp(angle - shift, angle, traces[-1]["y"], period=engine.cycle_deg)
            name = f"the same, moved to cylinder {cylinder}"
            traces.append(line(angle, moved, name, colour, legend=True, dash="dot"))
    return [Row(theme.with_unit("Pressure", channels[0].unit), traces, 120)] if channels else []


def lift_rows(cycles: "Cycles", cylinder: int | None = None, cycle: int | None = None) -> list[Row]:
    """Both valve lifts: measured where a channel has them, else from the rig. The rig's need a known TDC.

    A curve from timing alone has no height of its own, so it takes that of the others.
    """
    engine, angle = cycles.engine, cycles.angle_deg
    cylinder = cylinder or engine.reference_cylinder
    traces: list[Trace] = []
    units, measured = [], set()
    for channel in cycles.record.with_role("valve_lift"):
        valve, sensor = (channel.spec.valve, channel.spec.cylinder) if channel.spec else (None, None)
        name = f"{channel.key}, measured" + (f" on cylinder {sensor}" if sensor and cycles.absolute else "")
        colour = theme.VALVE_COLOURS.get(valve or "", theme.GREY)
        traces += channel_traces(cycles, channel.key, cycle, name, colour, legend=True, width=1.8)
        units.append(channel.unit)
        measured.add((valve, sensor or engine.reference_cylinder))
    wanted = [valve for valve in VALVES if cycles.absolute and (valve, cylinder) not in measured]
    curves = {valve: curve for valve in wanted if (curve := valve_lift(engine, valve, angle, cylinder))}
    lifts = [trace["y"] for trace in traces] + [curve.lift for curve in curves.values() if curve.unit]
    height = max((np.nanmax(lift, initial=0) for lift in lifts), default=1)
    for valve, curve in curves.items():
        name = f"{valve} valve" if curve.unit else f"{valve} valve, from timing"
        lift, dash = (curve.lift, "solid") if curve.unit or not lifts else (curve.lift * height, "dot")
        traces.append(line(angle, lift, name, theme.VALVE_COLOURS[valve], legend=True, width=1.8, dash=dash))
        units.append(curve.unit)
    unit = next(filter(None, units), "" if lifts else "relative")
    return [Row(theme.with_unit("Lift", unit), traces, 90)] if traces else []


def stack(
    rows: Sequence[Row],
    xaxis: dict[str, Any],
    *,
    simulated: bool = False,
    label_lines: int = 1,
    **layout: Any,
) -> go.Figure:
    """Rows from top to bottom that share one x axis, and so one zoom, under room for ``label_lines`` of labels."""
    total = sum(row.height_px for row in rows) + ROW_GAP_PX * (len(rows) - 1)
    traces, top = [], total
    for number, row in enumerate(rows, 1):
        suffix = "" if number == 1 else number
        domain = [(top - row.height_px) / total, top / total]
        layout[f"yaxis{suffix}"] = {"domain": domain, "title": {"text": row.title}, "zeroline": False}
        layout[f"yaxis{suffix}"] |= row.axis
        for trace in row.traces:
            traces.append({**trace, "yaxis": f"y{suffix}"})
            if "colorbar" in trace:
                beside = {"y": sum(domain) / 2, "len": row.height_px / total, "ypad": 0}
                traces[-1]["colorbar"] = trace["colorbar"] | beside
        top -= row.height_px + ROW_GAP_PX
    above_px = 34 + _legend_px(traces) + (label_lines - 1) * LABEL_LINE_PX
    return theme.figure(
        traces,
        height=above_px + total + 76,
        simulated=simulated,
        xaxis={**xaxis, "anchor": "free", "position": 0},
        margin={"l": 70, "r": 20, "t": above_px, "b": 76},
        hovermode="closest" if any("colorbar" in trace for trace in traces) else "x",
        hoversubplots="axis",
        **layout,
    )


def _legend_px(traces: Sequence[Trace]) -> int:
    """About how tall the legend is in a narrow window, where it wraps onto several lines."""
    widths_px = [45 + 6 * len(trace["name"]) for trace in traces if trace.get("showlegend")]
    if sum(widths_px) <= NARROW_PX:
        return 30 if widths_px else 0
    columns = max(NARROW_PX // max(widths_px), 1)
    return 10 + 20 * -(-len(widths_px) // columns)


def angle_stack(
    rows: Sequence[Row], cycles: "Cycles", cylinder: int | None = None, **layout: Any
) -> go.Figure:
    """A `stack` over one cycle, with the events of ``cylinder``, or of all for None, where TDC is known."""
    if not rows:
        raise MissingSettingError(
            "the record has no sensor to draw against crank angle",
            "Give a channel the role vibration, sound, pressure or valve_lift, or see its speed",
        )
    engine = cycles.engine
    events = event_schedule(engine, cylinder) if cycles.absolute else []
    # With all cylinders shown, events of different kinds coincide, so each kind has a line of its own.
    named = cylinder is None and engine.cylinders > 1
    lines = [name for name in EVENT_NAMES if named and any(event.name == name for event in events)]
    return stack(
        rows,
        theme.angle_axis(engine, cycles.absolute),
        simulated=cycles.record.simulated,
        shapes=[shape for event in events for shape in _event_shapes(event, engine.cycle_deg)],
        annotations=[_event_label(event, lines) for event in events],
        label_lines=max(len(lines), 1),
        **layout,
    )


def _event_shapes(event: Event, cycle_deg: float) -> list[dict[str, Any]]:
    start, stop = event.window_deg
    fill = theme.translucent(theme.EVENT_COLOURS[event.name], 0.16)
    spans = [(max(start + turn, 0), min(stop + turn, cycle_deg)) for turn in (-cycle_deg, 0, cycle_deg)]
    return [
        {"type": "rect", "x0": x0, "x1": x1, "y0": 0, "y1": 1, "yref": "paper", "fillcolor": fill,
         "line": {"width": 0}, "layer": "below"}
        for x0, x1 in spans
        if x0 < x1
    ]  # fmt: skip


def _event_label(event: Event, lines: Sequence[str]) -> dict[str, Any]:
    """On its kind's line, with its cylinder. With no ``lines``, PRS and CS are near and lean away from each other."""
    return {
        "text": f"{event.name} {event.cylinder}" if lines else event.name,
        "hovertext": f"{EVENT_NAMES[event.name]}, cylinder {event.cylinder}, due at {event.angle_deg:g}°",
        "x": event.angle_deg,
        "y": 1,
        "yref": "paper",
        "yanchor": "bottom",
        "yshift": lines.index(event.name) * LABEL_LINE_PX if lines else 0,
        "xanchor": "center" if lines else {"PRS": "right", "CS": "left"}.get(event.name, "center"),
        "showarrow": False,
        "font": {"color": theme.EVENT_COLOURS[event.name], "size": 11 if lines else 13},
    }

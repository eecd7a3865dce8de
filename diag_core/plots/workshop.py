"""Figures of the workshop tests: compression, misfires, cam phase and torsional vibration."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from diag_core.health.compression import TRACE_TITLES
from diag_core.plots import theme
from diag_core.signals.cam_timing import CamPhase
from diag_core.signals.compression import RelativeCompression
from diag_core.signals.instantaneous_speed import Contributions
from diag_core.signals.synchronous import spread_evenly
from diag_core.signals.torsion import TorsionalVibration

MOST_POINTS = 3000


def _titles(x: str, y: str) -> dict[str, Any]:
    return {"xaxis": {"title": {"text": x}}, "yaxis": {"title": {"text": y}}}


def compression_figure(found: RelativeCompression, simulated: bool) -> go.Figure:
    """A bar for each cylinder, in firing order. A low one is red and says so."""
    bars = {
        "type": "bar", "name": "compression", "x": np.array(found.cylinders, str), "y": found.percent,
        "error_y": {"array": found.error_pct, "color": theme.GREY},
        "text": [f"{pct:.0f}%{', low' * bool(low)}" for pct, low in zip(found.percent, found.low, strict=True)],
        "textposition": "inside", "insidetextanchor": "middle",
        "marker": {"color": np.where(found.low, theme.RED, theme.BLUE)},
    }  # fmt: skip
    axes = _titles("Cylinder, in firing order", "Compression (% of the best)")
    axes["xaxis"]["type"] = "category"
    return theme.figure([bars], height=320, showlegend=False, simulated=simulated, **axes)


def cranking_figure(found: RelativeCompression, simulated: bool) -> go.Figure:
    """The speed or the current while cranking, with each compression named."""
    trace = {"type": "scatter", "name": found.source, "x": found.time_s, "y": found.trace}
    strokes = {
        "type": "scatter", "name": "compressions", "mode": "markers+text", "x": found.stroke_s,
        "y": np.interp(found.stroke_s, found.time_s, found.trace),
        "text": np.array(found.cylinders, str)[found.stroke_place], "cliponaxis": False,
        "textposition": "bottom center" if found.source == "speed" else "top center",
        "marker": {"color": np.where(found.low[found.stroke_place], theme.RED, theme.BLUE)},
    }  # fmt: skip
    traces = [trace | {"line": {"color": theme.GREY}}, strokes]
    axes = _titles("Time (s)", TRACE_TITLES[found.source])
    return theme.figure(traces, height=280, showlegend=False, simulated=simulated, **axes)


def misfire_figure(found: Contributions, simulated: bool) -> go.Figure:
    """The work that each stroke lacks, against time. A long record is thinned, and keeps its misfires."""
    misfires, traces = found.misfires, []
    for place, cylinder in enumerate(found.cylinders):
        drawn = misfires.misfired[:, place].copy()
        drawn[spread_evenly(len(drawn), MOST_POINTS // len(found.cylinders))] = True
        marker = {
            "color": theme.series_colour(place),
            "symbol": np.where(misfires.misfired[drawn, place], "x", "circle"),
        }
        traces.append(
            go.Scatter(
                name=f"Cylinder {cylinder}",
                mode="markers",
                x=found.start_s[drawn],
                y=misfires.shortfall[drawn, place],
                marker=marker,
            )
        )
    axes = _titles("Time (s)", "Work lacking (1 is a misfire)")
    figure = theme.figure(traces, height=320, simulated=simulated, **axes)
    return figure.add_hline(1, line={"color": theme.GREY, "dash": "dash"})


def cam_phase_figure(
    found: CamPhase, baseline: CamPhase | None, by_speed: bool, simulated: bool
) -> go.Figure:
    """Each mark's phase against time or speed, with the baseline's."""
    shown = [("This record", found, 0.0, theme.BLUE)]
    if baseline:  # moved by whole repeats, so that it lies beside the record
        move_deg = found.phase_deg - found.shift_deg(baseline) - baseline.phase_deg
        shown.insert(0, ("Baseline", baseline, move_deg, theme.GREY))
    traces = []
    for name, phase, move_deg, colour in shown:
        drawn = spread_evenly(len(phase.time_s), MOST_POINTS)
        x, y = (phase.rpm if by_speed else phase.time_s)[drawn], phase.angle_deg[drawn] + move_deg
        traces.append(go.Scatter(name=name, mode="markers", x=x, y=y, marker_color=colour))
    axes = _titles("Speed (rpm)" if by_speed else "Time (s)", "Cam mark after the crank's (crank °)")
    axes["yaxis"]["autorangeoptions"] = {"include": [found.phase_deg - 2, found.phase_deg + 2]}
    return theme.figure(traces, simulated=simulated, **axes)


def torsion_speed_figure(found: TorsionalVibration, orders: Sequence[float], simulated: bool) -> go.Figure:
    """The amplitude of some orders against speed."""
    traces = [
        go.Scatter(
            name=f"Order {order:g}",
            mode="lines+markers",
            x=found.rpm,
            y=found.amplitude_deg[:, np.searchsorted(found.order, order)],
            marker_color=theme.series_colour(place),
        )
        for place, order in enumerate(orders)
    ]
    axes = _titles("Speed (rpm)", "Amplitude, zero to peak (°)")
    axes["yaxis"]["rangemode"] = "tozero"
    return theme.figure(traces, showlegend=True, simulated=simulated, **axes)


def torsion_order_figure(found: TorsionalVibration, simulated: bool) -> go.Figure:
    """The greatest amplitude of every order."""
    bars = go.Bar(name="amplitude", x=found.order, y=found.peak_deg, marker_color=theme.BLUE)
    axes = _titles("Order (times a revolution)", "Greatest amplitude (°)")
    axes["xaxis"]["dtick"] = 1
    return theme.figure([bars], height=280, showlegend=False, simulated=simulated, **axes)

"""Figures of the combustion analysis. ``cycle`` is a row of each cylinder's table, or None for the mean."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import plotly.graph_objects as go

from diag_core.plots import theme
from diag_core.plots.stack import Row, Trace, line, stack
from diag_core.signals.combustion import Combustion, CylinderCombustion, Tdc, Traces

SHOWN_DEG = (-60, 100)
"""The angles from TDC that the burn's figure opens on."""
BY_CYCLE = {
    "imep_net_bar": "Net IMEP<br>(bar)",
    "peak_pressure_bar": "Peak<br>(bar)",
    "max_rise_bar_per_deg": "Rise<br>(bar/°)",
    "ca50_deg": "CA50<br>(°)",
    "knock_bar": "Knock<br>(bar)",
}


def burn_figure(combustion: Combustion, cycle: int | None = None) -> go.Figure:
    """Pressure over the rate and the sum of the heat release, each cylinder in its own angle."""
    engine, first = combustion.cycles.engine, combustion.cylinders[0]
    pressures, rates, sums = [], [], []
    for result, traces, name, colour in _series(combustion, cycle):
        pressures.append(line(traces.angle_deg, traces.pressure, name, colour, legend=True, width=1.8))
        if traces.heat_j is not None and traces.heat_j_per_deg is not None:
            rates.append(line(traces.angle_deg, traces.heat_j_per_deg, name, colour))
            sums.append(line(traces.angle_deg, traces.heat_j, name, colour, width=1.8))
            sums.append(_burn_marks(result, traces.angle_deg, traces.heat_j, cycle, colour))
    rows = [
        Row(theme.with_unit("Pressure", first.calibration.sensor.channel.unit), pressures, 190),
        Row("Heat release<br>(J/°)", rates, 120),
        Row("Heat released<br>(J)", sums, 120),
    ]
    placed = all(result.placed for result in combustion.cylinders)
    title = f"The cylinder's own angle (°), firing TDC at {engine.tdc_deg:g}"
    axis = {
        "title": {"text": title if placed else "Relative angle (°), the peak centred where TDC is not known"},
        "range": [engine.tdc_deg + angle for angle in SHOWN_DEG],
        "tick0": engine.tdc_deg,
        "dtick": 30,
        "showgrid": True,
        "hoverformat": ".1f",
    }
    return stack(
        [row for row in rows if row.traces],
        axis,
        simulated=combustion.cycles.record.simulated,
        showlegend=True,
    )


def pv_figure(combustion: Combustion, cycle: int | None = None, *, logarithmic: bool = False) -> go.Figure:
    """Pressure against volume. On logarithmic axes compression and expansion are straight lines."""
    loops = [
        line(traces.volume_l, traces.pressure, name, colour, legend=True, width=1.6)
        for _, traces, name, colour in _series(combustion, cycle)
        if traces.volume_l is not None
    ]
    scale = (
        {"type": "log", "dtick": "D2", "minorloglabels": "complete"}
        if logarithmic
        else {"rangemode": "tozero"}
    )
    return theme.figure(
        loops,
        simulated=combustion.cycles.record.simulated,
        xaxis={"title": {"text": "Volume (L)"}, "showgrid": True, **scale},
        yaxis={"title": {"text": "Pressure (bar)"}, **scale},
    )


def by_cycle_figure(combustion: Combustion) -> go.Figure:
    """The main quantities from cycle to cycle, with a cross on each misfire."""
    rows: list[Row] = []
    for quantity, title in BY_CYCLE.items():
        traces: list[Trace] = []
        for index, result in enumerate(combustion.cylinders):
            number, values = result.by_cycle["cycle"], result.by_cycle[quantity]
            if np.isfinite(values).any():
                colour, name = _colour_and_name(combustion, index)
                trace = line(number, values, name, colour, legend=not rows)
                traces.append(
                    {
                        **trace,
                        "mode": "lines+markers" if len(result) <= 200 else "lines",
                        "marker": {"size": 4},
                    }
                )
                failed = result.by_cycle.get("misfired", np.zeros(len(result), bool))
                if failed.any() and not rows:
                    crosses = line(number[failed], values[failed], f"{name}, misfired", colour, legend=True)
                    traces.append({**crosses, "mode": "markers", "marker": {"symbol": "x", "size": 9}})
        rows += [Row(title, traces, 90)] if traces else []
    axis = {"title": {"text": "Cycle"}, "tickformat": "d"}
    return stack(rows or [Row("", [])], axis, simulated=combustion.cycles.record.simulated)


def tdc_figure(tdc: Tdc, *, simulated: bool = False) -> go.Figure:
    """The top of each motored trace, with the TDC that it shows and that TDC's uncertainty."""
    true_deg = float(np.mean([peak.offset_deg for peak in tdc.peaks]))
    traces = []
    for index, peak in enumerate(tdc.peaks):
        top = np.abs(peak.angle_deg - true_deg) < 10
        name, colour = f"Cylinder {peak.cylinder}", theme.series_colour(index)
        traces.append(line(peak.angle_deg[top], peak.pressure[top], name, colour, legend=True, width=1.8))
    origin = "the mark" if tdc.old_deg is None else "the rig's TDC"
    made = theme.figure(
        traces,
        height=320,
        simulated=simulated,
        showlegend=True,
        xaxis={"title": {"text": f"Angle after {origin} (°)"}, "showgrid": True},
        yaxis={"title": {"text": theme.with_unit("Rise in pressure", tdc.peaks[0].unit)}},
    )
    shade = theme.translucent(theme.GREEN, 0.2)
    made.add_vrect(
        true_deg - tdc.uncertainty_deg, true_deg + tdc.uncertainty_deg, fillcolor=shade, line_width=0
    )
    made.add_vline(
        true_deg, line_color=theme.GREEN, annotation_text="true TDC", annotation_position="bottom right"
    )
    peak_deg = float(np.mean([peak.peak_deg for peak in tdc.peaks]))
    made.add_vline(
        peak_deg,
        line={"color": theme.GREY, "dash": "dot"},
        annotation_text="peak",
        annotation_position="bottom left",
    )
    return made


def _colour_and_name(combustion: Combustion, index: int) -> tuple[str, str]:
    """A cylinder's colour and name."""
    result, alone = combustion.cylinders[index], len(combustion.cylinders) == 1
    return theme.role_colour("pressure") if alone else theme.series_colour(index), combustion.name(result)


def _series(
    combustion: Combustion, cycle: int | None
) -> Iterator[tuple[CylinderCombustion, Traces, str, str]]:
    for index, result in enumerate(combustion.cylinders):
        if cycle is None or cycle < len(result):
            colour, name = _colour_and_name(combustion, index)
            shown = f"mean of {len(result)}" if cycle is None else f"cycle {result.by_cycle['cycle'][cycle]}"
            yield result, result.traces(cycle), f"{name}, {shown}", colour


def _burn_marks(
    result: CylinderCombustion, angle_deg: np.ndarray, heat_j: np.ndarray, cycle: int | None, colour: str
) -> Trace:
    names = ["CA10", "CA50", "CA90"]
    row: dict[str, Any] = (
        result.summary() if cycle is None else {k: v[cycle] for k, v in result.by_cycle.items()}
    )
    marks_deg = np.array([row[f"{name.lower()}_deg"] for name in names])
    marks = line(marks_deg, np.interp(marks_deg, angle_deg, heat_j), "burn angles", colour)
    return {
        **marks,
        "mode": "markers+text",
        "text": names,
        "textposition": "bottom right",
        "hoverinfo": "skip",
    }

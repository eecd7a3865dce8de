"""Figures of the combustion analysis.

``cycle`` is a row of each cylinder's table, or None for the mean. ``others`` are further records to overlay.
"""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import numpy as np
import plotly.graph_objects as go

from diag_core.plots import theme
from diag_core.plots.stack import Row, Trace, line, stack
from diag_core.signals.combustion import Combustion, CylinderCombustion, Tdc, Traces
from diag_core.signals.combustion.wording import overlay_names

SHOWN_DEG = (-60, 100)
"""The angles from TDC that the burn's figure opens on."""
BY_CYCLE = {
    "imep_net_bar": "Net IMEP<br>(bar)",
    "peak_pressure_bar": "Peak<br>(bar)",
    "max_rise_bar_per_deg": "Rise<br>(bar/°)",
    "ca50_deg": "CA50<br>(°)",
    "ignition_delay_deg": "Delay<br>(°)",
    "knock_bar": "Knock<br>(bar)",
}
MARKS = {
    "injection_angle_deg": "injection",
    "spark_angle_deg": "spark",
    "ca10_deg": "CA10",
    "ca50_deg": "CA50",
    "ca90_deg": "CA90",
}


def burn_figure(
    combustion: Combustion, cycle: int | None = None, others: Sequence[Combustion] = ()
) -> go.Figure:
    """Pressure over the rate and the sum of the heat release, each cylinder in its own angle."""
    engine, first, shown = combustion.cycles.engine, combustion.cylinders[0], [combustion, *others]
    pressures, rates, sums = [], [], []
    for result, traces, name, colour in _series(shown, cycle):
        pressures.append(line(traces.angle_deg, traces.pressure, name, colour, legend=True, width=1.8))
        if traces.heat_j is not None and traces.heat_j_per_deg is not None:
            rates.append(line(traces.angle_deg, traces.heat_j_per_deg, name, colour))
            sums.append(line(traces.angle_deg, traces.heat_j, name, colour, width=1.8))
            marks = _burn_marks(result, traces.angle_deg, traces.heat_j, cycle, colour)
            sums.append(
                marks | ({"mode": "markers", "name": theme.plain(f"{name}, burn angles")} if others else {})
            )
    rows = [
        Row(theme.with_unit("Pressure", first.calibration.sensor.channel.unit), pressures, 190),
        Row("Heat release<br>(J/°)", rates, 120),
        Row("Heat released<br>(J)", sums, 120),
    ]
    placed = all(result.placed for each in shown for result in each.cylinders)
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
        simulated=_simulated(shown),
        showlegend=True,
    )


def pv_figure(
    combustion: Combustion,
    cycle: int | None = None,
    others: Sequence[Combustion] = (),
    *,
    logarithmic: bool = False,
) -> go.Figure:
    """Pressure against volume. On logarithmic axes compression and expansion are straight lines."""
    loops = [
        line(traces.volume_l, traces.pressure, name, colour, legend=True, width=1.6)
        for _, traces, name, colour in _series([combustion, *others], cycle)
        if traces.volume_l is not None
    ]
    scale = (
        {"type": "log", "dtick": "D2", "minorloglabels": "complete"}
        if logarithmic
        else {"rangemode": "tozero"}
    )
    return theme.figure(
        loops,
        simulated=_simulated([combustion, *others]),
        xaxis={"title": {"text": "Volume (L)"}, "showgrid": True, **scale},
        yaxis={"title": {"text": "Pressure (bar)"}, **scale},
    )


def by_cycle_figure(combustion: Combustion, others: Sequence[Combustion] = ()) -> go.Figure:
    """The main quantities from cycle to cycle, with a cross on each misfire and a line at the knock threshold."""
    rows: list[Row] = []
    shown = [combustion, *others]
    for quantity, title in BY_CYCLE.items():
        traces: list[Trace] = []
        for result, name, colour in _named(shown):
            number, values = result.by_cycle["cycle"], result.by_cycle[quantity]
            if np.isfinite(values).any():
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
                if quantity == "knock_bar":
                    limit = np.full(2, result.knock_threshold_bar)
                    ends = np.array([1, max(len(result), 2)])
                    traces.append(line(ends, limit, f"{name}, knock threshold", colour, dash="dot"))
        rows += [Row(title, traces, 90)] if traces else []
    axis = {"title": {"text": "Cycle"}, "tickformat": "d"}
    return stack(rows or [Row("", [])], axis, simulated=_simulated(shown))


def tdc_figure(tdc: Tdc) -> go.Figure:
    """The top of each trace, with the TDC that it shows and that TDC's uncertainty."""
    true_deg = float(np.mean([peak.offset_deg for peak in tdc.peaks]))
    traces, several = [], len({peak.record for peak in tdc.peaks}) > 1
    for index, peak in enumerate(tdc.peaks):
        top = np.abs(peak.angle_deg - true_deg) < 10 + peak.fired * abs(peak.peak_deg - true_deg)
        name = f"{PurePosixPath(peak.record).name}, cylinder" if several else "Cylinder"
        name, colour = f"{name} {peak.cylinder}", theme.series_colour(index)
        traces.append(line(peak.angle_deg[top], peak.pressure[top], name, colour, legend=True, width=1.8))
    origin = ("the mark" if tdc.mark else "the first sample") if tdc.old_deg is None else "the rig's TDC"
    made = theme.figure(
        traces,
        height=320,
        simulated=tdc.simulated,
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


def _simulated(shown: Sequence[Combustion]) -> bool:
    return any(each.cycles.record.simulated for each in shown)


def _named(shown: Sequence[Combustion]) -> Iterator[tuple[CylinderCombustion, str, str]]:
    """Each cylinder of each record, with its name and its colour."""
    named = overlay_names(shown).items()
    for index, (result, name) in enumerate(named):
        yield result, name, theme.role_colour("pressure") if len(named) == 1 else theme.series_colour(index)


def _series(
    shown: Sequence[Combustion], cycle: int | None
) -> Iterator[tuple[CylinderCombustion, Traces, str, str]]:
    for result, name, colour in _named(shown):
        if cycle is None or cycle < len(result):
            which = f"mean of {len(result)}" if cycle is None else f"cycle {result.by_cycle['cycle'][cycle]}"
            yield result, result.traces(cycle), f"{name}, {which}", colour


def _burn_marks(
    result: CylinderCombustion, angle_deg: np.ndarray, heat_j: np.ndarray, cycle: int | None, colour: str
) -> Trace:
    figures = result.summary() if cycle is None else result.cycle_summary(cycle)
    known = sorted((figures[key], name) for key, name in MARKS.items() if np.isfinite(figures[key]))
    marks_deg = np.array([mark_deg for mark_deg, _ in known])
    marks = line(marks_deg, np.interp(marks_deg, angle_deg, np.nan_to_num(heat_j)), "burn angles", colour)
    return {
        **marks,
        "mode": "markers+text",
        "text": [name for _, name in known],
        "textposition": "top left",
        "hoverinfo": "skip",
    }

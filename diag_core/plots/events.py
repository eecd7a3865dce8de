"""Figures of the measured events: where they lie in the envelope, and how they have changed."""

from collections.abc import Iterator, Sequence

import numpy as np
import plotly.graph_objects as go

from diag_core.engine import wrap_deg
from diag_core.plots import theme
from diag_core.plots.stack import Row, Trace, angle_stack, line, stack
from diag_core.signals.events import SEATINGS, EventAnalysis, MeasuredEvent, SensorImpacts, same_sensor

FOCUS_DEG = 20.0
"""How much is shown to either side of an event."""


def envelope_figure(analysis: EventAnalysis, key: str, focus: MeasuredEvent | None = None) -> go.Figure:
    """A channel's mean envelope over its baselines', in the seatings' band and in combustion's, with the
    events that were measured in it. ``focus`` zooms in on one."""
    sensor = next(each for each in analysis.impacts.sensors if each.channel.key == key)
    healthy = [other for baseline in analysis.baselines if (other := same_sensor(sensor, baseline))]
    rows = []
    for high in (True, False) if len(sensor.powers) > 1 else (True,):
        traces = [
            _envelope(other, high, f"baseline {other.cycles.record.name}", theme.GREY) for other in healthy
        ]
        traces.append(
            _envelope(sensor, high, key, theme.role_colour(sensor.channel.role), 2 if focus else 1.2)
        )
        marked = [row for row in analysis.events if row.channel == key and (row.event in SEATINGS) == high]
        traces += _marks(marked, traces[-1])
        title = "Seating band" if high else "Combustion band"
        rows.append(Row(f"{title}<br>(dB re 1 {theme.plain(sensor.channel.unit or 'unit')})", traces, 170))
    figure = angle_stack(rows, sensor.cycles)
    if focus:
        places_deg = [focus.place_deg, focus.due_deg if focus.baseline_deg is None else focus.baseline_deg]
        cycle_deg = sensor.cycles.engine.cycle_deg
        places_deg[1] = places_deg[0] + wrap_deg(places_deg[1] - places_deg[0], cycle_deg)
        span = [max(min(places_deg) - FOCUS_DEG, 0), min(max(places_deg) + FOCUS_DEG, cycle_deg)]
        figure.update_layout(xaxis={"range": span, "dtick": 5, "title": {"text": "Crank angle (°)"}})
        figure.layout.xaxis.labelalias = None
    return figure


def _envelope(sensor: SensorImpacts, high: bool, name: str, colour: str, width: float = 1.2) -> Trace:
    return line(sensor.cycles.angle_deg, sensor.envelope_db(high), name, colour, legend=high, width=width)


def _marks(rows: Sequence[MeasuredEvent], envelope: Trace) -> list[Trace]:
    """A triangle under the envelope at each event that was found."""
    found = [row for row in rows if row.found]
    marks = {
        "type": "scatter", "mode": "markers", "name": "events found", "showlegend": False,
        "x": [row.angle_deg for row in found], "y": [envelope["y"].min() - 3] * len(found),
        "text": [row.label for row in found], "hovertemplate": "%{text} found at %{x:.1f}°<extra></extra>",
        "marker": {"symbol": "triangle-up", "size": 11, "color": [theme.EVENT_COLOURS[r.event] for r in found]},
    }  # fmt: skip
    return [marks] if found else []


def change_figure(analysis: EventAnalysis) -> go.Figure:
    """Each event's shift and level change with its interval. Significant ones are filled diamonds."""
    rows = sorted(analysis.events, key=lambda row: (row.event not in SEATINGS, row.event, row.cylinder))
    shifts = [(row, row.shift_deg, row.shift_interval_deg, row.shift_significant) for row in rows]
    levels = [(row, row.level_change_db, row.level_interval_db, row.level_significant) for row in rows]
    zero = {"zeroline": True, "zerolinecolor": theme.GREY}
    labels = [row.label for row in rows]
    return stack(
        [
            Row("Shift (°), later up", list(_intervals(shifts, "°", legend=True)), 170, zero),
            Row("Level change (dB)", list(_intervals(levels, " dB", legend=False)), 130, zero),
        ],
        {
            "title": {"text": "Event and cylinder"}, "type": "category", "categoryarray": labels,
            "range": [-0.6, len(labels) - 0.4], "tickangle": -45,
        },
        simulated=analysis.simulated,
    )  # fmt: skip


def _intervals(
    changes: Sequence[tuple[MeasuredEvent, float | None, float | None, bool]], unit: str, *, legend: bool
) -> Iterator[Trace]:
    for name, colour in theme.EVENT_COLOURS.items():
        if own := [change for change in changes if change[0].event == name]:
            rows, values, intervals, significant = zip(*own, strict=True)
            halves = np.array(intervals, float)
            yield {
                "type": "scatter", "mode": "markers", "name": name, "legendgroup": name, "showlegend": legend,
                "x": [row.label for row in rows], "y": np.array(values, float), "customdata": halves,
                "error_y": {"array": halves, "color": colour, "thickness": 1.2, "width": 3},
                "marker": {
                    "color": colour, "size": [12 if flag else 7 for flag in significant],
                    "symbol": ["diamond" if flag else "circle-open" for flag in significant],
                },
                "hovertemplate": f"%{{y:+.2f}} ± %{{customdata:.2f}}{unit}",
            }  # fmt: skip

"""Figures on the crank-angle axis: cycles, their mean, several records, images and speed."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import plotly.graph_objects as go

from diag_core.errors import check_range
from diag_core.plots import theme
from diag_core.plots.stack import (
    Row,
    angle_stack,
    channel_traces,
    image,
    lift_rows,
    line,
    pressure_rows,
    spread_traces,
)
from diag_core.records import Channel
from diag_core.signals.cycles import Cycles
from diag_core.signals.instantaneous_speed import Contributions, SpeedRipple
from diag_core.signals.spectra import AngleFrequencyMap
from diag_core.signals.synchronous import (
    MAX_CYCLES,
    RINGING,
    Comparison,
    sample_cycles,
    spread_evenly,
    with_envelopes,
)

IMAGE_PX = 320
RECORD_COLOURS = (theme.BLUE, theme.RED, theme.GREEN, theme.PINK, theme.GREY, theme.SERIES_COLOURS[6])
"""They avoid the valves' colours, since records and valves share a legend."""


def cycle_figure(
    cycles: Cycles, keys: Sequence[str], cycle: int | None, cylinder: int | None, *, suffix: str = ""
) -> go.Figure:
    """The channels ``keys`` over pressure and lift, in one cycle or for None as the mean with its spread.

    ``suffix`` follows the name of each vibration and sound channel, to say that it is an envelope.
    """
    rows = []
    for channel in map(cycles.record.channel, keys):
        traces = channel_traces(cycles, channel.key, cycle, channel.key, theme.role_colour(channel.role))
        rows.append(Row(theme.channel_title(channel, suffix if channel.role in RINGING else ""), traces, 150))
    return over_engine(rows, cycles, cylinder, cycle)


def overview_figure(
    cycles: Cycles, keys: Sequence[str], cycle: int | None, cylinder: int | None
) -> go.Figure:
    """`cycle_figure` with the defaults of `Cycles.plot`."""
    keys = keys or [channel.key for channel in cycles.record.with_role(*RINGING)]
    if cylinder is not None:
        cycles.engine.check_cylinder(cylinder)
    if cycle is not None:
        check_range("cycle", cycle, -len(cycles), len(cycles) - 1)
        return cycle_figure(cycles, keys, cycle, cylinder)
    if not cycles.track.clocked:  # an envelope is taken in time
        return cycle_figure(sample_cycles(cycles), keys, None, cylinder)
    return cycle_figure(with_envelopes(sample_cycles(cycles)), keys, None, cylinder, suffix="envelope")


def over_engine(
    rows: Sequence[Row], cycles: Cycles, cylinder: int | None, cycle: int | None = None
) -> go.Figure:
    """``rows`` over pressure and valve lift, with the events marked."""
    rows = [*rows, *pressure_rows(cycles, cycle, cylinder), *lift_rows(cycles, cylinder, cycle)]
    if len(rows) == 1:
        rows = [replace(rows[0], height_px=IMAGE_PX)]
    return angle_stack(rows, cycles, cylinder)


def comparison_figure(found: Comparison, cylinder: int | None, *, apart: bool, suffix: str = "") -> go.Figure:
    """Records overlaid, or each on a row of its own with one scale. The lift is the first record's."""
    first = found.first
    colours = dict(zip(found.records, itertools.cycle(RECORD_COLOURS)))
    rows: list[Row] = []
    named: set[str] = set()
    for key, means in found.means.items():
        channel = first.record.channel(key)
        traces = [
            line(first.angle_deg, mean, name, colours[name], legend=name not in named)
            | {"legendgroup": colours[name]}
            for name, mean in means.items()
        ]
        named |= set(means)
        if channel.role not in RINGING:
            rows.append(Row(theme.channel_title(channel), traces, 120))
        elif apart:
            scale = {"matches": f"y{len(rows) + 1 if rows else ''}"}
            title = theme.channel_title(channel, suffix)
            rows += [Row(title, [trace], 110, scale if n else {}) for n, trace in enumerate(traces)]
        else:
            rows.append(Row(theme.channel_title(channel, suffix), traces, 170))
    shared = replace(
        first,
        track=replace(first.track, absolute=found.absolute),
        record=replace(first.record, simulated=any(c.record.simulated for c in found.records.values())),
    )
    return angle_stack([*rows, *lift_rows(shared, cylinder)], shared, cylinder)


def image_row(
    angle_deg: np.ndarray, number: np.ndarray, values: np.ndarray, channel: Channel, signed: bool
) -> Row:
    """``values`` (cycle, point) as an image, first cycle on top. Signed values get two hues about zero."""
    trace = image(angle_deg, number, values, channel.key, channel.unit)
    if signed:
        reach = max(-trace["zmin"], trace["zmax"])
        trace |= {"colorscale": "RdBu_r", "zmin": -reach, "zmax": reach}
    whole_ticks = {"dtick": 1} if np.ptp(number) < 8 else {}
    return Row("Cycle", [trace], IMAGE_PX, {"autorange": "reversed", **whole_ticks})


def frequency_row(found: AngleFrequencyMap, channel: Channel, contrast: bool) -> Row:
    level_db = found.contrast_db if contrast else found.density_db
    unit = "dB over each frequency's median" if contrast else f"dB re 1 ({channel.unit or 'unit'})²/Hz"
    top_db = float(level_db.max())
    trace = image(found.angle_deg, found.frequency_hz, level_db, channel.key, unit, zsmooth="best")
    return Row("Frequency (Hz)", [trace | {"zmin": max(trace["zmin"], top_db - 70)}], IMAGE_PX)


def ripple_row(ripple: SpeedRipple) -> Row:
    mean, spread = ripple.rpm.mean(axis=0), ripple.rpm.std(axis=0)
    return Row(
        "Speed about the mean (rpm)", spread_traces(ripple.angle_deg, mean, spread, "Speed", theme.PINK), 220
    )


def contribution_figure(found: Contributions, simulated: bool) -> go.Figure:
    """A bar for each cylinder, in firing order, with each cycle as a dot: an odd misfire shows there."""
    cylinders = np.array(found.cylinders, str)
    bars = {
        "type": "bar", "name": "mean", "x": cylinders, "y": found.mean_rpm,
        "marker": {"color": theme.translucent(theme.BLUE, 0.55)},
    }  # fmt: skip
    drawn = found.gain_rpm[spread_evenly(len(found.gain_rpm), MAX_CYCLES)]
    dots = {
        "type": "box", "name": "cycles", "x": np.tile(cylinders, len(drawn)),
        "y": drawn.ravel(), "boxpoints": "all", "jitter": 0.6, "pointpos": 0, "hoveron": "points",
        "line": {"width": 0}, "fillcolor": "rgba(0,0,0,0)", "marker": {"color": theme.ORANGE, "size": 4},
    }  # fmt: skip
    return theme.figure(
        [bars, dots],
        height=300,
        showlegend=False,
        simulated=simulated,
        xaxis={"title": {"text": "Cylinder, in firing order"}, "type": "category"},
        yaxis={"title": {"text": "Speed gain over the average (rpm)"}},
    )

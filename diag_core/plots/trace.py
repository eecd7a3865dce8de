"""Channels against time, stacked on one zoom, with quality findings marked."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import plotly.graph_objects as go

from diag_core.plots import theme
from diag_core.plots.stack import Row, line, stack
from diag_core.records import Channel, Record, minmax_decimate
from diag_core.records.stretches import Stretch
from diag_core.signals.spans import Span, fit_span, has_clock, sample_range, sample_times, traceable

if TYPE_CHECKING:
    from diag_core.quality import Finding

POINTS = 2400
"""The most that a trace holds. Beyond that it keeps the least and greatest sample of each stretch."""
DOTTED_BELOW = 300
MAX_ROWS = 8
MAX_MARKS = 60


def trace_figure(
    record: Record,
    channels: Sequence[Channel] | None = None,
    span: Span | None = None,
    findings: Sequence["Finding"] = (),
    *,
    row_px: int = 130,
    stretches: Sequence[Stretch] = (),
) -> go.Figure:
    """``channels``, or the record's first `MAX_ROWS`, over ``span`` or the whole record.

    The cost does not grow with the span where the record is stored. No rig is needed, and a record with
    no clock is drawn against sample number.
    """
    channels = channels or traceable(record)[:MAX_ROWS]
    span = fit_span(record, span)
    rows = [Row(theme.channel_title(c), [_trace(c, span)], row_px) for c in channels]
    keys = [channel.key for channel in channels]
    marks = [
        _mark(finding, span, keys)
        for finding in findings
        if finding.channel in (None, *keys) and _within(finding, span)
    ][:MAX_MARKS]
    marks += [
        _stretch_mark(stretch, span)
        for stretch in stretches
        if stretch.start_s <= span[1] and stretch.stop_s >= span[0]
    ]
    title = "Time (s)" if has_clock(record) else "Sample number: the record has no sample rate"
    return stack(
        rows,
        {"title": {"text": title}, "range": span, "showgrid": True, "hoverformat": ".9~g"},
        simulated=record.simulated,
        shapes=[shape for shape, _ in marks],
        annotations=[label for _, label in marks],
    )


def _trace(channel: Channel, span: Span) -> dict[str, Any]:
    start, stop = sample_range(channel, span)
    index, values = (
        minmax_decimate(channel, start, stop, POINTS) if start < stop else (np.empty(0, int), np.empty(0))
    )
    trace = line(index, values, channel.key, theme.role_colour(channel.role), width=1)
    if channel.time_s is not None and len(np.unique(values)) <= 2:  # a list of edges
        trace["line"]["shape"] = "hv"
    if stop - start < DOTTED_BELOW:
        trace |= {"mode": "lines+markers", "marker": {"size": 4}}
    return {**trace, "x": sample_times(channel, index), "y": values}


def _within(finding: "Finding", span: Span) -> bool:
    if finding.start_s is None:
        return False
    return finding.start_s <= span[1] and (finding.stop_s or finding.start_s) >= span[0]


def _stretch_mark(stretch: Stretch, span: Span) -> tuple[dict[str, Any], dict[str, Any]]:
    """A box across all rows, grey where the stretch is left out, and its label."""
    colour, start = theme.GREY if stretch.left_out else theme.SKY, max(stretch.start_s, span[0])
    box = {
        "type": "rect", "x0": start, "x1": min(stretch.stop_s, span[1]), "y0": 0, "y1": 1, "yref": "paper",
        "fillcolor": theme.translucent(colour, 0.3), "line": {"color": colour, "width": 1},
    }  # fmt: skip
    words = ": ".join(filter(None, ["left out" * stretch.left_out, stretch.note]))
    label = {
        "text": theme.plain(words[:40]), "hovertext": theme.plain(words), "x": start, "y": 1, "yref": "paper",
        "xanchor": "left", "yanchor": "bottom", "showarrow": False,
    }  # fmt: skip
    return box, label


def _mark(finding: "Finding", span: Span, keys: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A box on the finding's row, outlined so that even one sample shows, and its label."""
    start = max(finding.start_s or 0.0, span[0])
    stop = min(max(finding.stop_s or start, start), span[1])
    row = keys.index(finding.channel) + 1 if finding.channel else None
    yref = "paper" if row is None else f"y{row if row > 1 else ''} domain"
    box = {
        "type": "rect", "x0": start, "x1": stop, "y0": 0, "y1": 1, "yref": yref,
        "fillcolor": theme.translucent(theme.ORANGE, 0.2), "line": {"color": theme.ORANGE, "width": 1},
    }  # fmt: skip
    label = {
        "text": theme.plain(finding.kind.replace("_", " ")), "hovertext": theme.plain(finding.message),
        "x": start, "y": 1, "yref": yref, "yanchor": "bottom", "showarrow": False,
        "xanchor": "left" if start - span[0] < span[1] - start else "right", "font": {"color": theme.ORANGE},
    }  # fmt: skip
    return box, label

"""A look at a record's channels, with its quality findings marked."""

from collections.abc import Sequence

import streamlit as st

from diag_core.plots.trace import MAX_ROWS, trace_figure
from diag_core.quality import Finding
from diag_core.records import Record
from diag_core.signals.spans import traceable, whole_span
from diag_core.ui.page import plain
from diag_core.ui.widgets import chart

_ZOOMS = {"All": 1, "×10": 10, "×100": 100, "×1000": 1000}


def preview(record: Record, key: str, findings: Sequence[Finding] = (), row_px: int = 90) -> None:
    channels = {channel.key: channel for channel in traceable(record)}
    if not channels:
        return
    flagged = {finding.channel for finding in findings}
    shown = sorted(channels, key=lambda name: (name not in flagged, channels[name].role is None))[:MAX_ROWS]
    if len(channels) > MAX_ROWS:
        shown = (
            st.multiselect("Channels shown", channels, shown, key=f"{key}:shown", max_selections=MAX_ROWS)
            or shown
        )
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(plain(_describe(record)))
        zoom = st.segmented_control(
            "Zoom", _ZOOMS, default="All", required=True, key=f"{key}:zoom", label_visibility="collapsed"
        )
    first, last = whole_span(record)
    middle = next(
        (finding.start_s for finding in findings if finding.start_s is not None), (first + last) / 2
    )
    half = (last - first) / _ZOOMS[zoom] / 2
    rows = [channel for name, channel in channels.items() if name in shown]
    span = middle - half, middle + half
    chart(trace_figure(record, rows, span, findings, row_px=max(row_px, 140 // len(rows))), "preview")


def _describe(record: Record) -> str:
    channels = traceable(record)
    rates_hz = sorted({channel.rate_hz for channel in channels if channel.rate_hz})
    rates = f" at {', '.join(f'{rate_hz:,.10g}' for rate_hz in rates_hz[-3:])} Hz" if rates_hz else ""
    length = f"{record.duration_s:.4g} s" if record.duration_s else f"{max(map(len, channels)):,} samples"
    return f"{record.name}: {len(channels)} channel{'s' * (len(channels) > 1)}, {length}{rates}"

"""A record's traces in time, with its findings marked on them, and whether its wheel fits its rig."""

from collections.abc import Sequence

import streamlit as st

from diag_core.cache import cache_key
from diag_core.plots.trace import MAX_ROWS, trace_figure
from diag_core.quality import Finding, check_wheel
from diag_core.records import Record
from diag_core.signals.spans import traceable, whole_span
from diag_core.ui.job_panel import progress_bar
from diag_core.ui.page import plain
from diag_core.ui.widgets import chart
from diag_core.words import count

_ZOOMS = {"All": 1, "×10": 10, "×100": 100, "×1000": 1000}


def wheel_findings(record: Record, key: str) -> list[Finding]:
    """`check_wheel`, once for each wiring of the record that ``key`` names."""
    if not (record.rig and record.with_role("crank")):
        return []
    engine, rates_hz = record.engine, [channel.rate_hz for channel in record.channels]
    wiring = record.rig.channel, engine.cylinders, engine.strokes, engine.rpm_range, rates_hz
    slot = f"wheel:{cache_key([key, record.name, repr(wiring)])}"
    if slot not in st.session_state:
        with progress_bar() as progress:
            st.session_state[slot] = check_wheel(record, progress)
    return st.session_state[slot]


def preview(
    record: Record, key: str, findings: Sequence[Finding] = (), row_px: int = 90, name: str = "preview"
) -> None:
    channels = {channel.key: channel for channel in traceable(record)}
    if not channels:
        return
    flagged = {finding.channel for finding in findings}
    shown = sorted(channels, key=lambda one: (one not in flagged, channels[one].role is None))[:MAX_ROWS]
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
    rows = [channel for channel in channels.values() if channel.key in shown]
    span = middle - half, middle + half
    chart(trace_figure(record, rows, span, findings, row_px=max(row_px, 140 // len(rows))), name)


def _describe(record: Record) -> str:
    channels = traceable(record)
    rates_hz = sorted({channel.rate_hz for channel in channels if channel.rate_hz})
    rates = f" at {', '.join(f'{rate_hz:,.10g}' for rate_hz in rates_hz[-3:])} Hz" if rates_hz else ""
    length = f"{record.duration_s:.4g} s" if record.duration_s else f"{max(map(len, channels)):,} samples"
    return f"{record.name}: {count(len(channels), 'channel')}, {length}{rates}"

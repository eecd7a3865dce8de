"""The stretch of time that the time trace, the spectrum and the log-mel share. It lives in the URL.

Plotly's own zoom would only enlarge the points already sent, so every zoom comes here and is read again.
"""

from collections.abc import Callable

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from diag_core.signals.spans import Span, fit_span, has_clock, whole_span
from diag_core.ui.cycle.frame import Selection
from diag_core.ui.widgets import chart

STEP = 4
"""How much one click zooms."""
_NO_OWN_ZOOM = {
    "modeBarButtons": [["toImage"]],
    "doubleClick": False,
    "scrollZoom": False,
    "showAxisDragHandles": False,
}


def pick_span(selection: Selection) -> Span:
    record = selection.record
    start, stop = span = fit_span(record, _from_url())
    first, last = whole = whole_span(record)
    length, middle = stop - start, (start + stop) / 2
    moves = {
        "Zoom in": ("zoom_in", (middle - length / STEP / 2, middle + length / STEP / 2), False),
        "Zoom out": ("zoom_out", (middle - length * STEP / 2, middle + length * STEP / 2), span == whole),
        "Earlier": ("chevron_left", (start - length / 2, middle), start <= first),
        "Later": ("chevron_right", (middle, stop + length / 2), stop >= last),
        "Whole record": ("fit_width", None, span == whole),
    }
    unit = "s" if has_clock(record) else "sample"
    with selection.controls:
        _edge(
            f"From ({unit})", start, length, lambda typed: (typed, stop if typed < stop else typed + length)
        )
        _edge(f"To ({unit})", stop, length, lambda typed: (start if typed > start else typed - length, typed))
        with st.container(horizontal=True, gap=None, width="content"):
            for label, (icon, target, disabled) in moves.items():
                st.button(
                    f":material/{icon}:",
                    key=icon,
                    help=label,
                    disabled=disabled,
                    on_click=_to_url,
                    args=[target],
                )
    return span


def span_words(selection: Selection, span: Span) -> str:
    if not has_clock(selection.record):
        return f"samples {span[0]:,.0f} to {span[1]:,.0f}"
    decimals = _decimals(span[1] - span[0])
    return f"{span[0]:.{decimals}f} to {span[1]:.{decimals}f} s"


def zoomable_chart(figure: go.Figure, name: str) -> None:
    """A chart in which dragging across a stretch makes it the span."""

    def zoom() -> None:
        for box in st.session_state[f"chart:{name}"].selection.box:
            _to_url((min(box["x"]), max(box["x"])))

    figure.update_layout(dragmode="select", selectdirection="h")
    chart(figure, name, config=_NO_OWN_ZOOM, on_select=zoom, selection_mode="box")


def _edge(label: str, value: float, length: float, moved: Callable[[float], Span]) -> None:
    key = f"span:{label}"
    st.session_state[key] = float(value)
    st.number_input(
        label, key=key, format=f"%.{_decimals(length)}f", width=115,
        on_change=lambda: _to_url(moved(st.session_state[key])),
    )  # fmt: skip


def _decimals(length: float) -> int:
    return int(np.clip(3 - np.log10(length or 1), 0, 12))


def _from_url() -> Span | None:
    try:
        start, stop = map(float, st.query_params.get_all("span"))
    except ValueError:
        return None
    return start, stop


def _to_url(span: Span | None) -> None:
    if span is None:
        st.query_params.pop("span", None)
    else:
        st.query_params["span"] = [f"{edge:.{_decimals(span[1] - span[0]) + 1}f}" for edge in span]

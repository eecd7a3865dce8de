"""Charts whose zoom is kept in the URL. Plotly's own zoom is lost whenever the figure changes."""

import math

import plotly.graph_objects as go
import streamlit as st

from diag_core.signals.spans import Span
from diag_core.ui.widgets import chart, download_figure_data

_NO_OWN_ZOOM = {
    "modeBarButtons": [["toImage"]],
    "doubleClick": False,
    "scrollZoom": False,
    "showAxisDragHandles": False,
}


def zoomable_chart(figure: go.Figure, name: str, key: str) -> None:
    """A chart in which dragging across a stretch writes it to the URL as ``key``."""

    def zoom() -> None:
        for box in st.session_state[f"chart:{name}"].selection.box:
            span_to_url(key, (min(box["x"]), max(box["x"])))

    figure.update_layout(dragmode="select", selectdirection="h")
    chart(figure, name, config=_NO_OWN_ZOOM, on_select=zoom, selection_mode="box")


def stepped_chart(figure: go.Figure, name: str) -> None:
    """A chart of one cycle or window, which keeps its zoom as the user steps to the next, and its data."""
    key = f"{name}-zoom"
    if span := span_from_url(key):
        figure.update_xaxes(range=span, tickmode="auto", tick0=None, dtick=None)
    zoomable_chart(figure, name, key)
    with st.container(horizontal=True, vertical_alignment="center"):
        download_figure_data(figure, name)
        if span:
            st.button("Zoom out", icon=":material/zoom_out:", on_click=span_to_url, args=(key, None))
        else:
            st.caption("Drag across the figure to zoom.")


def span_from_url(key: str) -> Span | None:
    try:
        start, stop = map(float, st.query_params.get_all(key))
    except ValueError:
        return None
    return (start, stop) if math.isfinite(stop - start) else None


def span_to_url(key: str, span: Span | None) -> None:
    if span is None:
        st.query_params.pop(key, None)
    else:
        st.query_params[key] = [f"{edge:.{decimals(span[1] - span[0]) + 1}f}" for edge in span]


def decimals(length: float) -> int:
    """Enough decimals to place the edges of a span of this length."""
    return int(min(max(3 - math.log10(abs(length) or 1), 0), 12))

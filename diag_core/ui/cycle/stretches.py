"""The control that annotates a stretch of a record, or leaves it out of all analysis."""

import streamlit as st

from diag_core.records.stretches import Stretch
from diag_core.signals.spans import Span, has_clock, whole_span
from diag_core.ui.page import messages, plain, workspace
from diag_core.workspace.stretches import mark_stretch, remove_stretches, stored_stretches


def stretch_control(record_id: str, span: Span) -> list[Stretch]:
    """Offer to mark the ``span`` that is shown. Returns the stretches to draw on the trace."""
    record, stretches = workspace().open_record(record_id), stored_stretches(workspace(), record_id)
    # A record in angle is drawn on the clock that its speed implies, and its stretches are not on that clock.
    start, stop = whole_span(record) if record.in_angle else span
    unit = "s" if has_clock(record) else "sample"
    with st.popover(
        f"Stretches ({len(stretches)})" if stretches else "Mark a stretch", icon=":material/flag:"
    ):
        with st.container(horizontal=True):
            start = st.number_input(f"Stretch from ({unit})", value=float(start), format="%.3f", width=150)
            stop = st.number_input(f"Stretch to ({unit})", value=float(stop), format="%.3f", width=150)
        note = st.text_input("What happened there", placeholder="A door slams")
        with st.container(horizontal=True):
            annotate, leave_out = st.button("Annotate"), st.button("Leave out of all analysis")
        if annotate or leave_out:
            with messages():
                mark_stretch(workspace(), record_id, start, stop, note, leave_out=leave_out)
                st.rerun()
        for stretch in stretches:
            with st.container(horizontal=True, vertical_alignment="center"):
                if st.button("Put back" if stretch.left_out else "Remove", key=f"stretch:{stretch!r}"):
                    remove_stretches(workspace(), record_id, [stretch])
                    st.rerun()
                st.caption(plain(stretch))
    return [] if record.in_angle else stretches

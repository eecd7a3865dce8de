"""The control that anchors a record whose angles are relative."""

import pandas as pd
import streamlit as st

from diag_core.signals import Cycles, Mark, anchor_cycles
from diag_core.signals.anchor import MARKS
from diag_core.ui.pickers import aligned, record_names
from diag_core.ui.widgets import choose, choose_number

WAYS = {"none": "Leave relative", "mark": "Mark an event", "record": "Match a record"}


def anchored(cycles: Cycles, record_id: str, records: pd.DataFrame) -> Cycles:
    """``cycles`` anchored as the user chooses in a popover, or as they are if absolute or nothing is chosen.

    The choice is kept in the URL under the record's id, so that it is never applied to another record.
    """
    if cycles.absolute:
        return cycles
    key = f"anchor-{record_id}"
    with st.popover("Anchor TDC", icon=":material/anchor:"):
        way = choose("How", list(WAYS), key=key, describe=WAYS.__getitem__, buttons=True)
        anchor: Mark | Cycles | None = None
        if way == "mark":
            anchor = _pick_mark(cycles, key)
        elif way == "record":
            names = {"": "Choose a record"} | record_names(records.drop(record_id))
            other = choose(
                "Record with a known TDC", list(names), key=f"{key}-to", describe=names.__getitem__
            )
            st.caption("It needs the same sensor in the same place, at a similar speed.")
    if way == "record" and other:
        anchor = aligned(other)
    return cycles if anchor is None else anchor_cycles(cycles, anchor)


def _pick_mark(cycles: Cycles, key: str) -> Mark | None:
    engine = cycles.engine
    event = choose("Event", list(MARKS), key=f"{key}-event", describe=lambda name: f"{name}: {MARKS[name]}")
    numbers = engine.cylinder_numbers if engine.firing_known else [engine.reference_cylinder]
    cylinder = choose("Of cylinder", numbers, key=f"{key}-cylinder", default=engine.reference_cylinder)
    angle_deg = choose_number("Seen at (° relative)", (0.0, engine.cycle_deg), key=f"{key}-deg", step=0.5)
    st.caption("Read the angle at which the event starts off the figure while this box is empty.")
    return None if angle_deg is None else Mark(angle_deg, event, cylinder)

"""The Anchor TDC control: making a record's relative angles absolute, and saving that with the record."""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from diag_core.signals import Cycles, Mark, anchor_cycles
from diag_core.signals.anchor import MARKS
from diag_core.ui.page import messages, workspace
from diag_core.ui.pickers import aligned, record_names
from diag_core.ui.widgets import choose, choose_number
from diag_core.workspace.anchors import remove_anchor, save_anchor

WAYS = {"mark": "Mark an event", "record": "Match a record"}


def anchor_control(cycles: Cycles, record_id: str, records: pd.DataFrame, controls: DeltaGenerator) -> None:
    """A button among ``controls`` that opens a form to save or remove the record's anchor.

    The form is a row above the figure, from which the user reads the angle. There is none where the record's own
    signals fix TDC.
    """
    if cycles.absolute and not cycles.track.anchored:
        return
    opened = st.query_params.get("anchor") == record_id
    controls.button(
        "Anchored" if cycles.absolute else "Anchor TDC",
        icon=":material/expand_less:" if opened else ":material/anchor:",
        on_click=st.query_params.update,
        args=[{"anchor": "" if opened else record_id}],
    )
    if not opened:
        return
    with st.container(border=True, horizontal=True, vertical_alignment="bottom"), messages():
        if cycles.absolute:
            st.caption("The anchor is saved with this record. Every page and command uses it.")
            if st.button("Remove the anchor"):
                remove_anchor(workspace(), record_id)
                _close()
            return
        key = f"anchor-{record_id}"  # so that what is typed is never applied to another record
        by_mark = choose("How", list(WAYS), key=key, describe=WAYS.__getitem__, buttons=True) == "mark"
        chosen = _pick_mark(cycles, key) if by_mark else _pick_other(records.drop(record_id), key)
        if st.button("Anchor and save", type="primary", disabled=not chosen) and chosen:
            anchor = chosen if isinstance(chosen, Mark) else aligned(chosen)
            save_anchor(workspace(), record_id, anchor_cycles(cycles, anchor))
            _close()


def _close() -> None:
    st.query_params.pop("anchor", None)
    st.rerun()


def _pick_mark(cycles: Cycles, key: str) -> Mark | None:
    engine = cycles.engine
    numbers = engine.cylinder_numbers if engine.firing_known else [engine.reference_cylinder]
    event = choose(
        "Event", list(MARKS), key=f"{key}-event", describe=lambda name: f"{name}: {MARKS[name]}", width=250
    )
    cylinder = choose(
        "Of cylinder", numbers, key=f"{key}-cylinder", default=engine.reference_cylinder, width=90
    )
    angle_deg = choose_number(
        "Seen at (° relative, where it starts in the figure)",
        (0.0, engine.cycle_deg),
        key=f"{key}-deg",
        step=0.5,
        width=300,
    )
    return None if angle_deg is None else Mark(angle_deg, event, cylinder)


def _pick_other(others: pd.DataFrame, key: str) -> str:
    names = {"": "Choose a record"} | record_names(others)
    other = choose("Record with a known TDC", list(names), key=f"{key}-to", describe=names.__getitem__)
    st.caption("It needs the same sensor in the same place, at a similar speed.")
    return other

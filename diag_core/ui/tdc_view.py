"""The Combustion page's view that finds a rig's TDC, applies it, and undoes that."""

import copy

import pandas as pd
import streamlit as st

from diag_core.cache import cache_key
from diag_core.errors import CrankscopeError
from diag_core.plots.combustion import tdc_figure
from diag_core.signals.combustion import Tdc, describe_tdc, find_shared_tdc, tdc_rows
from diag_core.signals.combustion.wording import describe_setting
from diag_core.ui.job_panel import progress_bar
from diag_core.ui.page import plain, workspace
from diag_core.ui.widgets import answer, chart_with_data, choose, notes, table
from diag_core.workspace.tdc_changes import apply_tdc, earlier_tdc, revert_tdc

SOURCES = {"rig": "Every motored record of this rig", "record": "This record alone"}
MOST_UNASKED = 100
"""With more records than this on a rig, they are searched only when that is chosen."""


def show_tdc(record_id: str, rig_name: str, records: pd.DataFrame) -> None:
    """TDC from the motored records of this record's rig, and buttons that apply it to them all and undo that."""
    users = list(records.index[records["rig"] == rig_name])
    source = choose(
        "Find it from", list(SOURCES), key="from", default="rig" if len(users) <= MOST_UNASKED else "record",
        describe=SOURCES.__getitem__, buttons=True,
    )  # fmt: skip
    if earlier := earlier_tdc(workspace(), rig_name):
        label = plain(f"Undo the last change of TDC: back to {describe_setting(earlier)}")
        if st.button(label, icon=":material/undo:"):
            with progress_bar() as progress:
                revert_tdc(workspace(), rig_name, progress)
            st.rerun()
    tdc = _found(users if source == "rig" else [record_id])
    if isinstance(tdc, CrankscopeError):
        st.caption("TDC is best found from the pressure in a cylinder that does not fire.")
        st.warning(plain(tdc))
        return
    answer(describe_tdc(tdc), simulated=tdc.simulated)
    notes(tdc.notes)
    if tdc.changes_rig:
        _offer(tdc, rig_name, len(users))
    chart_with_data(tdc_figure(tdc), "tdc")
    table(pd.DataFrame(tdc_rows(tdc)), "tdc", width="content")


def _offer(tdc: Tdc, rig_name: str, users: int) -> None:
    label = plain(f"Set {tdc.key} to {tdc.new_deg:g} in this rig")
    with st.popover(label, type="secondary" if tdc.confirms_rig else "primary"):
        st.markdown(
            plain(
                f"This changes the angles and the IMEP of every record that uses the rig '{rig_name}': {users} in "
                "all. You can undo it here afterwards."
            )
        )
        # The key holds the value, so a second click cannot land on the button of a later result.
        if st.button("Apply it", type="primary", key=f"apply-tdc:{tdc.old_deg}"):
            with progress_bar() as progress:
                apply_tdc(workspace(), rig_name, tdc, progress)
            st.rerun()


def _found(ids: list[str]) -> Tdc | CrankscopeError:
    """Searched again only when the records, their rig or their conditions change."""
    entries = workspace().entries(ids)
    key = cache_key([(entry.path.name, entry.name, entry.rig, entry.conditions) for entry in entries])
    if st.session_state.get("tdc", (None,))[0] != key:
        try:
            with progress_bar() as progress:
                st.session_state["tdc"] = key, find_shared_tdc(entries, progress)
        except CrankscopeError as error:
            st.session_state["tdc"] = key, copy.copy(error)  # a copy keeps no traceback, and so no arrays
    return st.session_state["tdc"][1]

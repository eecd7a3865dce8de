"""What the cylinder pressure says: work, burn, knock, misfires and TDC."""

import streamlit as st

from diag_core.ui.combustion_page import analysed, choose_cycle, choose_settings, show_combustion, show_tdc
from diag_core.ui.page import nothing_yet, page
from diag_core.ui.pickers import pick_record, stored_records
from diag_core.ui.widgets import choose

VIEWS = {"burn": "Pressure and heat release", "pv": "p-V", "cycles": "Cycle by cycle", "tdc": "Find TDC"}

with page("Combustion"):
    records = stored_records()
    with_pressure = records[records["roles"].str.contains("pressure")]
    if with_pressure.empty:
        nothing_yet(
            "No record has a cylinder pressure channel.", "Records", "Upload one, or give a channel that role"
        )
    view = choose(
        "View",
        list(VIEWS),
        key="view",
        describe=VIEWS.__getitem__,
        buttons=True,
        label_visibility="collapsed",
    )
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls.container(width=380):
        record_id = pick_record(with_pressure)
    if view == "tdc":
        show_tdc(record_id, records)
    else:
        with controls:
            settings = choose_settings()
        combustion = analysed(record_id, settings)
        with controls:
            cycle = None if view == "cycles" else choose_cycle(combustion)
        show_combustion(record_id, combustion, view, cycle)

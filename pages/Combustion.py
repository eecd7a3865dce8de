"""What the cylinder pressure says: work, burn, knock, misfires and TDC."""

import streamlit as st

from diag_core.ui.combustion_page import (
    analysed,
    choose_cycle,
    choose_overlaid,
    choose_settings,
    overlaid,
    show_combustion,
)
from diag_core.ui.page import nothing_yet, page
from diag_core.ui.pickers import pick_record, stored_records
from diag_core.ui.tdc_view import show_tdc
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
    with controls.container(width=320):
        record_id = pick_record(with_pressure, lacking="cylinder pressure")
    rig_name = str(records.loc[record_id, "rig"])
    if view == "tdc":
        show_tdc(record_id, rig_name, records)
    else:
        with controls:
            other_ids = choose_overlaid(with_pressure, record_id)
            settings = choose_settings()
        combustion = analysed(record_id, settings)
        with controls:
            cycle = None if view == "cycles" else choose_cycle(combustion)
        show_combustion(
            record_id, rig_name, combustion, overlaid(other_ids, combustion, settings), view, cycle
        )

"""Every engine, the worst first, and one engine's indicators over time with their limits and alarms."""

import streamlit as st

from diag_core.ui.engines_page import (
    assign_records,
    engine_list,
    engine_view,
    follow_arrivals,
    load_histories,
)
from diag_core.ui.page import messages, page
from diag_core.ui.pickers import stored_records

with page("Engines"):
    follow_arrivals()
    records = stored_records()
    if histories := load_histories(records):
        engine_list(histories)
        with messages():
            engine_view(histories)
    else:
        st.info(
            "No record belongs to an engine yet. Name the engine below, import a manifest with the columns "
            "`engine` and `date`, or run `crankscope watch DIR` on the folder that your records are written to."
        )
    assign_records(records, expanded=not histories)

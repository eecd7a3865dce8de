"""Every indicator of every record, against the conditions: table, plots, sweeps, maps and comparisons."""

import streamlit as st

from diag_core.reports.html import Sections
from diag_core.ui.campaign.compare_view import compare_view
from diag_core.ui.campaign.frame import exports, filtered, load_campaign
from diag_core.ui.campaign.views import map_view, plot_view, sweep_view, table_view
from diag_core.ui.page import messages, page
from diag_core.ui.pickers import stored_records
from diag_core.ui.widgets import choose

VIEWS = {
    "table": table_view,
    "plot": plot_view,
    "sweep": sweep_view,
    "map": map_view,
    "compare": compare_view,
}

with page("Campaign"):
    campaign = load_campaign(stored_records())
    top = st.container(horizontal=True, vertical_alignment="bottom")
    with top:
        view = choose("View", list(VIEWS), key="view", describe=str.capitalize, buttons=True)
        campaign = filtered(campaign)
    if campaign.rows.empty:
        st.info("No record passes these filters.")
        st.stop()
    chosen: Sections = []
    with messages():
        chosen = VIEWS[view](campaign, st.container(horizontal=True, vertical_alignment="bottom"))
    with top:
        exports(campaign, chosen)

import streamlit as st

from diag_core.jobs.tasks import import_queue
from diag_core.ui.job_panel import job_panel
from diag_core.ui.page import messages, page, workspace
from diag_core.ui.records.bin_and_backup import backup_view, bin_view
from diag_core.ui.records.bulk_edits import actions
from diag_core.ui.records.changes import last_change
from diag_core.ui.records.import_view import confirm_batch, demo_button, pending_batch, welcome
from diag_core.ui.records.label_sheet import label_sheet, unsaved_labels
from diag_core.ui.records.outcomes import explain_link, job_outcome
from diag_core.ui.records.record_list import filtered, record_detail, record_table
from diag_core.ui.records.rig_list import rigs_view
from diag_core.ui.widgets import choose
from diag_core.workspace.catalog_table import CatalogTable

with page("Records", stop_at_dead_link=False):
    queue = import_queue(workspace())
    jobs = queue.jobs()
    busy = any(job.active for job in jobs)
    with st.container():
        job_panel(queue, job_outcome)
    catalog = CatalogTable.of(workspace())
    empty = catalog.records.empty
    top = st.container()
    opened = None
    with st.container(), messages():
        opened = pending_batch()
    if opened:
        confirm_batch(opened)
        st.stop()
    if empty and not busy:
        with top:
            welcome()

    with st.container(horizontal=True, vertical_alignment="center"):
        views = ["List", *([] if empty else ["Edit labels"]), "Rigs", "Bin", "Backup"]
        view = choose("Show", views, key="show", buttons=True, label_visibility="collapsed")
        if not catalog.records["simulated"].any():
            if not empty and not busy:
                demo_button(prominent=False)
        elif not (jobs and "demo" in jobs[0].details):
            explain_link()
    with st.container():
        last_change()
        unsaved_labels(catalog, editing=view == "Edit labels")
    if view == "Rigs":
        rigs_view(catalog.records)
    elif view == "Bin":
        bin_view()
    elif view == "Backup":
        backup_view(empty=empty, busy=any(job.active and "path" in job.arguments for job in jobs))
    elif empty:
        st.caption("There are no records yet.")
    elif (shown := filtered(catalog)).records.empty:
        st.info("No record passes these filters.")
    elif view == "Edit labels":
        label_sheet(shown)
    else:
        with st.container():
            if st.query_params.get("edit_rig") != "True":  # the form needs the room
                record_table(shown)
                actions(shown, catalog)
        with st.container(border=True):
            record_detail(shown.records, catalog.records)

"""Train a model on the workspace's records, in a worker process."""

from typing import Any

import streamlit as st

from diag_core.jobs import Job, JobQueue
from diag_core.jobs.tasks import train_task
from diag_core.plots.scores import loss_figure
from diag_core.ui.job_panel import job_panel
from diag_core.ui.page import messages, page, workspace
from diag_core.ui.pickers import select_records
from diag_core.ui.train_form import choose_options
from diag_core.ui.widgets import answer, chart, choose_text


def show_training(job: Job) -> None:
    if job.state == "done":
        answer(job.details["headline"], simulated=job.details["simulated"])
        link: dict[str, Any] = {
            "icon": ":material/arrow_forward:",
            "query_params": {"model": job.details["model"]},
        }
        with st.container(horizontal=True):
            st.page_link("pages/Evaluate.py", label="See its scores", **link)
            st.page_link("pages/Explain.py", label="See what it listened to", **link)
            st.page_link("pages/Diagnose.py", label="Diagnose a new record", **link)
    elif job.active and any(job.details.get("losses", {}).values()):
        chart(loss_figure(job.details["losses"]), f"loss-{job.id}")


with page("Train"):
    queue = JobQueue(workspace().folder, "train")
    with st.container(), messages():  # a wrong setting does not hide the trainings that are under way
        records, conditions = select_records("train")
        options = choose_options(records, conditions)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            name = choose_text("Name", key="name", placeholder="Optional", width=300)
            if st.button("Start training", type="primary", disabled=records.empty):
                title = f"{name or options['model']}, on {len(records)} records"
                queue.submit(title, train_task, ids=list(records.index), name=name, options=options)
            st.caption("Training goes on if you refresh or close this tab.")
    job_panel(queue, show_training)

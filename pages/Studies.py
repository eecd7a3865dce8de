"""Grids of trainings: set one up, run it, and read its results."""

from typing import Any

import streamlit as st

from diag_core.jobs import Job, JobQueue
from diag_core.jobs.tasks import plan_task, study_task
from diag_core.studies import study_to_toml
from diag_core.ui.job_panel import job_panel
from diag_core.ui.page import page, plain, workspace
from diag_core.ui.studies_page import show_results
from diag_core.ui.study_form import choose_scheduler, study_form
from diag_core.ui.train_form import choose_device
from diag_core.ui.widgets import choose, url_choices

VIEWS = {"new": "New study", "results": "Results"}


def offer_start(label: str, title: str, job: Job) -> None:
    """A button that runs ``job``'s study, and goes to where the results will be."""
    if st.button(label, key=f"start:{job.id}", type="primary"):
        studies.submit(title, study_task, **job.arguments)
        studies.dismiss(job.id)  # a study that is resumed, not a plan
        st.query_params["view"] = "results"
        st.rerun()


def show_plan(job: Job) -> None:
    if job.state == "done":
        st.markdown(plain(job.details["estimate"]))
        offer_start("Start the study", job.arguments["study"].get("title", "Study"), job)


def show_study(job: Job) -> None:
    if job.state == "done":
        link = url_choices() | {"view": ["results"], "study": [job.details["result"]]}
        st.page_link(
            "pages/Studies.py", label="See the results", icon=":material/arrow_forward:", query_params=link
        )
    elif job.active:
        st.caption(plain(job.details.get("estimate", "")))
    else:
        offer_start("Resume", job.title, job)


with page("Studies"):
    plans, studies = (JobQueue(workspace().folder, lane) for lane in ("plan", "study"))
    options: dict[str, Any] = {
        "describe": VIEWS.__getitem__,
        "buttons": True,
        "label_visibility": "collapsed",
    }
    view = choose("View", list(VIEWS), key="view", **options)
    job_panel(studies, show_study, ended=1)
    if view == "results":
        show_results()
        st.stop()
    study = study_form()
    left, right = st.columns(2)
    with left:
        device = choose_device()
    with right:
        scheduler = choose_scheduler()
    shown = {
        "study": study.model_dump(mode="json", exclude_defaults=True),
        "device": "auto" if scheduler else device,
        "scheduler": scheduler,
    }
    with st.container(horizontal=True):
        if st.button("Count the runs and time them", type="primary"):
            plans.submit(f"Plan of {study.title}", plan_task, **shown)
        st.download_button("Download the study file", study_to_toml(study), "study.toml", on_click="ignore")
    job_panel(plans, show_plan, ended=1, matching=shown)

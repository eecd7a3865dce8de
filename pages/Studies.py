"""Grids of trainings: set one up, run it, and read its results."""

from typing import Any

import streamlit as st

from diag_core.jobs import Job, JobBoard
from diag_core.jobs.studies import plan_task, study_task
from diag_core.studies import study_to_toml
from diag_core.ui.jobs import job_panel
from diag_core.ui.page import page, plain, workspace
from diag_core.ui.selection import select_records
from diag_core.ui.study_form import choose_scheduler, edit_study, starting_study
from diag_core.ui.study_results import show_results
from diag_core.ui.train_form import choose_device
from diag_core.ui.widgets import choose

VIEWS = {"new": "New study", "results": "Results"}


def start(title: str, arguments: dict[str, Any], replaced: Job, board: JobBoard) -> None:
    JobBoard(workspace().folder, "study").submit(title, study_task, **arguments)
    board.dismiss(replaced.id)


def show_plan(job: Job) -> None:
    if job.state == "done":
        st.markdown(plain(job.details["estimate"]))
        arguments = (job.arguments["study"].get("title", "Study"), job.arguments, job, plans)
        st.button("Start the study", key=f"start:{job.id}", type="primary", on_click=start, args=arguments)


def show_study(job: Job) -> None:
    if job.state == "done":
        link = {"view": "results", "study": job.details["result"]}
        st.page_link(
            "pages/Studies.py", label="See the results", icon=":material/arrow_forward:", query_params=link
        )
    elif job.active:
        st.caption(plain(job.details.get("estimate", "")))
    else:
        st.button(
            "Resume", key=f"resume:{job.id}", on_click=start, args=(job.title, job.arguments, job, studies)
        )


with page("Studies"):
    plans, studies = (JobBoard(workspace().folder, lane) for lane in ("plan", "study"))
    if (
        choose(
            "View",
            list(VIEWS),
            key="view",
            describe=VIEWS.__getitem__,
            buttons=True,
            label_visibility="collapsed",
        )
        == "results"
    ):
        show_results()
        st.stop()
    job_panel(studies, show_study, ended=1)
    records, conditions = select_records()
    study = edit_study(starting_study(), records, conditions)
    left, right = st.columns(2)
    with left:
        device = choose_device()
    with right:
        scheduler = choose_scheduler()
    with st.container(horizontal=True):
        if st.button("Count the runs and time them", type="primary", disabled=records.empty):
            values = study.model_dump(mode="json", exclude_defaults=True)
            plans.submit(
                f"Plan of {study.title}",
                plan_task,
                study=values,
                device="auto" if scheduler else device,
                scheduler=scheduler,
            )
        st.download_button("Download the study file", study_to_toml(study), "study.toml", on_click="ignore")
    job_panel(plans, show_plan, ended=1)

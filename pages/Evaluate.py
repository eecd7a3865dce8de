"""A model's held-out scores, and its scores on new records."""

import streamlit as st

from diag_core.jobs import Job, JobQueue
from diag_core.jobs.tasks import score_task
from diag_core.scoring import Scorecard
from diag_core.ui.job_panel import job_panel
from diag_core.ui.model_comparison import show_model_comparison
from diag_core.ui.model_picker import available_models, describe_model, manage_model, pick_model
from diag_core.ui.page import page, workspace
from diag_core.ui.pickers import select_records
from diag_core.ui.scorecard_view import show_scorecard
from diag_core.ui.widgets import choose
from diag_core.words import count

VIEWS = {"held-out": "Held out in training", "new": "On new records"}


def show_scoring(job: Job) -> None:
    if job.state == "done":
        if job.arguments["ids"] != list(records.index):
            st.warning(
                "These scores are of other records than those chosen above. Score these to replace them."
            )
        show_scorecard(Scorecard.model_validate(job.details["scorecard"]), f"new-records-{job.id}")


with page("Evaluate"):
    models = available_models()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        model = pick_model(models)
        view = choose("Scores", list(VIEWS), key="view", describe=VIEWS.__getitem__, buttons=True)
        manage_model(model)
    if view == "held-out":
        scorecard = model.card.scorecard
        show_scorecard(scorecard, model.id)
        show_model_comparison(model, models)
    else:
        records, _ = select_records("score")
        queue = JobQueue(workspace().folder, "score")
        if st.button("Score these records", type="primary", disabled=records.empty):
            title = f"{describe_model(model)}, on {count(len(records), 'record')}"
            queue.submit(title, score_task, checkpoint=str(model.path), ids=list(records.index))
        job_panel(queue, show_scoring, ended=1, matching={"checkpoint": str(model.path)})

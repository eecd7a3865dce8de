"""Showing verdicts, and taking the user's word on them."""

from collections.abc import Mapping

import streamlit as st

from diag_core.diagnosis import UNKNOWN, Diagnosis, evidence_sentences, verdict_sentence
from diag_core.diagnosis.wording import batch_sentence
from diag_core.jobs import Job, JobBoard
from diag_core.jobs.training import train_task
from diag_core.plots.diagnosis import profile_figure, timeline_figure, trend_figure
from diag_core.reports.diagnosis import (
    diagnosis_sections,
    diagnosis_table,
    diagnosis_title,
    has_trend,
    model_sentences,
)
from diag_core.reports.html import html_report
from diag_core.ui.jobs import job_panel
from diag_core.ui.page import plain, workspace
from diag_core.ui.widgets import answer, chart, chart_with_data, choose, notes, table
from diag_core.workspace.models import StoredModel
from diag_core.workspace.verdicts import VERDICT, plan_retraining, settle_verdict, settled_ids


def batch_view(found: Mapping[str, Diagnosis]) -> str:
    """The table and the trend. Returns the id of the record to look at, by default the first that is not healthy."""
    diagnoses = list(found.values())
    answer(batch_sentence(diagnoses), simulated=any(one.simulated for one in diagnoses))
    left, right = st.columns([6, 5]) if has_trend(diagnoses) else (st.container(), None)
    with left:
        rows = diagnosis_table(diagnoses).drop(columns="Simulated", errors="ignore")
        table(rows, "verdicts", height=min(300, 38 + 35 * len(rows)))
    if right:
        with right:
            chart(trend_figure(diagnoses), "trend")
    suspect = next((key for key, one in found.items() if one.verdict != one.healthy), None)
    return choose(
        "In detail",
        list(found),
        key="record",
        default=suspect,
        describe=lambda key: found[key].file,
        width=480,
    )


def record_view(found: Diagnosis, model: StoredModel, record_id: str) -> None:
    if found.refusal:
        st.warning(plain(f"{found.file}: {verdict_sentence(found)}"), icon=":material/block:")
        return
    answer(verdict_sentence(found), simulated=found.simulated)
    st.markdown("  \n".join(map(plain, evidence_sentences(found))))
    notes(found.notes)
    if found.profiles:
        chart_with_data(profile_figure(found), "along-the-cycle")
    chart_with_data(timeline_figure(found), "along-the-record")
    if len(model.card.classes) > 1:
        link = {"model": model.id, "record": record_id}
        st.page_link(
            "pages/Explain.py",
            label="Test what the model listened to",
            icon=":material/arrow_forward:",
            query_params=link,
        )


def actions(found: Mapping[str, Diagnosis], model: StoredModel, record_id: str) -> None:
    """The report, confirming or correcting the verdict in view, and training with what was settled."""
    diagnoses, verdict = list(found.values()), found[record_id].verdict

    def report() -> str:
        simulated = any(one.simulated for one in diagnoses)
        return html_report(
            diagnosis_title(diagnoses), diagnosis_sections(diagnoses, model.card), simulated=simulated
        )

    with st.container(horizontal=True, vertical_alignment="center"):
        st.download_button(
            "Download the report",
            report,
            "diagnosis.html",
            "text/html",
            icon=":material/description:",
            on_click="ignore",
        )
        if not found[record_id].refusal:
            _settling(record_id, verdict, model)
        new = [] if model.shipped else settled_ids(workspace(), model.card)
        board = JobBoard(workspace().folder, "train")
        if new and st.button(
            f"Train again, with {len(new)} more record{'s' * (len(new) > 1)}", type="primary"
        ):
            ids, options = plan_retraining(workspace(), model.card)
            name = model.id.rpartition("-")[0]
            board.submit(f"{name}, on {len(ids)} records", train_task, ids=ids, name=name, options=options)
            st.session_state["diagnose:training"] = model.id
    if st.session_state.get("diagnose:training") == model.id:
        job_panel(board, _show_training, ended=int(not any(job.active for job in board.jobs())))


def _settling(record_id: str, verdict: str, model: StoredModel) -> None:
    (entry,) = workspace().entries([record_id])
    label = None
    if verdict != UNKNOWN and st.button("The verdict is right", icon=":material/check:"):
        label = verdict
    with st.popover(
        "Name what it is" if verdict == UNKNOWN else "It is something else", icon=":material/edit:"
    ):
        others = [name for name in model.card.classes if name != verdict]
        given = st.selectbox(
            "True class", others, None, placeholder="Choose, or type a new one", accept_new_options=True
        )
        if st.button("Save the label", disabled=not given):
            label = given
    if label:
        settle_verdict(workspace(), record_id, verdict, label)
        st.rerun()
    if said := entry.conditions.get(VERDICT):
        st.caption(
            plain(
                f"You {said} this verdict: the record is labelled {entry.label}, and is in the training set."
            )
        )
    elif entry.label:
        st.caption(plain(f"It is labelled {entry.label}. Confirming or correcting replaces that."))


def _show_training(job: Job) -> None:
    if job.state == "done":
        answer(job.details["headline"], simulated=job.details["simulated"])
        link = {
            "model": job.details["model"],
            "records": st.query_params.get_all("records"),
            "source": st.query_params.get("source", ""),
        }
        st.page_link(
            "pages/Diagnose.py", label="Use the new model", icon=":material/arrow_forward:", query_params=link
        )


def model_view(model: StoredModel) -> None:
    with st.expander("What these verdicts rest on"):
        st.markdown("  \n".join(map(plain, model_sentences(model.card))))

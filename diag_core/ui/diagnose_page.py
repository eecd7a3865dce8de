"""The parts of the Diagnose page: choosing records, showing verdicts, and confirming or correcting them."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import BinaryIO

import pandas as pd
import streamlit as st

from diag_core.cache import cache_key
from diag_core.diagnosis import UNKNOWN, Diagnosis, evidence_sentences, verdict_sentence
from diag_core.diagnosis.wording import batch_sentence, correction_sentences
from diag_core.jobs import Job, JobQueue
from diag_core.jobs.tasks import train_task
from diag_core.models.model import ModelCard
from diag_core.models.registry import DEFAULT_MODEL
from diag_core.plots.diagnosis import profile_figure, timeline_figure, trend_figure
from diag_core.reports.diagnosis import (
    diagnosis_sections,
    diagnosis_table,
    diagnosis_title,
    has_trend,
    model_sentences,
)
from diag_core.reports.html import html_report
from diag_core.ui.job_panel import job_panel, progress_bar
from diag_core.ui.model_picker import describe_model, listed_models, loaded
from diag_core.ui.page import SHOWN_RECORD, plain, workspace
from diag_core.ui.pickers import record_names
from diag_core.ui.widgets import (
    answer,
    chart,
    chart_with_data,
    choose,
    choose_in_detail,
    choose_several,
    download_name,
    notes,
    table,
)
from diag_core.words import count
from diag_core.workspace.model_store import StoredModel
from diag_core.workspace.verdicts import (
    ENGINE,
    diagnose_stored,
    plan_retraining,
    receive,
    settle_verdict,
    settled_ids,
    training_ids,
)

UPLOAD, MICROPHONE, STORED = "Upload", "Microphone", "Stored records"
MOST_AT_ONCE = 200


def pick_diagnosing_model() -> StoredModel | None:
    """None for the health check, which comes first. Then the user's own models, then the default model's demo."""
    models = listed_models()
    names = sorted(
        models, key=lambda name: models[name].shipped * (1 + (models[name].card.model != DEFAULT_MODEL))
    )
    chosen = choose(
        "Model",
        ["", *names],
        key="model",
        describe=lambda name: describe_model(models[name]) if name else "Health check: needs no training",
    )
    if chosen:
        st.session_state["last_model"] = chosen
    return models.get(chosen)


def pick_source() -> str:
    default = STORED if st.query_params.get("records") else UPLOAD
    return choose("Records from", [UPLOAD, MICROPHONE, STORED], key="source", default=default, buttons=True)


def upload_or_record(source: str, card: ModelCard | None) -> None:
    """Store what is uploaded or recorded, and go on to its verdicts."""
    files: Sequence[tuple[str, BinaryIO]]
    with st.container(horizontal=True):
        rig_name = _pick_rig(card, source)
        engine = st.text_input(
            "Engine",
            placeholder="Optional, for a trend",
            width=240,
            key="diagnose:engine",
            persist_state="page",
        )
        day = st.date_input(
            "Recorded on",
            date.today(),
            format="YYYY-MM-DD",
            width=160,
            key="diagnose:day",
            persist_state="page",
        )
    if source == UPLOAD:
        label = "One record or a batch, with a rig file if the rig is not stored yet"
        files = [(upload.name, upload) for upload in st.file_uploader(label, accept_multiple_files=True)]
    else:
        label = "Hold the microphone near the running engine, and record 10 s or more"
        heard = st.audio_input(label, sample_rate=44_100)
        files = [(f"microphone {datetime.now():%d %b %H.%M.%S}.wav", heard)] if heard else []
    if st.button("Diagnose", type="primary", disabled=not files):
        with progress_bar() as progress:
            ids, st.session_state["diagnose:left_out"] = receive(
                workspace(), files, rig_name, engine, day, progress
            )
        st.query_params.update(source=STORED, records=ids[:MOST_AT_ONCE])
        st.query_params.pop("engine", None)
        st.rerun()
    if source == UPLOAD and not workspace().records().empty:
        st.caption(f"Or choose **{STORED}** above, for those that are in the workspace already.")


def _pick_rig(card: ModelCard | None, source: str) -> str:
    """Default to the rig that the model was trained with. The health check and a sound-only model need none."""
    if source == MICROPHONE:
        return ""
    names, records = ["", *workspace().rigs()], workspace().records()
    usual = ""
    if card and (card.input.in_angle or card.input.sensors[0].role != "sound"):
        usual = next(iter(records["rig"][training_ids(workspace(), card)].mode()), names[-1])
    return st.selectbox("Rig", names, names.index(usual), lambda name: name or "None: phone audio", width=280)


def pick_stored(records: pd.DataFrame) -> list[str]:
    """Some records, or all those of one engine."""
    for reason in st.session_state.pop("diagnose:left_out", ()):
        st.warning(plain(f"Left out: {reason}"))
    names, engines = record_names(records), workspace().conditions().get(ENGINE, pd.Series(dtype=str))
    with st.container(horizontal=True):
        if known := sorted(set(engines) - {""}):
            engine = choose(
                "Engine", ["", *known], key="engine", describe=lambda name: name or "Any", width=220
            )
            if engine:
                return list(engines.index[engines == engine])[-MOST_AT_ONCE:]
        last = st.session_state.get("last_record")
        return choose_several(
            "Records", list(names), key="records", default=[last if last in names else records.index[-1]],
            describe=names.__getitem__, max_selections=MOST_AT_ONCE,
        )  # fmt: skip


def diagnosed(model: StoredModel, ids: Sequence[str]) -> dict[str, Diagnosis]:
    found = {}
    with progress_bar() as progress:
        for done, (record_id, entry) in enumerate(zip(ids, workspace().entries(ids), strict=True)):
            progress(done / len(ids), f"Diagnosing {entry.name}")
            key = cache_key([model.key, record_id, entry.name, entry.label, entry.rig, entry.conditions])
            found[record_id] = _diagnosed(key, model, record_id)
    return found


@st.cache_resource(max_entries=2 * MOST_AT_ONCE, show_spinner=False)
def _diagnosed(key: str, _model: StoredModel, record_id: str) -> Diagnosis:
    return diagnose_stored(workspace(), loaded(_model), record_id)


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
    suspect = next((key for key, one in found.items() if not one.passed), None)
    return choose_in_detail({key: one.file for key, one in found.items()}, suspect)


def record_view(found: Diagnosis, model: StoredModel, record_id: str) -> None:
    st.session_state[SHOWN_RECORD] = found.file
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
    """Buttons to download the report, confirm or correct the verdict shown, and retrain with those labels."""
    diagnoses = list(found.values())

    def report() -> str:
        simulated = any(one.simulated for one in diagnoses)
        return html_report(
            diagnosis_title(diagnoses),
            diagnosis_sections(diagnoses, model.card, model.id),
            simulated=simulated,
        )

    with st.container(horizontal=True, vertical_alignment="center"):
        st.download_button(
            "Download the report",
            report,
            download_name("diagnosis.html") if len(diagnoses) == 1 else "diagnosis.html",
            "text/html",
            icon=":material/description:",
            on_click="ignore",
        )
        if not found[record_id].refusal:
            _confirm_or_correct(record_id, found[record_id], model)
        new = [] if model.shipped else settled_ids(workspace(), model.card)
        queue = JobQueue(workspace().folder, "train")
        if new and st.button(f"Train again, with {count(len(new), 'new label')}", type="primary"):
            ids, options = plan_retraining(workspace(), model.card)
            name = model.id.rpartition("-")[0]
            queue.submit(f"{name}, on {len(ids)} records", train_task, ids=ids, name=name, options=options)
            st.session_state["diagnose:training"] = model.id
    if st.session_state.get("diagnose:training") == model.id:
        job_panel(queue, _show_training, ended=int(not any(job.active for job in queue.jobs())))


def _confirm_or_correct(record_id: str, found: Diagnosis, model: StoredModel) -> None:
    (entry,) = workspace().entries([record_id])
    verdict, label = found.verdict, None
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
    if said := correction_sentences(found):
        st.caption(plain(said[0]))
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
        st.markdown("  \n".join(map(plain, model_sentences(model.card, model.id))))

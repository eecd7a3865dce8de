"""Choosing what to diagnose: an upload, the microphone, or stored records."""

from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import streamlit as st

from diag_core.diagnosis import Diagnosis
from diag_core.models.checkpoint import ModelCard
from diag_core.models.registry import DEFAULT_MODEL
from diag_core.ui.jobs import progress_bar
from diag_core.ui.models import available_models, loaded, pick_model
from diag_core.ui.page import plain, workspace
from diag_core.ui.pickers import record_names
from diag_core.ui.widgets import choose, choose_several
from diag_core.workspace.models import StoredModel
from diag_core.workspace.verdicts import ENGINE, diagnose_stored, receive, training_ids

UPLOAD, MICROPHONE, STORED = "Upload", "Microphone", "Stored records"
MOST_AT_ONCE = 200


def pick_diagnosing_model() -> StoredModel:
    """The user's own models come first, then the demo of the default model."""
    models = available_models()
    first = sorted(
        models, key=lambda name: models[name].shipped * (1 + (models[name].card.model != DEFAULT_MODEL))
    )
    return pick_model({name: models[name] for name in first})


def pick_source() -> str:
    default = STORED if st.query_params.get("records") else UPLOAD
    return choose("Records from", [UPLOAD, MICROPHONE, STORED], key="source", default=default, buttons=True)


def take_in(source: str, card: ModelCard) -> None:
    """Store what is uploaded or recorded, and go on to its verdicts."""
    files: Sequence[tuple[str, BinaryIO]]
    with st.container(horizontal=True):
        rig_name = _pick_rig(card, source)
        engine = st.text_input("Engine", placeholder="Optional, for a trend", width=240)
        day = st.date_input("Recorded on", date.today(), format="YYYY-MM-DD", width=160)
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


def _pick_rig(card: ModelCard, source: str) -> str:
    """A model in angle needs the rig that it learnt with. For sound alone, none is better than another car's."""
    if source == MICROPHONE:
        return ""
    names, records = ["", *workspace().rigs()], workspace().records()
    usual = ""
    if card.input.in_angle or card.input.sensors[0].role != "sound":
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
            found[record_id] = _diagnosed(
                model.path, record_id, repr((entry.name, entry.rig, entry.conditions))
            )
    return found


@st.cache_resource(max_entries=2 * MOST_AT_ONCE, show_spinner=False)
def _diagnosed(path: Path, record_id: str, state: str) -> Diagnosis:
    return diagnose_stored(workspace(), loaded(path), record_id)

"""One stored record: its findings, its trace and its rig."""

import pandas as pd
import streamlit as st

from diag_core.ui.page import plain, workspace
from diag_core.ui.pickers import record_names
from diag_core.ui.records.outcome import cycle_link
from diag_core.ui.records.preview import preview
from diag_core.ui.records.rigs import rig_editor
from diag_core.ui.widgets import answer, choose, switch

MAX_FINDINGS = 12


def record_detail(listed: pd.DataFrame, everything: pd.DataFrame) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        record_id = _pick(listed)
        cycle_link(record_id, "Open on the Cycle page")
        rig_name = listed.at[record_id, "rig"]
        editing = switch("Change its rig" if rig_name else "Give it a rig", key="edit_rig")
    record = workspace().open_record(record_id)
    findings = workspace().findings(record_id)
    if editing:
        users = int((everything["rig"] == rig_name).sum())
        rig_editor(record.rig, rig_name, users, record.unwired or record, record_id)
    verdict = f"{len(findings)} thing{'s' * (len(findings) > 1)} to know" if findings else "nothing wrong"
    answer(f"The quality checks found {verdict}.", simulated=record.simulated)
    for finding in findings[:MAX_FINDINGS]:
        st.markdown(f":orange[:material/warning:] {plain(finding.message)}")
    if len(findings) > MAX_FINDINGS:
        with st.expander("The other findings"):
            st.text("\n".join(finding.message for finding in findings[MAX_FINDINGS:]))
    preview(record, record_id, findings)


def _pick(listed: pd.DataFrame) -> str:
    """As `pick_record`, but a record that is shown only for being first does not follow the user on."""
    names = record_names(listed)
    last = st.session_state.get("last_record")
    chosen = choose(
        "Record",
        list(names),
        key="record",
        default=last,
        describe=names.__getitem__,
        label_visibility="collapsed",
    )
    if st.query_params.get("record") == chosen:
        st.session_state["last_record"] = chosen
    return chosen

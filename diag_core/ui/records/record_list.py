"""The list of stored records: filtering and ticking them, and one record in detail."""

from typing import Any

import pandas as pd
import streamlit as st

from diag_core.ui.page import plain, workspace
from diag_core.ui.pickers import record_names
from diag_core.ui.records.changes import list_state
from diag_core.ui.records.outcomes import cycle_link
from diag_core.ui.records.rig_list import rig_editor
from diag_core.ui.records.trace_preview import preview, wheel_findings
from diag_core.ui.widgets import answer, choose, choose_several, switch
from diag_core.words import count
from diag_core.workspace.catalog_table import CatalogTable

MAX_FILTERS = 5
MAX_FILTER_VALUES = 200
HEADINGS: dict[str, Any] = {
    "name": st.column_config.TextColumn("Record", pinned=True),
    "label": "Label",
    "rig": st.column_config.TextColumn("Rig", width=110),
    "roles": "Signals",
    "duration_s": st.column_config.NumberColumn("Length (s)", format="%.4g"),
    "rate_hz": st.column_config.NumberColumn("Rate (Hz)", format="localized"),
    "checks": st.column_config.TextColumn("Findings", width=170),
    "simulated": "Simulated",
    "acquisition": st.column_config.TextColumn(
        "Acquisition", help="Records that share one stay on one side of a split."
    ),
    "split": st.column_config.SelectboxColumn("Split", options=["", "train", "test"]),
}
COLUMNS = list(HEADINGS)[2:]
MAX_FINDINGS = 12


def filtered(catalog: CatalogTable) -> CatalogTable:
    """Draw the filters, which live in the URL, and return the records that pass them."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        text = st.text_input(
            "Search", key="search", bind="query-params", placeholder="Name, label, condition…", width=200
        )
        choices = [
            (name, values)
            for name, values in catalog.choices().items()
            if 1 < len(values) <= MAX_FILTER_VALUES
        ]
        wanted = {
            name: choose_several(
                plain(name.capitalize()), values, key=f"where_{name}", describe=lambda value: value or "(none)",
                placeholder="Any", width=150,
            )
            for at, (name, values) in enumerate(choices)
            if at < MAX_FILTERS or name == "rig"
        }  # fmt: skip
        flagged = switch("With findings", key="flagged")
    shown = catalog.where(text, wanted, flagged=flagged)
    answer(shown.describe(of=len(catalog.records)))
    return shown


def record_table(catalog: CatalogTable) -> None:
    """Draw the table. Its ticks go into the session's `list_state`."""
    ids, rows, state = catalog.records.index, catalog.rows(COLUMNS), list_state()
    if not rows["simulated"].any():
        rows = rows.drop(columns="simulated")
    # Streamlit remembers ticks by position. A filter or another user changes the rows, so they are kept by id.
    key = f"records:{hash(tuple(ids))}:{state.tick_turn}"
    kept = [at for at in ids.get_indexer(state.ticked).tolist() if at >= 0]

    def show_ticked() -> None:
        ticked = list(ids[st.session_state[key].selection.rows])
        state.ticked = [record_id for record_id in state.ticked if record_id not in ids] + ticked
        if len(ticked) == 1:
            st.query_params["record"] = ticked[0]

    st.dataframe(
        rows, key=key, hide_index=True, column_config=HEADINGS, on_select=show_ticked,
        height=min(35 * len(rows) + 38, 320), placeholder="", selection_default={"selection": {"rows": kept}},
    )  # fmt: skip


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
        rig_editor(record.rig, rig_name, users, record.without_rig or record, record_id)
    if not any(finding.kind == "wheel" for finding in findings):  # an import does not decode the wheel
        findings = wheel_findings(record, record_id) + findings
    verdict = f"{count(len(findings), 'thing')} to know" if findings else "nothing wrong"
    answer(f"The quality checks found {verdict}.", simulated=record.simulated)
    for finding in findings[:MAX_FINDINGS]:
        st.markdown(f":orange[:material/warning:] {plain(finding.message)}")
    if len(findings) > MAX_FINDINGS:
        with st.expander("The other findings"):
            st.text("\n".join(finding.message for finding in findings[MAX_FINDINGS:]))
    preview(record, record_id, findings)


def _pick(listed: pd.DataFrame) -> str:
    """Like `pick_record`, but other pages start on this record only if the user chose it."""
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

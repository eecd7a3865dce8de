"""The list of stored records: filtering, editing and deleting them, and one record in detail."""

from typing import Any

import pandas as pd
import streamlit as st

from diag_core.ui.page import messages, plain, workspace
from diag_core.ui.pickers import record_names
from diag_core.ui.records.import_view import cycle_link, preview
from diag_core.ui.records.rig_list import apply_rig, rig_editor
from diag_core.ui.widgets import answer, choose, choose_several, download, switch
from diag_core.workspace import delete_records, edit_records, shortcuts
from diag_core.workspace.catalog_table import CatalogTable, changed_cells
from diag_core.workspace.model_store import models_using

MAX_FILTERS = 5
MAX_FILTER_VALUES = 200
_HEADINGS: dict[str, Any] = {
    "name": st.column_config.TextColumn("Record", pinned=True),
    "label": "Label",
    "rig": st.column_config.TextColumn("Rig", width=120),
    "roles": "Signals",
    "duration_s": st.column_config.NumberColumn("Length (s)", format="%.4g"),
    "rate_hz": st.column_config.NumberColumn("Rate (Hz)", format="localized"),
    "checks": "Findings",
    "simulated": "Simulated",
    "acquisition": st.column_config.TextColumn(
        "Acquisition", help="Records that share one stay on one side of a split."
    ),
    "split": st.column_config.SelectboxColumn("Split", options=["", "train", "test"]),
}
_COLUMNS = list(_HEADINGS)[2:]
MAX_FINDINGS = 12


def filtered(catalog: CatalogTable) -> CatalogTable:
    """Draw the filters, which live in the URL, and return the records that pass them."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        text = st.text_input(
            "Search", key="search", bind="query-params", placeholder="Name, label, rig…", width=200
        )
        choices = [
            (name, values)
            for name, values in catalog.choices().items()
            if 1 < len(values) <= MAX_FILTER_VALUES
        ]
        wanted = {
            name: choose_several(
                plain(name.capitalize()), values, key=f"where_{name}", describe=lambda value: value or "(none)",
                placeholder="Any", width=170,
            )
            for name, values in choices[:MAX_FILTERS]
        }  # fmt: skip
        flagged = switch("With findings", key="flagged")
    shown = catalog.where(text, wanted, flagged=flagged)
    answer(shown.describe(of=len(catalog.records)))
    return shown


def record_table(catalog: CatalogTable) -> list[str]:
    """Draw the table, and return the ids of the rows that are ticked."""
    ids = catalog.records.index
    rows = catalog.rows(_COLUMNS)
    # Streamlit remembers ticks by position. Another user may change the rows, so ticks are kept by id here.
    key = f"records:{hash(tuple(ids))}"
    kept = [at for at in ids.get_indexer(st.session_state.get("records:ticked", [])).tolist() if at >= 0]

    def show_ticked() -> None:
        st.session_state["records:ticked"] = ticked = list(ids[st.session_state[key].selection.rows])
        if len(ticked) == 1:
            st.query_params["record"] = ticked[0]

    event = st.dataframe(
        rows, key=key, hide_index=True, column_config=_HEADINGS, on_select=show_ticked,
        height=min(35 * len(rows) + 38, 320), placeholder="", selection_default={"selection": {"rows": kept}},
    )  # fmt: skip
    return list(ids[event.selection.rows])


def actions(catalog: CatalogTable, ticked: list[str]) -> None:
    """Changes to the ticked records, or with none ticked, to all that are listed."""
    ids = ticked or list(catalog.records.index)
    count = f"{len(ids):,} record{'' if len(ids) == 1 else 's'}"
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"With the {count} {'ticked' if ticked else 'listed'}:", width="content")
        if st.button("Set label or condition", icon=":material/label:"):
            _label_dialog(ids, count, catalog.choices())
        if st.button("Give a rig", icon=":material/cable:"):
            _rig_dialog(ids, count)
        look = st.button(
            "Look for shortcuts", help="Whether offset, level, speed or rate alone gives a label away."
        )
        if st.button("Delete", icon=":material/delete:"):
            _delete_dialog(ids, count, list(catalog.records.loc[ids[:5], "name"]))
        download(lambda: catalog.rows(_COLUMNS).loc[ids], "records")
    if look:
        with st.spinner("Looking"):
            found = shortcuts(workspace(), ids)
        for finding in found:
            st.warning(plain(finding.message), icon=":material/warning:")
        if not found:
            st.info(
                "No shortcut was found. It takes two labels, with several recordings of each, to show one."
            )


def label_editor(catalog: CatalogTable) -> None:
    """Labels and conditions as a sheet: type, paste from a spreadsheet, or drag a cell down."""
    # The sheet would lose what has been typed if its rows changed, so it keeps them until that is saved.
    before, key = st.session_state.get("labels:sheet", (None, "labels"))
    if not st.session_state.get(key, {}).get("edited_rows"):
        before = catalog.rows(["acquisition", "split"])
        key = f"labels:{pd.util.hash_pandas_object(before).sum()}:{st.session_state.get('labels:turn', 0)}"
        st.session_state["labels:sheet"] = before, key
    after = st.data_editor(before, key=key, hide_index=True, column_config=_HEADINGS, disabled=["name"])
    after.attrs = before.attrs
    changes = changed_cells(before, after)
    with st.container(horizontal=True, vertical_alignment="center"):
        save = st.button("Save changes", type="primary", disabled=not changes)
        if st.button("Discard", disabled=not changes) or save:
            edit_records(workspace(), changes if save else {}, seen=changed_cells(after, before))
            del st.session_state["labels:sheet"]
            st.session_state["labels:turn"] = st.session_state.get("labels:turn", 0) + 1
            st.rerun()
        st.caption(
            f"{len(changes):,} changed. Type, paste from a spreadsheet, or drag a cell's corner down. "
            "A new condition is added under the list."
        )


@st.dialog("Set a label or a condition")
def _label_dialog(ids: list[str], count: str, choices: dict[str, list[str]]) -> None:
    names = dict.fromkeys(["label", *(name for name in choices if name != "rig"), "acquisition", "split"])
    name = st.selectbox("What to set", names, accept_new_options=True, help="Type a name to add a condition.")
    value = st.text_input("Value", placeholder="Empty clears it", help="A combined fault is slip+misfire-1.")
    if known := [known for known in choices.get(name, ()) if known]:
        st.caption(plain(f"In use: {', '.join(known[:20])}"))
    if st.button(f"Set for {count}", type="primary"):
        with messages():
            edit_records(workspace(), {record_id: {name: value} for record_id in ids})
            st.toast(f"Set for {count}.")
            st.rerun()


@st.dialog("Give a rig")
def _rig_dialog(ids: list[str], count: str) -> None:
    rigs = workspace().rigs()
    name = st.selectbox("Stored rig", rigs, help="Write or load another under Rigs.")
    if st.button(f"Use for {count}", type="primary", disabled=name is None):
        with messages():
            apply_rig(rigs[name], name, ids)


@st.dialog("Delete")
def _delete_dialog(ids: list[str], count: str, names: list[str]) -> None:
    st.write(f"Move {count} to the bin? The files that they came from are not touched.")
    st.text("\n".join(names) + ("\n…" if len(ids) > len(names) else ""))
    if users := models_using(workspace(), ids):
        models = ", ".join(dict.fromkeys(model for used_by in users.values() for model in used_by))
        st.warning(plain(f"These models used {len(users):,} of them, and will go on working: {models}."))
    if st.button(f"Delete {count}", type="primary"):
        with messages():
            delete_records(workspace(), ids)
            st.rerun()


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
    verdict = f"{len(findings)} thing{'s' * (len(findings) > 1)} to know" if findings else "nothing wrong"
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

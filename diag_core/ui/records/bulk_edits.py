"""Changing many records at once. Each dialog says what it will do, and what it did can be undone.

A dialog acts on the records that still need the change, so a second click finds none.
"""

from collections import Counter

import streamlit as st

from diag_core.ui.page import messages, plain, workspace
from diag_core.ui.records.changes import Change, list_state
from diag_core.ui.records.record_list import COLUMNS
from diag_core.ui.records.rig_list import apply_rig
from diag_core.ui.widgets import download
from diag_core.words import count
from diag_core.workspace import delete_records, restore_from_bin, shortcuts
from diag_core.workspace.catalog_table import CatalogTable
from diag_core.workspace.editing import current_cells
from diag_core.workspace.model_store import models_using

MAX_NAMED = 5


def actions(listed: CatalogTable, everything: CatalogTable) -> None:
    """Changes to the ticked records, or with none ticked, to all that are listed."""
    state = list_state()
    ticked = [record_id for record_id in state.ticked if record_id in everything.records.index]
    ids = ticked or list(listed.records.index)
    hidden = sum(record_id not in listed.records.index for record_id in ticked)
    which = f"the {count(len(ids), 'record')} {'ticked' if ticked else 'listed'}"
    which += f" ({hidden:,} hidden by the filters)" if hidden else ""
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"With {which}:", width="content")
        if st.button("Set label or condition", icon=":material/label:"):
            _label_dialog(ids, which, everything.choices())
        if st.button("Give a rig", icon=":material/cable:"):
            _rig_dialog(ids, which)
        look = st.button(
            "Look for shortcuts", help="Whether offset, level, speed or rate alone gives a label away."
        )
        if st.button("Delete", icon=":material/delete:"):
            _delete_dialog(ids, which)
        download(lambda: everything.rows(COLUMNS).loc[ids], "records")
        if hidden:  # the table itself clears only the ticks that it shows
            st.button("Untick all", type="tertiary", on_click=state.untick)
    if look:
        with st.spinner("Looking"):
            found = shortcuts(workspace(), ids)
        for finding in found:
            st.warning(plain(finding.message), icon=":material/warning:")
        if not found:
            st.info(
                "No shortcut was found. It takes two labels, with several recordings of each, to show one."
            )


def _say_replaced(which: str, name: str, earlier: list[str]) -> None:
    """``earlier`` has the value of each record that would change."""
    counts = Counter(earlier).most_common()
    values = ", ".join(f"{value or 'none'} ({n:,})" for value, n in counts[:MAX_NAMED])
    more = " and more" if counts[MAX_NAMED:] else ""
    told = (
        f"this changes {len(earlier):,}. Their {name} is now: {values}{more}"
        if earlier
        else "none would change"
    )
    (st.warning if any(earlier) else st.info)(plain(f"Of {which}, {told}."))


@st.dialog("Set a label or a condition")
def _label_dialog(ids: list[str], which: str, choices: dict[str, list[str]]) -> None:
    state = list_state()
    names = dict.fromkeys(["label", *(name for name in choices if name != "rig"), "acquisition", "split"])
    name = st.selectbox("What to set", names, accept_new_options=True, help="Type a name to add a condition.")
    clear = st.checkbox("Clear it instead")
    typed = st.text_input("Value", help="A combined fault is slip+misfire-1.", disabled=clear, live=True)
    value = "" if clear else (typed or "").strip()
    if known := [known for known in choices.get(name, ()) if known]:
        st.caption(plain(f"In use: {', '.join(known[:20])}"))
    with messages():
        cells = current_cells(workspace(), dict.fromkeys(ids, (name,))) if value or clear else {}
        seen = {record_id: now for record_id, now in cells.items() if now[name] != value}
        if cells:
            _say_replaced(which, name, [now[name] for now in seen.values()])
        records = count(len(seen if cells else ids), "record")
        if st.button(
            f"{'Clear' if clear else 'Set'} for {records}", key="set", type="primary", disabled=not seen
        ):
            done = (
                f"Cleared the {name} of {records}." if clear else f"Set the {name} of {records} to '{value}'."
            )
            if seen:
                state.edit({record_id: {name: value} for record_id in seen}, seen, done)
            st.rerun()


@st.dialog("Give a rig")
def _rig_dialog(ids: list[str], which: str) -> None:
    state, rigs = list_state(), workspace().rigs()
    name = st.selectbox("Stored rig", rigs, None, help="Write or load another under Rigs.")
    earlier = workspace().records()["rig"].loc[lambda rig: rig.index.isin(ids) & (rig != name)]
    if not rigs:
        st.info("No rig is stored yet. Write or load one under Rigs.")
    elif name:
        _say_replaced(which, "rig", list(earlier))
    records = count(len(earlier), "record")

    def undo() -> None:
        for old, group in earlier.groupby(earlier):
            apply_rig(rigs.get(str(old)), str(old), list(group.index))

    if st.button(f"Use for {records}", key="use", type="primary", disabled=not name or earlier.empty):
        with st.spinner("Checking the records"), messages():
            if name and not earlier.empty:
                verb = "Gave" if apply_rig(rigs[name], name, list(earlier.index)) else "Started to give"
                state.last = Change(f"{verb} {records} the rig '{name}'.", undo)
            st.rerun()


@st.dialog("Delete")
def _delete_dialog(wanted: list[str], which: str) -> None:
    state, names = list_state(), workspace().records()["name"].loc[lambda name: name.index.isin(wanted)]
    ids, records = list(names.index), count(len(names), "record")
    if not ids:
        st.rerun()
    st.write(f"Move {which} to the bin? The files that they came from are not touched.")
    st.text("\n".join(names[:MAX_NAMED]) + ("\n…" if len(ids) > MAX_NAMED else ""))
    if users := models_using(workspace(), ids):
        models = ", ".join(dict.fromkeys(model for used_by in users.values() for model in used_by))
        st.warning(plain(f"These models used {len(users):,} of them, and will go on working: {models}."))
    if st.button(f"Delete {records}", type="primary"):
        with messages():
            delete_records(workspace(), ids)
            state.last = Change(f"Moved {records} to the bin.", lambda: restore_from_bin(workspace(), ids))
            state.untick()
            if st.query_params.get("record") in ids:
                del st.query_params["record"]
            st.rerun()

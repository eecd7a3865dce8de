"""Labels and conditions as a sheet: type, paste from a spreadsheet, or drag a cell down."""

from uuid import uuid4

import streamlit as st

from diag_core.ui.page import messages, plain, workspace
from diag_core.ui.records.changes import list_state
from diag_core.ui.records.record_list import HEADINGS
from diag_core.words import count
from diag_core.workspace.catalog_table import CatalogTable, LabelDraft
from diag_core.workspace.editing import Cells, current_cells

MAX_NAMED = 5
_SHEET = "labels:sheet"


def label_sheet(catalog: CatalogTable) -> None:
    """The sheet of the listed records. What is typed goes into the session's draft."""
    draft, rows = list_state().draft, catalog.rows(["acquisition", "split"])
    # Streamlit keeps edits by position, so a sheet keeps its rows while it is typed in, and other rows get a new one.
    key, stored, shown = st.session_state.get(_SHEET, ("no sheet yet", rows, rows))
    if key not in st.session_state or not (
        rows.equals(stored) or (draft and rows.index.equals(stored.index))
    ):
        key, stored, shown = st.session_state[_SHEET] = f"labels:{uuid4().hex}", rows, draft.applied(rows)

    def take() -> None:
        edited = shown.copy()
        for at, cells in st.session_state[key]["edited_rows"].items():
            for heading, cell in cells.items():
                edited.loc[edited.index[int(at)], heading] = cell
        list_state().draft.take(stored, edited)

    st.data_editor(
        shown,
        key=key,
        hide_index=True,
        column_config=HEADINGS,
        disabled=["name"],
        on_change=take,
        placeholder="",
    )
    st.caption(
        "Type, paste from a spreadsheet, or drag a cell's corner down. "
        "To add a condition, use Set label or condition in the list."
    )


def unsaved_labels(everything: CatalogTable, *, editing: bool) -> None:
    """Save or discard the draft. Beside other views than the sheet, this shows only if there is one."""
    state = list_state()
    typed = {key: cells for key, cells in state.draft.typed.items() if key in everything.records.index}
    if not (typed or editing):
        return
    cells = sum(map(len, typed.values()))
    what = f"{count(cells, 'cell')} of {count(len(typed), 'record')}"
    seen = _agreed_cells(typed, everything)
    with st.container(horizontal=True, vertical_alignment="center"):
        save = st.button("Save changes", type="primary", disabled=not typed)
        discard = st.button("Discard", key="labels:discard", disabled=not typed)
        st.caption(f"{what} changed under Edit labels, and not yet saved." if typed else "Nothing to save.")
    if typed and (save or discard):
        with messages():
            if save:
                state.edit(typed, seen, f"Changed {what}.")
            state.draft = LabelDraft()
            st.session_state.pop(_SHEET, None)
            st.rerun()


def _agreed_cells(typed: Cells, everything: CatalogTable) -> Cells:
    """What the typed cells may replace: what the user first saw, or by consent, what another has put there since."""
    seen, now = list_state().draft.seen, current_cells(workspace(), typed)
    theirs = [
        f"the {name} of {everything.records.at[key, 'name']} to '{cell}'"
        for key, cells in now.items()
        for name, cell in cells.items()
        if cell not in (seen[key][name], typed[key][name])
    ]
    if not theirs:
        return seen
    more = ", and more" if theirs[MAX_NAMED:] else ""
    st.warning(plain(f"Since you typed, someone else has changed {', '.join(theirs[:MAX_NAMED])}{more}."))
    return now if st.checkbox("Save mine over theirs", key=f"labels:over:{hash(tuple(theirs))}") else seen

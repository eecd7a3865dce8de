"""What a session has ticked, typed and last changed in the list of records, and undoing that change."""

from collections.abc import Callable
from dataclasses import dataclass, field

import streamlit as st

from diag_core.ui.page import messages, plain, workspace
from diag_core.workspace import edit_records
from diag_core.workspace.catalog_table import LabelDraft
from diag_core.workspace.editing import Cells, current_cells


@dataclass(frozen=True)
class Change:
    sentence: str
    undo: Callable[[], object] | None = None


@dataclass
class ListState:
    """A click can stop a script at any use of Streamlit, but not between an edit and its entry here."""

    ticked: list[str] = field(default_factory=list)
    """By id, including records that the filters now hide."""
    tick_turn: int = 0
    draft: LabelDraft = field(default_factory=LabelDraft)
    last: Change | None = None

    def untick(self) -> None:
        self.ticked, self.tick_turn = [], self.tick_turn + 1

    def edit(self, changes: Cells, seen: Cells, sentence: str) -> None:
        """Save some cells. Undoing that is refused if someone has changed one of them again."""
        earlier = edit_records(workspace(), changes, seen)
        saved = current_cells(workspace(), changes)
        self.last = Change(sentence, lambda: edit_records(workspace(), earlier, saved))


def list_state() -> ListState:
    return st.session_state.setdefault("records", ListState())


def last_change() -> None:
    """Say what was last changed, and offer to undo it."""
    state = list_state()
    if (change := state.last) is None:
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f":green[:material/check:] {plain(change.sentence)}", width="content")
        clicked = change.undo and st.button("Undo", key=f"undo:{id(change)}", icon=":material/undo:")
    if clicked and change.undo:
        with st.spinner("Undoing"), messages():
            change.undo()
            state.last = Change(f"Undone: {change.sentence}")
            st.rerun()

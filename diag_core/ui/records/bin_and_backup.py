"""The bin, and backing up and restoring the workspace."""

from dataclasses import asdict
from typing import Any

import pandas as pd
import streamlit as st

from diag_core.jobs.tasks import backup_task, restore_task, submit
from diag_core.sharing import current_sharing
from diag_core.ui.page import messages, workspace
from diag_core.ui.records.changes import Change, list_state
from diag_core.ui.records.import_view import path_box
from diag_core.ui.widgets import answer
from diag_core.words import count
from diag_core.workspace import bin_contents, empty_bin, restore_from_bin
from diag_core.workspace.backup import new_backup_path
from diag_core.workspace.uploads import typed_path

_HEADINGS: dict[str, Any] = {
    "name": "Name",
    "kind": "Kind",
    "label": "Label",
    "used_by": st.column_config.ListColumn("Used by the models"),
    "deleted": st.column_config.DatetimeColumn("Deleted", format="distance"),
    "size_bytes": st.column_config.NumberColumn("Size", format="bytes"),
}


def bin_view() -> None:
    rows = pd.DataFrame(map(asdict, bin_contents(workspace())))
    if rows.empty:
        st.info("The bin is empty. Deleted records, rigs and models wait here until you empty it.")
        return
    answer(f"The bin holds {count(len(rows), 'item')}, {rows['size_bytes'].sum() / 1e6:,.1f} MB.")
    ticked = st.dataframe(
        rows.assign(deleted=pd.to_datetime(rows["deleted"]))[list(_HEADINGS)],
        key=f"bin:{hash(tuple(rows['id']))}", hide_index=True, column_config=_HEADINGS, on_select="rerun",
    ).selection.rows  # fmt: skip
    with st.container(horizontal=True, vertical_alignment="center"):
        # With nothing ticked these do nothing, so a second click does not go on to the rest of the bin.
        ids, everything = list(rows["id"].iloc[ticked]), list(rows["id"])
        if st.button(
            "Restore ticked", type="primary", icon=":material/restore_from_trash:", disabled=not ids
        ):
            _restore(ids)
        if st.button("Remove ticked for good", icon=":material/delete_forever:", disabled=not ids) and ids:
            _remove_dialog(ids)
        if st.button("Restore all", type="tertiary"):
            _restore(everything)
        if st.button("Empty the bin", type="tertiary"):
            _remove_dialog(everything)


def _restore(ids: list[str]) -> None:
    state = list_state()
    restore_from_bin(workspace(), ids)
    state.last = Change(f"Restored {count(len(ids), 'item')}.")
    st.rerun()


def backup_view(*, empty: bool, busy: bool) -> None:
    """While the workspace is ``busy`` with a backup or a restore, no other can be started."""
    left, right = st.columns(2, border=True)
    with left, messages():
        st.markdown(
            "**Back up** the records, rigs, models and studies to one file. Work can go on meanwhile."
        )
        typed = ""
        if not current_sharing():  # whose users write nowhere but in the workspace
            typed = st.text_input(
                "Folder for the backup", placeholder="Best on another disk; else in the workspace"
            )
        if st.button("Back up now", type="primary", disabled=empty or busy) and not busy:
            path = new_backup_path(workspace(), typed_path(typed) if typed.strip() else None)
            submit(workspace(), "Backup", backup_task, path=str(path))
            st.rerun()
    with right, messages():
        st.markdown("**Restore** adds what a backup holds and this workspace lacks. Nothing is overwritten.")
        upload = st.file_uploader("Upload a backup", "zip")
        typed = path_box("Or its path on this machine", "restore:path")
        if st.button("Restore the backup", disabled=busy or not (upload or typed)) and not busy:
            if upload:
                (path := workspace().new_scratch() / "backup.zip").write_bytes(upload.getbuffer())
                submit(workspace(), upload.name, restore_task, path=str(path), scratch=str(path.parent))
            else:
                submit(workspace(), typed, restore_task, path=str(typed_path(typed)), scratch=None)
            st.rerun()


@st.dialog("Remove for good")
def _remove_dialog(wanted: list[str]) -> None:
    if not (ids := [item.id for item in bin_contents(workspace()) if item.id in wanted]):
        st.rerun()
    st.write(f"Remove {count(len(ids), 'item')} for good? Only a backup can bring them back.")
    if st.button(f"Remove {count(len(ids), 'item')}", type="primary"):
        with messages():
            list_state().last = None  # a deletion can no longer be undone
            empty_bin(workspace(), ids)
            st.rerun()

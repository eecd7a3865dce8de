"""Stored rigs: writing, loading, changing, copying, renaming and deleting them."""

from uuid import uuid4

import pandas as pd
import streamlit as st

from diag_core.engine import Rig, parse_rig, rig_to_toml
from diag_core.errors import about
from diag_core.files import decode
from diag_core.jobs.tasks import rig_task, submit
from diag_core.progress import silent
from diag_core.records import Record
from diag_core.ui.page import messages, plain, workspace
from diag_core.ui.records.rig_form import download_rig, rig_form
from diag_core.ui.widgets import choose
from diag_core.workspace import delete_rig, rename_rig
from diag_core.workspace.editing import unused_name

MAX_AT_ONCE_RECORDS = 30
MAX_AT_ONCE_SAMPLES = 50e6
"""Past either, records are checked under their new rig by a job and not by the page."""


def rigs_view(records: pd.DataFrame) -> None:
    rigs = workspace().rigs()
    name = choose("Stored rig", [*rigs, ""], key="rig", describe=lambda name: name or "A new rig", width=320)
    rig_editor(rigs.get(name), name, int((records["rig"] == name).sum()) if name else 0)


def rig_editor(
    stored: Rig | None, name: str, users: int, record: Record | None = None, record_id: str = ""
) -> None:
    """The form for the stored rig ``name``, which so many records use; or for the rig of one record."""
    # The form stays on the rig as the user first saw it, so that another user's change replaces nothing typed.
    slot = f"rig:{record_id}:{name}"
    seen, key = st.session_state.setdefault(slot, (stored, f"{slot}:{uuid4().hex}"))
    with st.container(horizontal=True):
        with st.popover("Load a rig file", icon=":material/upload:"):
            upload = st.file_uploader("Rig file", type="toml", key=f"{key}:file", max_upload_size=5)
        if stored and not record:
            _rename(name)
    start = seen
    if upload:
        with about(upload.name):
            start = parse_rig(decode(upload.getvalue())[0])
    filled = rig_form(start, record, key)
    filled.show_problems()
    if stored != seen:
        if filled.rig not in (seen, stored):
            st.warning(
                "Someone else has changed this rig since you opened it. Save yours as a new rig, or load theirs."
            )
        if filled.rig in (seen, stored) or st.button("Load their version"):
            del st.session_state[slot]
            st.rerun()

    def save(new_name: str, ids: list[str] | None) -> None:
        with st.spinner("Checking the records"):
            saved = apply_rig(filled.rig, new_name, ids, seen)
        if saved:
            st.query_params["rig"] = saved
            st.toast(plain(f"Saved the rig '{saved}'."))
        if saved or ids is not None:
            del st.session_state[slot]
        st.rerun()

    unchanged = filled.rig in (None, seen)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        whose = f" for its {users:,} records" if users > 1 else ""
        replace = stored and st.button(
            plain(f"Save '{name}'{whose}"), key=f"{key}:save", type="primary", disabled=unchanged
        )
        new_name = st.text_input("Name of a new rig", key=f"{key}:name", placeholder="rig", width=200).strip()
        label = ("Save a copy" if stored and unchanged else "Save as a new rig") + " for this record" * bool(
            record
        )
        add = st.button(
            label, key=f"{key}:new", type="secondary" if stored else "primary", disabled=not filled.rig
        )
        download_rig(filled.rig, key)
        delete = stored and not users and st.button(
            "Delete this rig", key=f"{key}:delete", icon=":material/delete:", type="tertiary"
        )  # fmt: skip
    with messages():
        if replace and filled.rig:
            save(name, None)
        if add and filled.rig:
            save(unused_name(new_name or name or "rig", workspace().rigs()), [record_id] if record else [])
        if delete:
            delete_rig(workspace(), name)
            st.query_params["rig"] = ""  # and not the next rig, which a second click would delete
            st.toast(plain(f"Moved the rig '{name}' to the bin."))
            st.rerun()


def _rename(name: str) -> None:
    with st.popover("Rename", icon=":material/edit:"), messages():
        with st.form(f"rename:{name}", border=False):
            new_name = st.text_input("New name", name).strip()
            asked = st.form_submit_button("Rename it")
        if asked and new_name != name:
            rename_rig(workspace(), name, new_name)
            st.query_params["rig"] = new_name
            st.rerun()


def apply_rig(rig: Rig | None, name: str, ids: list[str] | None, seen: Rig | None = None) -> str | None:
    """Do what `rig_task` does, and return the rig's stored name; or leave it to a job, and return None."""
    records = workspace().records()
    records = records[records["rig"] == name if ids is None else records.index.isin(ids)]
    samples = (records["duration_s"] * records["rate_hz"] * records["channels"]).sum()
    toml, seen_toml = (rig_to_toml(one) if one else "" for one in (rig, seen))
    if len(records) > MAX_AT_ONCE_RECORDS or samples > MAX_AT_ONCE_SAMPLES:
        submit(workspace(), f"Rig {name}", rig_task, toml=toml, name=name, ids=ids, seen=seen_toml)
        return None
    return rig_task(silent, workspace().folder, toml, name, ids, seen_toml)["rig"]

"""Stored rigs: writing, loading, changing and deleting them."""

import pandas as pd
import streamlit as st

from diag_core.engine import Rig, parse_rig, rig_to_toml
from diag_core.errors import about
from diag_core.files import decode
from diag_core.jobs.tasks import rig_task, submit
from diag_core.records import Record
from diag_core.ui.page import plain, workspace
from diag_core.ui.records.rig_form import download_rig, rig_form
from diag_core.ui.widgets import choose
from diag_core.workspace import delete_rig, replace_rig, set_rig

MAX_AT_ONCE_RECORDS = 30
MAX_AT_ONCE_SAMPLES = 50e6
"""Past either, records are checked under their new rig by a job and not by the page."""


def rigs_view(records: pd.DataFrame) -> None:
    rigs = workspace().rigs()
    name = choose("Stored rig", [*rigs, ""], key="rig", describe=lambda name: name or "A new rig", width=320)
    rig_editor(rigs.get(name), name, int((records["rig"] == name).sum()) if name else 0)


def rig_editor(
    rig: Rig | None, name: str, users: int, record: Record | None = None, record_id: str = ""
) -> None:
    """The form for the stored rig ``name``, which so many records use; or for the rig of one record."""
    key = f"rig:{record_id}:{name}"
    with st.popover("Load a rig file", icon=":material/upload:"):
        upload = st.file_uploader("Rig file", type="toml", key=f"{key}:file", max_upload_size=5)
    start = rig
    if upload:
        with about(upload.name):
            start = parse_rig(decode(upload.getvalue())[0])
    filled = rig_form(start, record, key)
    filled.show_error()
    unchanged = filled.rig in (None, rig)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        whose = f" for its {users:,} records" if users > 1 else ""
        if (
            rig
            and st.button(plain(f"Save '{name}'{whose}"), type="primary", disabled=unchanged)
            and filled.rig
        ):
            apply_rig(filled.rig, name, None)
        new_name = st.text_input("Name of a new rig", key=f"{key}:name", placeholder="rig", width=200)
        label = "Save as a new rig" + (" for this record" if record else "")
        if st.button(label, type="secondary" if rig else "primary", disabled=unchanged) and filled.rig:
            apply_rig(filled.rig, new_name or name, [record_id] if record else [])
        download_rig(filled.rig, key)
        if rig and not users and st.button("Delete this rig", icon=":material/delete:", type="tertiary"):
            delete_rig(workspace(), name)
            st.rerun()


def apply_rig(rig: Rig, name: str, ids: list[str] | None) -> None:
    """Give the records ``ids`` a rig, or with None, replace the stored rig ``name``. The page then reruns."""
    records = workspace().records()
    records = records[records["rig"] == name if ids is None else records.index.isin(ids)]
    samples = (records["duration_s"] * records["rate_hz"] * records["channels"]).sum()
    if len(records) > MAX_AT_ONCE_RECORDS or samples > MAX_AT_ONCE_SAMPLES:
        submit(workspace(), f"Rig {name}", rig_task, toml=rig_to_toml(rig), name=name, ids=ids)
    else:
        with st.spinner("Checking the records"):
            name = (
                replace_rig(workspace(), name, rig) if ids is None else set_rig(workspace(), ids, rig, name)
            )
        st.query_params["rig"] = name
        st.toast(plain(f"Saved the rig '{name}'."))
    st.rerun()

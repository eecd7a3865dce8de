"""What a finished import, backup or change of rig shows on the Records page."""

from pathlib import Path

import pandas as pd
import streamlit as st

from diag_core.jobs import Job
from diag_core.ui.page import for_pages, plain
from diag_core.ui.widgets import answer, table

MAX_DOWNLOAD_BYTES = 10**9
"""Streamlit holds a download in memory."""
_FEW = 3


def job_outcome(job: Job) -> None:
    if job.state != "done":
        return
    details = job.details
    if "warning" in details:
        st.warning(plain(details["warning"]), icon=":material/warning:")
    else:
        answer(details["answer"], simulated="demo" in details)
    with st.container(horizontal=True):
        if "demo" in details:
            explain_link()
        if "first" in details:
            cycle_link(details["first"])
            st.page_link("pages/Campaign.py", label="See all results in one table", icon=":material/table:")
        if "backup" in details:
            _offer_backup(Path(details["backup"]), job.id)
    for note in details.get("grouping", ()):
        st.info(plain(note), icon=":material/join:")
    for message in details.get("shortcuts", ()):
        st.warning(plain(message), icon=":material/warning:")
    skipped = sorted(details.get("skipped", ()), key=lambda item: item["id"] is not None)
    if len(skipped) > _FEW:
        rows = [{"File": item["file"], "Reason": for_pages(item["reason"])} for item in skipped]
        table(pd.DataFrame(rows), f"skipped-{job.id}", height=min(35 * len(rows) + 38, 215))
    else:
        for item in skipped:
            (st.info if item["id"] else st.warning)(plain(f"{item['file']}: {item['reason']}"))


def _offer_backup(path: Path, key: str) -> None:
    st.text(str(path))
    if path.exists() and path.stat().st_size <= MAX_DOWNLOAD_BYTES:
        st.download_button("Download it", path.read_bytes, path.name, key=f"backup:{key}", on_click="ignore")


def explain_link() -> None:
    st.page_link("pages/Explain.py", label="**See what a model listened to**", icon=":material/hearing:")


def cycle_link(record_id: str, label: str = "See it in crank angle") -> None:
    st.page_link("pages/Cycle.py", label=label, icon=":material/cycle:", query_params={"record": record_id})

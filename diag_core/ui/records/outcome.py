"""What an import did, and where to go from there."""

import pandas as pd
import streamlit as st

from diag_core.jobs import Job
from diag_core.ui.page import plain
from diag_core.ui.widgets import answer, table

_FEW = 3


def job_outcome(job: Job) -> None:
    if job.state != "done":
        return
    details = job.details
    answer(details["answer"], simulated="demo" in details)
    with st.container(horizontal=True):
        if "demo" in details:
            explain_link()
        if "first" in details:
            cycle_link(details["first"])
    for message in details.get("shortcuts", ()):
        st.warning(plain(message), icon=":material/warning:")
    skipped = sorted(details.get("skipped", ()), key=lambda item: item["id"] is not None)
    if len(skipped) > _FEW:
        table(pd.DataFrame(skipped)[["file", "reason"]].rename(columns=str.capitalize), f"skipped-{job.id}")
    else:
        for item in skipped:
            (st.info if item["id"] else st.warning)(plain(f"{item['file']}: {item['reason']}"))


def explain_link() -> None:
    st.page_link("pages/Explain.py", label="**See what a model listened to**", icon=":material/hearing:")


def cycle_link(record_id: str, label: str = "See it in crank angle") -> None:
    st.page_link("pages/Cycle.py", label=label, icon=":material/cycle:", query_params={"record": record_id})

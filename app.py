"""Navigation. Each page stands on its own, so nothing else belongs here."""

import streamlit as st

from diag_core.ui.preloading import TURNS

PAGES = (
    "Records",
    "Cycle",
    "Combustion",
    "Campaign",
    "Train",
    "Evaluate",
    "Studies",
    "Explain",
    "Diagnose",
    "Engines",
)


def start() -> None:
    """A default page has no address of its own, so Records cannot be it."""
    st.switch_page(pages[0], query_params=st.query_params.to_dict())


# No Material icons: the browser would fetch each from Google for the tab.
pages = [st.Page(f"pages/{name}.py", url_path=name) for name in PAGES]
with TURNS.page():
    st.navigation([*pages, st.Page(start, default=True, visibility="hidden")], position="top").run()

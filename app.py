"""Navigation. Each page stands on its own, so nothing else belongs here."""

import streamlit as st

PAGES = ("Records", "Cycle", "Combustion", "Train", "Evaluate", "Studies", "Explain")

# No Material icons: the browser would fetch each from Google for the tab.
st.navigation([st.Page(f"pages/{name}.py", url_path=name) for name in PAGES], position="top").run()

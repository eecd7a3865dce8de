"""Navigation. Each page stands on its own, so nothing else belongs here."""

import streamlit as st

PAGES = {
    "Records": "folder_open",
    "Cycle": "cycle",
    "Combustion": "local_fire_department",
    "Train": "model_training",
    "Evaluate": "fact_check",
    "Studies": "grid_on",
    "Explain": "hearing",
}

st.navigation(
    [st.Page(f"pages/{name}.py", icon=f":material/{icon}:", url_path=name) for name, icon in PAGES.items()],
    position="top",
).run()

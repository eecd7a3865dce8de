"""What a model listened to in a record, and whether that is true."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from diag_core.explain import Explanation, wording
from diag_core.ui import explain_page as views
from diag_core.ui.explain_page import explained, first_record, pick_classes
from diag_core.ui.model_picker import available_models, pick_model
from diag_core.ui.page import page
from diag_core.ui.pickers import pick_record, stored_records
from diag_core.ui.widgets import choose, notes

with page("Explain"):
    records, models = stored_records(), available_models()
    with st.container(horizontal=True):
        with st.container(width=360):
            model = pick_model(models)
        with st.container(width=360):
            record_id = pick_record(records, default=first_record(records, model.card))
        with st.container(horizontal=True, width=340):
            label, against = pick_classes(model.card)

    found = explained(model, record_id, label, against)
    views.lead_with_answer(found)
    offered: dict[str, Callable[[Explanation], None]] = {
        "Overlay": views.overlay_view,
        "Shares": partial(views.shares_view, model_name=model.id),
        "Tests": views.tests_view,
        "Every class": views.gallery_view,
    }
    if len(models) > 1:
        offered["Two models"] = partial(
            views.two_models_view, model=model, models=models, record_id=record_id, classes=(label, against)
        )
    if found.question.probe.has_attention:
        offered["Attention"] = views.attention_view
    offered[choose("View", list(offered), key="view", buttons=True, label_visibility="collapsed")](found)
    notes(wording.notes(found))

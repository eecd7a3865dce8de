"""A health check of new records, or a trained model's verdict on them."""

import streamlit as st

from diag_core.ui import diagnose_page
from diag_core.ui.health_view import health_view
from diag_core.ui.page import page
from diag_core.ui.pickers import stored_records

with page("Diagnose"):
    first, second = st.columns([2, 3])
    with first:
        model = diagnose_page.pick_diagnosing_model()
    with second:
        source = diagnose_page.pick_source()
    if source != diagnose_page.STORED:
        diagnose_page.upload_or_record(source, model.card if model else None)
    elif ids := diagnose_page.pick_stored(stored_records()):
        if model is None:
            health_view(ids)
        else:
            found = diagnose_page.diagnosed(model, ids)
            record_id = diagnose_page.batch_view(found) if len(found) > 1 else ids[0]
            diagnose_page.record_view(found[record_id], model, record_id)
            diagnose_page.actions(found, model, record_id)
    if model:
        diagnose_page.model_view(model)

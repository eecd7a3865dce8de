"""A verdict on new records."""

import streamlit as st

from diag_core.ui import diagnosing, verdicts
from diag_core.ui.page import page
from diag_core.ui.pickers import stored_records

with page("Diagnose"):
    first, second = st.columns([2, 3])
    with first:
        model = diagnosing.pick_diagnosing_model()
    with second:
        source = diagnosing.pick_source()
    if source != diagnosing.STORED:
        diagnosing.take_in(source, model.card)
    elif ids := diagnosing.pick_stored(stored_records()):
        found = diagnosing.diagnosed(model, ids)
        record_id = verdicts.batch_view(found) if len(found) > 1 else ids[0]
        verdicts.record_view(found[record_id], model, record_id)
        verdicts.actions(found, model, record_id)
    verdicts.model_view(model)

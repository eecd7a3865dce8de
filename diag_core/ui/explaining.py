"""Explanations for the Explain page: a sensible first record, and each computed once."""

from pathlib import Path

import pandas as pd
import streamlit as st

from diag_core.explain import Explanation, explain_record
from diag_core.models.checkpoint import ModelCard
from diag_core.ui.models import loaded
from diag_core.ui.page import workspace
from diag_core.ui.pickers import aligned
from diag_core.workspace.models import StoredModel


def first_record(records: pd.DataFrame, card: ModelCard) -> str | None:
    """The last record of a fault that the model knows, since a healthy one has little to show."""
    known = records[records["label"].isin(set(card.classes) - {card.healthy})]
    return None if known.empty else known.index[-1]


def explained(model: StoredModel, record_id: str, label: str | None) -> Explanation:
    record = workspace().open_record(record_id)
    return _explained(model.path, record_id, record.rig.model_dump_json() if record.rig else "", label)


@st.cache_resource(max_entries=16, show_spinner="Computing LayerCAM")
def _explained(path: Path, record_id: str, rig_json: str, label: str | None) -> Explanation:
    checkpoint = loaded(path)
    in_angle = checkpoint.card.input.kind == "cycles"
    return explain_record(
        checkpoint, aligned(record_id) if in_angle else workspace().open_record(record_id), label=label
    )

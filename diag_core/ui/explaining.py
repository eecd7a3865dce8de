"""Choosing what the Explain page explains, and computing each explanation once."""

from contextlib import suppress
from pathlib import Path

import pandas as pd
import streamlit as st

from diag_core.errors import CrankscopeError
from diag_core.explain import METHODS, Explanation, explain_record
from diag_core.explain.layers import layers_of
from diag_core.explain.methods import LAYERED, methods_for
from diag_core.models.checkpoint import ModelCard
from diag_core.records import Record
from diag_core.signals import Cycles
from diag_core.ui.models import loaded
from diag_core.ui.page import workspace
from diag_core.ui.pickers import aligned, pick_cylinder
from diag_core.ui.widgets import choose
from diag_core.workspace.models import StoredModel


def first_record(records: pd.DataFrame, card: ModelCard) -> str | None:
    """The last record of a fault that the model knows, since a healthy one has little to show."""
    known = records[records["label"].isin(set(card.classes) - {card.healthy})]
    return None if known.empty else known.index[-1]


def pick_classes(card: ModelCard) -> tuple[str | None, str | None]:
    """The class to explain, and the one to set it against. None leaves each to the explanation."""
    label = choose(
        "Evidence for", ["", *card.classes], key="class", describe=lambda name: name or "The class named"
    )
    others = [name for name in card.classes if name != label]
    usual = "Healthy, or all" if card.healthy else "All others"
    against = choose("Rather than", ["", *others], key="against", describe=lambda name: name or usual)
    return label or None, against or None


def pick_method(found: Explanation) -> tuple[str, str | None]:
    model = found.case.checkpoint.model
    method = choose("Method", methods_for(model), key="method", describe=METHODS.__getitem__, width=210)
    layers = list(layers_of(model)) if method in LAYERED else []
    return method, choose("Layer", layers, key="layer", width=120) if len(layers) > 1 else None


def pick_events(found: Explanation) -> int | None:
    """The cylinder whose events to shade: at first, that of the leading event."""
    if found.cycles is None:
        return None
    return pick_cylinder(found.cycles, default=found.lead.cylinder if found.lead else None)


def explained(model: StoredModel, record_id: str, label: str | None, against: str | None) -> Explanation:
    record = workspace().open_record(record_id)
    given: Record | Cycles = record
    with suppress(*() if model.card.input.in_angle else (CrankscopeError,)):
        given = aligned(record_id)
    rig_json = record.rig.model_dump_json() if record.rig else ""
    return _explained(model.path, record_id, record.name, rig_json, label, against, given)


@st.cache_resource(max_entries=16, show_spinner="Replacing each event in turn")
def _explained(
    path: Path,
    record_id: str,
    name: str,
    rig_json: str,
    label: str | None,
    against: str | None,
    _given: Record | Cycles,
) -> Explanation:
    found = explain_record(loaded(path), _given, label=label, against=against)
    found.removal  # noqa: B018 (computed under the spinner)
    return found

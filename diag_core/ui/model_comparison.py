"""A model's score beside the other scores on the same records."""

import pandas as pd
import streamlit as st

from diag_core.jobs import JobQueue
from diag_core.jobs.tasks import train_task
from diag_core.scoring.paired_tests import compare_models
from diag_core.ui.page import workspace
from diag_core.ui.widgets import table
from diag_core.workspace.model_store import StoredModel, within_recording_options


def show_model_comparison(model: StoredModel, models: dict[str, StoredModel]) -> None:
    """List the models of the same records, and offer to measure a within-recording score that is missing."""
    alike = [other for other in models.values() if _records(other) == _records(model)]
    if len(alike) > 1:
        st.subheader("On the same records", anchor=False)
        percent = st.column_config.NumberColumn(format="percent")
        table(_score_table(model, alike), "same-records", latex=True, column_config={"accuracy": percent})
    if not any(
        other.card.model == model.card.model and other.card.scorecard.within_recording for other in alike
    ):
        _offer_within_recording(model)


def _score_table(model: StoredModel, alike: list[StoredModel]) -> pd.DataFrame:
    cards = {other.id: other.card.scorecard for other in alike}
    rivals = [
        name for name, card in cards.items() if name != model.id and card.split == cards[model.id].split
    ]
    tests = compare_models([{model.id: cards[model.id], name: cards[name]} for name in rivals])
    verdicts = {name: test.verdict for name, (test,) in zip(rivals, tests, strict=True)}
    return pd.DataFrame(
        {
            "checkpoint": other.id,
            "model": other.card.model,
            "split": cards[other.id].split,
            "accuracy": cards[other.id].scores["accuracy"],
            "paired test against this one": verdicts.get(other.id, ""),
            "simulated": other.card.simulated,
        }
        for other in alike
    )


def _offer_within_recording(model: StoredModel) -> None:
    ids = [record_id for record_id, _ in _records(model)]
    why = "Trains the same model on random windows of these records. The gap shows how much it learns the recording."
    if set(ids) <= set(workspace().records().index) and st.button("Add the within-recording score", help=why):
        options = within_recording_options(model.card)
        name = f"{model.card.model} within-recording"
        JobQueue(workspace().folder, "train").submit(name, train_task, ids=ids, name=name, options=options)
        st.switch_page("pages/Train.py")


def _records(model: StoredModel) -> list[tuple[str, str]]:
    return sorted(
        (stored, origin.label) for origin in model.card.scorecard.origins for stored in origin.stored_as
    )

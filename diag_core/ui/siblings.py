"""A model's score beside the other scores on the same records."""

import pandas as pd
import streamlit as st

from diag_core.evaluation import Scorecard
from diag_core.evaluation.statistics import compare, tally
from diag_core.jobs import JobBoard
from diag_core.jobs.training import train_task
from diag_core.ui.page import workspace
from diag_core.ui.widgets import table
from diag_core.workspace.models import StoredModel


def show_siblings(model: StoredModel, scorecard: Scorecard, models: dict[str, StoredModel]) -> None:
    """List the models of the same records, with paired tests; or offer to measure the within-recording score."""
    records = _records(model)
    alike = {
        name: Scorecard.model_validate(other.card.scores)
        for name, other in models.items()
        if _records(other) == records
    }
    if len(alike) > 1:
        st.subheader("On the same records", anchor=False)
        rivals = [
            name for name, other in alike.items() if name != model.id and other.split == scorecard.split
        ]
        tests = compare([{model.id: tally([scorecard]), name: tally([alike[name]])} for name in rivals])
        verdicts = {name: test.verdict for name, (test,) in zip(rivals, tests, strict=True)}
        rows = [
            {"checkpoint": name, "model": models[name].card.model, "split": other.split, "accuracy": other.scores["accuracy"],
             "paired test against this one": verdicts.get(name, ""), "simulated": other.simulated}
            for name, other in alike.items()
        ]  # fmt: skip
        table(
            pd.DataFrame(rows),
            "same-records",
            latex=True,
            column_config={"accuracy": st.column_config.NumberColumn(format="percent")},
        )
    ids = [record_id for origin in scorecard.origins for record_id in origin.stored_as]
    measured = any(
        other.within_recording and models[name].card.model == model.card.model
        for name, other in alike.items()
    )
    if (
        not measured
        and set(ids) <= set(workspace().records().index)
        and st.button(
            "Put the within-recording score beside this one",
            help="Trains the same model on random windows of these records, as the papers do. The gap shows how much it learns the recording instead of the fault.",
        )
    ):
        options = model.card.options | {"hold_out": None, "protocol": "bigrut", "device": "auto"}
        name = f"{model.card.model} within-recording"
        JobBoard(workspace().folder, "train").submit(name, train_task, ids=ids, name=name, options=options)
        st.switch_page("pages/Train.py")


def _records(model: StoredModel) -> set[tuple[str, str]]:
    return {
        (stored, origin["label"]) for origin in model.card.scores["origins"] for stored in origin["stored_as"]
    }

"""A scorecard on a page."""

import pandas as pd
import streamlit as st

from diag_core.evaluation import Scorecard
from diag_core.evaluation.metrics import METRICS
from diag_core.plots.scores import confusion_figure, loss_figure
from diag_core.ui.page import plain
from diag_core.ui.widgets import answer, chart, download, notes, table

_HELP = {
    "accuracy": "The share of windows named correctly.",
    "precision": "Of the windows given a name, the share that had it; weighted by class size.",
    "recall": "Of a class's windows, the share found; weighted by class size.",
    "f1": "The harmonic mean of precision and recall; weighted by class size.",
    "kappa": "Agreement beyond chance: 0 is guessing and 1 is perfect.",
    "mcc": "Matthews correlation: 0 is guessing and 1 is perfect.",
}


def show_scorecard(scorecard: Scorecard, name: str) -> None:
    """``name`` must be unique on the page; it names the downloads."""
    answer(scorecard.headline, simulated=scorecard.simulated)
    st.markdown(f"**What was held out.** {plain(scorecard.held_out)}")
    notes(scorecard.cautions)
    for column, (metric, value) in zip(st.columns(len(METRICS)), scorecard.scores.items(), strict=True):
        text = f"{value:.3f}" if metric in ("kappa", "mcc") else f"{value:.1%}"
        column.metric(METRICS[metric], text, help=_HELP[metric], border=True)
    left, right = st.columns(2)
    with left:
        st.markdown("**Confusion matrix**, in windows")
        chart(confusion_figure(scorecard), f"{name}-confusion")
        classes = pd.Index(scorecard.classes, name="true class")
        download(pd.DataFrame(scorecard.confusion(), classes, classes), f"{name}-confusion")
    with right:
        st.markdown("**Each fit**")
        scores = {
            metric: st.column_config.NumberColumn(title, format="%.3f") for metric, title in METRICS.items()
        }
        rows = pd.DataFrame(scorecard.run_rows).assign(split=scorecard.split, simulated=scorecard.simulated)
        table(rows, f"{name}-scores", column_config=scores | {"split": None, "simulated": None})
        if curves := {f"{run.fold}, seed {run.seed}": run.losses for run in scorecard.runs if run.losses}:
            chart(loss_figure(curves, simulated=scorecard.simulated), f"{name}-loss")

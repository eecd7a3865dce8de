"""A scorecard on a page."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import streamlit as st

from diag_core.features.windows import locate_window
from diag_core.plots import scores as plots
from diag_core.scoring import Scorecard, breakdown
from diag_core.scoring.scorecard import METRICS
from diag_core.scoring.statistics import interval_sentence
from diag_core.ui.page import plain, workspace
from diag_core.ui.widgets import answer, chart, choose, download, notes, table
from diag_core.words import count

_HELP = {
    "accuracy": "The share of windows named correctly.",
    "precision": "Of the windows given a name, the share that had it; weighted by class size.",
    "recall": "Of a class's windows, the share found; weighted by class size.",
    "f1": "The harmonic mean of precision and recall; weighted by class size.",
    "kappa": "Agreement beyond chance: 0 is guessing and 1 is perfect.",
    "mcc": "Matthews correlation: 0 is guessing and 1 is perfect.",
}


def show_scorecard(scorecard: Scorecard, name: str) -> None:
    """The scores, then one of their details. ``name`` names the downloads. A page shows one scorecard."""
    answer(scorecard.headline, simulated=scorecard.simulated)
    st.markdown(f"**What was held out.** {plain(scorecard.held_out)} {plain(interval_sentence(scorecard))}")
    notes(scorecard.cautions)
    spreads = breakdown.by_seed(scorecard).std()
    tiles = st.container(horizontal=True)
    for metric, value in scorecard.scores.items():
        style = ".3f" if metric in ("kappa", "mcc") else ".1%"
        spread = None if pd.isna(spreads[metric]) else f"± {spreads[metric]:{style}} over seeds"
        tiles.metric(
            METRICS[metric],
            f"{value:{style}}",
            spread,
            "off",
            delta_arrow="off",
            help=_HELP[metric],
            border=True,
            width="content",
        )
    if len(scorecard.runs) > 1:
        st.caption(f"These are means over {len(scorecard.runs)} fits. The details below pool their windows.")
    offered = {
        "Confusion": (_confusion, True),
        "Recordings": (_recordings, True),
        "Mistakes": (_mistakes, True),
        "Conditions": (_conditions, breakdown.conditions(scorecard)),
        "Training": (_training, any(run.train_windows for run in scorecard.runs)),
        "Embedding": (_embedding, any(run.embedding for run in scorecard.runs)),
    }
    titles = [title for title, (_, possible) in offered.items() if possible]
    offered[choose("Detail", titles, key="detail", buttons=True, label_visibility="collapsed")][0](
        scorecard, name
    )


def _table(rows: pd.DataFrame, scorecard: Scorecard, name: str) -> None:
    """Downloads say what kind of score they hold."""
    marks = {"within_recording": scorecard.within_recording, "simulated": scorecard.simulated}
    formats = {column: st.column_config.NumberColumn(format="%.3f") for column in rows.select_dtypes(float)}
    table(rows.assign(**marks), name, latex=True, column_config=formats | dict.fromkeys(marks))


def _confusion(scorecard: Scorecard, name: str) -> None:
    left, right = st.columns(2)
    with left:
        st.markdown("**Confusion matrix**, in windows. Click a cell to list its windows.")
        figure = plots.confusion_figure(scorecard)
        clicked = chart(
            figure, f"{name}-confusion", on_select="rerun", selection_mode="points"
        ).selection.points
        classes = pd.Index(scorecard.classes, name="true class")
        download(pd.DataFrame(scorecard.confusion(), classes, classes), f"{name}-confusion")
    with right:
        if clicked:
            truth, called = divmod(clicked[0]["point_index"], len(classes))
            _cell_windows(scorecard, classes[truth], classes[called], name)
        else:
            st.markdown("**Each class**")
            _table(breakdown.by_class(scorecard), scorecard, f"{name}-classes")


def _cell_windows(scorecard: Scorecard, label: str, called: str, name: str) -> None:
    every = breakdown.by_window(scorecard)
    windows = every[(every["label"] == label) & (every["predicted"] == called)]
    st.markdown(f"**{plain(label)} was called {plain(called)} in {count(len(windows), 'window')}**")
    if windows.empty:
        return
    picked = table(
        windows[["record", "window", "fold", "seed"]],
        f"{name}-{label}-as-{called}",
        on_select="rerun",
        selection_mode="single-row",
        height=250,
    )
    row = windows.iloc[picked.selection.rows[0] if picked.selection.rows else 0]
    ids = scorecard.origins[row["origin"]].stored_as
    if not set(ids) <= set(workspace().records().index):
        st.caption("These records are not in this workspace, so they cannot be opened.")
        return
    st.page_link(
        "pages/Cycle.py",
        label=plain(f"Open window {row['window']} of {row['record']}"),
        icon=":material/arrow_forward:",
        query_params=window_link(scorecard, ids, int(row["window"])),
    )


def window_link(scorecard: Scorecard, ids: Sequence[str], number: int) -> dict[str, Any]:
    """The Cycle page's choices that show one window, counted from 1, of the record or run of clips ``ids``."""
    if scorecard.window_kind in ("cycles", "envelopes") or not scorecard.window_s:
        return {"record": ids[0], "view": "cycle", "cycle": str(number)}
    clips = [workspace().open_record(record_id) for record_id in ids]
    clip, span = locate_window(clips, number - 1, scorecard.window_s)
    view = "mel" if scorecard.window_kind == "log-mel" else "time"
    return {"record": ids[clip], "view": view, "span": [f"{edge:.4f}" for edge in span]}


def _recordings(scorecard: Scorecard, name: str) -> None:
    recordings = breakdown.by_recording(scorecard)
    st.markdown(
        f"By the vote of its windows, {recordings['right'].sum()} of {len(recordings)} recordings were named correctly."
    )
    _table(recordings, scorecard, f"{name}-recordings")
    download(
        lambda: breakdown.by_window(scorecard).drop(columns="origin"),
        f"{name}-windows",
        "Download every window",
    )


def _mistakes(scorecard: Scorecard, name: str) -> None:
    left, right = st.columns(2)
    with left:
        if scorecard.scores["accuracy"] == 1:
            st.markdown("No window was named wrongly.")
        else:
            chart(plots.pareto_figure(scorecard), f"{name}-pareto")
    with right:
        st.markdown("**By fault group**")
        _table(breakdown.by_group(scorecard), scorecard, f"{name}-groups")
    if any("+" in label for label in scorecard.classes):
        st.markdown("**Combined faults, part by part**")
        _table(breakdown.by_part(scorecard), scorecard, f"{name}-parts")


def _conditions(scorecard: Scorecard, name: str) -> None:
    column = choose("Condition", breakdown.conditions(scorecard), key="condition", width=240)
    rows = breakdown.by_condition(scorecard, column)
    points = rows.assign(series="", x=rows["value"])
    chart(
        plots.accuracy_figure(points, column, joined=False, simulated=scorecard.simulated),
        f"{name}-conditions",
    )
    _table(rows, scorecard, f"{name}-conditions")


def _training(scorecard: Scorecard, name: str) -> None:
    st.caption(plain(f"Trained in {scorecard.train_seconds:.0f} s on {scorecard.device}."))
    if curves := {f"{run.fold}, seed {run.seed}": run.losses for run in scorecard.runs if run.losses}:
        chart(plots.loss_figure(curves, simulated=scorecard.simulated), f"{name}-loss")
    _table(pd.DataFrame(scorecard.run_rows), scorecard, f"{name}-scores")


def _embedding(scorecard: Scorecard, name: str) -> None:
    runs = {run.fold: run for run in scorecard.runs if run.embedding}
    with st.container(horizontal=True):
        by = choose(
            "Colour by", ["label", "acquisition"], key="colour", describe=str.capitalize, buttons=True
        )
        fold = choose("Fold", list(runs), key="fold", width=240)
    st.caption(
        "Test windows as the model's last stage sees them. Clusters by acquisition mean that it tells recordings apart."
    )
    chart(plots.embedding_figure(scorecard, runs[fold], by), f"{name}-embedding")

"""Choosing labelled records to train or score on."""

import pandas as pd
import streamlit as st

from diag_core.ui.page import nothing_yet, plain, workspace
from diag_core.ui.pickers import stored_records
from diag_core.ui.widgets import choose, choose_several

_ORIGINS = {False: "Real", True: "Simulated"}


def select_records() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labelled records that pass the user's filters, and the conditions that all of them have.

    Real and simulated records are never mixed.
    """
    records = stored_records().query("label != ''")
    if records.empty:
        nothing_yet("No record has a label yet.", "Records", "Label the records")
    if records["simulated"].nunique() > 1:
        origin = choose(
            "Records", list(_ORIGINS), key="simulated", describe=_ORIGINS.__getitem__, buttons=True
        )
        records = records[records["simulated"] == origin]
    conditions = workspace().conditions().loc[records.index]
    filters = pd.concat([records[["label", "rig"]], conditions], axis=1)
    kept = pd.Series(True, records.index)
    with st.container(horizontal=True):
        for name, column in filters.items():
            if column.nunique() > 1:
                values = choose_several(
                    plain(str(name).capitalize()), list(column.unique()), key=f"only_{name}", placeholder="All",
                    describe=lambda value: value or "(none)",
                )  # fmt: skip
                kept &= column.isin(values or column)
    records = records[kept]
    with st.expander(_summary(records)):
        shown = pd.concat([records[["name", "label", "acquisition", "duration_s"]], conditions[kept]], axis=1)
        st.caption("Tick records to use only those.")
        ticked = st.dataframe(shown, hide_index=True, on_select="rerun").selection.rows
    if ticked:
        records = records.iloc[ticked]
        st.caption(f"Ticked: {_summary(records)}")
    conditions = conditions.loc[records.index]
    return records, conditions.loc[:, (conditions != "").all()]


def _summary(records: pd.DataFrame) -> str:
    return (
        f"{len(records)} {'simulated ' if records['simulated'].any() else ''}records: "
        f"{records['label'].nunique()} classes, {records['acquisition'].nunique()} acquisitions, "
        f"{records['duration_s'].sum():.0f} s"
    )

"""Before against after on the Campaign page: records chosen one by one, or by a label or condition."""

from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from diag_core.campaign import wording
from diag_core.campaign.comparison import Comparison, compare_measured, with_traces
from diag_core.campaign.settings import value_text
from diag_core.datasets import is_healthy
from diag_core.errors import MissingSettingError
from diag_core.plots.comparison import differences_figure, traces_figure
from diag_core.reports import html_report
from diag_core.reports.campaign import comparison_sections, comparison_table
from diag_core.reports.html import Sections
from diag_core.ui.campaign.frame import Campaign, category_columns
from diag_core.ui.pickers import record_names
from diag_core.ui.widgets import answer, chart, chart_with_data, choose, choose_several, notes, table


def compare_view(campaign: Campaign, controls: DeltaGenerator) -> Sections:
    with controls:
        before, after = _pick_sides(campaign)
    if not before or not after or set(before) & set(after):
        raise MissingSettingError("a comparison needs different records on each side", "Choose them above")
    comparison = _compared(campaign.key, before, after, campaign)
    answer(wording.describe_comparison(comparison), simulated=comparison.simulated)
    chart(differences_figure(comparison), "differences")
    notes(wording.comparison_notes(comparison))
    if traces := traces_figure(comparison):
        chart_with_data(traces, "before-and-after")
    rows = comparison_table(comparison)
    numbers = {name: st.column_config.NumberColumn(format="%.4g") for name in rows.select_dtypes(float)}
    table(rows, "differences", column_config=numbers, placeholder="–")
    st.download_button(
        "Download the comparison's report",
        lambda: html_report("Comparison", comparison_sections(comparison), simulated=comparison.simulated),
        "comparison.html", "text/html", icon=":material/description:", on_click="ignore",
    )  # fmt: skip
    return []


@st.cache_resource(max_entries=4, show_spinner="Comparing")
def _compared(key: str, before: Sequence[str], after: Sequence[str], _campaign: Campaign) -> Comparison:
    old, new = ([_campaign.measured[record_id] for record_id in side] for side in (before, after))
    return with_traces(compare_measured(old, new))


def _pick_sides(campaign: Campaign) -> tuple[list[str], list[str]]:
    """The ids of each side. By default the healthy label against the first other."""
    rows = campaign.rows
    columns = [name for name in category_columns(rows) if name != "cylinder" and rows[name].nunique() > 1]
    column = choose(
        "Choose by",
        [None, *columns],
        key="by",
        default="label",
        describe=lambda name: wording.heading(name) if name else "Record",
        width=170,
    )
    if column is None:
        names = record_names(campaign.records.loc[rows.index.unique()])
        describe, options = names.__getitem__, list(names)
    else:
        describe, options = value_text, rows[column].dropna().drop_duplicates().tolist()
        options.sort(key=lambda value: not is_healthy(str(value)))
    before, after = (
        choose_several(
            side.capitalize(), options, key=side, default=options[at : at + 1], describe=describe, width=300
        )
        for at, side in enumerate(("before", "after"))
    )
    if column is None:
        return before, after
    return list(rows.index[rows[column].isin(before)].unique()), list(
        rows.index[rows[column].isin(after)].unique()
    )

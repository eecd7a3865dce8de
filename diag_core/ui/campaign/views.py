"""The campaign as a table, a plot, a fitted sweep and a map. Each view returns what it adds to the report."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from diag_core.campaign import settings, wording
from diag_core.campaign.operating_map import operating_map
from diag_core.campaign.sweep import Goal, fit_groups
from diag_core.campaign.table import condition_columns, drawn_columns, indicator_columns
from diag_core.errors import MissingSettingError
from diag_core.plots.campaign import MANY_POINTS, map_figure, scatter_figure, sweep_figure
from diag_core.reports.campaign import sweep_blocks
from diag_core.reports.html import Sections
from diag_core.ui.campaign.frame import Campaign, category_columns, clickable_chart, record_link
from diag_core.ui.widgets import answer, choose, choose_position, notes

PAGE_ROWS = 500
ALL_SHOWN = "All records"
GOALS: dict[Goal | None, str] = {None: "Automatic", "max": "Maximum", "min": "Minimum"}
CLICK = "Click a point to open its record."


def table_view(campaign: Campaign, controls: DeltaGenerator) -> Sections:
    rows = campaign.rows
    answer(wording.describe_table(rows), simulated=rows["simulated"].any())
    conditions = condition_columns(rows)
    first = [name for name in conditions if settings.is_setting(name)]
    columns = [
        "file",
        "cylinder",
        "label",
        "reason",
        *first,
        *indicator_columns(rows),
        *conditions,
        "cycles",
        "tdc",
    ]
    start = 0
    if len(rows) > PAGE_ROWS:
        with controls:
            start = PAGE_ROWS * choose_position("Page", -(-len(rows) // PAGE_ROWS), key="page", width=150)
    shown = rows.iloc[start : start + PAGE_ROWS][list(dict.fromkeys(columns))].dropna(
        axis="columns", how="all"
    )
    headings = {
        name: st.column_config.NumberColumn(wording.heading(name), help=name, format="%.5g")
        if name in indicator_columns(shown)
        else st.column_config.Column(wording.heading(name), pinned=name == "file")
        for name in shown
    }
    ticked = st.dataframe(
        shown, hide_index=True, column_config=headings, on_select="rerun", placeholder="–",
        height=min(38 + 35 * len(shown), 560),
    ).selection.rows  # fmt: skip
    _offer_ticked(campaign, list(shown.index[ticked].unique()))
    notes(wording.table_notes(rows))
    return []


def _offer_ticked(campaign: Campaign, ids: Sequence[str]) -> None:
    if not ids:
        st.caption("Tick rows to open or overlay their records.")
        return
    target, query = record_link(campaign, ids[0])
    overlaid = {"with": ids[1:]} | ({"view": "compare"} if "Cycle" in target else {}) if ids[1:] else {}
    label = f"Overlay these {len(ids)} records" if overlaid else "Open this record"
    st.page_link(target, label=label, icon=":material/arrow_forward:", query_params={**query, **overlaid})


def plot_view(campaign: Campaign, controls: DeltaGenerator) -> Sections:
    rows, numbers = campaign.rows, _numbers(campaign)
    anything = list(dict.fromkeys([*numbers, *category_columns(campaign.table), "file"]))
    with controls:
        y = _pick("Plot", anything, "y", settings.first_of(settings.RESULTS, numbers))
        x = _pick("Against", anything, "x", settings.swept_column(rows, campaign.table))
        group = _pick_group(rows, "label" if 1 < rows["label"].nunique() <= settings.MAX_GROUPS else None)
    drawn = drawn_columns(rows, x, y, group)
    if drawn.empty:
        raise MissingSettingError("no record has both of these", "Choose other columns, or other records")
    answer(f"{wording.heading(y)} against {wording.heading(x)}.", simulated=rows["simulated"].any())
    figure = scatter_figure(drawn, x, y, group)
    clickable_chart(campaign, figure, "campaign-plot", drawn)
    bars = "Bars are the 95% intervals of the means over each record's cycles."
    notes(
        [f"{bars if len(drawn) < MANY_POINTS else 'Filter to fewer points to see their intervals.'} {CLICK}"]
    )
    return [("Plot", [figure])]


def sweep_view(campaign: Campaign, controls: DeltaGenerator) -> Sections:
    rows, numbers = campaign.rows, _numbers(campaign)
    with controls:
        if marked := {name: rows[mask] for name, mask in settings.marked_sweeps(rows).items()}:
            swept = {name: settings.swept_column(own, rows) for name, own in marked.items()}
            spark = next((name for name, column in swept.items() if column == "spark_deg"), None)
            chosen = choose("Sweep", [*marked, ALL_SHOWN], key="sweep", default=spark, width=190)
            rows = marked.get(chosen, rows)
        y = _pick("Fit", numbers, "y", settings.first_of(settings.RESULTS, numbers))
        # Each marked sweep remembers its own setting.
        x = _pick(
            "Against", numbers, f"x-{chosen}" if marked else "x", settings.swept_column(rows, campaign.table)
        )
        group = _pick_group(rows, None, key="each")
        goal = choose("Optimum", list(GOALS), key="goal", describe=GOALS.__getitem__, width=140)
    sweeps = fit_groups(rows, x, y, group, goal)
    for name, sweep in sweeps.items():
        answer(f"{name}: " * bool(name) + wording.describe_sweep(sweep), simulated=rows["simulated"].any())
    drawn = drawn_columns(pd.concat([sweep.rows for sweep in sweeps.values()]), x, y, group)
    clickable_chart(campaign, sweep_figure(sweeps), "campaign-sweep", drawn)
    notes([*dict.fromkeys(note for sweep in sweeps.values() for note in wording.sweep_notes(sweep)), CLICK])
    return [("Sweep", sweep_blocks(sweeps))]


def map_view(campaign: Campaign, controls: DeltaGenerator) -> Sections:
    rows, numbers = campaign.rows, _numbers(campaign)
    load = settings.first_of(settings.LOADS, numbers)
    with controls:
        z = _pick("Map", numbers, "z", settings.first_of([n for n in settings.MAPPED if n != load], numbers))
        x = _pick("Speed axis", numbers, "speed", settings.first_of(("mean_rpm", "rpm"), numbers))
        y = _pick("Load axis", numbers, "load", load)
    found = operating_map(rows, x, y, z)
    answer(wording.describe_map(found), simulated=rows["simulated"].any())
    figure = map_figure(found)
    clickable_chart(campaign, figure, "campaign-map", drawn_columns(found.rows, x, y, None, z))
    notes([f"{wording.map_note(found)} {CLICK}"])
    return [("Map", [wording.describe_map(found), figure, wording.map_note(found)])]


def _numbers(campaign: Campaign) -> list[str]:
    if not indicator_columns(campaign.rows):
        raise MissingSettingError("none of these records could be measured", "The table gives the reasons")
    return settings.numeric_columns(campaign.rows)


def _pick(label: str, columns: Sequence[str], key: str, default: str) -> str:
    return choose(label, columns, key=key, default=default, describe=wording.heading, width=250)


def _pick_group(rows: pd.DataFrame, default: str | None, key: str = "group") -> str | None:
    return choose(
        "Group by",
        [None, *category_columns(rows)],
        key=key,
        default=default,
        describe=lambda name: wording.heading(name) if name else "Nothing",
        width=170,
    )

"""What the Campaign page's views share: the workspace's table, the job that fills it, filters and exports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from diag_core.cache import cache_key
from diag_core.campaign import MeasuredRecord, ReadingStore, cycle_table, kept_readings, record_table, wording
from diag_core.campaign.settings import numeric_columns, value_text, where
from diag_core.campaign.store import versions
from diag_core.campaign.table import condition_columns, indicator_columns
from diag_core.jobs.tasks import measure_queue, measure_task
from diag_core.reports import html_report
from diag_core.reports.campaign import campaign_sections
from diag_core.reports.html import Sections
from diag_core.reports.tables import TABLE_FORMATS
from diag_core.ui.job_panel import job_panel
from diag_core.ui.page import plain, workspace
from diag_core.ui.widgets import chart, choose, choose_number, choose_several, download
from diag_core.words import count

FORMATS = {".xlsx": "Excel", ".csv": "CSV", ".parquet": "Parquet"}
MAX_CHOICES = 40
"""A column with more numbers than this is filtered by a range."""
_ANY_NUMBER = (-1e300, 1e300)


@dataclass(frozen=True, eq=False)
class Campaign:
    """The workspace's records that have been measured."""

    records: pd.DataFrame
    """`Workspace.records`."""
    measured: Mapping[str, MeasuredRecord]
    """By id."""
    table: pd.DataFrame
    """Indexed by id. It is shared between sessions, so do not change it."""
    rows: pd.DataFrame
    """Those that pass the user's filters."""
    key: str
    """Changes whenever ``table`` does."""


def load_campaign(records: pd.DataFrame) -> Campaign:
    """The kept readings of ``records``. A job is started for those that have none, and the page ends if none has."""
    store = ReadingStore.in_workspace(workspace().folder)
    key = cache_key([workspace().state(), store.revision(), len(records)])
    measured, table, waiting = _kept(key, list(records.index), store)
    _keep_measuring(waiting)
    if table is None:
        st.stop()
    return Campaign(records, measured, table, table, key)


@st.cache_resource(max_entries=2, show_spinner="Opening the results")
def _kept(
    key: str, _ids: Sequence[str], _store: ReadingStore
) -> tuple[dict[str, MeasuredRecord], pd.DataFrame | None, list[str]]:
    """The measured records by id, their table, and the version of each record that is still to be measured."""
    entries = workspace().entries(_ids)
    current = versions(entries)
    kept = {at: one for at, one in zip(_ids, _store.load(entries, current), strict=True) if one}
    waiting = [version for at, version in zip(_ids, current, strict=True) if at not in kept]
    return kept, record_table(list(kept.values()), list(kept)) if kept else None, waiting


def _keep_measuring(waiting: Sequence[str]) -> None:
    """Start the job unasked, but only once for the same records, so that a cancelled one stays cancelled."""
    queue = measure_queue(workspace())
    jobs = queue.jobs()
    stopped = [job for job in jobs if job.state in ("failed", "cancelled")]
    if waiting and not any(job.active for job in jobs):
        remaining = count(len(waiting), "record")
        untried = not (stopped or set(waiting) <= st.session_state.get("campaign:tried", set()))
        if untried or st.button(f"Measure the remaining {remaining}", type="primary"):
            st.session_state["campaign:tried"] = set(waiting)
            for job in jobs:
                queue.dismiss(job.id)
            queue.submit(f"Measuring {remaining}", measure_task)
            st.rerun()
    with st.container():
        job_panel(queue, lambda job: None, ended=1 if stopped and waiting else 0)


def category_columns(table: pd.DataFrame) -> list[str]:
    """The label, the cylinder and the conditions, where they differ between rows."""
    return [name for name in ("label", "cylinder", *condition_columns(table)) if _varies(table[name])]


def _varies(column: pd.Series) -> bool:
    return column.nunique(dropna=False) > 1


def filtered(campaign: Campaign) -> Campaign:
    """``campaign`` with the rows that pass the filters, which are drawn here."""
    table = rows = campaign.table
    if _varies(table["simulated"]):  # real and simulated records never share a figure
        origins = {False: "Real", True: "Simulated"}
        chosen = choose("Records", list(origins), key="simulated", describe=origins.__getitem__, buttons=True)
        rows = rows[rows["simulated"] == chosen]
    columns = [*category_columns(table), *indicator_columns(table)]
    for name in choose_several(
        "Filter by", columns, key="filter", describe=wording.heading, placeholder="Nothing", width=260
    ):
        label, values = plain(wording.heading(name)), table[name].dropna().drop_duplicates().sort_values()
        if name in numeric_columns(table) and (
            len(values) > MAX_CHOICES or name not in condition_columns(table)
        ):
            low = choose_number(f"{label} from", _ANY_NUMBER, key=f"from_{name}", format="%g", width=170)
            high = choose_number("to", _ANY_NUMBER, key=f"to_{name}", format="%g", width=120)
            rows = rows if low is None else rows[rows[name] >= low]
            rows = rows if high is None else rows[rows[name] <= high]
        else:
            wanted = choose_several(
                label, values.tolist(), key=f"only_{name}", describe=value_text, placeholder="All", width=200
            )
            rows = where(rows, {name: wanted})
    return replace(campaign, rows=rows)


def record_link(campaign: Campaign, record_id: str) -> tuple[str, dict[str, str]]:
    """The page that shows a record best, and its query."""
    if campaign.measured[record_id].reason:
        name = "Records"
    else:
        name = "Combustion" if "pressure" in campaign.records.at[record_id, "roles"] else "Cycle"
    return f"pages/{name}.py", {"record": record_id}


def clickable_chart(campaign: Campaign, figure: go.Figure, name: str, drawn: pd.DataFrame) -> None:
    """A chart in which a click on a point opens its record, and the download of the rows that are ``drawn``."""
    figure.update_layout(clickmode="event+select", dragmode="zoom")
    clicked = chart(figure, name, on_select="rerun", selection_mode="points").selection.points
    for record_id in (point.get("customdata") for point in clicked):
        if isinstance(record_id, str) and record_id in campaign.measured:
            target, query = record_link(campaign, record_id)
            st.switch_page(target, query_params=query)
    download(drawn, f"{name}-data", "Download the figure's data")


def exports(campaign: Campaign, chosen: Sections) -> None:
    """Downloads of the filtered rows. The report begins with the ``chosen`` figures."""
    rows, store = campaign.rows, ReadingStore.in_workspace(workspace().folder)

    def by_cycle() -> pd.DataFrame:
        entries = [campaign.measured[record_id].entry for record_id in rows.index.unique()]
        return cycle_table(list(filter(None, kept_readings(entries, store, by_cycle=True))), rows)

    def report() -> str:
        return html_report("Campaign", campaign_sections(rows, chosen), simulated=rows["simulated"].any())

    with st.popover("Export", icon=":material/download:"):
        for unit, table in {"record": lambda: rows.reset_index(drop=True), "cycle": by_cycle}.items():
            with st.container(horizontal=True):
                for suffix, title in FORMATS.items():
                    st.download_button(
                        f"{title} by {unit}",
                        lambda table=table, suffix=suffix: TABLE_FORMATS[suffix](table()),  # type: ignore[misc]
                        f"campaign-by-{unit}{suffix}",
                        on_click="ignore",
                    )
        st.download_button("Report", report, "campaign.html", "text/html", on_click="ignore")

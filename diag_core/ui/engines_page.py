"""The parts of the Engines page: the list, one engine's trend, and the forms for its logbook."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from itertools import compress

import pandas as pd
import streamlit as st

from diag_core.cache import cache_key
from diag_core.campaign import MeasuredRecord, ReadingStore
from diag_core.campaign.wording import heading
from diag_core.history import History, Logbook, engine_histories, wording
from diag_core.history.operating_points import DATE, ENGINE, taken_at
from diag_core.history.trend import LEARNING_RECORDS
from diag_core.plots import theme
from diag_core.plots.history import trend_figure
from diag_core.ui.campaign.frame import load_campaign
from diag_core.ui.page import messages, plain, workspace
from diag_core.ui.pickers import record_names
from diag_core.ui.widgets import answer, chart, choose, download, notes, switch, table
from diag_core.workspace import edit_records
from diag_core.workspace.histories import engine_records
from diag_core.workspace.logbooks import edit_logbook, read_logbooks

REFRESH_S = 5
_STATE_STYLES = {
    "alarm": f"background-color: {theme.translucent(theme.RED, 0.35)}",
    "warning": f"background-color: {theme.translucent(theme.ORANGE, 0.25)}",
}


def load_histories(records: pd.DataFrame) -> list[History]:
    """Every engine's history from the kept readings, the worst first. A job measures what has none."""
    ids = [record_id for own in engine_records(workspace()).values() for record_id in own]
    if not ids:
        return []
    campaign, logbooks = load_campaign(records[records.index.isin(ids)]), read_logbooks(workspace().folder)
    return _histories(cache_key([campaign.key, logbooks]), list(campaign.measured.values()), logbooks)


@st.cache_resource(max_entries=4, show_spinner=False)
def _histories(
    key: str, _measured: Sequence[MeasuredRecord], _logbooks: Mapping[str, Logbook]
) -> list[History]:
    return engine_histories(_measured, _logbooks)


def follow_arrivals() -> None:
    """Draw the page again whenever a record has been measured, as by ``watch``."""
    store = ReadingStore.in_workspace(workspace().folder)
    shown = store.revision()

    @st.fragment(run_every=REFRESH_S)
    def check() -> None:
        if store.revision() != shown:
            st.rerun()

    check()


def engine_list(histories: Sequence[History]) -> None:
    answer(wording.describe_engines(histories), simulated=any(one.simulated for one in histories))
    rows = pd.DataFrame(map(wording.engine_row, histories))
    rows = rows.fillna({"worst": "", "since": "", "last": ""})
    rows = rows if rows["simulated"].any() else rows.drop(columns="simulated")
    severity = st.column_config.NumberColumn(help="How far the worst reading has gone: 1 is at its limit.")
    height = min(250, 38 + 35 * len(rows))
    shown = (
        rows.rename(columns=str.capitalize).style.map(_STATE_STYLES.get, subset="State").format(precision=2)
    )
    st.dataframe(shown, hide_index=True, height=height, column_config={"Severity": severity})
    download(rows, "engines")


def pick_engine(histories: Sequence[History]) -> History:
    by_name = {one.engine: one for one in histories}
    name = st.query_params["engine"] = choose("Engine", list(by_name), key="engine", width=220)
    return by_name[name]


def engine_view(histories: Sequence[History]) -> None:
    """The chosen engine: what is wrong, one indicator's trend, and every alarm that it has had."""
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        history = pick_engine(histories)
    answer(wording.describe_history(history), simulated=history.simulated)
    if history.quantities:
        with controls:
            indicator, cylinder = _pick_quantity(history)
            departure = switch(
                "From healthy", key="departure", help="Less what is healthy at that speed and load."
            )
            _note_form(history)
            _limits_form(history, indicator, cylinder)
        trend = history.trend(indicator, cylinder)
        chart(trend_figure(trend, history.logbook.notes, departure=departure), "trend")
        download(trend, "trend", "Download the trend")
    notes(wording.history_notes(history))
    if rows := wording.alarm_rows(history):
        alarms = pd.DataFrame(rows).assign(**{"simulated": True} if history.simulated else {})
        table(alarms.rename(columns=str.capitalize), "alarms", height=min(300, 38 + 35 * len(rows)))


def _pick_quantity(history: History) -> tuple[str, int | None]:
    keys = list(dict.fromkeys(key for key, _ in history.quantities))
    worst = history.quantities[history.column()][0]
    indicator = choose("Indicator", keys, key="indicator", default=worst, describe=heading, width=330)
    cylinders = [cylinder for key, cylinder in history.quantities if key == indicator]
    cylinder = history.quantities[history.column(indicator)][1]
    if len(cylinders) > 1:
        cylinder = choose("Cylinder", cylinders, key="cylinder", default=cylinder, width=90)
    return indicator, cylinder


def _save(history: History, change: Callable[[Logbook], Logbook]) -> None:
    with messages():
        edit_logbook(workspace(), history.engine, change)
        st.rerun()


def _note_form(history: History) -> None:
    with st.popover("Notes", icon=":material/edit_note:"):
        with st.form("note", border=False):
            day = st.date_input("Done on", date.today(), date(1950, 1, 1), format="YYYY-MM-DD")
            text = st.text_input("What was done", placeholder="Valves adjusted")
            relearn = st.checkbox(
                "Learn the limits again from this day", help="After an overhaul or a new sensor."
            )
            if st.form_submit_button("Add the note"):
                _save(history, lambda logbook: logbook.with_note(day, text, relearn=relearn))
        for note in history.logbook.notes:
            with st.container(horizontal=True, vertical_alignment="center"):
                if st.button("Remove", key=f"note:{note!r}"):
                    _save(history, partial(Logbook.without_note, day=note.day, text=note.text))
                st.caption(plain(f"{note.day}: {note.text}{' (limits learnt again)' * note.relearn}"))


def _limits_form(history: History, indicator: str, cylinder: int | None) -> None:
    logbook = history.logbook
    with st.popover("Limits", icon=":material/rule:"):
        with st.form(f"period:{history.engine}", border=False):
            learnt = list(compress(history.times, history.learnt_from))[:LEARNING_RECORDS] or list(
                history.times
            )
            start = logbook.healthy or (learnt[0].date(), learnt[-1].date())
            with st.container(horizontal=True):
                first = st.date_input(
                    "Healthy from", start[0], date(1950, 1, 1), format="YYYY-MM-DD", width=150
                )
                last = st.date_input(
                    "Healthy until", start[1], date(1950, 1, 1), format="YYYY-MM-DD", width=150
                )
            with st.container(horizontal=True):
                if st.form_submit_button("Learn from this period"):
                    _save(history, lambda logbook: logbook.with_healthy_period(first, last))
                if st.form_submit_button("Learn from the first records", disabled=not logbook.healthy):
                    _save(history, lambda logbook: logbook.with_healthy_period(None))
        with st.form(f"limit:{history.engine}:{indicator}", border=False):
            st.markdown(plain(f"Or type the limits of {heading(indicator)}:"))
            with st.container(horizontal=True):
                low = st.number_input("Lower limit", value=None, format="%g", width=150)
                high = st.number_input("Upper limit", value=None, format="%g", width=150)
            only = cylinder if cylinder and st.checkbox(f"For cylinder {cylinder} only") else None
            if st.form_submit_button("Save the limits"):
                _save(history, lambda logbook: logbook.with_limit(indicator, low, high, only))
        for limit in logbook.limits:
            with st.container(horizontal=True, vertical_alignment="center"):
                if st.button("Remove", key=f"limit:{limit!r}"):
                    _save(
                        history,
                        partial(Logbook.with_limit, indicator=limit.indicator, cylinder=limit.cylinder),
                    )
                st.caption(plain(wording.describe_limit(limit)))


def assign_records(records: pd.DataFrame, *, expanded: bool) -> None:
    """Give an engine and a date to the records that lack either."""
    entries = dict(zip(records.index, workspace().entries(records.index), strict=True))
    lacking = [
        key for key, entry in entries.items() if not (entry.conditions.get(ENGINE) and taken_at(entry))
    ]
    if not lacking:
        return
    title = f"{len(lacking):,} record{' lacks' if len(lacking) == 1 else 's lack'} an engine or a date"
    with st.expander(title, expanded=expanded), st.form("assign", border=False):
        names = record_names(records)
        chosen = st.multiselect("Records", lacking, format_func=names.__getitem__, placeholder="All of them")
        with st.container(horizontal=True):
            engine = st.text_input("Their engine", placeholder="Truck 7", width=240)
            day = st.date_input(
                "Recorded on", date.today(), date(1950, 1, 1), format="YYYY-MM-DD", width=160,
                help="For those that have no date, as a condition or in their name.",
            )  # fmt: skip
        if st.form_submit_button("Add to the engine's history", type="primary"):
            if not (engine.strip() or all(entries[key].conditions.get(ENGINE) for key in chosen or lacking)):
                st.error("Name the engine.")
                return
            changes = {
                key: {ENGINE: entries[key].conditions.get(ENGINE) or engine}
                | ({} if taken_at(entries[key]) else {DATE: day.isoformat()})
                for key in chosen or lacking
            }
            edit_records(workspace(), changes)
            st.rerun()

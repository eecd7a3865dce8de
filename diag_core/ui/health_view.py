"""The health check on the Diagnose page."""

from collections.abc import Mapping, Sequence

import pandas as pd
import streamlit as st

from diag_core.cache import cache_key
from diag_core.errors import CrankscopeError
from diag_core.health import Health, check_health, wording
from diag_core.health.wording import Checked
from diag_core.plots.health import health_figure
from diag_core.reports.health import health_sections, health_table, health_title
from diag_core.reports.html import html_report
from diag_core.ui.job_panel import progress_bar
from diag_core.ui.page import SHOWN_RECORD, plain, workspace
from diag_core.ui.widgets import answer, chart_with_data, choose_in_detail, download_name, notes, table


def health_view(ids: Sequence[str]) -> None:
    """The health of stored records: a table if there are several, one of them in detail, and the report."""
    found = _checked(ids)
    batch = list(found.values())
    _record_view(found[_batch_view(found) if len(found) > 1 else ids[0]])
    simulated = any(one.simulated for one in batch)
    st.download_button(
        "Download the report",
        lambda: html_report(health_title(batch), health_sections(batch), simulated=simulated),
        download_name("health.html") if len(batch) == 1 else "health.html",
        "text/html",
        icon=":material/description:",
        on_click="ignore",
    )


def _checked(ids: Sequence[str]) -> dict[str, Checked]:
    found = {}
    with progress_bar() as progress:
        for done, (record_id, entry) in enumerate(zip(ids, workspace().entries(ids), strict=True)):
            progress(done / len(ids), f"Checking {entry.name}")
            key = cache_key([str(workspace().folder), record_id, entry.name, entry.rig, entry.conditions])
            found[record_id] = _check(key, record_id, entry.name)
    return found


@st.cache_resource(max_entries=400, show_spinner=False)
def _check(key: str, record_id: str, name: str) -> Checked:
    try:
        return Checked(name, check_health(workspace().open_record(record_id)))
    except CrankscopeError as error:
        return Checked(
            name, refusal=CrankscopeError(error.cause, error.remedy)
        )  # keeps no traceback's arrays


def _batch_view(found: Mapping[str, Checked]) -> str:
    """Returns the id of the record to look at, by default the first with a finding."""
    batch = list(found.values())
    answer(wording.batch_headline(batch), simulated=any(one.simulated for one in batch))
    table(health_table(batch), "health", height=min(300, 38 + 35 * len(batch)))
    suspect = next((key for key, one in found.items() if one.health and one.health.findings), None)
    return choose_in_detail({key: one.file for key, one in found.items()}, suspect)


def _record_view(checked: Checked) -> None:
    st.session_state[SHOWN_RECORD] = checked.file
    if (health := checked.health) is None:
        st.warning(plain(f"{checked.file}: {wording.headline(checked)}"), icon=":material/block:")
        return
    answer(wording.headline(checked), simulated=checked.simulated)
    for finding in health.findings:
        st.warning(plain(finding.message), icon=":material/build:")
    st.markdown(plain(wording.engine_sentence(health)))
    notes(wording.health_notes(health))
    _checks_view(health)
    if rows := wording.indicator_rows(health):
        table(pd.DataFrame(rows), "indicators")
        st.caption(plain(wording.ORDINARY_CREDIT))
    notes(wording.skipped_sentences(health))


def _checks_view(health: Health) -> None:
    """Each check with its pictures. Those that found something come first, and open."""
    outcomes = sorted(health.outcomes.items(), key=lambda item: not item[1].findings)
    for place, (check, outcome) in enumerate(outcomes):
        icon = ":material/warning:" if outcome.findings else ":material/remove:"
        label = f"**{check.title}.** {plain(outcome.summary)}"
        with st.expander(label, expanded=bool(outcome.findings) or not place, icon=icon):
            columns = st.columns(max(len(outcome.pictures), 1))
            for number, (column, picture) in enumerate(zip(columns, outcome.pictures, strict=False), 1):
                with column:
                    chart_with_data(health_figure(picture, health), f"{check.kinds[0]}-{place + 1}-{number}")

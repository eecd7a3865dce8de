"""The parts of the Combustion page."""

from typing import NoReturn

import pandas as pd
import streamlit as st

from diag_core.errors import CrankscopeError
from diag_core.plots.combustion import burn_figure, by_cycle_figure, pv_figure, tdc_figure
from diag_core.records import Record
from diag_core.reports import html_report
from diag_core.reports.combustion import combustion_sections, combustion_title
from diag_core.signals.combustion import (
    PEGGINGS,
    Combustion,
    CombustionSettings,
    Tdc,
    analyse_combustion,
    describe_combustion,
    describe_tdc,
    find_tdc,
    summary_rows,
    tdc_rows,
)
from diag_core.signals.combustion.settings import GAMMA_LIMITS, INTAKE_LIMITS_BAR
from diag_core.ui.job_panel import progress_bar
from diag_core.ui.page import plain, workspace
from diag_core.ui.pickers import aligned, record_key
from diag_core.ui.widgets import (
    answer,
    chart_with_data,
    choose,
    choose_number,
    choose_position,
    download,
    notes,
    switch,
    table,
)
from diag_core.workspace import replace_rig

PEGGING_NAMES = {
    "auto": "Automatic",
    "polytropic": "Fit the compression stroke",
    "intake": "A known intake pressure",
    "none": "None: the pressure is absolute",
}
KNOCK_LIMITS_HZ = (500.0, 100_000.0)


def choose_settings() -> CombustionSettings:
    with st.popover("Method", icon=":material/tune:"):
        pegging = choose("Pegging", PEGGINGS, key="pegging", describe=PEGGING_NAMES.__getitem__)
        intake_bar = choose_number(
            "Intake pressure (bar, absolute)", INTAKE_LIMITS_BAR, key="intake", default=1.0, step=0.05,
            disabled=pegging not in ("auto", "intake"),
        )  # fmt: skip
        gamma = choose_number("Gamma", GAMMA_LIMITS, key="gamma", step=0.01, placeholder="As measured")
        low_hz, high_hz = (
            choose_number(
                f"Knock band {end} (Hz)", KNOCK_LIMITS_HZ, key=f"knock-{end}", step=500.0, format="%.0f",
                placeholder="From the bore", help="Give both ends.",
            )
            for end in ("from", "to")
        )  # fmt: skip
    return CombustionSettings(
        pegging, intake_bar or 1.0, gamma, (low_hz, high_hz) if low_hz and high_hz else None
    )


def analysed(record_id: str, settings: CombustionSettings) -> Combustion:
    """A stored record's combustion. With a rig that allows none, the page ends by saying why."""
    try:
        cycles = aligned(record_id)
        known = st.session_state.get("combustion")
        if not known or known[0] != settings or known[1].cycles is not cycles:
            with progress_bar() as progress:
                known = st.session_state["combustion"] = (
                    settings,
                    analyse_combustion(cycles, settings, progress),
                )
    except CrankscopeError as error:
        _refuse(record_id, error)
    return known[1]


def choose_cycle(combustion: Combustion) -> int | None:
    """One cycle, or None for the mean."""
    count = max(map(len, combustion.cylinders))
    if count > 1 and switch("One cycle", key="single"):
        return choose_position("Cycle", count, key="cycle", width=150)
    return None


def show_combustion(record_id: str, combustion: Combustion, view: str, cycle: int | None) -> None:
    simulated = combustion.cycles.record.simulated
    answer(describe_combustion(combustion), simulated=simulated)
    notes(combustion.notes)
    if any(finding.severity == "setup" for finding in combustion.findings):
        _link_to_rig(record_id)
    if view == "burn":
        chart_with_data(burn_figure(combustion, cycle), "burn")
    elif view == "pv":
        _show_loops(combustion, cycle)
    else:
        chart_with_data(by_cycle_figure(combustion), "cycle-by-cycle")
    if view == "cycles":
        table(combustion.to_frame().round(3), "combustion-by-cycle")
    else:
        st.caption("Means over the cycles. Angles are each cylinder's own.")
        table(pd.DataFrame(summary_rows(combustion)), "combustion-summary", height="content", width="content")
        download(combustion.to_frame, "combustion-by-cycle", "Download every cycle")
    st.download_button(
        "Download the report",
        lambda: html_report(combustion_title(combustion), combustion_sections(combustion), simulated=simulated),
        "combustion.html", "text/html", icon=":material/description:", on_click="ignore",
    )  # fmt: skip


def show_tdc(record_id: str, records: pd.DataFrame) -> None:
    """TDC from this record, and a button that applies it to every record of its rig."""
    record, rig_name = workspace().open_record(record_id), str(records.loc[record_id, "rig"])
    try:
        tdc = _tdc(record_key(record_id, record), record)
    except CrankscopeError as error:
        st.caption("TDC is found from the pressure in a cylinder that does not fire.")
        st.warning(plain(error))
        return
    answer(describe_tdc(tdc), simulated=record.simulated)
    notes(tdc.notes)
    chart_with_data(tdc_figure(tdc, simulated=record.simulated), "tdc")
    table(pd.DataFrame(tdc_rows(tdc)), "tdc", width="content")
    if tdc.changes_rig:
        users = int((records["rig"] == rig_name).sum())
        st.caption(
            plain(f"Nothing changes until you apply it. Records that use the rig '{rig_name}': {users}.")
        )
        label = plain(f"Set {tdc.key} to {tdc.new_deg:g} in this rig")
        if st.button(label, type="secondary" if tdc.confirms_rig else "primary"):
            with progress_bar() as progress:
                replace_rig(workspace(), rig_name, tdc.rig, progress)
            st.rerun()


@st.cache_resource(max_entries=8, show_spinner="Finding TDC")
def _tdc(key: str, _record: Record) -> Tdc:
    return find_tdc(_record)


def _show_loops(combustion: Combustion, cycle: int | None) -> None:
    if all(result.mean.volume_l is None for result in combustion.cylinders):
        st.info("A p-V diagram needs the TDC, the engine's geometry and pressure in a known unit.")
        return
    linear, logarithmic = st.columns(2)
    with linear:
        chart_with_data(pv_figure(combustion, cycle), "p-v")
    with logarithmic:
        chart_with_data(pv_figure(combustion, cycle, logarithmic=True), "log-p-log-v")


def _link_to_rig(record_id: str) -> None:
    st.page_link(
        "pages/Records.py", label="Edit this record's rig", icon=":material/arrow_forward:",
        query_params={"record": record_id},
    )  # fmt: skip


def _refuse(record_id: str, error: CrankscopeError) -> NoReturn:
    st.warning(plain(error))
    _link_to_rig(record_id)
    st.stop()

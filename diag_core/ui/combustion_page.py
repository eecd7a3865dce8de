"""The Combustion page's views of a record, alone or under others."""

from collections.abc import Sequence
from typing import NoReturn

import pandas as pd
import streamlit as st

from diag_core.errors import CrankscopeError
from diag_core.plots.combustion import burn_figure, by_cycle_figure, pv_figure
from diag_core.reports import html_report
from diag_core.reports.combustion import combustion_sections, combustion_title
from diag_core.signals.combustion import (
    PEGGINGS,
    Combustion,
    CombustionSettings,
    analyse_combustion,
    describe_basis,
    describe_combustion,
    summary_rows,
)
from diag_core.signals.combustion.settings import GAMMA_LIMITS, INTAKE_LIMITS_BAR, KNOCK_THRESHOLD_LIMITS_BAR
from diag_core.ui.job_panel import progress_bar
from diag_core.ui.page import messages, plain
from diag_core.ui.pickers import aligned, record_names
from diag_core.ui.widgets import (
    answer,
    chart_with_data,
    choose,
    choose_number,
    choose_position,
    choose_several,
    download,
    download_name,
    notes,
    switch,
    table,
)
from diag_core.ui.zoom import stepped_chart

MOST_OVERLAID = 7
LABEL_WIDTH_PX = 300
"""Wide enough for the longest name of a figure with its unit."""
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
            "Intake pressure (bar, absolute)", INTAKE_LIMITS_BAR, key="intake", step=0.05,
            placeholder="The record's intake_bar, or 1",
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
        threshold_bar = choose_number(
            "Knock threshold (bar)", KNOCK_THRESHOLD_LIMITS_BAR, key="knock-threshold", step=0.1,
            placeholder="0.5, or 4 times the noise",
        )  # fmt: skip
    band_hz = (low_hz, high_hz) if low_hz and high_hz else None
    return CombustionSettings(pegging, intake_bar, gamma, band_hz, threshold_bar)


def choose_overlaid(records: pd.DataFrame, record_id: str) -> list[str]:
    """The ids of other records to draw over this one."""
    names = record_names(records)
    return choose_several(
        "Overlay", [other for other in names if other != record_id], key="with", describe=names.__getitem__,
        max_selections=MOST_OVERLAID, placeholder="Other records", width=400,
    )  # fmt: skip


def analysed(record_id: str, settings: CombustionSettings) -> Combustion:
    """A stored record's combustion. With a rig that allows none, the page ends by saying why."""
    try:
        return _combustion(record_id, settings)
    except CrankscopeError as error:
        _refuse(record_id, error)


def overlaid(ids: Sequence[str], combustion: Combustion, settings: CombustionSettings) -> list[Combustion]:
    """The combustion of the records that can share ``combustion``'s axes. Each other one gets a message."""
    found = []
    for record_id in ids:
        with messages():
            other = _combustion(record_id, settings)
            combustion.check_comparable(other)
            found.append(other)
    return found


def _combustion(record_id: str, settings: CombustionSettings) -> Combustion:
    """Analysed again only when the settings or the alignment change. The last few are kept."""
    cycles, kept = aligned(record_id), st.session_state.setdefault("combustion", {})
    known = kept.pop(record_id, None)
    if not known or known[0] != settings or known[1].cycles is not cycles:
        with progress_bar() as progress:
            known = settings, analyse_combustion(cycles, settings, progress)
    kept[record_id] = known
    if len(kept) > MOST_OVERLAID + 1:
        del kept[next(iter(kept))]
    return known[1]


def choose_cycle(combustion: Combustion) -> int | None:
    """One cycle, or None for the mean."""
    count = max(map(len, combustion.cylinders))
    if count > 1 and switch("One cycle", key="single"):
        return choose_position("Cycle", count, key="cycle", width=150)
    return None


def show_combustion(
    record_id: str,
    rig_name: str,
    combustion: Combustion,
    others: Sequence[Combustion],
    view: str,
    cycle: int | None,
) -> None:
    simulated = combustion.cycles.record.simulated
    answer(describe_combustion(combustion, cycle), simulated=simulated)
    notes([describe_basis(combustion, rig_name), *combustion.notes])
    bases = {other.cycles.record.name: describe_basis(other) for other in others}
    notes(f"{name}. {basis}" for name, basis in bases.items() if basis != describe_basis(combustion))
    if any(finding.severity == "setup" for finding in combustion.findings):
        _link_to_rig(record_id)
    if view == "burn":
        (chart_with_data if cycle is None else stepped_chart)(burn_figure(combustion, cycle, others), "burn")
    elif view == "pv":
        _show_loops(combustion, others, cycle)
    else:
        chart_with_data(by_cycle_figure(combustion, others), "cycle-by-cycle")
    if view == "cycles":
        table(combustion.to_frame().round(3), "combustion-by-cycle")
    else:
        st.caption(
            f"{'Means over the cycles' if cycle is None else 'This cycle'}. Angles are each cylinder's own."
        )
        table(
            pd.DataFrame(summary_rows(combustion, cycle, others)), "combustion-summary", height="content",
            width="content", column_config={"Quantity": st.column_config.Column(width=LABEL_WIDTH_PX, pinned=True)},
        )  # fmt: skip
        download(combustion.to_frame, "combustion-by-cycle", "Download every cycle")
    st.download_button(
        "Download the report",
        lambda: html_report(
            combustion_title(combustion), combustion_sections(combustion, rig_name), simulated=simulated
        ),
        download_name("combustion.html"), "text/html", icon=":material/description:", on_click="ignore",
    )  # fmt: skip


def _show_loops(combustion: Combustion, others: Sequence[Combustion], cycle: int | None) -> None:
    if all(result.mean.volume_l is None for result in combustion.cylinders):
        st.info("A p-V diagram needs the TDC, the engine's geometry and pressure in a known unit.")
        return
    linear, logarithmic = st.columns(2)
    with linear:
        chart_with_data(pv_figure(combustion, cycle, others), "p-v")
    with logarithmic:
        chart_with_data(pv_figure(combustion, cycle, others, logarithmic=True), "log-p-log-v")


def _link_to_rig(record_id: str) -> None:
    st.page_link(
        "pages/Records.py", label="Edit this record's rig", icon=":material/arrow_forward:",
        query_params={"record": record_id},
    )  # fmt: skip


def _refuse(record_id: str, error: CrankscopeError) -> NoReturn:
    st.warning(plain(error))
    _link_to_rig(record_id)
    st.stop()

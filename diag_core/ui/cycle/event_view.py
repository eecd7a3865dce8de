"""The events of each cylinder as measured, and how they differ from healthy records'."""

import streamlit as st

from diag_core.datasets.entry import is_healthy, screen_baselines
from diag_core.plots.events import change_figure, envelope_figure
from diag_core.reports import html_report
from diag_core.reports.events import events_sections, events_table, events_title
from diag_core.signals.cycles import Cycles
from diag_core.signals.events import (
    MAX_BASELINES,
    RecordImpacts,
    compare_impacts,
    describe_events,
    detect_impacts,
    event_notes,
    findings,
)
from diag_core.ui.cycle.frame import Selection, most_similar_first, pick_channel
from diag_core.ui.job_panel import progress_bar
from diag_core.ui.page import messages, workspace
from diag_core.ui.pickers import aligned, record_names
from diag_core.ui.widgets import (
    answer,
    chart,
    chart_with_data,
    choose,
    choose_several,
    download_name,
    notes,
    switch,
    table,
)

WHOLE = "Whole cycle"


def measured_events(selection: Selection, cycles: Cycles) -> None:
    kept = st.session_state.setdefault("impacts", {})
    record = _detected(kept, selection.record_id, cycles)
    baselines = {}
    usable, faulty = screen_baselines(workspace().entries(_pick_baselines(selection)))
    for record_id in (entry.path.name for entry in usable):
        with messages():
            baseline = _detected(kept, record_id, aligned(record_id), cycles)
            compare_impacts(record, [baseline])
            baselines[record_id] = baseline
    for record_id in kept.keys() - {selection.record_id, *baselines}:
        del kept[record_id]
    analysis = compare_impacts(record, list(baselines.values())).with_faulty(faulty)

    rows = {row.label: row for row in analysis.events}
    surest = next((row.label for row in findings(analysis)), WHOLE)
    with selection.controls:
        focus = rows.get(choose("Zoom to", [WHOLE, *rows], key="event", default=surest, width=150))
    key = focus.channel if focus else None
    key = key or pick_channel(selection, [sensor.channel for sensor in record.sensors]).key
    answer(describe_events(analysis), simulated=analysis.simulated)
    chart_with_data(envelope_figure(analysis, key, focus), "event-envelopes")
    notes(["Stripes are where events are due, and triangles where they were found in this channel."])
    if baselines:
        chart(change_figure(analysis), "event-changes")
    table(events_table(analysis), "events", height="content", width="content", placeholder="–")
    st.download_button(
        "Download the report",
        lambda: html_report(events_title(analysis), events_sections(analysis), simulated=analysis.simulated),
        download_name("events.html"), "text/html", icon=":material/description:", on_click="ignore",
    )  # fmt: skip
    notes(event_notes(analysis))


def _detected(
    kept: dict[str, tuple[object, RecordImpacts]], record_id: str, cycles: Cycles, like: Cycles | None = None
) -> RecordImpacts:
    """A record's impacts, made again only when its rig or an anchor changes."""
    anchor = like if like and not cycles.absolute else cycles
    version = (cycles.record.name, cycles.record.rig, float(anchor.track.angle_deg[0]))
    if record_id not in kept or kept[record_id][0] != version:
        with progress_bar() as progress:
            kept[record_id] = (version, detect_impacts(cycles, progress, like=like))
    return kept[record_id][1]


def _pick_baselines(selection: Selection) -> list[str]:
    """By default the most similar healthy record of the same rig, from another acquisition if there is one."""
    others, own = most_similar_first(selection), selection.records.loc[selection.record_id]
    if others.empty:
        return []
    healthy = others[others["label"].map(is_healthy) & (others["rig"] == own["rig"])]
    apart = healthy[healthy["acquisition"] != own["acquisition"]]
    default = [*apart.index, *healthy.index][:1]
    with selection.controls:
        if default and not switch("Compare", key="compare", default=True):
            return []
        return choose_several(
            "Healthy baseline",
            list(others.index),
            key="baseline",
            default=default,
            describe=record_names(selection.records).__getitem__,
            max_selections=MAX_BASELINES,
            placeholder="None",
            width=380,
        )

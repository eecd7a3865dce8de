"""One record, seen in crank angle and in time."""

import streamlit as st

from diag_core.ui.cycle import event_view, maps, overlay, time_views, workshop
from diag_core.ui.cycle.frame import Selection, View, in_angle, in_time
from diag_core.ui.page import page, workspace
from diag_core.ui.pickers import pick_record, stored_records
from diag_core.ui.widgets import choose

# A view's name in the URL, its button, and the function that draws it. Only the chosen one runs.
VIEWS: dict[str, tuple[str, View]] = {
    "mean": ("Mean cycle", in_angle(overlay.mean_cycle)),
    "cycle": ("One cycle", in_angle(overlay.one_cycle)),
    "compare": ("Side by side", in_angle(overlay.side_by_side)),
    "events": ("Events", in_angle(event_view.measured_events)),
    "image": ("All cycles", in_angle(maps.all_cycles)),
    "frequency": ("Angle–frequency", in_angle(maps.angle_frequency)),
    "orders": ("Orders", in_angle(maps.orders)),
    "speed": ("Speed", in_angle(maps.speed)),
    "contribution": ("Contribution", in_angle(workshop.contributions)),
    "compression": ("Compression", workshop.compression),
    "cam": ("Cam phase", in_angle(workshop.cam)),
    "torsion": ("Torsion", in_angle(workshop.torsion)),
    "time": ("Time trace", in_time(time_views.time_trace)),
    "spectrum": ("Spectrum", in_time(time_views.power_spectrum)),
    "mel": ("Log-mel", in_time(time_views.mel_spectrogram)),
}

with page("Cycle"):
    records = stored_records()
    buttons = st.container()
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls.container(width=320):
        record_id = pick_record(records)
    record = workspace().open_record(record_id)
    with buttons:
        view = choose(
            "View",
            list(VIEWS),
            key="view",
            default="mean" if record.rig else "time",
            describe=lambda name: VIEWS[name][0],
            buttons=True,
            label_visibility="collapsed",
        )
    VIEWS[view][1](Selection(records, record_id, record, controls))

"""What a model listened to in a record."""

import pandas as pd
import streamlit as st

from diag_core.plots.explanation import overlay_figure, shares_figure
from diag_core.ui.explaining import explained, first_record
from diag_core.ui.models import available_models, pick_model
from diag_core.ui.page import page, plain
from diag_core.ui.pickers import pick_cylinder, pick_record, stored_records
from diag_core.ui.widgets import answer, chart, choose, choose_position, notes, table

with page("Explain"):
    records, models = stored_records(), available_models()
    first, second, third = st.columns([3, 3, 2])
    with first:
        model = pick_model(models)
    with second:
        record_id = pick_record(records, default=first_record(records, model.card))
    with third:
        classes = [None, *model.card.classes]
        label = choose(
            "Evidence for", classes, key="class", describe=lambda name: name or "The class it names"
        )

    found = explained(model, record_id, label)
    cycles = found.windows.cycles
    answer(found.headline, simulated=found.simulated)
    st.markdown(plain(found.verdict))
    unit = "Cycle" if cycles else "Window"
    with st.container(horizontal=True):
        maps = {"mean": f"Mean of all {unit.lower()}s", "one": f"This {unit.lower()}"}
        mean = choose("Map", list(maps), key="map", describe=maps.__getitem__, buttons=True) == "mean"
        window = choose_position(unit, len(found.maps), key="cycle", width=160)
        with st.container(width=160):
            cylinder = pick_cylinder(cycles) if cycles else None
    chart(overlay_figure(found, window, mean=mean, cylinder=cylinder), "layercam")
    notes(found.notes)

    if found.shares:
        st.subheader("Event shares", anchor=False)
        st.caption(
            "The part of the mean map in each event's window, beside what an even map would put there."
        )
        left, right = st.columns(2)
        with left:
            chart(shares_figure(found), "event-shares")
        with right:
            percent = st.column_config.NumberColumn(format="percent")
            table(
                pd.DataFrame(found.shares),
                "event-shares",
                height=320,
                column_config={"share": percent, "chance": percent},
            )

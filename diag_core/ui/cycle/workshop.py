"""The workshop tests: each cylinder's contribution, relative compression, cam phase and torsional vibration."""

import streamlit as st

from diag_core.errors import CrankscopeError
from diag_core.health.compression import LETTERS, method_notes
from diag_core.health.crank_misfire import count_sentence
from diag_core.plots import workshop as plots
from diag_core.plots.cycle import contribution_figure
from diag_core.reports import workshop as wording
from diag_core.signals.cam_timing import cam_phase
from diag_core.signals.compression import relative_compression
from diag_core.signals.cycles import Cycles
from diag_core.signals.instantaneous_speed import cylinder_contributions
from diag_core.signals.starter_current import starter_currents
from diag_core.signals.torsion import torsional_vibration
from diag_core.ui.cycle.frame import Selection, in_angle, most_similar_first, pick_cycles
from diag_core.ui.page import messages
from diag_core.ui.pickers import aligned, record_names
from diag_core.ui.widgets import answer, chart, chart_with_data, choose, choose_several, notes, switch, table


def contributions(selection: Selection, cycles: Cycles) -> None:
    if cycles.engine.cylinders == 1:
        st.info("A single cylinder has no other to be compared with. The Speed view shows its ripple.")
        return
    chosen, _ = pick_cycles(selection, cycles, len(cycles))
    found, simulated = cylinder_contributions(chosen), cycles.record.simulated
    answer(wording.contribution_sentence(found), simulated=simulated)
    left, right = st.columns([3, 2])
    with left:
        chart(contribution_figure(found, simulated), "contributions")
    with right:
        table(wording.contribution_table(found, simulated), "contributions")
    notes(["Bars are means and dots are cycles. Healthy cylinders differ a little too."])
    if found.misfires.cycles:
        chart_with_data(plots.misfire_figure(found, simulated), "misfires")
        notes([count_sentence(found)])
    notes([LETTERS] * isinstance(found.cylinders[0], str))


def compression(selection: Selection) -> None:
    """A starter's current needs no crank angle, so a record that has one is shown without it."""
    try:
        aligned(selection.record_id)
    except CrankscopeError:
        if starter_currents(selection.record):
            with messages():
                _compression(selection, None)
            return
    in_angle(_compression)(selection)


def _compression(selection: Selection, cycles: Cycles | None) -> None:
    found, simulated = relative_compression(cycles or selection.record), selection.record.simulated
    answer(wording.compression_sentence(found), simulated=simulated)
    left, right = st.columns([3, 2])
    with left:
        chart(plots.compression_figure(found, simulated), "compression")
    with right:
        table(wording.compression_table(found, simulated), "compression")
    chart_with_data(plots.cranking_figure(found, simulated), "cranking")
    notes(method_notes(found))


def cam(selection: Selection, cycles: Cycles) -> None:
    keys = [channel.key for channel in cycles.record.with_role("cam")]
    with selection.controls:
        key = choose("Cam", keys, key="cam", width=150) if len(keys) > 1 else None
    found, baseline = cam_phase(cycles, key), None
    names = record_names(selection.records)
    with selection.controls:
        baseline_id = choose(
            "Baseline",
            ["", *most_similar_first(selection).index],
            key="cam_baseline",
            describe=lambda one: names.get(one, "None"),
            width=320,
        )
        by_speed = switch("Against speed", key="by_speed")
    if baseline_id:
        with messages():
            other = cam_phase(aligned(baseline_id), key)
            found.shift_deg(other)  # refuses a record of other wheels
            baseline = other
    simulated = cycles.record.simulated or bool(baseline and selection.records.at[baseline_id, "simulated"])
    answer(wording.cam_sentence(found, baseline), simulated=simulated)
    chart_with_data(plots.cam_phase_figure(found, baseline, by_speed, simulated), "cam-phase")
    notes([wording.CAM_NOTE])


def torsion(selection: Selection, cycles: Cycles) -> None:
    chosen, _ = pick_cycles(selection, cycles, len(cycles))
    found, simulated = torsional_vibration(chosen), cycles.record.simulated
    answer(wording.torsion_sentence(found), simulated=simulated)
    if len(found.rpm) > 1:
        with selection.controls:
            orders = choose_several(
                "Orders",
                found.order.tolist(),
                key="torsion_orders",
                default=found.main_orders(),
                required=True,
                describe="{:g}".format,
                width=380,
            )
        chart_with_data(plots.torsion_speed_figure(found, orders, simulated), "torsion-by-speed")
    chart_with_data(plots.torsion_order_figure(found, simulated), "torsion-by-order")
    notes([wording.TORSION_NOTE])
    table(wording.torsion_table(found, simulated), "torsion", height=250)

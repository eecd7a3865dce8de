"""Views across many cycles: their image, the angle-frequency map, orders and speed."""

import numpy as np
import pandas as pd
import streamlit as st

from diag_core.plots.cycle import contribution_figure, frequency_row, image_row, over_engine, ripple_row
from diag_core.plots.spectra import order_map_figure, order_spectrum_figure
from diag_core.records import Channel
from diag_core.signals.cycles import Cycles
from diag_core.signals.instantaneous_speed import Contributions, cylinder_contributions, speed_ripple
from diag_core.signals.spectra import (
    MAP_CYCLES,
    MAX_BLOCKS,
    MAX_ORDER,
    WINDOW_DEG,
    angle_frequency_map,
    firing_rate_order,
    order_map,
)
from diag_core.signals.synchronous import RINGING, cycle_image, departures, oddest_cycle
from diag_core.ui.cycle.frame import (
    Selection,
    degrees,
    labelled,
    pick_channel,
    pick_cycles,
    quantity,
    running,
)
from diag_core.ui.page import messages
from diag_core.ui.pickers import pick_cylinder
from diag_core.ui.widgets import answer, chart, chart_with_data, choose, notes, switch, table


def all_cycles(selection: Selection, cycles: Cycles) -> None:
    channel = _pick_in_angle(selection, cycles)
    chosen, which = pick_cycles(selection, cycles)
    with selection.controls:
        cylinder = pick_cylinder(cycles)
        less_mean = switch("Less the mean", key="less_mean")
    angle_deg, values = cycle_image(chosen, channel.key)
    number = np.searchsorted(cycles.numbers, chosen.numbers) + 1
    cycle, point = oddest_cycle(values)
    subject = f"the envelope of '{channel.key}'" if channel.role in RINGING else f"'{channel.key}'"
    answer(
        f"Of {which} at {running(chosen)}, cycle {number[cycle]:,} departs most from the mean in {subject}, "
        f"at {degrees(angle_deg[point], cycles)}."
        if len(chosen) > 1
        else f"This is {subject} in {which} alone, at {running(chosen)}.",
        simulated=cycles.record.simulated,
    )
    row = image_row(angle_deg, number, departures(values) if less_mean else values, channel, less_mean)
    chart_with_data(over_engine([row], chosen, cylinder), "cycle-image")


def angle_frequency(selection: Selection, cycles: Cycles) -> None:
    channel = _pick_in_angle(selection, cycles)
    chosen, which = pick_cycles(selection, cycles, MAP_CYCLES)
    with selection.controls:
        cylinder = pick_cylinder(cycles)
        window_deg = choose("Window (°)", [9, 18, 36, 72], key="window", default=WINDOW_DEG, width=100)
        contrast = switch("Contrast", key="contrast", help="Show each frequency against its own median.")
    found = angle_frequency_map(chosen, channel.key, window_deg)
    level_db = found.contrast_db if contrast else found.density_db
    line, point = np.unravel_index(level_db.argmax(), level_db.shape)
    verb = "stands out most" if contrast else "is strongest"
    answer(
        f"Over {which} at {running(chosen)}, '{channel.key}' {verb} "
        f"at {degrees(found.angle_deg[point], cycles)}, near {found.frequency_hz[line]:,.0f} Hz.",
        simulated=cycles.record.simulated,
    )
    chart_with_data(
        over_engine([frequency_row(found, channel, contrast)], chosen, cylinder), "angle-frequency"
    )
    line_hz = np.diff(found.frequency_hz[:2])[0]
    notes([f"Lines are {line_hz:,.0f} Hz apart. A longer window is finer in frequency and coarser in angle."])


def orders(selection: Selection, cycles: Cycles) -> None:
    channel = _pick_in_angle(selection, cycles)
    chosen, which = pick_cycles(selection, cycles, len(cycles))
    firing, simulated = firing_rate_order(cycles.engine), cycles.record.simulated
    with selection.controls:
        top = choose("Up to order", [12, 24, 48, 96, 192], key="orders", default=MAX_ORDER, width=110)
        found = order_map(chosen, channel.key, top)
        order, rms = found.order[found.harmonics], found.spectrum[found.harmonics]
        followed = choose(
            "Follow order", order.tolist(), key="order", default=firing, describe="{:g}".format, width=110
        )
    answer(
        f"Over {which} at {running(chosen)}, order {order[rms.argmax()]:g} is the strongest up to {top} in "
        f"'{channel.key}', at {quantity(rms.max(), channel.unit)} RMS. The engine fires at order {firing:g}.",
        simulated=simulated,
    )
    chart_with_data(order_spectrum_figure(found, channel, firing, simulated), "order-spectrum")
    chart_with_data(order_map_figure(found, channel, followed, simulated), "order-map")
    sampled = f", at {MAX_BLOCKS} places spread over the cycles chosen" if found.sampled else ""
    notes(
        [f"Each spectrum spans {found.block_cycles * cycles.engine.cycle_deg / 360:g} revolutions{sampled}."]
    )
    columns = {"Order": order, "Frequency (Hz)": (order * chosen.mean_rpm / 60).round(2), "RMS": rms}
    table(labelled(pd.DataFrame(columns).assign(Unit=channel.unit), simulated), "orders", height=250)


def speed(selection: Selection, cycles: Cycles) -> None:
    chosen, which = pick_cycles(selection, cycles)
    with selection.controls:
        cylinder = pick_cylinder(cycles)
    ripple, simulated = speed_ripple(chosen), cycles.record.simulated
    mean = ripple.rpm.mean(axis=0)
    answer(
        f"Over {which} at {running(chosen)}, the speed swings by {np.ptp(mean):.1f} rpm within the cycle, "
        f"and is lowest at {degrees(ripple.angle_deg[mean.argmin()], cycles)}.",
        simulated=simulated,
    )
    if cycles.engine.cylinders > 1:
        with messages():
            _contributions(cylinder_contributions(chosen), np.ptp(mean), simulated)
    chart_with_data(over_engine([ripple_row(ripple)], chosen, cylinder), "speed")
    notes([f"Each speed is the mean over {ripple.window_deg:g}°. A steady acceleration is taken out."])


def _contributions(found: Contributions, swing_rpm: float, simulated: bool) -> None:
    answer(_weakest_words(found, swing_rpm))
    left, right = st.columns([3, 2])
    with left:
        chart(contribution_figure(found, simulated), "contributions")
        notes(["Bars are means and dots are cycles. Healthy cylinders differ a little too."])
    with right:
        columns = {
            "Cylinder": found.cylinders,
            "Gain (rpm)": found.mean_rpm,
            "Standard error": found.error_rpm,
        }
        table(labelled(pd.DataFrame(columns).round(2), simulated), "contributions")


def _weakest_words(found: Contributions, swing_rpm: float) -> str:
    if not found.even:
        return "This engine fires unevenly, so equal cylinders gain unequally: compare with a healthy record."
    if not found.weak.any():
        return "No cylinder contributes clearly less than the others."
    *others, last = sorted(np.array(found.cylinders)[found.weak].tolist())
    weakest = found.mean_rpm.argmin()
    loss_rpm = -found.mean_rpm[weakest]
    subject = f"Cylinder {last} contributes least: its power stroke adds"
    if others:
        subject = f"Cylinders {', '.join(map(str, others))} and {last} contribute least: they add up to"
    return (
        f"{subject} {loss_rpm:.1f} ± {found.error_rpm[weakest]:.1f} rpm less than the average, "
        f"which is {loss_rpm / swing_rpm:.0%} of that swing."
    )


def _pick_in_angle(selection: Selection, cycles: Cycles) -> Channel:
    return pick_channel(selection, [cycles.record.channel(key) for key in cycles.keys])

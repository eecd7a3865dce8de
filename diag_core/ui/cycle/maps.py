"""Views across many cycles: their image, the angle-frequency map, orders and speed."""

import numpy as np

from diag_core.plots.cycle import frequency_row, image_row, over_engine, ripple_row
from diag_core.plots.spectra import order_map_figure, order_spectrum_figure
from diag_core.records import Channel
from diag_core.reports import cycle as wording
from diag_core.signals.cycles import Cycles
from diag_core.signals.instantaneous_speed import (
    speed_ripple,
)
from diag_core.signals.spectra import (
    MAP_CYCLES,
    MAX_ORDER,
    WINDOW_DEG,
    angle_frequency_map,
    firing_rate_order,
    order_map,
)
from diag_core.signals.synchronous import RINGING, cycle_image, departures, oddest_cycle
from diag_core.ui.cycle.frame import (
    Selection,
    pick_channel,
    pick_cycles,
)
from diag_core.ui.pickers import pick_cylinder
from diag_core.ui.widgets import answer, chart_with_data, choose, notes, switch, table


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
        f"Of {which} at {wording.speed_text(chosen)}, cycle {number[cycle]:,} departs most from the mean in {subject}, "
        f"at {wording.angle_text(angle_deg[point], cycles)}."
        if len(chosen) > 1
        else f"This is {subject} in {which} alone, at {wording.speed_text(chosen)}.",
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
    answer(
        wording.angle_frequency_sentence(found, channel, chosen, which, contrast=contrast),
        simulated=cycles.record.simulated,
    )
    chart_with_data(
        over_engine([frequency_row(found, channel, contrast)], chosen, cylinder), "angle-frequency"
    )
    notes([wording.resolution_note(found)])


def orders(selection: Selection, cycles: Cycles) -> None:
    channel = _pick_in_angle(selection, cycles)
    chosen, which = pick_cycles(selection, cycles, len(cycles))
    firing, simulated = firing_rate_order(cycles.engine), cycles.record.simulated
    with selection.controls:
        top = choose("Up to order", [12, 24, 48, 96, 192], key="orders", default=MAX_ORDER, width=110)
        found = order_map(chosen, channel.key, top)
        harmonics = found.order[found.harmonics].tolist()
        followed = choose(
            "Follow order", harmonics, key="order", default=firing, describe="{:g}".format, width=110
        )
    answer(wording.order_sentence(found, channel, chosen, which, top), simulated=simulated)
    chart_with_data(order_spectrum_figure(found, channel, firing, simulated), "order-spectrum")
    chart_with_data(order_map_figure(found, channel, followed, simulated), "order-map")
    notes([wording.order_block_note(found, chosen)])
    table(wording.order_table(found, channel, chosen), "orders", height=250)


def speed(selection: Selection, cycles: Cycles) -> None:
    chosen, which = pick_cycles(selection, cycles)
    with selection.controls:
        cylinder = pick_cylinder(cycles)
    ripple, simulated = speed_ripple(chosen), cycles.record.simulated
    answer(wording.ripple_sentence(ripple, chosen, which), simulated=simulated)
    chart_with_data(over_engine([ripple_row(ripple)], chosen, cylinder), "speed")
    notes([f"Each speed is the mean over {ripple.window_deg:g}°. A steady acceleration is taken out."])


def _pick_in_angle(selection: Selection, cycles: Cycles) -> Channel:
    return pick_channel(selection, [cycles.record.channel(key) for key in cycles.keys])

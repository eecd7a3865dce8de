"""Vibration and sound over pressure and valve lift: the mean cycle, one cycle, or several records."""

import numpy as np
import pandas as pd

from diag_core.errors import CrankscopeError
from diag_core.plots.cycle import comparison_figure, cycle_figure
from diag_core.reports import cycle as wording
from diag_core.signals.cycles import Cycles
from diag_core.signals.envelope import default_band_hz
from diag_core.signals.synchronous import (
    RINGING,
    compare,
    lined_up,
    sample_cycles,
    take_cycles,
    with_envelopes,
)
from diag_core.ui.cycle.frame import Selection, most_similar_first, pick_cycles
from diag_core.ui.page import messages
from diag_core.ui.pickers import aligned, pick_cylinder, record_names
from diag_core.ui.widgets import (
    answer,
    chart_with_data,
    choose_position,
    choose_range,
    choose_several,
    notes,
    switch,
    table,
)
from diag_core.ui.zoom import stepped_chart

SHOWN_CHANNELS = 3
MAX_CHANNELS = 8
MAX_OTHERS = 5
COMPARED_CYCLES = 60
LOWEST_RATE_HZ = 100
"""Below it a channel holds no ringing to take the envelope of."""


def mean_cycle(selection: Selection, cycles: Cycles) -> None:
    chosen, which = pick_cycles(selection, cycles)
    _overlay(selection, chosen, None, f"Mean of {which} at {wording.speed_text(chosen)}")


def one_cycle(selection: Selection, cycles: Cycles) -> None:
    with selection.controls:
        place = choose_position("Cycle", len(cycles), key="cycle", width=150)
    chosen = take_cycles(cycles, [place])
    when = f", from {chosen.start_s[0]:.3f} s," if cycles.track.clocked else ""
    _overlay(
        selection, chosen, 0, f"Cycle {place + 1:,} of {len(cycles):,}{when} at {wording.speed_text(chosen)}"
    )


def side_by_side(selection: Selection, cycles: Cycles) -> None:
    names = record_names(selection.records)
    records = {names[selection.record_id]: cycles}
    for other in _pick_others(selection, names):
        with messages():
            records[names[other]] = lined_up(aligned(other), cycles)
    with selection.controls:
        cylinder = pick_cylinder(cycles)
        keys = _pick_keys(cycles) + [channel.key for channel in cycles.record.with_role("pressure")[:1]]
        band_hz = _pick_band(list(records.values()), key="compare_envelope", default=True)
        apart = switch("A row each", key="apart")
    samples = {name: sample_cycles(each, COMPARED_CYCLES) for name, each in records.items()}
    found = compare({name: with_envelopes(s, band_hz) if band_hz else s for name, s in samples.items()}, keys)
    sentence = f"Mean cycles of {'; '.join(f'{name} at {wording.speed_text(each)}' for name, each in records.items())}."
    if band_hz and (change := found.largest_change(keys[0])):
        name, angle_deg, change_db = change
        sentence = (
            f"Against {name}, the envelope of '{keys[0]}' differs most at {angle_deg:.0f}°, "
            f"where it is {abs(change_db):.0f} dB {'higher' if change_db > 0 else 'lower'}."
        )
    answer(sentence, simulated=any(each.record.simulated for each in records.values()))
    figure = comparison_figure(found, cylinder, apart=apart, suffix="envelope" if band_hz else "")
    chart_with_data(figure, "records-side-by-side")
    notes(wording.comparison_notes(found))
    table(
        pd.DataFrame([wording.comparison_row(name, records[name], each) for name, each in samples.items()]),
        "compared",
    )


def _overlay(selection: Selection, cycles: Cycles, cycle: int | None, subject: str) -> None:
    with selection.controls:
        cylinder = pick_cylinder(cycles)
        keys = _pick_keys(cycles)
        band_hz = _pick_band([cycles], key="envelope", default=False)
    answer(
        f"{subject}{wording.pressure_peak_clause(cycles)}. {wording.angle_source(cycles)}",
        simulated=cycles.record.simulated,
    )
    shown = with_envelopes(cycles, band_hz) if band_hz else cycles
    figure = cycle_figure(shown, keys, cycle, cylinder, suffix="envelope" if band_hz else "")
    if cycle is None:
        chart_with_data(figure, "mean-cycle")
    else:
        stepped_chart(figure, "one-cycle")
    notes(
        wording.overlay_notes(
            cycles, mean=cycle is None, ringing=bool(cycles.record.with_role(*RINGING)) and not band_hz
        )
    )


def _pick_keys(cycles: Cycles) -> list[str]:
    """Vibration and sound, or with no sensor at all the signals that gave the angle."""
    keys = [channel.key for channel in cycles.record.with_role(*RINGING) if channel.key in cycles.keys]
    if not keys and not cycles.record.with_role("pressure", "valve_lift"):
        keys = list(cycles.keys)
    if len(keys) <= SHOWN_CHANNELS:
        return keys
    return choose_several(
        "Channels",
        keys,
        key="sensors",
        default=keys[:SHOWN_CHANNELS],
        max_selections=MAX_CHANNELS,
        required=True,
        width=360,
    )


def _pick_band(records: list[Cycles], *, key: str, default: bool) -> tuple[int, int] | None:
    """The band of the envelopes, or None for the signals themselves."""
    rate_hz = min((c.rate_hz or 0 for each in records for c in each.record.with_role(*RINGING)), default=0)
    possible = records[0].record.with_role(*RINGING) and all(each.track.clocked for each in records)
    if not possible or rate_hz < LOWEST_RATE_HZ or not switch("Envelope", key=key, default=default):
        return None
    low_hz, high_hz = default_band_hz(rate_hz)
    step = 10 ** int(np.log10(low_hz / 5))
    low, high, top = (int(hz // step * step) for hz in (low_hz, high_hz, rate_hz / 2))
    return choose_range("Band (Hz)", (step, top), key="band", default=(low, high), step=step, width=170)


def _pick_others(selection: Selection, names: dict[str, str]) -> list[str]:
    """The records to compare with: by default the most similar, preferably a healthy one."""
    others = most_similar_first(selection)
    if others.empty:
        raise CrankscopeError("there is no other record to compare with", "Add one on the Records page")
    with selection.controls:
        return choose_several(
            "Compare with",
            list(others.index),
            key="with",
            default=list(others.index[:1]),
            describe=names.__getitem__,
            max_selections=MAX_OTHERS,
            required=True,
            width=420,
        )

"""Vibration and sound over pressure and valve lift: the mean cycle, one cycle, or several records."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from diag_core.engine import EVENT_NAMES, VALVES, event_schedule, valve_timing_deg, wrap_deg
from diag_core.errors import CrankscopeError
from diag_core.plots.cycle import comparison_figure, cycle_figure
from diag_core.signals.cycles import Cycles
from diag_core.signals.envelope import default_band_hz
from diag_core.signals.synchronous import (
    RINGING,
    Comparison,
    compare,
    lined_up,
    peak_angle_deg,
    sample_cycles,
    take_cycles,
    with_envelopes,
)
from diag_core.ui.cycle.frame import Selection, angle_source, most_similar_first, pick_cycles, running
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

SHOWN_CHANNELS = 3
MAX_CHANNELS = 8
MAX_OTHERS = 5
COMPARED_CYCLES = 60
LOWEST_RATE_HZ = 100
"""Below it a channel holds no ringing to take the envelope of."""


def mean_cycle(selection: Selection, cycles: Cycles) -> None:
    chosen, which = pick_cycles(selection, cycles)
    _overlay(selection, chosen, None, f"Mean of {which} at {running(chosen)}")


def one_cycle(selection: Selection, cycles: Cycles) -> None:
    with selection.controls:
        place = choose_position("Cycle", len(cycles), key="cycle", width=150)
    chosen = take_cycles(cycles, [place])
    when = f", from {chosen.start_s[0]:.3f} s," if cycles.track.clocked else ""
    _overlay(selection, chosen, 0, f"Cycle {place + 1:,} of {len(cycles):,}{when} at {running(chosen)}")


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
    sentence = f"Mean cycles of {'; '.join(f'{name} at {running(each)}' for name, each in records.items())}."
    if band_hz and (change := found.largest_change(keys[0])):
        name, angle_deg, change_db = change
        sentence = (
            f"Against {name}, the envelope of '{keys[0]}' differs most at {angle_deg:.0f}°, "
            f"where it is {abs(change_db):.0f} dB {'higher' if change_db > 0 else 'lower'}."
        )
    answer(sentence, simulated=any(each.record.simulated for each in records.values()))
    figure = comparison_figure(found, cylinder, apart=apart, suffix="envelope" if band_hz else "")
    chart_with_data(figure, "records-side-by-side")
    notes(_differences(found))
    table(pd.DataFrame([_summary(name, records[name], each) for name, each in samples.items()]), "compared")


def _overlay(selection: Selection, cycles: Cycles, cycle: int | None, subject: str) -> None:
    with selection.controls:
        cylinder = pick_cylinder(cycles)
        keys = _pick_keys(cycles)
        band_hz = _pick_band([cycles], key="envelope", default=False)
    answer(f"{subject}{_pressure_words(cycles)}. {angle_source(cycles)}", simulated=cycles.record.simulated)
    shown = with_envelopes(cycles, band_hz) if band_hz else cycles
    figure = cycle_figure(shown, keys, cycle, cylinder, suffix="envelope" if band_hz else "")
    chart_with_data(figure, "mean-cycle" if cycle is None else "one-cycle")
    notes(
        _legend(cycles, mean=cycle is None, ringing=bool(cycles.record.with_role(*RINGING)) and not band_hz)
    )


def _legend(cycles: Cycles, *, mean: bool, ringing: bool) -> Iterator[str]:
    if mean:
        cancels = (
            " Ringing that differs each cycle cancels in the mean: Envelope keeps it." if ringing else ""
        )
        yield f"The shading is one standard deviation between cycles.{cancels}"
    if cycles.absolute:
        events = event_schedule(cycles.engine)
        marked = [
            f"{name}: {words}" for name, words in EVENT_NAMES.items() if any(e.name == name for e in events)
        ]
        yield f"The stripes are where events are due. {'; '.join(marked)}."
        untimed = [valve for valve in VALVES if None in valve_timing_deg(cycles.engine, valve)]
        if untimed and cycles.engine.strokes == 4:
            yield (
                f"To draw the {' and '.join(untimed)} lift, give the rig a lift table, or both the opening "
                "and the closing angle, on the Records page."
            )
    if cycles.record.with_role("pressure"):
        yield "Pressure is as recorded. The Combustion page pegs its level."


def _pressure_words(cycles: Cycles) -> str:
    """Where the first pressure channel peaks, also from its own cylinder's TDC if that is known."""
    peak_deg, engine = _pressure_peak_deg(cycles), cycles.engine
    if peak_deg is None:
        return ""
    spec = cycles.record.with_role("pressure")[0].spec
    cylinder = 1 if engine.cylinders == 1 else spec and spec.cylinder
    words = f": pressure peaks at {peak_deg:.0f}°"
    if not (cycles.absolute and cylinder and (engine.firing_known or cylinder == engine.reference_cylinder)):
        return words
    after_deg = wrap_deg(peak_deg - engine.offset_deg(cylinder) - engine.tdc_deg, engine.cycle_deg)
    whose = f"cylinder {cylinder}'s " if engine.cylinders > 1 else ""
    return f"{words}, {abs(after_deg):.1f}° {'before' if after_deg < 0 else 'after'} {whose}TDC"


def _pick_keys(cycles: Cycles) -> list[str]:
    """Vibration and sound, or with no sensor at all the signals that gave the angle."""
    keys = [channel.key for channel in cycles.record.with_role(*RINGING) if channel.key in cycles.keys]
    if not keys and not cycles.record.with_role("pressure", "valve_lift"):
        keys = list(cycles.keys)
    if len(keys) <= SHOWN_CHANNELS:
        return keys
    return choose_several(
        "Channels", keys, key="sensors", default=keys[:SHOWN_CHANNELS], max_selections=MAX_CHANNELS, width=360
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
    """The records to compare with: at first the likest, which is healthy if it can be."""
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
            width=330,
        )


def _differences(found: Comparison) -> Iterator[str]:
    if len(found.records) > 1 and not found.absolute:
        yield "These records share no known TDC, so their traces may be shifted against each other."
    for name, cycles in found.records.items():
        for key, means in found.means.items():
            if name not in means:
                yield f"{name} has no channel with the role and unit of '{key}'."
        if cycles is not found.first:
            yield from (f"{name}: {note}" for note in cycles.notes if note not in found.first.notes)


def _summary(name: str, cycles: Cycles, sample: Cycles) -> dict[str, object]:
    peak_deg = _pressure_peak_deg(sample)
    return {
        "Record": name,
        "Cycles": len(cycles),
        "Cycles averaged": len(sample),
        "Speed (rpm)": np.round(sample.mean_rpm),
        "Pressure peak (°)": None if peak_deg is None else round(peak_deg, 1),
        "Angle from": cycles.reference + ("" if cycles.absolute else ", relative"),
        "Simulated": cycles.record.simulated,
    }


def _pressure_peak_deg(cycles: Cycles) -> float | None:
    pressures = cycles.record.with_role("pressure")
    return peak_angle_deg(cycles.angle_deg, cycles.mean(pressures[0].key)[0]) if pressures else None

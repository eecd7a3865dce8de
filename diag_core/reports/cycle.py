"""The sentences and tables that describe a record in crank angle, as the Cycle page shows them.

A parameter ``which`` says in words which cycles were used, such as "cycles 3 to 40".
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from diag_core.engine import EVENT_NAMES, VALVES, event_schedule, valve_timing_deg, wrap_deg
from diag_core.records import Channel
from diag_core.signals.cycles import Cycles
from diag_core.signals.instantaneous_speed import SpeedRipple
from diag_core.signals.spectra import AngleFrequencyMap, OrderMap, firing_rate_order
from diag_core.signals.synchronous import Comparison, peak_angle_deg


def speed_text(cycles: Cycles) -> str:
    """The speed of ``cycles`` in words, with its range where that is wide."""
    if not cycles.track.clocked:
        return "an unknown speed"
    low, high = cycles.rpm.min(), cycles.rpm.max()
    if len(cycles) == 1:
        return f"{low:.0f} rpm"
    spread = f" ({low:.0f} to {high:.0f})" if high - low > 0.1 * cycles.mean_rpm else ""
    return f"{cycles.mean_rpm:.0f} rpm{spread}"


def angle_source(cycles: Cycles) -> str:
    relative = "" if cycles.absolute else ", and is relative: firing TDC is not known"
    return f"The angle comes from the {cycles.reference}{relative}."


def angle_text(angle_deg: float, cycles: Cycles) -> str:
    return f"{angle_deg:.0f}°" + ("" if cycles.absolute else " (relative)")


def quantity(value: float, unit: str) -> str:
    """Three significant figures, and the unit."""
    return f"{float(f'{value:.3g}'):g} {unit}".strip()


def mark_simulated(rows: pd.DataFrame, simulated: bool) -> pd.DataFrame:
    """Add a Simulated column to a table of simulated data, so that its download says so too."""
    return rows.assign(Simulated=True) if simulated else rows


def _pressure_peak_deg(cycles: Cycles) -> float | None:
    pressures = cycles.record.with_role("pressure")
    return peak_angle_deg(cycles.angle_deg, cycles.mean(pressures[0].key)[0]) if pressures else None


def pressure_peak_clause(cycles: Cycles) -> str:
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


def overlay_notes(cycles: Cycles, *, mean: bool, ringing: bool) -> Iterator[str]:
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


def comparison_notes(found: Comparison) -> Iterator[str]:
    if len(found.records) > 1 and not found.absolute:
        yield "These records share no known TDC, so their traces may be shifted against each other."
    for name, cycles in found.records.items():
        for key, means in found.means.items():
            if name not in means:
                yield f"{name} has no channel with the role and unit of '{key}'."
        if cycles is not found.first:
            yield from (f"{name}: {note}" for note in cycles.notes if note not in found.first.notes)


def comparison_row(name: str, cycles: Cycles, sample: Cycles) -> dict[str, object]:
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


def ripple_sentence(ripple: SpeedRipple, cycles: Cycles, which: str) -> str:
    mean = ripple.rpm.mean(axis=0)
    return (
        f"Over {which} at {speed_text(cycles)}, the speed swings by {np.ptp(mean):.1f} rpm within the cycle, "
        f"and is lowest at {angle_text(ripple.angle_deg[mean.argmin()], cycles)}."
    )


def angle_frequency_sentence(
    found: AngleFrequencyMap, channel: Channel, cycles: Cycles, which: str, *, contrast: bool
) -> str:
    level_db = found.contrast_db if contrast else found.density_db
    line, point = np.unravel_index(level_db.argmax(), level_db.shape)
    verb = "stands out most" if contrast else "is strongest"
    return (
        f"Over {which} at {speed_text(cycles)}, '{channel.key}' {verb} "
        f"at {angle_text(found.angle_deg[point], cycles)}, near {found.frequency_hz[line]:,.0f} Hz."
    )


def resolution_note(found: AngleFrequencyMap) -> str:
    line_hz = found.frequency_hz[1] - found.frequency_hz[0]
    return f"Lines are {line_hz:,.0f} Hz apart. A longer window is finer in frequency and coarser in angle."


def order_sentence(found: OrderMap, channel: Channel, cycles: Cycles, which: str, top: int) -> str:
    order, rms = found.order[found.harmonics], found.spectrum[found.harmonics]
    return (
        f"Over {which} at {speed_text(cycles)}, order {order[rms.argmax()]:g} is the strongest up to {top} in "
        f"'{channel.key}', at {quantity(rms.max(), channel.unit)} RMS. "
        f"The engine fires at order {firing_rate_order(cycles.engine):g}."
    )


def order_block_note(found: OrderMap, cycles: Cycles) -> str:
    sampled = f", at {len(found.rms)} places spread over the cycles chosen" if found.sampled else ""
    return f"Each spectrum spans {found.block_cycles * cycles.engine.cycle_deg / 360:g} revolutions{sampled}."


def order_table(found: OrderMap, channel: Channel, cycles: Cycles) -> pd.DataFrame:
    order, rms = found.order[found.harmonics], found.spectrum[found.harmonics]
    columns = {"Order": order, "Frequency (Hz)": (order * cycles.mean_rpm / 60).round(2), "RMS": rms}
    return mark_simulated(pd.DataFrame(columns).assign(Unit=channel.unit), cycles.record.simulated)


def loudest_band_hz(level_db: np.ndarray, band_hz: np.ndarray) -> float:
    """The centre of the band with the highest mean level in a (band, frame) log-mel."""
    return float(band_hz[level_db.mean(axis=1).argmax()])

"""The sentences and tables of the workshop tests, as the Cycle page shows them."""

import numpy as np
import pandas as pd

from diag_core.health.compression import low_sentence, range_sentence
from diag_core.health.crank_misfire import balance_sentence, misfire_sentence
from diag_core.reports.cycle import mark_simulated
from diag_core.signals.cam_timing import CamPhase
from diag_core.signals.compression import RelativeCompression
from diag_core.signals.instantaneous_speed import Contributions
from diag_core.signals.torsion import TorsionalVibration

CAM_NOTE = (
    "Angles are crank degrees, and larger is later. A stretched chain retards the cam at every speed. A phaser "
    "moves it with speed and load, so compare records taken at the same ones, such as a warm idle."
)
TORSION_NOTE = (
    "One wheel shows the shaft's twist together with its uneven turning, which is largest at low orders and "
    "speeds. Whole orders below about 0.03° may be the wheel's own errors."
)


def compression_sentence(found: RelativeCompression) -> str:
    low = [low_sentence(found, place) for place in np.flatnonzero(found.low).tolist()]
    return " ".join(low) or f"No cylinder is clearly low. {range_sentence(found)}"


def compression_table(found: RelativeCompression, simulated: bool) -> pd.DataFrame:
    columns = {
        "Cylinder": found.cylinders,
        "Compression (%)": found.percent.round(1),
        "Standard error": found.error_pct.round(1),
    }
    return mark_simulated(pd.DataFrame(columns), simulated)


def contribution_sentence(found: Contributions) -> str:
    if not found.even:
        return "This engine fires unevenly, so equal cylinders gain unequally: compare with a healthy record."
    if not found.misfires.cycles:
        return "The engine only cranks or starts here. The Compression view compares its cylinders."
    misfiring = np.flatnonzero(found.misfires.misfiring).tolist()
    return " ".join(misfire_sentence(found, place) for place in misfiring) or balance_sentence(found)


def contribution_table(found: Contributions, simulated: bool) -> pd.DataFrame:
    columns = {"Cylinder": found.cylinders, "Gain (rpm)": found.mean_rpm, "Standard error": found.error_rpm}
    counts = {"Misfires": found.misfires.counts} if found.misfires.cycles else {}
    return mark_simulated(pd.DataFrame(columns | counts).round(2), simulated)


def cam_sentence(found: CamPhase, baseline: CamPhase | None) -> str:
    spread = f"Within the record it ranges over {found.range_deg:.1f}°."
    if baseline:
        shift_deg, margin_deg = found.shift_deg(baseline), 2 * found.shift_error_deg(baseline)
        if not found.has_shifted(baseline):
            return f"The cam has not clearly moved from the baseline: {shift_deg:+.1f} ± {margin_deg:.1f}°. {spread}"
        return f"The cam runs {abs(shift_deg):.1f} ± {margin_deg:.1f}° {_way(shift_deg)} than in the baseline. {spread}"
    late_deg = found.late_deg
    rig = "" if late_deg is None else f", {abs(late_deg):.1f}° {_way(late_deg)} than the rig says"
    return f"The cam's mark comes {found.phase_deg:.1f}° after the crank's{rig}. {spread}"


def _way(late_deg: float) -> str:
    return "earlier" if late_deg < 0 else "later"


def torsion_sentence(found: TorsionalVibration) -> str:
    place = found.peak_deg.argmax()
    largest = (
        f"Order {found.order[place]:g} is the largest, with {found.peak_deg[place]:.2f}° at "
        f"{found.peak_rpm[place]:.0f} rpm."
    )
    for one in found.resonances[:1]:
        return (
            f"Order {one.order:g} peaks at {one.rpm:.0f} rpm with {one.amplitude_deg:.2f}°, as a resonance at "
            f"{one.frequency_hz:.0f} Hz would. {largest}"
        )
    if not found.sweeps:
        return f"{largest} To look for a resonance, record a slow run-up."
    return f"{largest} No order shows a resonance from {found.rpm[0]:.0f} to {found.rpm[-1]:.0f} rpm."


def torsion_table(found: TorsionalVibration, simulated: bool) -> pd.DataFrame:
    columns = {
        "Order": found.order,
        "Greatest amplitude (°)": found.peak_deg.round(4),
        "At (rpm)": found.peak_rpm.round(),
        "Frequency (Hz)": (found.order * found.peak_rpm / 60).round(1),
    }
    return mark_simulated(pd.DataFrame(columns), simulated)

"""Misfire and knocking combustion, from cylinder pressure."""

import numpy as np

from diag_core.health.misfire import ADVICE
from diag_core.health.registry import Finding, Outcome, Picture, Series, checks
from diag_core.indicators import Subject
from diag_core.indicators.combustion import combustion_of
from diag_core.indicators.steady_running import require_firing
from diag_core.signals.combustion import CylinderCombustion

LATE_DEG = (80.0, 115.0)
"""From the peak: late in the expansion, yet before the exhaust opens, and after the intake has closed."""
LEAST_GAIN = -0.005
"""Of a cycle's swing. A cycle that does not burn loses heat, and ends 1% or more below where it began."""


@checks("Misfire and knock, from cylinder pressure", "misfire", "knock")
def check_pressure(subject: Subject) -> Outcome:
    combustion = subject.analysis(combustion_of)
    require_firing(subject)
    findings, series = [], []
    in_bar = all(np.isfinite(result.by_cycle["imep_net_bar"]).any() for result in combustion.cylinders)
    for result in combustion.cylinders:
        gain = _late_gain(result)
        misfired = result.by_cycle["misfired"] if result.placed else gain < LEAST_GAIN
        if misfired.any():
            spec = result.calibration.sensor.channel.spec
            numbered = subject.record.rig or (spec and spec.cylinder)
            findings.append(
                _misfire(result.cylinder if numbered else None, int(misfired.sum()), len(misfired))
            )
        work = result.by_cycle["imep_net_bar"] if in_bar else 100 * gain
        series.append(
            Series(
                f"Cylinder {result.cylinder}", result.by_cycle["cycle"], work, "points", bool(misfired.any())
            )
        )
    for values in (dict(found.values) for found in combustion.findings if found.kind == "knock"):
        message = (
            f"Cylinder {values['cylinder']}'s combustion knocks in {values['knocking']} of {values['cycles']} "
            f"cycles, by up to {values['knock_max_bar']:.1f} bar. Check the fuel, the timing and the cooling."
        )
        findings.append(Finding("knock", "fault", message, values, values["cylinder"]))
    numbers = ", ".join(str(result.cylinder) for result in combustion.cylinders)
    y_title = "Net IMEP (bar)" if in_bar else "Pressure gained by burning (% of the swing)"
    return Outcome(
        f"Every cycle of cylinder{'s' * (len(series) > 1)} {numbers} was checked.",
        tuple(findings),
        (Picture("Cycle", y_title, tuple(series)),),
    )


def _late_gain(result: CylinderCombustion) -> np.ndarray:
    """(cycle,): the pressure late in the expansion less that as early in the compression, over the cycle's swing.

    Both are nearly flat there, so this tells whether a cycle burnt even where TDC is known only from the peak.
    """
    sensor = result.calibration.sensor
    from_peak_deg = sensor.own.angle_deg - sensor.own.engine.tdc_deg
    early, late = (
        (sign * from_peak_deg > LATE_DEG[0]) & (sign * from_peak_deg < LATE_DEG[1]) for sign in (-1, 1)
    )
    gains = []
    for places in np.array_split(result.places, len(result.places) // 200 + 1):
        pressure = sensor.pressure(places)
        swing = np.nanmax(pressure, axis=1) - np.nanmin(pressure, axis=1)
        gains.append((pressure[:, late].mean(axis=1) - pressure[:, early].mean(axis=1)) / swing)
    return np.concatenate(gains)


def _misfire(cylinder: int | None, misfires: int, cycles: int) -> Finding:
    name = f"Cylinder {cylinder}" if cylinder else "The measured cylinder"
    message = f"{name} does not fire at all. Unless the engine was motored, {ADVICE.lower()}"
    if misfires < cycles:
        message = f"{name} misfires in {misfires} of {cycles} cycles. {ADVICE}"
    values = {"intermittent": misfires < cycles, "misfires": misfires, "cycles": cycles}
    return Finding("misfire", "fault", message, values, cylinder)

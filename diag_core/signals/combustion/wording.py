"""The results in sentences, the same on the page, in the terminal and in a report."""

from __future__ import annotations

from collections.abc import Iterator
from math import isfinite
from typing import TYPE_CHECKING

import numpy as np

from diag_core.signals.combustion.findings import Finding

if TYPE_CHECKING:
    from diag_core.signals.combustion.analysis import Combustion, CylinderCombustion
    from diag_core.signals.combustion.tdc import Tdc

NOTES = {
    "unusable_channel": "{error}",
    "coarse_angle": (
        "IMEP and the burn angles are left out: this single cylinder's speed between its few marks is "
        "unknown, which can put them 50% off. Record an encoder or a toothed wheel."
    ),
    "approximate_angle": (
        "With so few marks a revolution IMEP and the burn angles are approximate: IMEP by about 1% on a "
        "smooth engine, and more on one or two cylinders. An encoder or a toothed wheel removes that."
    ),
    "incomplete_cycles": "Channel '{channel}' lacks samples in {cycles} of its cycles, which are left out.",
    "clipped": (
        "Channel '{channel}' is flat at its peak in {cycles} of its cycles. If it clipped, their IMEP, peak "
        "pressure and heat release are too low: record again with a wider range."
    ),
    "incredible_loss_angle": (
        "A usual loss angle of {loss_angle_deg}° is taken. The trace gives {measured_deg:.1f}°, which is not "
        "credible: check the sensor and the geometry."
    ),
    "missing_setting": "{error}",
    "no_pressure_unit": (
        "Channel '{channel}' is not in a unit of pressure. Give its unit and scale in the rig file "
        "to get pressures, IMEP and heat release."
    ),
    "partial_cycle": "Gross IMEP needs pressure through compression and expansion, and net IMEP all round.",
    "assumed_intake_pressure": "Pressure is pegged by taking it as {intake_bar:g} bar where compression starts.",
    "assumed_valve_timing": (
        "Pegging and heat release take the cylinder as shut from {shuts_deg:.0f}° to {opens_deg:.0f}°. "
        "Add {keys} under [engine.valves] to use the engine's own timing."
    ),
    "assumed_loss_angle": "A usual loss angle of {loss_angle_deg}° is taken. {error}",
    "impossible_exponent": (
        "Cylinder {cylinder}'s compression fits a polytropic exponent of {fitted:.2f}, which air cannot have, "
        "so {used:g} is used. Check the TDC, the geometry and the sensor."
    ),
    "fired_cylinder": "Cylinder {cylinder} fires, so it is not used.",
}
"""A note for each kind of finding, with its values as fields. Faults are part of the answer instead."""
SUMMARY_LABELS = {
    "cycles": "Cycles",
    "misfired_cycles": "Misfired cycles",
    "imep_net_bar": "Net IMEP (bar)",
    "imep_cov_pct": "COV of net IMEP (%)",
    "imep_gross_bar": "Gross IMEP (bar)",
    "imep_gross_cov_pct": "COV of gross IMEP (%)",
    "imep_pumping_bar": "Pumping IMEP (bar)",
    "peak_pressure_bar": "Peak pressure (bar)",
    "peak_angle_deg": "Angle of the peak (°)",
    "mean_cycle_peak_bar": "Peak of the mean cycle (bar)",
    "mean_cycle_peak_deg": "Angle of the mean cycle's peak (°)",
    "max_rise_bar_per_deg": "Greatest rate of rise (bar/°)",
    "max_rise_angle_deg": "Angle of the greatest rise (°)",
    "heat_j": "Apparent heat released (J)",
    "ca10_deg": "CA10 (°)",
    "ca50_deg": "CA50 (°)",
    "ca90_deg": "CA90 (°)",
    "knock_bar": "Knock amplitude (bar)",
    "knock_max_bar": "Worst knock (bar)",
    "knock_noise_bar": "Noise in the knock band (bar)",
    "compression_exponent": "Exponent of compression",
    "gamma": "Gamma used",
    "pegging": "Pegging",
}
TDC_LABELS = {
    "cylinder": "Cylinder",
    "cycles": "Cycles",
    "peak_deg": "Peak after the rig's TDC (°)",
    "loss_angle_deg": "Loss angle (°)",
    "offset_deg": "TDC after the rig's (°)",
    "uncertainty_deg": "± (°)",
}


def combustion_notes(combustion: Combustion) -> list[str]:
    """What is left out, assumed or doubtful, each said once."""
    cycles = combustion.cycles
    own = [_note(finding) for finding in combustion.findings if finding.severity != "fault"]
    dropped = [f"Left out: {cycle.reason}." for cycle in cycles.dropped]
    return list(dict.fromkeys([*own, *dropped, *cycles.notes, *cycles.record.notes]))


def tdc_notes(tdc: Tdc) -> list[str]:
    return list(dict.fromkeys([*map(_note, tdc.findings), *tdc.alignment_notes]))


def _note(finding: Finding) -> str:
    values = {key: " and ".join(v) if isinstance(v, list) else v for key, v in finding.values.items()}
    return NOTES[finding.kind].format_map(values)


def tdc_rows(tdc: Tdc) -> list[dict[str, float]]:
    """A row for each cylinder, with headings for a reader."""
    return [{TDC_LABELS[key]: round(value, 2) for key, value in p.summary().items()} for p in tdc.peaks]


def summary_rows(combustion: Combustion) -> list[dict[str, str]]:
    """The summary to read: a row for each quantity that is known, and a column for each cylinder."""
    summaries = {combustion.name(result): result.summary() for result in combustion.cylinders}
    rows = [
        {"Quantity": label, **{name: _cell(key, summary[key]) for name, summary in summaries.items()}}
        for key, label in SUMMARY_LABELS.items()
    ]
    if combustion.cycles.record.simulated:
        rows.append({"Quantity": "Data", **dict.fromkeys(summaries, "simulated")})
    return [row for row in rows if any(row[name] != "–" for name in summaries)]


def _cell(key: str, value: float | str | None) -> str:
    if isinstance(value, float) and isfinite(value):
        return f"{value:.{2 if abs(value) < 20 and not key.endswith('_pct') else 1}f}"
    return str(value) if isinstance(value, int | str) else "–"


def describe_combustion(combustion: Combustion) -> str:
    """Each cylinder's main figures; for more than two, their range and those that misfire or knock."""
    results = combustion.cylinders
    summaries = [result.summary() for result in results]
    if len(results) <= 2:
        sentences = [_figures(result) for result in results]
    else:
        spans = [
            f"{name} {np.min(values):.2f} to {np.max(values):.2f} bar"
            for name, key in (("net IMEP", "imep_net_bar"), ("peak pressure", "peak_pressure_bar"))
            if np.isfinite(values := [summary[key] for summary in summaries]).all()
        ]
        sentences = [f"{len(results)} cylinders{': ' if spans else ''}{', '.join(spans)}."]
    return " ".join([*sentences, *_faults(combustion.findings)])


def describe_tdc(tdc: Tdc) -> str:
    size = f"{abs(tdc.offset_deg):.2f} ± {tdc.uncertainty_deg:.2f}°"
    if tdc.old_deg is None:
        return (
            f"Channel '{tdc.mark.key}' needs {tdc.key} = {tdc.new_deg:g}, within {tdc.uncertainty_deg:.2f}°."
        )
    found = f"TDC is {size} {'later' if tdc.offset_deg > 0 else 'earlier'} than the rig says"
    if tdc.confirms_rig:
        return f"{found}, so the two agree."
    return f"{found}: {tdc.key} of channel '{tdc.mark.key}' should be {tdc.new_deg:g}, not {tdc.old_deg:g}."


def _figures(result: CylinderCombustion) -> str:
    summary, tdc_deg = result.summary(), result.calibration.engine.tdc_deg

    def said(key: str, text: str) -> str:
        return text.format(summary[key]) if isfinite(summary[key]) else ""

    def at(key: str, lead: str) -> str:
        late_deg = summary[key] - tdc_deg
        return said(key, f"{lead} {abs(late_deg):.1f}° {'after' if late_deg >= 0 else 'before'} TDC")

    figures = [
        said("imep_net_bar", "net IMEP {:.2f} bar") + said("imep_cov_pct", " (COV {:.1f}%)")
        or said("imep_gross_bar", "gross IMEP {:.2f} bar"),
        "peak pressure" + said("peak_pressure_bar", " {:.1f} bar") + at("peak_angle_deg", " at"),
        at("ca50_deg", "CA50 at"),
    ]
    known = [figure for figure in figures if figure not in ("", "peak pressure")]
    return f"Cylinder {result.cylinder}: {', '.join(known) or 'the rig file says too little for any figure'}."


def _faults(findings: list[Finding]) -> Iterator[str]:
    """Each cylinder's misfires, then the knock of all in one sentence."""
    for finding in findings:
        if finding.kind == "misfire":
            cylinder, misfires, cycles = (finding.values[key] for key in ("cylinder", "misfires", "cycles"))
            what = "does not fire" if misfires == cycles else f"misfires in {misfires} of {cycles} cycles"
            yield f"Cylinder {cylinder} {what}."
    if knock := {str(f.values["cylinder"]): f.values["knock_max_bar"] for f in findings if f.kind == "knock"}:
        where = f"cylinder{'s' * (len(knock) > 1)} {', '.join(knock)}"
        yield f"Knock reaches {max(knock.values()):.1f} bar in {where}."

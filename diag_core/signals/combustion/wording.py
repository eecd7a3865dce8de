"""The results in sentences, the same on the page, in the terminal and in a report."""

from collections.abc import Iterator
from math import isfinite
from typing import Any

import numpy as np

from diag_core.signals.combustion.analysis import Combustion, CylinderCombustion
from diag_core.signals.combustion.tdc import Tdc

KNOCK_OVER_NOISE = 4.0
LEAST_KNOCK_BAR = 0.5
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
    return " ".join([*sentences, *_troubles(summaries)])


def describe_tdc(tdc: Tdc) -> str:
    size = f"{abs(tdc.offset_deg):.2f} ± {tdc.uncertainty_deg:.2f}°"
    if tdc.old_deg is None:
        return (
            f"Channel '{tdc.mark.key}' needs {tdc.key} = {tdc.new_deg:g}, within {tdc.uncertainty_deg:.2f}°."
        )
    found = f"TDC is {size} {'later' if tdc.offset_deg > 0 else 'earlier'} than the rig says"
    if abs(tdc.offset_deg) <= tdc.uncertainty_deg:
        return f"{found}, so the two agree."
    return f"{found}: {tdc.key} of channel '{tdc.mark.key}' should be {tdc.new_deg:g}, not {tdc.old_deg:g}."


def _figures(result: CylinderCombustion) -> str:
    summary, tdc_deg = result.summary(), result.indicator.engine.tdc_deg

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


def _troubles(summaries: list[dict[str, Any]]) -> Iterator[str]:
    for summary in summaries:
        name, failed, count = f"Cylinder {summary['cylinder']}", summary["misfired_cycles"], summary["cycles"]
        if failed == count:
            yield f"{name} does not fire."
        elif failed:
            yield f"{name} misfires in {failed} of {count} cycles."
    ringing = {
        str(summary["cylinder"]): summary["knock_max_bar"]
        for summary in summaries
        if summary["knock_max_bar"] > max(KNOCK_OVER_NOISE * summary["knock_noise_bar"], LEAST_KNOCK_BAR)
    }
    if ringing:
        where = f"cylinder{'s' * (len(ringing) > 1)} {', '.join(ringing)}"
        yield f"Knock reaches {max(ringing.values()):.1f} bar in {where}."

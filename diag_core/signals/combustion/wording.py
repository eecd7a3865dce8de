"""The results in sentences, the same on the page, in the terminal and in a report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import isfinite
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from diag_core.signals.combustion.findings import Finding

if TYPE_CHECKING:
    from diag_core.signals.combustion.results import Combustion, CylinderCombustion
    from diag_core.signals.combustion.tdc import Tdc, UnmarkedTdc
    from diag_core.signals.combustion.tdc_setting import TdcSetting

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
    "tdc_from_pressure": (
        "No usable TDC is given, so cylinder {cylinder}'s is found from its compression, to ± {uncertainty_deg:.1f}°. "
        "Its angles and its IMEP are uncertain accordingly. A motored record and 'crankscope tdc' do better."
    ),
    "doubtful_tdc": (
        "Cylinder {cylinder}'s compression puts TDC {offset_deg:+.0f}° from the rig's, so its IMEP and burn angles "
        "may be far off. Unless the cylinder leaks, correct the rig's TDC: 'crankscope tdc' finds it from a "
        "motored record."
    ),
    "tdc_from_anchor": (
        "By cylinder {cylinder}'s compression, the anchor may be up to {uncertainty_deg:.1f}° from TDC. "
        "Its angles and its IMEP are uncertain accordingly."
    ),
    "unusable_record": "Not used: {error}",
    "outlying_record": "{record} puts TDC {late_deg:+.1f}° from the other records, so it is not used.",
    "fired_records": "Fired records, which are not used: {records}.",
    "drifting_angle": (
        "The peak in channel '{channel}' moves steadily by {drift_deg:+.0f}° through the record. Unless the timing "
        "was changed meanwhile, every figure is wrong: check step_deg, and that each cycle has exactly the "
        "encoder's count of samples."
    ),
    "no_pulse": "Channel '{channel}' shows no pulse for cylinder {cylinder} in {cycles} of its cycles.",
    "burn_before_spark": (
        "In {cycles} of cylinder {cylinder}'s cycles the burn starts before the spark, so they have no ignition "
        "delay. Unless it pre-ignites, check TDC and the sign of spark_deg, which is negative before TDC."
    ),
    "missing_setting": "{error}",
    "unlisted_ignition": (
        "The spark is read from channel '{channel}' because of its name. Give it the role ignition in the rig "
        "file to confirm that."
    ),
    "no_heating_value": (
        "Add the fuel's lower heating value as fuel_mj_kg under [engine] to get thermal efficiency: about 43 for "
        "petrol and diesel, 50 for methane and 27 for ethanol."
    ),
    "narrow_knock_band": (
        "Knock is measured from {from_hz:.0f} to {to_hz:.0f} Hz, which is all that the sampling allows. The "
        "chamber rings at about {resonance_hz:.0f} Hz and above, so the true amplitudes may be higher."
    ),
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
    "tdc_of_fired_cylinder": (
        "Cylinder {cylinder} fires, so TDC is estimated from its compression, which rests on the rig's geometry. "
        "A motored record does better."
    ),
    "fired_cylinder": "Cylinder {cylinder} fires, so it is not used.",
}
"""A note for each kind of finding, with its values as fields. Faults are part of the answer instead."""
FIGURES: dict[str, tuple[str, str | None]] = {
    "cycles": ("Cycles", ""),
    "misfired_cycles": ("Misfired cycles", ""),
    "imep_net_bar": ("Net IMEP", "bar"),
    "imep_uncertainty_bar": ("Uncertainty of IMEP from TDC", "bar"),
    "tdc_uncertainty_deg": ("Uncertainty of TDC", "°"),
    "imep_cov_pct": ("COV of net IMEP", "%"),
    "imep_lnv_pct": ("Lowest normalised IMEP", "%"),
    "imep_gross_bar": ("Gross IMEP", "bar"),
    "imep_gross_cov_pct": ("COV of gross IMEP", "%"),
    "imep_pumping_bar": ("Pumping IMEP", "bar"),
    "peak_pressure_bar": ("Peak pressure", "bar"),
    "peak_angle_deg": ("Angle of the peak", "°"),
    "mean_cycle_peak_bar": ("Peak of the mean cycle", "bar"),
    "mean_cycle_peak_deg": ("Angle of the mean cycle's peak", "°"),
    "max_rise_bar_per_deg": ("Greatest rate of rise", "bar/°"),
    "max_rise_angle_deg": ("Angle of the greatest rise", "°"),
    "injection_angle_deg": ("Start of injection", "°"),
    "injection_duration_deg": ("Injection duration", "°"),
    "spark_angle_deg": ("Spark angle", "°"),
    "ignition_delay_deg": ("Ignition delay", "°"),
    "ignition_delay_ms": ("Ignition delay in time", "ms"),
    "heat_j": ("Apparent heat released", "J"),
    "ca10_deg": ("CA10", "°"),
    "ca50_deg": ("CA50", "°"),
    "ca90_deg": ("CA90", "°"),
    "burn_duration_deg": ("Burn duration, CA10 to CA90", "°"),
    "knock_verdict": ("Knock", None),
    "knocking_cycles_pct": ("Knocking cycles", "%"),
    "knock_threshold_bar": ("Knock threshold", "bar"),
    "knock_bar": ("Knock amplitude", "bar"),
    "knock_p50_bar": ("Knock, median", "bar"),
    "knock_p95_bar": ("Knock, 95th percentile", "bar"),
    "knock_p99_bar": ("Knock, 99th percentile", "bar"),
    "knock_max_bar": ("Worst knock", "bar"),
    "knock_noise_bar": ("Noise in the knock band", "bar"),
    "knock_from_hz": ("Knock band from", "Hz"),
    "knock_to_hz": ("Knock band to", "Hz"),
    "compression_exponent": ("Exponent of compression", ""),
    "gamma": ("Gamma used", ""),
    "pegging": ("Pegging", None),
    "bmep_bar": ("BMEP of the engine", "bar"),
    "fmep_bar": ("FMEP of the engine", "bar"),
    "brake_power_kw": ("Brake power", "kW"),
    "mechanical_efficiency_pct": ("Mechanical efficiency", "%"),
    "bsfc_g_kwh": ("Brake specific fuel consumption", "g/kWh"),
    "isfc_g_kwh": ("Indicated specific fuel consumption", "g/kWh"),
    "brake_efficiency_pct": ("Brake thermal efficiency", "%"),
    "indicated_efficiency_pct": ("Indicated thermal efficiency", "%"),
}
"""The title and the unit of each figure, in the order shown. One that is a word has the unit None."""
GEOMETRY = {
    "bore_mm": "bore {:g} mm",
    "stroke_mm": "stroke {:g} mm",
    "rod_mm": "rod {:g} mm",
    "pin_offset_mm": "pin offset {:g} mm",
    "compression_ratio": "compression ratio {:g}",
}
TDC_LABELS = {
    "record": "Record",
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


def tdc_rows(tdc: Tdc) -> list[dict[str, str | float]]:
    """A row for each record and cylinder, with headings for a reader."""
    return [
        {TDC_LABELS[key]: v if isinstance(v, str) else round(v, 2) for key, v in peak.summary().items()}
        for peak in tdc.peaks
    ]


def figure_label(key: str) -> str:
    title, unit = FIGURES[key]
    return f"{title} ({unit})" if unit else title


def overlay_names(shown: Sequence[Combustion]) -> dict[CylinderCombustion, str]:
    """A distinct name for each cylinder of each record. Among several records it starts with the record's."""
    files = [PurePosixPath(each.cycles.record.name).name for each in shown]
    if len(set(files)) < len(files):
        files = [f"{n}: {each.cycles.record.name}" for n, each in enumerate(shown, 1)]
    names = {}
    for each, file in zip(shown, files, strict=True):
        for result in each.cylinders:
            both = file if len(each.cylinders) == 1 else f"{file}, {each.name(result)}"
            names[result] = each.name(result) if len(shown) == 1 else both
    return names


def summary_rows(
    combustion: Combustion, cycle: int | None = None, others: Sequence[Combustion] = ()
) -> list[dict[str, str]]:
    """The summary to read: a row for each known quantity, and a column for each cylinder.

    ``cycle`` is a row of each cylinder's table, or None for the means. The engine's own figures stand in its first
    cylinder's column. ``others`` are further records, which add the conditions in which the records differ.
    """
    shown, columns, conditions = [combustion, *others], {}, {}
    names = overlay_names(shown)
    for each in shown:
        for n, (result, figures) in enumerate(_summaries(each, cycle)):
            columns[names[result]] = figures | (each.performance() if cycle is None and not n else {})
            conditions[names[result]] = each.cycles.record.conditions
    rows = [
        {"Quantity": key, **{name: given.get(key, "–") for name, given in conditions.items()}}
        for key in dict.fromkeys(key for given in conditions.values() for key in given)
        if len({given.get(key) for given in conditions.values()}) > 1
    ]
    rows += [
        {"Quantity": figure_label(key), **{name: _cell(key, c.get(key)) for name, c in columns.items()}}
        for key in FIGURES
    ]
    origins = {names[r]: each.cycles.record.simulated for each in shown for r in each.cylinders}
    rows.append({"Quantity": "Data", **{name: "simulated" if origins[name] else "–" for name in columns}})
    return [row for row in rows if any(row[name] != "–" for name in columns)]


def _summaries(combustion: Combustion, cycle: int | None) -> list[tuple[CylinderCombustion, dict[str, Any]]]:
    if cycle is None:
        return [(result, result.summary()) for result in combustion.cylinders]
    return [(result, result.cycle_summary(cycle)) for result in combustion.cylinders if cycle < len(result)]


def _cell(key: str, value: float | str | None) -> str:
    if isinstance(value, float) and isfinite(value):
        decimals = 0 if key.endswith("_hz") else 2 if abs(value) < 20 and not key.endswith("_pct") else 1
        return f"{value:.{decimals}f}"
    return str(value) if isinstance(value, int | str) else "–"


def describe_combustion(combustion: Combustion, cycle: int | None = None) -> str:
    """Each cylinder's main figures; for more than two, their range and those that misfire or knock.

    ``cycle`` is a row of each cylinder's table, or None for the means.
    """
    summaries = _summaries(combustion, cycle)
    if len(summaries) <= 2:
        sentences = [_figures(result, figures) for result, figures in summaries]
    else:
        spans = [
            f"{name} {np.min(values):.2f} to {np.max(values):.2f} bar"
            for name, key in (("net IMEP", "imep_net_bar"), ("peak pressure", "peak_pressure_bar"))
            if np.isfinite(values := [figures[key] for _, figures in summaries]).all()
        ]
        sentences = [f"{len(summaries)} cylinders{': ' if spans else ''}{', '.join(spans)}."]
    if cycle is None:
        return " ".join([*sentences, *_faults(combustion.findings)])
    faults = [fault for result, _ in summaries for fault in _cycle_faults(result, cycle)]
    return " ".join([f"Cycle {cycle + 1}.", *sentences, *faults])


def describe_basis(combustion: Combustion, rig_name: str = "") -> str:
    """The rig and the TDC that the results rest on."""
    rig = f"Rig '{rig_name}'" if rig_name else "Rig"
    return f"{rig}: {describe_geometry(combustion)}. TDC: {describe_tdc_source(combustion)}."


def describe_geometry(combustion: Combustion) -> str:
    """The engine's dimensions, with a remark on those that the record's conditions set."""
    record = combustion.cycles.record
    assert record.rig is not None
    geometry = [
        text.format(value) + (" (this record's own)" if value != getattr(record.rig.engine, key) else "")
        for key, text in GEOMETRY.items()
        if (value := getattr(record.engine, key))
    ]
    return ", ".join(geometry) or "no geometry"


def describe_tdc_source(combustion: Combustion) -> str:
    """Where TDC comes from, in a few words."""
    if not any(result.placed for result in combustion.cylinders):
        return "not known"
    if setting := combustion.tdc_setting:
        return describe_setting(setting)
    return "from an anchor" if combustion.cycles.absolute else "from the pressure alone"


def _setting_name(setting: TdcSetting) -> str:
    return setting.key + (f" of channel '{setting.mark.key}'" if setting.mark else "")


def describe_tdc(tdc: Tdc) -> str:
    records = len({peak.record for peak in tdc.peaks})
    lead, name = f"From {records} motored records, " if records > 1 else "", _setting_name(tdc.setting)
    if tdc.old_deg is None:
        return f"{lead}TDC is found within {tdc.uncertainty_deg:.2f}°: {name} should be {tdc.new_deg:g}."
    size = f"{abs(tdc.offset_deg):.2f} ± {tdc.uncertainty_deg:.2f}°"
    found = f"{lead}TDC is {size} {'later' if tdc.offset_deg > 0 else 'earlier'} than the rig says"
    if tdc.confirms_rig:
        return f"{found}, so the two agree."
    return f"{found}: {name} should be {tdc.new_deg:g}, not {tdc.old_deg:g}."


def describe_unmarked_tdc(found: Sequence[UnmarkedTdc]) -> str:
    each = [
        f"Cylinder {tdc.cylinder}'s TDC comes {abs(tdc.before_peak_deg):.1f} ± {tdc.uncertainty_deg:.1f}° "
        f"{'before' if tdc.before_peak_deg >= 0 else 'after'} its pressure peak, first at {tdc.time_s:.5f} s."
        for tdc in found
    ]
    return " ".join(
        [*each, "It comes from the compression alone. The rig has no mark, so there is no key to correct."]
    )


def describe_setting(setting: TdcSetting) -> str:
    name = _setting_name(setting)
    return f"no {name}" if setting.angle_deg is None else f"{name} = {setting.angle_deg:g}"


def _figures(result: CylinderCombustion, summary: dict[str, Any]) -> str:
    tdc_deg = result.calibration.engine.tdc_deg

    def said(key: str, text: str) -> str:
        return text.format(summary[key]) if isfinite(summary.get(key, np.nan)) else ""

    def at(key: str, lead: str) -> str:
        late_deg = summary[key] - tdc_deg
        return said(key, f"{lead} {abs(late_deg):.1f}° {'after' if late_deg >= 0 else 'before'} TDC")

    imep = "IMEP {:.2f}" + said("imep_uncertainty_bar", " ± {:.2f}") + " bar"
    figures = [
        said("imep_net_bar", f"net {imep}") + said("imep_cov_pct", " (COV {:.1f}%)")
        or said("imep_gross_bar", f"gross {imep}"),
        "peak pressure" + said("peak_pressure_bar", " {:.1f} bar") + at("peak_angle_deg", " at"),
        at("spark_angle_deg", "spark at") or at("injection_angle_deg", "injection at"),
        said("ignition_delay_deg", "ignition delay {:.1f}°"),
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
    if knock := [finding.values for finding in findings if finding.kind == "knock"]:
        cylinders = dict.fromkeys(str(values["cylinder"]) for values in knock)
        knocking, cycles = (sum(values[key] for values in knock) for key in ("knocking", "cycles"))
        yield (
            f"Cylinder{'s' * (len(cylinders) > 1)} {', '.join(cylinders)} knock{'s' * (len(cylinders) == 1)} "
            f"in {knocking} of {cycles} cycles, up to {max(v['knock_max_bar'] for v in knock):.1f} bar."
        )


def _cycle_faults(result: CylinderCombustion, cycle: int) -> Iterator[str]:
    if result.placed and result.by_cycle["misfired"][cycle]:
        yield f"Cylinder {result.cylinder} does not fire."
    if (knock_bar := result.by_cycle["knock_bar"][cycle]) > result.knock_threshold_bar:
        yield f"Cylinder {result.cylinder} knocks at {knock_bar:.1f} bar."

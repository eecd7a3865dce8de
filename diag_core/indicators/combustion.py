"""The figures of the combustion analysis, under the keys that the ``combustion`` command uses."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import isfinite, nan, sqrt
from typing import Any, Literal

from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.signals.combustion import Combustion, analyse_combustion, pressure_channels
from diag_core.signals.combustion.wording import FIGURES

_LOWER_IS_WORSE = ("imep_net_bar", "imep_gross_bar", "imep_lnv_pct", "bmep_bar", "brake_power_kw")
_HIGHER_IS_WORSE = ("misfired_cycles", "fmep_bar", "bsfc_g_kwh", "isfc_g_kwh", "burn_duration_deg")
_SETTINGS = ("cycles", "gamma", "knock_threshold_bar", "knock_from_hz", "knock_to_hz")
"""These say how a record was analysed, so a change in them is no change in the engine."""
_FROM_TDC = {
    **dict.fromkeys(("imep_net_bar", "imep_gross_bar"), "imep_uncertainty_bar"),
    **dict.fromkeys(("peak_angle_deg", "ca10_deg", "ca50_deg", "ca90_deg"), "tdc_uncertainty_deg"),
}
"""The 95% interval that replaces a figure's repeatability where TDC comes from the pressure alone."""
REPEATABILITY = {
    "imep_net_bar": 0.08, "imep_gross_bar": 0.08, "imep_pumping_bar": 0.02, "fmep_bar": 0.1, "imep_cov_pct": 0.3,
    "imep_gross_cov_pct": 0.3, "imep_lnv_pct": 1.0, "peak_pressure_bar": 0.3, "mean_cycle_peak_bar": 0.3,
    "max_rise_bar_per_deg": 0.1, "compression_exponent": 0.01, "misfired_cycles": 0.3, "knocking_cycles_pct": 3.0,
    "ignition_delay_ms": 0.05,
}  # fmt: skip
"""This and the next three are a judgement of what a remount changes, not a measurement: about 0.2° of TDC."""
ANGLE_REPEATABILITY_DEG = 0.5
GAIN_REPEATABILITY_PCT = 1.0
KNOCK_REPEATABILITY_PCT = 25.0
"""The chamber's modes have nodes, and their amplitude swings widely from one run of cycles to the next."""


def _worse(key: str) -> Literal["higher", "lower", "either"]:
    if key in _LOWER_IS_WORSE or key.endswith("efficiency_pct"):
        return "lower"
    return "higher" if key in _HIGHER_IS_WORSE or key.startswith("knock") or "_cov_" in key else "either"


def _indicator(key: str, title: str, unit: str) -> Indicator:
    if unit == "°":
        return Indicator(key, title, unit, "combustion", _worse(key), ANGLE_REPEATABILITY_DEG)
    percent = KNOCK_REPEATABILITY_PCT if key.startswith("knock") else GAIN_REPEATABILITY_PCT
    spread = REPEATABILITY.get(key, 0.0)
    return Indicator(key, title, unit, "combustion", _worse(key), spread, repeatability_pct=percent)


INDICATORS = {
    key: _indicator(key, title, unit)
    for key, (title, unit) in FIGURES.items()
    if unit is not None and key not in _SETTINGS
}


def combustion_of(subject: Subject) -> Combustion:
    """The subject's combustion analysis. Call it through `Subject.analysis`, which keeps the result."""
    pressure_channels(subject.wired)
    return analyse_combustion(subject.cycles)


def _sampling_error(key: str, summary: Mapping[str, Any]) -> float:
    """The standard error of a measure of cyclic variation, for normally distributed cycles."""
    if "_cov_" in key:
        return summary[key] / sqrt(2 * max(summary["cycles"] - 1, 1))
    # The least of 10 to 300 cycles scatters by 0.6 to 0.4 of their standard deviation.
    return 0.5 * (summary.get("imep_cov_pct") or 0.0) if key == "imep_lnv_pct" else 0.0


@measures(*INDICATORS.values())
def combustion_figures(subject: Subject) -> Iterator[Reading]:
    """Each measured cylinder's figures, from its first sensor, and the engine's brake figures."""
    combustion = subject.analysis(combustion_of)
    first_sensors = {result.cylinder: result for result in reversed(combustion.cylinders)}
    for cylinder, result in sorted(first_sensors.items()):
        summary = result.summary()
        for key in INDICATORS:
            if summary.get(key) is None or not isfinite(summary[key]):
                continue
            if key in result.by_cycle:
                reading = Reading.of_cycles(key, result.by_cycle[key], cylinder)
            else:
                reading = Reading(key, float(summary[key]), cylinder, _sampling_error(key, summary))
            doubt = summary.get(_FROM_TDC.get(key, ""), nan)
            yield replace(reading, remount_error=doubt / 2) if isfinite(doubt) else reading
    yield from (Reading(key, value) for key, value in combustion.performance().items() if isfinite(value))

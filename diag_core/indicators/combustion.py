"""The figures of the combustion analysis, under the keys that the ``combustion`` command uses."""

from collections.abc import Iterator
from math import isfinite
from typing import Literal

from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.signals.combustion import Combustion, analyse_combustion, pressure_channels
from diag_core.signals.combustion.wording import FIGURES

_LOWER_IS_WORSE = ("imep_net_bar", "imep_gross_bar", "imep_lnv_pct", "bmep_bar", "brake_power_kw")
_HIGHER_IS_WORSE = ("misfired_cycles", "fmep_bar", "bsfc_g_kwh", "isfc_g_kwh", "burn_duration_deg")
_SETTINGS = ("cycles", "gamma", "knock_threshold_bar", "knock_from_hz", "knock_to_hz")
"""These say how a record was analysed, so a change in them is no change in the engine."""
REPEATABILITY = {
    "imep_net_bar": 0.1, "imep_gross_bar": 0.1, "imep_pumping_bar": 0.02, "fmep_bar": 0.1, "imep_cov_pct": 0.3,
    "imep_gross_cov_pct": 0.3, "imep_lnv_pct": 1.0, "peak_pressure_bar": 1.0, "mean_cycle_peak_bar": 1.0,
    "max_rise_bar_per_deg": 0.2, "heat_j": 15.0, "compression_exponent": 0.01,
}  # fmt: skip
"""A judgement from what a remount changes: about 1% of a sensor's gain, and 0.2° of TDC. Not measured."""
ANGLE_REPEATABILITY_DEG = 0.5


def _worse(key: str) -> Literal["higher", "lower", "either"]:
    if key in _LOWER_IS_WORSE or key.endswith("efficiency_pct"):
        return "lower"
    return "higher" if key in _HIGHER_IS_WORSE or key.startswith("knock") or "_cov_" in key else "either"


INDICATORS = {
    key: Indicator(
        key,
        title,
        unit,
        "combustion",
        _worse(key),
        REPEATABILITY.get(key, ANGLE_REPEATABILITY_DEG if unit == "°" else 0.0),
    )
    for key, (title, unit) in FIGURES.items()
    if unit is not None and key not in _SETTINGS
}


def combustion_of(subject: Subject) -> Combustion:
    """The subject's combustion analysis. Call it through `Subject.analysis`, which keeps the result."""
    pressure_channels(subject.record)
    return analyse_combustion(subject.cycles)


@measures(*INDICATORS.values())
def combustion_figures(subject: Subject) -> Iterator[Reading]:
    """Each measured cylinder's figures, from its first sensor, and the engine's brake figures."""
    combustion = subject.analysis(combustion_of)
    first_sensors = {result.cylinder: result for result in reversed(combustion.cylinders)}
    for cylinder, result in sorted(first_sensors.items()):
        errors = result.standard_errors()
        for key, value in result.summary().items():
            if key in INDICATORS and value is not None and isfinite(value):
                yield Reading(key, float(value), cylinder, errors.get(key, 0.0))
    yield from (Reading(key, value) for key, value in combustion.performance().items() if isfinite(value))

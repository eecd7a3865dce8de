"""What the analysis of cylinder pressure has to say besides its figures. `wording` puts it in sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Severity = Literal["fault", "warning", "setup", "note"]
"""A fault of the engine; a result in doubt; something to add to the rig or record; a plain remark."""

SEVERITIES: dict[str, Severity] = {
    "misfire": "fault",
    "knock": "fault",
    "unusable_channel": "warning",
    "coarse_angle": "warning",
    "approximate_angle": "warning",
    "incomplete_cycles": "warning",
    "clipped": "warning",
    "incredible_loss_angle": "warning",
    "unusable_record": "warning",
    "outlying_record": "warning",
    "tdc_from_pressure": "warning",
    "tdc_from_anchor": "warning",
    "tdc_of_fired_cylinder": "warning",
    "doubtful_tdc": "warning",
    "drifting_angle": "warning",
    "no_pulse": "warning",
    "burn_before_spark": "warning",
    "missing_setting": "setup",
    "unlisted_ignition": "setup",
    "no_heating_value": "setup",
    "no_pressure_unit": "setup",
    "partial_cycle": "setup",
    "assumed_intake_pressure": "setup",
    "assumed_valve_timing": "setup",
    "assumed_loss_angle": "setup",
    "impossible_exponent": "setup",
    "fired_cylinder": "note",
    "fired_records": "note",
    "narrow_knock_band": "note",
}
"""Every kind of finding."""


@dataclass(frozen=True)
class Finding:
    """A fault, a doubt or an assumption.

    Attributes
    ----------
    kind : str
        A key of `SEVERITIES`, such as "misfire" or "clipped".
    values : mapping
        The numbers and names that go with it.
    """

    kind: str
    values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def severity(self) -> Severity:
        return SEVERITIES[self.kind]

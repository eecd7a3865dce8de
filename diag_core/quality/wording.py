"""The sentence for each kind of quality finding. The checks themselves return only data."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from diag_core.records.wording import describe_note
from diag_core.words import count

if TYPE_CHECKING:
    from diag_core.quality.findings import Finding

_OFFSET_ADVICE = "An offset comes from the recorder, not the engine: test on separate recordings."
_CLUES = {
    "offset": ("DC offset", _OFFSET_ADVICE),
    "offset_and_level": ("DC offset and level", _OFFSET_ADVICE),
    "level": (
        "level",
        "A fault can change the level, but so do gain and the sensor's place: test on recordings made "
        "after setting up again.",
    ),
    "speed": (
        "speed",
        "A model may learn the speed and not the fault: record every label at the same speeds.",
    ),
    "sample_rate": (
        "sample rate",
        "A model may learn the recorder and not the fault: record every label at one rate.",
    ),
}


def describe(finding: "Finding") -> str:
    """Whole sentences that name the channel, the place and the remedy, so that they can be shown alone."""
    if finding.kind not in _SENTENCES:
        return describe_note(finding.kind, finding.channel, finding.values)
    return _SENTENCES[finding.kind](finding, **finding.values)


def _place(finding: "Finding") -> str:
    if finding.start_s is None or finding.stop_s is None:
        return f"from sample {finding.values['start'] + 1:,} to {finding.values['stop']:,}"
    decimals = int(min(max(1 - math.log10(abs(finding.stop_s - finding.start_s) or 1e-3), 2), 9))
    return f"from {finding.start_s:.{decimals}f} s to {finding.stop_s:.{decimals}f} s"


def _clipping(finding: "Finding", samples: int, share: float, **_: int) -> str:
    return (
        f"Channel '{finding.channel}' is clipped {_place(finding)}: {count(samples, 'sample')} "
        f"({100 * share:.2g}% of the channel) sit at the limit of its range, "
        "so peaks read too low. Record with less gain or a wider range."
    )


def _dead(finding: "Finding", level: float | None, unit: str, **_: int) -> str:
    sign = (
        "it shows only the converter's last bits" if level is None else f"every sample is {level:.4g} {unit}"
    )
    return f"Channel '{finding.channel}' is dead: {sign.strip()}. Check the sensor, its cable and its supply."


def _stuck(finding: "Finding", samples: int, runs: int, **_: int) -> str:
    return (
        f"Channel '{finding.channel}' is stuck{'' if runs == 1 else f' {runs:,} times'} {_place(finding)}: "
        f"{samples:,} samples do not change. Check for an overloaded amplifier, or a dropout that the "
        "recorder filled in."
    )


def _dropout(finding: "Finding", samples: int, runs: int, **_: int) -> str:
    return (
        f"Channel '{finding.channel}' has {'a dropout' if runs == 1 else count(runs, 'dropout')} "
        f"{_place(finding)}: {samples:,} samples are exactly zero. Check the cable and the recorder's buffer."
    )


def _nan(finding: "Finding", samples: int, **_: int) -> str:
    return (
        f"Channel '{finding.channel}' lacks a number in {count(samples, 'sample')} (NaN, overload or empty) "
        f"{_place(finding)}. Export the record again, or cut that stretch out."
    )


def _uneven_time(
    finding: "Finding", samples: int, shortest_s: float, longest_s: float, usual_s: float, **_: int
) -> str:
    return (
        f"Channel '{finding.channel}' has {count(samples, 'uneven time step')} {_place(finding)}; the record's "
        f"steps run from {1000 * shortest_s:.4g} to {1000 * longest_s:.4g} ms, where {1000 * usual_s:.4g} ms "
        "is usual. Samples were lost or the clock is unsteady: check the recorder's buffer."
    )


def _mains_hum(finding: "Finding", mains_hz: int, share: float, **_: int) -> str:
    return (
        f"Channel '{finding.channel}' has mains hum {_place(finding)}: a steady {mains_hz} Hz line holds "
        f"{share:.0%} of its power. Look for a ground loop, and keep the cable away from power leads."
    )


def _rate(
    finding: "Finding", rate_hz: float, rpm: float, low_rpm: float, high_rpm: float, from_crank: bool
) -> str:
    return (
        f"At a sample rate of {rate_hz:,.10g} Hz, channel '{finding.channel}' shows the engine at about "
        f"{rpm:,.0f} rpm, outside its rpm_range of {low_rpm:,.0f} to {high_rpm:,.0f}. If the rate is wrong, "
        f"give rate_hz at the top of the rig file; else correct rpm_range{' or teeth' if from_crank else ''}."
    )


def _no_rate(_: "Finding", channels: list[str] | None) -> str:
    which = f" for {', '.join(map(repr, channels))}" if channels else ""
    return (
        f"The file gives no sample rate{which}. Give rate_hz at the top of the rig file, "
        "or give a time column the role 'time'."
    )


def _wheel(finding: "Finding", cause: str, remedy: str) -> str:
    return f"{cause[0].upper()}{cause[1:]}. {remedy}."


def _shortcut(finding: "Finding", clue: str, accuracy: float, chance: float, f1: dict[str, float]) -> str:
    name, advice = _CLUES[clue]
    subject = f"{name} of the {finding.channel}" if finding.channel else name
    labels = ", ".join(f"'{label}' (F1 {score:.2f})" for label, score in f1.items())
    what = labels or f"the label {accuracy:.0%} of the time, where chance is {chance:.0%}"
    gives = "give" if clue == "offset_and_level" else "gives"
    return f"Shortcut: on held-out data, the {subject} alone {gives} away {what}. {advice}"


def _overlap(_: "Finding", other: str, duplicate: bool, share: float) -> str:
    what = "Is a duplicate of" if duplicate else f"Overlaps by about {share:.0%} with"
    return f"{what} '{other}', so the two stay on one side of every split."


_SENTENCES: dict[str, Callable[..., str]] = {
    "clipping": _clipping,
    "dead": _dead,
    "stuck": _stuck,
    "dropout": _dropout,
    "nan": _nan,
    "uneven_time": _uneven_time,
    "mains_hum": _mains_hum,
    "rate": _rate,
    "no_rate": _no_rate,
    "wheel": _wheel,
    "shortcut": _shortcut,
    "overlap": _overlap,
}

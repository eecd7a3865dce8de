"""A health check in sentences and rows, for the command, the page and the report alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.health.registry import Kind
from diag_core.health.result import Health
from diag_core.indicators import all_indicators
from diag_core.words import count, listed

NAMES: dict[Kind, str] = {
    "misfire": "a misfire",
    "compression": "low compression",
    "knock": "a knock",
    "tick": "a tick",
    "unsteady": "an unsteady speed",
    "tone": "a stray tone",
}
NOT_HEALTHY = (
    "Finding nothing does not show that an engine is healthy: many faults leave these measures unchanged."
)
ORDINARY_CREDIT = (
    "The ordinary range holds nine in ten of 50 phone recordings of idling cars, by KaroDievas "
    "(github.com/KaroDievas/car-sound-classification-with-keras, MIT licence)."
)


@dataclass(frozen=True)
class Checked:
    """A file with its health, or with why nothing can be said."""

    file: str
    health: Health | None = None
    refusal: CrankscopeError | None = None

    @property
    def simulated(self) -> bool:
        return bool(self.health and self.health.record.simulated)


def headline(checked: Checked) -> str:
    if checked.health is None:
        return f"Nothing can be said: {_reason(checked.refusal)}"
    if kinds := dict.fromkeys(finding.kind for finding in checked.health.findings):
        return f"Found {listed([NAMES[kind] for kind in kinds])}."
    made = len(checked.health.outcomes)
    return f"Nothing was found by {count(made, 'check')}." if made else "No check could be made."


def batch_headline(batch: Sequence[Checked]) -> str:
    counts = Counter(
        "refused" if not one.health else "with findings" if one.health.findings else "with nothing found"
        for one in batch
    )
    return f"Of {len(batch)} records: {listed([f'{n} {what}' for what, n in sorted(counts.items())])}."


def engine_sentence(health: Health) -> str:
    """The speed and the cylinder count, and where in the record they come from."""
    counted = "" if health.record.rig else ", as counted in the record"
    sentences = (
        [f"The engine has {count(health.cylinders, 'cylinder')}{counted}."] if health.cylinders else []
    )
    if stretches := health.stretches:
        seconds = sum(stretch["stop_s"] - stretch["start_s"] for stretch in stretches)
        where = f"{seconds:.1f} s" + f" in {len(stretches)} stretches" * (len(stretches) > 1)
        lowest = "at" if len(stretches) == 1 else "the idle being at"
        sentences.append(f"It runs steadily for {where}, {lowest} {health.idle_rpm:.0f} rpm.")
    elif health.cycles and health.cycles.track.clocked:
        ends = dict.fromkeys(f"{rpm:.0f}" for rpm in (health.cycles.rpm.min(), health.cycles.rpm.max()))
        sentences.append(f"It runs at {' to '.join(ends)} rpm.")
    if health.rival_rpm:
        sentences.append(
            f"The speed is in doubt, and the checks with it: {health.rival_rpm:.0f} rpm fits about as well. "
            "A longer record, or a rig with rpm_range, settles it."
        )
    return " ".join(sentences)


def skipped_sentences(health: Health) -> list[str]:
    """What could not be checked, with the checks that share a cause in one sentence.

    A sensor that the record lacks is not mentioned where another has looked for the same faults.
    """
    covered = {kind for check in health.outcomes for kind in check.kinds}
    titles: dict[str, list[str]] = {}
    for check, error in health.skipped.items():
        if not (isinstance(error, MissingSettingError) and covered.issuperset(check.kinds)):
            titles.setdefault(_reason(error), []).append(check.title[0].lower() + check.title[1:])
    return [f"Not checked ({'; '.join(names)}): {reason}" for reason, names in titles.items()]


def health_notes(health: Health) -> list[str]:
    notes = [*health.record.notes, *(health.cycles.track.notes if health.cycles else ())]
    return notes if health.findings else [NOT_HEALTHY, *notes]


def sentences(checked: Checked) -> list[str]:
    """Everything about one file, a sentence or two to a line."""
    first = f"{checked.file}{' (simulated)' * checked.simulated}: {headline(checked)}"
    if (health := checked.health) is None:
        return [first]
    found = [finding.message for finding in health.findings]
    made = [f"{check.title}. {outcome.summary}" for check, outcome in health.outcomes.items()]
    return [first, *found, engine_sentence(health), *made, *skipped_sentences(health), *health_notes(health)]


def indicator_rows(health: Health) -> list[dict[str, str]]:
    """Each reading beside the range of ordinary engines."""
    indicators, rows = all_indicators(), []
    for reading in health.readings:
        one = indicators[reading.key]
        rows.append(
            {
                "Indicator": one.title
                + ("" if reading.cylinder is None else f", cylinder {reading.cylinder}"),
                "Value": f"{reading.value:.{0 if abs(reading.value) >= 100 else 1}f} {one.unit}",
                "Ordinary engines": f"{one.ordinary[0]:g} to {one.ordinary[1]:g} {one.unit}"
                if one.ordinary
                else "",
            }
        )
    return rows


def batch_rows(batch: Sequence[Checked]) -> list[dict[str, Any]]:
    return [
        {
            "Record": one.file,
            "Result": headline(one) if one.health else "Refused.",
            "Idle (rpm)": one.health and one.health.idle_rpm and round(one.health.idle_rpm),
            "Cylinders": one.health and one.health.cylinders,
            "Why refused": _reason(one.refusal),
        }
        for one in batch
    ]


def summary(checked: Checked) -> dict[str, Any]:
    """One record of the command's JSON."""
    if (health := checked.health) is None:
        nothing: dict[str, Any] = {"cylinders": None, "idle_rpm": None, "indicators": {}, "findings": []}
        return {"file": checked.file, "refusal": _reason(checked.refusal), **nothing}
    values: dict[str, Any] = {}
    for reading in health.readings:
        if reading.cylinder is None:
            values[reading.key] = reading.value
        else:
            values.setdefault(reading.key, {})[reading.cylinder] = reading.value
    indicators = all_indicators()
    return {
        "file": checked.file,
        "refusal": None,
        "cylinders": health.cylinders,
        "idle_rpm": health.idle_rpm,
        "rival_rpm": health.rival_rpm,
        "indicators": values,
        "findings": [asdict(finding) for finding in health.findings],
        "ordinary": {key: indicators[key].ordinary for key in values if indicators[key].ordinary},
        "stretches": health.stretches,
        "checked": {check.title: outcome.summary for check, outcome in health.outcomes.items()},
        "not_checked": {check.title: _reason(error) for check, error in health.skipped.items()},
        "notes": health_notes(health),
        "simulated": checked.simulated,
    }


def _reason(error: CrankscopeError | None) -> str:
    return error.reason if error else ""

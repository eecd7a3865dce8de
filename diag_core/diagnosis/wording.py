"""A diagnosis in sentences, and as plain values."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from diag_core.datasets.spelling import label_key
from diag_core.diagnosis.evidence import Change
from diag_core.engine import EVENT_NAMES
from diag_core.models.calibration import UNCALIBRATED, percent
from diag_core.models.prediction import Caution
from diag_core.scoring.scorecard import UNKNOWN
from diag_core.scoring.statistics import luck_sentence
from diag_core.words import count, some_names

if TYPE_CHECKING:
    from diag_core.diagnosis.diagnosis import Anomaly, Diagnosis

_COMES_AND_GOES = " in {fraction:.0%} of the record, first at {first_s:.1f} s: the fault may come and go."
_CAUTIONS: dict[str, Callable[..., str]] = {
    "speed": lambda value, taught: _outside(f"speed of {value:.0f} rpm", taught, 0),
    "load": lambda value, taught: _outside(f"load of {value:.1f} bar IMEP", taught, 1),
    "lost-sensor": "Channel '{channel}' is missing or hears no engine, and was left out.".format,
    "other-engine": lambda engines: (
        f"It sounds like another engine or microphone than the training records. The model learnt this class from "
        f"{count(engines, 'engine')}, which limits its confidence."
    ),
    "no-novelty-detector": (
        "This model cannot tell when a record is like none of its classes. The default model can."
    ).format,
    "uncalibrated": UNCALIBRATED.format,
    "intermittent": ("But {label} shows" + _COMES_AND_GOES).format,
    "intermittent-anomaly": ("But it lies beyond the limit of {label}" + _COMES_AND_GOES).format,
    "health-finding": lambda finding: f"But the health check has a finding. {finding.message}",
    "no-health-check": "The health check could not be made: {cause}.".format,
    "no-skill": lambda accuracy: f"Do not rely on it. {luck_sentence(accuracy)}.",
}
_IN_BRIEF: dict[str, Callable[..., str]] = {
    "intermittent": "{label} in {fraction:.0%} of the record".format,
    "intermittent-anomaly": "beyond the limit in {fraction:.0%} of the record".format,
    "health-finding": "health check: {finding.kind}".format,
    "no-skill": "the model did no better than luck".format,
}
"""Each warning, for a table."""
_CHANGES = {
    "event_level_db": "its loudest event growing by {:.2g} dB",
    "event_shift_deg": "its loudest event moving by {:.2g}°",
    "uneven_firing_db": "the lines between the firing orders rising by {:.2g} dB",
    "octave_level_db": "one octave changing by {:.2g} dB",
}


def caution_sentences(cautions: Sequence[Caution], severity: str) -> tuple[str, ...]:
    return tuple(_CAUTIONS[one.kind](**one.values) for one in cautions if one.severity == severity)


def warnings_in_brief(found: "Diagnosis") -> list[str]:
    warnings = [one for one in found.cautions if one.severity == "warning"]
    return list(dict.fromkeys(_IN_BRIEF[one.kind](**one.values) for one in warnings))


def verdict_in_brief(found: "Diagnosis") -> str:
    """For a table or a count, in which a healthy with a warning must not pass for healthy."""
    if found.refusal:
        return "refused"
    return (
        f"{found.verdict} with a warning"
        if found.verdict == found.healthy and not found.passed
        else found.verdict
    )


def _outside(what: str, taught: tuple[float, float], digits: int) -> str:
    span = " to ".join(dict.fromkeys(f"{end:.{digits}f}" for end in taught))
    return f"Its {what} is outside the training range of {span}."


def verdict_sentence(found: "Diagnosis") -> str:
    """The verdict, and the warnings against it: a fault that comes and goes, or a finding of the health check."""
    return " ".join([_pooled(found), *found.doubts])


def _pooled(found: "Diagnosis") -> str:
    if found.refusal:
        return f"No verdict: {found.refusal}"
    extent = count(found.cycles, "cycle") if found.cycles else f"{found.seconds:.3g} s"
    basis = f"{percent(found.confidence)} confidence, from {extent}"
    if found.margin is not None and found.verdict == UNKNOWN:
        return f"Unknown: it departs from the healthy records ({1 - found.margin:.1f} times the limit, from {extent})."
    if found.margin is not None:
        whole = "" if found.passed else " taken as a whole"
        margin = f"a margin of {found.margin:.0%} to the limit"
        return f"No change from the healthy records{whole} ({margin}, from {extent})."
    if found.verdict == UNKNOWN:
        return f"Unknown: it is like no class that the model was taught ({basis}). The closest is {found.closest}."
    if found.verdict == found.healthy:
        label = "" if found.verdict.casefold() == "healthy" else f", class {found.verdict}"
        return (
            f"Healthy{label} ({basis})."
            if found.passed
            else f"In doubt: the model says healthy{label} ({basis})."
        )
    return f"{'Fault' if found.healthy else 'Class'}: {found.verdict} ({basis})."


def correction_sentences(found: "Diagnosis") -> list[str]:
    """How the engineer's own label stands to this verdict, whichever model's verdict it was given under."""
    if not (label := found.settled_label):
        return []
    agrees = label_key(label) == label_key(found.verdict)
    return [
        f"The engineer has labelled this record {label}, which {'confirms' if agrees else 'corrects'} this verdict."
    ]


def batch_sentence(diagnoses: Sequence["Diagnosis"]) -> str:
    counts = Counter(map(verdict_in_brief, diagnoses))
    return (
        f"Of {len(diagnoses)} records: {', '.join(f'{n} {verdict}' for verdict, n in counts.most_common())}."
    )


def evidence_sentences(found: "Diagnosis") -> list[str]:
    sentences = [_change_sentence(found.change)] if found.change else []
    if (anomaly := found.from_healthy) and found.verdict == found.healthy:
        sentences.append(
            f"Taken as a whole, its departure from healthy is {anomaly.ratio:.1f} times the limit."
        )
        if found.timeline and (steps := found.timeline.departure) is not None and steps.max() > 1:
            sentences.append(
                f"In its worst part, which scatters more, it is {steps.max():.1f} times the limit."
            )
    elif anomaly and anomaly.ratio < 1 and found.verdict != UNKNOWN:
        sentences.append(
            f"Taken as a whole it is within the scatter of the healthy records ({anomaly.ratio:.1f} times the "
            "limit), so the verdict rests on what tells the taught classes apart."
        )
    elif anomaly and anomaly.notable:
        sentences.append(f"It differs from healthy most in {_anomaly_words(anomaly)}.")
    if found.from_closest and found.from_closest.ratio > 1 and found.closest != found.healthy:
        sentences.append(f"It differs from {found.closest} in {_anomaly_words(found.from_closest)}.")
    if found.compared_with:
        sentences.append(
            f"It was compared with {some_names(found.compared_with)}: the healthy records of the engine that it "
            "sounds most like, at the nearest speed and load."
        )
        changes = " or ".join(_CHANGES[kind].format(size) for kind, size in found.smallest_changes.items())
        if changes:
            sentences.append(f"The baseline would have flagged {changes}. A smaller fault can pass.")
    elif found.nearest:
        listed = ", ".join(f"{one.name} ({one.label})" for one in found.nearest)
        sentences.append(f"The nearest training records are {listed}.")
    return sentences


def summary(found: "Diagnosis") -> dict[str, Any]:
    """For JSON."""
    timeline, classes = found.timeline, list(found.probabilities)
    steps = zip(timeline.start_s, timeline.stop_s, timeline.probabilities, strict=True) if timeline else ()
    return {
        "file": found.file,
        "verdict": found.verdict,
        "confidence": found.confidence,
        "calibrated": found.calibrated,
        "answer": verdict_sentence(found),
        "refusal": found.refusal,
        "warnings": warnings_in_brief(found),
        "probabilities": found.probabilities if found.margin is None else {},
        "margin": found.margin,
        "smallest_changes": found.smallest_changes,
        "compared_with": found.compared_with,
        "departure": found.from_healthy
        and asdict(found.from_healthy) | {"meaning": found.from_healthy.meaning},
        "event": found.change and asdict(found.change),
        "nearest": [asdict(one) for one in found.nearest],
        **found.running.model_dump(),
        "timeline": [
            {
                "start_s": start_s,
                "stop_s": stop_s,
                "closest": classes[step.argmax()],
                "probability": step.max() if found.margin is None else None,
                "departure": None
                if timeline is None or timeline.departure is None
                else timeline.departure[at],
            }
            for at, (start_s, stop_s, step) in enumerate(steps)
        ],
        "notes": found.notes,
        "simulated": found.simulated,
    }


def _anomaly_words(anomaly: "Anomaly") -> str:
    where = "" if anomaly.angle_deg is None else f" near {anomaly.angle_deg:.0f}°"
    return f"{anomaly.meaning}{where}, on {anomaly.channel}: {anomaly.ratio:.1f} times the limit"


def _change_sentence(change: Change) -> str:
    what = f"The stretch near {change.angle_deg:.0f}°, where no event is due,"
    if change.event:
        what = f"{EVENT_NAMES[change.event].capitalize()} of cylinder {change.cylinder}"
    parts = [f"{abs(change.level_change_db):.1f} dB {'louder' if change.level_change_db > 0 else 'quieter'}"]
    if change.shift_deg is not None:
        parts.insert(0, f"{abs(change.shift_deg):.1f}° {'later' if change.shift_deg > 0 else 'earlier'}")
    return f"{what} is {' and '.join(parts)} than in the healthy records, on {change.channel}."

"""A diagnosis in sentences, and as plain values."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from diag_core.diagnosis.evidence import Change
from diag_core.engine import EVENT_NAMES
from diag_core.models.calibration import UNCALIBRATED, percent
from diag_core.models.prediction import Caution
from diag_core.scoring.scorecard import UNKNOWN
from diag_core.scoring.statistics import luck_sentence

if TYPE_CHECKING:
    from diag_core.diagnosis.diagnosis import Anomaly, Diagnosis

_COMES_AND_GOES = " in {fraction:.0%} of the record, first at {first_s:.1f} s: the fault may come and go."
_CAUTIONS: dict[str, Callable[..., str]] = {
    "speed": lambda value, taught: _outside(f"speed of {value:.0f} rpm", taught, 0),
    "load": lambda value, taught: _outside(f"load of {value:.1f} bar IMEP", taught, 1),
    "lost-sensor": "Channel '{channel}' is missing or hears no engine, and was left out.".format,
    "other-engine": "It sounds like another engine or microphone than the training records.".format,
    "no-novelty-detector": (
        "This model cannot tell when a record is like none of its classes. The default model can."
    ).format,
    "uncalibrated": UNCALIBRATED.format,
    "intermittent": ("But {label} shows" + _COMES_AND_GOES).format,
    "intermittent-anomaly": ("It lies beyond the limit of {label}" + _COMES_AND_GOES).format,
    "no-skill": lambda accuracy: f"Do not rely on it. {luck_sentence(accuracy)}.",
}


def caution_sentences(cautions: Sequence[Caution], severity: str) -> tuple[str, ...]:
    return tuple(_CAUTIONS[one.kind](**one.values) for one in cautions if one.severity == severity)


def _outside(what: str, taught: tuple[float, float], digits: int) -> str:
    span = " to ".join(dict.fromkeys(f"{end:.{digits}f}" for end in taught))
    return f"Its {what} is outside the training range of {span}."


def verdict_sentence(found: "Diagnosis") -> str:
    """A fault that comes and goes is part of the answer, since pooling may call such a record healthy."""
    return " ".join([_pooled(found), *found.doubts])


def _pooled(found: "Diagnosis") -> str:
    if found.refusal:
        return f"No verdict: {found.refusal}"
    extent = f"{found.cycles} cycle{'s' * (found.cycles > 1)}" if found.cycles else f"{found.seconds:.3g} s"
    basis = f"{percent(found.confidence)} confidence, from {extent}"
    if found.verdict == UNKNOWN and len(found.probabilities) == 1:
        return f"Unknown: it departs from the healthy records ({basis})."
    if found.verdict == UNKNOWN:
        return f"Unknown: it is like no class that the model was taught ({basis}). The closest is {found.closest}."
    if found.verdict == found.healthy:
        label = "" if found.verdict.casefold() == "healthy" else f", class {found.verdict}"
        return f"Healthy{label} ({basis})."
    return f"{'Fault' if found.healthy else 'Class'}: {found.verdict} ({basis})."


def batch_sentence(diagnoses: Sequence["Diagnosis"]) -> str:
    counts = Counter("refused" if one.refusal else one.verdict for one in diagnoses)
    return f"Of {len(diagnoses)} records: {', '.join(f'{count} {verdict}' for verdict, count in counts.most_common())}."


def evidence_sentences(found: "Diagnosis") -> list[str]:
    sentences = [_change_sentence(found.change)] if found.change else []
    if (anomaly := found.from_healthy) and found.verdict == found.healthy:
        sentences.append(f"Its largest departure from healthy is {anomaly.ratio:.1f} times the limit.")
    elif anomaly and anomaly.ratio < 1 and found.verdict != UNKNOWN:
        sentences.append(
            f"Taken as a whole it is within the scatter of the healthy records ({anomaly.ratio:.1f} times the "
            "limit), so the verdict rests on what tells the taught classes apart."
        )
    elif anomaly and anomaly.notable:
        sentences.append(f"It differs from healthy most in {_anomaly_words(anomaly)}.")
    if found.from_closest and found.from_closest.ratio > 1 and found.closest != found.healthy:
        sentences.append(f"It differs from {found.closest} in {_anomaly_words(found.from_closest)}.")
    if found.nearest:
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
        "probabilities": found.probabilities,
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
                "probability": step.max(),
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

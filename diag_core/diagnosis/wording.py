"""A diagnosis in sentences, and as plain values."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from diag_core.diagnosis.evidence import NOTABLE
from diag_core.diagnosis.result import Change, Diagnosis, Unlikeness
from diag_core.engine import EVENT_NAMES
from diag_core.models.reference import UNKNOWN


def percent(confidence: float) -> str:
    """Nothing is certain, so never 100%."""
    return "over 99%" if confidence > 0.99 else f"{confidence:.0%}"


def verdict_sentence(found: Diagnosis) -> str:
    """A fault that comes and goes is part of the answer, since pooling may call such a record healthy."""
    return " ".join([_pooled(found), *found.doubts])


def _pooled(found: Diagnosis) -> str:
    if found.refusal:
        return f"No verdict: {found.refusal}"
    basis = f"{percent(found.confidence)} confidence, from {found.extent}"
    if found.verdict == UNKNOWN and len(found.probabilities) == 1:
        return f"Unknown: it departs from the healthy records ({basis})."
    if found.verdict == UNKNOWN:
        return f"Unknown: it is like no class that the model was taught ({basis}). The closest is {found.closest}."
    if found.verdict == found.healthy:
        label = "" if found.verdict.casefold() == "healthy" else f", class {found.verdict}"
        return f"Healthy{label} ({basis})."
    return f"{'Fault' if found.healthy else 'Class'}: {found.verdict} ({basis})."


def batch_sentence(diagnoses: Sequence[Diagnosis]) -> str:
    counts = Counter("refused" if one.refusal else one.verdict for one in diagnoses)
    return f"Of {len(diagnoses)} records: {', '.join(f'{count} {verdict}' for verdict, count in counts.most_common())}."


def evidence_sentences(found: Diagnosis) -> list[str]:
    sentences = [_change_sentence(found.change)] if found.change else []
    if (unlike := found.from_healthy) and found.verdict == found.healthy:
        sentences.append(f"Its largest departure from healthy is {unlike.ratio:.1f} times the limit.")
    elif unlike and unlike.ratio < 1 and found.verdict != UNKNOWN:
        sentences.append(
            f"Taken as a whole it is within the scatter of the healthy records ({unlike.ratio:.1f} times the "
            "limit), so the verdict rests on what tells the taught classes apart."
        )
    elif unlike and unlike.ratio > NOTABLE:
        sentences.append(f"It differs from healthy most in {_how(unlike)}.")
    if found.from_closest and found.from_closest.ratio > 1 and found.closest != found.healthy:
        sentences.append(f"It differs from {found.closest} in {_how(found.from_closest)}.")
    if found.nearest:
        listed = ", ".join(f"{one.name} ({one.label})" for one in found.nearest)
        sentences.append(f"The nearest training records are {listed}.")
    return sentences


def summary(found: Diagnosis) -> dict[str, Any]:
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
        "departure": found.from_healthy and asdict(found.from_healthy),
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


def _how(unlike: Unlikeness) -> str:
    where = "" if unlike.angle_deg is None else f" near {unlike.angle_deg:.0f}°"
    return f"{unlike.meaning}{where}, on {unlike.channel}: {unlike.ratio:.1f} times the limit"


def _change_sentence(change: Change) -> str:
    what = f"The stretch near {change.angle_deg:.0f}°, where no event is due,"
    if change.event:
        what = f"{EVENT_NAMES[change.event].capitalize()} of cylinder {change.cylinder}"
    parts = [f"{abs(change.level_change_db):.1f} dB {'louder' if change.level_change_db > 0 else 'quieter'}"]
    if change.shift_deg is not None:
        parts.insert(0, f"{abs(change.shift_deg):.1f}° {'later' if change.shift_deg > 0 else 'earlier'}")
    return f"{what} is {' and '.join(parts)} than in the healthy records, on {change.channel}."

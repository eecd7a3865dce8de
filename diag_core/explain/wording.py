"""An explanation in sentences, and as plain values for tables and JSON."""

from dataclasses import asdict
from typing import Any

from diag_core.engine import EVENT_NAMES
from diag_core.explain.explanation import Explanation
from diag_core.explain.maps import DELETED, Map
from diag_core.explain.question import Question
from diag_core.explain.regions import Share, hold_majority, leading_share
from diag_core.explain.settings import SETTINGS
from diag_core.explain.shortcuts import Shortcut
from diag_core.models.calibration import percent
from diag_core.scoring.scorecard import UNKNOWN

NOTES = {
    "unknown distance": "The rig gives no distance for '{channel}', so its events may lie later than marked, and "
    "their windows are wider.",
    "relative angles": "Angles are relative, so no event is named.",
    "unplaced events": "Events that the rig's valve timing and firing order do not place count as gaps.",
    "no angles": "This model does not see where in the cycle a sound lies, so no event is named.",
    "subsampled": "The verdict rests on all {count} windows. {explained} of them were explained, evenly spread.",
}
SHORTCUTS = {
    "no skill": "On held-out windows this model did no better than luck could ({accuracy:.0%} right), so what it "
    "listens to may tell acquisitions apart, and not faults.",
    "within recording": "This model was tested only on recordings that it learnt from, so its evidence may tell "
    "acquisitions apart and not faults. Record each class again after remounting the sensors.",
    "confound": "{message}",
    "spectral balance": "Possible shortcut: {part:.0%} of the evidence for {subject} is the steady balance of high "
    "and low tones, the same all through the cycle. A fault can change that, but so can another mount, microphone "
    "place or day, which tells acquisitions apart and not faults.",
    "mains hum": "Shortcut: {part:.0%} of the evidence for {subject} lies in mains hum, at {hz} Hz on {on}. "
    "Cure the hum, then record and train again.",
    "steady line": "Shortcut: {part:.0%} of the evidence for {subject} lies in a steady line that may be mains hum, "
    "at {hz} Hz on {on}. Check at another speed, then record and train again.",
    "minor hum": "Possible shortcut: this record has mains hum at {hz} Hz on {on}, which not every class had in "
    "training. It carries {part:.0%} of the evidence here.",
    "gap": "{part:.0%} of the evidence lies in gaps between events, most of it from {span}. Something else sounds "
    "there, such as a gear, an injector or a valve's opening, or it is a shortcut.",
}
SHARE_KEYS = (
    "event",
    "cylinder",
    "channel",
    "span",
    "angle_deg",
    "coincides_with",
    "share",
    "low",
    "high",
    "chance",
)


def headline(found: Explanation) -> str:
    """Put an explanation's answer into words.

    Parameters
    ----------
    found : Explanation

    Returns
    -------
    str
        The verdict with its confidence, and the event or band that carries the evidence.
    """
    return f"{verdict_sentence(found)} {evidence_sentence(found)}"


def verdict_sentence(found: Explanation) -> str:
    """The verdict and, if that is unknown, what is explained instead."""
    verdict = f"Verdict: {found.verdict} ({percent(found.confidence)} confidence)."
    if found.in_doubt:
        return (
            f"{verdict} But a part of the record or the health check shows a fault, which Diagnose describes."
        )
    if found.verdict != UNKNOWN:
        return verdict
    which = "the closest class" if found.label == found.closest else "the class asked about"
    return (
        f"{verdict} The record is like no class that the model was taught, so what follows is no diagnosis: "
        f"it only shows the evidence for {which}, {found.label}."
    )


def evidence_sentence(found: Explanation) -> str:
    """What the removal singles out, or why nothing is claimed."""
    leading, subject, in_angle = found.leading, _subject(found.question), found.question.spec.in_angle
    kind = "event" if found.events else "stretch of the cycle" if in_angle else "band"
    if shortcut := found.decisive_shortcut:
        return f"No {kind} is claimed as evidence for {found.label}. {shortcut_sentence(found, shortcut)}"
    if not found.perturbation.has_evidence:
        return f"This record holds little or no evidence for {subject}, so no {kind} is claimed."
    if leading is None:
        return f"No {kind} stands out in the evidence for {subject}.{_over_all_cylinders(found.events)}"
    carries = (
        f"on {leading.channel}, carries {leading.share:.0%} of the evidence for {subject}, "
        f"{leading.ratio:.{int(leading.ratio < 9.95)}f} times chance."
    )
    if leading.event:
        return f"{EVENT_NAMES[leading.event].capitalize()} of cylinder {leading.cylinder}, {carries}"
    if not in_angle:
        return f"The band from {leading.span}, {carries}"
    remark = "No event is due there." if found.events else "Angles are relative."
    return f"The stretch from {leading.span}, {carries} {remark}"


def details(found: Explanation) -> str:
    """How many windows favour the closest class, and what replacing the leading region does to the score."""
    question, leading, removal = found.question, found.leading, found.removal
    votes = (question.log_probabilities.argmax(axis=1) == question.classes.index(found.closest)).sum()
    sentences = [f"{found.closest} is the closest class in {votes} of {len(question)} {question.unit}s."]
    if leading:
        before = found.perturbation.log_odds.mean()
        left = removal.probability_without(leading)
        fall = f"from {removal.probability:.0%} to {left:.0%}"
        probabilities = f", and its probability in these {question.unit}s {fall}"
        sentences.append(
            f"With {leading.span} on {leading.channel} taken from examples of {alternatives(question)}, the "
            f"log-odds of {found.label} fall from {before:.1f} to {before - leading.amount:.1f}"
            f"{probabilities if found.verdict == found.closest else ''}."
        )
    if leading and leading.coincides_with:
        others = " and ".join(leading.coincides_with)
        sentences.append(f"{leading.name} coincides with {others}, so they count as one.")
    return " ".join(sentences)


def alternatives(question: Question) -> str:
    """The classes that the explained one is set against."""
    first, *others = question.alternatives
    return "the other classes" if others else "healthy" if first == question.model.card.healthy else first


def map_sentence(found: Explanation, shown: Map) -> str:
    """What a map shows, and whether the removal bears that out."""
    if shown.empty:
        return f"The {shown.title} map for {found.label} is empty."
    highest, leading = leading_share(shown.shares), found.leading
    if highest:
        said = f"{shown.title} puts {_where(highest)}"
    else:
        said = f"{shown.title} is spread out: its largest share is {_where(shown.shares[0])}"
    if not found.agrees(shown):
        other = f"singles out {leading.name}" if leading else "does not bear that out"
        said = f"Map and removal disagree. {said}, but the removal {other}. Go by the removal."
    elif highest:
        said += ", and the removal agrees."
    else:
        said += ". The removal singles out the same place." if leading else "."
    if folded := found.folded(shown):
        what = "the sound in its bands" if shown.method == "occlusion" else "it"
        angle = "crank angle" if folded.cycles.absolute else "relative angle"
        peak = f"peaks at {folded.peak_deg:.0f}°, at {folded.contrast:.1f} times its mean"
        shape = peak if folded.contrast >= SETTINGS.folded_contrast else "is even"
        said += f" Folded into {angle}, {what} {shape}; a frame blurs {folded.blur_deg:.0f}°."
    return said


def deletion_sentence(found: Explanation, shown: Map) -> str:
    curves = found.deletion(shown)
    if curves is None:
        return "There is no deletion curve, since the map or the evidence is empty."
    compared = "faster than" if curves.beats_random else "no faster than"
    return (
        f"Replacing what {shown.title} ranks highest removes the evidence {compared} a random order "
        f"(area {curves.areas[0]:.2f} against {curves.areas[1]:.2f})."
    )


def randomised_sentence(found: Explanation, shown: Map) -> str:
    correlation = found.randomised(shown)
    if correlation is None:
        return f"No weights were randomised: {'the map is empty' if shown.empty else 'this model has none'}."
    if correlation < SETTINGS.alike_correlation:
        return f"With randomised weights the map changes, as it should (correlation {correlation:.2f})."
    return (
        f"With randomised weights the map hardly changes (correlation {correlation:.2f}), so it shows the "
        "signal more than what the model learnt."
    )


def shortcut_sentence(found: Explanation, shortcut: Shortcut) -> str:
    on, subject = " and ".join(shortcut.values.get("channels", ())), _subject(found.question)
    return SHORTCUTS[shortcut.cause].format(part=shortcut.part, subject=subject, on=on, **shortcut.values)


def cautions(found: Explanation) -> list[str]:
    """The shortcuts that the headline does not mention."""
    return [shortcut_sentence(found, one) for one in found.shortcuts if one is not found.decisive_shortcut]


def notes(found: Explanation) -> list[str]:
    return [NOTES[note.kind].format(**note.values) for note in found.notes]


def sensor_rows(found: Explanation) -> list[dict[str, Any]]:
    return [
        {
            "Sensor replaced": sensor.channel,
            "Part of the evidence": sensor.part,
            "Fall in log-odds": sensor.fall,
            "Probability left": sensor.probability,
        }
        for sensor in found.sensors
    ]


def summary(found: Explanation, shown: Map, *, tests: bool = False) -> dict[str, Any]:
    """The command's JSON. ``events`` and ``regions`` come from the removal; the map's own are under ``map``."""

    def share(row: Share) -> dict[str, Any]:
        return {key: getattr(row, key) for key in SHARE_KEYS}

    def removed(row: Share) -> dict[str, Any]:
        return share(row) | {"fall": row.amount, "probability": found.removal.probability_without(row)}

    leading, folded = found.leading, found.folded(shown)
    of_map: dict[str, Any] = {
        "method": shown.method,
        "layer": shown.layer,
        "answer": map_sentence(found, shown),
        "empty": shown.empty,
        "agrees": found.agrees(shown),
        "events": [share(row) for row in shown.shares if row.event],
        "regions": [share(row) for row in shown.shares if not row.event],
        "folded_peak_deg": folded and folded.peak_deg,
    }
    if tests:
        curves = found.deletion(shown)
        of_map["deletion"] = curves and {
            "replaced": DELETED,
            **asdict(curves),
            "beats_random": curves.beats_random,
        }
        of_map["randomised_correlation"] = found.randomised(shown)
    return {
        "answer": headline(found),
        "verdict": found.verdict,
        "confidence": found.confidence,
        "predicted": found.closest,
        "probabilities": found.probabilities,
        "label": found.label,
        "against": found.question.alternatives,
        "method": "removal",
        "absolute": bool(found.cycles and found.cycles.absolute),
        "leading_event": removed(leading) if leading and leading.event else None,
        "events": [removed(row) for row in found.events],
        "regions": [removed(row) for row in found.removal.shares if not row.event],
        "sensors": [asdict(sensor) for sensor in found.sensors],
        "shortcuts": [
            {"kind": one.kind, "message": shortcut_sentence(found, one), **asdict(one)}
            for one in found.shortcuts
        ],
        "map": of_map,
        "simulated": found.simulated,
    }


def _subject(question: Question) -> str:
    """What the evidence is for."""
    return f"{question.label} rather than {question.against}" if question.against else question.label


def _over_all_cylinders(events: list[Share]) -> str:
    """A sentence on the kind of event that carries most of the evidence, if one does."""
    for kind, words in EVENT_NAMES.items():
        if hold_majority(rows := [row for row in events if row.event == kind]):
            share, chance = sum(row.share for row in rows), sum(row.chance for row in rows)
            return f" Over all cylinders, {words} carries {share:.0%}, where chance is {chance:.0%}."
    return ""


def _where(row: Share) -> str:
    return f"{row.share:.0%} on {row.name} of {row.channel}, {row.ratio:.1f} times chance"

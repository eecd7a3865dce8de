"""An explanation in sentences."""

from diag_core.engine import EVENT_NAMES
from diag_core.explain.explanation import Explanation
from diag_core.explain.faithfulness import ALIKE
from diag_core.explain.methods import Map
from diag_core.explain.shares import Share, leader

FOLDED_CONTRAST = 1.15
"""A folded map has a peak from this many times its mean."""


def headline(found: Explanation) -> str:
    """The answer, which rests on the removal."""
    case, lead = found.case, found.lead
    kind = "event" if found.events else "stretch of the cycle" if case.spec.in_angle else "band"
    if found.doubt:
        return f"No {kind} is claimed as evidence for {case.label}. {found.doubt.message}"
    if not found.swap.speaks:
        return f"This record holds little or no evidence for {case.evidence_for}, so no {kind} is claimed."
    if lead is None:
        return (
            f"No {kind} stands out in the evidence for {case.evidence_for}.{_in_all_cylinders(found.events)}"
        )
    if lead.event or not case.spec.in_angle:
        return lead.sentence
    return f"{lead.sentence} {'No event is due there' if found.events else 'Angles are relative'}."


def verdict(found: Explanation) -> str:
    """What the model answered, and what replacing the leading region does to that."""
    case, lead, removal = found.case, found.lead, found.removal
    agreeing = (case.log_probabilities.argmax(axis=1) == case.classes.index(case.predicted)).sum()
    sentences = [f"The model's likeliest class is {case.predicted} ({agreeing} of {len(case)} {case.unit}s)."]
    if lead:
        sentences.append(
            f"With {lead.span} on {lead.channel} taken from examples of {case.rivals_in_words}, the log-odds of "
            f"{case.label} fall from {found.swap.before.mean():.1f} to {found.swap.before.mean() - lead.amount:.1f}, "
            f"and its probability from {removal.probability:.0%} to {removal.probability_without(lead):.0%}."
        )
    if lead and lead.coincides_with:
        sentences.append(
            f"{lead.name} coincides with {' and '.join(lead.coincides_with)}, so they count as one."
        )
    return " ".join(sentences)


def agrees(found: Explanation, shown: Map) -> bool:
    """Whether the map singles out what the removal does, on any sensor; or nothing, if it does not."""
    ours, theirs = found.lead, leader(shown.shares)
    return (ours and ours.name) == (theirs and theirs.name) or _overlap(ours, theirs)


def map_sentence(found: Explanation, shown: Map) -> str:
    """What the map shows, and whether the removal bears that out."""
    if shown.empty:
        return f"The {shown.title} map for {found.case.label} is empty."
    top = leader(shown.shares)
    if top is None:
        said = f"{shown.title} singles nothing out: its largest share is {_where(shown.shares[0])}"
    else:
        said = f"{shown.title} puts {_where(top)}"
    if not agrees(found, shown):
        other = f"singles out {found.lead.name}" if found.lead else "does not bear that out"
        said = f"Map and removal disagree. {said}, but the removal {other}. Go by the removal."
    else:
        said += ", and the removal agrees." if top else "."
    if folded := found.folded(shown):
        what = "the sound in its bands" if shown.method == "occlusion" else "it"
        angle = "crank angle" if folded.cycles.absolute else "relative angle"
        peak = f"peaks at {folded.peak_deg:.0f}°, at {folded.contrast:.1f} times its mean"
        said += (
            f" Folded into {angle}, {what} {peak if folded.contrast >= FOLDED_CONTRAST else 'is even'}; "
            f"a frame blurs {folded.blur_deg:.0f}°."
        )
    return said


def deletion_sentence(found: Explanation, shown: Map) -> str:
    curves = found.deletion(shown)
    if curves is None:
        return "There is no deletion curve, since the map or the evidence is empty."
    pace = "faster than" if curves.beats_random else "no faster than"
    return (
        f"Replacing what {shown.title} ranks highest removes the evidence {pace} a random order "
        f"(area {curves.areas[0]:.2f} against {curves.areas[1]:.2f})."
    )


def randomised_sentence(found: Explanation, shown: Map) -> str:
    likeness = found.randomised(shown)
    if likeness is None:
        return f"No weights were randomised: {'the map is empty' if shown.empty else 'this model is no network'}."
    if likeness < ALIKE:
        return f"With randomised weights the map changes, as it should (correlation {likeness:.2f})."
    return (
        f"With randomised weights the map hardly changes (correlation {likeness:.2f}), so it shows the signal "
        "more than what the model learnt."
    )


def cautions(found: Explanation) -> list[str]:
    """The shortcuts that the headline has not told."""
    return [shortcut.message for shortcut in found.shortcuts if shortcut is not found.doubt]


def _in_all_cylinders(events: list[Share]) -> str:
    """A sentence on the kind of event that carries most of the evidence, if one does."""
    for kind, words in EVENT_NAMES.items():
        share, chance = (
            sum(getattr(row, key) for row in events if row.event == kind) for key in ("share", "chance")
        )
        if share > max(0.5, 1.5 * chance):
            return f" Over all cylinders, {words} carries {share:.0%}, where chance is {chance:.0%}."
    return ""


def _where(row: Share) -> str:
    return f"{row.share:.0%} on {row.name} of {row.channel}, {row.ratio:.1f} times chance"


def _overlap(one: Share | None, other: Share | None) -> bool:
    """Gaps are cut at other angles for a map with wider windows."""
    if one is None or other is None or one.event or other.event:
        return False
    return len({*one.positions} & {*other.positions}) > min(len(one.positions), len(other.positions)) / 2

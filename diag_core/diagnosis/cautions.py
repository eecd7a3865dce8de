"""What to bear in mind about a verdict."""

from collections.abc import Iterator, Sequence

import numpy as np

from diag_core.diagnosis.result import Timeline
from diag_core.evaluation.scorecard import Scorecard
from diag_core.evaluation.statistics import luck_sentence
from diag_core.features import OperatingPoint
from diag_core.models.checkpoint import ModelCard

SPEED_MARGIN = 0.05
LOAD_MARGIN, LOAD_MARGIN_BAR = 0.1, 0.3
FAR_SPEED = 1.15
"""Another engine, this many times faster or slower than any that was taught, is beyond the model."""
SURE = 0.9
FEWEST_STEPS = 2
"""A fault that the verdict does not name is mentioned if it is this sure in so many steps of the record."""


def outside_training(running: OperatingPoint, card: ModelCard) -> list[str]:
    """A sentence for the speed and for the load, if it is known and outside the training records' range."""
    sentences = []
    for key, what, digits, unit, part, least in (
        ("rpm", "speed", 0, "rpm", SPEED_MARGIN, 0),
        ("imep_bar", "load", 1, "bar IMEP", LOAD_MARGIN, LOAD_MARGIN_BAR),
    ):
        value, known = getattr(running, key), _taught(card, key)
        if (
            value is not None
            and known
            and not min(known) - (slack := part * abs(value) + least) <= value <= max(known) + slack
        ):
            span = " to ".join(dict.fromkeys(f"{end:.{digits}f}" for end in (min(known), max(known))))
            sentences.append(
                f"Its {what} of {value:.{digits}f} {unit} is outside the training range of {span}."
            )
    return sentences


def far_speed(running: OperatingPoint, card: ModelCard) -> float:
    """How far the speed lies outside the training range, as a multiple of `FAR_SPEED`."""
    known = _taught(card, "rpm")
    return max(running.rpm / max(known), min(known) / running.rpm) / FAR_SPEED if running.rpm and known else 0


def _taught(card: ModelCard, key: str) -> list[float]:
    taught = (one.get("running", {}) for one in card.scores["origins"] if one["digest"] in card.trained_on)
    return [one[key] for one in taught if one.get(key) is not None]


def no_skill(card: ModelCard) -> Iterator[str]:
    if len(card.classes) > 1 and (sentence := luck_sentence(Scorecard.model_validate(card.scores))):
        yield f"Do not rely on it. {sentence}."


def intermittent(
    timeline: Timeline, classes: Sequence[str], closest: str, healthy: str | None
) -> Iterator[str]:
    """Sentences on what holds in only a part of the record."""
    steps = len(timeline.start_s)
    shown = {
        f"But {label} shows": timeline.probabilities[:, at] > SURE
        for at, label in enumerate(classes)
        if label != closest
    }
    if len(classes) == 1 and timeline.departure is not None:
        shown = {f"It lies beyond the limit of {healthy}": timeline.departure > 1}
    for words, where in shown.items():
        if FEWEST_STEPS <= where.sum() < steps and where.mean() >= 0.1:
            first_s = timeline.start_s[np.argmax(where)]
            yield f"{words} in {where.mean():.0%} of the record, first at {first_s:.1f} s: the fault may come and go."

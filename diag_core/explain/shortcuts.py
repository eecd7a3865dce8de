"""Evidence that may not be the fault's: mains hum, what tells acquisitions apart, and gaps between events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Literal

import numpy as np
from scipy import fft

from diag_core.evaluation.scorecard import Scorecard
from diag_core.evaluation.statistics import luck_sentence
from diag_core.explain.shares import Share
from diag_core.explain.swapping import Swap, octave_power
from diag_core.models.checkpoint import ModelCard
from diag_core.signals.hum import MAINS_HZ, detect_hum, steady_line_hz

UNSCALED_CLUES = ("the speed alone", "the sample rate alone")
"""The training's shortcuts that can reach a model. Level and offset are scaled away."""
HUM_HZ = (*MAINS_HZ, *(2 * hz for hz in MAINS_HZ))
"""A rectifier or a transformer hums at twice the mains frequency."""
HARMONICS = np.arange(1, 8)
LOUDER = 4.0
"""A class lacks a line if the record has this many times its part of the power there."""
NOTABLE_PART, DECISIVE_PART = 0.25, 0.4
"""Of the whole evidence: from the first a shortcut is reported, and from the second no event is claimed."""
UNSURE_PART = 0.7
"""The same for a line that may also be an order of the engine."""


@dataclass(frozen=True)
class Shortcut:
    kind: Literal["hum", "acquisition", "gap", "no skill"]
    message: str
    part: float | None = None
    """Of the evidence, where that is measured."""
    decisive: bool = False
    """Whether it leaves no evidence to share out."""


def in_training(card: ModelCard) -> Iterator[Shortcut]:
    """What the model's held-out scores say of its evidence."""
    scorecard = Scorecard.model_validate(card.scores)
    if lucky := luck_sentence(scorecard):
        yield Shortcut(
            "no skill",
            f"{lucky}, so what it listens to may tell acquisitions apart, and not faults.",
            decisive=True,
        )
    elif scorecard.within_recording:
        yield Shortcut(
            "acquisition",
            "This model was tested only on recordings that it learnt from, so its evidence may tell "
            "acquisitions apart and not faults. Record each class again after remounting the sensors.",
        )
    for note in scorecard.notes:
        if any(clue in note for clue in UNSCALED_CLUES):
            yield Shortcut("acquisition", note)


def in_hum(swap: Swap) -> Iterator[Shortcut]:
    """Swap the lines of a mains frequency alone, where the record has one that some class's examples lack."""
    case = swap.case
    cycles, length = case.windows.cycles, swap.own.shape[-1]
    time_s = cycles.times(swap.index) if cycles else np.arange(length)[None] / case.spec.mel.rate_hz
    for mains_hz in HUM_HZ if np.isfinite(time_s).all() else ():
        lines_hz = {
            at: hz for at, channel in enumerate(case.channels) if (hz := steady_line_hz(channel, mains_hz))
        }
        if not lines_hz:
            continue
        turns = next(iter(lines_hz.values())) * (time_s - time_s[:, :1])
        own = _line_part(swap.own, turns)
        least = np.min([_line_part(signals, turns) for signals in case.checkpoint.examples.values()], axis=0)
        humming = [case.channels[at] for at in lines_hz if own[at] > LOUDER * least[at]]
        if not humming:
            continue
        part = _part(swap, swap.own + _lines(swap.stand_ins - swap.own, turns, HARMONICS))
        engine = case.record.rig.engine if case.record.rig else None
        sure = any(detect_hum(channel, engine) for channel in humming)
        where = f"at {mains_hz} Hz on {' and '.join(channel.key for channel in humming)}"
        if part >= NOTABLE_PART:
            what = "mains hum" if sure else "a steady line that may be mains hum"
            message = (
                f"Shortcut: {part:.0%} of the evidence for {case.evidence_for} lies in {what}, {where}. "
                f"{'Cure the hum' if sure else 'Check at another speed'}, then record and train again."
            )
            yield Shortcut("hum", message, part, decisive=part >= (DECISIVE_PART if sure else UNSURE_PART))
            return
        elif sure:
            message = (
                f"Possible shortcut: this record has mains hum {where}, which not every class had in "
                f"training. It carries {part:.0%} of the evidence here."
            )
            yield Shortcut("hum", message, part)
            return


def in_colour(swap: Swap) -> Iterator[Shortcut]:
    """Give the record its stand-ins' balance of octaves, by one filter that is the same at every angle."""
    (middles, own), (_, theirs) = octave_power(swap.own), octave_power(swap.stand_ins)
    gains = np.median(np.log(theirs.mean(axis=0) / own.mean(axis=0)), axis=1) / 2
    length = swap.own.shape[-1]
    octaves = np.log(fft.rfftfreq(length).clip(middles[0]))
    response = np.exp([np.interp(octaves, np.log(middles), gain) for gain in gains])
    part = _part(swap, fft.irfft(fft.rfft(swap.own) * response, length))
    if part >= NOTABLE_PART:
        message = (
            f"Possible shortcut: {part:.0%} of the evidence for {swap.case.evidence_for} is the steady balance "
            "of high and low tones, the same all through the cycle. A fault can change that, but so can another "
            "mount, microphone place or day, which tells acquisitions apart and not faults."
        )
        yield Shortcut(
            "acquisition", message, part, decisive=swap.case.spec.in_angle and part >= DECISIVE_PART
        )


def in_gaps(shares: Sequence[Share], lead: Share | None) -> Iterator[Shortcut]:
    """Of a cycle whose events are known."""
    gaps = [row for row in shares if row.event is None]
    part, chance = sum(row.share for row in gaps), sum(row.chance for row in gaps)
    if len(gaps) < len(shares) and (lead in gaps or part > max(0.5, 1.5 * chance)):
        message = (
            f"{part:.0%} of the evidence lies in gaps between events, most of it from {gaps[0].span}. Something "
            "else sounds there, such as a gear, an injector or a valve's opening, or it is a shortcut."
        )
        yield Shortcut("gap", message, part)


def _part(swap: Swap, changed: np.ndarray) -> float:
    """The part of the whole evidence that is gone from ``changed``."""
    return float(np.clip(swap.falls_to(changed).mean() / swap.whole, 0, 1)) if swap.speaks else 0.0


def _line_part(signals: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """(sensor,): the part of the power that lies in one tone."""
    line = _lines(signals, turns, HARMONICS[:1])
    return (line.var(axis=-1) / (signals.var(axis=-1) + 1e-30)).mean(axis=0)


def _lines(signals: np.ndarray, turns: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
    """What ``signals`` hold of the harmonics of a tone that has made ``turns`` (window, sample)."""
    lines = np.empty_like(signals)
    for out, window, turned in zip(lines, signals, cycle(turns), strict=False):
        phase = np.outer(harmonics, 2 * np.pi * (turned % 1)).astype(np.float32)
        basis = np.vstack([np.cos(phase), np.sin(phase)])
        centred = window - window.mean(axis=-1, keepdims=True)
        out[:] = centred @ basis.T @ np.linalg.pinv(basis @ basis.T, 1e-5) @ basis
    return lines

"""Evidence that may not be the fault's: mains hum, what tells acquisitions apart, and gaps between events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import fft

from diag_core.evaluation.metrics import scores
from diag_core.evaluation.scorecard import Scorecard
from diag_core.explain.shares import Share
from diag_core.explain.swapping import Swap, octave_power
from diag_core.models.checkpoint import ModelCard
from diag_core.quality.hum import MAINS_HZ, MAINS_TOLERANCE_HZ, MIN_PROMINENCE, MIN_SECONDS, mains_hum
from diag_core.quality.lines import low_spectrum, stretches
from diag_core.records import Channel

LEAST_KAPPA = 0.2
"""Below this on held-out windows, a model has learnt nothing that carries over."""
HARMONICS = np.arange(1, 8)
LOUDER = 4.0
"""A line is the record's own from this many times the power that the stand-ins have there."""
NOTABLE_PART, MOST = 0.25, 0.6
"""Of the whole evidence: from the first a shortcut is reported, and from the second it is the answer."""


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
    held_out = scores(scorecard.confusion())
    if held_out["kappa"] < LEAST_KAPPA and (scorecard.confusion().sum(axis=1) > 0).sum() > 1:
        yield Shortcut(
            "no skill",
            f"On held-out windows this model did little or no better than chance ({held_out['accuracy']:.0%} "
            "right), so what it listens to tells acquisitions apart, not faults.",
            decisive=True,
        )
    elif scorecard.within_recording:
        yield Shortcut(
            "acquisition",
            "This model was tested only on recordings that it learnt from, so its evidence may tell "
            "acquisitions apart and not faults. Record each class again after remounting the sensors.",
        )
    yield from (Shortcut("acquisition", note) for note in scorecard.notes if note.startswith("Shortcut"))


def in_hum(swap: Swap) -> Iterator[Shortcut]:
    """Swap the lines of a mains frequency alone, where the record has one that its stand-ins lack."""
    case = swap.case
    duration_s = case.windows.duration_s[swap.index]
    for mains_hz in MAINS_HZ if np.isfinite(duration_s).all() else ():
        lines_hz = [_line_hz(channel, mains_hz) for channel in case.channels]
        if not any(lines_hz):
            continue
        line_hz = next(filter(None, lines_hz))
        own, theirs = (
            _lines(each, line_hz * duration_s, HARMONICS[:1]) for each in (swap.own, swap.stand_ins)
        )
        louder = np.square(own).mean(axis=(0, 2)) > LOUDER * np.square(theirs).mean(axis=(0, 2))
        humming = [c for c, hz, loud in zip(case.channels, lines_hz, louder, strict=True) if hz and loud]
        if not humming:
            continue
        part = _part(swap, swap.own + _lines(swap.stand_ins - swap.own, line_hz * duration_s, HARMONICS))
        engine = case.record.rig.engine if case.record.rig else None
        sure = any(mains_hum(channel, engine) for channel in humming)
        where = f"at {mains_hz} Hz on {' and '.join(channel.key for channel in humming)}"
        if part >= NOTABLE_PART:
            what = "mains hum" if sure else "a steady line that may be mains hum"
            message = (
                f"Shortcut: {part:.0%} of the evidence for {case.evidence_for} lies in {what}, {where}. "
                f"{'Cure the hum' if sure else 'Check at another speed'}, then record and train again."
            )
            yield Shortcut("hum", message, part, decisive=sure and part >= MOST)
        elif sure:
            message = (
                f"Possible shortcut: this record has mains hum {where}, which the examples of "
                f"{case.reference} lack. It carries {part:.0%} of this model's evidence."
            )
            yield Shortcut("hum", message, part)


def in_colour(swap: Swap) -> Iterator[Shortcut]:
    """Give the record its stand-ins' balance of octaves, by one filter that is the same at every angle."""
    (middles, own), (_, theirs) = octave_power(swap.own), octave_power(swap.stand_ins)
    gains = np.median(np.log(theirs.mean(axis=0) / own.mean(axis=0)), axis=1) / 2
    length = swap.own.shape[-1]
    octaves = np.log(fft.rfftfreq(length).clip(middles[0]))
    response = np.exp([np.interp(octaves, np.log(middles), gain) for gain in gains])
    part = _part(swap, fft.irfft(fft.rfft(swap.own) * response, length))
    if part >= MOST:
        message = (
            f"Possible shortcut: {part:.0%} of the evidence for {swap.case.evidence_for} is the steady balance "
            "of high and low tones, the same all through the cycle. A fault can change that, but so can another "
            "mount, microphone place or day, which tells acquisitions apart and not faults."
        )
        yield Shortcut("acquisition", message, part, decisive=swap.case.spec.in_angle)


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


def _line_hz(channel: Channel, mains_hz: float) -> float | None:
    """The exact frequency of a steady line at a mains frequency."""
    for _, values, rate_hz in stretches(channel, MIN_SECONDS, 1):
        spectrum = low_spectrum(values, rate_hz)
        line_hz, at = spectrum.peak(mains_hz)
        if abs(line_hz - mains_hz) <= MAINS_TOLERANCE_HZ and spectrum.prominence[at] >= MIN_PROMINENCE:
            return line_hz
    return None


def _lines(signals: np.ndarray, turns: np.ndarray, harmonics: np.ndarray) -> np.ndarray:
    """What ``signals`` hold of the harmonics of a tone that makes ``turns`` (window,) in each."""
    lines, length = np.empty_like(signals), signals.shape[-1]
    for out, window, count in zip(lines, signals, turns, strict=True):
        phase = np.outer(harmonics, 2 * np.pi * count * np.arange(length) / length).astype(np.float32)
        basis = np.vstack([np.cos(phase), np.sin(phase)])
        centred = window - window.mean(axis=-1, keepdims=True)
        out[:] = centred @ basis.T @ np.linalg.pinv(basis @ basis.T, 1e-5) @ basis
    return lines

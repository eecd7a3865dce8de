"""Shortcut learning: evidence that may come from how a record was made, and not from the fault."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np
from scipy import fft

from diag_core.explain.regions import Share, hold_majority
from diag_core.explain.removal import Perturbation, octave_power
from diag_core.explain.settings import SETTINGS
from diag_core.models.model import ModelCard
from diag_core.scoring.statistics import beats_chance
from diag_core.signals.hum import MAINS_HZ, detect_hum, steady_line_hz

UNSCALED_CLUES = ("speed", "sample rate")
"""The training's shortcuts that can reach a model. Level and offset are scaled away."""
HUM_HZ = (*MAINS_HZ, *(2 * hz for hz in MAINS_HZ))
"""A rectifier or a transformer hums at twice the mains frequency."""
KINDS = {
    "no skill": "no skill",
    "within recording": "acquisition",
    "confound": "acquisition",
    "spectral balance": "acquisition",
    "mains hum": "hum",
    "steady line": "hum",
    "minor hum": "hum",
    "gap": "gap",
}
"""Each cause of a shortcut, and the broader kind under which it is reported."""


@dataclass(frozen=True)
class Shortcut:
    """A reason to doubt the evidence. `wording.shortcut_sentence` puts it into words."""

    cause: str
    """A key of `KINDS`."""
    values: dict[str, Any] = field(default_factory=dict)
    part: float | None = None
    """Its part of the total evidence, where that is measured."""
    decisive: bool = False
    """Whether it is so large that no event is claimed."""

    @property
    def kind(self) -> str:
        return KINDS[self.cause]


def training_shortcuts(card: ModelCard) -> Iterator[Shortcut]:
    """What the model's held-out scores say about its evidence."""
    scorecard = card.scorecard
    if not beats_chance(scorecard):
        yield Shortcut("no skill", {"accuracy": scorecard.scores["accuracy"]}, decisive=True)
    elif scorecard.within_recording:
        yield Shortcut("within recording")
    for clue, message in scorecard.shortcuts.items():
        if clue in UNSCALED_CLUES:
            yield Shortcut("confound", {"clue": clue, "message": message})


def hum_shortcuts(pairs: Perturbation) -> Iterator[Shortcut]:
    """If the record has a line at a mains frequency that some class's examples lack, replace only that line."""
    question, original = pairs.question, pairs.original
    cycles, channels, length = question.windows.cycles, question.channels, original.shape[-1]
    time_s = cycles.times(pairs.index) if cycles else np.arange(length)[None] / question.spec.mel.rate_hz
    for mains_hz in HUM_HZ if np.isfinite(time_s).all() else ():
        lines_hz = {
            at: hz for at, channel in enumerate(channels) if (hz := steady_line_hz(channel, mains_hz))
        }
        if not lines_hz:
            continue
        turns = next(iter(lines_hz.values())) * (time_s - time_s[:, :1])
        power = _tone_power(original, turns)
        least = np.min([_tone_power(signals, turns) for signals in question.model.examples.values()], axis=0)
        humming = [channels[at] for at in lines_hz if power[at] > SETTINGS.hum_power_ratio * least[at]]
        if not humming:
            continue
        change = _fit_harmonics(pairs.baselines - original, turns, SETTINGS.hum_harmonics)
        part = _part_lost(pairs, original + change)
        engine = question.record.rig.engine if question.record.rig else None
        values = {"hz": mains_hz, "channels": tuple(channel.key for channel in humming)}
        if any(detect_hum(channel, engine) for channel in humming):
            cause = "mains hum" if part >= SETTINGS.notable_part else "minor hum"
            yield Shortcut(cause, values, part, decisive=part >= SETTINGS.decisive_part)
            return
        if part >= SETTINGS.notable_part:
            yield Shortcut("steady line", values, part, decisive=part >= SETTINGS.decisive_line_part)
            return


def spectral_balance_shortcuts(pairs: Perturbation) -> Iterator[Shortcut]:
    """Equalise the record to its baselines' octave levels with one fixed filter, as a remount could."""
    (centres, ours), (_, theirs) = octave_power(pairs.original), octave_power(pairs.baselines)
    gains = np.median(np.log(theirs.mean(axis=0) / ours.mean(axis=0)), axis=1) / 2
    length = pairs.original.shape[-1]
    octaves = np.log(fft.rfftfreq(length).clip(centres[0]))
    response = np.exp([np.interp(octaves, np.log(centres), gain) for gain in gains])
    part = _part_lost(pairs, fft.irfft(fft.rfft(pairs.original) * response, length))
    if part >= SETTINGS.notable_part:
        decisive = pairs.question.spec.in_angle and part >= SETTINGS.decisive_part
        yield Shortcut("spectral balance", part=part, decisive=decisive)


def gap_shortcuts(shares: Sequence[Share], leading: Share | None) -> Iterator[Shortcut]:
    """Evidence that lies between the events, in a cycle whose events are known."""
    gaps = [row for row in shares if row.event is None]
    if len(gaps) < len(shares) and (leading in gaps or hold_majority(gaps)):
        yield Shortcut("gap", {"span": gaps[0].span}, sum(row.share for row in gaps))


def _part_lost(pairs: Perturbation, changed: np.ndarray) -> float:
    """The part of the total evidence that is gone from ``changed``."""
    return (
        float(np.clip(pairs.fall_with(changed) / pairs.total_evidence, 0, 1)) if pairs.has_evidence else 0.0
    )


def _tone_power(signals: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """(sensor,): the fraction of the power that lies in one tone."""
    line = _fit_harmonics(signals, turns, 1)
    return (line.var(axis=-1) / (signals.var(axis=-1) + 1e-30)).mean(axis=0)


def _fit_harmonics(signals: np.ndarray, turns: np.ndarray, harmonics: int) -> np.ndarray:
    """The least-squares fit to ``signals`` of a tone's harmonics. ``turns`` (window, sample) is its phase."""
    lines = np.empty_like(signals)
    for out, window, turned in zip(lines, signals, cycle(turns), strict=False):
        phase = np.outer(np.arange(1, harmonics + 1), 2 * np.pi * (turned % 1)).astype(np.float32)
        basis = np.vstack([np.cos(phase), np.sin(phase)])
        centred = window - window.mean(axis=-1, keepdims=True)
        out[:] = centred @ basis.T @ np.linalg.pinv(basis @ basis.T, 1e-5) @ basis
    return lines

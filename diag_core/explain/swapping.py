"""Putting parts of another class's examples, usually healthy ones, in the place of a record's own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from diag_core.explain.case import Case
from diag_core.features.windows import spread

PAIRS = 12
"""Of cycles. Windows in time hold many cycles each, and get half as many."""
LEAST_EVIDENCE = 2.0
"""In log-odds, as from 27% to 73%. Less is too weak to share out."""
ANGLE_CELLS, BAND_CELLS = 72, 21
TAPER_CYCLES = 4 / 720
"""A splice fades over this part of a cycle, since a step would sound like an impact."""
SEGMENTS, OCTAVES = 20, 7
FAINT = 1e-5
"""An octave with less of the power than this says nothing of a sensor's gain."""
SAMPLES_AT_ONCE = 1 << 21


@dataclass(frozen=True, eq=False)
class Swap:
    """Some of a case's windows, each paired with a stand-in at its own gain and offset.

    A mask is (sensor, position): points of the cycle, or mel bands for a model of time windows.
    """

    case: Case
    index: np.ndarray
    """(pair,): the case's window. Those of a short record come more than once."""
    own: np.ndarray
    stand_ins: np.ndarray
    """Both (pair, sensor, sample)."""

    @classmethod
    def of(cls, case: Case, pairs: int | None = None) -> "Swap":
        """Pairs from the windows that speak for the class, if any do: a fault need not show in every cycle."""
        pairs = pairs or (PAIRS if case.spec.in_angle else PAIRS // 2)
        speaking = case.log_odds(case.log_probabilities) > 0
        chosen = np.flatnonzero(speaking | ~speaking.any())
        index = np.resize(chosen[spread(len(chosen), pairs)], pairs)
        own = case.windows.signals[index]
        kept = [signals for name, signals in case.checkpoint.examples.items() if name in case.rivals]
        stored = np.concatenate(kept or [own])  # none are kept of a class whose records were all held out
        stand_ins = stored[np.resize(spread(len(stored), pairs), pairs)]
        if case.spec.in_angle and not case.spec.absolute:
            stand_ins = _turned_to(stand_ins, own)
        return cls(case, index, own, _levelled_to(stand_ins, own))

    @property
    def grid(self) -> tuple[int, int]:
        """The shape of a mask."""
        spec = self.case.spec
        return self.own.shape[1], spec.points if spec.in_angle else spec.mel.bands

    @property
    def cell(self) -> np.ndarray:
        """(position,): its cell, for what works on a coarser grid than that of a mask."""
        positions = self.grid[1]
        count = min(ANGLE_CELLS if self.case.spec.in_angle else BAND_CELLS, positions)
        return np.arange(positions) * count // positions

    @cached_property
    def before(self) -> np.ndarray:
        """(pair,): the log-odds with nothing replaced."""
        return self.case.log_odds(self.case.log_probabilities[self.index])

    @cached_property
    def whole(self) -> float:
        """All the evidence: how far the log-odds fall when everything is replaced."""
        return float(self.falls_to(self.stand_ins).mean())

    @property
    def speaks(self) -> bool:
        """Whether the model prefers the class in these windows, and more than in their stand-ins."""
        return bool(self.before.min() > 0 and self.whole > LEAST_EVIDENCE)

    def falls_to(self, signals: np.ndarray) -> np.ndarray:
        """(pair,): how far the log-odds fall when `own` becomes ``signals``."""
        return self.before - self.case.log_odds(self.case.score(signals.astype(np.float32), self.index))

    def falls(self, masks: np.ndarray) -> np.ndarray:
        """(mask, pair): how far the log-odds fall with each of ``masks`` replaced."""
        return self.before - self.case.log_odds(self.scores(masks))

    def scores(self, masks: np.ndarray) -> np.ndarray:
        """(mask, pair, class): the log-probabilities with each of ``masks`` replaced. They are
        (mask, sensor, position), or (mask, pair, sensor, position) where each pair has its own."""
        masks = masks[:, None] if masks.ndim == 3 else masks
        step, scores = max(SAMPLES_AT_ONCE // self.own.size, 1), []
        for first in range(0, len(masks), step):
            mixed = self._mixed(masks[first : first + step].astype(np.float32))
            scores.append(
                self.case.score(mixed.reshape(-1, *self.own.shape[1:]), np.tile(self.index, len(mixed)))
            )
        return np.concatenate(scores).reshape(len(masks), len(self.own), -1)

    def _mixed(self, masks: np.ndarray) -> np.ndarray:
        spec, length = self.case.spec, self.own.shape[-1]
        if spec.in_angle:
            width = round(TAPER_CYCLES * length / 4) * 2 + 1
            for _ in range(2):
                masks = ndimage.uniform_filter1d(masks, width, mode="wrap")
            return self.own + masks * self._change
        bin_hz = fft.rfftfreq(length, 1 / spec.mel.rate_hz)
        band = np.interp(bin_hz, spec.mel.band_hz, np.arange(spec.mel.bands)).round().astype(int)
        return self.own + fft.irfft(masks[..., band] * self._change, length)

    @cached_property
    def _change(self) -> np.ndarray:
        change = self.stand_ins - self.own
        return change if self.case.spec.in_angle else fft.rfft(change)


def octave_power(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each octave's middle in turns a sample, and its power as (window, sensor, segment, octave)."""
    length = signals.shape[-1] // SEGMENTS
    segments = signals[..., : SEGMENTS * length].reshape(*signals.shape[:-1], SEGMENTS, length).astype(float)
    segments -= segments.mean(axis=-1, keepdims=True)
    power = np.abs(fft.rfft(segments * np.hanning(length))) ** 2
    starts = np.unique((power.shape[-1] >> np.arange(OCTAVES, 0, -1)).clip(1))
    return 1.4 * starts / length, np.add.reduceat(power, starts, axis=-1) + 1e-100


def _levelled_to(signals: np.ndarray, own: np.ndarray) -> np.ndarray:
    """``signals`` at the offset and gain of ``own``. The gain is a median over segments and octaves, which
    neither one loud event nor a hum can move."""
    wanted, found = octave_power(own)[1].mean(axis=0), octave_power(signals)[1]
    heard = wanted > FAINT * wanted.sum(axis=-1, keepdims=True)
    gain = np.sqrt(np.nanmedian(np.where(heard, wanted / found, np.nan), axis=(2, 3)))[..., None]
    centred = signals - signals.mean(axis=-1, keepdims=True)
    return (gain * centred + own.mean(axis=-1, keepdims=True)).astype(np.float32)


def _turned_to(signals: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Cycles in relative angle, each turned until its impacts best meet those of its partner in ``own``."""
    length = own.shape[-1]

    def impacts(cycles: np.ndarray) -> np.ndarray:
        level = ndimage.uniform_filter1d(np.abs(np.gradient(cycles, axis=-1)), length // 100 + 1, mode="wrap")
        return fft.rfft(level / (level.mean(axis=-1, keepdims=True) + 1e-30))

    turns = fft.irfft(impacts(own) * impacts(signals).conj(), length).sum(axis=1).argmax(axis=-1)
    return np.stack([np.roll(cycle, turn, axis=-1) for cycle, turn in zip(signals, turns, strict=True)])

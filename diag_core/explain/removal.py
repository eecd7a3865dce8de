"""Perturbation: replace part of a record with a baseline, and measure how far the class's log-odds fall.

The baselines are training examples of the alternative classes, usually healthy ones. This works for any model.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from diag_core.explain.question import Question
from diag_core.explain.regions import Share, evidence_shares
from diag_core.explain.settings import SETTINGS
from diag_core.features.row_store import map_on_cores
from diag_core.features.windows import spread

BATCH_SAMPLES = 1 << 21
"""Perturbed signals are made and scored this many samples at a time, to bound the memory."""


@dataclass(frozen=True, eq=False)
class Perturbation:
    """Some of a record's windows, each paired with a baseline that has its gain and offset.

    A mask is (sensor, position), and 1 where the baseline is put in. Positions are points of the cycle, or
    mel bands for a model of time windows.
    """

    question: Question
    index: np.ndarray
    """(pair,): which of the question's windows. A short record's windows are repeated."""
    original: np.ndarray
    baselines: np.ndarray
    """Both (pair, sensor, sample)."""

    @classmethod
    def of(cls, question: Question, pairs: int | None = None) -> "Perturbation":
        """Pair up the windows that favour the class, if any do: a fault need not show in every cycle."""
        spec = question.spec
        pairs = pairs or (SETTINGS.pairs if spec.in_angle else SETTINGS.pairs // 2)
        favourable = question.log_odds(question.log_probabilities) > 0
        chosen = np.flatnonzero(favourable | ~favourable.any())
        index = np.resize(chosen[spread(len(chosen), pairs)], pairs)
        original = question.windows.signals[index]
        kept = [signals for name, signals in question.model.examples.items() if name in question.alternatives]
        stored = np.concatenate(kept or [original])  # a class whose records were all held out has no examples
        baselines = stored[np.resize(spread(len(stored), pairs), pairs)]
        if spec.in_angle and not spec.absolute:
            baselines = _match_phase(baselines, original)
        return cls(question, index, original, _match_gain(baselines, original))

    @property
    def mask_shape(self) -> tuple[int, int]:
        spec = self.question.spec
        return self.original.shape[1], spec.points if spec.in_angle else spec.mel.bands

    @property
    def cell(self) -> np.ndarray:
        """(position,): the cell of each position, on the coarser grid of occlusion and deletion."""
        positions = self.mask_shape[1]
        count = min(SETTINGS.angle_cells if self.question.spec.in_angle else SETTINGS.band_cells, positions)
        return np.arange(positions) * count // positions

    @cached_property
    def log_odds(self) -> np.ndarray:
        """(pair,): with nothing replaced."""
        return self.question.log_odds(self.question.log_probabilities[self.index])

    @cached_property
    def total_evidence(self) -> float:
        """How far the log-odds fall when everything is replaced."""
        return self.fall_with(self.baselines)

    @property
    def has_evidence(self) -> bool:
        """Whether the model favours the class in every window, and clearly more than in the baselines."""
        return bool(self.log_odds.min() > 0 and self.total_evidence > SETTINGS.min_evidence)

    def fall_with(self, signals: np.ndarray) -> float:
        """The mean fall in log-odds when ``signals`` take the place of `original`."""
        return float(self.falls(self.question.score(signals.astype(np.float32), self.index)).mean())

    def falls(self, log_probabilities: np.ndarray) -> np.ndarray:
        """(..., pair): the fall in log-odds that these (..., pair, class) scores stand for."""
        return self.log_odds - self.question.log_odds(log_probabilities)

    def probabilities(self, log_probabilities: np.ndarray) -> np.ndarray:
        """The explained class's mean probability over the pairs of these (..., pair, class) scores."""
        return np.exp(log_probabilities[..., self.question.target]).mean(axis=-1)

    def score(self, masks: np.ndarray) -> np.ndarray:
        """(mask, pair, class): the log-probabilities under each mask.

        ``masks`` is (mask, sensor, position), or (mask, pair, sensor, position) if each pair has its own.
        """
        masks = masks[:, None] if masks.ndim == 3 else masks
        question, step = self.question, max(BATCH_SAMPLES // self.original.size, 1)
        batches = map_on_cores(self._features, np.split(masks, range(step, len(masks), step)))
        scores = [question.model.log_probabilities(batch, question.device) for batch in batches]
        return np.concatenate(scores).reshape(len(masks), len(self.original), -1)

    def _features(self, masks: np.ndarray) -> np.ndarray:
        """The model's input for each mask and pair. Where it can be, a sensor that no mask touches is reused."""
        question, touched = self.question, masks.any(axis=(0, 1, 3))
        mixed = self._mixed(masks.astype(np.float32)).reshape(-1, *self.original.shape[1:])
        index = np.tile(self.index, len(masks))
        if not (question.spec.extractor.separate_sensors and touched.any()):
            return question.features(mixed, index)
        features = np.tile(self._original_features, (len(masks), 1, 1))
        features[:, touched] = question.features(mixed[:, touched], index)
        return features

    @cached_property
    def _original_features(self) -> np.ndarray:
        return self.question.features(self.original, self.index)

    def _mixed(self, masks: np.ndarray) -> np.ndarray:
        spec, length = self.question.spec, self.original.shape[-1]
        if spec.in_angle:
            width = round(SETTINGS.taper_cycles * length / 4) * 2 + 1
            for _ in range(2):
                masks = ndimage.uniform_filter1d(masks, width, mode="wrap")
            return self.original + masks * self._difference
        bin_hz = fft.rfftfreq(length, 1 / spec.mel.rate_hz)
        band = np.interp(bin_hz, spec.mel.band_hz, np.arange(spec.mel.bands)).round().astype(int)
        return self.original + fft.irfft(masks[..., band] * self._difference, length)

    @cached_property
    def _difference(self) -> np.ndarray:
        """Baseline less original, in the domain in which masks apply."""
        difference = self.baselines - self.original
        return difference if self.question.spec.in_angle else fft.rfft(difference)


@dataclass(frozen=True, eq=False)
class Removal:
    """The result of replacing each region in turn."""

    shares: list[Share]
    probabilities: dict[tuple[str, str], float]
    """The class's probability with one region replaced, by the region's name and channel."""
    probability: float
    """The class's probability in the same windows, with nothing replaced."""

    def probability_without(self, row: Share) -> float:
        return self.probabilities[row.name, row.channel]


@dataclass(frozen=True)
class SensorRemoval:
    """The result of replacing one whole sensor."""

    channel: str
    fall: float
    """In log-odds."""
    part: float
    """That fall as a part of the total evidence."""
    probability: float
    """The class's probability that is left."""


def remove_regions(pairs: Perturbation, trusted: bool) -> Removal:
    """Replace each region in turn. Unless the evidence is ``trusted``, falls are measured but all shares are 0."""
    regions = pairs.question.regions()
    masks = np.zeros((len(regions), *pairs.mask_shape), bool)
    for mask, region in zip(masks, regions, strict=True):
        mask[region.sensor, region.positions] = True
    scores = pairs.score(masks)
    falls = pairs.falls(scores).T
    mean = falls.mean(axis=0)
    consistent = np.quantile(falls, SETTINGS.consistent_quantile, axis=0) > SETTINGS.consistent_part * mean
    counted = trusted & consistent & (mean > SETTINGS.min_fall_part * pairs.total_evidence)
    left = pairs.probabilities(scores).tolist()
    return Removal(
        evidence_shares(regions, falls, counted),
        {(region.name, region.channel): value for region, value in zip(regions, left, strict=True)},
        float(pairs.probabilities(pairs.question.log_probabilities[pairs.index])),
    )


def remove_sensors(pairs: Perturbation) -> list[SensorRemoval]:
    """Replace each whole sensor in turn."""
    (sensors, positions), total = pairs.mask_shape, pairs.total_evidence
    scores = pairs.score(np.eye(sensors)[..., None].repeat(positions, axis=2))
    falls, left = pairs.falls(scores).mean(axis=1).tolist(), pairs.probabilities(scores).tolist()
    return [
        SensorRemoval(channel.key, fall, fall / total if total > 0 else 0.0, probability)
        for channel, fall, probability in zip(pairs.question.channels, falls, left, strict=True)
    ]


def octave_power(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each octave's centre in cycles per sample, and its power as (window, sensor, segment, octave)."""
    count = SETTINGS.gain_segments
    length = signals.shape[-1] // count
    segments = signals[..., : count * length].reshape(*signals.shape[:-1], count, length).astype(float)
    segments -= segments.mean(axis=-1, keepdims=True)
    power = np.abs(fft.rfft(segments * np.hanning(length))) ** 2
    starts = np.unique((power.shape[-1] >> np.arange(SETTINGS.gain_octaves, 0, -1)).clip(1))
    return 1.4 * starts / length, np.add.reduceat(power, starts, axis=-1) + 1e-100


def _match_gain(signals: np.ndarray, original: np.ndarray) -> np.ndarray:
    """``signals`` at the offset and the median gain of ``original``."""
    wanted, found = octave_power(original)[1].mean(axis=0), octave_power(signals)[1]
    audible = wanted > SETTINGS.min_octave_power * wanted.sum(axis=-1, keepdims=True)
    gain = np.sqrt(np.nanmedian(np.where(audible, wanted / found, np.nan), axis=(2, 3)))[..., None]
    centred = signals - signals.mean(axis=-1, keepdims=True)
    return (gain * centred + original.mean(axis=-1, keepdims=True)).astype(np.float32)


def _match_phase(signals: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Cycles in relative angle, each rotated until its impacts best match those of its pair in ``original``."""
    length = original.shape[-1]

    def impacts(cycles: np.ndarray) -> np.ndarray:
        level = ndimage.uniform_filter1d(np.abs(np.gradient(cycles, axis=-1)), length // 100 + 1, mode="wrap")
        return fft.rfft(level / (level.mean(axis=-1, keepdims=True) + 1e-30))

    shifts = fft.irfft(impacts(original) * impacts(signals).conj(), length).sum(axis=1).argmax(axis=-1)
    return np.stack([np.roll(cycle, shift, axis=-1) for cycle, shift in zip(signals, shifts, strict=True)])

"""The test that every explanation leads with: replace a region, and see how far the class's score falls."""

from dataclasses import dataclass

import numpy as np

from diag_core.explain.shares import Share, share_out
from diag_core.explain.swapping import Swap

STEADY_QUANTILE, STEADY_PART = 0.25, 0.25
"""A fall counts only if three pairs in four show a quarter of its mean. One that holds against some
stand-ins alone tells recordings apart, not classes."""
LEAST_PART = 0.02
"""A smaller part of the whole evidence than this is not worth a name."""


@dataclass(frozen=True)
class SensorRemoval:
    channel: str
    fall: float
    """Of the log-odds."""
    part: float
    """That fall as a part of the whole evidence."""
    probability: float
    """Of the class, with this sensor replaced."""


@dataclass(frozen=True, eq=False)
class Removal:
    shares: list[Share]
    probabilities: dict[tuple[str, str], float]
    """Of the class with a region replaced, by the region's name and channel."""
    probability: float
    """Of the class in the same windows, with nothing replaced."""

    def probability_without(self, row: Share) -> float:
        return self.probabilities[row.name, row.channel]


def remove_regions(swap: Swap, trusted: bool) -> Removal:
    """Replace each region in turn. Unless the evidence is ``trusted``, falls are measured and not shared out."""
    case = swap.case
    regions, target = case.regions(), case.classes.index(case.label)
    masks = np.zeros((len(regions), *swap.grid), bool)
    for mask, region in zip(masks, regions, strict=True):
        mask[region.sensor, region.positions] = True
    scores = swap.scores(masks)
    falls = (swap.before - case.log_odds(scores)).T
    mean = falls.mean(axis=0)
    steady = np.quantile(falls, STEADY_QUANTILE, axis=0) > STEADY_PART * mean
    counted = trusted & steady & (mean > LEAST_PART * swap.whole)
    left = np.exp(scores[..., target]).mean(axis=1).tolist()
    return Removal(
        share_out(regions, falls, case.evidence_for, counted),
        {(region.name, region.channel): value for region, value in zip(regions, left, strict=True)},
        float(np.exp(case.log_probabilities[swap.index, target]).mean()),
    )


def remove_sensors(swap: Swap) -> list[SensorRemoval]:
    """Replace each sensor as a whole."""
    case, (sensors, positions) = swap.case, swap.grid
    scores = swap.scores(np.eye(sensors)[..., None].repeat(positions, axis=2))
    falls = (swap.before - case.log_odds(scores)).mean(axis=1).tolist()
    left = np.exp(scores[..., case.classes.index(case.label)]).mean(axis=1).tolist()
    return [
        SensorRemoval(channel.key, fall, fall / swap.whole if swap.whole > 0 else 0.0, probability)
        for channel, fall, probability in zip(case.channels, falls, left, strict=True)
    ]

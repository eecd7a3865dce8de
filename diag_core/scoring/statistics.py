"""How far to trust one model's score. These count acquisitions, because windows of one recording are not
independent."""

from collections.abc import Sequence

import numpy as np

from diag_core.datasets.dataset import linked
from diag_core.scoring.scorecard import Scorecard, scores
from diag_core.words import count

LEVEL = 0.05
MIN_FOR_INTERVAL = 4
LUCK_ERRORS, KAPPA_LIMITS = 1.5, (0.2, 0.6)
"""A model has learnt something if its held-out kappa passes this many standard errors of guessing each
acquisition's class, kept within these limits."""

Tally = dict[str, tuple[float, float]]
"""For each acquisition: its test windows named correctly, and all of them. Repeats are averaged."""


def tally(scorecards: Sequence[Scorecard]) -> Tally:
    """Count by acquisition. Acquisitions that overlap count as one, under the first one's name."""
    counts: dict[str, list[tuple[float, float]]] = {}
    for scorecard in scorecards:
        names = [origin.acquisition for origin in scorecard.origins]
        groups = linked(range(len(names)), names, [origin.overlap for origin in scorecard.origins])
        for run in scorecard.runs:
            group, right = groups[run.origin], scorecard.truth(run) == run.predicted
            for number in np.unique(group):
                name = names[int(np.argmax(groups == number))]
                counts.setdefault(name, []).append((right[group == number].sum(), (group == number).sum()))
    return {name: tuple(np.mean(repeats, axis=0)) for name, repeats in counts.items()}


def accuracy_interval(counts: Tally, accuracy: float) -> tuple[float, float] | None:
    """A 95% interval around ``accuracy``, or None with too few acquisitions.

    It is Wilson's, with Student's t, on as many independent windows as the scatter between acquisitions
    allows. A few acquisitions easily miss the rare one that fails whole, so the scatter is taken as if one
    more had been wholly right or wholly wrong.
    """
    from scipy.special import stdtrit

    if len(counts) < MIN_FOR_INTERVAL:
        return None
    right, windows = np.array(list(counts.values())).T
    pooled, number = right.sum() / windows.sum(), len(counts)
    unseen = (max(pooled, 1 - pooled) * windows.mean()) ** 2
    variance = (np.sum((right - pooled * windows) ** 2) + unseen) / windows.sum() ** 2
    effective = np.clip(pooled * (1 - pooled) / variance, number, windows.sum())
    ratio = stdtrit(number - 1, 1 - LEVEL / 2) ** 2 / effective
    half = np.sqrt(ratio * accuracy * (1 - accuracy) + ratio**2 / 4)
    low, high = np.clip((accuracy + ratio / 2 + np.array([-half, half])) / (1 + ratio), 0, 1)
    return float(low), float(high)


def interval_sentence(scorecard: Scorecard) -> str:
    counts = tally([scorecard])
    interval = accuracy_interval(counts, scorecard.scores["accuracy"])
    if interval is None:
        tested = count(len(counts), "acquisition")
        return f"The test had {tested}: too few for an interval, which needs {MIN_FOR_INTERVAL}."
    return f"Accuracy lies from {interval[0]:.0%} to {interval[1]:.0%} (95%, counting {len(counts)} acquisitions)."


def beats_chance(scorecard: Scorecard) -> bool:
    """Whether the held-out kappa is beyond what guessing could give. True if only one class was tested."""
    confusion = scorecard.confusion()
    classes = int(confusion.any(axis=1).sum())
    tested = {scorecard.origins[index].acquisition for run in scorecard.runs for index in set(run.origin)}
    return classes < 2 or bool(
        scores(confusion)["kappa"]
        >= np.clip(LUCK_ERRORS / np.sqrt((classes - 1) * len(tested)), *KAPPA_LIMITS)
    )


def luck_sentence(accuracy: float) -> str:
    """For a model that does not beat chance, without a full stop."""
    return f"On held-out windows this model did no better than luck could ({accuracy:.0%} right)"

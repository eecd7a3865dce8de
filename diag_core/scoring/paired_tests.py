"""Whether one model is better than another, and what that claim extends to.

The difference in accuracy has two sources of variance, which add. One is the seed. The other is the test data: its
acquisitions where they were held out, and only its windows where the split is within-recording. The test is
Student's t, with the Welch-Satterthwaite degrees of freedom.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

import numpy as np

from diag_core.scoring.scorecard import Scorecard, scores
from diag_core.scoring.statistics import LEVEL, tally

MIN_ACQUISITIONS, MIN_SEEDS = 6, 3
"""What a test needs: of a held-out split, and of a within-recording one."""
HOLDS_FOR = {
    "acquisitions": "new acquisitions like those tested, with this one seed",
    "acquisitions and seeds": "new acquisitions like those tested, and other seeds",
    "seeds": "other seeds and windows of these same recordings, but not for a new recording",
}


@dataclass(frozen=True)
class Comparison:
    first: str
    second: str
    """The less accurate one."""
    acquisitions: int
    seeds: int
    difference: float
    """The first one's accuracy less the second's."""
    generalises_over: Literal["acquisitions", "acquisitions and seeds", "seeds"]
    p_value: float | None = None
    """With Holm's correction for all pairs of models. None where the design is too small for a test."""
    detectable: float | None = None
    """The least difference that is sure to be significant in this design."""

    @property
    def winner(self) -> str | None:
        if self.p_value is None or self.p_value > LEVEL:
            return None
        return self.first if self.difference > 0 else self.second

    @property
    def verdict(self) -> str:
        if self.detectable is None:
            lacking, least = (
                ("seeds", MIN_SEEDS)
                if self.generalises_over == "seeds"
                else ("acquisitions", MIN_ACQUISITIONS)
            )
            return f"too few {lacking} to tell: {least} are needed"
        if self.winner:
            return f"{self.winner} is better"
        return f"no difference shown; this design would need {100 * min(self.detectable, 1):.0f} points"


@dataclass(frozen=True)
class _Accuracies:
    by_acquisition: dict[str, float]
    by_seed: dict[int, float]
    window_variance: float
    """The binomial variance of the accuracy over all the windows that were ever tested."""
    within_recording: bool

    @classmethod
    def of(cls, scorecard: Scorecard) -> "_Accuracies":
        by_seed: dict[int, list[float]] = {}
        for run in scorecard.runs:
            by_seed.setdefault(run.seed, []).append(scores(scorecard.confusion(run))["accuracy"])
        windows = len(
            {window for run in scorecard.runs for window in zip(run.origin, run.place, strict=True)}
        )
        rate = (scorecard.scores["accuracy"] * windows + 1) / (windows + 2)  # so that 100% has a variance too
        return cls(
            {name: right / count for name, (right, count) in tally([scorecard]).items()},
            {seed: float(np.mean(folds)) for seed, folds in by_seed.items()},
            rate * (1 - rate) / windows,
            scorecard.within_recording,
        )


def compare_models(families: Sequence[Mapping[str, Scorecard]]) -> list[list[Comparison]]:
    """Test every pair of models within each family. Those with the family's most accurate model come first.

    The correction covers all pairs even if only those are shown, since the data chose which model is best.
    """
    from scipy.special import stdtr, stdtrit

    pairs = []
    for index, family in enumerate(families):
        ranked = sorted(family, key=lambda name: -family[name].scores["accuracy"])
        found = {name: _Accuracies.of(family[name]) for name in ranked}
        pairs += [(index, *_paired(a, b, found[a], found[b])) for a, b in combinations(ranked, 2)]
    tests = [test for _, _, test in pairs if test]
    corrected = iter(holm([2 * stdtr(freedom, -abs(mean) / error) for mean, error, freedom in tests]))
    results: list[list[Comparison]] = [[] for _ in families]
    for index, pair, test in pairs:
        if test:
            mean, error, freedom = test
            shrinkage = pair.difference / mean if mean else 1
            detectable = float(stdtrit(freedom, 1 - LEVEL / 2 / len(tests)) * error * shrinkage)
            pair = replace(pair, p_value=next(corrected), detectable=detectable)
        results[index].append(pair)
    return results


def _paired(
    first: str, second: str, one: _Accuracies, other: _Accuracies
) -> tuple[Comparison, tuple[float, float, float] | None]:
    """The pair, and the mean, standard error and degrees of freedom to test, if the design allows a test."""
    by_acquisition = _differences(one.by_acquisition, other.by_acquisition)
    by_seed = _differences(one.by_seed, other.by_seed)
    within = one.within_recording or other.within_recording
    units = by_seed if within else by_acquisition
    pair = Comparison(
        first,
        second,
        len(by_acquisition),
        len(by_seed),
        float(units.mean()) if len(units) else np.nan,
        "seeds" if within else "acquisitions and seeds" if len(by_seed) > 1 else "acquisitions",
    )
    if len(units) < (MIN_SEEDS if within else MIN_ACQUISITIONS):
        return pair, None
    if (
        not within
    ):  # a few acquisitions can all differ alike by chance, so one more is taken to show no difference
        units = np.r_[units, 0]
    samples = [units, by_seed] if len(by_seed) > 1 and not within else [units]
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    # The windows' own scatter is already part of that between acquisitions, so there it is only a floor.
    windows = one.window_variance + other.window_variance
    total = variances.sum() + windows if within else max(variances.sum(), windows)
    spread = sum(variance**2 / (len(sample) - 1) for variance, sample in zip(variances, samples, strict=True))
    freedom = min(total**2 / max(spread, 1e-300), len(units) - 1 if not within else np.inf)
    return pair, (float(units.mean()), total**0.5, min(freedom, 1e6))


def _differences(first: Mapping, second: Mapping) -> np.ndarray:
    return np.array([first[key] - second[key] for key in first if key in second])


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).tolist()

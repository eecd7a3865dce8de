"""The statistics of a comparison: each indicator's difference, and the records that disagree with their own side."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from diag_core.campaign.readings import MeasuredRecord
from diag_core.indicators import Indicator, all_indicators

FALSE_ALARM_RATE = 0.05
"""The chance that two healthy sides show any significant difference, if they scatter as much as allowed."""
PRIOR_RECORDS = 4
"""The weight of an indicator's stated repeatability against the scatter that is seen, in records."""
UNSTATED_REPEATABILITY = 0.1
"""Of its value, for an indicator that states none."""

Quantity = tuple[str, int | None]
"""An indicator's key, and its cylinder."""


@dataclass(frozen=True)
class Sample:
    """One record's reading of a quantity."""

    record: MeasuredRecord
    value: float
    variance: float
    """Between healthy acquisitions: from the scatter of its cycles, and from a remount."""


@dataclass(frozen=True)
class Difference:
    """One indicator of one cylinder, or of the engine, on both sides."""

    indicator: str
    cylinder: int | None
    before: float
    after: float
    margin: float
    """Half the width of the difference's interval. All intervals of a comparison hold together at 95%."""

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def interval(self) -> tuple[float, float]:
        return self.difference - self.margin, self.difference + self.margin

    @property
    def severity(self) -> float:
        """The difference as a multiple of its margin."""
        return abs(self.difference) / self.margin if self.margin else 0.0

    @property
    def significant(self) -> bool:
        return self.severity > 1

    def to_dict(self) -> dict[str, Any]:
        names = ("indicator", "cylinder", "before", "after", "difference", "interval", "significant")
        return {name: getattr(self, name) for name in names}


def samples(
    records: Sequence[MeasuredRecord], beside: Mapping[Quantity, list[Sample]] | None = None
) -> dict[Quantity, list[Sample]]:
    """The records' readings by quantity. A cylinder's letter means another cylinder in each record, so it has none.

    An angle around a circle is taken on the turn that is nearest the first sample of ``beside``, or of these.
    """
    indicators = all_indicators()
    found: dict[Quantity, list[Sample]] = defaultdict(list)
    for record in records:
        for reading in record.readings:
            if not isinstance(reading.cylinder, str):
                remount = reading.remount_error or _remount_error(indicators[reading.key], reading.value)
                variance = reading.standard_error**2 + remount**2
                quantity, value = (reading.key, reading.cylinder), reading.value
                earlier = (beside or {}).get(quantity) or found[quantity]
                if earlier and (period := indicators[reading.key].period):
                    value -= period * round((value - earlier[0].value) / period)
                found[quantity].append(Sample(record, value, variance))
    return dict(found)


def _remount_error(indicator: Indicator, value: float) -> float:
    return indicator.remount_error(value) or UNSTATED_REPEATABILITY * abs(value)


def critical_value(tests: int) -> float:
    """The standard errors by which one of so many differences is significant, with Bonferroni's correction."""
    return NormalDist().inv_cdf(1 - FALSE_ALARM_RATE / 2 / max(tests, 1))


def by_point(
    side: Sequence[Sample], points: Mapping[MeasuredRecord, Hashable]
) -> dict[Hashable, list[Sample]]:
    groups = defaultdict(list)
    for sample in side:
        groups[points[sample.record]].append(sample)
    return groups


def outliers(group: Sequence[Sample], limit: float) -> Iterator[tuple[Sample, float, bool]]:
    """Each sample that disagrees with the median one, by how much, and whether it is outvoted."""
    middle = sorted(group, key=lambda sample: sample.value)[(len(group) - 1) // 2]
    odd = [s for s in group if abs(s.value - middle.value) > limit * np.sqrt(s.variance + middle.variance)]
    for sample in odd:
        yield sample, sample.value - middle.value, 2 * len(odd) < len(group)


def difference(
    quantity: Quantity,
    before: Sequence[Sample],
    after: Sequence[Sample],
    points: Mapping[MeasuredRecord, Hashable],
    limit: float,
) -> Difference | None:
    """The mean difference over the operating points that both sides have. None if they share none."""
    sides = by_point(before, points), by_point(after, points)
    if not (shared := [point for point in sides[0] if point in sides[1]]):
        return None
    means, variance = [], 0.0
    for side in sides:
        groups = [_by_acquisition(side[point]) for point in shared]
        freedom = sum(len(values) - 1 for values, _ in groups)
        squares = sum(np.sum((values - values.mean()) ** 2) for values, _ in groups)
        for values, stated in groups:
            blended = (PRIOR_RECORDS * stated + squares) / (PRIOR_RECORDS + freedom)
            variance += max(blended, squares / max(freedom, 1)) / len(values) / len(shared) ** 2
        means.append(float(np.mean([values.mean() for values, _ in groups])))
    return Difference(*quantity, means[0], means[1], float(limit * np.sqrt(variance)))


def _by_acquisition(group: Sequence[Sample]) -> tuple[np.ndarray, float]:
    """A value for each acquisition, since its clips share one mounting, and the variance of one such value."""
    values = defaultdict(list)
    for sample in group:
        values[sample.record.entry.acquisition].append(sample.value)
    return np.array(list(map(np.mean, values.values()))), float(np.mean([s.variance for s in group]))

"""Which records of a comparison ran at the same operating point."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from diag_core.campaign.readings import MeasuredRecord
from diag_core.campaign.settings import is_setting

SAME_SPEED = 0.05
"""Speeds within this fraction of their neighbours count as one."""

Points = dict[MeasuredRecord, Hashable]


def speed_rpm(measured: MeasuredRecord) -> float:
    return next((reading.value for reading in measured.readings if reading.key == "mean_rpm"), np.nan)


def operating_points(
    records: Sequence[MeasuredRecord], names: Iterable[str], *, speed: bool = True
) -> Points:
    """For each record, its class of speed and its value of each condition in ``names``."""
    speeds = np.unique([rpm for one in records if speed and np.isfinite(rpm := speed_rpm(one))])
    steps = speeds[1:][np.diff(speeds) > SAME_SPEED * speeds[:-1]]
    names = list(names)
    return {
        one: (int(np.searchsorted(steps, speed_rpm(one), "right")), *(_value(one, name) for name in names))
        for one in records
    }


def settings_of(records: Sequence[MeasuredRecord]) -> list[str]:
    return sorted({name for one in records for name in one.entry.conditions if is_setting(name)})


def differing_settings(before: Sequence[MeasuredRecord], after: Sequence[MeasuredRecord]) -> list[str]:
    """The settings that both sides give, and of which they share no value."""
    values = {
        name: [{_value(one, name) for one in side} - {""} for side in (before, after)]
        for name in settings_of(before)
    }
    return [name for name, (old, new) in values.items() if old and new and not old & new]


def matched_conditions(before: Sequence[MeasuredRecord], after: Sequence[MeasuredRecord]) -> list[str]:
    """The conditions by which to pair the two sides.

    Any condition pairs them if both have the same values of it. A setting, such as load, also does if one side has
    only some of the other's values. Any other would drop records for the very difference that is being sought.
    """
    names: list[str] = []
    for name in sorted({name for one in before for name in one.entry.conditions}):
        old, new = ({_value(one, name) for one in side} for side in (before, after))
        repeated = old == new or (is_setting(name) and (old < new or new < old))
        if repeated and len(old | new) > 1 and _overlap(before, after, [*names, name]):
            names.append(name)
    return names


def _overlap(before: Sequence[MeasuredRecord], after: Sequence[MeasuredRecord], names: list[str]) -> bool:
    """Whether every record of one side has a counterpart on the other."""
    old, new = (set(operating_points(side, names, speed=False).values()) for side in (before, after))
    return old <= new or new <= old


def _value(measured: MeasuredRecord, name: str) -> float | str:
    cell = measured.entry.conditions.get(name, "")
    try:
        return number if np.isfinite(number := float(cell)) else cell
    except ValueError:
        return cell.casefold()

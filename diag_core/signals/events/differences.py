"""How each event differs between one sensor's hearing of a baseline and of a record, as measured."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Event, wrap_deg
from diag_core.signals.events.naming import SEATINGS, follow_onsets, name_onsets
from diag_core.signals.events.onsets import Hearing, Onset

DUE_ERROR_DEG = 3.0
"""How well the rig's timing stands in for an event that the baseline does not show."""


@dataclass(frozen=True, eq=False)
class Difference:
    """An event in a record less that in a baseline. At least one of the two has its onset."""

    before: Onset | None
    after: Onset | None
    shift_deg: float
    """NaN where the record has no onset."""
    error_deg: float
    level_db: float
    """Where either has no onset, the least that the change can be."""


def differences(baseline: Hearing, hearing: Hearing) -> dict[Event, Difference]:
    """The difference of each event that either shows."""
    cycle_deg = hearing.cycles.engine.cycle_deg
    found = {}
    for event, (before, after) in _pairs(baseline, hearing).items():
        if before and after:
            shift_deg, error_deg = _shift_deg(before, after, cycle_deg)
        elif after:
            shift_deg, error_deg = wrap_deg(after.angle_deg - event.angle_deg, cycle_deg), DUE_ERROR_DEG
        else:
            shift_deg, error_deg = np.nan, np.inf
        level_db = _level_change_db(event, baseline, before, hearing, after)
        found[event] = Difference(before, after, shift_deg, error_deg, level_db)
    return found


def event_level_db(hearing: Hearing, event: Event, onset: Onset) -> float:
    """An event's level in the bands that show it."""
    if event.name == "CS":
        return hearing.shock_level_db(hearing.powers, event)
    bands = [hz for hz in hearing.powers if hz in onset.edges] or list(hearing.powers)[:1]
    return hearing.level_db(bands, onset.angle_deg, onset)


def _pairs(baseline: Hearing, hearing: Hearing) -> dict[Event, tuple[Onset | None, Onset | None]]:
    """Follow the baseline's impacts into the record. Then add what the record's other onsets are named."""

    def near(onset: Onset | None, event: Event) -> bool:
        cycle_deg = hearing.cycles.engine.cycle_deg
        return bool(
            onset and abs(wrap_deg(onset.angle_deg - event.angle_deg, cycle_deg)) <= 2 * DUE_ERROR_DEG
        )

    old, new = name_onsets(baseline), name_onsets(hearing)
    became = follow_onsets(baseline, old.values(), hearing)
    was = {after: before for before, after in became.items() if before not in old.values()}
    afters = {
        event: became[onset]
        for event, onset in old.items()
        if onset in became and (event.name in SEATINGS or near(became[onset], event))
    }
    for event, onset in new.items():
        free = event not in afters and onset not in afters.values()
        if free and (event.name not in SEATINGS or (event not in old and near(onset, event))):
            afters[event] = onset
    befores = {event: was[onset] for event, onset in afters.items() if onset in was} | old
    return {event: (befores.get(event), afters.get(event)) for event in old | afters}


def _shift_deg(before: Onset, after: Onset, cycle_deg: float) -> tuple[float, float]:
    """The weighted median of the shifts of every rung in every shared band, and its error: that of the best
    of them, or their disagreement if that is more."""
    pairs = [(edge, after.edges[hz]) for hz, edge in before.edges.items() if hz in after.edges]
    pairs = pairs or [(before.sharpest, after.sharpest)]
    shifts_deg = wrap_deg(np.concatenate([new.angles_deg - old.angles_deg for old, new in pairs]), cycle_deg)
    errors_deg = np.concatenate([np.hypot(old.errors_deg, new.errors_deg) for old, new in pairs])
    weights = errors_deg**-4.0
    shift_deg = np.quantile(shifts_deg, 0.5, weights=weights, method="inverted_cdf")
    apart_deg = np.abs(shifts_deg - shift_deg)
    agreed_deg = np.average(shifts_deg, weights=weights * (apart_deg <= errors_deg))
    return float(agreed_deg), float(max(errors_deg.min(), np.average(apart_deg, weights=weights)))


def _level_change_db(
    event: Event, baseline: Hearing, before: Onset | None, hearing: Hearing, after: Onset | None
) -> float:
    shared = [hz for hz in hearing.powers if hz in baseline.powers]
    if event.name == "CS":
        return hearing.shock_level_db(shared, event) - baseline.shock_level_db(shared, event)
    onsets = [onset for onset in (before, after) if onset]
    old_deg, new_deg = onsets[0].angle_deg, onsets[-1].angle_deg
    if bands := [hz for hz in shared if all(hz in onset.edges for onset in onsets)]:
        return hearing.level_db(bands, new_deg, after) - baseline.level_db(bands, old_deg, before)
    return hearing.level_db(shared[:1], new_deg) - baseline.level_db(shared[:1], old_deg)

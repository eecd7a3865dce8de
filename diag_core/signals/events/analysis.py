"""A row for each event of each cylinder, from its best sensor, judged against healthy baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, mode

import numpy as np

from diag_core.engine import Event, event_schedule
from diag_core.errors import CrankscopeError, check_range
from diag_core.progress import Progress, part, silent
from diag_core.signals.cycles import Cycles
from diag_core.signals.events.allowances import PATH_S, Change, allow, pool
from diag_core.signals.events.differences import Difference, differences, event_level_db
from diag_core.signals.events.naming import name_onsets
from diag_core.signals.events.neighbours import among_neighbours
from diag_core.signals.events.onsets import Hearing, Onset, Survey, survey
from diag_core.signals.events.rows import MeasuredEvent
from diag_core.signals.synchronous import counterpart

FALSE_ALARMS = 0.05
"""The chance that a healthy repeat shows anything significant at all, if it scatters as much as allowed."""
SCATTER_RISE_DB = 10.0
"""Below this rise, single cycles are too noisy to time."""
MAX_BASELINES = 20

Candidate = tuple[float, MeasuredEvent]
"""A sensor's row for an event, after the error by which sensors are ranked."""


@dataclass(frozen=True, eq=False)
class EventAnalysis:
    survey: Survey
    baselines: tuple[Survey, ...]
    events: tuple[MeasuredEvent, ...]
    """In the order in which they are due."""

    @property
    def simulated(self) -> bool:
        return any(each.cycles.record.simulated for each in (self.survey, *self.baselines))


def analyse_events(
    cycles: Cycles, baselines: Sequence[Cycles] = (), progress: Progress = silent
) -> EventAnalysis:
    """Find EVS, IVS, PRS and CS of each cylinder, and with healthy ``baselines`` how they have changed."""
    check_baselines(len(baselines))
    count = len(baselines) + 1
    record, *healthy = (
        survey(each, part(progress, n / count, (n + 1) / count), like=cycles if n else None)
        for n, each in enumerate([cycles, *baselines])
    )
    return compare_surveys(record, healthy)


def check_baselines(count: int) -> None:
    check_range("the number of baselines", count, 0, MAX_BASELINES)


def compare_surveys(record: Survey, baselines: Sequence[Survey] = ()) -> EventAnalysis:
    """`analyse_events` for records that are already surveyed. It is quick."""
    schedule = event_schedule(record.cycles.engine)
    for baseline in baselines:
        _require_comparable(record, baseline)
    limit = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2 / (2 * len(schedule)))  # a shift and a level for each
    candidates: list[Candidate] = []
    for hearing in record.hearings:
        if baselines:
            healthy = [other for baseline in baselines if (other := same_sensor(hearing, baseline))]
            candidates += _compared(hearing, healthy, limit)
        else:
            path_deg = hearing.degrees(PATH_S[str(hearing.channel.role)])
            named = name_onsets(hearing).items()
            candidates += [(np.hypot(o.error_deg, path_deg), _measured(hearing, e, o)) for e, o in named]
    best = {(row.event, row.cylinder): row for _, row in sorted(candidates, key=lambda pair: -pair[0])}
    rows = [best.get((e.name, e.cylinder), MeasuredEvent(e.name, e.cylinder, e.angle_deg)) for e in schedule]
    return EventAnalysis(record, tuple(baselines), among_neighbours(rows, record.cycles))


def _require_comparable(record: Survey, baseline: Survey) -> None:
    name = baseline.cycles.record.name
    if event_schedule(baseline.cycles.engine) != event_schedule(record.cycles.engine):
        raise CrankscopeError(
            "this baseline's rig has other cylinders, firing or valve timing",
            "Take a healthy record of the same engine, with the same rig",
            name,
        )
    if not any(same_sensor(hearing, baseline) for hearing in record.hearings):
        raise CrankscopeError(
            "this baseline shares no working vibration or sound channel with the record",
            "Take a healthy record with the same sensors",
            name,
        )


def same_sensor(hearing: Hearing, baseline: Survey) -> Hearing | None:
    """The baseline's hearing through the same kind of sensor, on the same cylinder."""
    channel = counterpart(baseline.cycles, hearing.cycles, hearing.channel)
    if (
        channel
        and channel.spec
        and hearing.channel.spec
        and channel.spec.cylinder != hearing.channel.spec.cylinder
    ):
        return None
    return next((other for other in baseline.hearings if other.channel is channel), None)


def _measured(hearing: Hearing, event: Event, onset: Onset) -> MeasuredEvent:
    edge = onset.sharpest
    return MeasuredEvent(
        event.name,
        event.cylinder,
        event.angle_deg,
        channel=hearing.channel.key,
        angle_deg=onset.angle_deg % hearing.cycles.engine.cycle_deg,
        scatter_deg=edge.scatter_deg if edge.rise_db >= SCATTER_RISE_DB else None,
        level_db=event_level_db(hearing, event, onset),
    )


def _compared(hearing: Hearing, baselines: Sequence[Hearing], limit: float) -> Iterator[Candidate]:
    """A row for each event that this sensor hears in the record or in a baseline."""
    results: dict[Event, list[tuple[Difference, Change, Change]]] = {}
    for baseline in baselines:
        found = differences(baseline, hearing)
        allowed = allow(found, baseline, hearing)
        for event, each in found.items():
            results.setdefault(event, []).append((each, allowed.shifts[event], allowed.levels[event]))
    for event, all_results in results.items():
        onset = mode([each.after for each, _, _ in all_results if each.after] or [None])
        agreeing = [result for result in all_results if result[0].after is onset]
        agreeing = [result for result in agreeing if result[0].before] or agreeing
        pairs, shifts, levels = zip(*agreeing, strict=True)
        before, level = pairs[0].before, pool(levels)
        row = MeasuredEvent(event.name, event.cylinder, event.angle_deg, channel=hearing.channel.key)
        row = _measured(hearing, event, onset) if onset else row
        # With one onset missing, its level is only an upper limit, so a change counts in one direction.
        limited = event.name != "CS" and not (before and onset)
        if not limited or (level.value > 0) == bool(onset):
            row = replace(
                row,
                level_change_db=level.value,
                level_interval_db=limit * level.error,
                level_significant=_significant(level, limit),
            )
        if before:
            row = replace(row, baseline_deg=before.angle_deg % hearing.cycles.engine.cycle_deg)
        if not onset:
            yield 1e6 + (before.error_deg if before else 0), row
            continue
        shift = pool(shifts)
        yield (
            shift.error,
            replace(
                row,
                shift_deg=shift.value,
                shift_interval_deg=limit * shift.error,
                shift_significant=bool(before) and _significant(shift, limit),
            ),
        )


def _significant(change: Change, limit: float) -> bool:
    """Whether a change exceeds its interval, both as it is and less what load explains."""
    return bool(np.abs([change.value, change.value - change.load]).min() > limit * change.error)

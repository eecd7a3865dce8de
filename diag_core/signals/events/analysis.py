"""Measure each cylinder's events in the sensor that times them best, and judge them against baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import NormalDist, mode

import numpy as np

from diag_core.engine import Event, event_schedule, wrap_deg
from diag_core.errors import CrankscopeError, check_range
from diag_core.progress import Progress, part, silent
from diag_core.signals.cycles import Cycles
from diag_core.signals.events.baselines import AgainstBaseline, consistent
from diag_core.signals.events.comparison import (
    Change,
    differences,
    event_level_db,
    net_changes,
    pool,
    sensor_tolerance,
)
from diag_core.signals.events.detection import Onset, RecordImpacts, SensorImpacts, detect_impacts
from diag_core.signals.events.matching import SEATINGS, name_onsets
from diag_core.signals.events.results import EventAnalysis, MeasuredEvent
from diag_core.signals.events.settings import DETECTION, MATCHING, TOLERANCES
from diag_core.signals.synchronous import counterpart

MAX_BASELINES = 20

Candidate = tuple[float, MeasuredEvent]
"""A sensor's row for an event, after the error by which sensors are ranked."""


def analyse_events(
    cycles: Cycles, baselines: Sequence[Cycles] = (), progress: Progress = silent
) -> EventAnalysis:
    """Time each cylinder's valve seatings, piston reversal and combustion shock, and compare with baselines.

    Parameters
    ----------
    cycles : Cycles
        An aligned record with a known TDC, and a vibration or sound channel.
    baselines : sequence of Cycles, optional
        Up to 20 healthy records of the same engine and sensors. Without any, nothing is judged.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    EventAnalysis
        A row for each event and cylinder.

    Raises
    ------
    CrankscopeError
        If the angles are relative, no sensor is usable, or a baseline is of another engine.

    Examples
    --------
    >>> import crankscope as cs
    >>> loose = cs.Faults(intake_clearance_change_mm=0.19)
    >>> healthy = cs.align(cs.simulate(cs.Scenario(seconds=1, seed=1)).record)
    >>> faulty = cs.align(cs.simulate(cs.Scenario(seconds=1, seed=2, faults=loose)).record)
    >>> valve = cs.analyse_events(faulty, [healthy]).findings[0]
    >>> valve.label, round(valve.shift_deg)
    ('IVS 6', -5)
    """
    check_baselines(len(baselines))
    count = len(baselines) + 1
    record, *healthy = (
        detect_impacts(each, part(progress, n / count, (n + 1) / count), like=cycles if n else None)
        for n, each in enumerate([cycles, *baselines])
    )
    return compare_impacts(record, healthy)


def findings(analysis: EventAnalysis) -> list[MeasuredEvent]:
    """The events that have changed significantly, the most severe first."""
    return analysis.findings


def check_baselines(count: int) -> None:
    check_range("the number of baselines", count, 0, MAX_BASELINES)


def compare_impacts(record: RecordImpacts, baselines: Sequence[RecordImpacts] = ()) -> EventAnalysis:
    """`analyse_events` for records whose impacts are already detected. It is quick."""
    schedule = event_schedule(record.cycles.engine)
    for baseline in baselines:
        _require_comparable(record, baseline)
    # Bonferroni's correction, for a shift and a level of each event.
    limit = NormalDist().inv_cdf(1 - TOLERANCES.false_alarm_rate / 2 / (2 * len(schedule)))
    candidates: list[Candidate] = []
    for sensor in record.sensors:
        if baselines:
            healthy = [other for baseline in baselines if (other := same_sensor(sensor, baseline))]
            candidates += _compared(sensor, healthy, limit)
        else:
            path_deg = sensor.degrees(sensor_tolerance(sensor).path_s)
            named = name_onsets(sensor).items()
            candidates += [(np.hypot(o.error_deg, path_deg), _measured(sensor, e, o)) for e, o in named]
    best = {(row.event, row.cylinder): row for _, row in sorted(candidates, key=lambda pair: -pair[0])}
    rows = [best.get((e.name, e.cylinder), MeasuredEvent(e.name, e.cylinder, e.angle_deg)) for e in schedule]
    return EventAnalysis(record, tuple(baselines), _mark_interference(rows, record.cycles))


def _require_comparable(record: RecordImpacts, baseline: RecordImpacts) -> None:
    name = baseline.cycles.record.name
    if event_schedule(baseline.cycles.engine) != event_schedule(record.cycles.engine):
        raise CrankscopeError(
            "this baseline's rig has other cylinders, firing or valve timing",
            "Take a healthy record of the same engine, with the same rig",
            name,
        )
    if not any(same_sensor(sensor, baseline) for sensor in record.sensors):
        raise CrankscopeError(
            "this baseline shares no working vibration or sound channel with the record",
            "Take a healthy record with the same sensors",
            name,
        )


def same_sensor(sensor: SensorImpacts, baseline: RecordImpacts) -> SensorImpacts | None:
    """The baseline's impacts in the same kind of sensor, on the same cylinder."""
    channel = counterpart(baseline.cycles, sensor.cycles, sensor.channel)
    if (
        channel
        and channel.spec
        and sensor.channel.spec
        and channel.spec.cylinder != sensor.channel.spec.cylinder
    ):
        return None
    return next((other for other in baseline.sensors if other.channel is channel), None)


def _measured(sensor: SensorImpacts, event: Event, onset: Onset) -> MeasuredEvent:
    edge = onset.sharpest
    return MeasuredEvent(
        event.name,
        event.cylinder,
        event.angle_deg,
        channel=sensor.channel.key,
        angle_deg=onset.angle_deg % sensor.cycles.engine.cycle_deg,
        scatter_deg=edge.scatter_deg if edge.rise_db >= DETECTION.scatter_rise_db else None,
        level_db=event_level_db(sensor, event, onset),
    )


def _compared(sensor: SensorImpacts, baselines: Sequence[SensorImpacts], limit: float) -> Iterator[Candidate]:
    """A row for each event that this sensor shows in the record or in a baseline."""
    results: dict[Event, list[AgainstBaseline]] = {}
    for baseline in baselines:
        found = differences(baseline, sensor)
        net_shifts, net_levels = net_changes(found, baseline, sensor)
        for event, each in found.items():
            results.setdefault(event, []).append(
                AgainstBaseline(baseline, each, net_shifts[event], net_levels[event])
            )
    for event, all_results in results.items():
        onset = mode([one.difference.after for one in all_results if one.difference.after] or [None])
        paired = [one for one in all_results if one.difference.after is onset]
        agreeing, odd = consistent(event, [one for one in paired if one.difference.before] or paired, limit)
        before, level = agreeing[0].difference.before, pool([one.level for one in agreeing])
        row = MeasuredEvent(event.name, event.cylinder, event.angle_deg, channel=sensor.channel.key)
        row = replace(_measured(sensor, event, onset), odd_baselines=odd) if onset else row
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
            row = replace(row, baseline_deg=before.angle_deg % sensor.cycles.engine.cycle_deg)
        if not onset:
            yield 1e6 + (before.error_deg if before else 0), row
            continue
        shift = pool([one.shift for one in agreeing])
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


def _mark_interference(rows: Sequence[MeasuredEvent], cycles: Cycles) -> tuple[MeasuredEvent, ...]:
    """Note in each row which other events coincide with it, mask it or have moved across it.

    A change that a moved neighbour may have caused, by covering or uncovering the event, is not significant.
    """
    apart_deg = max(MATCHING.resolution_deg, 6 * cycles.mean_rpm * MATCHING.resolution_s)
    ringing_deg = 6 * cycles.mean_rpm * MATCHING.ringing_s

    def after_deg(angle_deg: float, other_deg: float) -> float:
        return wrap_deg(angle_deg - other_deg, cycles.engine.cycle_deg)

    def covers(other_deg: float | None, row: MeasuredEvent) -> bool:
        lasts_deg = MATCHING.combustion_deg if row.event == "CS" else 0
        return other_deg is not None and (
            -apart_deg - lasts_deg < after_deg(row.place_deg, other_deg) < ringing_deg
        )

    done = []
    for row in rows:
        others = [other for other in rows if other is not row]
        together = [
            other.label
            for other in others
            if other.cylinder != row.cylinder and abs(after_deg(row.place_deg, other.place_deg)) < apart_deg
        ]
        movers = [
            other.label
            for other in others
            if _outranks(other, row) and (covers(other.angle_deg, row) or covers(other.baseline_deg, row))
        ]
        maskers = [other.label for other in others if covers(other.angle_deg, row) and not row.found]
        row = replace(row, coincides_with=tuple(together), masked_by=tuple(maskers))
        if movers and row.significant:
            row = replace(row, shift_significant=False, level_significant=False, disturbed_by=tuple(movers))
        done.append(row)
    return tuple(done)


def _outranks(other: MeasuredEvent, row: MeasuredEvent) -> bool:
    """Whether ``other`` is a seating that has moved, and further than ``row`` has."""
    further = abs(other.shift_deg or 0) > abs(row.shift_deg or 0)
    return other.event in SEATINGS and other.shift_significant and (further or row.event not in SEATINGS)

"""Assign impacts to the scheduled events, and pair one record's impacts with another's.

Both are solved as assignment problems over all impacts at once, so an event that has moved cannot take the
name of a neighbour that is still there. Scores are in decibels of rise.
"""

from collections.abc import Collection, Sequence

import numpy as np

from diag_core.engine import VALVES, Event, event_schedule, valve_timing_deg, wrap_deg
from diag_core.signals.events.detection import WHITENED, Onset, SensorImpacts
from diag_core.signals.events.settings import MATCHING

SEATINGS = ("EVS", "IVS")


def name_onsets(sensor: SensorImpacts) -> dict[Event, Onset]:
    """The clear onset of each scheduled event that has one. Valve openings and injectors compete for the
    onsets too, so that theirs are not taken for an event that does not reach this sensor."""
    engine = sensor.cycles.engine
    onsets = [onset for onset in sensor.onsets if onset.rise_db() >= sensor.clear_db]
    angles_deg = np.array([onset.angle_deg for onset in onsets])
    rises_db = np.array([onset.rise_db() for onset in onsets])
    high_db = np.array([onset.rise_db([WHITENED, *sensor.seating_bands]) for onset in onsets])
    broad = np.array([len(onset.edges) > 1 for onset in onsets], bool)
    high_db = np.where(broad, high_db, np.minimum(high_db, sensor.clear_db))  # one band alone may be a beat
    own_cylinder = sensor.channel.spec.cylinder if sensor.channel.spec else None

    def claim(
        due_deg: float, strength_db: np.ndarray, db_per_deg: float, span_deg: Sequence[float]
    ) -> np.ndarray:
        """Each onset's score as something due at an angle: its strength, less a penalty for distance."""
        late_deg = wrap_deg(angles_deg - due_deg, engine.cycle_deg)
        return (strength_db - db_per_deg * np.abs(late_deg)) * (
            (span_deg[0] <= late_deg) & (late_deg <= span_deg[1])
        )

    scores, rivals = {}, []
    for event in event_schedule(engine):
        if event.name in SEATINGS:
            strength_db = (1.0 if event.cylinder == own_cylinder else 0.55) * high_db + 4
            scores[event] = claim(
                event.angle_deg, strength_db, 0.45, (-MATCHING.max_shift_deg, MATCHING.max_shift_deg)
            )
        elif event.name == "CS":
            rivals.append(claim(event.angle_deg, rises_db / 2 + 4, 0.4, (-10, 18)))
        else:
            scores[event] = claim(event.angle_deg + 0.7, rises_db / 2 + 4, 1.6, (-5, 10))
            rivals.append(claim(event.angle_deg, high_db / 2 + 1, 0.1, MATCHING.injection_deg))
            for opens_deg in (valve_timing_deg(engine, valve)[0] for valve in VALVES):
                if opens_deg is not None:
                    due_deg = opens_deg + engine.offset_deg(event.cylinder)
                    rivals.append(
                        claim(due_deg, np.minimum(high_db, MATCHING.opening_db) / 2 + 2, 0.3, (-15, 15))
                    )
    columns = dict(_best_pairs(np.array([*scores.values(), *rivals])))
    named = {event: onsets[columns[row]] for row, event in enumerate(scores) if row in columns}
    tdcs_deg = [event.angle_deg for event in scores if event.name == "PRS"]
    seatings_deg = [onset.angle_deg for event, onset in named.items() if event.name in SEATINGS]
    for event, shock in sensor.shocks.items():
        apart_deg = np.abs(wrap_deg(np.r_[tdcs_deg, seatings_deg] - shock.angle_deg, engine.cycle_deg))
        apart_deg[len(tdcs_deg) :] -= 2 * shock.error_deg
        if apart_deg.min() > MATCHING.own_rise_deg:
            named[event] = shock
    return named


def pair_events(
    baseline: SensorImpacts, sensor: SensorImpacts
) -> dict[Event, tuple[Onset | None, Onset | None]]:
    """Each event's onset in the baseline and in the record. Either may be missing, but not both.

    The baseline's impacts are followed into the record. What is left there is named from the schedule.
    """

    def near(onset: Onset | None, event: Event) -> bool:
        cycle_deg = sensor.cycles.engine.cycle_deg
        return bool(
            onset
            and abs(wrap_deg(onset.angle_deg - event.angle_deg, cycle_deg)) <= 2 * MATCHING.due_error_deg
        )

    old, new = name_onsets(baseline), name_onsets(sensor)
    became = _follow_onsets(baseline, old.values(), sensor)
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


def _follow_onsets(
    baseline: SensorImpacts, named: Collection[Onset], sensor: SensorImpacts
) -> dict[Onset, Onset]:
    """Each of the baseline's onsets, ``named`` or not, with the one of ``sensor`` that it has become.

    A pair scores the rise that both show in the same bands. A move is penalised by more than noise can
    score, but by less where the old place has fallen quiet and the new one has grown loud.
    """
    if not (baseline.onsets and sensor.onsets):
        return {}
    bands = [WHITENED, *(hz for hz in baseline.powers if hz in sensor.powers)]
    weights = [1 if hz in (WHITENED, *sensor.seating_bands) else 0.5 for hz in bands]
    before, after = (
        np.array([[onset.rise_db([hz]) for hz in bands] for onset in each.onsets]) * weights
        for each in (baseline, sensor)
    )
    shared_db = np.sort(np.minimum(before[:, None], after), axis=2)[..., -3:].mean(axis=2)
    (old_deg, old_error), (new_deg, new_error) = (
        np.array([(onset.angle_deg, onset.error_deg) for onset in each.onsets]).T
        for each in (baseline, sensor)
    )
    moved_deg = np.abs(wrap_deg(new_deg - old_deg[:, None], sensor.cycles.engine.cycle_deg))
    slack_deg = 1.5 + np.hypot(old_error[:, None], new_error)
    moved = 1 - np.exp(-((moved_deg / slack_deg) ** 2))
    clear_db = max(baseline.clear_db, sensor.clear_db)
    fallen_db, risen_db = _louder_db(baseline, sensor), _louder_db(sensor, baseline)
    evidence_db = np.minimum(fallen_db.clip(0, 20)[:, None], risen_db.clip(-10)) * (shared_db > clear_db)
    scores = shared_db + 2 - moved * (clear_db + 3 - 0.4 * evidence_db) - 0.1 * moved_deg
    stays = moved_deg < slack_deg
    held = stays[[onset in named for onset in baseline.onsets]].any(axis=0) & (risen_db < MATCHING.arrival_db)
    scores *= (moved_deg <= MATCHING.max_shift_deg) & (stays | ~held)
    return {baseline.onsets[row]: sensor.onsets[column] for row, column in _best_pairs(scores)}


def _louder_db(sensor: SensorImpacts, other: SensorImpacts) -> np.ndarray:
    """(onset,): how much louder each onset's place is than the same place of ``other``, less the median change."""
    shared = [hz for hz in sensor.powers if hz in other.powers]
    high = [hz for hz in shared if hz in sensor.seating_bands] or shared
    louder_db = []
    for onset in sensor.onsets:
        bands = [hz for hz in high if hz in onset.edges] or high
        louder_db.append(sensor.level_db(bands, onset.angle_deg) - other.level_db(bands, onset.angle_deg))
    return np.array(louder_db) - np.median(louder_db)


def _best_pairs(scores: np.ndarray) -> list[tuple[int, int]]:
    """The rows and columns, each used once, whose positive scores have the greatest sum."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(np.maximum(scores, 0), maximize=True)
    return [(row, column) for row, column in zip(rows, columns, strict=True) if scores[row, column] > 0]

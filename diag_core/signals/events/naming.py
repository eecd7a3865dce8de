"""Which impact is which event, and which impact of one record is which of another.

Both are settled for all impacts at once, so that an event that has moved cannot take a neighbour's place
while the neighbour is still there. Scores are in decibels of rise.
"""

from collections.abc import Collection, Sequence

import numpy as np

from diag_core.engine import VALVES, Event, event_schedule, valve_timing_deg, wrap_deg
from diag_core.signals.events.bands import WHITENED
from diag_core.signals.events.onsets import Hearing, Onset

SEATINGS = ("EVS", "IVS")
MAX_SHIFT_DEG = 32.0
"""How far a valve's seating is sought from where it is due, or from where the baseline has it."""
OWN_RISE_DEG = 1.5
"""A rise in the combustion window this close to TDC or to a seating is not combustion's."""
ARRIVAL_DB = 3.0
"""An event has moved onto a neighbour only if that place has grown this much louder."""
OPENING_DB = 14.0
"""The most rise that a valve's opening claims: it strikes more softly than its seating."""
INJECTION_DEG = (-25.0, -1.5)
"""Where an injector's needle strikes, from firing TDC."""


def name_onsets(hearing: Hearing) -> dict[Event, Onset]:
    """The clear onset of each scheduled event that has one. Valve openings and injectors compete for the
    onsets too, so that theirs are not taken for an event that this sensor does not hear."""
    engine = hearing.cycles.engine
    onsets = [onset for onset in hearing.onsets if onset.rise_db() >= hearing.clear_db]
    angles_deg = np.array([onset.angle_deg for onset in onsets])
    rises_db = np.array([onset.rise_db() for onset in onsets])
    high_db = np.array([onset.rise_db([WHITENED, *hearing.seating_bands]) for onset in onsets])
    broad = np.array([len(onset.edges) > 1 for onset in onsets], bool)
    high_db = np.where(broad, high_db, np.minimum(high_db, hearing.clear_db))  # one band alone may be a beat
    sensor = hearing.channel.spec.cylinder if hearing.channel.spec else None

    def claim(due_deg: float, worth: np.ndarray, a_degree: float, span_deg: Sequence[float]) -> np.ndarray:
        late_deg = wrap_deg(angles_deg - due_deg, engine.cycle_deg)
        return (worth - a_degree * np.abs(late_deg)) * ((span_deg[0] <= late_deg) & (late_deg <= span_deg[1]))

    scores, rivals = {}, []
    for event in event_schedule(engine):
        if event.name in SEATINGS:
            worth = (1.0 if event.cylinder == sensor else 0.55) * high_db + 4
            scores[event] = claim(event.angle_deg, worth, 0.45, (-MAX_SHIFT_DEG, MAX_SHIFT_DEG))
        elif event.name == "CS":
            rivals.append(claim(event.angle_deg, rises_db / 2 + 4, 0.4, (-10, 18)))
        else:
            scores[event] = claim(event.angle_deg + 0.7, rises_db / 2 + 4, 1.6, (-5, 10))
            rivals.append(claim(event.angle_deg, high_db / 2 + 1, 0.1, INJECTION_DEG))
            for opens_deg in (valve_timing_deg(engine, valve)[0] for valve in VALVES):
                if opens_deg is not None:
                    due_deg = opens_deg + engine.offset_deg(event.cylinder)
                    rivals.append(claim(due_deg, np.minimum(high_db, OPENING_DB) / 2 + 2, 0.3, (-15, 15)))
    columns = dict(_best_pairs(np.array([*scores.values(), *rivals])))
    named = {event: onsets[columns[row]] for row, event in enumerate(scores) if row in columns}
    tdcs_deg = [event.angle_deg for event in scores if event.name == "PRS"]
    seatings_deg = [onset.angle_deg for event, onset in named.items() if event.name in SEATINGS]
    for event, shock in hearing.shocks.items():
        apart_deg = np.abs(wrap_deg(np.r_[tdcs_deg, seatings_deg] - shock.angle_deg, engine.cycle_deg))
        apart_deg[len(tdcs_deg) :] -= 2 * shock.error_deg
        if apart_deg.min() > OWN_RISE_DEG:
            named[event] = shock
    return named


def follow_onsets(baseline: Hearing, named: Collection[Onset], hearing: Hearing) -> dict[Onset, Onset]:
    """Each of the baseline's onsets, ``named`` or not, with the one of ``hearing`` that it has become.

    A pair scores the rise that both show in the same bands. To have moved costs more than noise can score,
    and less where the old place has fallen quiet and the new one has grown loud.
    """
    if not (baseline.onsets and hearing.onsets):
        return {}
    bands = [WHITENED, *(hz for hz in baseline.powers if hz in hearing.powers)]
    weights = [1 if hz in (WHITENED, *hearing.seating_bands) else 0.5 for hz in bands]
    before, after = (
        np.array([[onset.rise_db([hz]) for hz in bands] for onset in each.onsets]) * weights
        for each in (baseline, hearing)
    )
    shared_db = np.sort(np.minimum(before[:, None], after), axis=2)[..., -3:].mean(axis=2)
    (old_deg, old_error), (new_deg, new_error) = (
        np.array([(onset.angle_deg, onset.error_deg) for onset in each.onsets]).T
        for each in (baseline, hearing)
    )
    moved_deg = np.abs(wrap_deg(new_deg - old_deg[:, None], hearing.cycles.engine.cycle_deg))
    slack_deg = 1.5 + np.hypot(old_error[:, None], new_error)
    moved = 1 - np.exp(-((moved_deg / slack_deg) ** 2))
    clear_db = max(baseline.clear_db, hearing.clear_db)
    fallen_db, risen_db = _louder_db(baseline, hearing), _louder_db(hearing, baseline)
    trace_db = np.minimum(fallen_db.clip(0, 20)[:, None], risen_db.clip(-10)) * (shared_db > clear_db)
    scores = shared_db + 2 - moved * (clear_db + 3 - 0.4 * trace_db) - 0.1 * moved_deg
    stays = moved_deg < slack_deg
    held = stays[[onset in named for onset in baseline.onsets]].any(axis=0) & (risen_db < ARRIVAL_DB)
    scores *= (moved_deg <= MAX_SHIFT_DEG) & (stays | ~held)
    return {baseline.onsets[row]: hearing.onsets[column] for row, column in _best_pairs(scores)}


def _louder_db(hearing: Hearing, other: Hearing) -> np.ndarray:
    """(onset,): how much louder each onset's place is than the same place of ``other``, beyond the usual."""
    shared = [hz for hz in hearing.powers if hz in other.powers]
    high = [hz for hz in shared if hz in hearing.seating_bands] or shared
    louder_db = []
    for onset in hearing.onsets:
        bands = [hz for hz in high if hz in onset.edges] or high
        louder_db.append(hearing.level_db(bands, onset.angle_deg) - other.level_db(bands, onset.angle_deg))
    return np.array(louder_db) - np.median(louder_db)


def _best_pairs(scores: np.ndarray) -> list[tuple[int, int]]:
    """The rows and columns, each used once, whose positive scores have the greatest sum."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(np.maximum(scores, 0), maximize=True)
    return [(row, column) for row, column in zip(rows, columns, strict=True) if scores[row, column] > 0]

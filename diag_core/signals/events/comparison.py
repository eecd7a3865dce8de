"""Compare one sensor's events with a baseline's: the measured differences, then their uncertainty.

Two healthy acquisitions differ by a delay and a gain that all events share. These are estimated from the
seatings that have not moved, and removed. What remains is judged against `Tolerances`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import Event, wrap_deg
from diag_core.signals.angle_track import AngleReference
from diag_core.signals.cycles import Cycles
from diag_core.signals.events.detection import Onset, SensorImpacts
from diag_core.signals.events.edges import edge_shift_deg
from diag_core.signals.events.matching import SEATINGS, pair_events
from diag_core.signals.events.settings import (
    MATCHING,
    TOLERANCES,
    ReferenceTolerance,
    SensorTolerance,
)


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


def differences(baseline: SensorImpacts, sensor: SensorImpacts) -> dict[Event, Difference]:
    """The difference of each event that either shows."""
    cycle_deg = sensor.cycles.engine.cycle_deg
    found = {}
    for event, (before, after) in pair_events(baseline, sensor).items():
        if before and after:
            edges = [(edge, after.edges[hz]) for hz, edge in before.edges.items() if hz in after.edges]
            shift_deg, error_deg = edge_shift_deg(edges or [(before.sharpest, after.sharpest)], cycle_deg)
        elif after:
            shift_deg, error_deg = (
                wrap_deg(after.angle_deg - event.angle_deg, cycle_deg),
                MATCHING.due_error_deg,
            )
        else:
            shift_deg, error_deg = np.nan, np.inf
        level_db = _level_change_db(event, baseline, before, sensor, after)
        found[event] = Difference(before, after, shift_deg, error_deg, level_db)
    return found


def event_level_db(sensor: SensorImpacts, event: Event, onset: Onset) -> float:
    """An event's level in the bands that show it."""
    if event.name == "CS":
        return sensor.shock_level_db(sensor.powers, event)
    bands = [hz for hz in sensor.powers if hz in onset.edges] or list(sensor.powers)[:1]
    return sensor.level_db(bands, onset.angle_deg, onset)


def _level_change_db(
    event: Event, baseline: SensorImpacts, before: Onset | None, sensor: SensorImpacts, after: Onset | None
) -> float:
    shared = [hz for hz in sensor.powers if hz in baseline.powers]
    if event.name == "CS":
        return sensor.shock_level_db(shared, event) - baseline.shock_level_db(shared, event)
    onsets = [onset for onset in (before, after) if onset]
    old_deg, new_deg = onsets[0].angle_deg, onsets[-1].angle_deg
    if bands := [hz for hz in shared if all(hz in onset.edges for onset in onsets)]:
        return sensor.level_db(bands, new_deg, after) - baseline.level_db(bands, old_deg, before)
    return sensor.level_db(shared[:1], new_deg) - baseline.level_db(shared[:1], old_deg)


@dataclass(frozen=True)
class Change:
    """A shift in degrees or a level change in dB, with its uncertainty."""

    value: float
    repeatability: float
    """Its standard deviation between healthy acquisitions, which more baselines average down."""
    bias: float = 0.0
    """The standard deviation of what more baselines do not average down, such as the effect of another speed."""
    load: float = 0.0
    """The part that the other cylinders share, which is put down to load. NaN where they cannot say."""

    @property
    def error(self) -> float:
        return float(np.hypot(self.repeatability, self.bias))


def sensor_tolerance(sensor: SensorImpacts) -> SensorTolerance:
    return TOLERANCES.sound if sensor.channel.role == "sound" else TOLERANCES.vibration


def _reference_tolerance(cycles: Cycles) -> ReferenceTolerance:
    by_reference = {
        AngleReference.ENCODER: TOLERANCES.encoder,
        AngleReference.WHEEL: TOLERANCES.wheel,
        AngleReference.PULSE: TOLERANCES.pulse,
    }
    tolerance = by_reference.get(cycles.reference, TOLERANCES.other_reference)
    anchored = replace(tolerance, common_deg=TOLERANCES.other_reference.common_deg)
    return anchored if cycles.track.anchored else tolerance


def remount_errors(sensor: SensorImpacts, event: Event, onset: Onset) -> tuple[float, float]:
    """The standard deviations of one event's angle (°) and level (dB) between healthy acquisitions.

    They include the delay and the gain that all events share, which only a baseline can remove.
    """
    path, reference = sensor_tolerance(sensor), _reference_tolerance(sensor.cycles)
    own_deg = TOLERANCES.seating_deg if event.name in SEATINGS else TOLERANCES.load_deg
    paths_deg = map(sensor.degrees, (path.path_s, path.common_s))
    angle_deg = np.linalg.norm([own_deg, reference.event_deg, reference.common_deg, *paths_deg])
    # Piston reversal rings together with injection and combustion, whose share changes with the mount.
    mixed_db = TOLERANCES.faint_level_db * (event.name == "PRS")
    level_db = np.linalg.norm([_level_error_db(onset.rise_db()), TOLERANCES.gain_db, mixed_db])
    return float(angle_deg / np.sqrt(2)), float(
        level_db / np.sqrt(2)
    )  # tolerances are of a difference of two


def _level_error_db(rise_db: float) -> float:
    return float(np.hypot(TOLERANCES.level_db, TOLERANCES.faint_level_db * 10 ** (-rise_db / 20)))


def net_changes(
    found: Mapping[Event, Difference], baseline: SensorImpacts, sensor: SensorImpacts
) -> tuple[dict[Event, Change], dict[Event, Change]]:
    """Each event's shift and level change with its uncertainty, less the delay and gain that all share."""
    path = sensor_tolerance(sensor)
    references = [_reference_tolerance(each.cycles) for each in (baseline, sensor)]
    one_deg, all_deg = max(r.event_deg for r in references), max(r.common_deg for r in references)
    floor_deg = np.linalg.norm([TOLERANCES.seating_deg, one_deg, sensor.degrees(path.path_s)])
    speed_deg = abs(sensor.degrees(path.travel_s) - baseline.degrees(path.travel_s))
    speed_db = abs(20 * np.log10(sensor.cycles.mean_rpm / baseline.cycles.mean_rpm))
    common_deg = np.linalg.norm([all_deg, sensor.degrees(path.common_s), speed_deg])
    paired = [event for event, each in found.items() if each.before and each.after]
    seatings = [event for event in paired if event.name in SEATINGS]
    raw = {
        e: Change(d.shift_deg, float(np.hypot(d.error_deg, floor_deg)), speed_deg) for e, d in found.items()
    }
    steady = _unmoved_seatings({event: raw[event] for event in seatings}, float(common_deg))
    shifts, levels = {}, {}
    for event, each in found.items():
        others = [raw[other] for other in steady if other != event]
        shifts[event] = _less_common_shift(raw[event], others, float(common_deg))
        gains_db = [found[other].level_db for other in seatings if other != event]
        levels[event] = _less_gain(each, gains_db, speed_db)
    for event in [event for event in found if event.name not in SEATINGS]:
        alike = [other for other in paired if other.name == event.name and other != event]
        shifts[event] = _against_other_cylinders(
            shifts[event], [shifts[e].value for e in alike], TOLERANCES.load_deg + speed_deg
        )
        load_db = TOLERANCES.load_combustion_db if event.name == "CS" else TOLERANCES.load_reversal_db
        levels[event] = _against_other_cylinders(levels[event], [levels[e].value for e in alike], load_db)
    return shifts, levels


def pool(changes: Sequence[Change]) -> Change:
    """The change against the mean of several baselines, whose own scatter refines the tolerance."""
    values, repeatabilities, biases, loads = np.array(
        [(c.value, c.repeatability, c.bias, c.load) for c in changes]
    ).T
    count = len(changes)
    seen = values.var(ddof=1) if count > 1 else 0.0
    one = (TOLERANCES.prior_baselines * np.mean(repeatabilities**2) / 2 + (count - 1) * seen) / (
        TOLERANCES.prior_baselines + count - 1
    )
    repeatability = np.sqrt(max(one, seen) * (1 + 1 / count))
    return Change(*map(float, (values.mean(), repeatability, biases.mean(), loads.mean())))


def _unmoved_seatings(shifts: Mapping[Event, Change], common_deg: float) -> list[Event]:
    """The seatings that moved together, and by no more than a remount could explain.

    One cam may have moved, so the smaller of the intake's and the exhaust's median shift is the reference.
    """
    by_name = [[shift.value for event, shift in shifts.items() if event.name == name] for name in SEATINGS]
    centre_deg = min((float(np.median(values)) for values in by_name if values), key=abs, default=0.0)
    if abs(centre_deg) > 4 * common_deg:
        return []
    return [event for event, shift in shifts.items() if abs(shift.value - centre_deg) < 3 * shift.error]


def _less_common_shift(shift: Change, others: Sequence[Change], common_deg: float) -> Change:
    """``shift`` less what the unmoved seatings share. How far they scatter about that scales its error."""
    values, errors = np.array([(0.0, common_deg), *((other.value, other.error) for other in others)]).T
    shared = np.average(values, weights=errors**-2)
    squares = ((values - shared) / errors)[1:] ** 2
    scale = max(
        np.sum(squares) / max(len(squares), 1),
        (TOLERANCES.prior_seatings + np.sum(squares)) / (TOLERANCES.prior_seatings + len(squares)),
    )
    repeatability = np.hypot(shift.repeatability, np.sum(errors**-2) ** -0.5) * np.sqrt(scale)
    return Change(float(shift.value - shared), float(repeatability), shift.bias)


def _less_gain(found: Difference, others_db: Sequence[float], speed_db: float) -> Change:
    """An event's level change, less the median change of the other seatings.

    ``speed_db`` is the change that the engine's speed alone would make to a seating.
    """
    own_db = _level_error_db(min(onset.rise_db() for onset in (found.before, found.after) if onset))
    if len(others_db) < 2:
        return Change(found.level_db, float(np.hypot(own_db, TOLERANCES.gain_db)), speed_db)
    gain_db = float(np.median(others_db))
    spread_db = 1.48 * np.median(np.abs(np.subtract(others_db, gain_db))) if len(others_db) > 3 else 0.0
    noise_db = max(own_db, spread_db) * np.sqrt(1 + 1.5 / len(others_db))
    return Change(found.level_db - gain_db, float(noise_db), speed_db / 3)


def _against_other_cylinders(change: Change, others: Sequence[float], floor: float) -> Change:
    """Load moves every cylinder's piston reversal and combustion, so only a departure from theirs counts."""
    load = float(np.median(others)) if len(others) > 1 else np.nan
    spread = float(np.std(others, ddof=1)) if len(others) > 1 else 0.0
    bias = np.linalg.norm([change.bias, max(floor, spread), np.nan_to_num(load) / 2])
    return Change(change.value, change.repeatability, float(bias), load)

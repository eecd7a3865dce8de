"""What two healthy acquisitions differ by, and what is left of each difference once that is allowed for.

The floors are standard deviations of the difference between two acquisitions. They are reasoned from the
physics, not fitted to an engine; several baselines refine them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from diag_core.engine import Event
from diag_core.signals.events.differences import Difference
from diag_core.signals.events.naming import SEATINGS
from diag_core.signals.events.onsets import Hearing

SEATING_DEG = 0.06
"""A few micrometres of clearance, from temperature."""
PATH_S = {"vibration": 5e-6, "sound": 60e-6}
"""One event's travel time against the others': 15 mm more of iron, or 20 mm more of air."""
COMMON_S = {"vibration": 20e-6, "sound": 200e-6}
"""The travel time of all events together: the mount's own delay, or a microphone put back 70 mm off."""
TRAVEL_S = {"vibration": 150e-6, "sound": 500e-6}
"""Travel time that the rig does not remove. It is another angle at another speed."""
REFERENCE_DEG = {
    "encoder": (0.03, 0.25),
    "missing-tooth wheel": (0.08, 0.3),
    "once-a-revolution pulse": (0.4, 0.5),
}
OTHER_REFERENCE_DEG = (0.8, 3.0)
"""The angle's error at one event, and at all together."""
LEVEL_DB = 2.0
"""One event's level against the others', from the mount's resonance and the valve's turning on its seat."""
FAINT_LEVEL_DB = 6.0
"""The same from a background as strong as the event."""
GAIN_DB = 3.0
"""All levels together, where too few other events show what that is."""
LOAD_DEG = 1.5
LOAD_DB = {"PRS": 3.5, "CS": 2.0}
"""How unevenly another load moves the cylinders' piston reversal and combustion."""
PEER_WEIGHT = 12
"""How many steady seatings' worth of evidence a floor counts as."""
FLOOR_WEIGHT = 4
"""How many baselines' worth of evidence a floor counts as."""


@dataclass(frozen=True)
class Change:
    value: float
    repeat: float
    """Its standard deviation between healthy acquisitions, which more baselines average down."""
    bias: float = 0.0
    """The standard deviation of what they do not, such as the effect of another speed."""
    load: float = 0.0
    """The part that the other cylinders share, which is put down to load. NaN where they cannot say."""

    @property
    def error(self) -> float:
        return float(np.hypot(self.repeat, self.bias))


@dataclass(frozen=True)
class Allowed:
    """One sensor's changes against one baseline, less the delay and the gain that its seatings share."""

    shifts: Mapping[Event, Change]
    levels: Mapping[Event, Change]


def allow(found: Mapping[Event, Difference], baseline: Hearing, hearing: Hearing) -> Allowed:
    role = str(hearing.channel.role)
    one_deg, all_deg = max(
        REFERENCE_DEG.get(each.cycles.reference, OTHER_REFERENCE_DEG) for each in (baseline, hearing)
    )
    if baseline.cycles.track.anchored or hearing.cycles.track.anchored:
        all_deg = OTHER_REFERENCE_DEG[1]
    floor_deg = np.linalg.norm([SEATING_DEG, one_deg, hearing.degrees(PATH_S[role])])
    speed_deg = abs(hearing.degrees(TRAVEL_S[role]) - baseline.degrees(TRAVEL_S[role]))
    speed_db = abs(20 * np.log10(hearing.cycles.mean_rpm / baseline.cycles.mean_rpm))
    common_deg = np.linalg.norm([all_deg, hearing.degrees(COMMON_S[role]), speed_deg])
    paired = [event for event, each in found.items() if each.before and each.after]
    seatings = [event for event in paired if event.name in SEATINGS]
    raw = {
        e: Change(d.shift_deg, float(np.hypot(d.error_deg, floor_deg)), speed_deg) for e, d in found.items()
    }
    steady = _steady({event: raw[event] for event in seatings}, float(common_deg))
    shifts, levels = {}, {}
    for event, each in found.items():
        others = [raw[other] for other in steady if other != event]
        shifts[event] = _less_common_shift(raw[event], others, float(common_deg))
        gains_db = [found[other].level_db for other in seatings if other != event]
        levels[event] = _less_gain(each, gains_db, speed_db)
    for event in [event for event in found if event.name not in SEATINGS]:
        alike = [other for other in paired if other.name == event.name and other != event]
        shifts[event] = _beside_cylinders(
            shifts[event], [shifts[e].value for e in alike], LOAD_DEG + speed_deg
        )
        levels[event] = _beside_cylinders(
            levels[event], [levels[e].value for e in alike], LOAD_DB[event.name]
        )
    return Allowed(shifts, levels)


def pool(changes: Sequence[Change]) -> Change:
    """The change against the mean of several baselines, whose own scatter refines the floor."""
    values, repeats, biases, loads = np.array([(c.value, c.repeat, c.bias, c.load) for c in changes]).T
    count = len(changes)
    seen = values.var(ddof=1) if count > 1 else 0.0
    one = (FLOOR_WEIGHT * np.mean(repeats**2) / 2 + (count - 1) * seen) / (FLOOR_WEIGHT + count - 1)
    repeat = np.sqrt(max(one, seen) * (1 + 1 / count))
    return Change(*map(float, (values.mean(), repeat, biases.mean(), loads.mean())))


def _steady(shifts: Mapping[Event, Change], common_deg: float) -> list[Event]:
    """The seatings that moved together, and by no more than a remount could explain.

    They gather round the intake's or the exhaust's median, whichever is less, since one cam may have moved.
    """
    by_name = [[shift.value for event, shift in shifts.items() if event.name == name] for name in SEATINGS]
    centre_deg = min((float(np.median(values)) for values in by_name if values), key=abs, default=0.0)
    if abs(centre_deg) > 4 * common_deg:
        return []
    return [event for event, shift in shifts.items() if abs(shift.value - centre_deg) < 3 * shift.error]


def _less_common_shift(shift: Change, others: Sequence[Change], common_deg: float) -> Change:
    """``shift`` less what the steady seatings share. How far they scatter about that scales its error."""
    values, errors = np.array([(0.0, common_deg), *((other.value, other.error) for other in others)]).T
    shared = np.average(values, weights=errors**-2)
    squares = ((values - shared) / errors)[1:] ** 2
    scale = max(
        np.sum(squares) / max(len(squares), 1), (PEER_WEIGHT + np.sum(squares)) / (PEER_WEIGHT + len(squares))
    )
    repeat = np.hypot(shift.repeat, np.sum(errors**-2) ** -0.5) * np.sqrt(scale)
    return Change(float(shift.value - shared), float(repeat), shift.bias)


def _less_gain(found: Difference, others_db: Sequence[float], speed_db: float) -> Change:
    """A seating's speed, and so its level, goes with the engine's: ``speed_db`` is that much."""
    rise_db = min(onset.rise_db() for onset in (found.before, found.after) if onset)
    own_db = float(np.hypot(LEVEL_DB, FAINT_LEVEL_DB * 10 ** (-rise_db / 20)))
    if len(others_db) < 2:
        return Change(found.level_db, float(np.hypot(own_db, GAIN_DB)), speed_db)
    gain_db = float(np.median(others_db))
    spread_db = 1.48 * np.median(np.abs(np.subtract(others_db, gain_db))) if len(others_db) > 3 else 0.0
    repeat_db = max(own_db, spread_db) * np.sqrt(1 + 1.5 / len(others_db))
    return Change(found.level_db - gain_db, float(repeat_db), speed_db / 3)


def _beside_cylinders(change: Change, others: Sequence[float], floor: float) -> Change:
    """Load moves every cylinder's piston reversal and combustion, so only a departure from theirs counts."""
    load = float(np.median(others)) if len(others) > 1 else np.nan
    spread = float(np.std(others, ddof=1)) if len(others) > 1 else 0.0
    bias = np.linalg.norm([change.bias, max(floor, spread), np.nan_to_num(load) / 2])
    return Change(change.value, change.repeat, float(bias), load)

"""When each cylinder's valves seat, its piston reverses and its combustion strikes, and how loudly.

Angles are the cylinder's own, with its firing TDC at 360. They are not wrapped, so a seating that is due just after 0
and comes early is negative. All come from one sensor, since a change of sensor would look like a change of timing.
"""

from collections.abc import Iterator
from dataclasses import replace

from diag_core.engine import EVENT_NAMES, wrap_deg
from diag_core.errors import MissingSettingError
from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.signals.events import SEATINGS, detect_impacts
from diag_core.signals.events.comparison import event_level_db, remount_errors
from diag_core.signals.events.matching import name_onsets
from diag_core.signals.synchronous import RINGING


def _indicators() -> Iterator[Indicator]:
    for name, title in EVENT_NAMES.items():
        key, title = name.lower(), title.capitalize()
        angle = Indicator(f"{key}_angle_deg", f"{title} angle", "°", "events", repeatability=1.0)
        yield replace(angle, repeatability=0.3, same_at_any_load=True) if name in SEATINGS else angle
        yield Indicator(f"{key}_level_db", f"{title} level", "dB", "events", "higher", 2.5)


@measures(*_indicators())
def _events(subject: Subject) -> Iterator[Reading]:
    if not (channels := subject.wired.with_role(*RINGING)):
        raise MissingSettingError("events need vibration or sound", "Give a channel one of those roles")
    engine = subject.wired.engine
    (sensor,) = detect_impacts(subject.cycles, channels=channels[:1]).sensors
    for event, onset in name_onsets(sensor).items():
        key, cylinder = event.name.lower(), event.cylinder
        due_deg = (event.angle_deg - engine.offset_deg(cylinder)) % engine.cycle_deg
        angle_deg = due_deg + wrap_deg(onset.angle_deg - event.angle_deg, engine.cycle_deg)
        remount_deg, remount_db = remount_errors(sensor, event, onset)
        yield Reading(f"{key}_angle_deg", angle_deg, cylinder, onset.error_deg, remount_error=remount_deg)
        yield Reading(
            f"{key}_level_db", event_level_db(sensor, event, onset), cylinder, remount_error=remount_db
        )

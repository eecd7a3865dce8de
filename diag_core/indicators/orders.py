"""The level of vibration and sound, overall and at the engine's main orders.

Each comes from the record's first channel of that role, in dB re 1 of the channel's unit.
"""

from collections.abc import Iterator

import numpy as np

from diag_core.engine import Role
from diag_core.errors import MissingSettingError
from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.records import Channel
from diag_core.signals import order_map, spectrum
from diag_core.signals.spans import require_signal
from diag_core.signals.spectra import HANN_BANDWIDTH, firing_rate_order, power_to_db
from diag_core.signals.synchronous import RINGING

LEVEL_DB = {"vibration": 2.0, "sound": 3.0}
"""How much the overall level changes when an accelerometer is remounted, or a microphone is put back a little off."""
ORDERS = ("half", "first", "firing")
NOISE_LINE_DB = 5.6
"""The standard deviation of one spectral line's level where it holds only noise."""
ORDER_DB = {"vibration": 3.0, "sound": NOISE_LINE_DB}
"""The same as `LEVEL_DB` for one order. A tone reaches a microphone by many paths, so its level is as random."""


def _channel(subject: Subject, role: Role) -> Channel:
    if not (channels := subject.wired.with_role(role)):
        raise MissingSettingError(
            f"there is no {role} channel", f"Give one the role '{role}' in the rig file"
        )
    require_signal(channels[0])
    return channels[0]


def _level(role: Role, subject: Subject) -> Iterator[Reading]:
    power = np.sum(spectrum(_channel(subject, role)).rms ** 2) / HANN_BANDWIDTH
    yield Reading(f"{role}_level_db", float(power_to_db(power)))


def _orders(role: Role, subject: Subject) -> Iterator[Reading]:
    channel, engine = _channel(subject, role), subject.wired.engine
    orders = {"half": 0.5, "first": 1.0, "firing": firing_rate_order(engine)}
    found = order_map(subject.cycles, channel.key, max_order=max(orders.values()) + 1)
    for name, order in orders.items():
        if order * engine.cycle_deg >= 360:  # a two-stroke has no half order
            blocks = Reading.of_cycles(name, found.follow(order).astype(float) ** 2)
            known = len(found.rms) > 1 and blocks.value > 0
            error_db = 10 / np.log(10) * blocks.standard_error / blocks.value if known else NOISE_LINE_DB
            level_db = float(power_to_db(np.array(blocks.value)))
            yield Reading(f"{role}_{name}_order_db", level_db, None, float(error_db))


def _register(role: Role) -> None:
    def indicator(name: str, title: str, remount_db: float) -> Indicator:
        return Indicator(
            f"{role}_{name}_db", f"{role.capitalize()} {title}", "dB", "orders", "higher", remount_db
        )

    orders = [indicator(f"{name}_order", f"at the {name} order", ORDER_DB[role]) for name in ORDERS]
    measures(indicator("level", "level", LEVEL_DB[role]))(lambda subject: _level(role, subject))
    measures(*orders)(lambda subject: _orders(role, subject))


for _role in RINGING:
    _register(_role)

"""Cylinder balance from sound: the half-order level, for the record and for every two seconds of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.indicators.registry import Indicator, Reading, Subject, measures
from diag_core.indicators.steady_running import clean_samples, microphones, require_firing, steady_running
from diag_core.records import Channel
from diag_core.signals import Cycles
from diag_core.signals.firing import FIRING_HARMONICS, Level, half_order_level, line_powers, misfired_cycles
from diag_core.signals.instantaneous_speed import fires_evenly
from diag_core.signals.steady_stretches import IDLING_RPM, NEAR_IDLE, split_cycles

LIMIT_DB = -10.0
"""One cylinder of four that gives under 40% of its pulse. A dead one gives -4.8 dB."""
CLEAR_DB = LIMIT_DB + 3
"""The limit for a part of a record, which has more chances to cross one."""
USUAL_CYLINDERS = (4, 3, 6, 5, 8)
MISCOUNT_DB = 12.0
"""A misfire raises every order, so no other count can lower its level by this much."""
WINDOW_S = 2.0
PIECE_S = 30.0
"""The most that is held in memory at once."""

HALF_ORDER = Indicator(
    "half_order_db", "Uneven firing (half-order level)", "dB", "health", "higher", 3.5, ordinary=(-40, -13.5)
)


@dataclass(frozen=True, eq=False)
class Window:
    """About two seconds of steady running."""

    cycles: Cycles
    orders: np.ndarray
    """(cycle, order), complex, from order 0. An order is a multiple of the cycle rate."""


@dataclass(frozen=True, eq=False)
class Balance:
    """What one microphone hears of the firing."""

    channel: str
    cylinders: int
    windows: tuple[Window, ...]
    powers: np.ndarray
    """(2, order): `line_powers`, summed over the windows, each at the same loudness."""
    misfired_s: np.ndarray
    """When each cycle starts that lacks a pulse, where only some do."""

    @property
    def level(self) -> Level:
        return half_order_level(self.powers, self.cylinders)

    @property
    def window_levels(self) -> list[Level]:
        return [half_order_level(line_powers(window.orders), self.cylinders) for window in self.windows]


def require_even_firing(engine: Engine) -> None:
    """Refuse an engine whose cylinders cannot be compared with each other."""
    if engine.cylinders < 2:
        raise MissingSettingError("a single cylinder has no other to be compared with", "Record its pressure")
    if not fires_evenly(engine):
        raise MissingSettingError("this engine fires unevenly by design", "Record its cylinder pressure")


def firing_balance(subject: Subject) -> Balance:
    """The balance from the microphone that hears the firing best."""
    channels = microphones(subject)
    require_firing(subject)
    require_even_firing(subject.cycles.engine)
    running = subject.analysis(steady_running)
    stretches = running.stretches
    if (
        not subject.record.rig
    ):  # between blips the speed may be followed at a wrong multiple, which looks uneven
        fastest_rpm = NEAR_IDLE * max(running.idle.mean_rpm, IDLING_RPM[1])
        stretches = tuple(stretch for stretch in stretches if stretch.mean_rpm <= fastest_rpm)
    heard = [_balance(channel, stretches) for channel in channels]
    if not (heard := [balance for balance in heard if np.isfinite(balance.level.ratio)]):
        raise CrankscopeError(
            "the low notes of the firing are lost in noise", "Record for longer, out of the wind"
        )
    balance = min(heard, key=lambda balance: balance.level.error)
    return balance if subject.record.rig else _with_evenest_count(balance)


def _with_evenest_count(balance: Balance) -> Balance:
    """With no rig the cylinders may be miscounted, which must not read as a misfire. No count makes a misfire even."""
    if not balance.level.db > LIMIT_DB:
        return balance
    others = (replace(balance, cylinders=count, misfired_s=np.empty(0)) for count in USUAL_CYLINDERS)
    even_db = max(LIMIT_DB - 3, balance.level.db - MISCOUNT_DB)
    return next((other for other in others if other.level.db + other.level.error_db < even_db), balance)


def _balance(channel: Channel, stretches: tuple[Cycles, ...]) -> Balance:
    cylinders = stretches[0].engine.cylinders
    windows: list[Window] = []
    misfired_s = []
    for piece in (piece for stretch in stretches for piece in split_cycles(stretch, PIECE_S)):
        orders = _orders(piece, channel)
        parts = split_cycles(piece, WINDOW_S)
        own = list(map(Window, parts, np.array_split(orders, len(parts))))
        uneven = [half_order_level(line_powers(window.orders), cylinders).exceeds(CLEAR_DB) for window in own]
        lasting = scipy.ndimage.binary_opening(uneven, np.ones(2))
        throughout = np.repeat(lasting, [len(part) for part in parts])
        misfired_s.append(piece.start_s[throughout | misfired_cycles(orders, cylinders, LIMIT_DB)])
        windows += own
    powers = np.sum([line_powers(_at_unit_power(window.orders)) for window in windows], axis=0)
    return Balance(channel.key, cylinders, tuple(windows), powers, np.concatenate(misfired_s))


def _at_unit_power(orders: np.ndarray) -> np.ndarray:
    """So that a few loud seconds of talk, wind or high speed do not outweigh all the rest."""
    return orders / (np.sqrt(np.mean(np.abs(orders[:, 1:]) ** 2)) + 1e-30)


def _orders(cycles: Cycles, channel: Channel) -> np.ndarray:
    samples, start_s, rate_hz = clean_samples(cycles, channel)
    clean = Channel(channel.key, samples, rate_hz, start_s=start_s)
    highest = FIRING_HARMONICS * max(cycles.engine.cylinders, 8)
    values = replace(cycles, points=4 * highest).resample(clean)
    return np.fft.rfft(values.astype(float), norm="forward")[:, : highest + 1]


@measures(HALF_ORDER)
def measure_balance(subject: Subject) -> Iterator[Reading]:
    level = subject.analysis(firing_balance).level
    yield Reading(HALF_ORDER.key, level.db, standard_error=level.error_db)

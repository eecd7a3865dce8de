"""Misfire, steady or intermittent, from sound and from vibration."""

from contextlib import suppress

import numpy as np

from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.health.registry import Finding, Outcome, Picture, Series, checks
from diag_core.indicators import Subject
from diag_core.indicators.balance import HALF_ORDER, LIMIT_DB, Balance, firing_balance
from diag_core.indicators.steady_running import acoustic_channels, require_firing, steady_running
from diag_core.indicators.wobble import CLEAR_LIKENESS, WOBBLE, dead_wobble_deg, idle_wobble, weak_cylinder
from diag_core.signals import Cycles
from diag_core.signals.firing import FIRING_HARMONICS, FLOOR_DB, crank_order_level
from diag_core.signals.steady_stretches import span_s

MARGINAL_DB = 3.0
"""This near the limit, where remounting a microphone could tip the level, the crank's wobble decides."""
PAIR_LIMIT_DB = 0.0
"""For the even orders. Two dead cylinders a revolution apart give 4.8 dB in a four, and unbalance up to -7."""
LEAST_WOBBLE_DEG = 1.2
"""Unequal valve timing and paths to the sensor mimic a wobble of up to about a degree."""
V_ENGINE = 6
"""From this many cylinders an engine may have two banks."""
ADVICE = "Check spark plugs, coils, injectors and compression."


@checks("Misfire, from sound", "misfire")
def check_sound(subject: Subject) -> Outcome:
    balance = subject.analysis(firing_balance)
    level, cycles = balance.level, subject.cycles
    values = {HALF_ORDER.key: level.db, "channel": balance.channel}
    summary = f"The half-order level is {level.db:.1f} dB, against a limit of {LIMIT_DB:g} dB."
    steady, why = _misfires_steadily(subject, balance)
    summary += why
    findings = []
    if steady:
        cylinder = _cylinder(subject)
        message = f"{_named(cylinder)} misfires: the engine's beat limps in most or all cycles. {ADVICE}"
        findings.append(Finding("misfire", "fault", message, values | {"intermittent": False}, cylinder))
    elif subject.record.rig and crank_order_level(balance.powers, balance.cylinders).exceeds(PAIR_LIMIT_DB):
        message = f"Two cylinders that fire a revolution apart misfire, as when they share a coil. {ADVICE}"
        findings.append(Finding("misfire", "fault", message, values | {"intermittent": False}))
    elif len(times_s := balance.misfired_s):
        count = sum(len(window.cycles) for window in balance.windows)
        message = (
            f"A cylinder misfires now and then: in about {len(times_s)} of {count} cycles, between "
            f"{times_s[0]:.0f} and {times_s[-1]:.0f} s. {ADVICE}"
        )
        found = {"intermittent": True, "misfires": len(times_s), "cycles": count}
        when = {"start_s": float(times_s[0]), "stop_s": float(times_s[-1])}
        findings.append(Finding("misfire", "fault", message, values | found | when))
    pictures = _orders_picture(balance, cycles.engine.cycle_deg, steady), _windows_picture(balance, steady)
    return Outcome(summary, tuple(findings), pictures)


def _misfires_steadily(subject: Subject, balance: Balance) -> tuple[bool, str]:
    """Whether a cylinder misfires in most cycles, and the reason if the half-order level alone did not decide."""
    level, has_banks = balance.level, balance.cylinders >= V_ENGINE
    heard_db = [one.db for one in balance.window_levels if np.isfinite(one.db)]
    if len(balance.misfired_s) and heard_db and np.median(heard_db) < LIMIT_DB:
        return False, ""
    if abs(level.db - LIMIT_DB) < MARGINAL_DB and (wobbles := _wobbles(subject)) is not None:
        return (
            wobbles,
            f" That is close, and the crank {'slows once a cycle' if wobbles else 'turns evenly'}.",
        )
    if not level.exceeds(LIMIT_DB):
        return False, " It is too uncertain to count: record for longer." * (level.db > LIMIT_DB)
    # The banks change places after one revolution, so a difference between them has no even orders.
    if has_banks and not crank_order_level(balance.powers, balance.cylinders).exceeds(LIMIT_DB):
        return False, " But its pattern is that of a V engine heard from one side, and not that of a misfire."
    return True, ""


@checks("Misfire, from vibration", "misfire")
def check_vibration(subject: Subject) -> Outcome:
    """An accelerometer's own half orders say more about where it sits than about the firing, so it times the crank."""
    if not any(channel.role == "vibration" for channel in acoustic_channels(subject)):
        raise MissingSettingError("the record has no vibration", "Add an accelerometer")
    require_firing(subject)
    wobble, idle = subject.analysis(idle_wobble), subject.analysis(steady_running).idle
    wobbles = _wobbles(subject)
    if wobbles is None or wobble.likeness < CLEAR_LIKENESS:
        raise CrankscopeError(
            "the valves' clicks do not time the crank well enough at this speed",
            "Record at idle, or add a microphone",
        )
    cycle_deg = idle.engine.cycle_deg
    angle_deg = np.arange(0, cycle_deg + 1, 10)
    ahead_deg = cycle_deg * (wobble.turns * np.exp(2j * np.pi * angle_deg / cycle_deg)).real
    size_deg, limit_deg = cycle_deg * abs(wobble.turns), _wobble_limit_deg(idle)
    cylinder = weak_cylinder(wobble, idle)
    message = f"{_named(cylinder)} misfires: the crank slows once in every cycle. {ADVICE}"
    series = Series("Once a cycle", angle_deg, ahead_deg, stands_out=wobbles)
    return Outcome(
        f"The crank wobbles by {size_deg:.1f}° once a cycle, against a limit of {limit_deg:.1f}°.",
        (Finding("misfire", "fault", message, {WOBBLE.key: size_deg, "intermittent": False}, cylinder),)
        * wobbles,
        (Picture("", "Crank ahead of an even speed (°)", (series,), limit=limit_deg, in_angle=True),),
    )


def _wobble_limit_deg(idle: Cycles) -> float:
    """Half the wobble that a dead cylinder gives."""
    return max(dead_wobble_deg(idle) / 2, LEAST_WOBBLE_DEG)


def _wobbles(subject: Subject) -> bool | None:
    """Whether the crank's wobble is beyond its limit. None if that cannot be told."""
    try:
        wobble = subject.analysis(idle_wobble)
    except CrankscopeError:
        return None
    idle = subject.analysis(steady_running).idle
    size_deg, error_deg = idle.engine.cycle_deg * np.array([abs(wobble.turns), wobble.error_turns])
    dead_deg, limit_deg = dead_wobble_deg(idle), _wobble_limit_deg(idle)
    if wobble.likeness >= CLEAR_LIKENESS and size_deg > max(limit_deg, 2 * error_deg):
        return True
    # Of the wobbles tried, chance picks one so near zero once in thirty times, so that needs no other proof.
    return False if size_deg <= limit_deg < dead_deg / 1.5 else None


def _cylinder(subject: Subject) -> int | None:
    with suppress(CrankscopeError):
        return weak_cylinder(subject.analysis(idle_wobble), subject.cycles)
    return None


def _named(cylinder: int | None) -> str:
    return "A cylinder" if cylinder is None else f"Cylinder {cylinder}"


def _orders_picture(balance: Balance, cycle_deg: float, uneven: bool) -> Picture:
    order = np.arange(1, FIRING_HARMONICS * balance.cylinders + 1)
    power = balance.powers[0, order]
    amplitude_pct = 100 * np.sqrt(np.maximum(power, 0) / power.max())
    firing, crank_order = order % balance.cylinders == 0, order * 360 / cycle_deg
    series = (
        Series("Firing orders", crank_order[firing], amplitude_pct[firing], "bars"),
        Series("Orders between them", crank_order[~firing], amplitude_pct[~firing], "bars", uneven),
    )
    return Picture("Order (times a revolution)", "Amplitude (% of the strongest)", series)


def _windows_picture(balance: Balance, steady: bool) -> Picture:
    middle_s = [np.mean(span_s(window.cycles)) for window in balance.windows]
    series = [Series("Every 2 s", middle_s, [one.db for one in balance.window_levels], "points", steady)]
    if not steady and len(times_s := balance.misfired_s):
        series.append(Series("Misfired cycles", times_s, np.full(len(times_s), FLOOR_DB), "points", True))
    return Picture("Time (s)", "Half-order level (dB)", tuple(series), HALF_ORDER.ordinary, LIMIT_DB)

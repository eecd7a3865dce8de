"""Tooth error correction: from the times of teeth to even knots, free of spacing error and jitter."""

import numpy as np

from diag_core.engine import Engine
from diag_core.signals.crank.pulses import sliding_mean

KNOT_DEG = 5.0
"""An encoder's pulses are averaged in groups up to this wide."""
FEWEST_TEETH = 24
"""With fewer, speed ripple fills every order that the wheel can show, and nothing can be learned."""
RUNOUT_DEG = 0.15
"""The usual once-a-revolution error of a wheel that is mounted a little off centre."""


def cubic(position: np.ndarray, time_s: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The times at ``wanted`` positions, by the cubic through the four nearest; never turning back."""
    straight = np.interp(wanted, position, time_s)
    if len(position) < 4:
        return straight
    after = np.searchsorted(position, wanted).clip(1, len(position) - 1)
    nodes = (after - 2).clip(0, len(position) - 4) + np.arange(4)[:, None]
    at, bend = position[nodes] - wanted, np.zeros(len(wanted))
    for node in range(4):
        others = np.delete(at, node, axis=0)
        bend += (time_s[nodes[node]] - straight) * np.prod(others / (others - at[node]), axis=0)
    room = 0.5 * np.minimum(straight - time_s[after - 1], time_s[after] - straight)
    return straight + bend.clip(-room, room)


def smooth_knots(angle_deg: np.ndarray, time_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced angles between teeth that stand on no grid, and when the crank passed them."""
    step_deg = min(KNOT_DEG, np.ptp(angle_deg) / (len(angle_deg) - 1))
    knots_deg = np.linspace(angle_deg[0], angle_deg[-1], int(np.ptp(angle_deg) / step_deg) + 1)
    return knots_deg, cubic(angle_deg, time_s, knots_deg)


def even_knots(
    position: np.ndarray, time_s: np.ndarray, pitch_deg: float, engine: Engine
) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced positions from the first tooth seen to the last, and when the crank passed them."""
    teeth = round(360 / pitch_deg)
    if teeth < FEWEST_TEETH:
        parts = int(np.ceil(pitch_deg / (KNOT_DEG if teeth > 2 else 3 * KNOT_DEG)))
        knots = np.arange(position[0] * parts, position[-1] * parts + 1) / parts
        return knots, cubic(position, time_s, knots)
    knots = np.arange(position[0], position[-1] + 1.0)
    filled = _filled(position, time_s)
    group = max(n for n in range(1, max(int(KNOT_DEG / pitch_deg), 1) + 1) if teeth % n == 0)
    if group > 1:
        knots, filled = (
            a[: len(a) // group * group].reshape(-1, group) @ np.full(group, 1 / group)
            for a in (knots, filled)
        )
        position, time_s, teeth = np.arange(len(filled)), filled, teeth // group
    error = spacing_error(filled, teeth, engine)
    lateness_s = np.resize(error, len(filled)) * sliding_mean(np.gradient(filled), 5)
    return knots, _without_jitter(_filled(position, time_s - lateness_s[position - position[0]]), teeth)


def _filled(position: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """The time of every whole position from the first to the last."""
    filled = np.full(position[-1] - position[0] + 1, np.nan)
    filled[position - position[0]] = time_s
    holes = np.flatnonzero(np.isnan(filled))
    if len(holes):
        filled[holes] = cubic(position, time_s, holes + position[0])
    return filled


def spacing_error(time_s: np.ndarray, teeth: int, engine: Engine) -> np.ndarray:
    """(teeth,): how late each position comes, in pitches, from the times of successive positions.

    A deviation that repeats every revolution is either the wheel's spacing error or the crank's speed ripple.
    Each order is split between the two as a Wiener filter would. Spacing error is broadband, so the high orders
    give its level. Ripple is expected at the firing orders. It is also expected at the other orders if there are
    half orders, which no wheel can cause, and which show that the cylinders differ.
    """
    span = 2 * teeth
    repeats = len(time_s) // span - 1
    if repeats < 1:
        return np.zeros(teeth)
    total = np.cumsum(np.r_[0, time_s - time_s[0]])
    trend = (total[span:-1] - total[: -span - 1] + total[span + 1 :] - total[1:-span]) / (2 * span)
    late = (time_s[teeth:-teeth] - time_s[0] - trend) * span / (time_s[span:] - time_s[:-span])
    halves = np.fft.rfft(late[: repeats * span].reshape(repeats, span).mean(axis=0)) / teeth
    orders = np.arange(1, teeth // 2 + 1)
    power, half_power = np.abs(halves[2 * orders]) ** 2, np.abs(halves[1::2]) ** 2
    wheel = np.full(len(orders), np.mean(power[orders >= min(12, teeth // 3)]))
    wheel[0] += min(RUNOUT_DEG * teeth / 360, 3 * np.sqrt(wheel[0] * teeth / 4)) ** 2
    half_power = np.r_[half_power, half_power[-1]][: len(orders) + 1]
    unequal = np.sqrt(half_power[:-1] * half_power[1:])
    fired = _firing_orders(engine, orders) & (orders < 12)
    ripple = np.maximum((power - 9 * wheel) * (orders < 12), unequal)
    if fired.any():
        # Inertia integrates torque twice, so ripple falls fast above the lowest firing order.
        lowest = orders[fired][0]
        likely = np.minimum(power - wheel, 4 * power[lowest - 1] * (lowest / orders) ** 4)
        ripple = np.maximum(ripple, likely * fired)
    share = wheel / (wheel + ripple + np.finfo(float).tiny)
    return np.fft.irfft(np.r_[0, share * halves[2 * orders]], teeth) * teeth / 2


def _firing_orders(engine: Engine, orders: np.ndarray) -> np.ndarray:
    """Which orders the torques of equal cylinders do not cancel. All for a two-stroke, which has no half orders."""
    even_deg = np.arange(engine.cylinders) * engine.cycle_deg / engine.cylinders
    firing = np.radians(engine.firing_angles_deg or even_deg)
    return (np.abs(np.exp(1j * orders[:, None] * firing).mean(axis=1)) > 0.01) | (engine.strokes == 2)


def _without_jitter(time_s: np.ndarray, teeth: int) -> np.ndarray:
    """The times less their jitter: a Wiener filter by order, with the noise read from the top orders."""
    if len(time_s) < 4 * teeth:
        return time_s
    size = 1 << int(np.ceil(np.log2(len(time_s) + 2 * teeth)))
    bend = np.fft.rfft(np.diff(time_s, 2), size)
    order = np.arange(len(bend)) * teeth / size
    high = order > 4
    rough = bend[high] / (2 * np.sin(np.pi * order[high] / teeth)) ** 2
    bands = (2 * order[high] + 0.5).astype(int)
    bands -= bands[0]
    power = np.bincount(bands, np.abs(rough) ** 2) / np.maximum(np.bincount(bands), 1)
    noise = np.median(power[len(power) // 2 :])
    bend[~high] = 0
    bend[high] = -rough * np.minimum(noise / (power + np.finfo(float).tiny), 1)[bands]
    jitter = np.fft.irfft(bend, size)[: len(time_s) - 2]
    room = np.minimum(np.diff(time_s)[1:], np.diff(time_s)[:-1]) / 4
    return time_s - np.r_[0, jitter.clip(-room, room), 0]

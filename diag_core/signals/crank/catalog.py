"""The trigger wheels of production engines, by the names that workshops and engine controllers give them."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from diag_core.signals.crank.wheel import Wheel, pitch_steps

LIKE_STEP = 0.2
"""Two patterns are alike if no ratio of neighbouring pitches differs by more than this part."""
RIPPLE_STEP = 0.33
"""The same while cranking. It is below the 0.41 between gaps of one and of two missing teeth."""


@dataclass(frozen=True, eq=False)
class NamedWheel:
    name: str
    wheel: Wheel
    """Its repeat is 720° for a wheel on the camshaft or in a distributor."""


def _plus_one(teeth: int, extra_deg: float, turn_deg: float = 360.0) -> Wheel:
    return Wheel.from_angles([*np.arange(teeth) * turn_deg / teeth, extra_deg], turn_deg)


def _sectors(angles_deg: list[float], sectors: int) -> Wheel:
    return Wheel(np.array(angles_deg, float), 360 / sectors)


@cache
def production_wheels() -> list[NamedWheel]:
    gaps = {
        "60-2 (Bosch, GM 58x)": (60, [58, 59]),
        "60-2-2 (Volkswagen diesel)": (60, [28, 29, 58, 59]),
        "36-1 (Ford)": (36, [35]),
        "36-2 (Toyota)": (36, [34, 35]),
        "36-1-1 (Rover)": (36, [17, 35]),
        "36-2-1 (Mitsubishi)": (36, [17, 34, 35]),
        "36-2-1-1 (Mitsubishi V6)": (36, [11, 23, 34, 35]),
        "36-2-2 (Nissan, Chrysler NGC)": (36, [16, 17, 34, 35]),
        "36-2+2 (Chrysler NGC)": (36, [15, 16, 34, 35]),
        "36-2-2-2 (Nissan)": (36, [10, 11, 22, 23, 34, 35]),
        "36-2-2-2 (Subaru, Mazda)": (36, [13, 14, 16, 17, 34, 35]),
        "32-2 (Harley-Davidson)": (32, [30, 31]),
        "24-1": (24, [23]),
        "24-2": (24, [22, 23]),
        "12-1": (12, [11]),
        "44-2-2 (Renix)": (44, [20, 21, 42, 43]),
        "66-2-2-2 (Renix)": (66, [20, 21, 42, 43, 64, 65]),
        "18-2-2-2 (Jeep)": (18, [4, 5, 10, 11, 16, 17]),
    }
    others = {
        "12+1 (Honda)": _plus_one(12, 10),
        "7x (GM)": _plus_one(6, 10),
        "70°/110° (Mazda, Mitsubishi 4G63)": _sectors([0, 70], 2),
        "6/7 (Subaru)": _sectors([0, 32, 87], 2),
        "two groups of four (Jeep)": _sectors([0, 20, 40, 60], 2),
        "3+1 cam": _plus_one(3, 30, 720),
        "4+1 cam": _plus_one(4, 30, 720),
        "6+1 cam": _plus_one(6, 20, 720),
        "24+1 distributor": _plus_one(24, 10, 720),
        "three-tooth cam (Toyota)": Wheel.from_angles([0, 180, 360], 720),
    }
    wheels = {name: Wheel.with_gaps(*keys) for name, keys in gaps.items()} | others
    return [NamedWheel(name, wheel) for name, wheel in wheels.items()]


def nearest_grid(pitches: np.ndarray) -> np.ndarray | None:
    """The pitches of the missing-tooth production wheel that these are, but for strong speed ripple."""
    steps = pitch_steps(pitches)
    options = [
        np.roll(wheel.pitches_deg, n) / wheel.repeat_deg
        for named in production_wheels()
        if len(named.wheel) == len(pitches) > 9 and named.wheel.positions
        for wheel in (named.wheel, named.wheel.mirrored())
        for n in range(len(pitches))
    ]
    misses = [np.abs(pitch_steps(option) - steps).max() for option in options]
    return options[int(np.argmin(misses))] if options and min(misses) < RIPPLE_STEP else None


def wheels_like(pitches: np.ndarray) -> list[NamedWheel]:
    """The production wheels whose repeat has pitches in these proportions, each turned the way that fits."""
    steps = pitch_steps(pitches)
    found = []
    for named in production_wheels():
        for wheel in (named.wheel, named.wheel.mirrored()) if len(named.wheel) == len(pitches) else ():
            own = pitch_steps(wheel.pitches_deg)
            # Makers put an extra tooth at different angles, so the largest steps may differ more.
            tolerance = LIKE_STEP * (1 if wheel.positions else np.maximum(1, 2 * np.abs(own) - 0.4))
            if any((np.abs(np.roll(steps, n) - own) < tolerance).all() for n in range(len(steps))):
                found.append(NamedWheel(named.name, wheel))
                break
    return found

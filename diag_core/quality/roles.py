"""What a channel most likely is, from its name, its unit and its shape."""

import re
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from diag_core.engine import Role, Valve
from diag_core.records import Channel
from diag_core.records.samples import excerpts
from diag_core.records.units import factor

Shape = Literal["constant", "ramp", "pulses", "peaks", "humps", "slow", "oscillation"]

EXCERPT = 2**17

_NAMES: dict[Role | None, str] = {
    "injection": r"inj|injection|injector|needle",
    None: r"oil|turbo\w*|fan|dyno|fuel|rail|boost|map|manifold|plenum|coolant|ambient|baro\w*|temp|temperat\w*|"
    r"torque|throttle|lambda|battery|inj\w*|vehicle|crankcase|gps|sample|samples|sequence|counter",
    "time": r"time|timestamps?|t|zeit|tempo|seconds",
    "vibration": r"vib\w*|acc|accel\w*|knock|beschl\w*",
    "sound": r"sound|mic|micro\w*|mikro\w*|audio|acoustic\w*|spl|noise",
    "pressure": r"press\w*|p|pcyl|pzyl|\w*druck",
    "ignition": r"ign|ignition|spark|z(ü|ue)nd\w*",
    "current": r"current|amps",
    "angle": r"angle|cad|ca|theta|\w*winkel",
    "cam": r"cam|camshaft|cmp|nocken\w*",
    "valve_lift": r"lift|\w*hub",
    "crank": r"crank|crankshaft|ckp|wheel|flywheel|enc|encoder|index|tach\w*|keyphasor|trig\w*|tooth|teeth|"
    r"tdc|cdm|pulses?|kurbel\w*",
    "speed": r"speed|rpm|drehzahl",
}
_UNITS: dict[Role | None, str] = {
    None: r"°[cf]|deg[cf]|k|%|n.?m|ma|km/h|mph|kw",
    "vibration": r"g|gs|mm/s|m/s(\^?2|²|\*\*2|/s)",
    "sound": r"pa",
    "current": r"a",
}
_QUANTITIES: dict[Role, str] = {"time": "s", "angle": "deg", "pressure": "bar", "speed": "rpm"}
_SHAPES: dict[Shape, tuple[Role | None, str]] = {
    "constant": (None, "it never changes"),
    "ramp": (None, "it only rises"),
    "pulses": ("crank", "it is a train of pulses"),
    "peaks": ("pressure", "it has the tall, smooth peaks of cylinder pressure"),
    "humps": ("valve_lift", "it rests between smooth humps, as a valve does"),
    "slow": (None, "it changes slowly"),
    "oscillation": ("vibration", "it oscillates about a steady level"),
}
_FITS: dict[Role, tuple[Shape, ...]] = {
    "time": ("ramp",),
    "injection": ("pulses", "humps", "peaks"),
    "ignition": ("pulses", "oscillation", "humps", "peaks"),
    "angle": ("ramp",),
    "speed": ("slow", "constant", "ramp", "oscillation", "humps"),
    "crank": ("pulses", "oscillation", "humps", "peaks", "constant"),
    "cam": ("pulses", "oscillation", "humps", "peaks", "constant"),
}
"""The shapes that a role can have. A name that says otherwise means something else: 'speed' for a wheel."""


class Guess(NamedTuple):
    role: Role | None
    reason: str
    from_name: bool
    """Whether its name or unit says so, rather than its shape alone."""
    shape: Shape


def words_of(name: str) -> list[str]:
    """``'CylPressure_2'`` as ``['cyl', 'pressure', '2']``."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def valve_named(name: str) -> Valve | None:
    """The side of the cylinder that a name mentions."""
    words = set(words_of(name))
    if words & {"intake", "inlet", "einlass"}:
        return "intake"
    return "exhaust" if words & {"exhaust", "exh", "auslass"} else None


def likely_role(channel: Channel) -> Role | None:
    """The role that the rig gives a channel, or else the guess."""
    return channel.role or guess_role(channel).role


def guess_role(channel: Channel) -> Guess:
    """The name decides, else the unit, else the shape."""
    shape = _shape_of(channel)
    for role, evidence in _named_roles(channel.key, channel.unit):
        if role is None:
            return Guess(None, f"{evidence}, which no analysis uses", True, shape)
        if role == "sound" and shape == "peaks":
            return Guess("pressure", f"{evidence} and {_SHAPES[shape][1]}", True, shape)
        if shape in _FITS.get(role, _SHAPES) or (role == "speed" and factor(channel.unit, "rpm")):
            return Guess(role, evidence, True, shape)
    return Guess(*_SHAPES[shape], False, shape)


@cache
def _named_roles(name: str, unit: str) -> list[tuple[Role | None, str]]:
    """The roles that a name and a unit point to. A sensor's unit outranks the part that it is named after."""
    words = words_of(name)
    by_name: list[tuple[Role | None, str]] = [
        (role, f"its name says '{word}'")
        for role, pattern in _NAMES.items()
        for word in words
        if re.fullmatch(pattern, word)
    ]
    by_unit = [
        (role, f"its unit is {unit}")
        for role, pattern in _UNITS.items()
        if re.fullmatch(pattern, unit.strip().casefold())
    ]
    by_unit += [(role, f"its unit is {unit}") for role, to in _QUANTITIES.items() if factor(unit, to)]
    if valve_named(name) and "pressure" in dict(by_name + by_unit):
        return [(None, "its name says that it is a port's pressure")]
    is_sensor = by_unit and by_unit[0][0] in ("vibration", "sound")
    return by_unit + by_name if is_sensor else by_name + by_unit


def _shape_of(channel: Channel) -> Shape:
    """The shape of a stretch from the middle of a channel, or from nearer an end where that is flat."""
    for parts in (1, 4):
        for _, values in excerpts(channel, EXCERPT, parts):
            if values.max() > values.min():
                return _shape(values)
    return "constant"


def _shape(values: np.ndarray) -> Shape:
    steps = np.diff(values)
    span = values.max() - values.min()
    wraps = steps < -0.9 * span
    if (steps[~wraps] >= 0).all() and (steps > 0).mean() > 0.9:
        return "ramp"
    height = (values - values.min()) / span
    low, high = np.mean(height < 0.25), np.mean(height > 0.75)
    middle = 1 - low - high
    crossings = np.count_nonzero(np.diff(height > 0.5))
    # A tone clipped on both sides is square too, but centred on zero and with samples on its flanks.
    clipped = -values.min() > 0.3 * span and middle > 0.03
    if crossings > 2 and min(low, high) >= (0.5 if middle < 0.03 else 3) * middle and not clipped:
        return "pulses"
    if steps.std() > 0.25 * values.std():
        return "oscillation"
    if np.mean(height < 0.2) > 0.5 and crossings >= 2:
        return "peaks" if np.mean(height > 0.15) > 1.9 * np.mean(height > 0.5) else "humps"
    return "slow" if np.count_nonzero(np.diff(values > values.mean())) < 8 else "oscillation"

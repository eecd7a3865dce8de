"""What a channel most likely is, from its name, its unit and its shape."""

import re
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from diag_core.engine import Role, Valve
from diag_core.quality.reading import excerpts
from diag_core.records import Channel

Shape = Literal["constant", "ramp", "pulses", "peaks", "humps", "slow", "oscillation"]

EXCERPT = 2**17

_NAMES: dict[Role | None, str] = {
    None: r"oil|fuel|rail|boost|map|manifold|plenum|coolant|ambient|baro\w*|temp\w*|torque|throttle|lambda|"
    r"current|battery|inj\w*|vehicle|crankcase|gps|sample|samples|sequence|counter",
    "time": r"time|timestamps?|t|zeit|tempo|seconds",
    "vibration": r"vib\w*|acc|accel\w*|knock|beschl\w*",
    "sound": r"sound|mic|micro\w*|mikro\w*|audio|acoustic\w*|spl|noise",
    "pressure": r"press\w*|p|pcyl|pzyl|\w*druck",
    "angle": r"angle|cad|ca|theta|\w*winkel",
    "cam": r"cam|camshaft|cmp|nocken\w*",
    "valve_lift": r"lift|\w*hub",
    "crank": r"crank|crankshaft|ckp|wheel|flywheel|enc|encoder|index|tach\w*|keyphasor|trig\w*|tooth|teeth|"
    r"tdc|cdm|pulses?|kurbel\w*",
    "speed": r"speed|rpm|drehzahl",
}
_UNITS: dict[Role | None, str] = {
    None: r"°[cf]|deg[cf]|k|%|n.?m|a|ma|km/h|mph|kw",
    "time": r"[mµu]?s|sec|seconds?",
    "angle": r"(°|deg|degrees?) ?(ca|kw)?|cad",
    "pressure": r"bar[ag]?|[km]pa|psi[ag]?",
    "speed": r"rpm|(1|r|u|rev)/min|min\^?-1",
    "vibration": r"g|gs|mm/s|m/s(\^?2|²|\*\*2|/s)",
    "sound": r"pa",
}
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
    "angle": ("ramp",),
    "speed": ("slow", "constant", "ramp"),
    "crank": ("pulses", "oscillation", "humps", "peaks", "constant"),
    "cam": ("pulses", "oscillation", "humps", "peaks", "constant"),
}
"""The shapes that a role can have. A name that says otherwise means something else: 'speed' for a wheel."""


class Guess(NamedTuple):
    role: Role | None
    reason: str
    stated: bool
    """Whether its name or unit says so, rather than its shape alone."""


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
    shape = shape_of(channel)
    for role, evidence in _stated(channel.key, channel.unit):
        if role is None:
            return Guess(None, f"{evidence}, which no analysis uses", True)
        if role == "sound" and shape == "peaks":
            return Guess("pressure", f"{evidence} and {_SHAPES[shape][1]}", True)
        if shape in _FITS.get(role, _SHAPES):
            return Guess(role, evidence, True)
    return Guess(*_SHAPES[shape], False)


@cache
def _stated(name: str, unit: str) -> list[tuple[Role | None, str]]:
    """The roles that a name and a unit point to. A sensor's unit outranks the part that it is named after."""
    words = words_of(name)
    by_name = [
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
    if valve_named(name) and "pressure" in dict(by_name + by_unit):
        return [(None, "its name says that it is a port's pressure")]
    is_sensor = by_unit and by_unit[0][0] in ("vibration", "sound", "speed")
    return by_unit + by_name if is_sensor else by_name + by_unit


def shape_of(channel: Channel) -> Shape:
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
    low, middle, high = np.histogram(height[:: 1 + len(height) // 8192 * 2], [0, 0.25, 0.75, 1.01])[0]
    crossings = np.count_nonzero(np.diff(height > 0.5))
    if min(low, high) >= 3 * middle and (low + high) > 5 * middle:
        return "pulses"
    resting = float(np.median(height))
    smooth = steps.std() < 0.25 * values.std()
    if smooth and resting < 0.2 and crossings >= 2:
        return "peaks" if (height > 0.15).mean() > 1.9 * (height > 0.5).mean() else "humps"
    if abs(values.mean()) > 10 * values.std() and smooth or crossings < 8 and smooth:
        return "slow"
    return "oscillation"

"""Which pulse train is the crank's wheel, an encoder, an index or a cam, and so how fast the engine ran.

The fastest or most distinctive train gives a pattern. What is left to settle is how often that pattern comes in
one revolution. Pressure, a cam, a name or a known wheel may settle it; otherwise every reading is offered.
"""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from diag_core.engine import Role
from diag_core.quality.ripple import may_be_sector, measure_ripple
from diag_core.quality.roles import words_of
from diag_core.quality.settings import SETTINGS
from diag_core.records import Channel
from diag_core.signals.crank import Pattern, Wheel, learn_pattern
from diag_core.signals.crank.cam import find_repeat
from diag_core.signals.crank.learning import averaged_sectors
from diag_core.signals.crank.pressure_marks import find_compressions
from diag_core.signals.crank.pulses import CHUNK, edges_between, turned_over
from diag_core.words import count

NOMINAL_RATE_HZ = 20_000.0
"""Stands in for a missing rate: a pattern of teeth is the same at any."""
MIN_SECONDS = 0.02
USUAL_TEETH = (
    1, 2, 4, 3, 24, 60, 360, 12, 36, 6, 8, 120, 720, 180, 1024, 1000, 500, 512, 600, 1440, 1800, 2048, 3600,
)  # fmt: skip
"""Even pulses a revolution, the commonest first."""

Hint = Literal["crank", "cam", "index", ""]
_HINTS: dict[Hint, str] = {
    "cam": r"cam|camshaft|cmp|nocken\w*",
    "index": r"index|keyphasor",
    "crank": r"crank|crankshaft|ckp|wheel|flywheel|kurbel\w*",
}


class Pulses(NamedTuple):
    """A pulse train's role, the rig keys that describe it, and why."""

    role: Role | None
    keys: dict[str, Any]
    reason: str


@dataclass(frozen=True, eq=False)
class Reading:
    """One way to read a record's pulse trains."""

    rpm: float
    """The median speed. Where the record has no clock, it is that at `NOMINAL_RATE_HZ`."""
    wheel: str
    """What the leading train then is, in words."""
    channels: dict[Channel, Pulses]
    """The leading train comes first."""
    strokes: Literal[2, 4]
    cylinders: int | None
    """The number that the speed ripple shows, if it shows one."""


@dataclass(frozen=True, eq=False)
class _Marks:
    """A slower signal that keeps step with the leading train."""

    repeats: int
    """Of the leading pattern, in one of its own."""
    places: np.ndarray
    """Its rising edges in one of its repeats, as parts of that, from the one after the longest gap."""
    hint: Hint
    width_coded: bool
    """Whether one of its edges repeats sooner than the other, so that its pattern is in the teeth's widths."""

    @property
    def is_even(self) -> bool:
        return bool(np.ptp(np.diff(self.places, append=1)) < SETTINGS.ratio_tolerance)


def hint_of(channel: Channel) -> Hint:
    """What a channel's role or name says about where its sensor is."""
    if channel.role == "cam":
        return "cam"
    words = words_of(channel.key)
    named = (hint for hint, names in _HINTS.items() if any(re.fullmatch(names, word) for word in words))
    return next(named, "crank" if channel.role == "crank" else "")


def pattern_of(channel: Channel) -> Pattern | None:
    """A channel's teeth, with or without a clock."""
    channel = _clocked(channel)
    return learn_pattern(channel) if (channel.duration_s or 0) >= MIN_SECONDS else None


def _clocked(channel: Channel) -> Channel:
    return replace(channel, rate_hz=NOMINAL_RATE_HZ) if channel.duration_s is None else channel


def read_pulses(
    patterns: dict[Channel, Pattern | None], pressures: list[Channel], rpm: float | None = None
) -> list[Reading]:
    """The readings that fit some pulse trains, the likeliest first: one if they settle the speed, none if
    no train has a pattern. With a rough ``rpm``, those nearest to it come first."""
    found = {channel: pattern for channel, pattern in patterns.items() if pattern}
    if not found:
        return []
    lead = max(found, key=lambda channel: _rank(found[channel], hint_of(channel)))
    pattern = found[lead]
    marks = {
        channel: mark for channel in patterns if channel is not lead and (mark := _marks_of(channel, pattern))
    }
    cycles = (_repeat_of(_compressions_s(channel), pattern) for channel in pressures[:2])
    cycle = next(filter(None, cycles), None)
    turns = list(dict.fromkeys(_repeats_a_turn(pattern, hint_of(lead), list(marks.values()), cycle)))
    low_rpm, high_rpm = SETTINGS.engine_rpm if lead.duration_s is not None else (0, np.inf)
    slow_rpm = low_rpm if pattern.named or marks or not low_rpm else SETTINGS.slow_cranking_rpm
    if not pattern.is_sure or 60 * pattern.repeat_hz / turns[0] < slow_rpm:
        turns = list(dict.fromkeys([*turns, 2 * turns[0], max(turns[0] / 2, 0.5)]))
    possible = [turn for turn in turns if low_rpm < 60 * pattern.repeat_hz / turn < high_rpm]
    if len(possible) > 1:
        turns = possible
    if rpm is not None:
        turns.sort(key=lambda turn: abs(np.log(60 * pattern.repeat_hz / turn / rpm)))
    return [_reading(lead, pattern, turn, patterns, marks, cycle) for turn in turns[: SETTINGS.most_readings]]


def _rank(pattern: Pattern, hint: Hint) -> tuple[bool, bool, bool, float]:
    """A fine wheel with a mark leads, else what is named as the crank's, else the fastest train."""
    fine = pattern.has_mark and len(pattern.pitches) > SETTINGS.max_cam_teeth * pattern.sectors
    return fine, hint != "cam", hint == "crank", pattern.repeat_hz * len(pattern.pitches)


def _compressions_s(channel: Channel) -> np.ndarray:
    start = max((len(channel) - CHUNK) // 2, 0)
    found = find_compressions(_clocked(channel), start, start + CHUNK)
    return found.flank_s[found.main]


def _rises_s(channel: Channel) -> np.ndarray:
    """The rises of far-spaced pulses, in the stretch that a pattern is learned from."""
    start = max((len(channel) - CHUNK) // 2, 0)
    return edges_between(_clocked(channel), 720.0, start, start + CHUNK, even=False).rise_s


def _repeat_of(time_s: np.ndarray, pattern: Pattern) -> int | None:
    """After how many of the pattern's repeats some edges come again."""
    repeats = find_repeat(pattern.places_at(time_s), 1 / len(pattern.pitches))
    # A mark wanders by a line or two of a fine encoder, so a count that encoders are made with wins.
    usual = (n for teeth in USUAL_TEETH for n in (teeth, 2 * teeth) if abs((repeats or 0) / n - 1) < 0.003)
    return next(usual, repeats)


def _marks_of(channel: Channel, pattern: Pattern) -> _Marks | None:
    """How a channel keeps step with the pattern. Teeth of different widths show only on one of the edges."""
    rise_s = _rises_s(channel)
    by_edge = [_repeat_of(time_s, pattern) for time_s in (rise_s, _rises_s(turned_over(channel)))]
    if not any(by_edge):
        return None
    repeats, coded = max(filter(None, by_edge)), all(by_edge) and by_edge[0] != by_edge[1]
    at = max((at for at, *_ in pattern.places_at(rise_s)), key=len) / repeats
    counts = np.searchsorted(at, at + 1 - SETTINGS.ratio_tolerance) - np.arange(len(at))
    whole = np.flatnonzero(np.arange(len(at)) + counts < len(at))
    if not len(whole):
        return _Marks(repeats, np.zeros(1), hint_of(channel), coded)
    teeth = int(np.sort(counts[whole])[len(whole) // 2])
    first = whole[counts[whole] == teeth][np.count_nonzero(counts[whole] == teeth) // 2]
    pitches = np.diff(at[first : first + teeth + 1])
    # Of several like gaps in a row, the mark ends the last.
    pitches = np.roll(pitches, -1 - int(np.argmax(pitches - 0.05 * np.roll(pitches, -1))))
    return _Marks(repeats, (np.cumsum(pitches) - pitches) / pitches.sum(), hint_of(channel), coded)


def _repeats_a_turn(pattern: Pattern, hint: Hint, marks: list[_Marks], cycle: int | None) -> list[float]:
    """How often the pattern may come in one revolution. ``cycle`` is its count from one compression to the next."""
    known = [360 / named.wheel.repeat_deg for named in pattern.named]
    teeth = len(pattern.pitches)
    if (hint, teeth) == ("index", 1):
        return [1]
    index = next((mark for mark in marks if mark.hint == "index" and len(mark.places) == 1), None)
    cam = max(
        marks, key=lambda mark: (mark.hint == "cam" and not mark.repeats % 2, mark.repeats), default=None
    )
    if known == [1] and teeth > SETTINGS.max_distributor_teeth:
        slowest = cycle or (cam.repeats if cam else 1)
        return [1] if slowest <= 2 else [1, slowest / 2]
    if index:
        return [index.repeats]
    if cycle and not cycle % 2:
        # One pulse a cycle is a four-stroke's cam, or a two-stroke's index.
        lone = [mark.repeats == cycle and len(mark.places) == 1 and mark.hint != "cam" for mark in marks]
        return [cycle / 2, cycle] if lone and all(lone) and not pattern.has_mark else [cycle / 2]
    if cam and not cam.repeats % 2:
        if pattern.has_mark or known or cam.hint == "cam":
            return [cam.repeats / 2]
        if cam.width_coded:  # a few teeth of different widths are put on crankshafts too, beside even ones
            return [cam.repeats / 2, cam.repeats]
        has_index = any(2 * mark.repeats == cam.repeats and len(mark.places) == 1 for mark in marks)
        return [cam.repeats / 2] if len(cam.places) > 1 or has_index else [cam.repeats, cam.repeats / 2]
    repeats = cycle or (cam.repeats if cam else 1)
    is_cycle = cycle or (cam and (not cam.is_even or (cam.hint == "cam" and len(cam.places) == 1)))
    if is_cycle and repeats == 1 and _has_halves(pattern):
        return [0.5]  # its two halves are the two revolutions, told apart by their speed ripple
    if repeats > 1 or is_cycle:
        # An odd count: the wheel turns with the cam, or the other signal comes once a revolution.
        certain = repeats in known or (not is_cycle and repeats * teeth > 2 * SETTINGS.max_distributor_teeth)
        return [repeats] if certain and 0.5 not in known else [repeats, repeats / 2]
    return _repeats_alone(pattern, hint, known)


def _has_halves(pattern: Pattern) -> bool:
    """Whether the pattern's two halves may be the same teeth, with different speed ripple."""
    return not len(pattern.pitches) % 2 and (not pattern.sectors % 2 or not pattern.has_mark)


def _repeats_alone(pattern: Pattern, hint: Hint, known: list[float]) -> list[float]:
    """The same where no other signal helps. A pattern is one revolution unless something speaks against it."""
    teeth = len(pattern.pitches)
    if hint == "cam":
        return [0.5] if pattern.has_mark and pattern.sectors == 1 else [0.5, 1]
    if teeth == 1:
        return [1, 0.5, *USUAL_TEETH]
    if not pattern.has_mark or teeth == 2:
        return [*known, 1, 2, 0.5]
    doubts = [turn for turn in known if turn != 1]
    doubts += [0.5] * (pattern.sectors > 1 or (teeth <= SETTINGS.max_cam_teeth and hint != "crank"))
    doubts += [2, 3] * may_be_sector(pattern)
    return [*(turn for turn in known if turn > 1), 1, *doubts]


def _reading(
    lead: Channel,
    pattern: Pattern,
    turn: float,
    patterns: dict[Channel, Pattern | None],
    marks: dict[Channel, _Marks],
    cycle: int | None,
) -> Reading:
    """The reading in which the leading pattern comes ``turn`` times in a revolution."""
    rpm = 60 * pattern.repeat_hz / turn
    wheel, name = _wheel(pattern, turn)
    on_cam = abs(360 / wheel.repeat_deg - round(360 / wheel.repeat_deg)) > 0.01
    keys = wheel.rig_keys(720 if on_cam else 360)
    if on_cam and wheel.is_even:
        teeth = keys.pop("teeth")
        keys = {"tooth_angles_deg": tuple(n * 720 / teeth for n in range(teeth))} if teeth > 1 else {}
        words = f"a cam with {count(teeth, 'pulse')} a cycle"
    elif on_cam:
        words = f"a cam with {len(keys['tooth_angles_deg'])} teeth"
    else:
        words = f"a crank wheel of {wheel}" if keys != {"teeth": 1} else "one pulse a revolution"
    words += f", known as {name}" * bool(name)
    speed = f", at {rpm:,.0f} rpm" if lead.duration_s is not None else ""
    edge = ", read on its falling edges" * pattern.falling
    keys |= {"scale": -1} if pattern.falling else {}
    channels = {lead: Pulses("cam" if on_cam else "crank", keys, f"it is {words}{edge}{speed}")}
    for channel in (channel for channel in patterns if channel is not lead):
        channels[channel] = _follower(channel, patterns[channel], marks.get(channel), pattern, turn)
    ripple = measure_ripple(pattern, turn)
    order = ripple and ripple.firing_order
    strokes: Literal[2, 4] = 2 if cycle == turn else 4
    return Reading(rpm, words, channels, strokes, max(round(order * strokes / 2), 1) if order else None)


def _wheel(pattern: Pattern, turn: float) -> tuple[Wheel, str]:
    """The leading wheel and its name, if it is a production wheel."""
    teeth, repeat_deg = len(pattern.pitches), 360 / turn
    if turn == 0.5 and _has_halves(pattern) and not pattern.named:
        halved = replace(pattern, pitches=averaged_sectors(pattern.pitches, 2))
        return (halved.wheel(360) if halved.has_mark else Wheel.even(720 / teeth)), ""
    for named in pattern.named:
        if named.wheel.repeat_deg == repeat_deg:
            # Measured angles hold the speed ripple, unless most of the teeth could be put on a grid.
            pitches = named.wheel.pitches_deg if teeth < 5 and turn > 1 else pattern.pitches
            return Wheel.from_pitches(pitches, repeat_deg), named.name
    return (pattern.wheel(repeat_deg) if pattern.is_spacing(turn) else Wheel.even(repeat_deg / teeth)), ""


def _follower(
    channel: Channel, own: Pattern | None, marks: _Marks | None, lead: Pattern, turn: float
) -> Pulses:
    """What a train other than the leading one is."""
    if marks and marks.repeats == 2 * turn:
        angles = {} if marks.is_even else {"tooth_angles_deg": tuple((720 * marks.places).round(1).tolist())}
        return Pulses("cam", angles, "it repeats once in two revolutions")
    if hint_of(channel) == "cam":
        return Pulses("cam", {}, "its name says that it is a cam signal")
    if marks and marks.repeats == turn and len(marks.places) == 1:
        return Pulses("crank", {"teeth": 1}, "it pulses once a revolution")
    if own is None or len(own.pitches) > 1:
        return Pulses(
            None, {}, "it shows no pattern in step with the crank; if it is a crank or cam signal, say so"
        )
    counted = lead.places_at(own.stretches[0][0])
    at = max((at for at, *_ in counted), key=len)
    ratio = turn * (len(at) - 1) / np.ptp(at) if len(at) > 1 else 0
    if round(ratio) > SETTINGS.max_cam_teeth and abs(ratio - round(ratio)) < 0.2:
        return Pulses("crank", {"teeth": round(ratio)}, f"it pulses {round(ratio)} times a revolution")
    return Pulses(None, {}, "its pulses mark no place in a revolution or a cycle")

"""Turning relative angles into absolute ones, from a marked event, a record with a known TDC or a saved anchor."""

import math
from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import EVENT_NAMES, Engine, event_schedule
from diag_core.errors import CrankscopeError, MissingSettingError, about, suggest
from diag_core.signals.cycles import Cycles, cut_cycles

MARKS = {"TDC": "firing top dead centre", **EVENT_NAMES}
TDC_AT = "tdc_at_s"
"""The condition that holds a saved anchor: a time in the record at which cylinder 1 is at its firing TDC.

A time stays true where an angle would not: the zero of relative angles moves with the rig and with the version.
"""
MATCH_S = 10.0
"""How much of each record is compared."""
OR_MARK = "Use a record with the same sensor in the same place at a similar speed, or mark a known event"


@dataclass(frozen=True)
class Mark:
    """A known event at a relative angle, which fixes TDC. See `anchor_cycles`.

    Attributes
    ----------
    angle_deg : float
        Where the event lies in the relative cycle.
    event : str
        ``"TDC"``, or an event whose timing the rig gives, such as ``"IVC"``.
    cylinder : int, optional
        The event's cylinder. By default the reference cylinder.

    Examples
    --------
    >>> import crankscope as cs
    >>> cs.Mark(212.5, cylinder=3)
    Mark(angle_deg=212.5, event='TDC', cylinder=3)
    """

    angle_deg: float
    event: str = "TDC"
    cylinder: int | None = None


Anchor = Mark | Cycles


def anchor_cycles(cycles: Cycles, anchor: Anchor) -> Cycles:
    """Make relative angles absolute, so that the reference cylinder fires in the middle of the cycle.

    Parameters
    ----------
    cycles : Cycles
        Cycles whose own signals do not fix TDC.
    anchor : Mark or Cycles
        A marked event, or the absolute cycles of another record of the same engine and sensor. In the second
        case the two records' mean envelopes are matched.

    Returns
    -------
    Cycles
        The record cut again, with a note on how TDC was placed.

    Raises
    ------
    CrankscopeError
        If the angles are already absolute, or the two records do not match clearly at one angle.

    Examples
    --------
    >>> import crankscope as cs
    >>> relative = cs.align(cs.simulate(cs.Scenario(channels=("vibration",))).record)
    >>> relative.absolute, cs.anchor_cycles(relative, cs.Mark(355.0)).absolute
    (False, True)
    """
    with about(cycles.record.name):
        if cycles.absolute:
            raise CrankscopeError("its own signals already fix TDC", "Leave out the anchor")
        shift_deg, note = (
            _marked(cycles.engine, anchor) if isinstance(anchor, Mark) else _matched(cycles, anchor)
        )
        return _shifted(cycles, shift_deg, note)


def tdc_time_s(anchored: Cycles) -> float:
    """The value of `TDC_AT` that gives absolute cycles their TDC again. It lies in the middle cycle."""
    middle_deg = anchored.numbers[len(anchored) // 2] * anchored.engine.cycle_deg
    return float(anchored.track.time_at(middle_deg + _first_tdc_deg(anchored.engine)))


def anchor_as_saved(cycles: Cycles) -> Cycles:
    """Relative cycles made absolute by their record's condition `TDC_AT`. Any others are returned as they are."""
    cell = cycles.record.conditions.get(TDC_AT)
    if not cell or cycles.absolute:
        return cycles
    remedy = f"Anchor the record again, or clear its {TDC_AT}"
    try:
        time_s = float(cell)
    except ValueError:
        raise CrankscopeError(f"{TDC_AT} is '{cell}', which is no time in seconds", remedy) from None
    track = cycles.track
    lost = any(gap.start_s < time_s < gap.stop_s for gap in track.gaps)
    if lost or not track.time_s[0] <= time_s <= track.time_s[-1]:
        note = f"The saved anchor is not used, because the angle is not known at {cell} s. {remedy}."
        return replace(cycles, track=track.with_notes(note))
    shift_deg = (_first_tdc_deg(cycles.engine) - float(track.angle_at(time_s))) % cycles.engine.cycle_deg
    note = f"Anchored as saved with the record: TDC at {time_s:g} s. Every angle is only as right as that anchor."
    return _shifted(cycles, shift_deg, note)


def _first_tdc_deg(engine: Engine) -> float:
    """Where cylinder 1 fires. Without a firing order, only the reference cylinder has a place."""
    return (engine.tdc_deg + (engine.offset_deg(1) if engine.firing_known else 0)) % engine.cycle_deg


def _shifted(cycles: Cycles, shift_deg: float, note: str) -> Cycles:
    track = cycles.track.with_notes(note)
    track = replace(track, angle_deg=track.angle_deg + shift_deg, absolute=True, anchored=True)
    return cut_cycles(cycles.record, track, cycles.points)


def _marked(engine: Engine, mark: Mark) -> tuple[float, str]:
    """The shift that puts a marked event where it is due, and the note that says so."""
    name = mark.event.upper()
    cylinder = engine.reference_cylinder if mark.cylinder is None else mark.cylinder
    if name not in MARKS:
        raise CrankscopeError(f"there is no event '{mark.event}' to mark", suggest(mark.event, MARKS))
    if not (math.isfinite(mark.angle_deg) and 0 <= mark.angle_deg <= engine.cycle_deg):
        raise CrankscopeError(f"the mark is at {mark.angle_deg:g}°", f"Give 0 to {engine.cycle_deg:g}°")
    due_deg = {"TDC": (engine.tdc_deg + engine.offset_deg(cylinder)) % engine.cycle_deg}
    due_deg |= {event.name: event.angle_deg for event in event_schedule(engine, cylinder)}
    if name not in due_deg:
        raise MissingSettingError(
            f"the rig file does not say when {name} is due", "Add the valve timing under [engine.valves]"
        )
    return due_deg[name] - mark.angle_deg, (
        f"Anchored by a mark: cylinder {cylinder}'s {MARKS[name]}, marked at {mark.angle_deg:g}°, is put at "
        f"{due_deg[name]:g}°. Every angle is only as right as that mark."
    )


def _matched(cycles: Cycles, known: Cycles) -> tuple[float, str]:
    """The shift that lays the mean envelopes of ``cycles`` on those of ``known``, and the note."""
    from diag_core.signals.tacholess.phase_lock import match_cycles

    name, engine = known.record.name, cycles.engine
    if not known.absolute:
        raise CrankscopeError(
            f"nothing fixes TDC in {name} either", "Anchor against a record with a cam or pressure channel"
        )
    if (known.engine.cylinders, known.engine.strokes) != (engine.cylinders, engine.strokes):
        raise CrankscopeError(f"{name} is of another kind of engine", OR_MARK)
    ours, theirs = [], []
    for key, known_key in _shared_sensors(cycles, known):
        own, other = _mean_envelopes(cycles, key), _mean_envelopes(known, known_key)
        ours += list(own[: len(other)])
        theirs += list(other[: len(own)])
    if not ours:
        raise CrankscopeError(
            f"it shares no vibration or sound channel of 2 kHz or more with {name}", OR_MARK
        )

    match = match_cycles(np.array(ours), np.array(theirs), engine)
    if not match.similar:
        raise CrankscopeError(
            f"its mean cycle is unlike that of {name} (correlation {match.correlation:.2f})", OR_MARK
        )
    if not match.certain:
        raise CrankscopeError(
            f"its cylinders cannot be told apart against {name}: the correlation is {match.correlation:.2f} at "
            f"one angle and {match.rival:.2f} at another",
            OR_MARK,
        )
    shift_deg = match.turns * engine.cycle_deg - known.engine.offset_deg(engine.reference_cylinder)
    return shift_deg, (
        f"Anchored against {name}: the mean envelopes' correlation is {match.correlation:.2f}, and "
        f"{match.rival:.2f} at the next best angle. A shift that all events share cannot be seen."
    )


def _shared_sensors(cycles: Cycles, known: Cycles) -> list[tuple[str, str]]:
    """The keys of the channels that are the same sensor in both records: by name, or the only one of a role."""
    pairs = []
    for role in ("vibration", "sound") if cycles.track.clocked and known.track.clocked else ():
        ours, theirs = cycles.record.with_role(role), known.record.with_role(role)
        pairs += [
            (own.key, other.key)
            for own in ours
            for other in theirs
            if own.key == other.key or len(ours) == len(theirs) == 1
            if own.spec and other.spec and len({own.spec.cylinder, other.spec.cylinder} - {None}) <= 1
        ]
    return pairs


def _mean_envelopes(cycles: Cycles, key: str) -> np.ndarray:
    """(band, point): a channel's mean envelopes over the first `MATCH_S` of its kept cycles."""
    from diag_core.signals.streams import read_evenly, whitened_streams
    from diag_core.signals.tacholess.phase_lock import mean_envelopes

    channel = cycles.record.channel(key)
    first_s, last_s = cycles.track.time_at((cycles.numbers[[0, -1]] + [0, 1]) * cycles.engine.cycle_deg)
    span = np.array([first_s, min(last_s, first_s + MATCH_S)]) + channel.delay_s
    samples, start_s, rate_hz = read_evenly(channel, *span)
    if samples.min() == samples.max():
        return np.empty((0, 0))
    streams = whitened_streams(samples, rate_hz)
    turns = cycles.track.angle_at(start_s + streams.time_s - channel.delay_s) / cycles.engine.cycle_deg
    return mean_envelopes(streams, turns, np.isin(np.floor(turns), cycles.numbers))

"""The channels of a rig, proposed from a record that has none. A table in crank angle is recognised too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from diag_core.engine import ChannelSpec, Rig, Role, wrap_deg
from diag_core.errors import AmbiguousSpeedError, CrankscopeError, check_range
from diag_core.quality.roles import EXCERPT, Guess, guess_role, valve_named, words_of
from diag_core.quality.settings import SETTINGS
from diag_core.quality.wheels import NOMINAL_RATE_HZ, Pulses, Reading, hint_of, pattern_of, read_pulses
from diag_core.records import Channel, Record
from diag_core.records.samples import excerpts
from diag_core.records.units import factor
from diag_core.signals.crank.pulses import crossings, is_tooth_log

AUDIO = re.compile(
    r"\.(wave?|w64|rf64|bwf|flac|aiff?|ogg|opus|mp3|m4a|aac|mp4|mov|3gp|webm|mkv)", re.IGNORECASE
)
COMPRESSED = re.compile(r"\.(ogg|opus|mp3|m4a|aac|mp4|mov|3gp|webm|mkv)", re.IGNORECASE)
MAX_ROWS = 2**17
MIN_CYCLE_COLUMNS = 3
USUAL_CYLINDERS = 4
SAME_SPEED = 1.3
"""A speed that the user gives chooses a reading within this ratio of it."""


@dataclass(frozen=True)
class _AngleTable:
    axis: Channel
    span_deg: float
    firing_tdc_deg: float | None
    """The dead centre nearest the first pressure channel's peak."""
    cycles: tuple[Channel, ...]
    """Neighbouring pressure columns that are cycles of one cylinder, if there are such."""


@dataclass(frozen=True)
class Suggestion:
    """What one channel seems to be, and why."""

    key: str
    role: Role | None
    spec: ChannelSpec | None
    """Its table for the rig. None for a channel to leave out, for one that an earlier table's
    ``cycle_columns`` covers, and for a crank signal whose teeth only the user can give."""
    reason: str
    readings: tuple[Reading, ...] = ()
    """For the leading pulse train: how it can be read. More than one is a question for the user."""


def propose_channels(record: Record) -> list[ChannelSpec]:
    """Propose the ``[[channel]]`` tables of a rig, from each channel's name, unit and waveform.

    Parameters
    ----------
    record
        Any rig that it has is ignored.

    Returns
    -------
    list of ChannelSpec
        For the user to confirm. `suggest_channels` also gives the reasons, and the channels left out.

    Examples
    --------
    >>> import numpy as np
    >>> from diag_core.records import Channel, Record
    >>> noise = np.random.default_rng(0).standard_normal(16_000)
    >>> [spec.role for spec in propose_channels(Record("run", (Channel("head", noise, 16_000, "g"),)))]
    ['vibration']
    """
    return [suggestion.spec for suggestion in suggest_channels(record) if suggestion.spec]


def propose_rig(record: Record, cylinders: int | None = None, rpm: float | None = None) -> Rig:
    """Propose a whole rig: each channel's role, and the crank and cam wheels as their signals show them.

    Parameters
    ----------
    record
        Any rig that it has is ignored.
    cylinders
        By default the number that a crank signal's speed ripple shows, and otherwise four.
    rpm
        A rough speed, which chooses between readings where several fit.

    Returns
    -------
    Rig
        With no TDC, which no crank signal shows.

    Raises
    ------
    AmbiguousSpeedError
        If the pulses fit several speeds, as one pulse that may be a cam or an index does.

    Examples
    --------
    >>> import crankscope as cs
    >>> rig = cs.propose_rig(cs.read("healthy.flac"), cylinders=6)
    >>> [spec.teeth for spec in rig.channel if spec.role == "crank"]
    [360, 1]
    """
    return rig_of(record, suggest_channels(record, rpm), cylinders, rpm)


def rig_of(
    record: Record, suggestions: list[Suggestion], cylinders: int | None = None, rpm: float | None = None
) -> Rig:
    """The rig that some suggestions make, or the question that they leave open."""
    lead = next((suggestion for suggestion in suggestions if suggestion.readings), None)
    if lead and len(lead.readings) > 1:
        if record.duration_s is None:
            record.channel(lead.key).require_rate_hz()
        unlisted = ", which may be one that is not listed" * (len(lead.readings) == SETTINGS.most_readings)
        raise AmbiguousSpeedError(
            f"'{lead.key}' fits more than one speed: {_choices(lead.readings, True)}",
            f"Say which with a rough speed (--rpm){unlisted}, or give the wheel's teeth in a rig file",
            record.name,
            rpm=tuple(reading.rpm for reading in lead.readings),
        )
    specs = [suggestion.spec for suggestion in suggestions if suggestion.spec]
    shown = lead.readings[0].cylinders if lead else None
    named = max((spec.cylinder or 1 for spec in specs), default=1)
    engine = {
        "cylinders": max(shown or USUAL_CYLINDERS, named) if cylinders is None else cylinders,
        "strokes": lead.readings[0].strokes if lead else 4,
        "rpm_range": (rpm / SAME_SPEED, rpm * SAME_SPEED) if rpm and not lead else None,
    }
    return Rig.parse({"engine": engine, "channel": specs})


def _choices(readings: Sequence[Reading], clocked: bool) -> str:
    return ", or ".join(f"{reading.rpm:,.0f} rpm as " * clocked + reading.wheel for reading in readings)


def suggest_channels(record: Record, rpm: float | None = None) -> list[Suggestion]:
    """A suggestion for each of a record's channels, in order. No TDC is ever guessed for a crank signal.

    A rough ``rpm`` chooses between readings of the pulses, where several fit.
    """
    if rpm is not None:
        check_range("rpm", rpm, 1, 1e6)
    record = record.without_rig or record
    guesses = {channel: guess_role(channel) for channel in record.channels}
    table = _angle_table(guesses)
    from_phone = COMPRESSED.fullmatch(
        PurePath(record.name).suffix
    )  # nobody records a wheel with a lossy codec
    found = _from_table(table) if table else {} if from_phone else _from_pulses(guesses, rpm)
    in_audio = bool(AUDIO.fullmatch(PurePath(record.name).suffix))
    microphones = in_audio and _is_mono_or_stereo(record, guesses)
    return [
        found.get(channel) or _from_guess(channel, guess, in_audio, microphones)
        for channel, guess in guesses.items()
    ]


def _suggest(channel: Channel, role: Role | None, reason: str, **keys: Any) -> Suggestion:
    spec = None
    if role and (role != "crank" or "teeth" in keys or "tooth_angles_deg" in keys):
        unnamed = channel.key == f"column_{channel.column}"
        place = {"column": channel.column} if unnamed else {"name": channel.key}
        spec = ChannelSpec.parse({**({} if "cycle_columns" in keys else place), "role": role, **keys})
    return Suggestion(channel.key, role, spec, f"{reason[0].upper()}{reason[1:]}.")


def _from_guess(channel: Channel, guess: Guess, in_audio: bool, microphones: bool) -> Suggestion:
    role, reason = guess.role, guess.reason
    if channel.role == "time":
        return _suggest(channel, "time", reason if role == "time" else "it rises as a clock does")
    if _is_logged_value(channel) and role in ("crank", "cam", "vibration"):
        return _suggest(channel, None, "it is a value logged at each edge, and no signal")
    if role == "time":
        return _suggest(channel, None, "it is a time, but not the one that gives the rate")
    if role == "vibration" and not guess.from_name:
        if not microphones and _has_impacts(channel):
            reason = "it has sharp, high-pitched impacts, as an accelerometer on the engine does"
        elif in_audio:
            role, reason = "sound", "it is an oscillating channel of an audio file"
        else:
            reason += "; if it is a microphone, say so"
    if role == "pressure" and not factor(channel.unit, "bar"):
        reason += "; give its unit, with a scale if it is in volts"
    keys: dict[str, Any] = {"valve": valve_named(channel.key)} if role == "valve_lift" else {}
    named = r"(?:cyl|cylinder|zyl|pcyl|pzyl|^pressure) (\d\d?)\b"
    if role and (cylinder := re.search(named, " ".join(words_of(channel.key)))) and int(cylinder[1]):
        keys["cylinder"] = int(cylinder[1])
    return _suggest(channel, role, reason, **keys)


def _is_logged_value(channel: Channel) -> bool:
    """Whether it has a row for each edge, but is not a level: a time between teeth, for one."""
    if not _lists_edges(channel):
        return False
    return "time" in words_of(channel.key) or len(np.unique(channel.read(0, EXCERPT))) > 2


def _lists_edges(channel: Channel) -> bool:
    return (channel.rate_hz is None and channel.time_s is not None) or is_tooth_log(channel)


def _is_mono_or_stereo(record: Record, guesses: dict[Channel, Guess]) -> bool:
    """Whether an audio file is a phone's or a camera's, in which a diesel's clatter is still sound.

    Such a file is compressed, or has one live channel, or two that share their low notes.
    """
    live = [channel for channel, guess in guesses.items() if guess.role]
    if COMPRESSED.fullmatch(PurePath(record.name).suffix) or (len(guesses) <= 2 and len(live) < 2):
        return True
    if len(guesses) != 2 or len(live[0]) != len(live[1]):
        return False
    left, right = (next(iter(excerpts(channel, EXCERPT, 1)))[1] for channel in live)
    low = [np.convolve(values - values.mean(), np.hanning(64), "same") for values in (left, right)]
    return bool(low[0] @ low[1] > 0.6 * np.linalg.norm(low[0]) * np.linalg.norm(low[1]))


def _has_impacts(channel: Channel) -> bool:
    for _, values in excerpts(channel, EXCERPT, 1):
        standard = (values - values.mean()) / (values.std() or 1)
        pitch_hz = np.diff(standard).std() * (channel.rate_hz or NOMINAL_RATE_HZ) / (2 * np.pi)
        return bool(
            np.mean(np.square(standard**2)) > SETTINGS.impact_kurtosis and pitch_hz > SETTINGS.impact_hz
        )
    return False


def _crosses_evenly(channel: Channel) -> bool:
    """Whether most swings somewhere last as long as the one before. It is a quick test that sound fails."""
    for _, values in excerpts(channel, EXCERPT // 8, 5):
        position, rising = crossings(values[None], np.array([values.mean()]), np.array([0.3 * values.std()]))
        intervals = np.diff(position[rising])
        if len(intervals) < 8 or np.mean(np.abs(np.diff(intervals)) < 0.15 * intervals[1:] + 0.5) > 0.6:
            return True
    return False


def _swings_like_pulses(channel: Channel) -> bool:
    """Whether it is nearly square, or swings evenly above zero as an encoder does at a few samples a pulse."""
    return any(
        np.ptp(values) < (4 if abs(values.min()) < np.ptp(values) / 4 else 2.5) * values.std()
        for _, values in excerpts(channel, EXCERPT, 1)
    )


def _from_table(table: _AngleTable) -> dict[Channel, Suggestion]:
    reason = f"it runs through {table.span_deg:.0f}° of crank angle"
    if table.firing_tdc_deg is not None:
        reason += f", and pressure peaks near {table.firing_tdc_deg:.0f}°"
    found = {table.axis: _suggest(table.axis, "angle", reason, firing_tdc_deg=table.firing_tdc_deg)}
    if table.cycles:
        first, last = table.cycles[0], table.cycles[-1]
        reason = f"columns {first.column} to {last.column} are {len(table.cycles)} cycles of one pressure"
        reason += "" if factor(first.unit, "bar") else "; give its unit"
        found[first] = _suggest(first, "pressure", reason, cycle_columns=(first.column, last.column))
        for channel in table.cycles[1:]:
            found[channel] = Suggestion(channel.key, "pressure", None, f"A further cycle of '{first.key}'.")
    return found


def _from_pulses(guesses: dict[Channel, Guess], rpm: float | None) -> dict[Channel, Suggestion]:
    """The crank and cam signals. One that is neither named so nor square needs a gap or a pulse's swing."""
    patterns = {}
    has_levels = any(guess.shape == "pulses" and not is_tooth_log(c) for c, guess in guesses.items())
    for channel, guess in guesses.items():
        if is_tooth_log(channel):
            if not has_levels:  # beside levels, such a column times every edge of every channel
                patterns[channel] = pattern_of(channel)
        elif _is_logged_value(channel):
            continue
        elif guess.role in ("crank", "cam"):
            patterns[channel] = pattern_of(channel)
        elif guess.shape in ("oscillation", "humps") and (guess.role == "speed" or not guess.from_name):
            swings = _swings_like_pulses(channel)
            pattern = pattern_of(channel) if swings or _crosses_evenly(channel) else None
            if pattern and (swings or (pattern.has_mark and pattern.wheel(360).is_regular)):
                patterns[channel] = pattern
    pressures = [c for c, guess in guesses.items() if guess.role == "pressure" and c not in patterns]
    readings = read_pulses(patterns, pressures, rpm)
    if rpm is not None and readings:
        readings = [_nearest(readings, rpm)]
    named = {channel: _unread(channel) for channel in patterns} | (readings[0].channels if readings else {})
    found = {
        channel: _suggest(channel, role, reason, **keys, edges=_lists_edges(channel))
        for channel, (role, keys, reason) in named.items()
    }
    if readings:
        lead = next(iter(readings[0].channels))
        if len(readings) > 1:
            found |= _left_open(readings, found)
        found[lead] = replace(found[lead], readings=tuple(readings))
    return found


def _unread(channel: Channel) -> Pulses:
    if hint_of(channel) == "cam":
        return Pulses("cam", {}, "its name says that it is a cam signal")
    return Pulses(None, {}, "it shows no regular pattern of teeth; if it is a crank or cam signal, say so")


def _nearest(readings: list[Reading], rpm: float) -> Reading:
    nearest = readings[0]
    if len(readings) > 1 and not 1 / SAME_SPEED < rpm / nearest.rpm < SAME_SPEED:
        raise CrankscopeError(
            f"the pulses fit {_choices(readings, True)}, and none of these is near {rpm:g} rpm",
            "Give one of those speeds, or the wheel's teeth in a rig file",
        )
    return nearest


def _left_open(readings: list[Reading], found: dict[Channel, Suggestion]) -> dict[Channel, Suggestion]:
    """Suggestions with no table for the channels on which the readings differ."""
    lead, *others = readings[0].channels
    question = f"Say which it is: {_choices(readings, lead.duration_s is not None)}."
    return {lead: replace(found[lead], spec=None, reason=question)} | {
        channel: replace(found[channel], spec=None, reason=f"It depends on what '{lead.key}' is.")
        for channel in others
        if any(reading.channels[channel][:2] != readings[0].channels[channel][:2] for reading in readings)
    }


def _angle_table(guesses: dict[Channel, Guess]) -> _AngleTable | None:
    """The table, if a column is named as an angle, or has no name and spans a cycle beside one pressure peak."""
    named = [c for c, guess in guesses.items() if "angle" in (c.role, guess.role)]
    axis = named[0] if named else next(iter(guesses))
    if not named and (guesses[axis].from_name or guesses[axis].shape != "ramp" or len(axis) > MAX_ROWS):
        return None
    angle_deg = axis.read(0, MAX_ROWS)
    step_deg = float(np.median(np.diff(angle_deg)))
    span_deg = float(np.ptp(angle_deg)) + step_deg
    pressures = [c for c, guess in guesses.items() if guess.role == "pressure" and len(c) == len(axis)]
    if not named and not (pressures and min(abs(span_deg - 720), abs(span_deg - 360)) <= 1.5 * step_deg):
        return None
    if not pressures:
        return _AngleTable(axis, span_deg, None, ())
    peaks_deg = np.array(
        [angle_deg[np.nan_to_num(c.read(0, MAX_ROWS), nan=-np.inf).argmax()] for c in pressures]
    )
    alike = np.abs(wrap_deg(peaks_deg - np.median(peaks_deg), 720)) < SETTINGS.same_peak_deg
    adjacent = pressures[-1].column - pressures[0].column == len(pressures) - 1
    cycles = pressures if adjacent and len(pressures) >= MIN_CYCLE_COLUMNS and alike.mean() > 0.9 else []
    tdc_deg = 180.0 * round(float(peaks_deg[0]) / 180)
    return _AngleTable(axis, span_deg, tdc_deg if abs(tdc_deg - peaks_deg[0]) < 45 else None, tuple(cycles))

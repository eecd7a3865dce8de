"""Tacholess order tracking of whole channels, a segment at a time so that memory does not grow with their length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import AmbiguousSpeedError, CrankscopeError, NoEngineError
from diag_core.progress import Progress, silent
from diag_core.records.record import Channel
from diag_core.signals.angle_track import AngleReference, AngleTrack, Gap
from diag_core.signals.spans import sample_times
from diag_core.signals.streams import Streams, moving_mean, read_evenly, whitened_streams
from diag_core.signals.tacholess.cycle_finding import CycleReading
from diag_core.signals.tacholess.engine_detection import FEWEST_CYCLES
from diag_core.signals.tacholess.phase_lock import match_cycles, mean_envelopes
from diag_core.signals.tacholess.segment import COMMONEST_ENGINE, Segment, search_hz, track_segment

SEGMENT_S = 40.0
"""The longest stretch that is held in memory at once."""

LOST = "the engine is not heard clearly enough to follow"
RELATIVE_NOTE = "Sound and vibration alone do not fix TDC."
REJOIN_NOTE = "After a break the angle could not be matched to what went before, so it may have stepped."
DRIFT_NOTE = (
    "The speed is followed, but no pattern lasts through the record to hold the angle, which may drift."
)
ALIKE_NOTE = (
    "Only the firing lines are heard, so the speed rests on the number of cylinders, and the angle "
    "may have stepped from one cylinder to another."
)


@dataclass(frozen=True)
class TrackerSettings:
    """The tracker's limits."""

    overlap_s: float = 3.0
    """Of neighbouring segments: several cycles at any speed, which carry the count across."""
    shortest_s: float = 0.9
    """A shorter signal has too few frames for a speed path."""
    lowest_rate_hz: float = 400.0
    """A slower channel holds too few orders."""
    knots: int = 16
    """Of the track in one cycle: two for each correction that the phase lock makes."""
    enough_heard: float = 0.7
    """Where one sensor follows the engine for less of the time than this, the next is tried too."""
    most_sensors: int = 8
    """More would add time and no evidence."""


TRACKER = TrackerSettings()


@dataclass(frozen=True, eq=False)
class FollowedEngine:
    """What sound or vibration alone shows of an engine."""

    track: AngleTrack
    channel: str
    """The key of the channel that gave the angle."""
    rpm: float
    """The median speed."""
    cylinders: int
    cylinders_heard: bool
    """Whether the lines show that number. Otherwise it is the rig's, or the commonest that fits."""
    rival_rpm: float | None
    """Another value of ``rpm`` that explains the lines about as well."""
    heard_share: float
    """The part of the time in which the engine is followed."""


@dataclass(frozen=True, eq=False)
class _Knots:
    """What is kept of a segment: knots on the record's clock."""

    time_s: np.ndarray
    turns: np.ndarray
    heard: np.ndarray
    notes: tuple[str, ...]

    def within(self, start_s: float, stop_s: float) -> "_Knots":
        keep = (self.time_s >= start_s) & (self.time_s < stop_s)
        return _Knots(self.time_s[keep], self.turns[keep], self.heard[keep], self.notes)

    def cycle_hz(self, start_s: float) -> float | None:
        """The speed over the second from ``start_s``, if it is all heard."""
        second = self.within(start_s, start_s + 1)
        if len(second.time_s) < 2 or not second.heard.all():
            return None
        return float(np.ptp(second.turns) / np.ptp(second.time_s))


def track_tacholess(
    channels: Channel | Sequence[Channel], engine: Engine | None = None, progress: Progress = silent
) -> AngleTrack:
    """The relative crank angle that vibration or sound shows, with the sensor's delay removed.

    This is the track of `follow_engine`, which has the same parameters.

    Raises
    ------
    AmbiguousSpeedError
        If two speeds explain the lines about equally well.
    """
    found = follow_engine(channels, engine, progress)
    if found.rival_rpm:
        raise AmbiguousSpeedError(
            f"the lines in channel '{found.channel}' fit both {found.rpm:.0f} and {found.rival_rpm:.0f} rpm",
            "Say which it is with rpm_range under [engine] in a rig file, or add a crank signal",
            rpm=(found.rpm, found.rival_rpm),
        )
    return found.track


def follow_engine(
    channels: Channel | Sequence[Channel], engine: Engine | None = None, progress: Progress = silent
) -> FollowedEngine:
    """Find an engine's speed, number of cylinders and relative crank angle in vibration or sound.

    All the channels together settle which lines are the cycle's. The angle then comes from the first channel
    in which the engine is heard for most of the time. Spans in which it cannot be followed are gaps.

    Parameters
    ----------
    channels : Channel or sequence of Channel
        Sensors on one engine and one clock, the most trusted first. Dead ones are passed over.
    engine : Engine, optional
        Its ``strokes`` and ``rpm_range`` are taken as given, and its ``cylinders`` as a hint. By default a
        four-stroke is looked for.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    FollowedEngine

    Raises
    ------
    NoEngineError
        If no channel holds a running engine.
    """
    channels = [channels] if isinstance(channels, Channel) else list(channels)
    found: list[FollowedEngine] = []
    errors: list[CrankscopeError] = []
    for channel in channels:
        others = [other for other in channels if other is not channel][: TRACKER.most_sensors - 1]
        try:
            found.append(_follow_channel(channel, others, engine, progress))
        except CrankscopeError as error:
            errors.append(error)
        if found and found[-1].heard_share >= TRACKER.enough_heard:
            break
    if not found:
        raise next((error for error in errors if not isinstance(error, NoEngineError)), errors[-1])
    return max(found, key=lambda followed: followed.heard_share)


def _follow_channel(
    channel: Channel, others: list[Channel], engine: Engine | None, progress: Progress
) -> FollowedEngine:
    assumed = engine or COMMONEST_ENGINE
    stretches: list[_Knots] = []
    readings: list[tuple[int, CycleReading, float | None]] = []
    refusals: list[tuple[Gap, CrankscopeError]] = []
    pattern = np.empty((0, 0))
    spans = _spans(channel, assumed)
    for place, span in enumerate(spans):
        progress(place / len(spans), f"Following the engine in '{channel.key}'")
        samples, start_s, rate_hz = read_evenly(channel, *span)
        opening_hz = stretches[-1].cycle_hz(start_s) if stretches else None
        try:
            segment = track_segment(
                samples, rate_hz, engine, partial(_other_streams, others, start_s), opening_hz
            )
        except CrankscopeError as error:
            refusals.append((Gap(*span, error.cause), error))
            continue
        phase, stretch = segment.phase, _knots(segment, start_s)
        readings.append((int(stretch.heard.sum()), segment.reading, segment.rival))
        envelopes = mean_envelopes(phase.streams, phase.turns, phase.heard)
        if stretches:
            shift, stretches[-1:] = _joined(stretches[-1], stretch, envelopes, pattern, assumed)
        else:
            loudness = moving_mean(np.tile(envelopes.sum(axis=0), 3), envelopes.shape[1] // 90)
            shift = 0.5 - np.split(loudness, 3)[1].argmax() / envelopes.shape[1]
            stretches = [replace(stretch, turns=stretch.turns + shift)]
        pattern = np.roll(envelopes, round(shift * envelopes.shape[1]), axis=1)
    if not stretches:
        last = refusals[-1][1]
        raise type(last)(f"in channel '{channel.key}' {last.cause}", last.remedy)

    _, reading, rival = max(readings, key=lambda heard_knots: heard_knots[0])
    time_s = np.concatenate([stretch.time_s for stretch in stretches])
    heard = np.concatenate([stretch.heard for stretch in stretches])
    angle_deg = np.concatenate([stretch.turns for stretch in stretches]) * assumed.cycle_deg
    whole_s = spans[0][0], spans[-1][1]
    gaps = _gaps(time_s, heard, whole_s, [gap for gap, _ in refusals])
    notes = [note for stretch in stretches for note in stretch.notes]
    if engine and reading.cylinders_heard and reading.cylinders != engine.cylinders:
        notes.append(
            f"The firing lines suggest {reading.cylinders} cylinders, and the rig gives {engine.cylinders}."
        )
    track = AngleTrack(
        time_s - channel.delay_s,
        angle_deg,
        reference=AngleReference(channel.role if channel.role == "vibration" else "sound"),
        absolute=False,
        gaps=tuple(Gap(g.start_s - channel.delay_s, g.stop_s - channel.delay_s, g.reason) for g in gaps),
        notes=tuple(dict.fromkeys(notes)),
        why_relative=RELATIVE_NOTE,
        ripple="ignored" if (engine or reading).cylinders <= 2 else "measured",
        cylinders=reading.cylinders,
    )
    knot_rpm = np.diff(angle_deg) / np.diff(time_s) / 6
    rpm = float(np.median(knot_rpm[heard[1:]] if heard[1:].any() else knot_rpm))
    lost_s = sum(gap.stop_s - gap.start_s for gap in gaps)
    return FollowedEngine(
        track,
        channel.key,
        rpm,
        reading.cylinders,
        reading.cylinders_heard,
        rival and rival * rpm,
        float(1 - lost_s / np.ptp(whole_s)),
    )


def _other_streams(
    channels: list[Channel], zero_s: float, start_s: float, stop_s: float
) -> Iterator[tuple[float, Streams]]:
    """The start and the streams of each live channel over a span, with times counted from ``zero_s``."""
    for channel in channels:
        if (channel.rate_hz or 0) >= TRACKER.lowest_rate_hz:
            samples, first_s, rate_hz = read_evenly(channel, zero_s + start_s, zero_s + stop_s)
            if len(samples) >= TRACKER.shortest_s * rate_hz and samples.min() < samples.max():
                yield first_s - zero_s, whitened_streams(samples, rate_hz)


def _spans(channel: Channel, engine: Engine) -> list[tuple[float, float]]:
    """The start and stop of each segment. They are equally long, and overlap."""
    rate_hz = channel.require_rate_hz()
    lowest_hz = max(TRACKER.lowest_rate_hz, 8 * search_hz(engine)[0] * engine.cylinders)
    if rate_hz < lowest_hz:
        raise CrankscopeError(
            f"channel '{channel.key}' is sampled at {rate_hz:g} Hz, too slowly to follow the engine",
            f"Check rate_hz; this needs {lowest_hz:.0f} Hz at the least, and does best from 16 kHz",
        )
    shortest_s = max(TRACKER.shortest_s, FEWEST_CYCLES / search_hz(engine)[1])
    if len(channel) / rate_hz < shortest_s:
        raise CrankscopeError(
            f"channel '{channel.key}' lasts {len(channel) / rate_hz:.2g} s, too short to follow the engine",
            f"Record at least {max(1, shortest_s):.2g} s and {FEWEST_CYCLES} cycles, or add a crank signal",
        )
    first_s, last_s = sample_times(channel, np.array([0, len(channel) - 1]))
    edges_s = np.linspace(first_s, last_s, 2 + int((last_s - first_s) // SEGMENT_S))
    return [(max(start_s - TRACKER.overlap_s, first_s), stop_s) for start_s, stop_s in pairwise(edges_s)]


def _knots(segment: Segment, start_s: float) -> _Knots:
    phase = segment.phase
    first, last = phase.turns[[0, -1]]
    turns = np.linspace(first, last, int(TRACKER.knots * (last - first)) + 2)
    time_s = start_s + np.interp(turns, phase.turns, phase.streams.time_s)
    notes = (ALIKE_NOTE,) * segment.reading.alike + (DRIFT_NOTE,) * segment.may_drift
    return _Knots(time_s, turns, np.interp(turns, phase.turns, phase.heard) > 0.5, notes)


def _joined(
    last: _Knots, new: _Knots, envelopes: np.ndarray, pattern: np.ndarray, engine: Engine
) -> tuple[float, list[_Knots]]:
    """The shift that carries the count of ``last`` on into ``new``, and the two cut to meet.

    Where both hear the engine in their overlap, that gives the shift. Otherwise the mean ``envelopes`` of
    ``new`` are matched to the ``pattern`` of ``last``, and the seam becomes a gap.
    """
    shared = new.heard & (np.interp(new.time_s, last.time_s, last.heard, right=0) > 0.5)
    behind = np.interp(new.time_s, last.time_s, last.turns) - new.turns
    if shared.sum() > 2 * TRACKER.knots and np.ptp(np.percentile(behind[shared], [20, 80])) < 0.05:
        shift = float(np.median(behind[shared]))
        seam = np.flatnonzero(shared)[np.abs(behind[shared] - shift).argmin()]
        last, new = (
            last.within(-np.inf, new.time_s[seam - 1 if seam else 0]),
            new.within(new.time_s[seam], np.inf),
        )
    else:
        match = match_cycles(envelopes, pattern, engine)
        new = new.within(np.nextafter(last.time_s[-1], np.inf), np.inf)
        shift = match.turns + np.ceil(last.turns[-1] - new.turns[0])
        notes = new.notes if match.certain else (*new.notes, REJOIN_NOTE)
        new = replace(new, heard=np.r_[False, new.heard[1:]], notes=notes)
    return shift, [last, replace(new, turns=new.turns + shift)]


def _gaps(time_s: np.ndarray, heard: np.ndarray, whole: tuple[float, float], refused: list[Gap]) -> list[Gap]:
    """The spans between heard knots, each with the cause of a refused segment that lies in it, if any."""
    time_s = np.r_[whole[0], time_s, whole[1]]
    ends = [heard[0] and time_s[1] - whole[0] < 0.1, heard[-1] and whole[1] - time_s[-2] < 0.1]
    changes = np.flatnonzero(np.diff(np.r_[True, ends[0], heard, ends[1], True])).reshape(-1, 2)
    gaps = []
    for start_s, stop_s in time_s[np.clip(changes - [1, 0], 0, len(time_s) - 1)].tolist():
        causes = (gap.reason for gap in refused if start_s < (gap.start_s + gap.stop_s) / 2 < stop_s)
        gaps.append(Gap(start_s, stop_s, next(causes, LOST)))
    return gaps

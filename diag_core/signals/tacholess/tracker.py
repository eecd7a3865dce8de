"""Tacholess order tracking of a whole channel, a segment at a time so that memory does not grow with its length.

For each segment, `speed_estimation` finds a speed path, `engine_detection` checks that it is an engine's,
`harmonics` finds which multiple of it is the cycle rate, and `phase_lock` turns it into an angle.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, silent
from diag_core.records.record import Channel
from diag_core.signals.angle_track import AngleReference, AngleTrack, Gap
from diag_core.signals.spans import sample_times
from diag_core.signals.speed_estimation import (
    DEFAULT_RPM,
    USUAL_RPM,
    SpeedPath,
    cycle_range_hz,
    find_speed_path,
)
from diag_core.signals.streams import Streams, moving_mean, read_evenly, whitened_streams
from diag_core.signals.tacholess import engine_detection, phase_lock
from diag_core.signals.tacholess.engine_detection import FEWEST_CYCLES
from diag_core.signals.tacholess.harmonics import OrderSpectrum, cycle_options, order_spectrum
from diag_core.signals.tacholess.phase_lock import match_cycles, mean_envelopes

SEGMENT_S = 40.0
"""The longest stretch that is held in memory at once."""

LOST = "the engine is not heard clearly enough to follow"
RELATIVE_NOTE = "Sound and vibration alone do not fix TDC."
REJOIN_NOTE = "After a break the angle could not be matched to what went before, so it may have stepped."


DRIFT_NOTE = (
    "The speed is followed, but no pattern lasts through the record to hold the angle, which may drift."
)
ALIKE_NOTE = (
    "Only the firing lines are heard, so the speed rests on the rig's number of cylinders, and the angle "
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
    range_margin: float = 1.1
    """How far beyond ``rpm_range`` the search goes, since that range is nominal."""
    slip_turns: float = 0.05
    """A larger correction within one cycle mends a slip, at an unknown place in that cycle."""


TRACKER = TrackerSettings()


@dataclass(frozen=True, eq=False)
class Segment:
    """The phase along one segment of a channel."""

    streams: Streams
    turns: np.ndarray
    """(sample,): cycles done at each sample of the streams."""
    heard: np.ndarray
    """(sample,): whether that is locked to the engine."""
    notes: tuple[str, ...] = ()

    @property
    def cycle_hz(self) -> np.ndarray:
        """The speed at each sample where the engine is heard."""
        return np.gradient(self.turns)[self.heard] * self.streams.rate_hz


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


def track_tacholess(channel: Channel, engine: Engine, progress: Progress = silent) -> AngleTrack:
    """The relative crank angle that a vibration or sound channel shows, with its delay removed.

    Spans in which the engine cannot be followed are gaps. A channel in which it is nowhere found is refused.
    """
    stretches: list[_Knots] = []
    refusals: list[tuple[Gap, CrankscopeError]] = []
    pattern = np.empty((0, 0))
    spans = _spans(channel, engine)
    for place, span in enumerate(spans):
        progress(place / len(spans), f"Following the engine in '{channel.key}'")
        samples, start_s, rate_hz = read_evenly(channel, *span)
        try:
            segment = track_segment(
                samples, rate_hz, engine, stretches[-1].cycle_hz(start_s) if stretches else None
            )
        except CrankscopeError as error:
            refusals.append((Gap(*span, error.cause), error))
            continue
        envelopes = mean_envelopes(segment.streams, segment.turns, segment.heard)
        if stretches:
            shift, stretches[-1:] = _joined(
                stretches[-1], _knots(segment, start_s), envelopes, pattern, engine
            )
        else:
            loudness = moving_mean(np.tile(envelopes.sum(axis=0), 3), envelopes.shape[1] // 90)
            shift = 0.5 - np.split(loudness, 3)[1].argmax() / envelopes.shape[1]
            stretch = _knots(segment, start_s)
            stretches = [replace(stretch, turns=stretch.turns + shift)]
        pattern = np.roll(envelopes, round(shift * envelopes.shape[1]), axis=1)
    if not stretches:
        last = refusals[-1][1]
        raise type(last)(f"in channel '{channel.key}' {last.cause}", last.remedy)

    time_s = np.concatenate([stretch.time_s for stretch in stretches])
    heard = np.concatenate([stretch.heard for stretch in stretches])
    gaps = _gaps(time_s, heard, (spans[0][0], spans[-1][1]), [gap for gap, _ in refusals])
    return AngleTrack(
        time_s - channel.delay_s,
        np.concatenate([stretch.turns for stretch in stretches]) * engine.cycle_deg,
        reference=AngleReference(channel.role or "sound"),
        absolute=False,
        gaps=tuple(Gap(g.start_s - channel.delay_s, g.stop_s - channel.delay_s, g.reason) for g in gaps),
        notes=tuple(dict.fromkeys(note for stretch in stretches for note in stretch.notes)),
        why_relative=RELATIVE_NOTE,
        ripple="ignored" if engine.cylinders <= 2 else "measured",
    )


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
    first, last = segment.turns[[0, -1]]
    turns = np.linspace(first, last, int(TRACKER.knots * (last - first)) + 2)
    time_s = start_s + np.interp(turns, segment.turns, segment.streams.time_s)
    return _Knots(time_s, turns, np.interp(turns, segment.turns, segment.heard) > 0.5, segment.notes)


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


def track_segment(
    samples: np.ndarray, rate_hz: float, engine: Engine, opening_hz: float | None = None
) -> Segment:
    """Follow the engine through ``samples`` (sample,), or refuse them with the cause.

    ``opening_hz`` is the cycle rate of the first second, where the segment before has measured it.
    """
    engine_detection.check_samples(samples, rate_hz)
    rough, path, lines = _coarse_segment(whitened_streams(samples, rate_hz), engine)
    if hum_hz := engine_detection.hum_followed(lines, rough.cycle_hz):
        only_hum = engine_detection.no_engine(f"it holds only mains hum at {hum_hz:.0f} Hz")
        try:
            under, under_path, under_lines = _coarse_segment(
                whitened_streams(samples, rate_hz, hum_hz), engine
            )
            engine_detection.check_engine(under.streams, under.turns, under_lines, under_path, under.heard)
        except CrankscopeError:
            raise only_hum from None
        if abs(np.median(under.cycle_hz) / np.median(rough.cycle_hz) - 1) > 0.01:
            if engine_detection.hum_followed(under_lines, under.cycle_hz):
                raise only_hum
            rough, path, lines = under, under_path, under_lines
    engine_detection.check_engine(rough.streams, rough.turns, lines, path, rough.heard)

    multiple, notes = _cycle_multiple(rough, lines, engine, opening_hz)
    streams, turns = rough.streams, rough.turns
    if not np.isclose(multiple, 1):
        turns = phase_lock.refine_speed(streams, turns * multiple)
    alike, engine_like = (
        engine_detection.similarity(streams, turns),
        engine_detection.moves_like_an_engine(streams, path),
    )
    if (locked := phase_lock.lock_phase(streams, turns, rough.heard)) is not None:
        mended = np.abs(np.gradient(locked - turns) / np.gradient(turns)) > TRACKER.slip_turns
        locked = phase_lock.refine_within_cycles(streams, phase_lock.smooth_phase(locked), rough.heard)
        locked_alike = engine_detection.similarity(streams, locked)
        if np.minimum(locked_alike, 15).mean() > 0.9 * np.minimum(alike, 15).mean():
            heard = engine_detection.where_locked(streams, locked, path, locked_alike)
            return Segment(streams, locked, heard & engine_like & ~mended, notes)
    heard = engine_detection.where_locked(streams, turns, path, alike)
    return Segment(streams, turns, heard & engine_like, (*notes, DRIFT_NOTE))


def search_hz(engine: Engine) -> np.ndarray:
    """The lowest and highest cycle rates looked for."""
    return cycle_range_hz(engine.rpm_range, engine.cycle_deg) * [
        1 / TRACKER.range_margin,
        TRACKER.range_margin,
    ]


def _coarse_segment(streams: Streams, engine: Engine) -> tuple[Segment, SpeedPath, OrderSpectrum]:
    """The phase of the strongest series of lines, which may be that of a multiple of the cycle."""
    low_hz, high_hz = search_hz(engine)
    path = find_speed_path(
        streams, engine, max(low_hz, 0.8 * engine_detection.FEWEST_CYCLES / streams.time_s[-1]), high_hz
    )
    turns = phase_lock.refine_speed(streams, path.turns(streams))
    heard = engine_detection.where_locked(streams, turns, path, engine_detection.similarity(streams, turns))
    return Segment(streams, turns, heard), path, order_spectrum(streams, turns, heard)


def _cycle_multiple(
    rough: Segment, lines: OrderSpectrum, engine: Engine, opening_hz: float | None
) -> tuple[float, tuple[str, ...]]:
    """What to multiply the rough phase by to count cycles, and a note if the lines do not show the cycle."""
    options = cycle_options(lines, engine)
    low_hz, high_hz = search_hz(engine)
    slow_hz, fast_hz = np.percentile(rough.cycle_hz, [5, 95])
    if not engine.rpm_range:
        lowest = USUAL_RPM[0] * 6 / engine.cycle_deg / fast_hz
        options = {n: evidence - 2 * (n < lowest) for n, evidence in options.items()}
    best = max(options, key=options.__getitem__)
    allowed = [n for n in options if low_hz <= n * slow_hz and n * fast_hz <= high_hz]
    if opening_hz:
        first_hz = np.interp(1, rough.streams.time_s, rough.turns) - rough.turns[0]
        allowed = [n for n in allowed if abs(n * first_hz / opening_hz - 1) < 0.05] or allowed
    chosen = max(allowed, key=options.__getitem__, default=1.0)
    if fast_hz < 1.5 * slow_hz and (not allowed or options[best] > options[chosen] + 3):
        rpm = best * np.median(rough.cycle_hz) * engine.cycle_deg / 6
        low, high = engine.rpm_range or DEFAULT_RPM
        raise CrankscopeError(
            f"its lines give about {rpm:.0f} rpm, outside the {low:g} to {high:g} rpm that were searched",
            "Check the sample rate, and cylinders, strokes and rpm_range in the rig file",
        )
    if chosen * (rough.turns[-1] - rough.turns[0]) < engine_detection.FEWEST_CYCLES - 1:
        raise engine_detection.no_engine(f"it holds fewer than {engine_detection.FEWEST_CYCLES} cycles")
    notes = [ALIKE_NOTE] if len(options) > 1 and chosen == min(options) else []
    notes += [
        f"The lines also fit {n / chosen:.2g} times this speed. A narrower rpm_range would rule that out."
        for n in allowed
        if n != chosen and options[n] > options[chosen] - 0.7
    ]
    return chosen, tuple(notes)

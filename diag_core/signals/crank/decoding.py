"""Decoding an encoder, a toothed wheel or a cam into angle, and refusing one that contradicts the rig.

The angle counts from the signal's own mark. `phase_references` then finds which mark starts the cycle.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from diag_core.engine import ChannelSpec, Engine
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, part
from diag_core.records.record import Channel
from diag_core.signals.angle_track import AngleReference, Gap, Ripple
from diag_core.signals.crank.pulses import DENSE_PITCH_DEG, SLOWEST_RPM, edge_chunks, find_edges, resolution_s
from diag_core.signals.crank.teeth import (
    MAX_GUESSED_GAP,
    MIN_TEETH_SEEN,
    CountedEdges,
    ToothGuess,
    ToothPattern,
    VerifiedSpan,
    cam_marks,
    count_edges,
    guess_teeth,
    index_positions,
    index_spans,
    wheel_spans,
)
from diag_core.signals.crank.tooth_error import FEWEST_TEETH, even_knots

BATCH_EDGES = 1 << 19
OVERLAP_DEG = 8 * 360
"""Edges are counted in batches that overlap by this angle, so that their counts can be joined."""
MAX_KNOTS = 10_000_000
"""A longer track keeps every second knot, or third, so that memory stays bounded."""
MAX_RPM = 30_000
LOST_TEETH = 4
"""How many teeth in a row may go unseen, beyond a wheel's own gap, and be counted all the same."""

UNSTEADY = "the pulses of '{}' stop or are too uneven to count"
MISCOUNTED = "'{}' gives the wrong number of teeth from one mark to the next"
MISSED = "a pulse of '{}' is missing"


MOST_UNMARKED_TEETH = 6
"""Of up to this many even pulses a revolution, pressure or cam can tell which one is the mark."""

CHECK_WIRING = "Check that the engine was running, and the channel's sensor, wiring and column"
CORRECT_RIG = "Correct teeth and missing in the rig file, or the channel's column"


@dataclass(frozen=True, eq=False)
class Run:
    """A stretch of unbroken counting, as knots of angle against time. Marks lie at multiples of the repeat."""

    time_s: np.ndarray
    angle_deg: np.ndarray
    lost: str
    """Why the count was lost before this run."""

    def angle_at(self, time_s: np.ndarray) -> np.ndarray:
        """The angles of those of the rising ``time_s`` that fall in the run."""
        inside = slice(*np.searchsorted(time_s, self.time_s[[0, -1]]))
        return np.interp(time_s[inside], self.time_s, self.angle_deg)


@dataclass(frozen=True, eq=False)
class DecodedCrank:
    """Angle from a mark that comes every `repeat_deg`. It is not yet known which mark starts the cycle."""

    runs: list[Run]
    repeat_deg: float
    reference: AngleReference
    tdc_after_mark_deg: float | None = None
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()
    ripple: Ripple = "measured"


@dataclass(eq=False)
class ToothCounter:
    """Turns edges into runs, a batch at a time, and tallies how well they fit the tooth pattern."""

    channel: Channel
    pattern: ToothPattern
    engine: Engine
    find_spans: Callable[[CountedEdges], list[VerifiedSpan]] = lambda stretch: [
        VerifiedSpan(0, stretch.length, 0)
    ]
    gaps: list[Gap] = field(default_factory=list)
    edges: int = 0
    counted: int = 0
    """Positions in stretches of regular edges."""
    confirmed: int = 0
    """Those of them with the right count from one mark to the next."""
    confirmed_edges: int = 0
    confirmed_s: float = 0.0
    stride: int = 1

    @property
    def is_plausible(self) -> bool:
        """Whether enough edges fit the pattern to rule out noise, or a wheel of another kind."""
        if self.pattern.pitch_deg <= DENSE_PITCH_DEG:
            return self.confirmed > 0.3 * self.counted
        if self.confirmed_edges + 1 < 0.9 * self.confirmed * self.pattern.present.mean():
            return False
        if self.confirmed_s > 0.4 * (self.channel.duration_s or 0):
            return self.confirmed_edges + 2 >= 0.6 * self.edges
        cycles = self.confirmed * self.pattern.pitch_deg / self.engine.cycle_deg
        return cycles >= 5 and self.confirmed_edges >= 0.8 * self.edges

    @property
    def unseen_teeth(self) -> float:
        """How many teeth of a revolution gave no edge, on average."""
        return (
            (self.pattern.present.mean() - self.confirmed_edges / self.confirmed)
            * 360
            / self.pattern.pitch_deg
        )

    def runs(self, chunks: Iterable[np.ndarray], repeat_deg: float) -> list[Run]:
        """The runs of a cycle or more in chunks of edge times, whose marks are ``repeat_deg`` apart."""
        joined: list[list[Run]] = []
        for batch in self._batches(chunks):
            for run in self._count(batch):
                last = joined[-1][-1] if joined else None
                if last is None or run.time_s[0] >= last.time_s[-1]:
                    joined.append([run])
                elif run.time_s[-1] > last.time_s[-1]:
                    joined[-1][-1:] = _spliced(last, run, repeat_deg)
        runs = []
        while joined:
            parts = joined.pop(0)
            time_s = np.concatenate([part.time_s for part in parts])
            runs.append(Run(time_s, np.concatenate([part.angle_deg for part in parts]), parts[0].lost))
        return runs

    def _batches(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        overlap = int(OVERLAP_DEG / self.pattern.pitch_deg)
        held = np.empty(0)
        for chunk in chunks:
            if len(held) > BATCH_EDGES + overlap:
                yield held
                held = held[-overlap:]
            self.edges += len(chunk)
            held = np.concatenate([held, chunk])
        yield held

    def _count(self, time_s: np.ndarray) -> Iterator[Run]:
        pitch_deg = self.pattern.pitch_deg
        cycle = round(self.engine.cycle_deg / pitch_deg)
        widest = self.pattern.widest + LOST_TEETH + (2 if pitch_deg <= DENSE_PITCH_DEG else -1)
        for stretch in count_edges(time_s, resolution_s(self.channel), widest, cycle):
            self.counted += stretch.length
            if stretch.length * pitch_deg / 6 > MAX_RPM * (stretch.time_s[-1] - stretch.time_s[0]):
                continue
            for span in self.find_spans(stretch):
                position, seen_s = self._trusted_teeth(stretch, span)
                if len(position) < 2 or position[-1] - position[0] < cycle:
                    continue
                self.confirmed += span.last - span.first
                self.confirmed_edges += int(
                    np.diff(np.searchsorted(stretch.position, [span.first, span.last]))[0]
                )
                self.confirmed_s += seen_s[-1] - seen_s[0]
                knots, knot_s = even_knots(position, seen_s, pitch_deg, self.engine)
                expected = len(knots) * (self.channel.duration_s or 0) / (knot_s[-1] - knot_s[0])
                self.stride = max(self.stride, int(expected / MAX_KNOTS) + 1)
                angle_deg = (knots[:: self.stride] - span.mark) * pitch_deg
                lost = (MISCOUNTED if span.first else UNSTEADY).format(self.channel.key)
                yield Run(knot_s[:: self.stride].copy(), angle_deg, lost)

    def _trusted_teeth(self, stretch: CountedEdges, span: VerifiedSpan) -> tuple[np.ndarray, np.ndarray]:
        """The teeth to time the crank by. Sensors displace those beside a gap, so they are left out."""
        position, time_s = stretch.teeth(span.first, span.last)
        pattern = self.pattern
        if len(position) < MIN_TEETH_SEEN * (span.last - span.first) * pattern.present.mean():
            return position[:0], time_s[:0]
        if pattern.period > 1:
            sound = pattern.present
            if 360 / pattern.pitch_deg > FEWEST_TEETH:
                sound = pattern.links & np.roll(pattern.links, 1)
            keep = sound[(position - int(span.mark)) % pattern.period]
            position, time_s = position[keep], time_s[keep]
        if pattern.pitch_deg > DENSE_PITCH_DEG:
            for before in np.flatnonzero(np.diff(position) > pattern.widest):
                self.gaps.append(Gap(time_s[before], time_s[before + 1], MISSED.format(self.channel.key)))
        return position, time_s


def _spliced(early: Run, late: Run, repeat_deg: float) -> list[Run]:
    """Two runs that overlap, cut where they meet, with the later one's angles following on."""
    meet_s = np.array([(max(late.time_s[0], early.time_s[0]) + early.time_s[-1]) / 2])
    shift_deg = np.rint((early.angle_at(meet_s) - late.angle_at(meet_s)) / repeat_deg) * repeat_deg
    stop, start = np.searchsorted(early.time_s, meet_s[0]), np.searchsorted(late.time_s, meet_s[0]) + 1
    return [
        Run(early.time_s[:stop], early.angle_deg[:stop], early.lost),
        Run(late.time_s[start:], late.angle_deg[start:] + shift_deg, late.lost),
    ]


def spec_of(channel: Channel) -> ChannelSpec:
    assert channel.spec, "a channel has its role from its spec"
    return channel.spec


def decode_crank(channels: list[Channel], engine: Engine, progress: Progress) -> DecodedCrank:
    """Follow the crank channel with the most teeth, with a once-a-revolution one as its index."""
    channel = max(channels, key=lambda c: spec_of(c).teeth or 1)
    spec = spec_of(channel)
    teeth, pattern, tdc_deg = spec.teeth or 1, ToothPattern.of(spec), spec.tdc_after_mark_deg
    gapped = pattern.period > 1
    index = next((c for c in channels if spec_of(c).teeth == 1 < teeth), None)
    counter, index_s = ToothCounter(channel, pattern, engine), np.empty(0)
    repeat_deg = pattern.period * pattern.pitch_deg
    if index is not None and (
        not gapped or (tdc_deg is None and spec_of(index).tdc_after_mark_deg is not None)
    ):
        index_s, progress = find_edges(index, 360, part(progress, 0, 0.3)).rise_s, part(progress, 0.3, 1)
        if len(index_s) < 2:
            raise CrankscopeError(
                f"the index channel '{index.key}' has fewer than two pulses, so it shows no whole cycle",
                CHECK_WIRING,
            )
        slowest_s = max(resolution_s(channel), resolution_s(index))
        counter.find_spans = partial(index_spans, index_s=index_s, teeth=teeth, resolution_s=slowest_s)
        index_deg = spec_of(index).tdc_after_mark_deg
        tdc_deg = tdc_deg if index_deg is None else index_deg
    elif not gapped and teeth > MOST_UNMARKED_TEETH:
        others = [c for c in channels if ToothPattern.of(spec_of(c)).period > 1]
        if others:
            return decode_crank(others, engine, progress)
        tdc_deg = None
    if gapped:
        counter.find_spans = partial(wheel_spans, pattern=pattern)
    chunks = (edges.rise_s for edges in edge_chunks(channel, pattern.pitch_deg, progress))
    runs = counter.runs(chunks, repeat_deg if gapped or not len(index_s) else 360)
    notes = check_count(counter, spec, index_s)
    if len(index_s):
        runs, repeat_deg = [_from_index(run, index_s) for run in runs] if gapped else runs, 360.0
    ripple: Ripple = "ignored" if pattern.pitch_deg > 2 * DENSE_PITCH_DEG else "measured"
    if counter.stride > 1:
        notes.append(f"The record is so long that the angle is kept at 1 in {counter.stride} of its knots.")
    kind = AngleReference.WHEEL if gapped else AngleReference.ENCODER if teeth > 1 else AngleReference.PULSE
    return DecodedCrank(runs, repeat_deg, kind, tdc_deg, tuple(counter.gaps), tuple(notes), ripple)


def decode_cam(channel: Channel, engine: Engine, progress: Progress) -> DecodedCrank:
    """Follow a cam channel's mark."""
    spec, edges = spec_of(channel), find_edges(channel, engine.cycle_deg, progress)
    marks_s = cam_marks(edges.rise_s, edges.fall_s, spec.teeth or 1)
    return follow_cycle_marks(channel, marks_s, engine, spec.tdc_after_mark_deg)


def follow_cycle_marks(
    channel: Channel, marks_s: np.ndarray, engine: Engine, tdc_after_mark_deg: float | None
) -> DecodedCrank:
    """Decode the marks that a cam or pressure channel gives once a cycle."""
    counter = ToothCounter(channel, ToothPattern.even(engine.cycle_deg), engine)
    runs = counter.runs([marks_s], engine.cycle_deg)
    if not counter.is_plausible:
        raise CrankscopeError(
            f"the {channel.role} channel '{channel.key}' shows nothing that comes once a cycle",
            f"{CHECK_WIRING}{'. Give a cam pattern its pulses a cycle as teeth' * (channel.role == 'cam')}",
        )
    reference = AngleReference(str(channel.role))
    return DecodedCrank(
        runs, engine.cycle_deg, reference, tdc_after_mark_deg, tuple(counter.gaps), ripple="ignored"
    )


def _from_index(run: Run, index_s: np.ndarray) -> Run:
    """A wheel's run with its angles counted from an index pulse instead of its gap."""
    mark_deg = np.degrees(np.angle(np.exp(1j * np.radians(run.angle_at(index_s))).sum()))
    return Run(run.time_s, run.angle_deg - mark_deg, run.lost)


def check_count(counter: ToothCounter, spec: ChannelSpec, index_s: np.ndarray) -> list[str]:
    """Refuse a channel whose count failed or contradicts the rig. Returns notes on one that passes."""
    name = f"the crank channel '{counter.channel.key}'"
    lacking = spec.missing or len(spec.missing_at or ())
    stated = f"teeth = {spec.teeth}" + f" with {lacking} missing" * bool(lacking)
    if not counter.edges:
        raise CrankscopeError(f"{name} has no pulses", CHECK_WIRING)
    if counter.is_plausible and counter.unseen_teeth < min(0.5, (spec.teeth or 1) / 200):
        return []
    guess = guess_teeth(counter.channel)
    differs = guess and guess.teeth and (guess.teeth, guess.lacking) != (spec.teeth, lacking)
    contradiction = CrankscopeError(f"{name} shows {guess}, but the rig file says {stated}", CORRECT_RIG)
    if counter.is_plausible:
        if not (guess and differs):
            return []
        if guess.teeth != spec.teeth or (guess.teeth, guess.missing) == (60, 2):
            raise contradiction
        return [
            f"'{counter.channel.key}' shows {guess}, and the rig file says {stated}. A tooth that is never "
            "seen beside a gap is taken to be the first after it; if it is not there, correct the rig file."
        ]
    if differs:
        raise contradiction
    _refuse_even_pulses(counter, spec, guess, index_s, name)
    a_cycle = counter.pattern.present.mean() * counter.engine.cycle_deg / counter.pattern.pitch_deg
    if counter.edges < 2 * a_cycle and (guess or counter.counted or counter.edges < 4):
        raise CrankscopeError(
            f"the record holds less than one whole cycle: {name} rises {counter.edges} times, at {stated}",
            "Record several cycles of the running engine",
        )
    if guess and lacking:
        raise contradiction
    if guess and len(index_s):
        raise CrankscopeError(f"the index pulses keep no step with {name}", CHECK_WIRING)
    raise CrankscopeError(
        f"{name} holds noise, not a regular train of pulses",
        f"{CHECK_WIRING}. Each tooth needs at least three samples",
    )


def _refuse_even_pulses(
    counter: ToothCounter, spec: ChannelSpec, guess: ToothGuess | None, index_s: np.ndarray, name: str
) -> None:
    """Refuse regular pulses whose number a revolution the index, or any engine's speed, contradicts."""
    if guess is None:
        return
    seen = _pulses_between(counter, index_s) if len(index_s) else 0
    if seen not in (0, spec.teeth):
        raise CrankscopeError(
            f"{name} has {seen} pulses from one index pulse to the next, but the rig file says "
            f"teeth = {spec.teeth}",
            CORRECT_RIG,
        )
    rpm = guess.pulse_rate_hz * counter.pattern.pitch_deg / 6
    if not SLOWEST_RPM / 2 < rpm <= MAX_RPM:
        raise CrankscopeError(
            f"{name} shows {guess}, which teeth = {spec.teeth} makes {rpm:,.0f} rpm", CORRECT_RIG
        )


def _pulses_between(counter: ToothCounter, index_s: np.ndarray) -> int:
    """The usual count from one index pulse to the next, or 0 if there is none."""
    for edges in edge_chunks(counter.channel, counter.pattern.pitch_deg):
        for stretch in count_edges(edges.rise_s, resolution_s(counter.channel), MAX_GUESSED_GAP, 2):
            counts = np.diff(index_positions(stretch, index_s))
            if len(counts) and np.mean(np.abs(counts - np.median(counts)) < 2) > 0.5:
                return round(float(np.median(counts)))
    return 0

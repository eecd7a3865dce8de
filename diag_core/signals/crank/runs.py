"""From edges to runs of angle against time, a batch at a time, with a tally of how well they fit the wheel."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from diag_core.engine import Engine
from diag_core.records.record import Channel
from diag_core.signals.angle_track import Gap
from diag_core.signals.crank.matching import MATCHING, match_teeth
from diag_core.signals.crank.pulses import DENSE_PITCH_DEG, is_edge_log, resolution_s
from diag_core.signals.crank.teeth import CountedEdges, VerifiedSpan, count_edges
from diag_core.signals.crank.tooth_error import FEWEST_TEETH, cubic, even_knots, smooth_knots
from diag_core.signals.crank.unbroken import count_unbroken
from diag_core.signals.crank.wheel import Wheel

BATCH_EDGES = 1 << 19
OVERLAP_DEG = 8 * 360
"""Edges are counted in batches that overlap by this angle, so that their counts can be joined."""
MAX_KNOTS = 10_000_000
"""A longer track keeps every second knot, or third, so that memory stays bounded."""
MAX_RPM = 30_000
MIN_TEETH_SEEN = 0.8
"""The least part of its teeth that a wheel must show."""
ROUGH_STEP = 0.3
"""The log of the ratio of two intervals past which even pulses are suspected of having a pattern."""

UNSTEADY = "the pulses of '{}' stop or are too uneven to count"
MISCOUNTED = "'{}' gives the wrong number of teeth from one mark to the next"
MISSED = "a pulse of '{}' is missing"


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
class _SeenTeeth:
    """The teeth of one run that time the crank."""

    position: np.ndarray
    """In pitches. Whole numbers on a wheel that has a grid."""
    time_s: np.ndarray
    mark: float
    edges: int
    """All the edges from its first tooth to its last."""
    faults: float
    lost: str


@dataclass(eq=False)
class ToothCounter:
    """Turns edges into runs, a batch at a time, and tallies how well they fit the wheel."""

    channel: Channel
    wheel: Wheel
    engine: Engine
    find_spans: Callable[[CountedEdges], list[VerifiedSpan]] = lambda stretch: [
        VerifiedSpan(0, stretch.length, 0)
    ]
    gaps: list[Gap] = field(default_factory=list)
    edges: int = 0
    counted: int = 0
    """Even pulses in regular stretches, whether or not an index confirms them."""
    confirmed_deg: float = 0.0
    confirmed_edges: int = 0
    confirmed_s: float = 0.0
    faults: float = 0.0
    """Teeth that were lost, too many, or far from their time."""
    stride: int = 1

    @property
    def is_plausible(self) -> bool:
        """Whether enough edges fit the wheel to rule out noise."""
        wheel, cycles = self.wheel, self.confirmed_deg / self.engine.cycle_deg
        teeth = self.confirmed_deg * len(wheel) / wheel.repeat_deg
        if wheel.is_regular and wheel.pitch_deg <= DENSE_PITCH_DEG:
            return teeth > 0.3 * self.counted if wheel.is_even else cycles >= 5 or teeth > 0.3 * self.edges
        if not wheel.is_even:
            return self.confirmed_edges > 0.5 * self.edges and self.faults < 0.3 * teeth
        if self.confirmed_edges + 1 < 0.9 * teeth or not teeth:
            return False
        if self.confirmed_s > 0.4 * (self.channel.duration_s or 0) or is_edge_log(self.channel):
            return self.confirmed_edges + 2 >= 0.6 * self.edges
        return cycles >= 5 and self.confirmed_edges >= 0.8 * self.edges

    @property
    def fits_exactly(self) -> bool:
        """Whether faults are too rare to come from a wheel of another kind."""
        teeth = 360 * len(self.wheel) / self.wheel.repeat_deg
        return self.is_plausible and self.faults < min(0.5, teeth / 50) * self.confirmed_deg / 360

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
        overlap = int(OVERLAP_DEG / self.wheel.pitch_deg)
        held = np.empty(0)
        for chunk in chunks:
            if len(held) > BATCH_EDGES + overlap:
                yield held
                held = held[-overlap:]
            self.edges += len(chunk)
            held = np.concatenate([held, chunk])
        yield held

    def _count(self, time_s: np.ndarray) -> Iterator[Run]:
        pitch_deg = self.wheel.pitch_deg
        for seen in self._even_teeth(time_s) if self.wheel.is_even else self._patterned_teeth(time_s):
            turned_deg, taken_s = np.ptp(seen.position) * pitch_deg, np.ptp(seen.time_s)
            if turned_deg < self.engine.cycle_deg - 1e-6 or turned_deg / 6 > MAX_RPM * taken_s:
                continue
            self.faults += seen.faults + bool(self.confirmed_deg) * MATCHING.most_lost
            self.confirmed_deg += turned_deg
            self.confirmed_edges += seen.edges
            self.confirmed_s += taken_s
            if self.wheel.positions:
                knots, knot_s = even_knots(seen.position, seen.time_s, pitch_deg, self.engine)
                angle_deg = (knots - seen.mark) * pitch_deg
            else:
                angle_deg, knot_s = smooth_knots(seen.position * pitch_deg, seen.time_s)
            expected = len(knot_s) * (self.channel.duration_s or 0) / taken_s
            self.stride = max(self.stride, int(expected / MAX_KNOTS) + 1)
            lost = seen.lost.format(self.channel.key)
            yield Run(knot_s[:: self.stride].copy(), angle_deg[:: self.stride].copy(), lost)

    def _even_teeth(self, time_s: np.ndarray) -> Iterator[_SeenTeeth]:
        pitch_deg = self.wheel.pitch_deg
        sparse, coarse = pitch_deg > DENSE_PITCH_DEG, 360 / FEWEST_TEETH <= pitch_deg < 360
        widest, cycle = MATCHING.most_lost + (0 if sparse else 3), round(self.engine.cycle_deg / pitch_deg)
        for stretch in count_edges(time_s, resolution_s(self.channel), widest, cycle, coarse=coarse):
            self.counted += stretch.length
            for span in self.find_spans(stretch):
                position, seen_s = stretch.teeth(span.first, span.last)
                if len(position) < max(MIN_TEETH_SEEN * (span.last - span.first), 2):
                    continue
                for before in np.flatnonzero(np.diff(position) > 1) if sparse else ():
                    self.gaps.append(Gap(seen_s[before], seen_s[before + 1], MISSED.format(self.channel.key)))
                edges = int(np.diff(np.searchsorted(stretch.position, [span.first, span.last]))[0])
                faults = abs(span.last - span.first - edges)
                if coarse:
                    faults += int(np.sum(np.abs(np.diff(np.log(np.diff(seen_s)))) > ROUGH_STEP))
                lost = MISCOUNTED if span.first else UNSTEADY
                yield _SeenTeeth(position, seen_s, span.mark, edges, faults, lost)

    def _patterned_teeth(self, time_s: np.ndarray) -> Iterator[_SeenTeeth]:
        wheel = self.wheel
        matched = match_teeth(time_s, wheel, resolution_s(self.channel))
        if len(matched) != 1 or matched[0].cost > MATCHING.tooth_gain / 5 * len(matched[0].edge):
            unbroken = count_unbroken(time_s, wheel)
            if unbroken and len(unbroken.edge) > 0.8 * sum(len(one.edge) for one in matched):
                matched = [unbroken]
        for tooth, edge, cost in matched:
            due = np.ptp(tooth) * np.mean(~wheel.ends_gap)
            if len(tooth) < MIN_TEETH_SEEN * due:
                continue
            faults = np.abs(np.diff(edge) - np.diff(tooth)).sum() + np.maximum(due - len(tooth), 0)
            faults += max(cost - len(tooth) / 2, 0) / MATCHING.lost_cost  # a fitting tooth costs up to a half
            edges = int(np.ptp(edge))
            if wheel.is_regular and 360 / wheel.pitch_deg > FEWEST_TEETH:
                # Sensors displace the tooth before a gap too, and a fine wheel can spare it.
                # Of a tooth and a stray edge beside it, the wrong one may have been taken.
                beside = np.diff(edge) > np.diff(tooth)
                kept = ~(
                    wheel.ends_gap[(tooth + 1) % len(wheel)] | np.r_[beside, False] | np.r_[False, beside]
                )
                tooth, edge = tooth[kept], edge[kept]
            elif wheel.is_regular:
                tooth, edge = _with_gap_ends(wheel, tooth, edge, time_s)
            position = wheel.angle_of(tooth) / wheel.pitch_deg
            position = np.rint(position).astype(int) if wheel.positions else position
            yield _SeenTeeth(position, time_s[edge], 0, edges, faults, UNSTEADY)


def _with_gap_ends(
    wheel: Wheel, tooth: np.ndarray, edge: np.ndarray, time_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The teeth of a coarse wheel with those that end a gap, where they come when they are due."""
    before = np.flatnonzero((np.diff(tooth) == 2) & (np.diff(edge) == 2))
    due_deg = wheel.angle_of(tooth[before] + 1)
    seen_deg = cubic(time_s[edge], wheel.angle_of(tooth), time_s[edge[before] + 1])
    before = before[np.abs(seen_deg - due_deg) < 0.1 * wheel.pitch_deg]
    return np.insert(tooth, before + 1, tooth[before] + 1), np.insert(edge, before + 1, edge[before] + 1)


def _spliced(early: Run, late: Run, repeat_deg: float) -> list[Run]:
    """Two runs that overlap, cut where they meet, with the later one's angles following on."""
    meet_s = np.array([(max(late.time_s[0], early.time_s[0]) + early.time_s[-1]) / 2])
    shift_deg = np.rint((early.angle_at(meet_s) - late.angle_at(meet_s)) / repeat_deg) * repeat_deg
    stop, start = np.searchsorted(early.time_s, meet_s[0]), np.searchsorted(late.time_s, meet_s[0]) + 1
    return [
        Run(early.time_s[:stop], early.angle_deg[:stop], early.lost),
        Run(late.time_s[start:], late.angle_deg[start:] + shift_deg, late.lost),
    ]

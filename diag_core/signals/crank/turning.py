"""The crank's angle from its mark, in runs of unbroken counting."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from diag_core.engine import Engine
from diag_core.records.record import Channel
from diag_core.signals.crank.counting import Stretch, count_edges
from diag_core.signals.crank.crossings import DENSE_PITCH_DEG
from diag_core.signals.crank.edges import resolution_s
from diag_core.signals.crank.marks import FULL, Span
from diag_core.signals.crank.pattern import Pattern
from diag_core.signals.crank.spacing import FEWEST_TEETH, even_knots
from diag_core.signals.track import Gap

BATCH_EDGES = 1 << 19
OVERLAP_DEG = 8 * 360
MAX_KNOTS = 10_000_000
"""A longer track keeps every second knot, or third, so that memory stays bounded."""
MAX_RPM = 30_000
LOST_TEETH = 4
"""How many teeth in a row may go unseen, beyond a wheel's own gap, and be counted all the same."""

UNSTEADY = "the pulses of '{}' stop or are too uneven to count"
MISCOUNTED = "'{}' gives the wrong number of teeth from one mark to the next"
MISSED = "a pulse of '{}' is missing"


@dataclass(frozen=True, eq=False)
class Run:
    """Knots of angle against time. The marks lie at whole multiples of the pattern's repeat."""

    time_s: np.ndarray
    angle_deg: np.ndarray
    lost: str
    """Why the count was lost before this run."""

    def angle_at(self, time_s: np.ndarray) -> np.ndarray:
        """The angles of those of the rising ``time_s`` that fall in the run."""
        inside = slice(*np.searchsorted(time_s, self.time_s[[0, -1]]))
        return np.interp(time_s[inside], self.time_s, self.angle_deg)


@dataclass(frozen=True, eq=False)
class Turning:
    """Angle from a mark that comes every `repeat_deg`. Which of the marks starts the cycle is open."""

    runs: list[Run]
    repeat_deg: float
    reference: str
    tdc_after_mark_deg: float | None = None
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(eq=False)
class Counter:
    """Turns edges into runs, a batch at a time, and keeps the tallies that judge the channel."""

    channel: Channel
    pattern: Pattern
    engine: Engine
    find_spans: Callable[[Stretch], list[Span]] = lambda stretch: [Span(0, stretch.length, 0)]
    gaps: list[Gap] = field(default_factory=list)
    edges: int = 0
    counted: int = 0
    """Positions in stretches of regular edges."""
    confirmed: int = 0
    """Those of them that the marks vouch for."""
    confirmed_edges: int = 0
    confirmed_s: float = 0.0
    stride: int = 1

    @property
    def convinced(self) -> bool:
        """Whether so much was confirmed that it is no chance order in noise, or in another pattern."""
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

    def _trusted_teeth(self, stretch: Stretch, span: Span) -> tuple[np.ndarray, np.ndarray]:
        """The teeth to time the crank by. Sensors displace those beside a gap, so they are left out."""
        position, time_s = stretch.teeth(span.first, span.last)
        pattern = self.pattern
        if len(position) < FULL * (span.last - span.first) * pattern.present.mean():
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

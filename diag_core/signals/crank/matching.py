"""Matching edges to the teeth of any wheel that has a pattern.

A crankshaft's speed changes smoothly, so the time of one tooth predicts that of the next. From each edge that
might be the wheel's most distinctive tooth, one *turn* of the pattern is followed tooth by tooth, at a cost for
each change of speed, lost tooth and stray edge. The cheapest chains of turns, each starting on the edge where
the last one ended, are the decoded stretches. All turns are followed at once, as arrays.
"""

from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from diag_core.signals.crank.wheel import Wheel, pitch_steps


@dataclass(frozen=True)
class MatchingSettings:
    """Costs are negative log likelihoods. Spreads are standard deviations of the log of the speed."""

    acceleration_deg_s2: float = 35_000.0
    """About 6,000 rpm a second: a firing stroke or a blip of the throttle."""
    spread_in_90_deg: float = 0.35
    """The most, reached while cranking, when one stroke changes the crank's energy by a large part."""
    jitter: float = 0.07
    """What the sensor adds at any speed."""
    tooth_error_deg: float = 0.35
    """How well a tooth's angle is known. It also sets how little a short pitch says about the speed."""
    stray_cost: float = 4.0
    lost_cost: float = 6.0
    runt_cost: float = 1.0
    """Of losing the tooth after a gap, which many sensors do."""
    tooth_gain: float = 2.5
    """A turn is worth keeping while its teeth cost less than this on average."""
    break_cost: float = 8.0
    """Of starting a new chain."""
    most_lost: int = 4
    """Teeth in a row that may go unseen."""
    lost_share: float = 0.2
    """The part of a turn's teeth that may."""
    seeds: int = 4
    """Edges tried in each turn. A wheel may have several gaps that look alike."""
    rounds: int = 12
    """How many turns a chain is followed on through noise that hides the distinctive tooth."""


MATCHING = MatchingSettings()


class MatchedTeeth(NamedTuple):
    """A stretch of unbroken decoding. Teeth that end a gap are left out."""

    tooth: np.ndarray
    """(seen,): numbered on from a mark."""
    edge: np.ndarray
    """(seen,): the index of each one's edge."""
    cost: float


class _Turn(NamedTuple):
    start: int
    end: int
    """The edge that it ends on, or -1 if it was lost on the way."""
    cost: float
    pace: float
    """Seconds a degree at its end."""
    edges: np.ndarray
    """(step,): the edge reached by each step, or -1."""
    sound: int
    """Steps before the first fault."""


@dataclass(frozen=True, eq=False)
class _Route:
    """The teeth that a turn steps on, from the starting tooth to the same tooth two repeats later."""

    tooth: np.ndarray
    angle_deg: np.ndarray
    time_s: np.ndarray
    resolution_s: float
    empty_deg: float = 0.0
    """How much of a gap must have no edge. Only the tooth that ends it may be displaced into the rest."""

    @property
    def steps(self) -> int:
        return len(self.tooth) // 2

    def spread(self, angle_deg: np.ndarray, before_deg: np.ndarray, pace: np.ndarray) -> np.ndarray:
        """How much the log of the speed may change from a step of ``before_deg`` to one of ``angle_deg``."""
        mean_deg = (angle_deg + before_deg) / 2
        limit = MATCHING.spread_in_90_deg * np.sqrt(np.minimum(mean_deg / 90, 1))
        change = np.minimum(MATCHING.acceleration_deg_s2 * mean_deg * pace**2, limit)
        error = (MATCHING.tooth_error_deg + 0.6 * self.resolution_s / pace) / np.minimum(
            angle_deg, before_deg
        )
        return np.sqrt(change**2 + error**2 + MATCHING.jitter**2)


def match_teeth(time_s: np.ndarray, wheel: Wheel, resolution_s: float) -> list[MatchedTeeth]:
    """The stretches of the rising ``time_s`` that follow ``wheel`` for at least one repeat.

    ``resolution_s`` is the sampling step, by which an edge may be out.
    """
    if len(time_s) < len(wheel) + 2:
        return []
    stepped = np.flatnonzero(~wheel.ends_gap)
    contrast = np.abs(pitch_steps(wheel.pitches_deg))
    first = int(stepped[contrast[stepped].argmax()])
    teeth = first + np.flatnonzero(~wheel.ends_gap[(first + np.arange(2 * len(wheel) + 1)) % len(wheel)])
    route = _Route(teeth, wheel.angle_of(teeth), time_s, resolution_s, 1.25 * wheel.pitch_deg)

    seeds = _seeds(time_s, wheel, first)
    turns = _plain_turns(route, seeds)
    covered = np.zeros(len(time_s) + 1, int)
    np.add.at(covered, [turn.start for turn in turns], 1)
    np.add.at(covered, [turn.end + 1 for turn in turns], -1)
    seeds = seeds[np.cumsum(covered)[seeds] == 0]
    paces = (time_s[seeds] - time_s[seeds - 1]) / wheel.pitches_deg[first - 1]
    chains, onward = _best_chains(turns, route.steps), dict[int, _Turn]()
    for _ in range(MATCHING.rounds):
        ends = [chain[-1] for chain in chains if chain[-1].end not in onward]
        starts = np.r_[seeds, [turn.end for turn in ends]].astype(int)
        followed = _follow(route, starts, np.r_[paces, [turn.pace for turn in ends]])
        onward |= {turn.start: turn for turn in followed[len(seeds) :]}
        seeds, paces, whole = seeds[:0], paces[:0], [turn for turn in followed if turn.end >= 0]
        if not whole:
            break
        turns += whole
        chains = _best_chains(turns, route.steps)
    # Nothing before a chain confirms where it starts, so a first turn with a fault is followed backwards instead.
    chains = [chain[1:] if len(chain) > 2 and chain[0].sound < route.steps else chain for chain in chains]
    return _stretches(route, chains, onward, len(wheel))


def _seeds(time_s: np.ndarray, wheel: Wheel, first: int) -> np.ndarray:
    """The edges, a few in each turn, around which the intervals look most like the pitches around ``first``."""
    steps = np.pad(np.diff(np.log(np.maximum(np.diff(time_s), 1e-12).astype(np.float32))), (3, 5))
    due = pitch_steps(wheel.pitches_deg).astype(np.float32).take(first + np.arange(-2, 5), mode="wrap")
    misfit = sum(np.abs(steps[n : n + len(time_s)] - step) for n, step in enumerate(due))
    blocks = np.pad(misfit, (0, -len(time_s) % len(wheel)), constant_values=np.inf).reshape(-1, len(wheel))
    count = min(MATCHING.seeds, len(wheel))
    best = np.argpartition(blocks, count - 1, axis=1)[:, :count] + np.arange(len(blocks))[:, None] * len(
        wheel
    )
    return np.sort(best[(best > 0) & (best < len(time_s) - 1)])


def _plain_turns(route: _Route, seeds: np.ndarray) -> list[_Turn]:
    """The turns that have one edge for each tooth, all on time. Most do, and they need no search."""
    offsets = np.r_[route.tooth[route.steps - 1] - route.tooth[route.steps], route.tooth - route.tooth[0]]
    angles_deg = np.diff(route.angle_deg)[np.arange(-1, route.steps)]
    seeds = seeds[(seeds + offsets[0] >= 0) & (seeds + offsets[route.steps + 1] < len(route.time_s))]
    for steps in (min(2, route.steps), route.steps):  # the first steps rule out most seeds cheaply
        edges = seeds[:, None] + offsets[: steps + 2]
        pace = np.maximum(np.diff(route.time_s[edges]), 1e-12) / angles_deg[: steps + 1]
        spread = route.spread(angles_deg[1 : steps + 1], angles_deg[:steps], pace[:, :-1])
        change = np.diff(np.log(pace))
        # Across a gap, a count that is out by one changes the mean speed little, so the limit is tighter.
        skips = np.diff(offsets[1 : steps + 2]) > 1
        costs = (change / spread) ** 2 / 2
        plain = (costs < MATCHING.stray_cost).all(axis=1)
        if skips[:-1].any():
            middle = (change[:, :-1] - change[:, 1:])[:, skips[:-1]] / 2
            plain &= (np.abs(middle) < 0.5 * angles_deg[0] / angles_deg[1:steps][skips[:-1]]).all(axis=1)
        opens = edges[:, 1:-1][:, skips]
        empty_s = route.time_s[opens + 1] - route.time_s[opens]
        plain &= (empty_s > route.empty_deg * pace[:, 1:][:, skips]).all(axis=1)
        seeds = seeds[plain]
    rows = zip(edges[plain], costs[plain].sum(axis=1).tolist(), pace[plain, -1].tolist(), strict=True)
    return [_Turn(int(row[1]), int(row[-1]), cost, end, row[2:], route.steps) for row, cost, end in rows]


def _follow(route: _Route, starts: np.ndarray, paces: np.ndarray) -> list[_Turn]:
    """A turn from each of the edges ``starts``. One that misses its last tooth goes on for another repeat."""
    reached = np.full((len(starts), 2 * route.steps), -1)
    costs, paces = np.zeros(len(starts)), np.maximum(paces, 1e-12)
    ends, sound, place = np.full(len(starts), -1), np.zeros(len(starts), int), np.zeros(len(starts), int)
    edges, active = starts.copy(), np.arange(len(starts))
    for step in range(1, 2 * route.steps + 1):
        if not len(active):
            break
        edge, cost, pace, fault = _step(route, step, place[active], edges[active], paces[active])
        costs[active] += cost
        sound[active] += (sound[active] == step - 1) & ~fault
        seen = active[edge >= 0]
        reached[active, step - 1] = edge
        edges[seen], paces[seen], place[seen] = edge[edge >= 0], pace[edge >= 0], step
        if step % route.steps == 0:
            whole = seen[
                np.count_nonzero(reached[seen, :step] < 0, axis=1) <= max(MATCHING.lost_share * step, 1)
            ]
            ends[whole] = edges[whole]
        going = (ends[active] < 0) & (step - place[active] <= MATCHING.most_lost)
        active = active[going & (costs[active] < MATCHING.tooth_gain * step + 3 * MATCHING.lost_cost)]
    return [
        _Turn(int(starts[n]), int(ends[n]), costs[n], paces[n], reached[n, : place[n]], int(sound[n]))
        for n in range(len(starts))
    ]


def _step(
    route: _Route, step: int, place: np.ndarray, edge: np.ndarray, pace: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For turns last seen at ``place`` on ``edge``: the next edge or -1, its cost, the pace, and any fault."""
    time_s, last = route.time_s, len(route.time_s) - 1
    pitches_deg = np.diff(route.angle_deg)
    angle_deg = route.angle_deg[step] - route.angle_deg[place]
    between = route.tooth[step] - route.tooth[place] - (step - place)
    near = np.searchsorted(time_s, time_s[edge] + angle_deg * pace)
    options = np.minimum([edge + 1 + between, near - 1, near], last)
    change = np.log(np.maximum(time_s[options] - time_s[edge], 1e-12) / (angle_deg * pace))
    spread = route.spread(angle_deg, pitches_deg[place - 1], pace)
    surprise, extra = change / spread, options - edge - 1 - between
    if route.tooth[step] - route.tooth[step - 1] > 1:
        # The speed in a gap lies midway between the speeds on its two sides.
        beyond_s = np.maximum(time_s[np.minimum(options + 1, last)] - time_s[options], 1e-12)
        after = np.log(beyond_s / (pitches_deg[step % route.steps] * pace))
        displaced = 0.25 * pitches_deg.min() / angle_deg  # the teeth on both sides may be out of place
        known = np.abs(after) < np.minimum(3 * spread, 0.5)
        # An edge that the next one does not bear out is the less likely, by about half a lost tooth.
        surprise = np.where(
            known, (change - after / 2) / np.hypot(spread / 3, displaced), np.hypot(surprise, 2.2)
        )
        intrudes = time_s[np.minimum(edge + 1, last)] - time_s[edge] < route.empty_deg * pace
        extra = np.where(intrudes & (place == step - 1), np.maximum(extra + 1, 1), extra)
    cost = surprise**2 / 2 + np.where(extra > 0, MATCHING.stray_cost, -MATCHING.runt_cost) * extra
    strays = MATCHING.stray_cost * np.maximum(extra, 0)
    cost[(options <= edge) | (cost - strays > MATCHING.lost_cost)] = np.inf
    best = cost.argmin(axis=0), np.arange(len(edge))
    seen = np.isfinite(cost[best])
    weight = angle_deg / (angle_deg + 12 * MATCHING.tooth_error_deg)
    return (
        np.where(seen, options[best], -1),
        np.where(seen, cost[best], MATCHING.lost_cost),
        pace * np.exp(weight * change[best]),
        ~seen | (extra[best] > 0),
    )


def _best_chains(turns: list[_Turn], steps: int) -> list[list[_Turn]]:
    """The turns that do not overlap and gain most in all, joined where one starts on another's last edge."""
    turns = sorted(turns, key=lambda turn: turn.end)
    ends = [turn.end for turn in turns]
    best: list[tuple[float, int]] = [(0.0, -1)]
    """For each number of turns considered: the highest gain, and the turn that ends its choice."""
    ending: dict[int, tuple[float, int]] = {}
    before = []
    for n, turn in enumerate(turns):
        gain, last = best[bisect_right(ends, turn.start - 1)]
        gain, last = max((gain - MATCHING.break_cost, last), ending.get(turn.start, (-np.inf, -1)))
        gain += MATCHING.tooth_gain * len(turn.edges) - turn.cost
        before.append(last)
        ending[turn.end] = max(ending.get(turn.end, (-np.inf, -1)), (gain, n))
        best.append(max(best[-1], (gain, n)))
    chains: list[list[_Turn]] = []
    n = best[-1][1]
    while n >= 0:
        if not chains or chains[-1][-1].start != turns[n].end:
            chains.append([])
        chains[-1].append(turns[n])
        n = before[n]
    return [chain[::-1] for chain in chains[::-1]]


def _stretches(
    route: _Route, chains: list[list[_Turn]], onward: dict[int, _Turn], teeth: int
) -> list[MatchedTeeth]:
    """Each chain's teeth, with those before and after it as far as the first fault."""
    back = _Route(-route.tooth[::-1], -route.angle_deg[::-1], -route.time_s[::-1], route.resolution_s)
    starts, last = np.array([chain[0].start for chain in chains], int), len(route.time_s) - 1
    paces = (route.time_s[starts] - route.time_s[starts - 1]) / (route.angle_deg[-1] - route.angle_deg[-2])
    stretches, free = [], 0
    for chain, lead, limit in zip(
        chains, _follow(back, last - starts, paces), [*starts[1:], last + 1], strict=False
    ):
        tail = onward.get(chain[-1].end)
        if (tail is None or tail.sound < min(2, route.steps)) and len(chain) > 1:
            tail = chain.pop()  # no later mark confirms its count
        edges = [last - lead.edges[: lead.sound][::-1], [chain[0].start], *(turn.edges for turn in chain)]
        edge = np.concatenate([*edges, tail.edges[: tail.sound] if tail else []]).astype(int)
        repeats, step = np.divmod(np.arange(len(edge)) - len(edges[0]), route.steps)
        kept = (edge >= free) & (edge < limit)
        tooth = repeats * teeth + route.tooth[step]
        stretches.append(MatchedTeeth(tooth[kept], edge[kept], sum(turn.cost for turn in chain)))
        free = edge[kept][-1] + 1
    return stretches

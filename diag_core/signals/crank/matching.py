"""Matching edges to the teeth of any wheel that has a pattern.

A crankshaft's speed changes smoothly, so the time of one tooth predicts that of the next. From each edge that
might be the wheel's most distinctive tooth, one *turn* of the pattern is followed tooth by tooth, at a cost for
each change of speed, lost tooth and stray edge. The cheapest chains of turns, each starting on the edge where
the last one ended, are the decoded stretches. All turns are followed at once, as arrays.
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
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
    on_time_cost: float = 3.0
    """The next edge is taken as the next tooth, with no search, if it costs less."""
    runt_cost: float = 2.0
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
    """The most edges tried in each turn. A wheel may have several gaps that look alike."""
    seed_margin: float = 0.8
    """How much worse than the best edge of its turn a seed may fit."""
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

    @cached_property
    def pitches_deg(self) -> np.ndarray:
        return np.diff(self.angle_deg).astype(np.float32)

    @cached_property
    def intervals_s(self) -> np.ndarray:
        return np.maximum(np.diff(self.time_s), 1e-12).astype(np.float32)

    @cached_property
    def plain_ahead(self) -> np.ndarray:
        """(step,): how many steps follow before a gap or the end of the turn."""
        stops = np.r_[0, np.flatnonzero(np.diff(self.tooth[: self.steps + 1]) > 1), self.steps]
        return stops[np.searchsorted(stops, np.arange(self.steps))] - np.arange(self.steps)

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

    seeds = _seeds(route)
    behind = np.minimum(
        seeds, 3 if wheel.is_regular and not wheel.ends_gap[first - 2 : first + 1].any() else 1
    )
    paces = (time_s[seeds] - time_s[seeds - behind]) / (
        wheel.angle_of(np.array(first)) - wheel.angle_of(first - behind)
    )
    turns: list[_Turn] = []
    chains: list[list[_Turn]] = []
    onward: dict[int, _Turn] = {}
    resumed: set[int] = set()
    for _ in range(MATCHING.rounds):
        followed = _follow(route, seeds, paces)
        onward |= {turn.start: turn for turn in followed}
        whole = [turn for turn in followed if turn.end >= 0]
        if not whole:
            break
        turns += whole
        chains = _best_chains(turns)
        # A chain goes on from its last edge at its own speed, which noise spoils less than a seed's.
        ends = [chain[-1] for chain in chains if chain[-1].end not in resumed]
        resumed |= {turn.end for turn in ends}
        seeds, paces = np.array([turn.end for turn in ends], int), np.array([turn.pace for turn in ends])
    # Nothing before a chain confirms where it starts, so a first turn with a fault is followed backwards instead.
    chains = [chain[1:] if len(chain) > 2 and chain[0].sound < route.steps else chain for chain in chains]
    return _stretches(route, chains, onward, len(wheel))


def _seeds(route: _Route) -> np.ndarray:
    """The edges, a few in each turn, around which the speed would be steadiest if a turn started there."""
    edges, teeth = len(route.time_s), route.tooth[route.steps] - route.tooth[0]
    turns, steps = np.divmod(np.arange(-2, 6), route.steps)
    offsets = turns * teeth + route.tooth[steps] - route.tooth[0]
    intervals_s = np.pad(route.intervals_s, (-offsets[0], offsets[-1]), mode="edge")
    log_paces = [
        np.log(sum(intervals_s[n : n + edges] for n in range(first, stop)) / pitch_deg)
        for (first, stop), pitch_deg in zip(
            pairwise(offsets - offsets[0]), route.pitches_deg[steps], strict=False
        )
    ]
    misfit = sum(np.abs(later - earlier) for earlier, later in pairwise(log_paces))
    if route.tooth[1] - route.tooth[0] > 1:
        first_s = intervals_s[-offsets[0] :][:edges]
        misfit += MATCHING.seed_margin * (first_s < route.empty_deg * np.exp(log_paces[1]))
    blocks = np.pad(misfit, (0, -edges % teeth), constant_values=np.inf).reshape(-1, teeth)
    count = min(MATCHING.seeds, teeth)
    likely = blocks <= blocks.min(axis=1, keepdims=True) + MATCHING.seed_margin
    if np.count_nonzero(likely) > count * len(blocks):
        likely &= blocks <= np.partition(blocks, count - 1, axis=1)[:, count - 1 : count]
    seeds = np.flatnonzero(likely)
    return seeds[(seeds > 0) & (seeds < edges - 1)]


def _follow(route: _Route, starts: np.ndarray, paces: np.ndarray) -> list[_Turn]:
    """A turn from each of the edges ``starts``. One that misses its last tooth goes on for another repeat.

    Each pass searches for one tooth of every turn, and then runs on over the teeth that come on time.
    """
    reached = np.full((len(starts), 2 * route.steps), -1)
    costs, paces, edges = np.zeros(len(starts)), np.maximum(paces, 1e-12), starts.copy()
    steps, places, sound, lost = np.zeros((4, len(starts)), int)
    ends, now = np.full(len(starts), -1), np.arange(len(starts))
    while len(now):
        edge, cost, pace, fault = _search(route, steps[now] + 1, places[now], edges[now], paces[now])
        reached[now, steps[now]] = edge
        sound[now] += (sound[now] == steps[now]) & ~fault
        steps[now] += 1
        costs[now] += cost
        lost[now] += edge < 0

        seen, pace, edge = now[edge >= 0], pace[edge >= 0], edge[edge >= 0]
        count, cost, paces[seen] = _run_on(route, steps[seen], edge, pace)
        ahead = np.arange(count.sum()) - np.repeat(np.cumsum(count) - count, count)
        np.put(
            reached,
            np.repeat(seen * 2 * route.steps + steps[seen], count) + ahead,
            np.repeat(edge + 1, count) + ahead,
        )
        sound[seen] += (sound[seen] == steps[seen]) * count
        steps[seen] += count
        costs[seen] += cost
        edges[seen], places[seen] = edge + count, steps[seen]

        whole = seen[(steps[seen] % route.steps == 0) & (lost[seen] <= 1 + MATCHING.lost_share * steps[seen])]
        ends[whole] = edges[whole]
        going = (ends < 0) & (steps < 2 * route.steps) & (steps - places <= MATCHING.most_lost)
        now = now[(going & (costs < MATCHING.tooth_gain * steps + 3 * MATCHING.lost_cost))[now]]
    rows = zip(*(a.tolist() for a in (starts, ends, costs, paces, sound, places)), reached, strict=True)
    return [_Turn(start, end, cost, pace, row[:place], n) for start, end, cost, pace, n, place, row in rows]


def _run_on(route: _Route, step: np.ndarray, edge: np.ndarray, pace: np.ndarray) -> tuple[np.ndarray, ...]:
    """For turns at ``step`` on ``edge``: how many of the next edges are the next teeth, on time, up to a gap or
    the turn's end; their cost; and the pace after them."""
    room = np.minimum(route.plain_ahead[step % route.steps], len(route.time_s) - 1 - edge)
    ahead = np.arange(room.max(initial=0))
    pitches_deg = route.pitches_deg.take(step[:, None] + np.r_[-1, ahead], mode="wrap")
    paces = np.c_[pace.astype(np.float32), route.intervals_s.take(edge[:, None] + ahead, mode="clip")]
    paces[:, 1:] /= pitches_deg[:, 1:]
    spread = route.spread(pitches_deg[:, 1:], pitches_deg[:, :-1], paces[:, :-1])
    costs = (np.log(paces[:, 1:] / paces[:, :-1]) / spread) ** 2 / 2
    count = np.c_[
        (costs < MATCHING.on_time_cost) & (ahead < room[:, None]), np.zeros(len(edge), bool)
    ].argmin(axis=1)
    count -= (count < room) & (count > 0)  # the last edge before a misfit may be the stray one
    rows = np.arange(len(edge))
    before, last = paces[rows, np.maximum(count - 1, 0)], paces[rows, count]
    pace = before * (last / before) ** _weight(pitches_deg[rows, count])
    return count, (costs * (ahead < count[:, None])).sum(axis=1), pace


def _weight(angle_deg: np.ndarray) -> np.ndarray:
    """How far the pace over a step replaces the one before. A short step measures it poorly."""
    return angle_deg / (angle_deg + 12 * MATCHING.tooth_error_deg)


def _search(
    route: _Route, step: np.ndarray, place: np.ndarray, edge: np.ndarray, pace: np.ndarray
) -> tuple[np.ndarray, ...]:
    """For turns last seen at ``place`` on ``edge``: the edge at ``step`` or -1, its cost, the pace, and any fault."""
    time_s, pitches_deg, last = route.time_s, route.pitches_deg, len(route.time_s) - 1
    angle_deg = route.angle_deg[step] - route.angle_deg[place]
    between = route.tooth[step] - route.tooth[place] - (step - place)
    near = np.searchsorted(time_s, time_s[edge] + angle_deg * pace)
    options = np.minimum([edge + 1 + between, near - 1, near], last)
    change = np.log(np.maximum(time_s[options] - time_s[edge], 1e-12) / (angle_deg * pace))
    spread = route.spread(angle_deg, pitches_deg[place - 1], pace)
    surprise, extra = change / spread, options - edge - 1 - between
    gap = route.tooth[step] - route.tooth[step - 1] > 1
    if gap.any():
        # The speed in a gap lies midway between the speeds on its two sides.
        beyond = route.plain_ahead[step % route.steps].clip(1, 3)
        beyond_s = np.maximum(time_s[np.minimum(options + beyond, last)] - time_s[options], 1e-12)
        after = np.log(beyond_s / (beyond * pitches_deg[step % route.steps] * pace))
        displaced = 0.25 * pitches_deg.min() / angle_deg  # the teeth on both sides may be out of place
        bridged = (change - after / 2) / np.hypot(spread / 3, displaced)
        # An edge that the next one does not bear out is the less likely, by about half a lost tooth.
        borne_out = np.abs(after) < np.minimum(3 * spread, 0.5)
        surprise = np.where(gap, np.where(borne_out, bridged, np.hypot(surprise, 2.2)), surprise)
        intrudes = route.intervals_s.take(edge, mode="clip") < route.empty_deg * pace
        extra = np.where(gap & intrudes & (place == step - 1), np.maximum(extra + 1, 1), extra)
    cost = surprise**2 / 2 + np.where(extra > 0, MATCHING.stray_cost, -MATCHING.runt_cost) * extra
    limit = np.where(gap, MATCHING.stray_cost, MATCHING.lost_cost)  # a slip in a gap shows only a turn later
    cost[(options <= edge) | (surprise**2 / 2 > limit)] = np.inf
    # A stray edge just before a tooth fits nearly as well as the tooth does, but the next tooth tells them apart.
    next_s = pitches_deg[step % route.steps] * pace * np.exp(_weight(angle_deg) * change)
    due_s = time_s[options] + next_s
    near = np.searchsorted(time_s, due_s).clip(1, last)
    miss = np.minimum(np.abs(time_s[near] - due_s), np.abs(time_s[near - 1] - due_s)) / next_s
    best = (
        (cost + np.minimum((miss / spread) ** 2 / 2, MATCHING.stray_cost)).argmin(axis=0),
        np.arange(len(edge)),
    )
    seen = np.isfinite(cost[best])
    return (
        np.where(seen, options[best], -1),
        np.where(seen, cost[best], MATCHING.lost_cost),
        pace * np.exp(_weight(angle_deg) * change[best]),
        ~seen | (extra[best] > 0),
    )


def _best_chains(turns: list[_Turn]) -> list[list[_Turn]]:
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

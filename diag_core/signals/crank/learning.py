"""Learning a wheel's pattern from its signal alone.

The ratio of each interval to the one before it hardly depends on the speed, so its autocorrelation suggests
how many teeth repeat. Each suggestion is decoded with `match_teeth`, and is kept if every one of its teeth
comes in most turns. How many crank degrees the pattern spans is a question for other channels.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diag_core.records.record import Channel
from diag_core.signals.crank.catalog import nearest_grid, production_wheels, wheels_like
from diag_core.signals.crank.grid import on_grid
from diag_core.signals.crank.matching import MatchedTeeth, match_teeth
from diag_core.signals.crank.pattern import LEARNING, Pattern
from diag_core.signals.crank.pulses import CHUNK, edges_between, resolution_s, turned_over
from diag_core.signals.crank.teeth import WIDEST_HOLE, count_edges
from diag_core.signals.crank.tooth_error import cubic
from diag_core.signals.crank.unbroken import count_unbroken
from diag_core.signals.crank.wheel import Wheel, pitch_steps


def learn_pattern(channel: Channel) -> Pattern | None:
    """The pattern of a channel that has a clock, on its better edge, or None if it is no train of pulses.

    A steady tone is such a train too: a caller that may meet one also looks at the signal's shape.
    """
    rising = _on_rising_edges(channel)
    if rising and rising.named and rising.wheel(360).positions and rising.named[0].wheel.repeat_deg == 360:
        return rising
    falling = _on_rising_edges(turned_over(channel))
    found = [p for p in (rising, falling and replace(falling, falling=True)) if p]
    found = [p for p in found if p.share > 0.85 * max(other.share for other in found)]
    found = [p for p in found if not any(other is not p and _is_blemished(other, p) for other in found)]
    if len(found) < 2:
        return found[0] if found else None
    slowest_hz = min(p.repeat_hz for p in found)
    best, other = sorted(
        found,
        key=lambda p: (
            p.has_mark,
            p.is_sure,
            p.repeat_hz < 1.4 * slowest_hz,
            bool(p.named),
            bool(p.wheel(360).positions),
        ),
        reverse=True,
    )
    if (
        not best.has_mark and not best.named
    ):  # an even edge shows that the other's unevenness is in the widths
        best, other = sorted(found, key=lambda p: len(p.pitches) == 1)
    return _against_even_edges(best, other) if len(other.pitches) == 1 < len(best.pitches) else best


def _against_even_edges(coded: Pattern, even: Pattern) -> Pattern:
    """A pattern of tooth widths, with its pitches measured against the even edges and so free of speed ripple."""
    teeth = len(coded.pitches)
    time_s, place = max(coded.stretches, key=lambda stretch: len(stretch[0]))
    even_s, count = max(even.stretches, key=lambda stretch: len(stretch[0]))
    inside = (time_s > even_s[0]) & (time_s < even_s[-1])
    apart = np.diff(cubic(even_s, count, time_s[inside]))
    if len(apart) < teeth or abs(apart[:teeth].sum() - teeth) > 0.3 or coded.wheel(360).positions:
        return coded
    tooth = np.searchsorted(np.cumsum(coded.pitches), (place[inside][:-1] + 1e-6) % 1)
    if len(set(tooth)) < teeth:
        return coded
    pitches = np.array([np.median(apart[tooth == n]) for n in range(teeth)])
    if np.abs(pitch_steps(pitches)).max() < LEARNING.even_step:
        return even
    return replace(coded, pitches=pitches / pitches.sum(), width_coded=True)


def _on_rising_edges(channel: Channel) -> Pattern | None:
    """The pattern that explains most edges, of those found by reading the signal as fine teeth or lone pulses."""
    start, step_s = max((len(channel) - CHUNK) // 2, 0), resolution_s(channel)

    def rises_s(pitch_deg: float, even: bool, level: float = 0.5) -> np.ndarray:
        time_s = edges_between(channel, pitch_deg, start, start + CHUNK, level, even=even).rise_s
        return time_s[max((len(time_s) - LEARNING.most_edges) // 2, 0) :][: LEARNING.most_edges]

    tried: list[int] = []
    found: list[Pattern] = []
    for pitch_deg, even in ((6, True), (360, False), (360, True)):
        if found and (
            even or (found[0].has_mark and found[0].share > 0.9 and found[0].wheel(360).is_regular)
        ):
            break
        time_s = rises_s(pitch_deg, even)
        if len(time_s) not in tried and (pattern := find_pattern(time_s, step_s)):
            found.append(pattern)
        tried.append(len(time_s))
    best = max(
        found,
        key=lambda p: np.log(p.decoded_teeth * p.share**4) + 0.1 * (p is found[0]) + 0.2 * p.is_sure,
        default=None,
    )
    positions = best.wheel(360).positions if best and step_s and best.has_mark else None
    if best and positions and positions - len(best.pitches) > 1 + (positions == 60):
        with_runts = find_pattern(rises_s(6, True, LEARNING.runt_level), step_s)
        if with_runts and with_runts.wheel(360).positions == positions:
            best = max(best, with_runts, key=lambda p: len(p.pitches))
    return best


def find_pattern(time_s: np.ndarray, resolution_s: float) -> Pattern | None:
    """The pattern of some rising edge times, which sampling may have moved by ``resolution_s``."""
    if len(time_s) < 4:
        return None
    found = [p for pitches in _templates(time_s) if (p := _decoded(time_s, pitches, resolution_s))]
    even = _as_even(time_s, resolution_s)
    if not any(p and p.is_sure and p.share > 0.9 for p in (*found, even)):
        # Noise may leave no two turns clean enough to learn from, but a known wheel can still be tried.
        known = (named.wheel for named in production_wheels() if 10 <= len(named.wheel) <= len(time_s) / 2)
        found += [p for w in known if (p := _decoded(time_s, w.pitches_deg / w.repeat_deg, resolution_s))]
    found = [p for p in found if p.share > 0.85 * max(other.share for other in found)]
    found = [p for p in found if p.is_sure or not any(other.named and other.has_mark for other in found)]
    best = max(found, key=lambda p: (p.has_mark, len(p.pitches)), default=None)
    best = next((p for p in found if best and _is_blemished(p, best)), best)
    if best and even and even.share > (1.5 if best.has_mark else 1.05) * best.share:
        return even
    return _counted_instead(time_s, best) or best or even


def _counted_instead(time_s: np.ndarray, best: Pattern | None) -> Pattern | None:
    """A production wheel that the edges follow without a fault, where deep dips in speed have misled the search."""
    found = best.wheel(360) if best else None
    for wheel in (named.wheel for named in production_wheels() if len(named.wheel) >= 10):
        if found and (len(found), found.ends_gap.sum()) == (len(wheel), wheel.ends_gap.sum()):
            continue  # the search found these teeth and gaps, and has measured the gaps' lengths
        counted = count_unbroken(time_s, wheel)
        if counted and (share := float(np.ptp(counted.edge) / len(time_s))) > LEARNING.counted_share:
            stretch = time_s[counted.edge], wheel.angle_of(counted.tooth) / wheel.repeat_deg
            return Pattern(wheel.pitches_deg / wheel.repeat_deg, [stretch], share)
    return None


def _is_blemished(short: Pattern, long: Pattern) -> bool:
    """Whether a long pattern is only a short one with a spike or a runt in some of its turns."""
    if not short.has_mark or len(short.stretches) > len(long.stretches) + 1:
        return False
    times = len(long.pitches) / len(short.pitches)
    if times > 2.5 and long.decoded_teeth < LEARNING.sure_turns * len(long.pitches):
        return True
    positions = long.wheel(360).positions
    if positions is None:
        return times > 1.5 and not times.is_integer() and len(short.pitches) > 4
    return positions > LEARNING.most_positions and any(n.wheel.repeat_deg == 360 for n in short.named)


def _as_even(time_s: np.ndarray, resolution_s: float) -> Pattern | None:
    stretches = []
    for stretch in count_edges(
        time_s, resolution_s, WIDEST_HOLE, min(len(time_s) // 2, 12), coarse=len(time_s) < 2000
    ):
        position, seen_s = stretch.teeth(0, stretch.length)
        if len(position) > max(0.9 * stretch.length, 2):
            stretches.append((seen_s, position.astype(float)))
    share = sum(len(seen_s) for seen_s, _ in stretches) / len(time_s)
    if share < LEARNING.least_share:
        return None
    # Counting passes over stray edges, so noise can be counted too. Real pulses are also steady.
    steps = np.concatenate([np.diff(np.log(np.diff(seen_s) + 2 * resolution_s)) for seen_s, _ in stretches])
    return Pattern(np.ones(1), stretches, share) if np.median(np.abs(steps)) < LEARNING.even_step else None


def _templates(time_s: np.ndarray) -> Iterator[np.ndarray]:
    """The pitches of a few likely patterns, each from the two successive repeats that agree best."""
    steps = np.diff(np.log(np.maximum(np.diff(time_s), 1e-12)))
    lags = np.arange(2, min(LEARNING.most_teeth, len(steps) // 2) + 1)
    clipped = steps.clip(-1.2, 1.2)
    products = np.fft.irfft(np.abs(np.fft.rfft(clipped, 2 * len(steps))) ** 2)[lags]
    energy = np.r_[0, np.cumsum(clipped**2)] + np.arange(len(steps) + 1) * 1e-9
    likeness = 2 * products / (energy[-1] - energy[lags] + energy[len(steps) - lags])
    if not len(lags) or likeness.max() < 0.1:
        return
    shortest = [np.argmax(likeness >= part * likeness.max()) for part in (0.4, 0.7, 0.9)]
    seen = set()
    for lag in dict.fromkeys(lags[[*shortest, *np.argsort(-likeness)[:2]]].tolist()):
        misfit = np.r_[0, np.cumsum((steps[lag:] - steps[:-lag]) ** 2)]
        size = energy[2 * lag :] - energy[: -2 * lag]
        unlike = (misfit[lag:] - misfit[:-lag] + 1e-3) / size
        alike = np.flatnonzero(unlike < 2 * unlike.min() + 0.02)
        first = int(alike[(time_s[alike + 2 * lag] - time_s[alike]).argmin()])  # speed ripple is least there
        mean = steps[first : first + 2 * lag].reshape(2, lag).mean(axis=0)
        pitches = _shortest_repeat(np.exp(np.cumsum(mean - mean.mean())))
        if len(pitches) > 1 and len(pitches) not in seen:
            seen.add(len(pitches))
            yield pitches


def _shortest_repeat(pitches: np.ndarray) -> np.ndarray:
    """The pitches of one sector, as parts of it, where all sectors are copies."""
    steps = pitch_steps(pitches)
    if np.abs(steps).max() < LEARNING.even_step:
        return np.ones(1)
    for teeth in (n for n in range(2, len(steps) + 1) if len(steps) % n == 0):
        sectors = steps.reshape(-1, teeth)
        if np.abs(sectors - sectors.mean(axis=0)).max() < LEARNING.same_step:
            break
    return averaged_sectors(pitches, len(pitches) // teeth)


def averaged_sectors(pitches: np.ndarray, sectors: int) -> np.ndarray:
    mean = pitches.reshape(sectors, -1).mean(axis=0)
    return mean / mean.sum()


def _decoded(time_s: np.ndarray, template: np.ndarray, resolution_s: float) -> Pattern | None:
    """The template's pattern, averaged over the fastest turns, or None unless the signal bears it out."""
    wheel = Wheel(360 * (np.cumsum(template) - template), 360, measured=True)
    matched = [m for m in match_teeth(time_s, wheel, resolution_s) if np.ptp(m.tooth) > 1.5 * len(wheel) + 2]
    seen, cost = sum(len(m.edge) for m in matched), sum(m.cost for m in matched)
    if seen < LEARNING.least_share * len(time_s) or cost > seen:
        return None
    measured = _measured_pitches(time_s, matched, len(wheel))
    if measured is None or len(pitches := _shortest_repeat(measured)) == 1:
        return None
    places = Wheel(np.cumsum(pitches) - pitches, 1.0)
    pattern = Pattern(
        pitches, [(time_s[m.edge], places.angle_of(m.tooth)) for m in matched], seen / len(time_s)
    )
    snapped = on_grid(pitches)
    if (snapped is None or not wheels_like(snapped)) and (known := nearest_grid(pitches)) is not None:
        snapped = known
    if snapped is None or np.abs(pitch_steps(snapped)).max() < LEARNING.even_step:
        return pattern
    old, new = (np.r_[0, np.cumsum(p)] for p in (pitches, snapped))
    moved = [(own_s, np.floor(at) + np.interp(at % 1, old, new)) for own_s, at in pattern.stretches]
    if Wheel.from_pitches(snapped).rig_keys() == {"teeth": 60, "missing": 3}:
        # No such wheel is made: the first tooth after the gap of a 60-2 is often too small to see.
        snapped = Wheel.with_gaps(60, [58, 59]).pitches_deg / 360
    again = match_teeth(time_s, Wheel.from_pitches(snapped, 360 * len(pitches) / len(wheel)), resolution_s)
    fits = sum(np.ptp(m.edge) - m.cost for m in again) > LEARNING.grid_fit * seen - cost
    if not fits:
        return pattern
    # On the grid, sectors that ripple or sampling made differ are the same.
    sector = _shortest_repeat(snapped)
    repeats = len(snapped) // len(sector)
    return replace(pattern, pitches=sector, stretches=[(own_s, at * repeats) for own_s, at in moved])


def _measured_pitches(time_s: np.ndarray, matched: list[MatchedTeeth], teeth: int) -> np.ndarray | None:
    """Each pitch's median over the fastest turns, or None if the turns do not agree on the pattern."""
    pitch_rows, turn_rows = [], []
    for tooth, edge, _ in matched:
        # The time of a whole repeat holds none of the pattern, so it can follow the changing speed.
        tooth_s = np.interp(np.arange(tooth[0], tooth[-1] + 1), tooth, time_s[edge])
        first_s, last_s = tooth_s[:-teeth], tooth_s[teeth:]
        turn_s = np.interp(time_s[edge][1:] + time_s[edge][:-1], first_s + last_s, last_s - first_s)
        sound = (np.diff(tooth) == 1) & (np.diff(edge) == 1)
        turn, within = np.divmod(tooth[:-1][sound] - tooth[0] // teeth * teeth, teeth)
        table = np.full((2, np.ptp(tooth) // teeth + 2, teeth), np.nan)
        table[:, turn, within] = (np.diff(time_s[edge]) / turn_s)[sound], turn_s[sound]
        pitch_rows.append(table[0])
        turn_rows.append(table[1])
    pitches, turn_s = np.concatenate(pitch_rows), np.concatenate(turn_rows)
    turns = sum(np.ptp(m.tooth) for m in matched) / teeth
    if np.isfinite(pitches).sum(axis=0).min() < max(LEARNING.least_share * (turns - 1), 1):
        return None
    known = np.isfinite(pitches)
    turn_s = np.nansum(turn_s, axis=1) / np.maximum(known.sum(axis=1), 1)
    fast = turn_s <= 1.25 * np.quantile(turn_s[turn_s > 0], 0.25)  # speed ripple fades as the speed rises
    weights = known * np.where(fast, 1, 1e-6)[:, None]
    measured = np.exp(np.nansum(weights * np.log(pitches), axis=0) / weights.sum(axis=0))
    due = pitch_steps(measured)
    steps = np.diff(np.log(pitches.ravel()), prepend=np.nan).reshape(-1, teeth)
    miss = (steps - due)[:, np.abs(due) > 0.5 * np.abs(due).max()] / max(np.abs(due).max(), 1e-9)
    faults = sum(np.count_nonzero(np.diff(m.edge) != np.diff(m.tooth)) for m in matched)
    if np.isfinite(miss).sum(axis=0).max(initial=0) < 2 + (faults > 0):
        return None
    # Stray edges may happen to lie a repeat apart, but then they seldom split their pitches alike.
    # Only a faint pattern that is seen many times may be half hidden by speed ripple.
    faint = turns >= LEARNING.sure_turns and np.abs(due).max() < LEARNING.clear_step
    if not faint and np.sqrt(np.nanmean(miss**2)) > LEARNING.scatter * min(turns / LEARNING.sure_turns, 1):
        return None
    return measured

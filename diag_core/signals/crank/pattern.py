"""The pattern that repeats in a train of pulses, as `learning` finds it, and what can be said of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from diag_core.signals.crank.cam import Stretch
from diag_core.signals.crank.catalog import NamedWheel, wheels_like
from diag_core.signals.crank.wheel import Wheel, pitch_steps


@dataclass(frozen=True)
class LearningSettings:
    """A *step* is the log of the ratio of two neighbouring pitches: 0.69 beside one missing tooth."""

    most_teeth: int = 400
    most_positions: int = 100
    """No production wheel has more."""
    most_edges: int = 20_000
    """From the middle of a record, so that the cost does not grow with its length."""
    even_step: float = 0.25
    """Smaller steps are spacing error or speed ripple."""
    clear_step: float = 0.55
    """Larger ones cannot be the speed ripple of an even wheel, even while cranking."""
    same_step: float = 0.15
    """Sectors whose steps differ by less are copies of each other."""
    similar_sectors: float = 0.6
    """Sectors that correlate this well may be copies, with different speed ripple."""
    counted_share: float = 0.8
    """The part of the edges that must follow a production wheel without a fault, for it to overrule the search."""
    least_share: float = 0.5
    """Of the edges that a pattern must explain, and of the turns in which each of its teeth must come."""
    sure_turns: int = 6
    """A pattern that is seen fewer times must come closely alike each time."""
    even_share: float = 0.985
    """Pulses that are lost more often than this allows may be a wheel's gaps."""
    scatter: float = 0.33
    """Of the largest steps from turn to turn, as a part of their size."""
    fewest_turns: tuple[float, ...] = (4.8, 3.3, 2.4)
    """To trust an unknown pattern: among stray edges, with none, and with none on a regular wheel."""
    known_share: float = 0.75
    """Of the edges that a production wheel must explain to be trusted sooner."""
    grid_fit: float = 0.6
    """Teeth are put on a grid if they then decode at least this well, against their measured angles."""
    running_rpm: float = 500.0
    """Above this the engine is not being cranked, and its speed ripple is too small to look like a pattern."""
    runt_level: float = 0.1
    """The part of the swing at which to look again for teeth too small to reach mid-level."""


LEARNING = LearningSettings()


@dataclass(frozen=True, eq=False)
class Pattern:
    """What repeats in a train of pulses."""

    pitches: np.ndarray
    """(tooth,): as parts of one repeat. Even pulses have one tooth."""
    stretches: list[tuple[np.ndarray, np.ndarray]]
    """For each stretch of unbroken decoding: the teeth's times, and their places in repeats."""
    share: float
    """The part of the edges that it explains."""
    falling: bool = False
    """Whether it is read from the falling edges."""
    width_coded: bool = False
    """Whether the other edges are evenly spaced, so that the pattern lies in the teeth's widths."""

    def __str__(self) -> str:
        if len(self.pitches) == 1:
            return f"evenly spaced pulses, {self.repeat_hz:.4g} a second"
        return str(self.wheel(360))

    def wheel(self, repeat_deg: float) -> Wheel:
        return Wheel.from_pitches(self.pitches, repeat_deg)

    @cached_property
    def named(self) -> list[NamedWheel]:
        """The production wheels that have this pattern."""
        if self.width_coded and len(self.pitches) == 24:
            return [NamedWheel("24x (GM)", self.wheel(360))]
        return wheels_like(self.pitches)

    @property
    def has_mark(self) -> bool:
        """Whether the pitches differ by more than speed ripple could make them."""
        return self.width_coded or bool(np.abs(pitch_steps(self.pitches)).max() > LEARNING.clear_step)

    @property
    def is_sure(self) -> bool:
        """Whether it came often and cleanly enough not to be a chance arrangement of lost and stray edges."""
        teeth = len(self.pitches)
        if teeth == 1:
            return self.decoded_teeth + 1 > LEARNING.even_share * sum(np.ptp(at) for _, at in self.stretches)
        turns, clean = self.decoded_teeth / teeth, self.share > LEARNING.even_share and self.sectors == 1
        fine = self.wheel(360).is_regular
        steps = pitch_steps(self.pitches)
        if teeth > 4 and self.has_mark and not self.named and steps @ np.roll(steps, 1) > 0:
            return False  # pitches that change by degrees are mostly speed ripple
        known = self.named and self.share > LEARNING.known_share
        often = turns >= LEARNING.fewest_turns[clean + (clean and fine)]
        return bool(known) or often

    def is_spacing(self, repeats_a_turn: float) -> bool:
        """Whether its unevenness is the wheel's own, given how often it comes in a revolution."""
        return self.has_mark or 60 * self.repeat_hz / repeats_a_turn > LEARNING.running_rpm

    def is_like(self, wheel: Wheel) -> bool:
        """Whether it is that wheel's pattern, give or take speed ripple."""
        if len(self.pitches) % len(wheel):
            return False
        steps, due = pitch_steps(self.pitches), np.resize(pitch_steps(wheel.pitches_deg), len(self.pitches))
        tolerance = LEARNING.even_step if wheel.is_even or wheel.is_regular else LEARNING.clear_step
        return any(np.abs(np.roll(steps, n) - due).max() < tolerance for n in range(len(wheel)))

    @cached_property
    def repeat_hz(self) -> float:
        """Repeats a second: the median over the repeats."""
        rates = []
        for time_s, place in self.stretches:
            step = max(len(place) // len(self.pitches) // 100, 1)  # one pulse alone is timed too coarsely
            whole = np.arange(place[0], place[-1] + 1e-6, step)
            rates.append(np.diff(whole) / np.diff(np.interp(whole, place, time_s)))
        return float(np.median(np.concatenate(rates)))

    @cached_property
    def sectors(self) -> int:
        """Into how many similar, though not equal, sectors the pattern divides. Usually 1."""
        steps, teeth = pitch_steps(self.pitches), len(self.pitches)
        # If one repeat were a whole cycle, the engine might be cranking, and ripple would blur the likeness.
        least = LEARNING.similar_sectors / (2 if 120 * self.repeat_hz < LEARNING.running_rpm else 1)
        for sectors in (2, 3, 4):
            for shift in {teeth // sectors, -(-teeth // sectors)} if teeth >= 2 * sectors else ():
                if steps @ np.roll(steps, shift) > (least if sectors == 2 else LEARNING.similar_sectors) * (
                    steps @ steps
                ):
                    return sectors
        return 1

    def places_at(self, time_s: np.ndarray) -> list[Stretch]:
        """Where, in repeats, some rising times fall in each stretch."""
        return [
            (np.interp(time_s[(time_s > own_s[0]) & (time_s < own_s[-1])], own_s, place), place[0], place[-1])
            for own_s, place in self.stretches
        ]

    @property
    def decoded_teeth(self) -> int:
        return sum(len(time_s) for time_s, _ in self.stretches)

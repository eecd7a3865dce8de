"""Which multiple of a speed path is the working cycle, and how many cylinders fire in it.

An engine puts a line at every multiple of its cycle rate, and the strongest at multiples of its firing rate.
The cycle is the shortest one that explains the lines. Two things can mislead: cylinders that sound so alike
that only the firing lines are heard, and faint lines between the orders from a belt or a governor. So each
reading is given log odds, and the caller can see when two are close.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from diag_core.engine import Engine
from diag_core.signals.arrays import robust_sd
from diag_core.signals.streams import moving_mean
from diag_core.signals.tacholess.harmonics import PADDING, OrderSpectrum

FRACTIONS = np.unique(np.outer(np.arange(1, 13), 1 / np.array([1, 2, 3, 4, 5, 6, 8])).round(9))
"""The multiples of a path at which the strongest series of lines may lie."""


@dataclass(frozen=True)
class CycleSettings:
    """The weight of each kind of evidence, in log odds. A *share* is one series' level over another's."""

    count_odds: dict[int, float] = field(
        default_factory=lambda: {4: 0, 3: -0.7, 6: -0.7, 1: -1, 8: -1.3, 5: -1.7, 2: -2, 12: -2.5, 10: -3}
    )
    """How common each number of cylinders is, against four."""
    hint_odds: float = 2.5
    """For the number that the rig gives, which is usually right."""
    idle_rpm: tuple[float, ...] = (1100.0, 850.0, 700.0, 600.0)
    """A low idle for one, two, three and more cylinders. Fewer cylinders must turn faster to run evenly."""
    fast_rpm: dict[int, float] = field(default_factory=lambda: {4: 3700.0, 2: 9000.0})
    """By strokes. Few are recorded at a higher steady speed than a two-pole generator's, or a chainsaw's."""
    slow_odds: float = 16.0
    """Against a speed below a low idle, for each factor of e."""
    fast_odds: float = 6.0
    """The same for a speed above ``fast_rpm``."""
    lines: int = 48
    """Of a series, that are looked at."""
    line_sigmas: tuple[float, float] = (2.5, 5.0)
    """By which a finer series of lines stands out, all together, where it may be there and where it surely is."""
    faint_share: tuple[float, float] = (0.2, 0.35)
    """Lines halfway between others may come from alternating cycles up to the first, and not from the second."""
    left_out_odds: tuple[float, float] = (0.25, 2.0)
    """Against leaving out even a faint series: halfway between the orders, where cycles may alternate, or elsewhere."""
    unexplained_odds: float = 20.0
    """Against a cycle that leaves a series of lines out, for each unit of its share beyond a faint one."""
    missing_odds: tuple[float, float] = (0.3, 1.5)
    """Against a cycle whose own lines are missing, where few and where many other lines are clear."""
    impossible_odds: float = 10.0
    """Against a cycle whose lines are missing although its cylinders cannot sound alike."""
    weak_firing_odds: float = 2.0
    """Against taking the first line for the firing rate where it is much weaker than the next ones."""
    firing_sigmas: float = 2.0
    """How far the firing lines of the best of several counts stand above the others by chance."""
    firing_odds: tuple[float, float] = (-1.5, 3.0)
    """The least and the most that the firing lines count for."""
    count_weight: float = 1.25
    """Added to the firing lines' weight between counts at one speed, so that clear ones overrule a rig."""
    lopsided_share: float = 0.3
    """Unequal cylinders raise whole and half orders alike, to within this share of the firing lines."""
    lopsided_odds: float = 15.0
    """For each unit of share beyond that."""
    clear_margin: float = 1.0
    """A reading that leads another speed by less than this is in doubt."""
    guess_margin: float = 1.7
    """The same where no count is heard or given, and the other speed takes the lines for firing lines."""


CYCLE = CycleSettings()


@dataclass(frozen=True)
class CycleReading:
    """One way to read the lines."""

    multiple: float
    """Cycles for each turn of the path."""
    cylinders: int
    log_odds: float
    cylinders_heard: bool
    """Whether the lines show the count, which otherwise is the rig's or the commonest."""
    alike: bool
    """Whether only the firing lines are heard, so that the speed rests on the count."""


@dataclass(frozen=True, eq=False)
class _Lines:
    """The order spectrum of all sensors together, in natural log of power."""

    order: np.ndarray
    prominence: np.ndarray
    """Over the nearest surroundings, which tells whether a line is there."""
    level: np.ndarray
    """Over a wide floor, which tells which lines are stronger. A strong line raises its own surroundings."""

    def at(self, values: np.ndarray, spacing: float, count: int = CYCLE.lines) -> np.ndarray:
        return np.interp(np.arange(spacing, self.order[-1], spacing)[:count], self.order, values)

    def resolves(self, spacing: float) -> bool:
        return 3 * PADDING * self.order[1] <= spacing < self.order[-1] / 3

    def strongest_spacing(self) -> float:
        """The spacing of the comb that best matches the lines: of the cycle, the crank or the firing."""
        excess = self.prominence - np.median(self.prominence)
        weight = _low_order_weight(self.order / 2)

        def match(spacing: float) -> float:
            heights, weights = (self.at(values, spacing, len(values)) for values in (excess, weight))
            return heights @ weights / np.linalg.norm(weights)

        return float(max(filter(self.resolves, FRACTIONS), key=match, default=1.0))

    def between(self, spacing: float, parts: int) -> tuple[float, float]:
        """The share of the lines that dividing ``spacing`` into ``parts`` adds, and from 0 to 1 how sure they are.

        The spectrum is folded at ``spacing``, so that they are judged against every other offset from the strong
        lines. A chance ripple of speed or loudness puts the same sidebands on all of those.
        """
        periods = min(max(CYCLE.lines // parts, 10), int(self.order[-1] / spacing))
        if not self.resolves(spacing / parts) or periods < 2:
            return 0.0, 0.0
        new = np.flatnonzero(np.gcd(np.arange(parts), parts) == 1) / parts
        grids = (new, np.linspace(0.06, 0.94, 200), np.ones(1))
        found, anywhere, old = (
            np.interp((np.arange(periods)[:, None] + offsets) * spacing, self.order, self.prominence)
            for offsets in grids
        )
        share = (found.mean() - np.median(anywhere)) / max(old.mean() - np.median(anywhere), 1e-3)
        most = np.median(anywhere) + 4 * _spread(anywhere)  # so that a belt's one strong line is no series
        found, anywhere = (np.minimum(heights, most).mean(axis=0) for heights in (found, anywhere))
        sigmas = (found.mean() - np.median(anywhere)) / _spread(anywhere) * np.sqrt(max(len(new) / 2, 1))
        return float(share), float(np.interp(sigmas, CYCLE.line_sigmas, (0, 1)))


def _spread(values: np.ndarray) -> float:
    """A standard deviation that outliers do not raise, from the median absolute deviation."""
    return robust_sd(values - np.median(values)) + 1e-3


def read_cycle(
    spectra: Sequence[OrderSpectrum], path_rpm: tuple[float, float], engine: Engine | None
) -> list[CycleReading]:
    """The likeliest reading at each speed that could explain the lines, the best first.

    Parameters
    ----------
    spectra : sequence of OrderSpectrum
        One for each sensor, along the same path.
    path_rpm : (float, float)
        The low and the usual speed of the path, if one of its turns is one cycle.
    engine : Engine or None
        Its number of cylinders is a hint. Its ``rpm_range`` is not looked at.
    """
    lines = _pooled(spectra)
    spacing = lines.strongest_spacing()
    count_odds = CYCLE.count_odds | ({engine.cylinders: CYCLE.hint_odds} if engine else {})
    uneven = engine.cylinders if engine and _fires_unevenly(engine) else None
    divisions = sorted({n for count in count_odds for n in range(1, count + 1) if count % n == 0})
    finer = {parts: lines.between(spacing, parts) if parts > 1 else (1.0, 1.0) for parts in divisions}
    strong = lines.at(lines.prominence, spacing)
    missing = np.interp(np.sum(strong > 0.7), (8, 24), CYCLE.missing_odds)
    weak_first = np.interp(strong[0] / max(strong[:8].max(), 0.1), (0.5, 0.75), (CYCLE.weak_firing_odds, 0))

    def if_heard(parts: int, count: int) -> tuple[float, float]:
        """The evidence of the firing lines, and all other, if the lines of a cycle of ``parts`` are there."""
        if count == uneven:
            return 0, 0
        level = lines.at(lines.level, spacing / parts, max(CYCLE.lines, 6 * parts))
        if count == 1:  # one firing a cycle would not leave every second line far stronger
            return -max(_firing_evidence(level, 2, most_for_two=2), 0), 0
        faint = np.interp(finer[2][0], CYCLE.faint_share, (missing, 0)) if parts == 2 else 0
        return _firing_evidence(level, count), -faint - _lopsided_odds(level, count)

    def if_missing(parts: int, count: int) -> tuple[float, float]:
        """The same if they are not, which needs cylinders that sound alike."""
        if count == uneven or count % parts:
            return 0, -CYCLE.impossible_odds
        half_missing = 2 * max(missing, 1)
        if parts == count:
            some = max((finer[n][1] for n in divisions[1:] if parts % n == 0 and n < parts), default=0)
            return 0, -max(missing, some * half_missing) - weak_first * (count > 2)
        firing = _firing_evidence(lines.at(lines.level, spacing), count // parts, most_for_two=1)
        return firing, -half_missing * (1 if parts == 2 else 1.5)

    fast_rpm = CYCLE.fast_rpm[engine.strokes if engine else 4]
    readings = []
    for parts in divisions:
        low_rpm, usual_rpm = np.multiply(path_rpm, spacing / parts)
        # What is left out is judged against the faintest series that this cycle does explain.
        faintest = np.interp(finer[parts][1], (0, 1), (1, max(finer[parts][0], CYCLE.faint_share[0])))
        left_out = sum(
            sure * _unexplained_odds(share / (faintest if n % parts == 0 else 1), n)
            for n, (share, sure) in finer.items()
            if parts % n
        )
        sure, most = finer[parts][1], CYCLE.firing_odds[1]
        options = []
        for count, odds in count_odds.items():
            cases = [
                (weight, *judge(parts, count))
                for weight, judge in ((sure, if_heard), (1 - sure, if_missing))
                if weight
            ]
            firing = sum(weight * firing for weight, firing, _ in cases)
            counted = sum(weight * min(firing, most * np.tanh(firing / most)) for weight, firing, _ in cases)
            odds += _speed_odds(low_rpm, usual_rpm / fast_rpm, count) + sum(
                weight * rest for weight, _, rest in cases
            )
            alike = parts == count > 1 and sure < 0.5
            reading = CycleReading(
                spacing / parts, count, float(odds + counted - left_out), firing > 1, alike
            )
            options.append(
                (odds + firing + CYCLE.count_weight * max(firing, 0), reading)
            )  # for the count, clearer firing lines always win
        clearest = max(options, key=lambda option: option[0])[1]
        likeliest = max((reading for _, reading in options), key=lambda reading: reading.log_odds)
        readings.append(
            replace(clearest, log_odds=likeliest.log_odds) if clearest.cylinders_heard else likeliest
        )
    return sorted(readings, key=lambda reading: -reading.log_odds)


def _pooled(spectra: Sequence[OrderSpectrum]) -> _Lines:
    """The waveform and the mean envelope of every sensor, weighted alike."""
    order = spectra[0].order

    def pool(spectrum: OrderSpectrum, level: np.ndarray) -> np.ndarray:
        rows = np.logaddexp(level, 0) - np.log(2)  # so that the deep troughs of noise do not count
        both = (rows[0] + rows[min(1, len(rows) - 1) :].mean(axis=0)) / 2
        return np.interp(order, spectrum.order, both, right=0)

    def wide(spectrum: OrderSpectrum) -> np.ndarray:
        return spectrum.level + spectrum.floor - moving_mean(spectrum.floor, int(8 / spectrum.order[1]))

    near = np.mean([pool(spectrum, spectrum.level) for spectrum in spectra], axis=0)
    reach = 5 * PADDING // 2  # just outside a line's own width
    around = np.pad(np.maximum(near, 0), reach, mode="edge")
    level = np.mean([pool(spectrum, wide(spectrum)) for spectrum in spectra], axis=0)
    return _Lines(order, near - np.minimum(around[: -2 * reach], around[2 * reach :]), np.maximum(level, 0))


def _unexplained_odds(share: float, parts: int) -> float:
    """Against a cycle that leaves out the lines which dividing the strongest spacing into ``parts`` adds."""
    return CYCLE.left_out_odds[parts > 2] + CYCLE.unexplained_odds * max(share - CYCLE.faint_share[0], 0)


def _firing_evidence(level: np.ndarray, every: int, most_for_two: float = 0) -> float:
    """The log odds that ``every`` so many of the lines at ``level`` is a firing line, against no pattern.

    In any engine the even lines stand above the odd ones, so that counts for no more than ``most_for_two``.
    """
    order = np.arange(1, len(level) + 1)
    if every == 1 or len(level) < 2 * every + 2:
        return 0.0
    weight = _low_order_weight(order)
    known = np.column_stack([np.vander(np.sqrt(order), 3), *([order % 2 == 0] if every > 2 else [])])
    known *= weight[:, None]
    both = np.column_stack([level, (order % every == 0) * weight]) * weight[:, None]
    rest, pattern = (both - known @ np.linalg.lstsq(known, both)[0]).T
    sigmas = pattern @ rest / (np.linalg.norm(pattern) * rest.std() + 1e-9)
    return float(
        np.clip(sigmas - CYCLE.firing_sigmas, CYCLE.firing_odds[0], most_for_two if every == 2 else np.inf)
    )


def _lopsided_odds(level: np.ndarray, cylinders: int) -> float:
    """Against a count for which the whole orders between the firing lines are far above the half orders."""
    order = np.arange(1, len(level) + 1)
    if cylinders <= 2 or len(level) < cylinders:
        return 0.0
    firing, even = order % cylinders == 0, order % 2 == 0
    fired, whole, half = (
        np.average(level[chosen], weights=_low_order_weight(order[chosen]))
        for chosen in (firing, ~firing & even, ~firing & ~even)
    )
    return CYCLE.lopsided_odds * max((whole - half) / max(fired, whole, 0.1) - CYCLE.lopsided_share, 0)


def _low_order_weight(order: np.ndarray) -> np.ndarray:
    """High orders come from single impacts, and say less about the firing."""
    return 1 / np.sqrt(np.maximum(order / 8, 1))


def _speed_odds(low_rpm: float, of_fast: float, cylinders: int) -> float:
    idle_rpm = CYCLE.idle_rpm[min(cylinders, len(CYCLE.idle_rpm)) - 1]
    slow, fast = max(np.log(idle_rpm / low_rpm), 0), max(np.log(of_fast), 0)
    return float(-8 * np.arcsinh(CYCLE.slow_odds / 8 * slow**1.3) - CYCLE.fast_odds * fast)


def _fires_unevenly(engine: Engine) -> bool:
    angles_deg = engine.firing_angles_deg
    return angles_deg is not None and not np.allclose(
        np.diff(angles_deg), engine.cycle_deg / engine.cylinders
    )

"""Relative compression: how hard each cylinder resists the starter, from crank speed or the starter's current.

The air in a cylinder takes energy from the crank on the way up to TDC and returns it on the way down. So each
compression leaves a dip in the square of the speed, and a hump in the current, in proportion to its pressure.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.records.record import Record
from diag_core.signals.alignment import align
from diag_core.signals.crank import Wheel
from diag_core.signals.crank.catalog import wheels_like
from diag_core.signals.crank.decoding import spec_of
from diag_core.signals.cycles import Cycles
from diag_core.signals.instantaneous_speed import (
    Cylinder,
    dip_deg,
    fires_evenly,
    firing_sequence,
    is_measured,
    letters,
    tooth_pitch_deg,
)
from diag_core.signals.misfires import wheel_bias
from diag_core.signals.starter_current import (
    RECORD_LONGER,
    follow_strokes,
    longest_run,
    starter_currents,
    stroke_line,
)
from diag_core.signals.steady_stretches import CRANKING_RPM

if TYPE_CHECKING:
    import pandas as pd

LIMIT_PCT = 14.0
"""A cylinder is low this far below the median of the others. Workshop manuals allow 10 to 15%."""
CLEAR_ERRORS = 3.0
LEAST_MEDIAN = 0.45
"""Of the best cylinder. Half of the cylinders may have no compression at all, and no more."""
MOST_UNEVEN_TEETH = 25
"""No production wheel has more teeth that stand on no grid."""
FEWEST_CYCLES = 2
BUILT_CYLINDERS = (2, 3, 4, 5, 6, 8, 10, 12)
USUAL_CYLINDERS = (4, 6, 8, 12)
FAST_CRANKING_RPM = 320.0
POINTS = 48
"""From one compression to the next."""
STEADY_BAND = 0.08
"""Cranking is steady while a cycle's mean speed stays within this part of the usual one."""
LEAST_RIPPLE = 0.02
"""The firing order's amplitude in a four, as a part of the speed. The pistons' inertia alone gives half of it."""
WHEEL_ERROR_DEG = 0.5
"""From one tooth to another, on a stamped wheel that is mounted off centre."""
DIP_BEFORE_TDC = 0.1
"""In strokes. The starter pushes harder as it slows, so the speed is lowest a little before TDC."""
STARTER_LAG_DEG = 90.0
"""The angle in which a typical starter makes up for most of a change in speed."""


@dataclass(frozen=True, eq=False)
class RelativeCompression:
    """Each cylinder's compression beside the best one's, from `relative_compression`."""

    cylinders: tuple[Cylinder, ...]
    """In firing order."""
    percent: np.ndarray
    """(cylinder,): 100 for the best."""
    error_pct: np.ndarray
    """(cylinder,): the standard error, from the scatter between cycles."""
    source: Literal["speed", "current"]
    cycles: int
    rpm: float
    time_s: np.ndarray
    trace: np.ndarray
    """(point,): the speed in rpm, or the current, over the cranking that was used."""
    stroke_s: np.ndarray
    stroke_place: np.ndarray
    """(stroke,): the time of each compression, and its place in `cylinders`."""
    counted: bool = False
    """Whether the number of cylinders comes from the signal, and not from the rig."""

    def __repr__(self) -> str:
        each = ", ".join(f"{n}: {pct:.0f}%" for n, pct in zip(self.cylinders, self.percent, strict=True))
        return f"<RelativeCompression from the {self.source}: {each}>"

    @property
    def shortfall_pct(self) -> np.ndarray:
        """(cylinder,): how far each lies below the median of the others."""
        others = [np.median(np.delete(self.percent, place)) for place in range(len(self.percent))]
        return 100 * (1 - self.percent / np.maximum(others, 1))

    @property
    def low(self) -> np.ndarray:
        """(cylinder,): which are clearly low. A leak disturbs its neighbours by up to a third of its own size."""
        shortfall = self.shortfall_pct
        return shortfall > np.maximum(CLEAR_ERRORS * self.error_pct, max(LIMIT_PCT, shortfall.max() / 2))

    def to_frame(self) -> "pd.DataFrame":
        """A table of `percent`, `error_pct` and `low`, indexed by ``cylinder`` in firing order."""
        import pandas as pd

        columns = {"percent": self.percent, "error_pct": self.error_pct, "low": self.low}
        return pd.DataFrame(columns, pd.Index(self.cylinders, name="cylinder"))


def relative_compression(source: Record | Cycles) -> RelativeCompression:
    """Compare the cylinders' compression while the engine cranks without firing.

    Parameters
    ----------
    source : Record or Cycles
        At least two cycles of steady cranking, with a crank wheel or a starter's current. The wheel is used if
        it can be. Where TDC is not known, the cylinders are called A, B, C… in firing order.

    Returns
    -------
    RelativeCompression
        Each cylinder's ``percent`` of the best, and whether it is ``low``.

    Raises
    ------
    CrankscopeError
        If the record holds too little cranking, or no cylinder compresses.

    Examples
    --------
    >>> import crankscope as cs
    >>> leak = cs.Faults(compression_loss=0.25, compression_cylinder=3)
    >>> cranking = cs.Scenario(starter=True, rpm=200, seconds=4, channels=("wheel", "cam"), faults=leak)
    >>> cs.relative_compression(cs.simulate(cranking).record).to_frame().query("low").index.tolist()
    [3]
    """
    record = source.record if isinstance(source, Cycles) else source
    with about(record.name):
        if record.rig and (record.engine.cylinders == 1 or not fires_evenly(record.engine)):
            raise MissingSettingError(
                "relative compression compares cylinders that fire at even intervals", "Use a pressure gauge"
            )
        cycles = None
        try:
            cycles = source if isinstance(source, Cycles) else align(source)
            if not record.rig:
                require_plain_wheel(cycles)
            return _from_speed(cycles)
        except CrankscopeError:
            if not (found := _from_current(record, cycles)):
                raise
            return found


def require_plain_wheel(cycles: Cycles) -> None:
    """Refuse a wheel that was learned from cranking, if dips in speed may have been taken for its spacing."""
    for channel in cycles.record.with_role("crank") if cycles.rpm.max() < CRANKING_RPM else ():
        wheel = Wheel.of(spec_of(channel))
        known = [named.wheel for named in wheels_like(wheel.pitches_deg)]
        if wheel.positions:
            doubtful = wheel.ends_gap.sum() > 1 and not known
        else:
            doubtful = len(wheel) > MOST_UNEVEN_TEETH or any(one.is_regular for one in known)
        if doubtful:
            raise CrankscopeError(
                f"'{channel.key}' seems to have {wheel}, which cannot be told from the dips in its speed",
                "Give the wheel's teeth in a rig file",
            )


def _from_speed(cycles: Cycles) -> RelativeCompression:
    track, engine = cycles.track, cycles.engine
    first_deg, last_deg = _steady_cranking_deg(cycles)
    pitch_deg = tooth_pitch_deg(cycles, in_step=2)

    def speed_rpm(angle_deg: np.ndarray) -> np.ndarray:
        half_deg = (angle_deg[1] - angle_deg[0]) / 2
        return half_deg / 3 / (track.time_at(angle_deg + half_deg) - track.time_at(angle_deg - half_deg))

    whole = int((last_deg - first_deg - 2) // engine.cycle_deg)
    angle_deg = first_deg + 1 + np.arange(whole * engine.cycle_deg)
    rpm = speed_rpm(angle_deg)
    lines = np.abs(np.fft.rfft(rpm))[::whole][
        : min(BUILT_CYLINDERS[-1], int(engine.cycle_deg / pitch_deg / 2)) + 1
    ]
    ripple = 2 * np.r_[0, lines[1:], np.zeros(engine.cylinders)] / rpm.sum()
    count = stroke_line(ripple)
    if ripple[engine.cylinders] > 0.5 * ripple[count] or count not in BUILT_CYLINDERS:
        count = engine.cylinders
    _require_compression("speed dips", ripple[count], count)

    interval_deg = engine.cycle_deg / count
    zero_deg = dip_deg(angle_deg, rpm, interval_deg)
    angle_deg = np.arange(first_deg + 4, last_deg - 4, interval_deg / POINTS)
    rpm = speed_rpm(angle_deg)
    number, depth = _dip_depths((angle_deg - zero_deg) / interval_deg, rpm**2)
    # An error in the teeth's angles changes the speed over half a stroke, which is what a dip is measured by.
    wheel_error = 2 * WHEEL_ERROR_DEG / (interval_deg / 2) / ripple[count]
    stroke_s = track.time_at(zero_deg + number * interval_deg)
    percent, error_pct = _compare(number, depth, count, engine.strokes, wheel_error)
    found = RelativeCompression(
        letters(count), percent, error_pct, "speed", len(number) // count, float(1 / np.mean(1 / rpm)),
        track.time_at(angle_deg), rpm, stroke_s, number % count, count != engine.cylinders,
    )  # fmt: skip
    return _numbered(found, cycles)


def _steady_cranking_deg(cycles: Cycles) -> tuple[float, float]:
    """The longest span of the track in which the engine turns steadily on its starter."""
    track, cycle_deg = cycles.track, cycles.engine.cycle_deg
    if not (track.clocked and cycles.rpm.min() < CRANKING_RPM):
        raise MissingSettingError("the engine is not cranking", RECORD_LONGER)
    start_deg = np.arange(track.angle_deg[0], track.angle_deg[-1] - cycle_deg + 1, cycle_deg / 24)
    rpm = cycle_deg / 6 / (track.time_at(start_deg + cycle_deg) - track.time_at(start_deg))
    steady = is_measured(cycles, start_deg, start_deg + cycle_deg) & (rpm < CRANKING_RPM)
    if steady.any():
        steady &= np.abs(rpm / np.median(rpm[steady]) - 1) < STEADY_BAND
    start_deg = start_deg[longest_run(steady)]
    if not len(start_deg) or np.ptp(start_deg) < (FEWEST_CYCLES - 0.9) * cycle_deg:
        raise _too_short()
    return float(start_deg[0]), float(start_deg[-1] + cycle_deg)


def _require_compression(what: str, ripple: float, count: int) -> None:
    """Refuse a ripple that is too small for any compression. More cylinders overlap more, and so ripple less."""
    if ripple < LEAST_RIPPLE * min(4 / count, 1) ** 1.6:
        raise CrankscopeError(
            f"the {what} by only {ripple:.1%} at each stroke, so no cylinder shows any compression",
            "Crank with the plugs or injectors fitted. If they are, check the rig and the cam's drive",
        )


def _too_short() -> CrankscopeError:
    return MissingSettingError(
        f"the engine cranks steadily for fewer than {FEWEST_CYCLES} cycles", RECORD_LONGER
    )


def _from_current(record: Record, cycles: Cycles | None) -> RelativeCompression | None:
    """None if the record has no current."""
    if not (currents := starter_currents(record)):
        return None
    time_s, strokes, current = follow_strokes(currents[0])
    number, depth = _dip_depths(strokes, -current)
    stroke_hz = np.ptp(strokes) / np.ptp(time_s)
    engine = record.engine if record.rig else Engine(cylinders=_count(depth, stroke_hz))
    count = engine.cylinders
    _require_compression("current rises", depth.mean() / np.abs(current).mean(), count)
    percent, error_pct = _compare(number, depth, count, engine.strokes, 0.0)
    rpm = stroke_hz * engine.cycle_deg / count / 6
    found = RelativeCompression(
        letters(count), percent, error_pct, "current", len(number) // count, float(rpm),
        time_s, current, np.interp(number, strokes, time_s), number % count, not record.rig,
    )  # fmt: skip
    return _numbered(found, cycles) if cycles else found


def _count(depth: np.ndarray, stroke_hz: float) -> int:
    """The cylinders of a four-stroke: after how many strokes the dips repeat, by the Bayesian information criterion.

    If the dips are all alike, it is the first usual number that gives a cranking speed.
    """
    stroke = np.arange(len(depth))

    def criterion(count: int) -> float:
        means = np.bincount(stroke % count, depth) / np.bincount(stroke % count)
        variance = np.sum((depth - means[stroke % count]) ** 2) / (len(depth) - count)
        return len(depth) * np.log(variance + (0.01 * depth.mean()) ** 2) + count * np.log(len(depth))

    fewest = 120 * stroke_hz / FAST_CRANKING_RPM
    possible = [n for n in BUILT_CYLINDERS if max(fewest, 3) <= n <= len(depth) / FEWEST_CYCLES]
    best = min([1, *possible], key=criterion)
    return best if best > 1 else next((n for n in USUAL_CYLINDERS if n >= fewest), USUAL_CYLINDERS[-1])


def _dip_depths(strokes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The whole numbers in ``strokes`` that have a stroke on either side, and the dip of ``values`` at each.

    A dip is the amplitude at the strokes' own rate in a Hann window, to which a level or a slope adds nothing.
    """
    number = np.arange(np.ceil(strokes[0] + 0.9), np.floor(strokes[-1] - 0.9) + 1).astype(int)
    offset = np.linspace(-1, 1, 2 * POINTS + 1)
    weight = -np.cos(2 * np.pi * offset) * (1 + np.cos(np.pi * offset)) / POINTS
    return number, np.interp(number[:, None] + offset, strokes, values) @ weight


def _compare(
    number: np.ndarray, depth: np.ndarray, count: int, strokes: int, wheel_error: float
) -> tuple[np.ndarray, np.ndarray]:
    """(cylinder,) twice: each one's compression as a percentage of the best, and its standard error."""
    if len(depth) < FEWEST_CYCLES * count:
        raise _too_short()
    place = number % count
    usual = np.array([np.median(depth[place == n]) for n in range(count)])
    scatter = np.sqrt(np.sum((depth - usual[place]) ** 2) / (len(depth) - count)) / usual.mean()
    usual /= usual.mean()
    if count % 2 == 0:  # otherwise no two strokes share their teeth, and the wheel's errors mostly cancel
        usual -= wheel_bias(usual, wheel_error, strokes)
    unmixing = np.linalg.inv(_overlap(count, 180.0 * strokes))
    compression = np.maximum(unmixing @ usual, 0)
    if np.median(compression) < LEAST_MEDIAN * compression.max() and count > 2:
        raise CrankscopeError(
            f"the strokes are too irregular to be the compressions of {count} cylinders",
            "Check the rig's cylinders and wheel. If they are right, most cylinders are low: use a gauge",
        )
    error = scatter * np.linalg.norm(unmixing, axis=1) / np.sqrt(np.bincount(place))
    return 100 * compression / compression.max(), 100 * error / compression.max()


def _overlap(count: int, cycle_deg: float) -> np.ndarray:
    """(dip, cylinder): each cylinder's share in each dip, since one compresses while the one before expands.

    It is worked out for a typical engine, with a compression ratio of 10, on a typical starter.
    """
    angle_deg = np.arange(count * POINTS) * cycle_deg / (count * POINTS)
    crank = np.radians(np.minimum(np.minimum(angle_deg, cycle_deg - angle_deg), 180))
    volume = (1 + 9 * (1 - np.cos(crank) + 0.15 * np.sin(crank) ** 2) / 2) / 10
    stored = volume**-0.3 / 0.3 + volume
    per_deg = 2j * np.pi * np.fft.rfftfreq(len(angle_deg), angle_deg[1])
    energy = np.fft.irfft(-np.fft.rfft(stored) * per_deg / (per_deg + 1 / STARTER_LAG_DEG))
    stroke = (np.arange(4 * len(energy)) - dip_deg(np.arange(len(energy)), energy, POINTS)) / POINTS
    number, depth = _dip_depths(stroke, np.tile(energy, 4))
    share = depth[number >= count][:count]
    share = np.roll(share, -share.argmax()) / share.sum()
    return np.array([np.roll(share, n) for n in range(count)]).T


def _numbered(found: RelativeCompression, cycles: Cycles) -> RelativeCompression:
    """``found`` with the cylinders' numbers, if TDC is known and the dips lie near it."""
    engine, count = cycles.engine, len(found.cylinders)
    if found.counted or not (cycles.absolute and engine.firing_known):
        return found
    after = (cycles.track.angle_at(found.stroke_s) - engine.tdc_deg) * count / engine.cycle_deg
    tracked = (found.stroke_s > cycles.track.time_s[0]) & (found.stroke_s < cycles.track.time_s[-1])
    phasor = np.exp(2j * np.pi * (after + DIP_BEFORE_TDC - found.stroke_place) / count) @ tracked
    phasor /= max(tracked.sum(), 1)
    turned = np.angle(phasor) * count / (2 * np.pi)
    if abs(phasor) < 0.9 or abs(turned - round(turned)) > 0.35:
        return found
    return replace(
        found,
        cylinders=firing_sequence(engine),
        percent=np.roll(found.percent, round(turned)),
        error_pct=np.roll(found.error_pct, round(turned)),
        stroke_place=(found.stroke_place + round(turned)) % count,
    )

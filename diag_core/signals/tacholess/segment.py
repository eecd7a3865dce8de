"""Following an engine through one segment of signal that fits in memory.

`speed_path` finds a speed path, `surge` mends it where an idle surges, `engine_detection` checks that it
is an engine's, `cycle_finding` finds which multiple of it is the cycle rate, and `phase_lock` makes it an angle.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError, NoEngineError
from diag_core.records.record import Channel
from diag_core.signals.arrays import true_runs
from diag_core.signals.hum import mains_frequency_hz
from diag_core.signals.speed_estimation import DEFAULT_RPM, cycle_range_hz
from diag_core.signals.streams import Streams, moving_mean, whitened_streams
from diag_core.signals.tacholess import engine_detection, phase_lock
from diag_core.signals.tacholess.cycle_finding import CYCLE, CycleReading, read_cycle
from diag_core.signals.tacholess.echo_delay import ECHO, advanced, echo_delay_s
from diag_core.signals.tacholess.engine_detection import FEWEST_CYCLES
from diag_core.signals.tacholess.engine_timbre import check_timbre, measure_timbre, without_voices
from diag_core.signals.tacholess.harmonics import OrderSpectrum, order_spectrum
from diag_core.signals.tacholess.speed_path import SpeedPath, find_speed_path
from diag_core.signals.tacholess.surge import follow_surge, refit_surge

COMMONEST_ENGINE = Engine(cylinders=4)

OtherSensors = Callable[[float, float], Iterable[tuple[float, Streams]]]
"""From a start and a stop in a segment's time, each other sensor's streams there and when they start."""


@dataclass(frozen=True)
class SegmentSettings:
    """How a segment is searched."""

    range_margin: float = 1.1
    """How far beyond ``rpm_range`` the search goes, since that range is nominal."""
    first_rpm: tuple[float, float] = (480.0, 7500.0)
    """Searched first where the rig gives no range. An engine outside these is found by a multiple or a fraction."""
    steady_per_s: float = 0.06
    """The relative change of speed below which it counts as holding."""
    others_s: float = 6.0
    """Of each other sensor, that is read to settle the cycle."""
    outside_margin: float = 4.0
    """The log odds by which a speed outside ``rpm_range`` must lead for the range to be doubted."""
    mains_wander: float = 0.0015
    """A speed that holds within this part of itself may be the mains'."""
    least_likeness: float = 2.0
    """Of neighbouring cycles' envelopes, in standard deviations, for impacts to hold the angle."""
    slip_turns: float = 0.05
    """A larger correction within one cycle mends a slip, at an unknown place in that cycle."""


SEGMENT = SegmentSettings()


@dataclass(frozen=True, eq=False)
class Phase:
    """The phase along a segment's streams."""

    streams: Streams
    turns: np.ndarray
    """(sample,): cycles done at each sample of the streams."""
    heard: np.ndarray
    """(sample,): whether that is locked to the engine."""
    path: SpeedPath
    surging: bool = False

    @property
    def cycle_hz(self) -> np.ndarray:
        """The speed at each sample where the engine is heard."""
        return np.gradient(self.turns)[self.heard] * self.streams.rate_hz

    @property
    def revved(self) -> bool:
        """Whether the speed changes by far more than an idle does."""
        slow_hz, fast_hz = np.percentile(self.cycle_hz, [5, 95])
        return bool(fast_hz > 1.5 * slow_hz)

    @cached_property
    def clearest(self) -> np.ndarray:
        """(sample,): where the lines are sharpest. That is where the speed holds, if it does for long enough."""
        slope = np.gradient(moving_mean(np.log(self.path.cycle_hz), 17), self.path.time_s)
        holds = np.interp(self.streams.time_s, self.path.time_s, np.abs(slope)) < SEGMENT.steady_per_s
        if self.revved:  # after a blip the path may be on another multiple of the speed, so one run is read
            runs = ndimage.label(self.heard)[0]
            longest = holds & (runs == np.bincount(runs, self.heard).argmax())
            if np.gradient(self.turns) @ longest > 16:
                return longest
        cycles = np.gradient(self.turns) @ (holds & self.heard)
        return holds & self.heard if cycles > max(16, 0.2 * np.ptp(self.turns)) else self.heard


@dataclass(frozen=True, eq=False)
class Segment:
    """What was found in a segment."""

    phase: Phase
    reading: CycleReading
    rival: float | None
    """Another speed that fits about as well, as a multiple of this one."""
    may_drift: bool


def track_segment(
    samples: np.ndarray,
    rate_hz: float,
    engine: Engine | None,
    others: OtherSensors,
    opening_hz: float | None = None,
) -> Segment:
    """Follow the engine through ``samples`` (sample,), or refuse them with the cause.

    ``opening_hz`` is the cycle rate of the first second, where the segment before has measured it.
    """
    assumed = engine or COMMONEST_ENGINE
    engine_detection.check_samples(samples, rate_hz)

    def engine_only(phase: Phase) -> Phase:
        """With a rig a plain note may be the engine's own."""
        if engine:
            return phase
        return replace(phase, heard=without_voices(samples, rate_hz, phase.streams, phase.turns, phase.heard))

    rough, lines = _rough_engine(samples, rate_hz, assumed, engine_only)
    reading, rival = _choose_cycle(rough, _readings(rough, lines, others, engine), assumed, opening_hz)
    wrong_comb = rough.revved and reading.cylinders_heard and reading.cylinders != assumed.cylinders
    if wrong_comb or not np.isclose(reading.multiple, 1):
        rough = engine_only(_rescaled(rough, reading, assumed))
        if rough.surging:  # the lines are sharper now that the surge is followed at the cycle's own orders
            readings = _readings(
                rough, order_spectrum(rough.streams, rough.turns, rough.clearest), others, engine
            )
            if np.isclose(readings[0].multiple, 1):
                reading, rival = _choose_cycle(rough, readings, assumed, opening_hz)
    phase, may_drift = _locked(rough)
    phase = engine_only(phase)
    timbre = measure_timbre(samples, rate_hz, phase.streams, phase.turns, phase.heard)
    check_timbre(timbre, rigged=engine is not None)
    return Segment(phase, reading, rival, may_drift)


def search_hz(engine: Engine) -> np.ndarray:
    """The lowest and highest cycle rates that may be found."""
    margins = [1 / SEGMENT.range_margin, SEGMENT.range_margin]
    return cycle_range_hz(engine.rpm_range, engine.cycle_deg) * margins


def _rough_engine(
    samples: np.ndarray, rate_hz: float, engine: Engine, engine_only: Callable[[Phase], Phase]
) -> tuple[Phase, OrderSpectrum]:
    """The phase and the lines of the engine's strongest series, which may not be the cycle's own."""
    range_hz = search_hz(engine) if engine.rpm_range else cycle_range_hz(SEGMENT.first_rpm, engine.cycle_deg)
    rough = _rough_phase(whitened_streams(samples, rate_hz), engine, *range_hz)
    if _as_steady_as_mains(rough) and (hum_hz := mains_frequency_hz(Channel("", samples, rate_hz), engine)):
        try:
            streams = whitened_streams(samples, rate_hz, hum_hz)
            return _checked(engine_only(_rough_phase(streams, engine, *range_hz)))
        except NoEngineError:
            raise engine_detection.no_engine(f"it holds only mains hum at {hum_hz:.0f} Hz") from None
    return _checked(engine_only(rough))


def _as_steady_as_mains(rough: Phase) -> bool:
    slow_hz, fast_hz = np.percentile([part.mean() for part in np.array_split(rough.cycle_hz, 6)], [15, 85])
    return bool(fast_hz / slow_hz < 1 + SEGMENT.mains_wander)


def _checked(rough: Phase) -> tuple[Phase, OrderSpectrum]:
    lines = order_spectrum(rough.streams, rough.turns, rough.clearest)
    engine_detection.check_engine(rough.streams, rough.turns, lines, rough.path, rough.heard)
    return rough, lines


def _rough_phase(streams: Streams, engine: Engine, low_hz: float, high_hz: float) -> Phase:
    path = find_speed_path(streams, engine, max(low_hz, 0.8 * FEWEST_CYCLES / streams.time_s[-1]), high_hz)
    turns = phase_lock.refine_speed(streams, path.turns(streams))
    surge = follow_surge(streams, turns, engine, low_hz, high_hz)
    turns, path = surge or (turns, path)
    heard = engine_detection.where_locked(streams, turns, path, engine_detection.similarity(streams, turns))
    return Phase(streams, turns, heard, path, surge is not None)


def _other_spectra(rough: Phase, others: OtherSensors) -> Iterable[OrderSpectrum]:
    """The lines of the other sensors along the same phase, around the middle of what is heard."""
    time_s = rough.streams.time_s
    middle_s = np.quantile(time_s[rough.clearest], 0.5, method="nearest")
    start_s = max(min(middle_s - SEGMENT.others_s / 2, time_s[-1] - SEGMENT.others_s), 0)
    for first_s, streams in others(start_s, min(start_s + SEGMENT.others_s, time_s[-1])):
        turns, heard = (
            np.interp(first_s + streams.time_s, time_s, row) for row in (rough.turns, rough.clearest)
        )
        if np.gradient(turns) @ heard >= FEWEST_CYCLES:
            yield order_spectrum(streams, turns, heard)


def _readings(
    rough: Phase, lines: OrderSpectrum, others: OtherSensors, engine: Engine | None
) -> list[CycleReading]:
    low_rpm, usual_rpm = np.percentile(rough.cycle_hz, [25, 50]) * (engine or COMMONEST_ENGINE).cycle_deg / 6
    return read_cycle([lines, *_other_spectra(rough, others)], (low_rpm, usual_rpm), engine)


def _choose_cycle(
    rough: Phase, readings: list[CycleReading], engine: Engine, opening_hz: float | None
) -> tuple[CycleReading, float | None]:
    """The best reading within the rig's range, and the relative speed of another that is about as good."""
    low_hz, high_hz = search_hz(engine)
    slow_hz, usual_hz, fast_hz = np.percentile(rough.cycle_hz, [5, 50, 95])
    rpm_per_hz = engine.cycle_deg / 6
    allowed = [r for r in readings if low_hz <= r.multiple * slow_hz and r.multiple * fast_hz <= high_hz]
    if fast_hz < 1.5 * slow_hz and (
        not allowed or readings[0].log_odds > allowed[0].log_odds + SEGMENT.outside_margin
    ):
        low, high = engine.rpm_range or DEFAULT_RPM
        raise CrankscopeError(
            f"its lines give about {readings[0].multiple * usual_hz * rpm_per_hz:.0f} rpm, "
            f"outside the {low:g} to {high:g} rpm that were searched",
            "Check the sample rate, and cylinders, strokes and rpm_range in the rig file",
        )
    allowed = allowed or [CycleReading(1.0, engine.cylinders, 0.0, False, False)]
    chosen = allowed[0]
    if opening_hz:
        first_hz = np.interp(1, rough.streams.time_s, rough.turns) - rough.turns[0]
        chosen = next((r for r in allowed if abs(r.multiple * first_hz / opening_hz - 1) < 0.05), chosen)
    if chosen.multiple * np.ptp(rough.turns) < FEWEST_CYCLES - 1:
        raise engine_detection.no_engine(f"it holds fewer than {FEWEST_CYCLES} cycles")
    guessed = engine is COMMONEST_ENGINE and not chosen.cylinders_heard
    margins = {False: CYCLE.clear_margin, True: CYCLE.guess_margin if guessed else CYCLE.clear_margin}
    close = (r for r in allowed if r is not chosen and r.log_odds > chosen.log_odds - margins[r.alike])
    return chosen, next((r.multiple / chosen.multiple for r in close), None)


def _rescaled(rough: Phase, reading: CycleReading, engine: Engine) -> Phase:
    """The phase of the cycle itself. A changing speed is searched again, now with the right comb."""
    streams, turns = rough.streams, rough.turns * reading.multiple
    slow_hz, fast_hz = np.percentile(rough.cycle_hz, [15, 95]) * reading.multiple
    found = engine if reading.cylinders == engine.cylinders else _with_cylinders(engine, reading.cylinders)
    range_hz = np.clip([0.7 * slow_hz, 3 * fast_hz], *search_hz(engine))
    if rough.surging or fast_hz > 1.15 * slow_hz or rough.heard.mean() < 0.9:
        try:
            again = _rough_phase(streams, found, *range_hz)
        except NoEngineError:
            again = rough
        speeds = [moving_mean(np.gradient(phase), int(streams.rate_hz)) for phase in (again.turns, turns)]
        same = np.abs(speeds[0] / speeds[1] - 1) < 0.05
        if same[rough.heard].mean() > 0.5 and (again.surging or not rough.surging):
            return again
    if rough.surging:
        return replace(rough, turns=refit_surge(streams, turns))
    turns = phase_lock.refine_speed(streams, turns)
    # A path at three quarters of the speed, say, meets only the firing lines, which hardly show a quick surge.
    if reading.multiple % 1 > 0.01 and (surge := follow_surge(streams, turns, found, *range_hz)):
        return replace(rough, turns=surge[0], path=surge[1], surging=True)
    return replace(rough, turns=turns)


def _with_cylinders(engine: Engine, cylinders: int) -> Engine:
    return Engine(cylinders=cylinders, strokes=engine.strokes, rpm_range=engine.rpm_range)


def _locked(rough: Phase) -> tuple[Phase, bool]:
    """The phase in step with one mean cycle, and whether it may drift because there is none."""
    streams, turns, path, heard = rough.streams, rough.turns, rough.path, rough.heard
    engine_like = engine_detection.moves_like_an_engine(streams, path)

    def result(turns: np.ndarray, alike: np.ndarray, sound: np.ndarray | bool = True) -> Phase:
        heard = engine_detection.where_locked(streams, turns, path, alike)
        return replace(rough, turns=turns, heard=heard & engine_like & sound)

    delay_s = echo_delay_s(streams, turns, heard)
    echoing = delay_s > ECHO.least_delay_s
    if echoing and len(true_runs(heard)) == 1:
        # Echoes would pull a lock off the direct sound, and with no break in the run there is no slip to mend.
        turns = phase_lock.refine_within_cycles(streams, advanced(streams, turns, delay_s), heard)
        turns = advanced(streams, turns, echo_delay_s(streams, turns, heard))
        impacts = np.median(engine_detection.similarity(streams, turns, slice(1, None)))
        return result(turns, engine_detection.similarity(streams, turns)), bool(
            impacts < SEGMENT.least_likeness
        )

    turns = advanced(streams, turns, delay_s) if echoing else turns
    alike = engine_detection.similarity(streams, turns)
    if (locked := phase_lock.lock_phase(streams, turns, heard)) is not None:
        mended = np.abs(np.gradient(locked - turns) / np.gradient(turns)) > SEGMENT.slip_turns
        locked = locked if rough.surging else phase_lock.smooth_phase(locked)
        locked = phase_lock.refine_within_cycles(streams, locked, heard)
        if echoing:
            locked = advanced(streams, locked, echo_delay_s(streams, locked, heard))
        locked_alike = engine_detection.similarity(streams, locked)
        if np.minimum(locked_alike, 15).mean() > 0.9 * np.minimum(alike, 15).mean():
            return result(locked, locked_alike, ~mended), False
    return result(turns, alike), True

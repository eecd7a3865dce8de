"""One piece of a record, short enough to hold in memory: its angle, and where that can be trusted."""

from dataclasses import dataclass

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError
from diag_core.signals.tracking import phase, verdict
from diag_core.signals.tracking.comb import SpeedPath, find_speed
from diag_core.signals.tracking.multiple import Lines, cycle_options, find_lines
from diag_core.signals.tracking.streams import Streams, make_streams

DEFAULT_RPM = (250.0, 12000.0)
USUAL_LOWEST_RPM = 500.0
MARGIN = 1.1
"""How far beyond ``rpm_range`` the search goes."""
SLIP_TURNS = 0.05
"""A larger correction within one cycle mends a slip, and where in the cycle that happened is not known."""

DRIFT_NOTE = (
    "The speed is followed, but no pattern lasts through the record to hold the angle, which may drift."
)
ALIKE_NOTE = (
    "Only the firing lines are heard, so the speed rests on the rig's number of cylinders, and the angle "
    "may have stepped from one cylinder to another."
)


@dataclass(frozen=True, eq=False)
class Piece:
    """The phase along some streams."""

    streams: Streams
    turns: np.ndarray
    """(sample,): cycles done at each sample of the streams."""
    heard: np.ndarray
    """(sample,): whether that is locked to the engine."""
    notes: tuple[str, ...] = ()

    @property
    def cycle_hz(self) -> np.ndarray:
        """The speed at each sample where the engine is heard."""
        return np.gradient(self.turns)[self.heard] * self.streams.rate_hz


def track_piece(
    samples: np.ndarray, rate_hz: float, engine: Engine, opening_hz: float | None = None
) -> Piece:
    """Follow the engine through ``samples`` (sample,), or refuse them with the cause.

    ``opening_hz`` is the cycle rate of the first second, where the piece before has measured it.
    """
    verdict.check_samples(samples, rate_hz)
    rough, path, lines = _rough(make_streams(samples, rate_hz), engine)
    if hum_hz := verdict.hum_followed(lines, rough.cycle_hz):
        only_hum = verdict.no_engine(f"it holds only mains hum at {hum_hz:.0f} Hz")
        try:
            under, under_path, under_lines = _rough(make_streams(samples, rate_hz, hum_hz), engine)
            verdict.check_engine(under.streams, under.turns, under_lines, under_path, under.heard)
        except CrankscopeError:
            raise only_hum from None
        if abs(np.median(under.cycle_hz) / np.median(rough.cycle_hz) - 1) > 0.01:
            if verdict.hum_followed(under_lines, under.cycle_hz):
                raise only_hum
            rough, path, lines = under, under_path, under_lines
    verdict.check_engine(rough.streams, rough.turns, lines, path, rough.heard)

    multiple, notes = _multiple(rough, lines, engine, opening_hz)
    streams, turns = rough.streams, rough.turns
    if not np.isclose(multiple, 1):
        turns = phase.steady(streams, turns * multiple)
    alike, engine_like = verdict.agreement(streams, turns), verdict.moves_like_an_engine(streams, path)
    if (locked := phase.lock(streams, turns, rough.heard)) is not None:
        mended = np.abs(np.gradient(locked - turns) / np.gradient(turns)) > SLIP_TURNS
        locked = phase.polish(streams, phase.smooth(locked), rough.heard)
        locked_alike = verdict.agreement(streams, locked)
        if np.minimum(locked_alike, 15).mean() > 0.9 * np.minimum(alike, 15).mean():
            heard = verdict.where_heard(streams, locked, path, locked_alike)
            return Piece(streams, locked, heard & engine_like & ~mended, notes)
    heard = verdict.where_heard(streams, turns, path, alike)
    return Piece(streams, turns, heard & engine_like, (*notes, DRIFT_NOTE))


def search_hz(engine: Engine) -> np.ndarray:
    """The lowest and highest cycle rates looked for."""
    return np.array(engine.rpm_range or DEFAULT_RPM) * [1 / MARGIN, MARGIN] * 6 / engine.cycle_deg


def _rough(streams: Streams, engine: Engine) -> tuple[Piece, SpeedPath, Lines]:
    """The phase of the strongest series of lines, which may be that of a multiple of the cycle."""
    low_hz, high_hz = search_hz(engine)
    path = find_speed(streams, engine, max(low_hz, 0.8 * verdict.FEWEST_CYCLES / streams.time_s[-1]), high_hz)
    turns = phase.steady(streams, path.turns(streams))
    heard = verdict.where_heard(streams, turns, path, verdict.agreement(streams, turns))
    return Piece(streams, turns, heard), path, find_lines(streams, turns, heard)


def _multiple(
    rough: Piece, lines: Lines, engine: Engine, opening_hz: float | None
) -> tuple[float, tuple[str, ...]]:
    """What to multiply the rough phase by to count cycles, and a note if the lines do not show the cycle."""
    options = cycle_options(lines, engine)
    low_hz, high_hz = search_hz(engine)
    slow_hz, fast_hz = np.percentile(rough.cycle_hz, [5, 95])
    if not engine.rpm_range:
        lowest = USUAL_LOWEST_RPM * 6 / engine.cycle_deg / fast_hz
        options = {n: evidence - 2 * (n < lowest) for n, evidence in options.items()}
    best = max(options, key=options.__getitem__)
    allowed = [n for n in options if low_hz <= n * slow_hz and n * fast_hz <= high_hz]
    if opening_hz:
        first_hz = np.interp(1, rough.streams.time_s, rough.turns) - rough.turns[0]
        allowed = [n for n in allowed if abs(n * first_hz / opening_hz - 1) < 0.05] or allowed
    chosen = max(allowed, key=options.__getitem__, default=1.0)
    if fast_hz < 1.5 * slow_hz and (not allowed or options[best] > options[chosen] + 3):
        rpm = best * np.median(rough.cycle_hz) * engine.cycle_deg / 6
        low, high = engine.rpm_range or DEFAULT_RPM
        raise CrankscopeError(
            f"its lines give about {rpm:.0f} rpm, outside the {low:g} to {high:g} rpm that were searched",
            "Check the sample rate, and cylinders, strokes and rpm_range in the rig file",
        )
    if chosen * (rough.turns[-1] - rough.turns[0]) < verdict.FEWEST_CYCLES - 1:
        raise verdict.no_engine(f"it holds fewer than {verdict.FEWEST_CYCLES} cycles")
    notes = [ALIKE_NOTE] if len(options) > 1 and chosen == min(options) else []
    notes += [
        f"The lines also fit {n / chosen:.2g} times this speed. A narrower rpm_range would rule that out."
        for n in allowed
        if n != chosen and options[n] > options[chosen] - 0.7
    ]
    return chosen, tuple(notes)

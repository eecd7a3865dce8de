"""Records that are already in crank angle. They are given a clock, so that the rest of the code treats them alike."""

from dataclasses import dataclass, replace

import numpy as np

from diag_core.engine import Engine
from diag_core.errors import CrankscopeError, MissingSettingError
from diag_core.records.record import Channel, Record
from diag_core.records.time_axis import elapsed_s
from diag_core.signals.angle_track import AngleReference, AngleTrack
from diag_core.signals.crank.decoding import DecodedCrank, spec_of
from diag_core.signals.crank.phase_references import firing_tdc_deg, pressure_reference, resolve_phase
from diag_core.signals.crank.runs import Run

STAND_IN_RPM = 1000.0
"""Orders the samples of a table that has no speed. No result shows it."""
MAX_ROWS_A_CYCLE = 100_000
PHASE_CYCLES = 8
"""How many cycles, from the middle of a record, are read to see which revolution fires."""


@dataclass(frozen=True, eq=False)
class Unrolled:
    """The cycles of a table one after another, each turned to start at 0° and evenly spaced.

    A table's cycles need not follow one another, so each wraps round within itself.
    """

    channel: Channel
    row_deg: np.ndarray
    grid_deg: np.ndarray
    cycle_deg: float
    cycles: int
    covered: np.ndarray
    """(grid,): where the table has rows."""

    def __len__(self) -> int:
        return self.cycles * len(self.grid_deg)

    def __getitem__(self, index: slice) -> np.ndarray:
        start, stop, step = index.indices(len(self))
        points, rows = len(self.grid_deg), len(self.row_deg)
        used = int(np.searchsorted(self.row_deg, self.row_deg[0] + self.cycle_deg - 1e-6))
        parts = [np.empty(0)]
        for cycle in range(start // points, -(-stop // points)):
            first = cycle * rows % len(self.channel)
            values = self.channel.read(first, first + used)
            values = np.interp(self.grid_deg, self.row_deg[:used], values, period=self.cycle_deg)
            parts.append(np.where(self.covered, values, np.nan))
        return np.concatenate(parts)[start % points :][: max(stop - start, 0) : step]


def clock_table(record: Record) -> tuple[Record, AngleTrack]:
    """A record that is sampled in angle with its channels on a clock, and the track that goes with it."""
    engine, step_deg = record.engine, record.rig and record.rig.step_deg
    channels = [c for c in record.channels if c.spec and c.role not in ("angle", "time")]
    if not channels:
        raise CrankscopeError("the rig file lists no channel beside the angle", "Add the signals to it")
    axis = _encoder_axis(record, step_deg, channels) if step_deg else _column_axis(record)
    angle_deg = axis.angle_deg
    time_s = next((elapsed_s(time)[:] for time in record.with_role("time")), None)
    rpm = _rpm(record, angle_deg, time_s)
    if rpm is None and any(channel.delay_s for channel in channels):
        raise MissingSettingError("a delay cannot be removed with no speed", "Add rpm under [engine]")
    notes = [] if rpm else ["The table has no clock: give rpm under [engine] for times and frequencies."]
    deg_per_s = 6 * (rpm or STAND_IN_RPM)
    if rows := _rows_a_cycle(angle_deg, engine.cycle_deg, axis.wrap_deg, looped=time_s is None):
        axis = _on_firing_tdc(axis, rows, record)
        channels, run, whole = _unrolled(channels, axis.angle_deg[:rows], engine.cycle_deg, deg_per_s)
        notes += [] if whole else ["The table covers only a part of the cycle. The rest has no values."]
    elif step_deg and time_s is None:
        channels = [replace(c, rate_hz=deg_per_s / step_deg, start_s=0.0) for c in channels]
        turned_deg = np.linspace(0, len(angle_deg) * step_deg, 2 + int(np.ptp(angle_deg) / engine.cycle_deg))
        run = Run(turned_deg / deg_per_s, angle_deg[0] + turned_deg, "")
    else:
        time_s = (angle_deg - angle_deg[0]) / deg_per_s if time_s is None else time_s
        channels, run = _continuous(channels, angle_deg, time_s)
    timed = replace(record, channels=tuple(channels))

    if axis.why_relative:
        why_relative = axis.why_relative
    elif axis.wrap_deg == 360 < engine.cycle_deg:
        return timed, replace(_firing_revolution(timed, run, tuple(notes)), clocked=rpm is not None)
    else:
        references = (pressure_reference(channel, [run], engine) for channel in timed.with_role("pressure"))
        why_relative = next(
            (w.disagreement(0, 0, engine) for w in references if w.placed and None not in w.shifts_deg), ""
        )
    return timed, AngleTrack(
        run.time_s,
        run.angle_deg,
        AngleReference.TABLE,
        not why_relative,
        (),
        tuple(notes),
        rpm is not None,
        why_relative=why_relative,
    )


def _firing_revolution(record: Record, run: Run, notes: tuple[str, ...]) -> AngleTrack:
    """The track of a run that knows TDC only to a revolution. Its count is never lost, so a few cycles settle it."""
    engine = record.engine
    span_deg = np.mean(run.angle_deg[[0, -1]]) + PHASE_CYCLES * engine.cycle_deg * np.array([-0.5, 0.5])
    first, last = np.searchsorted(run.angle_deg, span_deg)
    knots = slice(max(first - 1, 0), last + 1)
    part = Run(run.time_s[knots], run.angle_deg[knots], "")
    crank = DecodedCrank([part], 360.0, AngleReference.TABLE, firing_tdc_deg(engine, 1) or 0, notes=notes)
    track = resolve_phase(record, crank)
    angle_deg = run.angle_deg + track.angle_deg[0] - part.angle_deg[0]
    return replace(track, time_s=run.time_s, angle_deg=angle_deg, gaps=())


@dataclass(frozen=True, eq=False)
class _Axis:
    angle_deg: np.ndarray
    """(row,), rising, with the reference cylinder's TDC in the middle of a cycle if that is known."""
    wrap_deg: float | None
    """After how many degrees the file's own count starts again. At 360 it does not tell which revolution fires."""
    why_relative: str = ""


def _on_firing_tdc(axis: _Axis, rows: int, record: Record) -> _Axis:
    """Settle which revolution fires in a table of separate cycles, before each is turned to start at 0°."""
    engine, pressure = record.engine, next(iter(record.with_role("pressure")), None)
    due_deg = pressure and firing_tdc_deg(engine, spec_of(pressure).cylinder)
    if not (pressure and due_deg and axis.wrap_deg == 360 < engine.cycle_deg):
        return axis
    peak_deg = axis.angle_deg[np.nan_to_num(pressure.read(0, rows), nan=-np.inf).argmax()]
    turns = round((due_deg - peak_deg) / 360)
    return replace(axis, angle_deg=axis.angle_deg + 360 * turns, wrap_deg=engine.cycle_deg)


def _column_axis(record: Record) -> _Axis:
    engine, (column,) = record.engine, record.with_role("angle")
    spec = spec_of(column)
    angle_deg, wrap_deg = _unwrapped(column, engine)
    if spec.firing_tdc_deg is None:
        return _Axis(angle_deg, wrap_deg, "The rig file gives no firing_tdc_deg for the angle channel.")
    due_deg = engine.tdc_deg + engine.offset_deg(spec.cylinder or engine.reference_cylinder)
    return _Axis(angle_deg + due_deg - spec.firing_tdc_deg, wrap_deg)


def _encoder_axis(record: Record, step_deg: float, channels: list[Channel]) -> _Axis:
    """The angles of samples that an encoder clocked. With a column a cycle, those of one column."""
    assert record.rig is not None
    engine, tdc_deg = record.engine, record.rig.tdc_after_start_deg
    first, last = spec_of(channels[0]).cycle_columns or (1, 1)
    angle_deg = np.arange(len(channels[0]) // (last - first + 1)) * step_deg
    if any(len(channel) != len(channels[0]) for channel in channels):
        raise CrankscopeError(
            "the channels differ in length, so one encoder did not clock them all",
            "List only the channels that are step_deg apart",
        )
    if len(angle_deg) < 8 or angle_deg[-1] < 30:
        raise CrankscopeError(f"the record spans only {angle_deg[-1]:.3g}°", "Check step_deg in the rig file")
    if tdc_deg is None:
        return _Axis(angle_deg, 360.0, "The rig file gives no tdc_after_start_deg.")
    return _Axis(angle_deg + engine.tdc_deg + engine.offset_deg(1) - tdc_deg, 360.0)


def _continuous(
    channels: list[Channel], angle_deg: np.ndarray, time_s: np.ndarray
) -> tuple[list[Channel], Run]:
    """The channels of a table whose rows run on through many cycles, on the clock ``time_s``."""
    if any(len(channel) != len(angle_deg) for channel in channels):
        raise CrankscopeError(
            "the angle column spans several cycles, but a channel has a column a cycle",
            "With cycle_columns, give an angle column of one cycle; check strokes",
        )
    rate_hz = (len(time_s) - 1) / time_s[-1]
    even = np.allclose(np.diff(time_s) * rate_hz, 1, atol=0.01)
    channels = [replace(c, rate_hz=rate_hz, time_s=None if even else time_s) for c in channels]
    # The last row stands for one step, like every other.
    time_s, angle_deg = (np.r_[knots, 2 * knots[-1] - knots[-2]] for knots in (time_s, angle_deg))
    return channels, Run(time_s, angle_deg, "")


def _unwrapped(axis: Channel, engine: Engine) -> tuple[np.ndarray, float | None]:
    """The angle column, rising all the way, and the span after which it started again."""
    angle_deg = axis.read().astype(float)
    step_deg = np.diff(angle_deg)
    wraps = step_deg < -180
    wrap_deg = 360.0 * round(-np.median(step_deg[wraps]) / 360) if wraps.any() else None
    if wrap_deg:
        wrap_deg = engine.cycle_deg if np.ptp(angle_deg) > 361 else wrap_deg
        angle_deg[1:] += wrap_deg * np.cumsum(wraps)
        step_deg = np.diff(angle_deg)
    if len(angle_deg) < 8 or not ((step_deg > 0) | (wraps & (step_deg > -1e-6))).all():
        raise CrankscopeError(
            f"the angle channel '{axis.key}' does not rise from row to row",
            "Check its column in the rig file",
        )
    if angle_deg[-1] - angle_deg[0] < 30:
        raise CrankscopeError(
            f"the angle channel '{axis.key}' spans only {angle_deg[-1] - angle_deg[0]:.3g}°",
            'If it is in radians, give it unit = "rad"',
        )
    return angle_deg, wrap_deg


def _rpm(record: Record, angle_deg: np.ndarray, time_s: np.ndarray | None) -> float | None:
    if time_s is not None:
        if len(time_s) != len(angle_deg) or not (np.diff(time_s) > 0).all():
            raise CrankscopeError("the time column does not rise with the angle", "Check it in the rig file")
        return float((angle_deg[-1] - angle_deg[0]) / time_s[-1] / 6)
    measured = [float(np.nanmean(channel.read())) for channel in record.with_role("speed")]
    return next((rpm for rpm in measured if rpm > 0), record.engine.rpm)


def _rows_a_cycle(angle_deg: np.ndarray, cycle_deg: float, wrap_deg: float | None, looped: bool) -> int:
    """The rows of a table that is one cycle, or whole cycles on the same angles; 0 for any other."""
    if angle_deg[-1] - angle_deg[0] < 1.5 * cycle_deg:
        return len(angle_deg)
    rows = int(np.argmax(angle_deg >= angle_deg[0] + cycle_deg - 1e-6))
    for count in (rows, rows + 1) if rows and looped and wrap_deg == cycle_deg else ():
        if len(angle_deg) % count == 0 and np.allclose(angle_deg[count:] - angle_deg[:-count], cycle_deg):
            return count
    return 0


def _unrolled(
    channels: list[Channel], row_deg: np.ndarray, cycle_deg: float, deg_per_s: float
) -> tuple[list[Channel], Run, bool]:
    """The channels as even samples of successive cycles, their run, and whether the rows cover a cycle."""
    step_deg = np.diff(row_deg)
    fine = step_deg[step_deg < 1.5 * np.quantile(step_deg, 0.05)]
    points = min(round(cycle_deg / fine.mean()), MAX_ROWS_A_CYCLE)
    spacing_deg = cycle_deg / points
    grid_deg = (row_deg[0] + 1e-9) % spacing_deg + np.arange(points) * spacing_deg
    span_deg = row_deg[-1] - row_deg[0]
    whole = bool(span_deg + 2.5 * step_deg.max() >= cycle_deg)
    covered = whole | ((grid_deg - row_deg[0]) % cycle_deg <= span_deg + 1e-6)
    cycles = max(len(channel) // len(row_deg) for channel in channels)
    for channel in channels:
        if len(channel) not in (len(row_deg), cycles * len(row_deg)):
            raise CrankscopeError(
                f"channel '{channel.key}' has {len(channel) / len(row_deg):g} cycles and another has {cycles}",
                "Give every channel the same number of cycle_columns",
            )
    channels = [
        replace(
            channel,
            samples=Unrolled(channel, row_deg, grid_deg, cycle_deg, cycles, covered),
            rate_hz=deg_per_s / spacing_deg,
            start_s=grid_deg[0] / deg_per_s,
            scale=1.0,
            offset=0.0,
        )
        for channel in channels
    ]
    knots_deg = np.arange(cycles + 1) * cycle_deg
    return channels, Run(knots_deg / deg_per_s, knots_deg, ""), whole

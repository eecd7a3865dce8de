"""The crank's turning from a record's crank channels, or its cam, checked against the rig."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from diag_core.engine import ChannelSpec, Engine
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, part
from diag_core.records.record import Channel
from diag_core.signals.crank.counting import count_edges
from diag_core.signals.crank.edges import DENSE_PITCH_DEG, edge_chunks, find_edges, resolution_s
from diag_core.signals.crank.marks import cam_marks, index_positions, index_spans, wheel_spans
from diag_core.signals.crank.pattern import Pattern, guess_teeth
from diag_core.signals.crank.turning import MAX_RPM, Counter, Run
from diag_core.signals.track import Gap

MOST_UNMARKED_TEETH = 6
"""Of up to this many even pulses a revolution, pressure or cam can tell which one is the mark."""
CHECK_WIRING = "Check that the engine was running, and the channel's sensor, wiring and column"


@dataclass(frozen=True, eq=False)
class Turning:
    """Angle from a mark that comes every `repeat_deg`. Which of the marks starts the cycle is open."""

    runs: list[Run]
    repeat_deg: float
    reference: str
    tdc_after_mark_deg: float | None = None
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()


def spec_of(channel: Channel) -> ChannelSpec:
    assert channel.spec, "a channel has its role from its spec"
    return channel.spec


def decode_crank(channels: list[Channel], engine: Engine, progress: Progress) -> Turning:
    """Follow the crank channel with the most teeth, with a once-a-revolution one as its index."""
    channel = max(channels, key=lambda c: spec_of(c).teeth or 1)
    spec, teeth = spec_of(channel), spec_of(channel).teeth or 1
    index = next((c for c in channels if spec_of(c).teeth == 1 and c is not channel), None)
    pattern = Pattern.of(spec)
    counter = counter_for(channel, pattern, engine)
    repeat_deg, tdc_deg, notes = pattern.period * pattern.pitch_deg, spec.tdc_after_mark_deg, []
    index_s = np.empty(0)
    if index is not None and teeth > 1 and (pattern.period == 1 or tdc_deg is None):
        index_s = find_edges(index, 360, part(progress, 0, 0.3)).rise_s
        progress = part(progress, 0.3, 1)
        if len(index_s) < 2:
            raise CrankscopeError(f"the index channel '{index.key}' has fewer than two pulses", CHECK_WIRING)
        slowest_s = max(counter.resolution_s, resolution_s(index))
        counter.find_spans = partial(index_spans, index_s=index_s, teeth=teeth, resolution_s=slowest_s)
        own_deg = spec_of(index).tdc_after_mark_deg
        repeat_deg, tdc_deg = 360.0, tdc_deg if own_deg is None else own_deg
    if pattern.period > 1:
        counter.find_spans = partial(wheel_spans, pattern=pattern)
    elif teeth > 1 and index is None:
        tdc_deg = tdc_deg if teeth <= MOST_UNMARKED_TEETH else None
    chunks = (edges.rise_s for edges in edge_chunks(channel, pattern.pitch_deg, progress))
    runs = counter.runs(chunks, pattern.period * pattern.pitch_deg if pattern.period > 1 else repeat_deg)
    _check(channel, counter, runs, index_s)
    if pattern.period > 1 and len(index_s):
        runs = [_from_index(run, index_s) for run in runs]
    if counter.confirmed_edges < counter.confirmed * (pattern.present.sum() - 0.95) / pattern.period:
        notes.append(
            f"'{channel.key}' shows fewer teeth than the rig file gives. One that is never seen beside a gap "
            "is taken to be the first after it: check `missing`."
        )
    if teeth <= 12:
        notes.append("Speed ripple between the pulses is not measured, and stays in the angle as an error.")
    if counter.stride > 1:
        notes.append(f"The record is so long that the angle is kept at 1 in {counter.stride} of its knots.")
    kind = (
        "once-a-revolution pulse"
        if teeth == 1
        else "missing-tooth wheel"
        if pattern.period > 1
        else "encoder"
    )
    return Turning(runs, repeat_deg, kind, tdc_deg, tuple(counter.gaps), tuple(notes))


def decode_cam(channel: Channel, engine: Engine, progress: Progress) -> Turning:
    """Follow a cam channel's mark, once a cycle."""
    spec = spec_of(channel)
    edges = find_edges(channel, engine.cycle_deg, progress)
    counter = counter_for(channel, Pattern.even(engine.cycle_deg), engine)
    runs = counter.runs([cam_marks(edges.rise_s, edges.fall_s, spec.teeth or 1)], engine.cycle_deg)
    if not runs or counter.confirmed_edges < 0.6 * counter.edges - 1:
        raise CrankscopeError(
            f"the cam channel '{channel.key}' shows no mark that comes once a cycle",
            f"Give its pulses a cycle as teeth. {CHECK_WIRING}",
        )
    note = "The cam times the crank once a cycle: speed ripple and the drive's slack stay in the angle."
    return Turning(runs, engine.cycle_deg, "cam", spec.tdc_after_mark_deg, tuple(counter.gaps), (note,))


def counter_for(channel: Channel, pattern: Pattern, engine: Engine) -> Counter:
    return Counter(channel.key, pattern, engine, resolution_s(channel), channel.duration_s or 0.0)


def _from_index(run: Run, index_s: np.ndarray) -> Run:
    """A wheel's run with its angles counted from an index pulse instead of its gap."""
    mark_deg = np.degrees(np.angle(np.exp(1j * np.radians(run.angle_at(index_s))).sum()))
    return Run(run.time_s, run.angle_deg - mark_deg, run.lost)


def _check(channel: Channel, counter: Counter, runs: list[Run], index_s: np.ndarray) -> None:
    """Refuse a channel that is silent, is noise, is too short, or is not what the rig says."""
    spec, pattern, name = spec_of(channel), counter.pattern, f"the crank channel '{channel.key}'"
    dense = pattern.pitch_deg <= DENSE_PITCH_DEG
    enough = (
        counter.confirmed >= 0.3 * counter.counted if dense else counter.confirmed >= 0.6 * counter.edges - 1
    )
    unmarked = pattern.period == 1 and not len(index_s)
    holed = counter.confirmed_edges < 0.995 * counter.confirmed
    if runs and enough and not (unmarked and holed):
        return
    if not counter.edges:
        raise CrankscopeError(f"{name} has no pulses", CHECK_WIRING)
    guess = guess_teeth(channel)
    if runs and enough and not (guess and guess.teeth):
        return
    stated = f"{spec.teeth} position{'s' * (spec.teeth != 1)} a revolution"
    stated += f" with {n} missing" if (n := spec.missing or len(spec.missing_at or ())) else ""
    fix = "Correct teeth and missing in the rig file, or the channel's column"
    if guess and guess.teeth and (guess.teeth, guess.missing) != (spec.teeth, pattern.widest - 1):
        raise CrankscopeError(f"{name} shows {guess}, but the rig file says {stated}", fix)
    if guess and len(index_s) and (seen := _pulses_between(channel, counter, index_s)) not in (0, spec.teeth):
        raise CrankscopeError(
            f"{name} has {seen} pulses between index pulses, but the rig file says {stated}", fix
        )
    if guess and guess.pulse_rate_hz * pattern.pitch_deg / 6 > MAX_RPM:
        raise CrankscopeError(f"{name} shows {guess}, too many for the rig file's {stated}", fix)
    if counter.edges * pattern.pitch_deg / pattern.present.mean() < 1.5 * counter.engine.cycle_deg + 360:
        raise CrankscopeError(
            f"{name} has {counter.edges} pulses, too few to hold one whole cycle at {stated}",
            "Record several cycles of the running engine",
        )
    if guess and (pattern.period > 1 or guess.teeth):
        raise CrankscopeError(f"{name} shows {guess}, but the rig file says {stated}", fix)
    raise CrankscopeError(f"{name} holds noise, not a regular train of pulses", CHECK_WIRING)


def _pulses_between(channel: Channel, counter: Counter, index_s: np.ndarray) -> int:
    """The usual count from one index pulse to the next, or 0 if there is none."""
    for edges in edge_chunks(channel, counter.pattern.pitch_deg):
        for stretch in count_edges(edges.rise_s, counter.resolution_s, 8, 2):
            if len(marks := index_positions(stretch, index_s)) > 1:
                return round(float(np.median(np.diff(marks))))
    return 0

"""The crank's turning from a record's crank channels, or from a mark that comes once a cycle."""

from functools import partial

import numpy as np

from diag_core.engine import ChannelSpec, Engine
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, part
from diag_core.records.record import Channel
from diag_core.signals.crank.crossings import DENSE_PITCH_DEG
from diag_core.signals.crank.edges import edge_chunks, find_edges, resolution_s
from diag_core.signals.crank.marks import cam_marks, index_spans, wheel_spans
from diag_core.signals.crank.pattern import Pattern
from diag_core.signals.crank.refusal import CHECK_WIRING, check_count
from diag_core.signals.crank.turning import Counter, Run, Turning

PULSE = "once-a-revolution pulse"
MOST_UNMARKED_TEETH = 6
"""Of up to this many even pulses a revolution, pressure or cam can tell which one is the mark."""
RIPPLE_NOTE = (
    "Speed ripple within the cycle is not measured. It stays in the angle as an error: tenths of a degree "
    "on a smooth engine, and several degrees on a single cylinder or with a misfire."
)


def spec_of(channel: Channel) -> ChannelSpec:
    assert channel.spec, "a channel has its role from its spec"
    return channel.spec


def decode_crank(channels: list[Channel], engine: Engine, progress: Progress) -> Turning:
    """Follow the crank channel with the most teeth, with a once-a-revolution one as its index."""
    channel = max(channels, key=lambda c: spec_of(c).teeth or 1)
    spec = spec_of(channel)
    teeth, pattern, tdc_deg = spec.teeth or 1, Pattern.of(spec), spec.tdc_after_mark_deg
    gapped = pattern.period > 1
    index = next((c for c in channels if spec_of(c).teeth == 1 < teeth), None)
    counter, index_s = Counter(channel, pattern, engine), np.empty(0)
    repeat_deg = pattern.period * pattern.pitch_deg
    if index is not None and (
        not gapped or (tdc_deg is None and spec_of(index).tdc_after_mark_deg is not None)
    ):
        index_s, progress = find_edges(index, 360, part(progress, 0, 0.3)).rise_s, part(progress, 0.3, 1)
        if len(index_s) < 2:
            raise CrankscopeError(
                f"the index channel '{index.key}' has fewer than two pulses, so it shows no whole cycle",
                CHECK_WIRING,
            )
        slowest_s = max(resolution_s(channel), resolution_s(index))
        counter.find_spans = partial(index_spans, index_s=index_s, teeth=teeth, resolution_s=slowest_s)
        index_deg = spec_of(index).tdc_after_mark_deg
        tdc_deg = tdc_deg if index_deg is None else index_deg
    elif not gapped and teeth > MOST_UNMARKED_TEETH:
        others = [c for c in channels if Pattern.of(spec_of(c)).period > 1]
        if others:
            return decode_crank(others, engine, progress)
        tdc_deg = None
    if gapped:
        counter.find_spans = partial(wheel_spans, pattern=pattern)
    chunks = (edges.rise_s for edges in edge_chunks(channel, pattern.pitch_deg, progress))
    runs = counter.runs(chunks, repeat_deg if gapped or not len(index_s) else 360)
    notes = check_count(counter, spec, index_s)
    if len(index_s):
        runs, repeat_deg = [_from_index(run, index_s) for run in runs] if gapped else runs, 360.0
    if pattern.pitch_deg > 2 * DENSE_PITCH_DEG:
        notes.append(RIPPLE_NOTE)
    if counter.stride > 1:
        notes.append(f"The record is so long that the angle is kept at 1 in {counter.stride} of its knots.")
    kind = "missing-tooth wheel" if gapped else "encoder" if teeth > 1 else PULSE
    return Turning(runs, repeat_deg, kind, tdc_deg, tuple(counter.gaps), tuple(notes))


def decode_cam(channel: Channel, engine: Engine, progress: Progress) -> Turning:
    """Follow a cam channel's mark."""
    spec, edges = spec_of(channel), find_edges(channel, engine.cycle_deg, progress)
    marks_s = cam_marks(edges.rise_s, edges.fall_s, spec.teeth or 1)
    return follow_cycle_marks(channel, marks_s, engine, spec.tdc_after_mark_deg)


def follow_cycle_marks(
    channel: Channel, marks_s: np.ndarray, engine: Engine, tdc_after_mark_deg: float | None
) -> Turning:
    """The turning from marks that a cam or pressure channel gives once a cycle."""
    counter = Counter(channel, Pattern.even(engine.cycle_deg), engine)
    runs = counter.runs([marks_s], engine.cycle_deg)
    if not counter.convinced:
        raise CrankscopeError(
            f"the {channel.role} channel '{channel.key}' shows nothing that comes once a cycle",
            f"{CHECK_WIRING}{'. Give a cam pattern its pulses a cycle as teeth' * (channel.role == 'cam')}",
        )
    reference = str(channel.role)
    return Turning(runs, engine.cycle_deg, reference, tdc_after_mark_deg, tuple(counter.gaps), (RIPPLE_NOTE,))


def _from_index(run: Run, index_s: np.ndarray) -> Run:
    """A wheel's run with its angles counted from an index pulse instead of its gap."""
    mark_deg = np.degrees(np.angle(np.exp(1j * np.radians(run.angle_at(index_s))).sum()))
    return Run(run.time_s, run.angle_deg - mark_deg, run.lost)

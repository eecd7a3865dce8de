"""Decoding an encoder, a toothed wheel or a cam into angle, and refusing one that contradicts the rig.

The angle counts from the signal's own mark. `phase_references` then finds which mark starts the cycle.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from diag_core.engine import ChannelSpec, Engine
from diag_core.errors import CrankscopeError
from diag_core.progress import Progress, part
from diag_core.records.record import Channel
from diag_core.signals.angle_track import AngleReference, Gap, Ripple
from diag_core.signals.crank.cam import marks_by_gap
from diag_core.signals.crank.pulses import DENSE_PITCH_DEG, edge_chunks, find_edges, resolution_s
from diag_core.signals.crank.rig_check import CHECK_WIRING, check_count, sector_notes
from diag_core.signals.crank.runs import Run, ToothCounter
from diag_core.signals.crank.teeth import index_spans
from diag_core.signals.crank.wheel import Wheel

MOST_UNMARKED_TEETH = 6
"""Of up to this many even pulses a revolution, pressure or cam can tell which one is the mark."""
NO_MARK = (
    "The rig file gives evenly spaced teeth, so none of them is the mark that its TDC is measured from. "
    "Give the wheel's tooth_angles_deg, or an index channel."
)


@dataclass(frozen=True, eq=False)
class DecodedCrank:
    """Angle from a mark that comes every `repeat_deg`. It is not yet known which mark starts the cycle."""

    runs: list[Run]
    repeat_deg: float
    reference: AngleReference
    tdc_after_mark_deg: float | None = None
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()
    ripple: Ripple = "measured"
    pitch_deg: float = 0.0
    """From one tooth to the next."""
    why_no_tdc: str = ""
    """Why the TDC that the rig gives is not used."""


def spec_of(channel: Channel) -> ChannelSpec:
    assert channel.spec, "a channel has its role from its spec"
    return channel.spec


def decode_crank(channels: list[Channel], engine: Engine, progress: Progress) -> DecodedCrank:
    """Follow the crank channel with the most teeth, with a once-a-revolution one as its index."""
    channel = max(channels, key=lambda c: spec_of(c).positions)
    spec = spec_of(channel)
    teeth, wheel, tdc_deg = spec.positions, Wheel.of(spec), spec.tdc_after_mark_deg
    index = next((c for c in channels if spec_of(c).positions == 1 < teeth), None)
    counter, index_s = ToothCounter(channel, wheel, engine), np.empty(0)
    if index is not None and (
        wheel.is_even or (tdc_deg is None and spec_of(index).tdc_after_mark_deg is not None)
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
    elif wheel.is_even and teeth > MOST_UNMARKED_TEETH:
        if others := [c for c in channels if not Wheel.of(spec_of(c)).is_even]:
            return decode_crank(others, engine, progress)
        tdc_deg = None
    indexed = len(index_s) > 0
    runs = counter.runs(
        _rises_s(channel, wheel, progress), 360 if indexed and wheel.is_even else wheel.repeat_deg
    )
    notes, learned = check_count(counter, spec, index_s)
    if learned:
        # The rig's TDC was measured from a tooth that it does not name, so it cannot be used.
        keys = {"teeth": None, "tdc_after_mark_deg": None, **learned.rig_keys()}
        crank = decode_crank([replace(channel, spec=spec.changed(**keys))], engine, part(progress, 1, 1))
        return replace(
            crank, notes=(*notes, *crank.notes), why_no_tdc=NO_MARK * (spec.tdc_after_mark_deg is not None)
        )
    notes += [] if indexed else sector_notes(wheel, channel.key)
    if indexed and not wheel.is_even:
        runs = [_from_index(run, index_s) for run in runs]
    if counter.stride > 1:
        notes.append(f"The record is so long that the angle is kept at 1 in {counter.stride} of its knots.")
    return DecodedCrank(
        runs,
        360.0 if indexed else wheel.repeat_deg,
        _reference(wheel, teeth),
        tdc_deg,
        tuple(counter.gaps),
        tuple(notes),
        _ripple(wheel),
        wheel.pitch_deg,
        NO_MARK * (tdc_deg is None and spec.tdc_after_mark_deg is not None),
    )


def _rises_s(channel: Channel, wheel: Wheel, progress: Progress) -> Iterator[np.ndarray]:
    pitch_deg = wheel.pitch_deg if wheel.is_regular else max(wheel.repeat_deg, 360)
    even = wheel.is_mostly_even and channel.role != "cam"
    return (edges.rise_s for edges in edge_chunks(channel, pitch_deg, progress, even=even))


def _reference(wheel: Wheel, teeth: int) -> AngleReference:
    if wheel.is_even:
        return AngleReference.ENCODER if teeth > 1 else AngleReference.PULSE
    return AngleReference.WHEEL if wheel.positions else AngleReference.PATTERN


def _ripple(wheel: Wheel) -> Ripple:
    return "ignored" if wheel.pitch_deg > 2 * DENSE_PITCH_DEG else "measured"


def decode_cam(channel: Channel, engine: Engine, progress: Progress) -> DecodedCrank:
    """Follow a cam channel's teeth where the rig gives their angles, or else its mark."""
    spec = spec_of(channel)
    if spec.tooth_angles_deg:
        wheel = Wheel.of(spec, engine.cycle_deg)
        return _follow(channel, wheel, _rises_s(channel, wheel, progress), engine, spec.tdc_after_mark_deg)
    edges = find_edges(channel, engine.cycle_deg, progress)
    marks_s = marks_by_gap(edges.rise_s, edges.fall_s, spec.positions)
    return follow_cycle_marks(channel, marks_s, engine, spec.tdc_after_mark_deg)


def follow_cycle_marks(
    channel: Channel, marks_s: np.ndarray, engine: Engine, tdc_after_mark_deg: float | None
) -> DecodedCrank:
    """Decode the marks that a cam or pressure channel gives once a cycle."""
    return _follow(channel, Wheel.even(engine.cycle_deg), [marks_s], engine, tdc_after_mark_deg)


def _follow(
    channel: Channel, wheel: Wheel, chunks: Iterable[np.ndarray], engine: Engine, tdc_deg: float | None
) -> DecodedCrank:
    counter = ToothCounter(channel, wheel, engine)
    runs = counter.runs(chunks, wheel.repeat_deg)
    if not counter.is_plausible:
        raise CrankscopeError(
            f"the {channel.role} channel '{channel.key}' shows nothing that comes once a cycle",
            f"{CHECK_WIRING}{'. Give a cam pattern its pulses a cycle as teeth' * (channel.role == 'cam')}",
        )
    reference = AngleReference(str(channel.role))
    return DecodedCrank(
        runs, wheel.repeat_deg, reference, tdc_deg, tuple(counter.gaps), ripple=_ripple(wheel)
    )


def _from_index(run: Run, index_s: np.ndarray) -> Run:
    """A wheel's run with its angles counted from an index pulse instead of its gap."""
    mark_deg = np.degrees(np.angle(np.exp(1j * np.radians(run.angle_at(index_s))).sum()))
    return Run(run.time_s, run.angle_deg - mark_deg, run.lost)

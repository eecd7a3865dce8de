"""From a record to its cycles, by the best reference that it has."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from diag_core.cache import Arrays, cached
from diag_core.engine import SPEED_OF_SOUND_M_S, Engine
from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.progress import Progress, part, silent
from diag_core.records.record import Channel, Record
from diag_core.records.rig_mapping import with_rig
from diag_core.records.samples import slices
from diag_core.records.stretches import left_out_ranges
from diag_core.signals.anchor import Anchor, anchor_as_saved, anchor_cycles
from diag_core.signals.angle_table import clock_table
from diag_core.signals.angle_track import AngleReference, AngleTrack, Gap, gaps_where
from diag_core.signals.arrays import block_means
from diag_core.signals.crank import (
    decode_cam,
    decode_crank,
    decode_pressure,
    resolve_phase,
    with_flywheel,
)
from diag_core.signals.crank.pulses import SLOWEST_RPM, resolution_s, sample_times_s
from diag_core.signals.crank.rig_check import CHECK_WIRING
from diag_core.signals.crank.runs import MAX_RPM
from diag_core.signals.cycles import MEASURED_ROLES, POINTS, Cycles, cut_cycles

SPEED_AGREES = 0.03
"""A speed channel confirms a sensor's speed if they agree to this part."""
SPEED_DRIFT_DEG = 15.0
"""A speed channel that drifts further than this from the engine's own signals gives way to them."""


KNOT_S = 0.001
MAX_SPEED_KNOTS = 4_000_000
CHUNK_KNOTS = 1 << 14
"""A speed channel is integrated in steps of `KNOT_S`, or longer ones in a very long record, in chunks."""
SPEED_CHANNEL_NOTE = (
    "They are the integral of the speed channel, so each 0.1% of error in it moves "
    "them by 0.36° more every revolution."
)
BLOCK = 64
"""Missing samples are located to within this many."""
LONGEST_STEP = 4.0
"""In usual steps. A longer one in a time column is a dropout."""


def align(
    record: Record,
    *,
    points: int = POINTS,
    anchor: Anchor | None = None,
    flywheel: bool = True,
    rpm: float | None = None,
    progress: Progress = silent,
) -> Cycles:
    """Cut a record into working cycles on a common grid of crank angles.

    The angle comes from the first of these that the record has: an angle column, crank channels, a cam, a speed
    channel, pressure, vibration, sound. A crank channel that is dead or contradicts the rig is refused. It is
    never passed over for a worse reference.

    Parameters
    ----------
    record : Record
        Its rig gives the channels their roles. With no rig, the roles and the wheel are learned from the signals,
        and the result's ``record`` has the rig that was proposed.
    points : int
        Angles in each cycle, from 16 to 1,000,000.
    anchor : Mark or Cycles, optional
        Makes relative angles absolute. See `anchor_cycles`. By default the record's condition ``tdc_at_s`` does.
    flywheel : bool
        For a single cylinder with one pulse a revolution, work out the speed between the pulses from its pressure.
    rpm : float, optional
        With no rig: a rough speed, which answers an `AmbiguousSpeedError`.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    Cycles
        The whole cycles, and the reason for each one that was dropped.

    Raises
    ------
    AmbiguousSpeedError
        If the signals fit several speeds. Its ``rpm`` holds them.
    CrankscopeError
        If no channel gives the angle, or the record holds no whole cycle.

    Examples
    --------
    >>> import crankscope as cs
    >>> cycles = cs.align(cs.read("healthy.flac", rig="rig.toml"), points=720)
    >>> print(cycles.reference, round(cycles.mean_rpm, -1), cycles.absolute)
    encoder 1200.0 True
    >>> cycles.values("pressure").shape == (len(cycles), 720)
    True
    """
    with about(record.name):
        notes: list[str] = []
        proposed = record.rig is None
        if proposed:
            record, notes, counted = _with_proposed_rig(record, rpm)
        given = record
        if record.in_angle:
            record, track = clock_table(record)
        else:
            sensors = record.with_role(*MEASURED_ROLES)
            for channel in sensors:
                if channel.time_s is None:
                    channel.require_rate_hz()
            known = None if proposed and rpm is None else record.engine
            compute = partial(_track, record, known, flywheel, part(progress, 0, 0.8))
            track = _cached_track(record, (flywheel, known is None), compute)
            for n, channel in enumerate(sensors):
                step = part(progress, 0.8 + 0.2 * n / len(sensors), 0.8 + 0.2 * (n + 1) / len(sensors))
                track = replace(track, gaps=(*track.gaps, *_missing_samples(channel, step)))
        track = replace(track, gaps=(*_left_out(given, record), *track.gaps))
        if proposed and record.rig:
            engine = record.engine.changed(cylinders=track.cylinders or record.engine.cylinders)
            track = replace(track, cylinders=track.cylinders or counted)
            record = replace(record, rig=record.rig.changed(engine=engine))
            basis = "as its signals suggest" if track.cylinders else "which is only a guess"
            notes.append(
                f"With no rig, the engine is taken as a {engine.cylinders}-cylinder {engine.strokes}-stroke, {basis}."
            )
        cycles = cut_cycles(record, _from_first_tooth(track, record.engine.cycle_deg), points)
        cycles = anchor_as_saved(cycles) if anchor is None else anchor_cycles(cycles, anchor)
        return replace(cycles, track=cycles.track.with_notes(*notes, *_warnings(cycles)))


def _with_proposed_rig(record: Record, rpm: float | None) -> tuple[Record, list[str], int | None]:
    """The record with the rig that its signals suggest, notes on that, and the cylinders that its speed shows."""
    from diag_core.quality.propose import rig_of, suggest_channels

    suggestions = suggest_channels(record, rpm)
    notes = [f"'{s.key}' is taken as the {s.role} signal. {s.reason}" for s in suggestions if s.readings]
    counted = next((s.readings[0].cylinders for s in suggestions if s.readings), None)
    return with_rig(record, rig_of(record, suggestions, rpm=rpm)), notes, counted


def _from_first_tooth(track: AngleTrack, cycle_deg: float) -> AngleTrack:
    """A short track of relative angles, moved to start at 0 if no whole cycle would fit in it otherwise."""
    first, last = track.angle_deg[[0, -1]] / cycle_deg
    if track.absolute or np.floor(last + 1e-9) > np.ceil(first - 1e-9):
        return track
    return replace(track, angle_deg=track.angle_deg - track.angle_deg[0])


def _track(record: Record, known: Engine | None, flywheel: bool, progress: Progress) -> AngleTrack:
    """The track from the best reference. ``known`` is the engine, unless the rig is only a proposal."""
    engine = record.engine
    if cranks := record.with_role("crank"):
        crank = decode_crank(cranks, engine, part(progress, 0, 0.8))
        track = resolve_phase(record, crank, part(progress, 0.8, 1))
        if flywheel and crank.reference == AngleReference.PULSE and crank.tdc_after_mark_deg is not None:
            return with_flywheel(record, track, -crank.tdc_after_mark_deg)
        return track
    if cams := record.with_role("cam"):
        return resolve_phase(record, decode_cam(cams[0], engine, progress))
    if speeds := record.with_role("speed"):
        integral = _integrate_speed(speeds[0], part(progress, 0, 0.2))
        try:
            return _speed_or_sensor_track(integral, _track_sensors(record, known, part(progress, 0.2, 1)))
        except CrankscopeError:
            return integral
    return _track_sensors(record, known, progress)


def _track_sensors(record: Record, known: Engine | None, progress: Progress) -> AngleTrack:
    """The track from the first pressure channel that gives one, or else from vibration and sound together."""
    error: CrankscopeError = MissingSettingError(
        f"{'the rig file lists' if known else 'the record has'} no channel that shows the crank's angle",
        "Give one the role crank, cam, speed, angle, pressure, vibration or sound in a rig file",
    )
    for channel in record.with_role("pressure"):
        try:
            return resolve_phase(record, decode_pressure(channel, record.engine, progress))
        except CrankscopeError as refusal:
            error = refusal
    if sensors := record.with_role("vibration", "sound"):
        from diag_core.signals.tacholess import track_tacholess

        return track_tacholess(sensors, known, progress)
    raise error


def _speed_or_sensor_track(integral: AngleTrack, sensed: AngleTrack) -> AngleTrack:
    """A speed channel's track, unless it drifts from a sensor's that confirms its speed."""
    breaks_s = [time_s for gap in (*sensed.gaps, *integral.gaps) for time_s in (gap.start_s, gap.stop_s)]
    start_s, stop_s = sensed.time_s[[0, -1]].clip(*integral.time_s[[0, -1]])
    spans_s = np.sort(np.clip([start_s, stop_s, *breaks_s], start_s, stop_s)).reshape(-1, 2)
    start_s, stop_s = spans_s[np.diff(spans_s).argmax()]
    time_s = np.linspace(start_s, stop_s, 200)
    turned_deg = sensed.angle_at(time_s)
    drift_deg = np.ptp((integral.angle_at(time_s) - turned_deg).reshape(5, -1).mean(axis=1))
    if not SPEED_DRIFT_DEG < drift_deg < SPEED_AGREES * np.ptp(turned_deg):
        return integral
    note = f"The speed channel confirms the speed but drifts by {drift_deg:.0f}°, so it is not the reference."
    return sensed.with_notes(note)


def _warnings(cycles: Cycles) -> Iterator[str]:
    low, high = cycles.engine.rpm_range or (0, np.inf)
    if cycles.rpm.min() > 1.2 * high or cycles.rpm.max() < low / 1.2:
        yield (
            f"The speed of {cycles.mean_rpm:.0f} rpm is outside the rig's {low:g} to {high:g} rpm. "
            "Check teeth and the sample rate."
        )
    for channel in cycles.record.with_role("pressure") if cycles.engine.cylinders > 1 else ():
        if channel.spec and channel.spec.cylinder is None:
            yield f"'{channel.key}' has no cylinder, so it is taken to be in the reference cylinder."
    overlaid = cycles.absolute or len(cycles.record.with_role(*MEASURED_ROLES)) > 1
    for channel in cycles.record.with_role("sound") if overlaid and cycles.track.clocked else ():
        if channel.spec and channel.spec.delay_s is None:
            yield (
                f"'{channel.key}' has no distance_m or delay_ms, so it is late by about "
                f"{cycles.mean_rpm * 6 / SPEED_OF_SOUND_M_S:.0f}° for each metre from the engine."
            )


def _integrate_speed(channel: Channel, progress: Progress) -> AngleTrack:
    """The relative angle from a channel in rpm, less the spans in which the engine stands."""
    step_s = resolution_s(channel)
    knot_s = max(KNOT_S, step_s * len(channel) / MAX_SPEED_KNOTS)
    group, parts = max(int(knot_s / step_s), 1), max(int(step_s / knot_s / 5), 1)
    times, speeds = [], []
    for start in range(0, len(channel), group * CHUNK_KNOTS):
        progress(start / len(channel), f"Integrating '{channel.key}'")
        samples = channel.read(start, start + group * CHUNK_KNOTS)
        speeds.append(block_means(samples, group, float))
        times.append(sample_times_s(channel, start + (np.arange(len(speeds[-1])) + 0.5) * group - 0.5))
    time_s, rpm = np.concatenate(times), np.concatenate(speeds)
    running = (rpm >= SLOWEST_RPM) & (rpm <= MAX_RPM)
    if np.count_nonzero(running) < 2:
        raise CrankscopeError(
            f"the speed channel '{channel.key}' is never between {SLOWEST_RPM:g} and {MAX_RPM:,} rpm",
            f"Give its unit, or its scale in rpm a volt. {CHECK_WIRING}",
        )
    gaps: list[Gap] = gaps_where(~running, time_s, f"'{channel.key}' shows no running speed")
    between = np.arange((len(rpm) - 1) * parts + 1) / parts
    rpm = np.interp(between, np.arange(len(rpm)), np.where(running, rpm, 1e-3))
    time_s = np.interp(between, np.arange(len(time_s)), time_s)
    angle_deg = np.r_[0, np.cumsum(3 * (rpm[1:] + rpm[:-1]) * np.diff(time_s))]
    return AngleTrack(
        time_s, angle_deg, AngleReference.SPEED, False, tuple(gaps), why_relative=SPEED_CHANNEL_NOTE
    )


def _left_out(given: Record, clocked: Record) -> Iterator[Gap]:
    """The stretches that the user has left out. A table in angle has been put on a clock, at another step."""
    for channel in clocked.with_role(*MEASURED_ROLES, "crank", "cam", "speed")[:1]:
        own = given.channel(channel.key)
        for start, stop in left_out_ranges(given, own):
            places = np.array([start + 0.5, max(stop - 1.5, start + 0.5)]) * len(channel) / len(own)
            start_s, stop_s = sample_times_s(channel, places)
            yield Gap(float(start_s), float(stop_s), "the stretch is left out")


def _missing_samples(channel: Channel, progress: Progress) -> Iterator[Gap]:
    """Where a channel has values that are not numbers, or its time column jumps."""
    floats = channel.samples[:1].dtype.kind == "f"
    for block in slices(len(channel)) if floats or channel.time_s is not None else ():
        progress(block.start / len(channel), f"Checking '{channel.key}'")
        finite = np.isfinite(channel.samples[block])
        if not finite.all():
            starts = np.arange(0, len(finite), BLOCK)
            middles = np.minimum(block.start + starts + BLOCK // 2, len(channel) - 1)
            reason = f"channel '{channel.key}' has values that are not numbers"
            yield from gaps_where(
                np.logical_or.reduceat(~finite, starts), sample_times_s(channel, middles), reason
            )
        if channel.time_s is not None:
            time_s = channel.time_s[block.start : block.stop + 1] - channel.delay_s
            for before in np.flatnonzero(np.diff(time_s) > LONGEST_STEP * resolution_s(channel)):
                yield Gap(time_s[before], time_s[before + 1], f"channel '{channel.key}' lost samples")


def _cached_track(record: Record, settings: object, compute: Callable[[], AngleTrack]) -> AngleTrack:
    """What ``compute`` gives, computed once for the same samples, rig and ``settings``."""
    arrays = cached(_cache_key(record, settings), lambda: _packed(compute()))
    described = json.loads(arrays.pop("described").item())
    described.update(gaps=tuple(Gap(**gap) for gap in described["gaps"]), notes=tuple(described["notes"]))
    described["reference"] = AngleReference(described["reference"])
    return AngleTrack(**arrays, **described)  # type: ignore[arg-type]


def _cache_key(record: Record, settings: object) -> Iterator[object]:
    yield "track", settings, record.rig and (record.rig.model_dump_json(), record.engine.model_dump_json())
    for channel in record.channels:
        if channel.spec:
            yield replace(channel, samples=np.empty(0), time_s=None), channel.time_s is None
            for values in (channel.samples, channel.time_s):
                if values is not None:
                    yield from (values[block] for block in slices(len(values)))


def _packed(track: AngleTrack) -> Arrays:
    arrays = {name: value for name, value in vars(track).items() if isinstance(value, np.ndarray)}
    described = {name: value for name, value in vars(track).items() if name not in arrays}
    described["gaps"] = [asdict(gap) for gap in track.gaps]
    return arrays | {"described": np.array(json.dumps(described, default=np.generic.item))}

"""From a record to its cycles, by the best reference that it has."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diag_core.engine.channels import SPEED_OF_SOUND_M_S
from diag_core.errors import CrankscopeError, MissingSettingError, about
from diag_core.progress import Progress, part, silent
from diag_core.records.record import Channel, Record
from diag_core.signals.anchor import Anchor, anchor_cycles
from diag_core.signals.angle_table import clock_table
from diag_core.signals.crank import (
    PULSE,
    decode_cam,
    decode_crank,
    decode_pressure,
    settle_phase,
    with_flywheel,
)
from diag_core.signals.cycles import MEASURED_ROLES, POINTS, Cycles, cut_cycles
from diag_core.signals.holes import sample_holes
from diag_core.signals.kept_tracks import kept_track
from diag_core.signals.speed_track import track_speed
from diag_core.signals.track import AngleTrack

SPEED_AGREES = 0.03
SPEED_DRIFT_DEG = 15.0
"""A speed channel that drifts further than this from the engine's own signals gives way to them."""


def align(
    record: Record,
    *,
    points: int = POINTS,
    anchor: Anchor | None = None,
    flywheel: bool = True,
    progress: Progress = silent,
) -> Cycles:
    """Cut a wired record into cycles of ``points`` crank angles.

    The angle comes from the first of these that the record has: an angle column, crank channels, a cam,
    a speed channel, pressure, vibration, sound. A crank channel that is dead or contradicts the rig is
    refused, never passed over. An ``anchor`` makes relative angles absolute: see `anchor_cycles`.
    ``flywheel`` lets a single cylinder's pressure give the speed between pulses: see `with_flywheel`.
    """
    with about(record.name):
        if record.with_role("angle"):
            record, track = clock_table(record)
        else:
            sensors = record.with_role(*MEASURED_ROLES)
            for channel in sensors:
                if channel.time_s is None:
                    channel.require_rate_hz()
            track = kept_track(record, flywheel, lambda: _track(record, flywheel, part(progress, 0, 0.8)))
            for n, channel in enumerate(sensors):
                step = part(progress, 0.8 + 0.2 * n / len(sensors), 0.8 + 0.2 * (n + 1) / len(sensors))
                track = replace(track, gaps=(*track.gaps, *sample_holes(channel, step)))
        cycles = cut_cycles(record, track, points)
        if anchor is not None:
            cycles = anchor_cycles(cycles, anchor)
        return replace(cycles, track=replace(cycles.track, notes=(*cycles.notes, *_cautions(cycles))))


def _track(record: Record, flywheel: bool, progress: Progress) -> AngleTrack:
    engine = record.engine
    if cranks := record.with_role("crank"):
        turning = decode_crank(cranks, engine, part(progress, 0, 0.8))
        track = settle_phase(record, turning, part(progress, 0.8, 1))
        if flywheel and turning.reference == PULSE and turning.tdc_after_mark_deg is not None:
            return with_flywheel(record, track, -turning.tdc_after_mark_deg)
        return track
    if cams := record.with_role("cam"):
        return settle_phase(record, decode_cam(cams[0], engine, progress))
    if speeds := record.with_role("speed"):
        integral = track_speed(speeds[0], part(progress, 0, 0.2))
        try:
            return _steadier(integral, _track_sensors(record, part(progress, 0.2, 1)))
        except CrankscopeError:
            return integral
    return _track_sensors(record, progress)


def _track_sensors(record: Record, progress: Progress) -> AngleTrack:
    """The track from the first sensor that gives one."""
    errors = []
    for channel in record.with_role("pressure", "vibration", "sound"):
        try:
            return _track_sensor(record, channel, progress)
        except CrankscopeError as error:
            errors.append(error)
    raise (
        errors[-1]
        if errors
        else MissingSettingError(
            "the rig file lists no channel that shows the crank's angle",
            "Give one the role crank, cam, speed, angle, pressure, vibration or sound",
        )
    )


def _track_sensor(record: Record, channel: Channel, progress: Progress) -> AngleTrack:
    if channel.role == "pressure":
        return settle_phase(record, decode_pressure(channel, record.engine, progress))
    from diag_core.signals.tracking import track_signal

    return track_signal(channel, record.engine, progress)


def _steadier(integral: AngleTrack, sensed: AngleTrack) -> AngleTrack:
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
    return replace(sensed, notes=(*sensed.notes, note))


def _cautions(cycles: Cycles) -> Iterator[str]:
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

"""Cutting a record's sensors into windows, and the speed and load that those windows were taken at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from diag_core.errors import CrankscopeError, about
from diag_core.features.balance import Window
from diag_core.features.envelopes import unit_variance
from diag_core.features.orders import without_clicks
from diag_core.features.sensors import sensor_channels, without_blank_sensors
from diag_core.features.spec import UNCLOCKED_HZ, InputSpec
from diag_core.records import Channel, Record
from diag_core.signals.cycles import Cycles
from diag_core.signals.speed_estimation import cycle_range_hz
from diag_core.signals.streams import window_streams

MAX_WINDOW_BYTES = 8 << 30
"""The most that one record's windows, or one data set's, may take in memory."""
SAMPLED = 3
"""How many windows or cycles the operating point is measured on. The median of three survives one bad one."""


@dataclass(frozen=True, eq=False)
class Windows:
    """Stretches of one record that are scored one by one: engine cycles, or equal lengths of time."""

    signals: np.ndarray
    """(window, sensor, sample), float32, in each sensor's own unit."""
    start_s: np.ndarray
    duration_s: np.ndarray
    cycles: Cycles | None = None
    timing: np.ndarray | None = None
    """(window, 3): the lowest and highest cycle rate that it can have, in Hz, and the cylinders, or 0."""


def cycle_windows(cycles: Cycles, spec: InputSpec) -> Windows:
    """A window for each cycle."""
    with about(cycles.record.name):
        if spec.absolute and not cycles.absolute:
            raise CrankscopeError(
                "the model learnt where events lie from TDC, and this record's angles are relative",
                "Give its rig a crank channel with tdc_after_mark_deg and a pressure or cam channel",
            )
        channels = sensor_channels(cycles.record, spec)
        check_size(len(cycles) * len(channels) * cycles.points)
        signals = np.stack([cycles.resample(channel) for channel in channels], axis=1)
        _check_signals(signals, channels, spec)
    duration_s = cycles.engine.cycle_deg / 6 / cycles.rpm
    cycle_hz = np.nan_to_num(1 / duration_s, nan=UNCLOCKED_HZ)
    timing = np.c_[cycle_hz, cycle_hz, np.full(len(cycles), cycles.engine.cylinders)]
    return Windows(signals, cycles.start_s, duration_s, cycles, timing)


def time_windows(clips: Sequence[Record], spec: InputSpec) -> Windows:
    """Windows of ``spec.window_s`` end to end, over consecutive clips of one recording. There may be none."""
    with about(clips[0].name):
        sensors = list(zip(*(sensor_channels(clip, spec) for clip in clips), strict=True))
        check_size(sum(len(channel) for parts in sensors for channel in parts))
        rows = [_joined(parts, spec) for parts in sensors]
        samples = np.array([row[: min(map(len, rows))] for row in rows])
        _check_signals(samples[None], [parts[0] for parts in sensors], spec)
    length = round(spec.window_s * spec.mel.rate_hz)
    count = samples.shape[1] // length
    signals = samples[:, : count * length].reshape(len(rows), count, length).swapaxes(0, 1)
    start_s, timing = np.arange(count) * spec.window_s, np.tile(rig_timing(clips[0]), (count, 1))
    return Windows(np.ascontiguousarray(signals), start_s, np.full(count, spec.window_s), None, timing)


def _joined(parts: Sequence[Channel], spec: InputSpec) -> np.ndarray:
    """One sensor's clips end to end, at the model's rate."""
    import soxr

    rate_hz = parts[0].require_rate_hz()
    if any(channel.rate_hz != rate_hz for channel in parts):
        raise CrankscopeError(
            "the clips that follow it have another sample rate", "List the files in a manifest"
        )
    samples = np.concatenate([channel.read() for channel in parts])
    if not np.isfinite(samples).all():
        raise CrankscopeError(f"channel '{parts[0].key}' has missing values", "Cut them out or record again")
    # An offset would ring at the ends of the resampling filter.
    samples = ((samples - samples.mean(dtype=float)) * ~_flat(samples)).astype(np.float32)
    return samples if rate_hz == spec.mel.rate_hz else soxr.resample(samples, rate_hz, spec.mel.rate_hz)


def rig_timing(record: Record) -> tuple[float, float, float]:
    """What the rig, if there is one, says of a window in time: a row of `Windows.timing`."""
    if record.rig is None:
        low, high = cycle_range_hz()
        return low, high, 0
    low, high = cycle_range_hz(record.engine.rpm_range, record.engine.cycle_deg)
    return low, high, record.engine.cylinders


def cut_windows(clips: Sequence[Record], spec: InputSpec) -> Windows:
    """The windows of one record or, in time, of consecutive clips."""
    from diag_core.signals import align

    if spec.tolerant:
        clips = [without_blank_sensors(clip) for clip in clips]
    if not spec.in_angle:
        return time_windows(clips, spec)
    (record,) = clips
    with about(record.name):
        sensor_channels(record, spec)
        return cycle_windows(align(record, points=spec.points), spec)


def spread(count: int, most: int) -> np.ndarray:
    """At most ``most`` indices below ``count``, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def middles(length: int, count: int) -> np.ndarray:
    """The middles of ``count`` equal parts of ``length`` windows, as indices."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


def check_size(samples: int) -> None:
    if 4 * samples > MAX_WINDOW_BYTES:
        raise CrankscopeError(
            f"the windows would take more than {MAX_WINDOW_BYTES >> 30} GB of memory",
            "Use fewer or shorter records; several short ones teach more than a long one",
        )


def _flat(values: np.ndarray) -> np.bool_:
    return np.ptp(values) <= 1e-5 * abs(values.max())


def _check_signals(signals: np.ndarray, channels: Sequence[Channel], spec: InputSpec) -> None:
    """Refuse what the model cannot use. A flat sensor that it can do without is set to zeros."""
    needed_hz = spec.extractor.lowest_rate_hz
    for channel, values in zip(channels, signals.swapaxes(0, 1), strict=True):
        if not np.isfinite([values.min(), values.max()]).all():
            raise CrankscopeError(
                f"channel '{channel.key}' has missing values", "Cut them out or record again"
            )
        if _flat(values):
            values[:] = 0
            if not (spec.tolerant and signals.any()):
                raise CrankscopeError(f"channel '{channel.key}' is flat", "Check the sensor and record again")
        elif channel.rate_hz and channel.rate_hz < needed_hz:
            raise CrankscopeError(
                f"channel '{channel.key}' is sampled at {channel.rate_hz:g} Hz, too slowly for this model",
                f"Record at {needed_hz:.0f} Hz or more, or train a model on records like this one",
            )


class OperatingPoint(BaseModel):
    """The speed and load of a record, as far as its own channels show them."""

    model_config = ConfigDict(frozen=True)
    rpm: float | None = None
    imep_bar: float | None = None
    """Gross, from the first pressure channel."""


def operating_point(record: Record, windows: Windows, spec: InputSpec) -> OperatingPoint:
    if cycles := windows.cycles:
        rpm = cycles.mean_rpm
        return OperatingPoint(rpm=rpm if np.isfinite(rpm) else None, imep_bar=_imep_bar(cycles))
    cycle_deg = record.engine.cycle_deg if record.rig else 720
    return OperatingPoint(rpm=usual_cycle_hz(windows, spec) * cycle_deg / 6 or None)


def usual_cycle_hz(windows: Windows, spec: InputSpec) -> float:
    """The median cycle rate of some windows in time, from the first sensor that is alive; 0 if none is."""
    rate_hz, found = spec.mel.rate_hz, []
    for at in _sample(len(windows.signals)):
        rows = unit_variance(windows.signals[at])
        alive = np.flatnonzero(rows.any(axis=1))
        if len(alive) and windows.timing is not None and rows.shape[1] >= rate_hz / 4 >= 500:
            samples, is_sound = rows[alive[0]], spec.sensors[alive[0]].role == "sound"
            streams = window_streams(without_clicks(samples, rate_hz), rate_hz)
            found.append(Window(samples, rate_hz, streams, windows.timing[at], is_sound).speed().cycle_hz)
    return float(np.median(found or [0]))


def _imep_bar(cycles: Cycles) -> float | None:
    from diag_core.signals.combustion.pressure import place_sensor, pressure_channels
    from diag_core.signals.combustion.thermodynamics import imep_bar

    try:
        few = replace(cycles, numbers=cycles.numbers[_sample(len(cycles))], points=720)
        sensor = place_sensor(few, pressure_channels(cycles.record)[0])
        if sensor.unplaced or not sensor.in_bar:
            return None
        work_bar = float(imep_bar(cycles.engine, sensor.pressure(_sample(len(sensor.own))))[0].mean())
    except CrankscopeError:
        return None
    return work_bar if np.isfinite(work_bar) else None


def _sample(count: int) -> np.ndarray:
    return np.unique(middles(count, SAMPLED))

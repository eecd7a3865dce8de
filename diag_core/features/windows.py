"""Cutting a record's sensors into windows, and the speed and load that those windows were taken at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel, ConfigDict

from diag_core.errors import CrankscopeError, about
from diag_core.features.balance import Window
from diag_core.features.envelopes import unit_variance
from diag_core.features.orders import without_clicks
from diag_core.features.row_store import Rows, collect, rows_per_chunk
from diag_core.features.sensors import sensor_channels, without_blank_sensors
from diag_core.features.spec import UNCLOCKED_HZ, InputSpec
from diag_core.records import Channel, Record
from diag_core.records.samples import slices
from diag_core.records.stretches import masked_ranges
from diag_core.signals.cycles import Cycles
from diag_core.signals.speed_estimation import cycle_range_hz
from diag_core.signals.streams import window_streams

SAMPLED = 3
"""How many windows or cycles the operating point is measured on. The median of three survives one bad one."""


@dataclass(frozen=True, eq=False)
class Windows:
    """Stretches of one record that are scored one by one: engine cycles, or equal lengths of time."""

    signals: Rows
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
                "Anchor it, or give its rig a crank channel with tdc_after_mark_deg and a pressure or cam channel",
            )
        channels = sensor_channels(cycles.record, spec)
        alive = np.zeros(len(channels), bool)

        def chunk(part: slice) -> np.ndarray:
            some = replace(cycles, numbers=cycles.numbers[part])
            signals = np.stack([some.resample(channel) for channel in channels], axis=1)
            varies = np.array([not _flat(*_extremes(signals[:, at], one)) for at, one in enumerate(channels)])
            signals[:, ~varies] = 0
            alive[varies] = True
            return signals

        signals = collect(map(chunk, slices(len(cycles), rows_per_chunk((len(channels), cycles.points)))))
        _check_sensors(alive, channels, spec)
    duration_s = cycles.engine.cycle_deg / 6 / cycles.rpm
    cycle_hz = np.nan_to_num(1 / duration_s, nan=UNCLOCKED_HZ)
    timing = np.c_[cycle_hz, cycle_hz, np.full(len(cycles), cycles.engine.cylinders)]
    return Windows(signals, cycles.start_s, duration_s, cycles, timing)


def time_windows(clips: Sequence[Record], spec: InputSpec) -> Windows:
    """Windows of ``spec.window_s`` end to end, over consecutive clips of one recording. There may be none.

    Those that touch a left-out stretch are dropped.
    """
    length = round(spec.window_s * spec.mel.rate_hz)
    with about(clips[0].name):
        sensors = list(zip(*(sensor_channels(clip, spec) for clip in clips), strict=True))
        offsets = [_offset(parts) for parts in sensors]
        _check_sensors(
            np.array([offset is not None for offset in offsets]), [parts[0] for parts in sensors], spec
        )
        size = length * rows_per_chunk((len(sensors), length))
        streams = [
            _resampled(*sensor, spec.mel.rate_hz, size) for sensor in zip(sensors, offsets, strict=True)
        ]
        left_out_s = np.array([span for parts in sensors for span in _left_out_s(parts)]).reshape(-1, 2)
        starts_s = []

        def kept_windows() -> Iterator[np.ndarray]:
            for block, rows in enumerate(zip(*streams, strict=False)):
                windows = _whole_windows(rows, length)
                start_s = (block * size // length + np.arange(len(windows))) * spec.window_s
                kept = _clear_of(left_out_s, start_s, spec.window_s)
                starts_s.append(start_s[kept])
                yield windows if kept.all() else windows[kept]

        signals = collect(kept_windows())
    timing = np.tile(rig_timing(clips[0]), (len(signals), 1))
    return Windows(signals, np.concatenate(starts_s), np.full(len(signals), spec.window_s), None, timing)


def locate_window(clips: Sequence[Record], index: int, window_s: float) -> tuple[int, tuple[float, float]]:
    """The clip in which the window ``index`` of `time_windows` starts, and the window's span in that clip's time."""
    parts = [(clip.with_role("vibration", "sound", "pressure") or clip.channels)[0] for clip in clips]
    starts_s = np.cumsum([0.0, *(part.duration_s or 0.0 for part in parts)])
    every_s = np.arange(0, starts_s[-1], window_s)
    kept_s = every_s[_clear_of(np.reshape(list(_left_out_s(parts)), (-1, 2)), every_s, window_s)]
    start_s = kept_s[min(index, len(kept_s) - 1)] if len(kept_s) else 0.0
    clip = int(np.searchsorted(starts_s, start_s, side="right")) - 1
    start_s = float(start_s - starts_s[clip] + parts[clip].start_s)
    return clip, (start_s, start_s + window_s)


def _clear_of(left_out_s: np.ndarray, start_s: np.ndarray, window_s: float) -> np.ndarray:
    """Whether each window touches none of the left-out stretches."""
    start_s = start_s[:, None]
    return np.all((start_s >= left_out_s[:, 1]) | (start_s + window_s <= left_out_s[:, 0]), axis=1)


def _left_out_s(parts: Sequence[Channel]) -> Iterator[np.ndarray]:
    """The start and end of each stretch that is left out of one sensor's clips, end to end."""
    for first, channel in zip(np.cumsum([0, *map(len, parts)]), parts, strict=False):
        yield from ((first + np.array(own)) / channel.require_rate_hz() for own in masked_ranges(channel))


def _whole_windows(rows: Sequence[np.ndarray], length: int) -> np.ndarray:
    count = min(map(len, rows)) // length
    return np.stack([row[: count * length].reshape(count, length) for row in rows], axis=1)


def _pieces(parts: Sequence[Channel], fill: float | None = None) -> Iterator[np.ndarray]:
    """The clips' samples a slice at a time. Left-out ones are replaced by ``fill``, or without it are skipped."""
    for channel in parts:
        for part in slices(len(channel)):
            piece = channel.read(part.start, part.stop)
            if ranges := masked_ranges(channel):
                index = np.arange(part.start, part.stop)
                out = np.any([(start <= index) & (index < stop) for start, stop in ranges], axis=0)
                piece = piece[~out] if fill is None else np.where(out, fill, piece)
            if len(piece):
                yield piece


def _offset(parts: Sequence[Channel]) -> np.float64 | None:
    """The mean of one sensor's clips, or None if they are flat."""
    if any(channel.rate_hz != parts[0].require_rate_hz() for channel in parts):
        raise CrankscopeError(
            "the clips that follow it have another sample rate", "List the files in a manifest"
        )
    rows = [(*_extremes(piece, parts[0]), piece.sum(dtype=float), len(piece)) for piece in _pieces(parts)]
    if not rows:
        raise CrankscopeError("all of it is left out", "Put a stretch back")
    lows, highs, sums, counts = np.array(rows).T
    return None if _flat(lows.min(), highs.max()) else sums.sum() / counts.sum()


def _resampled(
    parts: Sequence[Channel], offset: np.float64 | None, rate_hz: float, size: int
) -> Iterator[np.ndarray]:
    """One sensor's clips end to end at ``rate_hz``, in blocks of ``size`` samples and a shorter last one.

    The offset is taken out, since it would ring at the ends of the resampling filter. A flat sensor gives zeros.
    """
    import soxr

    own_hz = parts[0].require_rate_hz()
    resampler, left = soxr.ResampleStream(own_hz, rate_hz, 1), sum(map(len, parts))
    held: list[np.ndarray] = []
    for piece in _pieces(parts, offset or 0.0):
        left -= len(piece)
        centred = np.zeros(len(piece), np.float32) if offset is None else (piece - offset).astype(np.float32)
        held.append(centred if own_hz == rate_hz else resampler.resample_chunk(centred, last=not left))
        if (count := sum(map(len, held))) >= size:
            *blocks, rest = np.split(np.concatenate(held), range(size, count + 1, size))
            yield from blocks
            held = [rest]
    yield np.concatenate(held)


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


def _flat(low: float, high: float) -> bool:
    return high - low <= 1e-5 * abs(high)


def _extremes(values: np.ndarray, channel: Channel) -> tuple[float, float]:
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise CrankscopeError(f"channel '{channel.key}' has missing values", "Cut them out or record again")
    return low, high


def _check_sensors(alive: np.ndarray, channels: Sequence[Channel], spec: InputSpec) -> None:
    """Refuse what the model cannot use. ``alive`` is false for each sensor that is flat throughout."""
    needed_hz = spec.extractor.lowest_rate_hz
    for channel, varies in zip(channels, alive, strict=True):
        if not (varies or (spec.tolerant and alive.any())):
            raise CrankscopeError(f"channel '{channel.key}' is flat", "Check the sensor and record again")
        if varies and channel.rate_hz and channel.rate_hz < needed_hz:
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

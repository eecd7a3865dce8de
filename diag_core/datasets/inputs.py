"""What a model takes in: which sensors, cut into which windows, and scaled how."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from diag_core.datasets.envelopes import TOP_HZ, envelope_features, unit_variance
from diag_core.datasets.orders import order_features
from diag_core.engine import Role
from diag_core.errors import CrankscopeError, about
from diag_core.records import Channel, Record
from diag_core.records.reading import AUDIO_SUFFIXES
from diag_core.records.samples import slices
from diag_core.signals.cycles import POINTS, Cycles
from diag_core.signals.mel import RANGE_DB, MelSettings, log_mel

SENSOR_ROLES: tuple[Role, ...] = ("vibration", "sound")
MEL_WINDOW_S = 2.0
FLOOR_DB = -40.0
"""White noise of unit variance lies at 14 dB, and a pure tone near 36."""
MAX_WINDOW_BYTES = 8 << 30
"""The most that one record's windows, or one data set's, may take in memory."""
ANY_RPM = (500.0, 6000.0)
"""Where to look for the speed of an engine whose rig gives no range, or that has no rig."""
UNCLOCKED_HZ = 10.0
"""The cycle rate taken for a table in crank angle that gives no speed."""


class Sensor(BaseModel):
    """A role, and the channel that had it in training. That channel is preferred where there are several."""

    model_config = ConfigDict(frozen=True)
    role: Role
    key: str


class InputSpec(BaseModel):
    """Stored in a checkpoint, so that new records are prepared as the training ones were."""

    model_config = ConfigDict(frozen=True)
    kind: Literal["cycles", "log-mel", "envelopes", "orders"]
    """The last two are the default model's, with a known TDC and without."""
    sensors: tuple[Sensor, ...] = Field(min_length=1, max_length=2)
    points: int = POINTS
    window_s: float = Field(default=MEL_WINDOW_S, gt=0, le=60)
    """Of a window in time. One in angle is a cycle, and envelopes are pooled over this long for a score."""
    mel: MelSettings = MelSettings()
    absolute: bool = False
    """Whether the cycles in training had a known TDC, so that new ones need it too."""
    top_hz: float = Field(default=TOP_HZ, gt=0)
    """The highest frequency in the envelopes."""
    usual_timing: tuple[float, float, float] = (UNCLOCKED_HZ, UNCLOCKED_HZ, 0.0)
    """The training windows' median `Windows.timing`."""

    @property
    def in_angle(self) -> bool:
        """Whether a window is one cycle in crank angle."""
        return self.kind in ("cycles", "envelopes")

    @property
    def tolerant(self) -> bool:
        """Whether the model does without a sensor that is missing or dead."""
        return self.kind in ("envelopes", "orders")


@dataclass(frozen=True, eq=False)
class Windows:
    signals: np.ndarray
    """(window, sensor, sample), float32, in each sensor's own unit."""
    start_s: np.ndarray
    duration_s: np.ndarray
    cycles: Cycles | None = None
    timing: np.ndarray | None = None
    """(window, 3): the lowest and highest cycle rate that it can have, in Hz, and the cylinders, or 0."""


def sensors_of(record: Record) -> list[Sensor]:
    """A record's vibration and sound channels. Mono or stereo audio with no rig is sound."""
    if record.rig is None and len(record.channels) <= (2 if is_audio(record) else 1):
        return [Sensor(role="sound", key=record.channels[0].key)]
    return [Sensor(role=role, key=c.key) for role in SENSOR_ROLES for c in record.with_role(role)]


def is_audio(record: Record) -> bool:
    return PurePath(record.name).suffix.lower() in AUDIO_SUFFIXES


def sensor_channels(record: Record, spec: InputSpec) -> list[Channel]:
    """The channel that stands for each of the model's sensors. To a tolerant model a missing one is silent."""
    available = sensors_of(record)
    found: list[Channel | None] = []
    for sensor in spec.sensors:
        alike = [other for other in available if other.role == sensor.role]
        chosen = sensor if sensor in alike else next(iter(alike), None)
        found.append(record.channel(chosen.key) if chosen else None)
        available = [other for other in available if other != chosen]
    present = next(filter(None, found), None)
    if present is None or (None in found and not spec.tolerant):
        role = " or ".join(s.role for s, channel in zip(spec.sensors, found, strict=True) if channel is None)
        raise CrankscopeError(
            f"the model needs a {role} channel, and this record has none",
            "Give a channel that role in its rig, or use a model for its own sensors",
            record.name,
        )
    return [
        channel or replace(present, key=sensor.key, scale=0.0, offset=0.0)
        for sensor, channel in zip(spec.sensors, found, strict=True)
    ]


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
        return ANY_RPM[0] / 120, ANY_RPM[1] / 120, 0
    low, high = np.array(record.engine.rpm_range or ANY_RPM) * 6 / record.engine.cycle_deg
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


def without_blank_sensors(record: Record) -> Record:
    """A logger fills an unplugged input with what is not a number, which would cost every cycle."""
    sensors = record.with_role(*SENSOR_ROLES)
    blank = [c for c in sensors if not any(np.isfinite(c.samples[part]).any() for part in slices(len(c)))]
    if len(blank) in (0, len(sensors)):
        return record
    return replace(record, channels=tuple(c for c in record.channels if c not in blank))


def features(signals: np.ndarray, spec: InputSpec, timing: np.ndarray | None = None) -> np.ndarray:
    """What the model sees. Each window is scaled by itself alone, so neither gain nor offset gets through.

    Cycles give (window, sensor, point) from -1 to 1. A log-mel is taken at unit variance, and gives
    (window, band, frame) as the part of 80 dB by which each cell is above `FLOOR_DB`. Envelopes and orders
    give (window, sensor, feature), and take the windows' ``timing``, or else the training's usual one.
    """
    if spec.kind == "cycles":
        low, high = signals.min(axis=-1, keepdims=True), signals.max(axis=-1, keepdims=True)
        scaled = signals - (high + low) / 2
        scaled /= np.where(high > low, (high - low) / 2, 1)
        return scaled
    from diag_core.cache import cached

    content = "features", signals, spec.model_dump_json(), timing
    return cached(content, lambda: {"features": spectral_features(signals, spec, timing)})["features"]


def spectral_features(signals: np.ndarray, spec: InputSpec, timing: np.ndarray | None) -> np.ndarray:
    """`features` without the cache, for signals that will not come again."""
    if spec.kind == "log-mel":
        return np.maximum(log_mel(unit_variance(signals[:, 0]), spec.mel) - FLOOR_DB, 0) / RANGE_DB
    timing = np.tile(spec.usual_timing, (len(signals), 1)) if timing is None else timing
    if spec.kind == "envelopes":
        return envelope_features(signals, timing[:, 0], spec.top_hz)
    return order_features(signals, timing, spec.mel.rate_hz)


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
    needed_hz = {"envelopes": 1.5 * spec.top_hz, "orders": 0.9 * spec.mel.rate_hz}.get(spec.kind, 0)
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

"""What a model takes in: which sensors, cut into which windows, and scaled how."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from diag_core.engine import Role
from diag_core.errors import CrankscopeError, about
from diag_core.records import Channel, Record
from diag_core.signals.cycles import POINTS, Cycles
from diag_core.signals.mel import RANGE_DB, MelSettings, log_mel

SENSOR_ROLES: tuple[Role, ...] = ("vibration", "sound")
MEL_WINDOW_S = 2.0
FLOOR_DB = -40.0
"""White noise of unit variance lies at 14 dB, and a pure tone near 36."""
MAX_WINDOW_BYTES = 8 << 30
"""The most that one record's windows, or one data set's, may take in memory."""


class Sensor(BaseModel):
    """A role, and the channel that had it in training. That channel is preferred where there are several."""

    model_config = ConfigDict(frozen=True)
    role: Role
    key: str


class InputSpec(BaseModel):
    """Stored in a checkpoint, so that new records are prepared as the training ones were."""

    model_config = ConfigDict(frozen=True)
    kind: Literal["cycles", "log-mel"]
    sensors: tuple[Sensor, ...] = Field(min_length=1, max_length=2)
    points: int = POINTS
    window_s: float = Field(default=MEL_WINDOW_S, gt=0, le=60)
    """Of a log-mel window. A window in crank angle is one cycle."""
    mel: MelSettings = MelSettings()
    absolute: bool = False
    """Whether the cycles in training had a known TDC, so that new ones need it too."""


@dataclass(frozen=True, eq=False)
class Windows:
    signals: np.ndarray
    """(window, sensor, sample), float32, in each sensor's own unit."""
    start_s: np.ndarray
    duration_s: np.ndarray
    cycles: Cycles | None = None


def sensors_of(record: Record) -> list[Sensor]:
    """A record's vibration and sound channels. Audio with one channel and no rig is sound."""
    if record.rig is None and len(record.channels) == 1:
        return [Sensor(role="sound", key=record.channels[0].key)]
    return [Sensor(role=role, key=c.key) for role in SENSOR_ROLES for c in record.with_role(role)]


def sensor_channels(record: Record, spec: InputSpec) -> list[Channel]:
    """The channel that stands for each of the model's sensors."""
    available = sensors_of(record)
    channels = []
    for sensor in spec.sensors:
        alike = [other for other in available if other.role == sensor.role]
        if not alike:
            raise CrankscopeError(
                f"the model needs a {sensor.role} channel, and this record has none",
                f"Give a channel the role '{sensor.role}' in its rig, or use a model for its own sensors",
                record.name,
            )
        chosen = sensor if sensor in alike else alike[0]
        available.remove(chosen)
        channels.append(record.channel(chosen.key))
    return channels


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
        signals = np.stack([cycles.values(channel.key) for channel in channels], axis=1)
        _check_signals(signals, channels)
    return Windows(signals, cycles.start_s, cycles.engine.cycle_deg / 6 / cycles.rpm, cycles)


def time_windows(clips: Sequence[Record], spec: InputSpec) -> Windows:
    """Windows of ``spec.window_s`` end to end, over consecutive clips of one recording. There may be none."""
    import soxr

    with about(clips[0].name):
        channels = [sensor_channels(clip, spec)[0] for clip in clips]
        rate_hz = channels[0].require_rate_hz()
        if any(channel.rate_hz != rate_hz for channel in channels):
            raise CrankscopeError(
                "the clips that follow it have another sample rate", "List the files in a manifest"
            )
        check_size(sum(map(len, channels)))
        samples = np.concatenate([channel.read() for channel in channels])
        _check_signals(samples[None, None], channels[:1])
    # An offset would ring at the ends of the resampling filter.
    samples = (samples - samples.mean(dtype=float)).astype(np.float32)
    if rate_hz != spec.mel.rate_hz:
        samples = soxr.resample(samples, rate_hz, spec.mel.rate_hz)
    length = round(spec.window_s * spec.mel.rate_hz)
    count = len(samples) // length
    signals = samples[: count * length].reshape(count, 1, length)
    return Windows(signals, np.arange(count) * spec.window_s, np.full(count, spec.window_s))


def cut_windows(clips: Sequence[Record], spec: InputSpec) -> Windows:
    """The windows of one record or, for a log-mel, of consecutive clips."""
    from diag_core.signals import align

    if spec.kind == "log-mel":
        return time_windows(clips, spec)
    (record,) = clips
    with about(record.name):
        sensor_channels(record, spec)
        return cycle_windows(align(record, points=spec.points), spec)


def features(signals: np.ndarray, spec: InputSpec) -> np.ndarray:
    """What the model sees. Each window is scaled by itself alone, so neither gain nor offset gets through.

    Cycles give (window, sensor, point) from -1 to 1. A log-mel is taken at unit variance, and gives
    (window, band, frame) as the part of 80 dB by which each cell is above `FLOOR_DB`.
    """
    if spec.kind == "cycles":
        low, high = signals.min(axis=-1, keepdims=True), signals.max(axis=-1, keepdims=True)
        scaled = signals - (high + low) / 2
        scaled /= np.where(high > low, (high - low) / 2, 1)
        return scaled
    centred = signals[:, 0] - signals[:, 0].mean(axis=-1, keepdims=True)
    spread = centred.std(axis=-1, keepdims=True)
    centred /= np.where(spread > 0, spread, 1)
    return np.maximum(log_mel(centred, spec.mel) - FLOOR_DB, 0) / RANGE_DB


def check_size(samples: int) -> None:
    if 4 * samples > MAX_WINDOW_BYTES:
        raise CrankscopeError(
            f"the windows would take more than {MAX_WINDOW_BYTES >> 30} GB of memory",
            "Use fewer or shorter records; several short ones teach more than a long one",
        )


def _check_signals(signals: np.ndarray, channels: Sequence[Channel]) -> None:
    for channel, values in zip(channels, signals.swapaxes(0, 1), strict=True):
        low, high = values.min(), values.max()
        if not np.isfinite([low, high]).all():
            raise CrankscopeError(
                f"channel '{channel.key}' has missing values", "Cut them out or record again"
            )
        if high - low <= 1e-5 * abs(high):
            raise CrankscopeError(f"channel '{channel.key}' is flat", "Check the sensor and record again")

"""What a model takes in: which sensors, cut into which windows, and turned into which features."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from diag_core.engine import Role
from diag_core.features.envelopes import TOP_HZ, envelope_features, unit_variance
from diag_core.features.orders import order_features
from diag_core.signals.cycles import POINTS
from diag_core.signals.mel import RANGE_DB, MelSettings, log_mel

MEL_WINDOW_S = 2.0
FLOOR_DB = -40.0
"""White noise of unit variance lies at 14 dB, and a pure tone near 36."""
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

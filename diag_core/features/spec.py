"""What a model takes in: which sensors, cut into which windows, and turned into which features."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from diag_core.engine import Role
from diag_core.features.envelopes import TOP_HZ
from diag_core.features.extractors import EXTRACTORS, LOWEST_RATE_HZ, MAX_WINDOW_S, Extractor
from diag_core.features.row_store import Rows, chunk_slices, collect, map_on_cores
from diag_core.signals.cycles import POINTS
from diag_core.signals.mel import MelSettings

WINDOW_S = 2.0
"""The default length of a window in time, which is the BiGRUT paper's."""
UNCLOCKED_HZ = 10.0
"""The cycle rate assumed for a table in crank angle that gives no speed: a four-stroke at 1200 rpm."""
IMPACT_ROLES: tuple[Role, ...] = ("vibration",)
"""A click in a microphone is mostly ignition interference or handling. In an accelerometer it is an impact in
the engine, which is what many faults are."""


class Sensor(BaseModel):
    """One input of a model: a role, and the key of the channel that it was in training."""

    model_config = ConfigDict(frozen=True)
    role: Role
    key: str


class InputSpec(BaseModel):
    """Stored in a checkpoint, so that new records are prepared as the training records were."""

    model_config = ConfigDict(frozen=True)
    kind: Literal["cycles", "log-mel", "envelopes", "orders"]
    """Names the `extractor`."""
    sensors: tuple[Sensor, ...] = Field(min_length=1)
    """In the order of the model's inputs."""
    unused: tuple[Sensor, ...] = ()
    """Other channels of the same roles in the training records. None of them may stand in for an input."""
    points: int = POINTS
    window_s: float = Field(default=WINDOW_S, gt=0, le=MAX_WINDOW_S)
    """The length of a window in time, or of the pool of cycles that get one score together."""
    mel: MelSettings = MelSettings()
    """Its ``rate_hz`` is the sample rate of every window in time."""
    absolute: bool = False
    """Whether the cycles in training had a known TDC, so that new ones need it too."""
    top_hz: float = Field(default=TOP_HZ, gt=0)
    """The highest frequency in the envelopes."""
    impact_roles: tuple[Role, ...] = ()
    """The roles whose order levels keep their clicks. Training sets `IMPACT_ROLES`; older checkpoints have none."""
    extended: bool = False
    """Whether order levels are the extended ones of `orders`. Training sets it; older checkpoints lack it."""
    usual_timing: tuple[float, float, float] = (UNCLOCKED_HZ, UNCLOCKED_HZ, 0.0)
    """The training windows' median `Windows.timing`."""

    @property
    def extractor(self) -> Extractor:
        return EXTRACTORS[self.kind](self)

    @property
    def in_angle(self) -> bool:
        """Whether a window is one cycle in crank angle."""
        return self.extractor.in_angle

    @property
    def tolerant(self) -> bool:
        """Whether the model does without a sensor that is missing or dead."""
        return self.extractor.tolerant

    @property
    def preprocessing(self) -> str:
        """How to make one window's features, in words."""
        sensors = " and ".join(f"{sensor.role} ('{sensor.key}')" for sensor in self.sensors)
        if self.in_angle:
            tdc = ", with the reference cylinder's firing TDC in the middle" * self.absolute
            window = f"one cycle of {sensors} at {self.points} even angles{tdc}, less any delay"
        else:
            window = f"{self.window_s:g} s of {sensors} at {self.mel.rate_hz} Hz"
        return f"A window is {window}. {self.extractor.steps} diag_core.features.features does exactly this."

    @property
    def novelty_spec(self) -> "InputSpec | None":
        """The default model's features of the same windows, which the novelty detector works on.

        There are none of cycles in relative angle, or of windows at too low a rate.
        """
        if self.in_angle:
            return self.model_copy(update={"kind": "envelopes"}) if self.absolute else None
        return self.model_copy(update={"kind": "orders"}) if self.mel.rate_hz >= LOWEST_RATE_HZ else None

    def for_duration(self, duration_s: float | None) -> "InputSpec":
        """This, with its window cut down to a record of ``duration_s`` where the extractor allows that."""
        if duration_s and self.extractor.shortest_s <= duration_s < self.window_s:
            return self.model_copy(update={"window_s": int(20 * duration_s) / 20})
        return self

    def pools(self, origin: np.ndarray, timing: np.ndarray | None) -> np.ndarray:
        """(window,): a rising number, shared by the windows that get one score together.

        Where the extractor pools, the cycles of each ``origin`` are shared evenly among the fewest pools that
        last at most `window_s`. Otherwise every window stands alone.
        """
        if not self.extractor.pooled or timing is None:
            return np.arange(len(origin))
        numbers: list[np.ndarray] = []
        for own in np.split(timing[:, 0], np.flatnonzero(np.diff(origin)) + 1):
            count = -(-len(own) // max(1, int(self.window_s * own.min())))
            numbers.append((numbers[-1][-1] + 1 if numbers else 0) + np.arange(len(own)) * count // len(own))
        return np.concatenate(numbers)


def features_in_chunks(signals: Rows, spec: InputSpec, timing: np.ndarray | None = None) -> Rows:
    """`features` of any number of windows, a chunk at a time on all cores."""

    def of_chunk(part: slice) -> np.ndarray:
        return features(signals[part], spec, None if timing is None else timing[part])

    return collect(map_on_cores(of_chunk, chunk_slices(signals)))


def features(signals: np.ndarray, spec: InputSpec, timing: np.ndarray | None = None) -> np.ndarray:
    """What the model sees. Each window is scaled by itself alone, so neither gain nor offset gets through.

    Parameters
    ----------
    signals
        (window, sensor, sample), as `cut_windows` gives them.
    spec
        The model's input.
    timing
        The windows' `Windows.timing`. By default, that of a typical training window.

    Returns
    -------
    numpy.ndarray
        A row for each window, in the shape that the class of ``spec.extractor`` states.
    """
    if not spec.extractor.worth_caching:
        return spectral_features(signals, spec, timing)
    from diag_core.cache import cached

    content = "features", signals, spec.model_dump_json(), timing
    return cached(content, lambda: {"features": spectral_features(signals, spec, timing)})["features"]


def spectral_features(signals: np.ndarray, spec: InputSpec, timing: np.ndarray | None) -> np.ndarray:
    """`features` without the cache, for signals that will not come again."""
    timing = np.tile(spec.usual_timing, (len(signals), 1)) if timing is None else timing
    return spec.extractor.transform(signals, timing)

"""The feature extractors: one class for each `InputSpec.kind`, which holds all that differs between the kinds.

To add a kind, subclass `Extractor`, and name it in `EXTRACTORS` and in `InputSpec.kind`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.features import envelopes, orders
from diag_core.signals.mel import RANGE_DB, MelSettings, log_mel

if TYPE_CHECKING:
    from diag_core.features.spec import InputSpec

FLOOR_DB = -40.0
"""The log-mel level that becomes 0. White noise of unit variance lies at 14 dB, and a pure tone near 36."""
MIN_WINDOW_S, MAX_WINDOW_S = 0.25, 60.0
"""A quarter of a second is about one and a half cycles at idle."""
LOWEST_RATE_HZ = 2000
"""Order features follow the speed in signals of this rate, so they cannot be taken from a slower one."""
USABLE_BANDWIDTH = 0.45
"""The part of the sample rate that an anti-aliasing filter leaves untouched."""
RATE_TOLERANCE = 0.9
"""A sample rate that is at least this part of another is as good as it: 44.1 kHz passes for 48 kHz."""


@dataclass(frozen=True)
class Extractor(ABC):
    """Turns windows into features, with the settings of ``spec``. Get one from `InputSpec.extractor`."""

    spec: "InputSpec"

    in_angle: ClassVar[bool]
    """Whether a window is one cycle in crank angle, rather than a stretch of time."""
    tolerant: ClassVar[bool] = False
    """Whether it takes any number of sensors, and does without one that is missing or dead."""
    most_sensors: ClassVar[int | None] = None
    """How many inputs the published networks have. They take one channel of a role. None for no limit."""
    pooled: ClassVar[bool] = False
    """Whether consecutive windows get one score together, over ``spec.window_s``."""
    separate_sensors: ClassVar[bool] = False
    """Whether the features are (window, sensor, feature), and a sensor's depend on no other sensor."""
    worth_caching: ClassVar[bool] = True
    shortest_s: ClassVar[float] = np.inf
    """A record shorter than a window is still judged, as one window, if it lasts this long."""
    enough_cycles: ClassVar[int | None] = None
    """Where a second holds this many engine cycles, the default window is a second."""

    @abstractmethod
    def transform(self, signals: np.ndarray, timing: np.ndarray) -> np.ndarray:
        """The features of ``signals`` (window, sensor, sample), given their `Windows.timing`."""

    @property
    @abstractmethod
    def steps(self) -> str:
        """`transform` in words, for someone who must repeat it outside Python."""

    @property
    def lowest_rate_hz(self) -> float:
        """A channel sampled more slowly than this is refused."""
        return 0.0

    @property
    def min_window_s(self) -> float:
        return MIN_WINDOW_S

    def useful_rate_hz(self, asked_hz: float | None) -> float:
        """Training records slower than this narrow the model's bandwidth; 0 if its bandwidth is fixed."""
        return 0.0

    def at_rate(self, rate_hz: float) -> "InputSpec":
        """``spec``, with its bandwidth narrowed to what records sampled at ``rate_hz`` hold."""
        return self.spec


class _InAngle(Extractor):
    in_angle = True

    @property
    def min_window_s(self) -> float:
        return 0.001

    def at_rate(self, rate_hz: float) -> "InputSpec":
        return self.spec.model_copy(update={"top_hz": min(self.spec.top_hz, USABLE_BANDWIDTH * rate_hz)})


class CycleWaveform(_InAngle):
    """CDCFN's input: (window, sensor, point), each row scaled to run from -1 to 1."""

    most_sensors = 2
    worth_caching = False

    def transform(self, signals: np.ndarray, timing: np.ndarray) -> np.ndarray:
        low, high = signals.min(axis=-1, keepdims=True), signals.max(axis=-1, keepdims=True)
        scaled = signals - (high + low) / 2
        scaled /= np.where(high > low, (high - low) / 2, 1)
        return scaled

    @property
    def steps(self) -> str:
        return "Scale each sensor's row to run from -1 to 1."


class LogMel(Extractor):
    """BiGRUT's input: (window, band, frame), as the part of 80 dB by which each cell is above `FLOOR_DB`."""

    in_angle = False
    most_sensors = 1

    def transform(self, signals: np.ndarray, timing: np.ndarray) -> np.ndarray:
        level_db = log_mel(envelopes.unit_variance(signals[:, 0]), self.spec.mel)
        return np.maximum(level_db - FLOOR_DB, 0) / RANGE_DB

    @property
    def steps(self) -> str:
        mel = self.spec.mel
        return (
            f"At zero mean and unit variance, take its mel power in dB (centred Hann frames of {mel.fft_size} "
            f"every {mel.hop} samples, {mel.bands} Slaney bands from {mel.low_hz:g} to {mel.high_hz:g} Hz, "
            f"floored {RANGE_DB:g} dB below its peak). Add {-FLOOR_DB:g}, clip at 0 and divide by {RANGE_DB:g}."
        )

    @property
    def min_window_s(self) -> float:
        return max(MIN_WINDOW_S, 4 * self.spec.mel.hop / self.spec.mel.rate_hz)


class BandEnvelopes(_InAngle):
    """The default model's input where TDC is known: (window, sensor, feature). See `envelopes`."""

    tolerant = pooled = separate_sensors = True

    def transform(self, signals: np.ndarray, timing: np.ndarray) -> np.ndarray:
        return envelopes.envelope_features(signals, timing[:, 0], self.spec.top_hz)

    @property
    def steps(self) -> str:
        edges_hz = ", ".join(f"{edge * self.spec.top_hz:.0f}" for edge in envelopes.EDGES)
        return (
            f"For each sensor, take the power envelopes of the bands between {edges_hz} Hz in {envelopes.CELLS} "
            f"cells, add {envelopes.FLOOR} of each one's median, and take the natural log less its mean. Append "
            f"the log of the spectrum in {envelopes.SPECTRUM} bands from {envelopes.LOWEST * self.spec.top_hz:.0f} "
            "Hz, less its mean. A lost sensor is a row of zeros."
        )

    @property
    def lowest_rate_hz(self) -> float:
        """At this rate, more than half of the highest band is still there."""
        return 1.5 * self.spec.top_hz

    def useful_rate_hz(self, asked_hz: float | None) -> float:
        """A slow engine's cycle, at ``spec.points`` angles, is itself sampled more slowly than its record."""
        timed = "usual_timing" in self.spec.model_fields_set
        grid_hz = self.spec.points * self.spec.usual_timing[0] if timed else np.inf
        return min(asked_hz or np.inf, envelopes.TOP_HZ / USABLE_BANDWIDTH, grid_hz)


class OrderLevels(Extractor):
    """The default model's input where TDC is not known: (window, sensor, feature). See `orders`."""

    in_angle = False
    tolerant = True
    shortest_s = 0.75
    enough_cycles = 10  # to resolve the order lines from the gaps between them

    @property
    def width(self) -> int:
        """How many features each sensor has."""
        return len(orders.NAMES) if self.spec.extended else orders.BASIC

    def transform(self, signals: np.ndarray, timing: np.ndarray) -> np.ndarray:
        impacts = [at for at, sensor in enumerate(self.spec.sensors) if sensor.role in self.spec.impact_roles]
        return orders.order_features(
            signals, timing, self.spec.mel.rate_hz, impacts, extended=self.spec.extended
        )

    @property
    def steps(self) -> str:
        restore = "".join(f" (of {role}, with its clicks left in)" for role in self.spec.impact_roles)
        return (
            f"For each sensor, turn down clicks, find the speed, and take the first {self.width} values "
            f"that diag_core.features.orders.NAMES lists{restore}. A lost sensor is a row of zeros."
        )

    @property
    def lowest_rate_hz(self) -> float:
        return RATE_TOLERANCE * self.spec.mel.rate_hz

    def useful_rate_hz(self, asked_hz: float | None) -> float:
        return asked_hz or MelSettings().rate_hz

    def at_rate(self, rate_hz: float) -> "InputSpec":
        rate_hz = round(min(self.spec.mel.rate_hz, rate_hz))
        if rate_hz < LOWEST_RATE_HZ:
            raise CrankscopeError(
                f"{rate_hz} Hz is too low a sample rate for the default model without a crank signal",
                f"Record at {LOWEST_RATE_HZ} Hz or more",
            )
        return self.spec.model_copy(update={"mel": MelSettings(rate_hz, high_hz=rate_hz / 2)})


EXTRACTORS: dict[str, type[Extractor]] = {
    "cycles": CycleWaveform,
    "log-mel": LogMel,
    "envelopes": BandEnvelopes,
    "orders": OrderLevels,
}

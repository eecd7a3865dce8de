"""A record: the channels of one file, and the rig that says what they are."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from diag_core.engine import ChannelSpec, Engine, Rig, Role
from diag_core.errors import CrankscopeError, MissingSettingError, suggest

SIMULATED_MARK = "Simulated by Crankscope"
"""The comment in an audio file that the simulator wrote, so that the label travels with the samples."""


class Samples(Protocol):
    """An array, or samples on disk that are read a slice at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: slice, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Channel:
    """One signal at its own rate. It may be larger than memory, so take it in slices with `read`."""

    key: str
    samples: Samples
    rate_hz: float | None
    """None where the file gives no rate, for a list of edges and for a table in crank angle."""
    unit: str = ""
    column: int = 1
    scale: float = 1.0
    offset: float = 0.0
    start_s: float = 0.0
    """When its first sample was taken, from the record's first sample."""
    time_s: Samples | None = None
    """The time of every sample from the record's first, only where they are not evenly spaced."""
    spec: ChannelSpec | None = None
    """Its entry in the rig. A channel without one is stored and not used."""

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def role(self) -> Role | None:
        return self.spec.role if self.spec else None

    @property
    def delay_s(self) -> float:
        """The travel time to remove."""
        return (self.spec.delay_s if self.spec else None) or 0.0

    @property
    def duration_s(self) -> float | None:
        if self.time_s is not None:
            return float(self.time_s[-1:][0] - self.time_s[:1][0])
        return len(self) / self.rate_hz if self.rate_hz else None

    def read(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Samples ``start`` to ``stop`` in `unit`, as floats. Do not write to the result."""
        values = self.samples[start:stop]
        values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        return values if (self.scale, self.offset) == (1, 0) else values * self.scale + self.offset

    def require_rate_hz(self) -> float:
        """The sample rate, or an error that asks for it."""
        if self.rate_hz is None:
            raise MissingSettingError(
                f"channel '{self.key}' has no sample rate",
                "Give rate_hz at the top of the rig file, or give a time column the role 'time'",
            )
        return self.rate_hz


@dataclass(frozen=True, eq=False)
class Record:
    """The channels of one file. With a rig they have roles, and pressure is in bar, lift in mm and speed
    in rpm wherever their units are known."""

    name: str
    channels: tuple[Channel, ...]
    rig: Rig | None = None
    simulated: bool = False
    notes: tuple[str, ...] = ()
    """What the reader noticed, such as a file cut short."""
    counter: Channel | None = None
    """A first column that only counts the samples. It is no channel unless a rig gives it a role."""
    without_rig: "Record | None" = None
    """The record as it was before its rig, so that another rig can take that one's place."""

    def __post_init__(self) -> None:
        if not any(len(channel) for channel in self.channels):
            raise CrankscopeError("the file holds no samples", "Export the record again", self.name)

    @property
    def engine(self) -> Engine:
        if self.rig is None:
            raise MissingSettingError(
                "the record has no rig",
                "Give it a rig file that names the engine and its channels",
                self.name,
            )
        return self.rig.engine

    @property
    def duration_s(self) -> float | None:
        ends = [c.start_s + c.duration_s for c in self.channels if c.duration_s is not None]
        return max(ends, default=None)

    def channel(self, key: str) -> Channel:
        for channel in self.channels:
            if channel.key == key:
                return channel
        keys = [channel.key for channel in self.channels]
        raise CrankscopeError(f"there is no channel '{key}'", suggest(key, keys), self.name)

    def with_role(self, *roles: Role) -> list[Channel]:
        """The channels that have any of ``roles``, in the order of ``roles``."""
        return [channel for role in roles for channel in self.channels if channel.role == role]

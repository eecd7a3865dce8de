"""A record: the channels of one file, and the rig that says what they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np

from diag_core.engine import ChannelSpec, Engine, Rig, Role
from diag_core.engine.conditions import engine_under
from diag_core.errors import CrankscopeError, MissingSettingError, about, suggest
from diag_core.records.notes import Note
from diag_core.words import some_names

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

SIMULATED_MARK = "Simulated by Crankscope"
"""The comment in an audio file that the simulator wrote, so that the label travels with the samples."""


class Samples(Protocol):
    """An array, or samples on disk that are read a slice at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: slice, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False, repr=False)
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

    def __repr__(self) -> str:
        facts = [self.role, self.unit, f"{len(self):,} samples", self.rate_hz and f"{self.rate_hz:,.10g} Hz"]
        return f"<Channel '{self.key}': {', '.join(str(fact) for fact in facts if fact)}>"

    @property
    def role(self) -> Role | None:
        return self.spec.role if self.spec else None

    @property
    def delay_s(self) -> float:
        """How long sound takes to reach this sensor, from the rig. Alignment removes it."""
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

    def times_s(self) -> np.ndarray:
        """When each sample was taken, in seconds from the record's first."""
        if self.time_s is not None:
            return self.time_s[:]
        return self.start_s + np.arange(len(self)) / self.require_rate_hz()

    def require_rate_hz(self) -> float:
        """The sample rate, or an error that asks for it."""
        if self.rate_hz is None:
            raise MissingSettingError(
                f"channel '{self.key}' has no sample rate",
                "Give rate_hz at the top of the rig file, or give a time column the role 'time'",
            )
        return self.rate_hz


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """The channels of one file, as `read_record` gives them.

    With a rig the channels have roles, and pressure is in bar, lift in mm and speed in rpm wherever their
    units are known.

    Attributes
    ----------
    name
        The file's name.
    channels
        In the file's order. Each has its own rate and length.
    rig
        The engine, and what each channel measures.
    simulated
        Whether Crankscope's simulator made it.
    reader_notes
        What the reader left out, could not interpret or had to assume. `notes` gives them as sentences.
    counter
        A first column that only counts the samples. It is no channel unless a rig gives it a role.
    without_rig
        The record as it was before its rig was applied, so that another rig can replace that one.
    conditions
        From its manifest or its workspace, such as ``compression_ratio`` or ``spark_deg``. See `with_conditions`.
    is_sound
        Whether it came from a sound or video file, whatever that file's ending.

    Examples
    --------
    >>> import crankscope as cs
    >>> record = cs.read("healthy.flac", rig="rig.toml")
    >>> record.channel("vibration").rate_hz
    51200.0
    >>> list(record.to_frame("vibration", "sound").columns)
    ['vibration', 'sound']
    """

    name: str
    channels: tuple[Channel, ...]
    rig: Rig | None = None
    simulated: bool = False
    reader_notes: tuple[Note, ...] = ()
    counter: Channel | None = None
    without_rig: "Record | None" = None
    conditions: Mapping[str, str] = field(default_factory=dict)
    is_sound: bool = False

    def __post_init__(self) -> None:
        if not any(len(channel) for channel in self.channels):
            raise CrankscopeError("the file holds no samples", "Export the record again", self.name)

    def __repr__(self) -> str:
        keys = [channel.key for channel in self.channels]
        listed = some_names(keys, 5)
        facts = [listed, self.duration_s and f"{self.duration_s:.4g} s", self.simulated and "simulated"]
        return f"<Record '{self.name}': {'; '.join(str(fact) for fact in facts if fact)}>"

    @property
    def notes(self) -> tuple[str, ...]:
        """What the reader noticed, such as a file cut short, as sentences."""
        return tuple(note.message for note in self.reader_notes)

    @cached_property
    def engine(self) -> Engine:
        """The rig's engine, with the keys that this record's conditions set."""
        if self.rig is None:
            raise MissingSettingError(
                "the record has no rig",
                "Give it a rig file that names the engine and its channels",
                self.name,
            )
        # Samples in time have their own clock, so for them an rpm column is only a label, in any words.
        given = {key: cell for key, cell in self.conditions.items() if key != "rpm" or self.in_angle}
        with about(self.name):
            return engine_under(self.rig.engine, given)

    @property
    def in_angle(self) -> bool:
        """Whether it is sampled in crank angle: it has an angle column, or an encoder clocked it."""
        return bool(self.with_role("angle") or (self.rig and self.rig.step_deg))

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

    def plot(self, *keys: str, span_s: tuple[float, float] | None = None) -> "go.Figure":
        """The channels against time, stacked on one zoom. A long trace keeps its peaks as it is decimated.

        Parameters
        ----------
        *keys
            The channels to draw. By default the first eight.
        span_s
            The start and end, in seconds (in samples for a record with no clock). By default all of it.

        Returns
        -------
        plotly.graph_objects.Figure
        """
        from diag_core.plots.trace import trace_figure

        return trace_figure(self, [self.channel(key) for key in keys], span_s)

    def to_frame(self, *keys: str) -> "pd.DataFrame":
        """The samples as a table in memory, with a column for each channel in its own unit.

        Parameters
        ----------
        *keys
            The channels to take. By default all but time columns, which the index replaces.

        Returns
        -------
        pandas.DataFrame
            Indexed by ``time_s``, or by ``sample`` where a channel has no clock. Nothing is resampled: a
            slower channel has NaN between its samples. ``attrs["units"]`` holds each column's unit.
        """
        import pandas as pd

        channels = [self.channel(key) for key in keys] or [c for c in self.channels if c.role != "time"]
        timed = all(channel.duration_s is not None for channel in channels)
        columns = {}
        for channel in channels:
            # Times are rounded to a picosecond so that clocks join, and counted where rounding repeats them.
            index = pd.Series(channel.times_s().round(12) if timed else np.arange(len(channel)))
            repeat = np.zeros(len(index), int) if index.is_unique else index.groupby(index).cumcount()
            columns[channel.key] = pd.Series(channel.read(), [index, repeat])
        frame = pd.DataFrame(columns).sort_index().droplevel(1).rename_axis("time_s" if timed else "sample")
        frame.attrs["units"] = {channel.key: channel.unit for channel in channels}
        return frame

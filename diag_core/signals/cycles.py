"""A record cut into working cycles, and put in crank angle on demand."""

import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from diag_core.engine import Engine, Role
from diag_core.errors import CrankscopeError
from diag_core.files import replacing
from diag_core.progress import Progress, silent
from diag_core.records.record import Channel, Record
from diag_core.signals.angle_track import AngleReference, AngleTrack, Gap
from diag_core.signals.resample import sample_between, subdivide

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go

POINTS = 5120
MIN_POINTS, MAX_POINTS = 16, 1_000_000
KNOTS = 320
"""The track is read at about this many angles a cycle, and the points are spread evenly between them."""
BLOCK_POINTS = 1 << 20
MEASURED_ROLES: tuple[Role, ...] = ("vibration", "sound", "pressure", "valve_lift")
RIPPLE_NOTES = {
    "modelled": "Speed between the pulses is worked out from the cylinder's pressure, not measured.",
    "ignored": (
        "Speed ripple within the cycle is not measured. It stays in the angle as an error: tenths of a degree "
        "on a smooth engine, and several degrees on a single cylinder or with a misfire."
    ),
}

Index = slice | Sequence[int] | np.ndarray
"""Which of the kept cycles: a slice, their places counted from 0, or a mask."""


@dataclass(frozen=True)
class Dropped:
    """A cycle that was left out, or a stretch in which no cycles could be counted."""

    time_s: float
    reason: str


@dataclass(frozen=True, eq=False)
class Cycles:
    """The whole working cycles of a record, as `align` returns them.

    It holds no samples. `values` resamples the channels and cycles that are asked for, so a record may be larger
    than memory. ``len(cycles)`` is the number of cycles kept.

    Attributes
    ----------
    record : Record
        The record that the cycles are cut from.
    track : AngleTrack
        Its crank angle against time.
    numbers : ndarray, (cycle,)
        Each kept cycle's count along the track. Neighbours in time differ by 1.
    dropped : tuple of Dropped
        The time of each cycle that was left out, and the reason.
    points : int
        Angles in each cycle. See `angle_deg`.

    Examples
    --------
    >>> from diag_core.signals import align
    >>> from diag_core.engine import PRESETS
    >>> from diag_core.simulation import Scenario, simulate
    >>> engine = PRESETS["Six-cylinder truck diesel"]
    >>> scenario = Scenario(engine=engine, rpm=1200, seconds=1, channels=("vibration", "wheel", "pressure"))
    >>> cycles = align(simulate(scenario).record, points=720)
    >>> mean, deviation = cycles.mean("pressure")
    >>> mean.shape, float(cycles.angle_deg[-1])
    ((720,), 719.0)
    >>> cycles.to_frame("pressure").index.names
    FrozenList(['cycle', 'angle_deg'])
    """

    record: Record
    track: AngleTrack
    numbers: np.ndarray
    dropped: tuple[Dropped, ...] = ()
    points: int = POINTS

    def __len__(self) -> int:
        return len(self.numbers)

    def __repr__(self) -> str:
        speed = f" at {self.mean_rpm:.0f} rpm" if self.track.clocked and len(self) else ""
        return (
            f"<Cycles of {self.record.name}: {len(self)} kept{speed}, {len(self.dropped)} dropped, "
            f"{'absolute' if self.absolute else 'relative'} angles from the {self.reference}>"
        )

    @property
    def engine(self) -> Engine:
        return self.record.engine

    @property
    def reference(self) -> AngleReference:
        """What the angle comes from."""
        return self.track.reference

    @property
    def absolute(self) -> bool:
        """Whether the reference cylinder's firing TDC is in the middle of the cycle."""
        return self.track.absolute

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know before trusting the angles, as sentences."""
        track = self.track
        lead = "The anchor supplies TDC. " if track.absolute else "Angles are relative. "
        relative = track.why_relative and lead + track.why_relative
        return tuple(filter(None, (relative, RIPPLE_NOTES.get(track.ripple), *track.notes)))

    @cached_property
    def angle_deg(self) -> np.ndarray:
        """(point,), from 0 up to but not including a cycle."""
        return np.arange(self.points) * self.engine.cycle_deg / self.points

    @cached_property
    def start_s(self) -> np.ndarray:
        """(cycle,): when each cycle starts. Like every time and speed, NaN for a record with no clock."""
        return self._on_clock(self.track.time_at(self.numbers * self.engine.cycle_deg))

    @cached_property
    def rpm(self) -> np.ndarray:
        """(cycle,): each cycle's mean speed."""
        stop_s = self.track.time_at((self.numbers + 1) * self.engine.cycle_deg)
        return self.engine.cycle_deg / 6 / (stop_s - self.start_s)

    @property
    def mean_rpm(self) -> float:
        """The revolutions of the kept cycles over the time that they took."""
        return float(1 / np.mean(1 / self.rpm))

    @property
    def keys(self) -> tuple[str, ...]:
        """The channels that can be put in angle: the sensors first, then speed, crank and cam."""
        channels = self.record.with_role(*MEASURED_ROLES, "speed", "crank", "cam")
        return tuple(c.key for c in channels if c.spec and not c.spec.edges and c.duration_s)

    def times(self, index: Index = slice(None)) -> np.ndarray:
        """(cycle, point): when the crank passed each angle, in seconds from the record's first sample."""
        return subdivide(self._on_clock(self._knot_times(self.numbers[index])), self._parts)

    def values(self, key: str, index: Index = slice(None)) -> np.ndarray:
        """(cycle, point), float32: a channel in crank angle, in its own unit, with its delay removed."""
        return self.resample(self.record.channel(key), index)

    def resample(self, channel: Channel, index: Index = slice(None)) -> np.ndarray:
        """Like `values`, for any channel on the clock of `record`, such as an envelope."""
        numbers = self.numbers[index]
        if not len(numbers):
            return np.empty((0, self.points), np.float32)
        return sample_between(channel, self._knot_times(numbers) + channel.delay_s, self._parts)

    def to_frame(self, *keys: str, index: Index = slice(None)) -> "pd.DataFrame":
        """The cycles as a table, with a row for each cycle and angle.

        Parameters
        ----------
        *keys : str
            The channels to include. By default all of `keys`.
        index : slice, sequence of int or mask, optional
            Which of the kept cycles, counted from 0. By default all.

        Returns
        -------
        pandas.DataFrame
            Indexed by ``cycle`` (that count) and ``angle_deg``, with ``time_s`` and a column for each channel.
        """
        import pandas as pd

        places = np.arange(len(self))[index]
        rows = pd.MultiIndex.from_product([places, self.angle_deg], names=["cycle", "angle_deg"])
        table = pd.DataFrame({key: self.values(key, places).ravel() for key in keys or self.keys}, rows)
        table.insert(0, "time_s", self.times(places).ravel(), allow_duplicates=True)
        return table

    def plot(self, *keys: str, cycle: int | None = None, cylinder: int | None = None) -> "go.Figure":
        """Channels against crank angle, over pressure and valve lift, with the events marked.

        Parameters
        ----------
        *keys : str
            The channels to draw. By default vibration and sound.
        cycle : int, optional
            One of the kept cycles, counted from 0. By default the mean of up to 200, with its standard
            deviation. Vibration and sound are then drawn as envelopes, since ringing cancels in a mean.
        cylinder : int, optional
            Whose events and valve lift to draw. By default every cylinder's events.

        Returns
        -------
        plotly.graph_objects.Figure
        """
        from diag_core.plots.cycle import overview_figure

        return overview_figure(self, keys, cycle, cylinder)

    def blocks(self, points: int = BLOCK_POINTS) -> Iterator[slice]:
        """Slices that cover the cycles with about ``points`` in each, for records larger than memory."""
        rows = max(1, points // self.points)
        return (slice(first, min(first + rows, len(self))) for first in range(0, len(self), rows))

    def mean(self, key: str) -> tuple[np.ndarray, np.ndarray]:
        """A channel's mean cycle and its standard deviation between cycles, each (point,)."""
        first = self.values(key, slice(1))[0]
        total, squares = np.zeros((2, self.points))
        for block in self.blocks():
            departure = self.values(key, block) - first
            total += departure.sum(axis=0, dtype=float)
            squares += np.square(departure, dtype=float).sum(axis=0)
        mean = total / len(self)
        return first + mean, np.sqrt(np.maximum(squares / len(self) - mean**2, 0))

    @cached_property
    def _parts(self) -> int:
        return max(n for n in range(1, max(self.points // KNOTS, 1) + 1) if self.points % n == 0)

    def _knot_times(self, numbers: np.ndarray) -> np.ndarray:
        part = np.linspace(0, 1, self.points // self._parts + 1)
        return self.track.time_at((numbers[:, None] + part) * self.engine.cycle_deg)

    def _on_clock(self, time_s: np.ndarray) -> np.ndarray:
        return time_s if self.track.clocked else np.full_like(time_s, np.nan)


def cut_cycles(record: Record, track: AngleTrack, points: int = POINTS) -> Cycles:
    """The whole cycles along ``track``, less those that touch a gap or that a sensor did not record."""
    if not MIN_POINTS <= points <= MAX_POINTS:
        raise CrankscopeError(
            f"{points} points a cycle were asked for", f"Ask for {MIN_POINTS} to {MAX_POINTS:,}"
        )
    cycle_deg = record.engine.cycle_deg
    first, last = track.angle_deg[[0, -1]] / cycle_deg
    bounds = np.arange(np.ceil(first - 1e-9), np.floor(last + 1e-9) + 1).astype(int)
    bound_s = track.time_at(bounds * cycle_deg)
    reasons: dict[int, str] = {}
    dropped = [Dropped(float(gap.start_s), gap.reason) for gap in track.gaps if not _touched(bound_s, gap)]
    for gap in reversed((*track.gaps, *_unrecorded(record))):
        reasons.update(dict.fromkeys(_touched(bound_s, gap), gap.reason))
    dropped += [Dropped(float(bound_s[place]), reason) for place, reason in reasons.items()]
    numbers = np.delete(bounds[:-1], list(reasons))
    if not len(numbers):
        cause = "the record holds less than one whole cycle"
        if dropped:
            cause = f"no whole cycle is usable: {Counter(d.reason for d in dropped).most_common(1)[0][0]}"
        raise CrankscopeError(cause, "Record several cycles of the running engine", record.name)
    return Cycles(record, track, numbers, tuple(sorted(dropped, key=lambda d: d.time_s)), points)


def _touched(bound_s: np.ndarray, gap: Gap) -> range:
    """The places of the cycles between ``bound_s`` that overlap ``gap``."""
    first = int(np.searchsorted(bound_s, gap.start_s, "right")) - 1
    return range(max(first, 0), min(int(np.searchsorted(bound_s, gap.stop_s)), len(bound_s) - 1))


def _unrecorded(record: Record) -> Iterator[Gap]:
    """The spans before each sensor's first sample and after its last."""
    for channel in record.with_role(*MEASURED_ROLES):
        if channel.duration_s:
            start_s = channel.start_s if channel.time_s is None else float(channel.time_s[:1][0])
            start_s -= channel.delay_s
            slack_s = channel.duration_s / len(channel)
            yield Gap(-np.inf, start_s - slack_s, f"channel '{channel.key}' had not started")
            yield Gap(start_s + channel.duration_s + slack_s, np.inf, f"channel '{channel.key}' had ended")


def save_cycles(cycles: Cycles, path: str | Path, progress: Progress = silent) -> None:
    """Write ``angle_deg`` (point), ``time_s`` (cycle, point) and each channel (cycle, point) to ``path``."""
    arrays: dict[str, Callable[[slice], np.ndarray]] = {"time_s": cycles.times}
    for key in cycles.keys:
        if key in ("angle_deg", "time_s"):
            raise CrankscopeError(
                f"channel '{key}' has the name of an axis", "Give it another name in the rig file", path
            )
        arrays[key] = partial(cycles.values, key)
    with replacing(Path(path)) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        with archive.open("angle_deg.npy", "w") as file:
            np.lib.format.write_array(file, cycles.angle_deg)
        for done, (key, read) in enumerate(arrays.items()):
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                header = np.lib.format.header_data_from_array_1_0(read(slice(1)))
                np.lib.format.write_array_header_1_0(file, {**header, "shape": (len(cycles), cycles.points)})
                for block in cycles.blocks(1 << 16):
                    progress((done + block.start / len(cycles)) / len(arrays), f"Writing '{key}'")
                    file.write(read(block).data.cast("B"))

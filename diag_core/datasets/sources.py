"""Opening labelled records, and choosing from them the sensors, sample rate and window of a model's input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median_high

import numpy as np

from diag_core.datasets.entry import Entry
from diag_core.errors import CrankscopeError, about
from diag_core.features import InputSpec, Sensor, cut_windows
from diag_core.features.extractors import MAX_WINDOW_S, MIN_WINDOW_S, RATE_TOLERANCE
from diag_core.features.row_store import MEMORY_BYTES, map_on_cores
from diag_core.features.sensors import keys_of, match_sensors
from diag_core.features.spec import IMPACT_ROLES, WINDOW_S
from diag_core.features.windows import usual_cycle_hz
from diag_core.progress import Progress, silent
from diag_core.records import Record
from diag_core.signals.mel import MelSettings
from diag_core.words import some_names

SPEED_SAMPLE = 9
"""How many records the usual speed is estimated on. It only chooses between two lengths of window."""


@dataclass(frozen=True, eq=False)
class Source:
    """One record, or a run of consecutive clips."""

    entries: tuple[Entry, ...]
    clips: tuple[Record, ...]
    loaded: bool = True
    """False if the clips only describe their channels, and `with_samples` must read them again."""

    def with_samples(self) -> "Source":
        return self if self.loaded else open_source(self.entries)

    @property
    def entry(self) -> Entry:
        return self.entries[0]

    @property
    def duration_s(self) -> float:
        return sum(clip.duration_s or 0.0 for clip in self.clips)


def open_sources(entries: Sequence[Entry], progress: Progress = silent) -> list[Source]:
    """Open labelled entries. Only the first few keep their samples in memory."""
    if not entries:
        raise CrankscopeError("there are no records", "Choose some labelled records")
    for entry in entries:
        if not entry.label:
            raise CrankscopeError("it has no label", "Label it, or leave it out", entry.name)
    runs = clip_runs(entries)
    sources, held_bytes = [], 0
    for done, source in enumerate(map_on_cores(open_source, runs)):
        progress(done / len(runs), f"Reading {source.entry.name}")
        if not source.entry.path.is_dir():  # a stored record's samples stay on disk anyway
            held_bytes += 4 * sum(len(channel) for clip in source.clips for channel in clip.channels)
        if done and held_bytes > 2 * MEMORY_BYTES:
            source = Source(source.entries, tuple(map(_without_samples, source.clips)), loaded=False)
        sources.append(source)
    return sources


def _without_samples(record: Record) -> Record:
    """The channels with their lengths, rates and roles, but zeros that take no memory as their samples."""
    channels = [
        replace(
            channel,
            samples=np.broadcast_to(np.float32(0), len(channel)),
            time_s=None if channel.time_s is None else np.r_[channel.time_s[:1], channel.time_s[-1:]],
        )
        for channel in record.channels
    ]
    return replace(record, channels=tuple(channels), counter=None, without_rig=None)


def open_source(entries: Sequence[Entry]) -> Source:
    return Source(tuple(entries), tuple(entry.read() for entry in entries))


def clip_runs(entries: Sequence[Entry]) -> list[list[Entry]]:
    """The entries in runs. Clips share a run if their numbers follow on and all else about them agrees."""
    runs = [[entry] for entry in entries if entry.clip is None]
    clips = sorted((e for e in entries if e.clip is not None), key=lambda e: (e.acquisition, e.clip))
    for before, clip in zip([None, *clips], clips, strict=False):
        if before and replace(before, path=clip.path, name=clip.name, clip=(before.clip or 0) + 1) == clip:
            runs[-1].append(clip)
        else:
            runs.append([clip])
    return runs


def plan_input(
    kind: str,
    sources: Sequence[Source],
    sensors: Sequence[Sensor],
    window_s: float | None,
    mel: MelSettings,
    rate_hz: int | None = None,
) -> InputSpec:
    """The input that a model should take from these training records.

    Parameters
    ----------
    kind
        An `InputSpec.kind`.
    sources
        The training records.
    sensors
        The candidates, from `common_sensors`.
    window_s
        By default 2 s, or less where most records are shorter.
    mel
        The settings of a log-mel, and the highest sample rate of any window in time.
    rate_hz
        The sample rate that the user asked for, if any. The default model uses no higher one.
    """
    spec = InputSpec.model_validate(
        {"kind": kind, "sensors": sensors, "impact_roles": IMPACT_ROLES, "extended": True}
    )
    spec = spec if spec.in_angle else spec.model_copy(update={"mel": mel})
    taken = _choose_sensors(sources, spec, rate_hz)
    unused = tuple(s for s in sensors if s not in taken and any(s.role == other.role for other in taken))
    spec = spec.model_copy(update={"sensors": taken, "unused": unused})
    each_hz = _slowest_hz(sources, spec)
    with about(sources[int(each_hz.argmin())].entry.name):
        spec = spec.extractor.at_rate(
            min(float(each_hz.min()), spec.extractor.useful_rate_hz(rate_hz) or np.inf)
        )
    if window_s is None or (spec.in_angle and not spec.extractor.pooled):
        window_s = _default_window_s(sources, spec)
    if not spec.extractor.min_window_s <= window_s <= MAX_WINDOW_S:
        raise CrankscopeError(
            f"a window of {window_s:g} s is out of range",
            f"Use {spec.extractor.min_window_s:g} to {MAX_WINDOW_S:g} s",
        )
    return spec.model_copy(update={"window_s": window_s})


def _choose_sensors(sources: Sequence[Source], spec: InputSpec, rate_hz: int | None) -> tuple[Sensor, ...]:
    """Those of ``spec.sensors`` that the model takes.

    The default model takes every channel, except one that some class never has (it could only teach the rig)
    and a further channel of a role whose low rate would narrow the bandwidth of all. A published network takes
    the first channel of each role that every record has, and prefers sound if it has one input.
    """
    rates_hz, labels = _rates_hz(sources, spec), np.array([source.entry.label for source in sources])
    present = ~np.isnan(rates_hz)
    groups = [present[labels == label].any(axis=0) for label in set(labels)] if spec.tolerant else present
    usable = np.all(groups, axis=0)
    roles = np.array([sensor.role for sensor in spec.sensors])
    firsts = [int(np.argmax((roles == role) * (1 + usable))) for role in dict.fromkeys(roles)]
    if most := spec.extractor.most_sensors:
        return tuple(spec.sensors[at] for at in firsts[-most:])
    best_hz = np.nanmax(rates_hz, axis=0)
    usable &= best_hz >= RATE_TOLERANCE * min(spec.extractor.useful_rate_hz(rate_hz), *best_hz[firsts])
    return tuple(sensor for at, sensor in enumerate(spec.sensors) if usable[at] or at in firsts)


def _rates_hz(sources: Sequence[Source], spec: InputSpec) -> np.ndarray:
    """(source, sensor): NaN where the record lacks the sensor, and infinite where it is not sampled in time."""
    matches = [match_sensors(source.clips[0], spec) for source in sources]
    return np.array([[np.nan if c is None else c.rate_hz or np.inf for c in row] for row in matches], float)


def _slowest_hz(sources: Sequence[Source], spec: InputSpec) -> np.ndarray:
    """(source,): the lowest sample rate among each record's sensors."""
    return np.fmin.reduce(_rates_hz(sources, spec), axis=1, initial=np.inf)


def check_rates(sources: Sequence[Source], spec: InputSpec, rate_hz: int | None) -> None:
    """Refuse to let a minority of slowly sampled records narrow the model, unless ``rate_hz`` asks for that."""
    each_hz = _slowest_hz(sources, spec)
    usual_hz = median_high(each_hz)
    slow = np.flatnonzero(each_hz < RATE_TOLERANCE * min(usual_hz, spec.extractor.useful_rate_hz(rate_hz)))
    if slow.size:
        lowest_hz, names = (
            each_hz.min(),
            [sources[at].entry.name for at in sorted(slow.tolist(), key=each_hz.item)],
        )
        raise CrankscopeError(
            f"{names[0]} is sampled at {lowest_hz:.0f} Hz, more slowly than most of the records, so the model "
            f"would hear nothing above {lowest_hz / 2:.0f} Hz in any of them",
            f"Leave out {some_names(names)}, or accept that by setting the sample rate (--rate-hz) to {lowest_hz:.0f}",
        )


def sensor_notes(sources: Sequence[Source], spec: InputSpec) -> Iterator[str]:
    """What the user should know about channels that are left out, or that only some records have."""
    if spec.unused:
        why = (
            "are missing from a whole class, or sampled too slowly"
            if spec.tolerant
            else "have no input in this model. The default model takes every channel"
        )
        yield f"The model takes {keys_of(spec.sensors)} only. The other channels ({keys_of(spec.unused)}) {why}."
    for sensor, lacks in zip(spec.sensors, np.isnan(_rates_hz(sources, spec)).T, strict=True):
        if names := [sources[at].entry.name for at in np.flatnonzero(lacks).tolist()]:
            yield f"Channel '{sensor.key}' is missing from {some_names(names)}, and is learnt from the other records."


def _default_window_s(sources: Sequence[Source], spec: InputSpec) -> float:
    if spec.in_angle:
        return WINDOW_S
    usual_s = float(np.median([source.duration_s for source in sources]))
    window_s = min(WINDOW_S, max(1, int(usual_s / MIN_WINDOW_S + 1e-9)) * MIN_WINDOW_S)
    enough = spec.extractor.enough_cycles
    return 1.0 if enough and window_s > 1 and _usual_cycle_hz(sources, spec) >= enough else window_s


def _usual_cycle_hz(sources: Sequence[Source], spec: InputSpec) -> float:
    """The median over some of the sources."""
    second = spec.model_copy(update={"window_s": 1.0})
    cuts = (
        cut_windows(source.with_samples().clips, second)
        for source in sources[:: -(-len(sources) // SPEED_SAMPLE)]
    )
    return float(np.median([usual_cycle_hz(cut, second) for cut in cuts if len(cut.signals)] or [0]))


def may_fix_tdc(record: Record) -> bool:
    """Whether it has a channel that could make its angles absolute."""
    return record.rig is not None and bool(record.with_role("crank", "cam", "angle", "pressure"))

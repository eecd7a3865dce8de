"""A data set: labelled windows, and the record that each came from."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from diag_core.datasets.sources import Source, check_rates, may_fix_tdc, plan_input, sensor_notes
from diag_core.errors import CrankscopeError
from diag_core.features import InputSpec, OperatingPoint, cut_windows, features_in_chunks, operating_point
from diag_core.features.extractors import USABLE_BANDWIDTH
from diag_core.features.row_store import Rows, RowWriter, chunks_of, map_on_cores, subset
from diag_core.features.sensors import common_sensors
from diag_core.progress import Progress, silent
from diag_core.quality import find_shortcuts, overlap_groups, summarise
from diag_core.quality.fingerprints import find_known, fingerprint_pair
from diag_core.records.store import content_id
from diag_core.signals.mel import MelSettings
from diag_core.words import some_names


class Origin(BaseModel):
    """The record, or run of clips, that some windows were cut from."""

    model_config = ConfigDict(frozen=True)
    name: str
    stored_as: tuple[str, ...]
    """The id that each clip has in a workspace, or would get if it were imported."""
    label: str
    acquisition: str
    conditions: dict[str, str]
    split: Literal["train", "test"] | None
    simulated: bool
    digest: str
    """A hash of its windows."""
    overlap: int
    """A number shared by the records that have samples in common."""
    running: OperatingPoint = OperatingPoint()


@dataclass(frozen=True, eq=False)
class Dataset:
    """Windows in the order of their origins, and in time order within each."""

    spec: InputSpec
    origins: tuple[Origin, ...]
    signals: Rows
    """(window, sensor, sample)"""
    origin: np.ndarray
    """(window,): an index into `origins`."""
    window_s: float
    """The mean length of a window, or of a pool of them where they are scored together."""
    notes: tuple[str, ...] = ()
    timing: np.ndarray | None = None
    """As in `Windows`."""
    fingerprints: tuple[np.ndarray, ...] = ()
    """For each origin, the bytes of its compact fingerprint. A checkpoint keeps them for `seen_in_training`."""
    shortcuts: Mapping[str, str] = field(default_factory=dict)
    """The clues that give the labels away, such as "speed" (see `find_shortcuts`), each with its message."""

    def __len__(self) -> int:
        return len(self.signals)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(origin.label for origin in self.origins))

    @cached_property
    def labels(self) -> np.ndarray:
        """(window,): an index into `classes`."""
        return self.by_window([self.classes.index(origin.label) for origin in self.origins])

    @cached_property
    def features(self) -> Rows:
        return features_in_chunks(self.signals, self.spec, self.timing)

    @cached_property
    def place(self) -> np.ndarray:
        """(window,): each window's place within its origin, from 0."""
        return np.arange(len(self)) - np.searchsorted(self.origin, self.origin)

    @cached_property
    def pool(self) -> np.ndarray:
        """(window,): a number shared by windows that get one score together."""
        return self.spec.pools(self.origin, self.timing)

    def timing_of(self, windows: np.ndarray) -> np.ndarray | None:
        return None if self.timing is None else self.timing[windows]

    def of_windows(self, windows: np.ndarray) -> "Dataset":
        """A subset of the windows, which keeps all the origins and so the numbering of the classes."""
        return replace(
            self,
            signals=subset(self.signals, windows),
            origin=self.origin[windows],
            timing=self.timing_of(windows),
        )

    def by_window(self, by_origin: Sequence[object] | np.ndarray) -> np.ndarray:
        """(window,): each origin's value, repeated for its windows."""
        return np.asarray(by_origin)[self.origin]

    def of_origins(self, kept: np.ndarray) -> "Dataset":
        """The data set of the origins where the mask ``kept`` is true."""
        windows = kept[self.origin]
        origins = tuple(compress(self.origins, kept))
        origin = (np.cumsum(kept) - 1)[self.origin[windows]]
        fingerprints = tuple(compress(self.fingerprints, kept))
        return replace(self.of_windows(windows), origins=origins, origin=origin, fingerprints=fingerprints)


def training_dataset(
    sources: Sequence[Source],
    kind: str,
    *,
    sensor: str | None = None,
    window_s: float | None = None,
    mel: MelSettings | None = None,
    rate_hz: int | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Choose a model's input from its training records, and cut them into windows.

    Parameters
    ----------
    sources
        From `open_sources`.
    kind
        An `InputSpec.kind`; or "any", which is envelopes if every record has a known TDC, and orders otherwise.
    sensor
        "vibration", "sound" or "pressure", to learn from that role alone.
    window_s, mel, rate_hz
        As in `plan_input`.
    progress
        Called with the fraction done and a message.
    """
    clips = [clip for source in sources for clip in source.clips]
    sensors = common_sensors(clips, sensor)

    def windows_of(kind: str) -> Dataset:
        spec = plan_input(kind, sources, sensors, window_s, mel or MelSettings(), rate_hz)
        if not spec.in_angle:
            check_rates(sources, spec, rate_hz)
        return build_dataset(sources, spec, progress)

    if kind != "any":
        data = windows_of(kind)
    elif not (all(map(may_fix_tdc, clips)) and (data := windows_of("envelopes")).spec.absolute):
        data = windows_of("orders")
    if data.spec.in_angle:  # only now is the speed known, and with it the rate that cycles are sampled at
        check_rates(sources, data.spec, rate_hz)
    return replace(data, notes=(*data.notes, *sensor_notes(sources, data.spec)))


@dataclass(frozen=True, eq=False)
class _Cut:
    """All that a data set needs to know of a source besides its windows, so that its samples can be let go."""

    origin: Origin
    timing: np.ndarray
    duration_s: float
    absolute: bool
    mean_rpm: float | None
    summaries: list[dict[str, float]]
    dense_fingerprints: tuple[bytes, ...]
    fingerprint: np.ndarray


def _cut(spec: InputSpec, source: Source) -> tuple[Rows, _Cut | None]:
    """The source's windows, and None if it is too short for one."""
    source = source.with_samples()
    windows, first, digest = cut_windows(source.clips, spec), source.clips[0], hashlib.sha256()
    if not len(windows.signals) or windows.timing is None:
        return windows.signals, None
    for chunk in chunks_of(windows.signals):
        digest.update(np.ascontiguousarray(chunk).data)
    origin = Origin(
        name=first.name,
        stored_as=tuple(content_id(e.path) if e.path.is_file() else e.path.name for e in source.entries),
        label=source.entry.label,
        acquisition=source.entry.acquisition,
        conditions=dict(source.entry.conditions),
        split=source.entry.split,
        simulated=first.simulated,
        digest=digest.hexdigest()[:32],
        overlap=0,
        running=operating_point(first, windows, spec),
    )
    dense, compact = zip(*map(fingerprint_pair, source.clips), strict=True)
    return windows.signals, _Cut(
        origin,
        windows.timing,
        float(windows.duration_s.sum()),
        bool(windows.cycles and windows.cycles.absolute),
        windows.cycles.mean_rpm if windows.cycles else None,
        [summarise(clip) for clip in source.clips],
        dense,
        np.frombuffer(b"".join(compact), np.uint8),
    )


def build_dataset(sources: Sequence[Source], spec: InputSpec, progress: Progress = silent) -> Dataset:
    """Cut the sources into windows, on all cores. A copy of another and one too short for a window are left out."""
    if spec.in_angle:
        sources = [
            Source((entry,), (clip,), s.loaded)
            for s in sources
            for entry, clip in zip(s.entries, s.clips, strict=True)
        ]
    kept: dict[str, _Cut] = {}
    short, copies, writer = [], [], RowWriter()
    for done, (signals, cut) in enumerate(map_on_cores(partial(_cut, spec), list(sources))):
        name = sources[done].clips[0].name
        progress(done / len(sources), f"Preparing {name}")
        if cut is None:
            short.append(name)
        elif (first := kept.setdefault(cut.origin.digest, cut)) is cut:
            for chunk in chunks_of(signals):
                writer.append(chunk)
        elif first.origin.label != cut.origin.label:
            raise CrankscopeError(
                f"it is a copy of {first.origin.name} under another label", "Remove one of them", name
            )
        else:
            copies.append(name)
    if not kept:
        raise CrankscopeError(
            f"it is shorter than a window of {spec.window_s:g} s",
            "Use longer records or a shorter window",
            short[0],
        )
    notes = [f"Left out as shorter than a window: {some_names(short)}."] if short else []
    notes += [f"Left out as copies of other records: {some_names(copies)}."] if copies else []
    return _assemble(list(kept.values()), writer.finish(), spec, notes)


def _assemble(cuts: list[_Cut], signals: Rows, spec: InputSpec, notes: list[str]) -> Dataset:
    overlaps = _overlaps([cut.dense_fingerprints for cut in cuts])
    origins = tuple(
        cut.origin.model_copy(update={"overlap": n}) for cut, n in zip(cuts, overlaps, strict=True)
    )
    origin = np.repeat(np.arange(len(cuts)), [len(cut.timing) for cut in cuts])
    timing = np.concatenate([cut.timing for cut in cuts])
    if "usual_timing" not in spec.model_fields_set:
        usual = tuple(np.median(timing, axis=0).tolist())
        top_hz = min(spec.top_hz, USABLE_BANDWIDTH * spec.points * usual[0])
        spec = spec.model_copy(update={"usual_timing": usual, "top_hz": top_hz})
    if spec.in_angle:
        spec = spec.model_copy(update={"absolute": all(cut.absolute for cut in cuts)})
        if not spec.absolute:
            notes.append(
                "Angles are relative in some or all records, so an event lies at another angle in each. "
                "A model of cycles learns far better with a known TDC."
            )
    clips = [cut for cut in cuts for _ in cut.summaries]
    shortcuts = find_shortcuts(
        [summary for cut in cuts for summary in cut.summaries],
        [cut.origin.label for cut in clips],
        [cut.origin.acquisition for cut in clips],
        [cut.mean_rpm for cut in clips],
    )
    return Dataset(
        spec,
        origins,
        signals,
        origin,
        float(sum(cut.duration_s for cut in cuts) / (spec.pools(origin, timing)[-1] + 1)),
        (*notes, *(finding.message for finding in shortcuts)),
        timing,
        tuple(cut.fingerprint for cut in cuts),
        {finding.values["clue"]: finding.message for finding in shortcuts},
    )


def _overlaps(fingerprints: Sequence[Sequence[bytes]]) -> list[int]:
    """A group number for each source, from the fingerprints of its clips."""
    groups = overlap_groups([marks for clips in fingerprints for marks in clips])
    owners = [index for index, clips in enumerate(fingerprints) for _ in clips]
    return linked(owners, groups).tolist()


def seen_in_training(
    data: Dataset, origins: Sequence[Origin], fingerprints: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """Which records of ``data`` are from a recording that a model learnt from.

    A record is known by its windows, by its fingerprint (which survives trimming, resampling, lossy coding and a
    change of rig), or by the name of its acquisition. So are the other records of its acquisition in ``data``.

    Parameters
    ----------
    data
        The records to look for.
    origins
        The model's training records.
    fingerprints
        Their `Dataset.fingerprints`. Checkpoints from before fingerprints were stored have none.

    Returns
    -------
    numpy.ndarray
        A mask over ``data.origins``.
    """
    digests = {origin.digest for origin in origins}
    seen = np.array([origin.digest in digests for origin in data.origins])
    names = {origin.acquisition for origin in origins}
    named = np.array([origin.acquisition in names for origin in data.origins])
    if len(fingerprints) and data.fingerprints:
        new, known = ([marks.tobytes() for marks in side] for side in (data.fingerprints, fingerprints))
        seen |= [index is not None for index in find_known(new, known)]
        # Two campaigns can each have a 1.wav, so the fingerprints overrule a name that is only a file's.
        given = {origin.acquisition for origin in origins if origin.acquisition != origin.name}
        named &= [origin.acquisition != origin.name or origin.acquisition in given for origin in data.origins]
    seen |= named
    acquisitions = np.array([origin.acquisition for origin in data.origins])
    return np.isin(acquisitions, acquisitions[seen])


def linked(members: Sequence[int], *links: Sequence[object]) -> np.ndarray:
    """A group number for each member 0, 1, ...: members that share a value in any of ``links`` are joined."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(members)
    for values in links:
        first: dict[object, int] = {}
        for member, value in zip(members, values, strict=True):
            groups.merge(first.setdefault(value, member), member)
    return np.array([groups[member] for member in sorted(set(members))])

"""A data set: labelled windows, and the record that each came from."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from diag_core.datasets.sources import Source, check_rates, may_fix_tdc, plan_input, sensor_notes, some_names
from diag_core.errors import CrankscopeError
from diag_core.features import InputSpec, OperatingPoint, Windows, cut_windows, features, operating_point
from diag_core.features.extractors import USABLE_BANDWIDTH
from diag_core.features.sensors import common_sensors
from diag_core.features.windows import check_size
from diag_core.progress import Progress, silent
from diag_core.quality import find_shortcuts, overlap_groups, summarise
from diag_core.quality.fingerprints import find_known, fingerprint_pair
from diag_core.signals.mel import MelSettings


class Origin(BaseModel):
    """The record, or run of clips, that some windows were cut from."""

    model_config = ConfigDict(frozen=True)
    name: str
    stored_as: tuple[str, ...]
    """The last part of each clip's path, which in a workspace is the record's id."""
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
    signals: np.ndarray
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
    def features(self) -> np.ndarray:
        return features(self.signals, self.spec, self.timing)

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
            self, signals=self.signals[windows], origin=self.origin[windows], timing=self.timing_of(windows)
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


def build_dataset(sources: Sequence[Source], spec: InputSpec, progress: Progress = silent) -> Dataset:
    """Cut every source into windows. A copy of another and one too short for a window are left out."""
    if spec.in_angle:
        sources = [
            Source((entry,), (clip,)) for s in sources for entry, clip in zip(s.entries, s.clips, strict=True)
        ]
    kept: dict[str, tuple[Source, Windows]] = {}
    short, copies, samples = [], [], 0
    for done, source in enumerate(sources):
        name = source.clips[0].name
        progress(done / len(sources), f"Preparing {name}")
        windows = cut_windows(source.clips, spec)
        digest = hashlib.sha256(np.ascontiguousarray(windows.signals).data).hexdigest()[:32]
        if not len(windows.signals):
            short.append(name)
        elif digest not in kept:
            kept[digest] = source, windows
            check_size(samples := samples + windows.signals.size)
        elif (first := kept[digest][0].entry).label != source.entry.label:
            raise CrankscopeError(
                f"it is a copy of {first.name} under another label", "Remove one of them", name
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
    return _assemble(kept, spec, notes)


def _assemble(kept: dict[str, tuple[Source, Windows]], spec: InputSpec, notes: list[str]) -> Dataset:
    sources, cuts = zip(*kept.values(), strict=True)
    dense, compact = zip(*map(_fingerprints, sources), strict=True)
    origins = tuple(
        Origin(
            name=source.clips[0].name,
            stored_as=tuple(entry.path.name for entry in source.entries),
            label=source.entry.label,
            acquisition=source.entry.acquisition,
            conditions=dict(source.entry.conditions),
            split=source.entry.split,
            simulated=source.clips[0].simulated,
            digest=digest,
            overlap=overlap,
            running=operating_point(source.clips[0], cut, spec),
        )
        for digest, source, cut, overlap in zip(kept, sources, cuts, _overlaps(dense), strict=True)
    )
    origin = np.repeat(np.arange(len(cuts)), [len(cut.signals) for cut in cuts])
    timing = np.concatenate([cut.timing for cut in cuts])
    if "usual_timing" not in spec.model_fields_set:
        usual = tuple(np.median(timing, axis=0).tolist())
        top_hz = min(spec.top_hz, USABLE_BANDWIDTH * spec.points * usual[0])
        spec = spec.model_copy(update={"usual_timing": usual, "top_hz": top_hz})
    if spec.in_angle:
        spec = spec.model_copy(update={"absolute": all(cut.cycles.absolute for cut in cuts)})
        if not spec.absolute:
            notes.append(
                "Angles are relative in some or all records, so an event lies at another angle in each. "
                "A model of cycles learns far better with a known TDC."
            )
    shortcuts = find_shortcuts(
        [summarise(clip) for source in sources for clip in source.clips],
        [source.entry.label for source in sources for _ in source.clips],
        [source.entry.acquisition for source in sources for _ in source.clips],
        [cut.cycles.mean_rpm if cut.cycles else None for source, cut in kept.values() for _ in source.clips],
    )
    return Dataset(
        spec,
        origins,
        np.concatenate([cut.signals for cut in cuts]),
        origin,
        float(sum(cut.duration_s.sum() for cut in cuts) / (spec.pools(origin, timing)[-1] + 1)),
        (*notes, *(finding.message for finding in shortcuts)),
        timing,
        compact,
        {finding.values["clue"]: finding.message for finding in shortcuts},
    )


def _fingerprints(source: Source) -> tuple[tuple[bytes, ...], np.ndarray]:
    """Each clip's dense fingerprint, and all their compact ones as one array."""
    dense, compact = zip(*map(fingerprint_pair, source.clips), strict=True)
    return dense, np.frombuffer(b"".join(compact), np.uint8)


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

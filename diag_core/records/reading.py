"""Opening a file of any format as a record, or converting it to a store."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from diag_core.engine import Rig, load_rig
from diag_core.errors import MACHINE_FAULTS, CrankscopeError, about
from diag_core.files import partial_beside
from diag_core.progress import Cancelled, Progress, part, silent
from diag_core.records import limits
from diag_core.records.builder import Builder, Track
from diag_core.records.limits import MAX_NAME
from diag_core.records.record import Channel, Record, Samples
from diag_core.records.rig_mapping import with_rig
from diag_core.records.sample_rate import Clock, is_possible, measure_clock
from diag_core.records.samples import Elapsed
from diag_core.records.store import open_store, save_index
from diag_core.records.time_axis import find_axes, seconds_per_unit

_FORMATS = {
    "audio": (".wav", ".wave", ".w64", ".rf64", ".bwf", ".flac", ".aif", ".aiff", ".ogg", ".opus", ".mp3"),
    "phone": (".m4a", ".aac", ".amr", ".caf", ".3gp", ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"),
    "delimited": (".csv", ".tsv", ".txt", ".dat", ".asc", ".prn"),
    "lvm": (".lvm",),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "tdms": (".tdms",),
    "uff": (".uff", ".unv", ".uff58", ".uf"),
    "mdf": (".mf4", ".mdf"),
    "mat": (".mat",),
    "hdf5": (".h5", ".hdf5", ".hdf"),
    "npy": (".npy", ".npz"),
    "parquet": (".parquet", ".pq"),
    "dewesoft": (".d7d", ".d7z", ".dxd", ".dxz"),
}
AUDIO_SUFFIXES = (*_FORMATS["audio"], *_FORMATS["phone"])
_SIGNATURES = {b"LabVIEW Measurement": "lvm", b"MDF     ": "mdf", b"UnFinMF ": "mdf"}
"""The formats that are also saved under a text file's ending."""
_READERS = {suffix: module for module, suffixes in _FORMATS.items() for suffix in suffixes}
SUFFIXES = tuple(_READERS)
"""The endings of the files that can be read, in lower case and with their dot."""


def read_record(path: str | Path, rig: Rig | str | Path | None = None, progress: Progress = silent) -> Record:
    """Read a measurement file.

    Parameters
    ----------
    path
        A file that ends in one of `SUFFIXES`, or a stored record's folder. A large file is converted to a
        temporary store on disk, which lasts as long as its channels do.
    rig
        A rig, or the path of a rig file. It gives the channels their roles, names and units.
    progress
        Called with the fraction done and a message.

    Returns
    -------
    Record
        Every channel at its own rate. Nothing is resampled or mixed down.

    Raises
    ------
    CrankscopeError
        If the file is damaged or too large, or lacks a channel that the rig lists.

    Examples
    --------
    >>> import crankscope as cs
    >>> record = cs.read("healthy.flac", rig="rig.toml")
    >>> [channel.key for channel in record.with_role("crank")]
    ['encoder', 'index']
    """
    path = Path(path)
    rig = load_rig(rig) if isinstance(rig, str | Path) else rig
    with about(path):
        record = open_store(path) if path.is_dir() else _read(path, None, progress)
    return record if rig is None else with_rig(record, rig)


def write_store(path: str | Path, folder: str | Path, progress: Progress = silent) -> Record:
    """Convert a file to a store in ``folder``, which must be new or empty, whole or not at all."""
    path, folder = Path(path), Path(folder)
    partial = partial_beside(folder)
    with about(folder):
        if folder.exists():
            folder.rmdir()
        partial.mkdir(parents=True)
        try:
            with about(path):
                save_index(_read(path, partial, progress), partial)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return open_store(folder)


def _read(path: Path, folder: Path | None, progress: Progress) -> Record:
    size = path.stat().st_size
    if path.suffix.lower() not in _READERS:
        raise CrankscopeError(
            f"files that end in '{path.suffix}' cannot be read", f"Export it as one of {' '.join(SUFFIXES)}"
        )
    if not size:
        raise CrankscopeError("the file is empty", "Export the record again")
    limits.check_size(size, limits.MAX_FILE_BYTES, "the file")
    with path.open("rb") as file:
        start = file.read(32)
    signed = (module for signature, module in _SIGNATURES.items() if start.startswith(signature))
    reader = import_module(f"diag_core.records.formats.{next(signed, _READERS[path.suffix.lower()])}")
    with (
        closing(Builder(folder, part(progress, 0, 0.95))) as builder,
        _reporting_damage(path),
        np.errstate(all="ignore"),  # the quality checks report what is not finite
    ):
        reader.read(path, builder)
        record = _assemble(path.name, builder)
    progress(1.0, "Reading samples")
    return record


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (CrankscopeError, Cancelled, MemoryError):
        raise
    except Exception as error:
        # Each library has its own errors for a damaged file, and most let others through as well.
        if isinstance(error, OSError) and error.errno in MACHINE_FAULTS:
            raise
        raise CrankscopeError(
            f"its {path.stat().st_size:,} bytes are cut short, damaged or no {path.suffix.lower()} file "
            f"({' '.join(str(error).split())[:160]})",
            "Copy or export it again",
        ) from error


def _assemble(name: str, builder: Builder) -> Record:
    """The record that a reader has put in ``builder``."""
    samples = builder.finish()
    tracks = [track for track in builder.tracks if track.length]
    if tracks and max(track.length for track in tracks) < 2:
        raise CrankscopeError("the file holds a single row", "Save a column a channel and a row a sample")
    clocks: dict[Track, Clock] = {}
    channels = []
    for track, key in zip(tracks, _keys(tracks), strict=True):
        if track.rate_hz is not None and not is_possible(track.rate_hz):
            track.rate_hz = None
        channel = Channel(
            key,
            samples[track],
            track.rate_hz,
            track.unit.strip()[:MAX_NAME],
            track.column,
            track.scale,
            track.offset,
            track.start_s,
        )
        if track.times is not None and track.times.length == track.length > 1:
            channel = _with_times(channel, track.times, samples[track.times], clocks, builder.notes)
        channels.append(channel)
    origin_s = min((channel.start_s for channel in channels), default=0.0)
    channels = [_from_origin(channel, origin_s) for channel in channels]
    record = Record(name, tuple(channels), simulated=builder.simulated, notes=tuple(builder.notes))
    return find_axes(record, builder.table)


def _keys(tracks: list[Track]) -> list[str]:
    """A distinct key for each track: its name, with its group or its column where names repeat."""
    keys = [track.name.strip()[:MAX_NAME] or f"column_{track.column}" for track in tracks]
    for longer in ("{track.group}/{key}", "{key}_{track.column}"):
        counts = Counter(key.casefold() for key in keys)
        keys = [
            longer.format(track=track, key=key).lstrip("/") if counts[key.casefold()] > 1 else key
            for track, key in zip(tracks, keys, strict=True)
        ]
    return keys


def _with_times(
    channel: Channel, track: Track, times: Samples, clocks: dict[Track, Clock], notes: list[str]
) -> Channel:
    unit_s = seconds_per_unit(Channel("time", times, None, track.unit))
    if track not in clocks:
        try:
            clocks[track] = measure_clock(times, unit_s)
        except CrankscopeError as error:
            notes.append(f"The times of '{channel.key}' cannot be used: {error.cause}.")
            return channel
    first = times[:1].item()
    time_s = None if clocks[track].even else Elapsed(times, first, unit_s)
    return replace(channel, rate_hz=clocks[track].rate_hz, start_s=first * unit_s, time_s=time_s)


def _from_origin(channel: Channel, origin_s: float) -> Channel:
    start_s, time_s = channel.start_s - origin_s, channel.time_s
    if isinstance(time_s, Elapsed) and start_s:
        time_s = replace(time_s, origin=time_s.origin - start_s / time_s.unit_s)
    return replace(channel, start_s=start_s, time_s=time_s)

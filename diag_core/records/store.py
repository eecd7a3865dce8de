"""A stored record: a folder with ``record.json`` and a file for each channel: samples, pyramid, checksums."""

import json
import stat
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from pydantic import PositiveFloat, TypeAdapter

from diag_core.engine import ChannelSpec
from diag_core.errors import CrankscopeError, DamagedRecordError
from diag_core.progress import Progress, silent
from diag_core.records import limits
from diag_core.records.checksums import CheckedFile
from diag_core.records.notes import Note
from diag_core.records.record import Channel, Record, Samples
from diag_core.records.samples import Elapsed, PyramidCheckedFile, StoredSamples

FORMAT_VERSION = 2
"""Format 1 has no checksums, so its samples are checked against their pyramid."""
INDEX = "record.json"
ID_DIGITS = 16
_HASH_CHUNK_BYTES = 2**20
_PLAIN: dict[str, TypeAdapter[Any]] = {
    **dict.fromkeys(("key", "unit"), TypeAdapter(str)),
    **dict.fromkeys(("scale", "offset", "start_s"), TypeAdapter(float)),
    "rate_hz": TypeAdapter(PositiveFloat | None),
    "column": TypeAdapter(int),
}


def content_id(path: Path, progress: Progress = silent) -> str:
    """A record's id: the hash of its file. Unlike a cache key, it is the same in every version."""
    if not stat.S_ISREG(path.stat().st_mode):  # a pipe or a device would be read for ever
        raise CrankscopeError("this is not an ordinary file", "Save its contents to a file")
    limits.check_size(path.stat().st_size, limits.MAX_FILE_BYTES, "the file")
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        size_bytes = max(path.stat().st_size, 1)
        while chunk := file.read(_HASH_CHUNK_BYTES):
            digest.update(chunk)
            progress(min(file.tell() / size_bytes, 1), "Reading")
    return digest.hexdigest()[:ID_DIGITS]


def save_index(record: Record, folder: Path) -> None:
    """Write the index of a record without a rig, whose samples are already in ``folder``."""
    index = {
        "format": FORMAT_VERSION,
        "name": record.name,
        "simulated": record.simulated,
        "is_sound": record.is_sound,
        "notes": [asdict(note) for note in record.reader_notes],
        "channels": [_describe(channel) for channel in record.channels],
        "counter": None if record.counter is None else _describe(record.counter),
    }
    (folder / INDEX).write_text(json.dumps(index), encoding="utf-8")


def open_store(folder: Path) -> Record:
    """The record in ``folder``. No samples are read until they are asked for."""
    if not (folder / INDEX).is_file():
        raise CrankscopeError("this is a folder, not a record", "Give one of its files, or import the folder")
    try:
        index = json.loads((folder / INDEX).read_bytes())
        if index["format"] > FORMAT_VERSION:
            raise CrankscopeError(
                f"the stored record has format {index['format']}, and this version reads {FORMAT_VERSION}",
                "Upgrade Crankscope",
            )
        return Record(
            index["name"],
            tuple(_channel(entry, folder, index) for entry in index["channels"]),
            simulated=index["simulated"],
            is_sound=index.get("is_sound", False),
            reader_notes=tuple(map(Note.from_stored, index["notes"])),
            counter=index["counter"] and _channel(index["counter"], folder, index),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, FileNotFoundError) as error:
        raise DamagedRecordError() from error


def is_intact(folder: Path) -> bool:
    """Whether a stored record is all there and unchanged. This reads the whole of it."""
    if not (folder / INDEX).is_file():
        return False
    try:
        record = open_store(folder)
        channels = [*record.channels, *filter(None, [record.counter])]
        columns = [c.samples for c in channels] + [
            c.time_s.times for c in channels if isinstance(c.time_s, Elapsed)
        ]
        files = {one.path: one.checked for one in columns if isinstance(one, StoredSamples) and one.checked}
        for file in files.values():
            file.verify()
    except (DamagedRecordError, OSError):
        return False
    return True


def _describe(channel: Channel) -> dict[str, Any]:
    entry = {name: getattr(channel, name) for name in _PLAIN}
    entry |= {"role": channel.role, "samples": _describe_samples(channel.samples)}
    if isinstance(times := channel.time_s, Elapsed):
        entry["time"] = {"samples": _describe_samples(times.times), "axis": [times.origin, times.unit_s]}
    return entry


def _describe_samples(samples: Samples) -> list[Any]:
    assert isinstance(samples, StoredSamples)
    return [samples.path.name, samples.dtype.str, samples.length]


def _channel(entry: dict[str, Any], folder: Path, index: dict[str, Any]) -> Channel:
    time = entry.get("time")
    return Channel(
        **{name: kind.validate_python(entry[name]) for name, kind in _PLAIN.items()},
        samples=_samples(folder, index, *entry["samples"]),
        time_s=time and Elapsed(_samples(folder, index, *time["samples"]), *time["axis"]),
        spec=entry["role"] and ChannelSpec(column=entry["column"], role=entry["role"]),
    )


def _samples(folder: Path, index: dict[str, Any], file: str, dtype: str, length: int) -> StoredSamples:
    samples = StoredSamples(folder / Path(file).name, np.dtype(dtype), length)
    last = samples.levels()[-1][1]
    layout = samples.path, (last.skip + last.length) * samples.dtype.itemsize, index["name"]
    checked = (
        CheckedFile(*layout) if index["format"] > 1 else PyramidCheckedFile(*layout, samples.dtype, length)
    )
    whole = samples.path.is_file() and samples.path.stat().st_size == checked.size_bytes
    if samples.dtype.kind not in "iuf" or not whole:
        raise DamagedRecordError(index["name"])
    return replace(samples, checked=checked)

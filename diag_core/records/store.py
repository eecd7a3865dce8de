"""A stored record: a folder with ``record.json`` and a file for each channel: samples, pyramid, checksums."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveFloat, TypeAdapter

from diag_core.engine import ChannelSpec
from diag_core.errors import CrankscopeError, DamagedRecordError
from diag_core.records.checksums import CheckedFile
from diag_core.records.notes import Note
from diag_core.records.record import Channel, Record, Samples
from diag_core.records.samples import Elapsed, StoredSamples

FORMAT_VERSION = 2
"""Format 1 has no checksums, so only the sizes of its files can be checked."""
INDEX = "record.json"
_PLAIN: dict[str, TypeAdapter[Any]] = {
    **dict.fromkeys(("key", "unit"), TypeAdapter(str)),
    **dict.fromkeys(("scale", "offset", "start_s"), TypeAdapter(float)),
    "rate_hz": TypeAdapter(PositiveFloat | None),
    "column": TypeAdapter(int),
}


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
    size_bytes = (last.skip + last.length) * samples.dtype.itemsize
    if index["format"] > 1:
        checked = CheckedFile(samples.path, size_bytes, index["name"])
        samples, size_bytes = replace(samples, checked=checked), checked.size_bytes
    if samples.dtype.kind not in "iuf" or samples.path.stat().st_size != size_bytes:
        raise ValueError(file)
    return samples

"""Dewesoft data files, through dwdatareader and the maker's library inside it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.builder import Builder, Track

_CHUNK = 2**19


def read(path: Path, out: Builder) -> None:
    try:
        import dwdatareader
    except (NotImplementedError, OSError) as error:
        raise CrankscopeError(
            "Dewesoft's library runs only on Windows and x86 Linux", "Export the record as MDF, UFF or TDMS"
        ) from error

    unread = []
    with dwdatareader.DWFile(str(path)) as file:
        for at, (name, channel) in enumerate(file.items()):
            if type(channel) is not dwdatareader.DWChannel or channel.array_size != 1:
                unread.append(name)
                continue
            times = out.add_times()
            track = out.add(Track(name, channel.unit, channel.sample_rate or None, times=times))
            try:
                for times_s, values in _chunks(channel):
                    out.append(track, values)
                    out.append(times, times_s)
                    out.report(at + track.length / channel.number_of_samples, len(file))
            except dwdatareader.DWError:
                out.discard(track)
                unread.append(name)
    out.left_out(unread, "Dewesoft's library gives no time signal for them")


def _chunks(channel: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Times and values. The library slices by time, and only a channel with a rate."""
    if channel.sample_rate:
        for start in range(0, channel.number_of_samples, _CHUNK):
            yield channel.scaled(T1=(start + 0.5) / channel.sample_rate, count=_CHUNK)
    elif channel.number_of_samples:
        yield channel.scaled()

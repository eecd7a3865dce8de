"""ASAM MDF 3 and 4, through asammdf. Each group keeps its own times."""

import io
import logging
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
from asammdf import MDF
from asammdf.blocks.mdf_v3 import MDF3
from asammdf.blocks.mdf_v4 import MDF4

from diag_core.records import limits
from diag_core.records.builder import Builder, Track, spectrum_error
from diag_core.records.samples import slices
from diag_core.records.units import factor

logging.getLogger("asammdf").setLevel(logging.CRITICAL)
_TIME_SYNC = (0, 1)


def _close_quietly(file: Any) -> None:
    """asammdf's own finaliser prints a traceback for a file that it failed to open."""
    with suppress(AttributeError):
        file.close()


MDF3.__del__ = MDF4.__del__ = _close_quietly  # type: ignore[method-assign, assignment]


def read(path: Path, out: Builder) -> None:
    # asammdf prints what it cannot read. It maps a file given by name, whose pages would all stay in
    # memory, but it needs the name to repair a copy of one that a logger never finished.
    with path.open("rb") as stream, redirect_stdout(io.StringIO()):
        finished = stream.read(3) == b"MDF"
        stream.seek(0)
        file: Any
        with MDF(stream if finished else path, process_bus_logging=False) as file:  # type: ignore[call-arg]
            limits.check_channels(sum(len(group.channels) - 1 for group in file.groups))
            rows = sum(group.channel_group.cycles_nr for group in file.groups)
            others: list[str] = []
            done = 0
            for number, group in enumerate(file.groups):
                others += _read_group(file, number, out, done, rows)
                done += group.channel_group.cycles_nr
    out.left_out(others, "they are not numbers")


def _read_group(file: MDF, number: int, out: Builder, done: int, total: int) -> list[str]:
    """Read a group's channels of numbers, and return the names of its others."""
    group = file.groups[number]
    master_at = file.masters_db.get(number)
    wanted = [(None, number, at) for at in range(len(group.channels)) if at != master_at]
    rows = group.channel_group.cycles_nr
    if not wanted or not rows:
        return []
    master = None if master_at is None else _master(group.channels[master_at], out)
    name = str(getattr(group.channel_group, "acq_name", "") or f"group_{number + 1}")
    tracks: dict[int, Track] = {}
    found = 0
    for part in slices(rows, max(4 * limits.CHUNK_BYTES // (8 * len(group.channels)), 1)):
        signals = file.select(
            wanted,
            record_offset=part.start,
            record_count=part.stop - part.start,
            copy_master=False,
            ignore_value2text_conversions=True,
        )
        for at, signal in enumerate(signals):
            if not part.start and signal.samples.ndim == 1 and signal.samples.dtype.kind in "biuf":
                times = None if master in out.tracks else master
                tracks[at] = out.add(Track(signal.name, signal.unit, group=name, times=times))
            if at in tracks:
                out.append(tracks[at], _valid(signal))
        if master is not None:
            out.append(master, signals[0].timestamps)
        found += len(signals[0].timestamps)
        out.report(done + part.stop, total)
    if found < rows:
        out.cut_short(found, rows)
    return [signal.name for at, signal in enumerate(signals) if at not in tracks]


def _master(channel: Any, out: Builder) -> Track:
    """The track for a group's axis: its times, or else a channel such as the crank angle."""
    if factor(channel.unit, "Hz"):
        raise spectrum_error()
    if getattr(channel, "sync_type", 1) in _TIME_SYNC:
        return out.add_times(channel.unit if factor(channel.unit, "s") else "s")
    return out.add(Track(channel.name, channel.unit))


def _valid(signal: Any) -> np.ndarray:
    """The samples, with NaN for those that the file marks as invalid."""
    if signal.invalidation_bits is None:
        return signal.samples
    return np.where(signal.invalidation_bits, np.nan, signal.samples)

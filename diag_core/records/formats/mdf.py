"""ASAM MDF 3 and 4, through asammdf. Each group keeps its own axis."""

import io
import logging
import re
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
from asammdf import MDF
from asammdf.blocks.mdf_v3 import MDF3
from asammdf.blocks.mdf_v4 import MDF4

from diag_core.records import limits
from diag_core.records.axis import ANGLE_NAMES, FREQUENCY_NAMES, Axis
from diag_core.records.builder import Builder, Track
from diag_core.records.samples import slices
from diag_core.records.units import factor, is_unit

logging.getLogger("asammdf").setLevel(logging.CRITICAL)
_TIME_SYNC = 1
_SYNC_UNITS = {2: "rad", 3: "m", 4: "index"}
"""The unit of an MDF 4 master that is no time, unless it states another."""
_ALL_INVALID = 1
_RESERVED_FROM = 0xFB / 0x100
"""A bus keeps the top of a measurement's range for states such as "error", as SAE J1939 lays down."""
_NO_VALUE = re.compile(
    rb"(?i)not.?(available|valid)|unavailable|invalid|undefined"
    rb"|no.?(value|data)|\b(s?na|n/a|n\.a)\b"
)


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
    out.left_out(others, "not_numbers")


def _read_group(file: MDF, number: int, out: Builder, done: int, total: int) -> list[str]:
    """Read a group's channels of numbers, and return the names of its others."""
    group = file.groups[number]
    master_at = file.masters_db.get(number)
    wanted = [(None, number, at) for at in range(len(group.channels)) if at != master_at]
    rows = group.channel_group.cycles_nr
    if not wanted or not rows:
        return []
    axis, master = (None, None) if master_at is None else _master(group.channels[master_at], out)
    name = str(getattr(group.channel_group, "acq_name", "") or f"group_{number + 1}")
    tracks: dict[int, Track] = {}
    found = 0
    for part in slices(rows, max(4 * limits.CHUNK_BYTES // (8 * len(group.channels)), 1)):
        signals = file.select(
            wanted,
            record_offset=part.start,
            record_count=part.stop - part.start,
            copy_master=False,
            raw=True,
        )
        for at, signal in enumerate(signals):
            channel = group.channels[wanted[at][2]]
            values = _values(signal, channel)
            if not part.start and values.ndim == 1 and values.dtype.kind in "biuf":
                tracks[at] = out.add(Track(signal.name, _unit(channel), group=name, axis=axis))
            if at in tracks:
                out.append(tracks[at], values)
        if master is not None:
            out.append(master, signals[0].timestamps)
        found += len(signals[0].timestamps)
        out.report(done + part.stop, total)
    if found < rows:
        out.cut_short(found, rows)
    return [signal.name for at, signal in enumerate(signals) if at not in tracks]


def _master(channel: Any, out: Builder) -> tuple[Axis, Track]:
    """A group's axis. A master of MDF 3, or of the time kind, is in seconds only if it states no unit."""
    unit, sync = _unit(channel), getattr(channel, "sync_type", _TIME_SYNC)
    if sync in _SYNC_UNITS and (not unit or factor(unit, "s")):
        unit = _SYNC_UNITS[sync]
    elif hasattr(channel, "sync_type") and sync == _TIME_SYNC and unit and not is_unit(unit):
        out.note("assumed_time_unit", channel.name, unit="seconds")  # as MDF 4 prescribes
        unit = "s"
    named_otherwise = any(
        names.fullmatch(channel.name.casefold()) for names in (ANGLE_NAMES, FREQUENCY_NAMES)
    )
    return out.add_axis(channel.name, unit or ("" if named_otherwise else "s"))


def _unit(channel: Any) -> str:
    """The standard puts a channel's own unit before that of its conversion, which others may share."""
    return str(getattr(channel, "unit", "") or getattr(channel.conversion, "unit", "")).strip()


def _values(signal: Any, channel: Any) -> np.ndarray:
    """A raw signal's physical values, with NaN for those that the file marks as invalid or not available."""
    values, invalid = signal.samples, signal.invalidation_bits
    is_plain = values.ndim == 1 and values.dtype.kind in "biuf"
    if signal.conversion and is_plain and getattr(signal.conversion, "referenced_blocks", None):
        values = _from_table(values, signal.conversion, channel)
    elif signal.conversion:
        values = signal.conversion.convert(values, ignore_value2text_conversions=True)
    if not is_plain or values.dtype.kind not in "biuf":
        return values
    if getattr(channel, "flags", 0) & _ALL_INVALID:
        return np.full(len(values), np.nan, np.float32)
    return values if invalid is None else np.where(invalid, np.nan, values)


def _from_table(raw: np.ndarray, conversion: Any, channel: Any) -> np.ndarray:
    """Values whose conversion has texts. States keep their codes, but a text amid measurements is no value."""
    codes, places = np.unique(raw, return_inverse=True)
    numbers = conversion.convert(codes, ignore_value2text_conversions=True)
    if numbers.dtype.kind not in "biuf":
        return numbers[places]
    measures = any(
        b"{X}" in entry if isinstance(entry, bytes) else entry is not None
        for entry in conversion.referenced_blocks.values()
    )
    has_reserved = bool(_unit(channel)) and channel.bit_count >= 8
    reserved = has_reserved & (codes >= _RESERVED_FROM * 2.0**channel.bit_count)
    missing = [
        isinstance(text, bytes) and bool(text) and (measures or is_reserved or bool(_NO_VALUE.search(text)))
        for text, is_reserved in zip(
            conversion.convert(codes, as_object=True).tolist(), reserved, strict=True
        )
    ]
    return (np.where(missing, np.nan, numbers) if any(missing) else numbers)[places]

"""Parquet, through Arrow. Units and the rate come from the metadata or the columns' names."""

import json
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from diag_core.records import limits
from diag_core.records.builder import Builder, Track
from diag_core.records.sample_rate import header_axis, header_rate_hz
from diag_core.records.units import split_unit


def read(path: Path, out: Builder) -> None:
    with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        limits.check_channels(len(schema))
        limits.check_size(8 * rows * len(schema), limits.MAX_SAMPLE_BYTES, "the record")
        settings = _metadata(schema.metadata)
        settings |= json.loads(settings.get("PANDAS_ATTRS", "{}"))
        units = settings["units"] if isinstance(settings.get("units"), dict) else {}
        tracks = {}
        # pandas writes its index last, though it is the table's axis.
        for at, field in sorted(enumerate(schema), key=lambda item: not item[1].name.startswith("__index")):
            if _is_number(field.type):
                name, unit = split_unit("" if field.name.startswith("__index") else field.name)
                own = _metadata(field.metadata)
                unit = own.get("unit") or own.get("units") or unit or str(units.get(field.name, ""))
                rate_hz = header_rate_hz(own.items()) or header_rate_hz(settings.items())
                tracks[at] = out.add(Track(name, unit, rate_hz, column=at + 1, axis=header_axis(own.items())))
        for nested, reason in ((False, "text"), (True, "not_numbers")):
            others = [f for at, f in enumerate(schema) if at not in tracks]
            out.left_out([f.name for f in others if pyarrow.types.is_nested(f.type) == nested], reason)
        out.table = True
        done = 0
        for batch in file.iter_batches(max(limits.CHUNK_BYTES // (8 * len(schema)), 1)):
            for at, track in tracks.items():
                column = batch.column(at)
                if pyarrow.types.is_boolean(column.type) or pyarrow.types.is_decimal(column.type):
                    column = column.cast(pyarrow.float64(), safe=False)
                out.append(track, column.to_numpy(zero_copy_only=False))
            done += batch.num_rows
            out.report(done, rows)


def _is_number(kind: pyarrow.DataType) -> bool:
    types = pyarrow.types
    checks = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal)
    return any(check(kind) for check in (*checks, types.is_timestamp, types.is_duration))


def _metadata(raw: dict[bytes, bytes] | None) -> dict[str, Any]:
    return {
        key.decode(errors="replace"): value.decode(errors="replace") for key, value in (raw or {}).items()
    }

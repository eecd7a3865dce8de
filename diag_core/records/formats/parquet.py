"""Parquet, through Arrow. Units and the rate come from the metadata or the columns' names."""

import json
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from diag_core.records import limits
from diag_core.records.builder import Builder, Track
from diag_core.records.sample_rate import header_rate_hz
from diag_core.records.units import split_unit


def read(path: Path, out: Builder) -> None:
    with pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        limits.check_channels(len(schema))
        limits.check_size(8 * rows * len(schema), limits.MAX_SAMPLE_BYTES, "the record")
        settings = _metadata(schema.metadata)
        settings |= json.loads(settings.get("PANDAS_ATTRS", "{}"))
        tracks = {}
        # pandas writes its index last, though it is the table's axis.
        for at, field in sorted(enumerate(schema), key=lambda item: not item[1].name.startswith("__index")):
            if _is_number(field.type):
                name, unit = split_unit("" if field.name.startswith("__index") else field.name)
                own = _metadata(field.metadata)
                unit = own.get("unit") or own.get("units") or unit
                rate_hz = header_rate_hz(own.items()) or header_rate_hz(settings.items())
                tracks[at] = out.add(Track(name, unit, rate_hz, column=at + 1))
        out.table = True
        done = 0
        widened = {at for at in tracks if _may_become_float(file, schema.field(at))}
        for batch in file.iter_batches(max(limits.CHUNK_BYTES // (8 * len(schema)), 1)):
            for at, track in tracks.items():
                column = batch.column(at)
                if at in widened:
                    column = column.cast(pyarrow.float64(), safe=False)
                out.append(track, column.to_numpy(zero_copy_only=False))
            done += batch.num_rows
            out.report(done, rows)


def _is_number(kind: pyarrow.DataType) -> bool:
    types = pyarrow.types
    checks = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal)
    return any(check(kind) for check in (*checks, types.is_timestamp, types.is_duration))


def _may_become_float(file: pyarrow.parquet.ParquetFile, field: pyarrow.Field) -> bool:
    """Whether a column needs floats from its first batch on, because a later one may have gaps."""
    types = pyarrow.types
    if not types.is_integer(field.type):
        return types.is_boolean(field.type) or types.is_decimal(field.type)
    at = file.schema.names.index(field.name)
    counts = (file.metadata.row_group(group).column(at).statistics for group in range(file.num_row_groups))
    return any(statistics is None or statistics.null_count for statistics in counts)


def _metadata(raw: dict[bytes, bytes] | None) -> dict[str, Any]:
    return {
        key.decode(errors="replace"): value.decode(errors="replace") for key, value in (raw or {}).items()
    }

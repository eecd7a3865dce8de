"""The commands that work on a whole campaign: ``measure`` and ``compare``."""

from pathlib import Path
from typing import Annotated

import typer

from diag_core.commands.common import (
    ColumnOption,
    JsonOption,
    RigOption,
    WorkspaceOption,
    check_output,
    progress_bar,
    show,
)


def measure(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A manifest, an Excel test plan, a folder or a zip.")
    ],
    rig: RigOption = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a .csv, .xlsx or .parquet.")] = None,
    by_cycle: Annotated[bool, typer.Option("--by-cycle", help="Give --out a row for each cycle.")] = False,
    column: ColumnOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Measure every indicator on every record, in one table with the conditions."""
    from diag_core.campaign import cycle_table, measure_source, record_table
    from diag_core.datasets.plan_columns import parse_columns
    from diag_core.files import replacing
    from diag_core.reports.tables import table_format

    check_output(out, manifest, rig)
    encode = out and table_format(out)
    with progress_bar() as progress:
        measured = measure_source(
            manifest, rig, columns=parse_columns(column), by_cycle=by_cycle, progress=progress
        )
    table = record_table(measured)
    if out and encode:
        with replacing(out) as partial:
            partial.write_bytes(encode(cycle_table(measured) if by_cycle else table))
    show({"rows": table.astype(object).where(table.notna(), None).to_dict("records")}, as_json)
